// The decisions of one replica. test/cluster/falling-behind.test.ts shows them on a real API server.
import test from 'ava';
import fc from 'fast-check';
import { Handover, isAhead } from '../../../src/controller/handover.ts';

const FAILURE = { since: new Date(), error: 'made to fail' };
const working = (version) => ({ seenUpTo: version, newestChange: version, failing: false });
const failing = (version) => ({ ...working(version), failing: true });
const progress = (kinds, reachesApiServer = true) => ({
  replica: 'peer',
  reachesApiServer,
  watches: Object.entries(kinds).map(([id, watch]) => ({ id, ...watch })),
});

function replica(kinds, { reachesApiServer = true } = {}) {
  let now = 0;
  const handover = new Handover({
    replica: 'own',
    watches: () =>
      Object.entries(kinds).map(([kind, watch]) => ({
        ...watch,
        id: kind,
        kind,
        failure: watch.failing ? FAILURE : undefined,
      })),
    reachesApiServer: () => reachesApiServer,
    askReplicas: async () => answers,
    onChange() {},
    now: () => now,
  });
  let answers = [];
  /** Lets this many seconds pass while the others answer so, and returns the state. */
  return async (seconds, ...peers) => {
    answers = peers;
    for (let second = 0; second < seconds; second++) {
      now += 1000;
      await handover.review();
    }
    return handover.state.name;
  };
}

test('a replica hands over only after another has been ahead for a while, and serves again once it recovers', async (t) => {
  const kinds = { Service: failing(5) };
  const after = replica(kinds);
  const peer = progress({ Service: working(5) });
  t.is(await after(60, progress({ Service: failing(5) }, false)), 'serving');
  t.is(await after(12, peer), 'behind');
  t.is(await after(5, peer), 'handed over');
  t.is(await after(3), 'handed over', 'a few lost answers change nothing');
  kinds.Service = working(9);
  t.is(await after(1), 'serving');
});

test('a replica that is alone, or whose failing watch is not part of the table, serves on', async (t) => {
  t.is(await replica({ Service: failing(5) })(60), 'serving');
  t.is(await replica({ Deployment: failing(5) })(60, progress({ Deployment: working(9) })), 'serving');
});

test('a replica that cannot see Routes hands over, because their labels protect Services', async (t) => {
  t.is(await replica({ Route: failing(5) })(60, progress({ Route: working(9) })), 'handed over');
});

test('no gateway is sent to a replica that has seen less, or that could not review its token', async (t) => {
  t.is(await replica({ Service: failing(5) })(60, progress({ Service: working(4) })), 'serving');
  t.is(await replica({ Service: failing(5) })(60, progress({ Service: failing(9) }, false)), 'behind');
});

test('a kind that fails on every replica does not prevent a handover', async (t) => {
  const after = replica({ Secret: failing(3), Service: failing(5) });
  t.is(await after(20, progress({ Secret: failing(3), Service: working(9) })), 'handed over');
});

test('if the better replica vanishes, gateways wait for it for two minutes, or for as long as there is no news', async (t) => {
  for (const [reachesApiServer, inTheEnd] of [
    [true, 'serving'],
    [false, 'behind'],
  ]) {
    const after = replica({ Service: failing(5) }, { reachesApiServer });
    t.is(await after(20, progress({ Service: working(9) })), 'handed over');
    t.is(await after(100), 'behind');
    t.is(await after(30), inTheEnd);
  }
});

test('of two replicas, at most one is ahead, and it lacks no change of a failing kind', (t) => {
  const watch = fc
    .tuple(fc.nat(3), fc.nat(2), fc.boolean())
    .map(([newestChange, further, fails]) => ({ newestChange, seenUpTo: newestChange + further, failing: fails }));
  const any = fc.record({ Service: watch, Secret: watch }).map((kinds) => progress(kinds));
  let ahead = 0;
  const property = fc.property(any, any, (first, second) => {
    if (!isAhead(first, second)) return true;
    ahead++;
    const lacks = first.watches.some((own, index) => {
      const other = second.watches[index];
      return (own.failing || other.failing) && own.seenUpTo < other.newestChange;
    });
    return !lacks && !isAhead(second, first);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
  t.true(ahead > 50);
});
