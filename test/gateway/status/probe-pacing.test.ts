import test from 'ava';
import { Readiness } from '../../../src/status/readiness.ts';
import { eventually } from '../../harness/gateway.ts';

const CROWD = 100;

function withOneGateway(t, options) {
  const readiness = new Readiness(options);
  t.teardown(() => readiness.withdrawAll());
  readiness.setGateways([{ pod: 'gateway', address: '127.0.0.1' }]);
  return readiness;
}

/** KIngresses that wait for a gateway which is still taking in its configuration. */
function waiting(t, count) {
  const seen = { probes: 0, busyChecks: 0 };
  const readiness = withOneGateway(t, {
    probe: async () => void seen.probes++,
    isBusy: () => ++seen.busyChecks > 0,
    onProgress() {},
  });
  const began = performance.now();
  for (let index = 0; index < count; index++) {
    readiness.demand(`shop/app-${index}`, [{ host: `app-${index}.test`, rule: {}, stamp: 'f' }]);
  }
  return { readiness, seen, began };
}

/** Stops the clock that `Readiness` reads, so that only the test moves it. Timers still run. */
function stoppedClock(t) {
  const clock = { now: 0 };
  performance.now = () => clock.now;
  t.teardown(() => delete performance.now);
  return clock;
}

test.serial('a crowd gives a busy gateway more time than one KIngress would, but does not wait for ever', async (t) => {
  const clock = stoppedClock(t);
  const [one, crowd] = [waiting(t, 1).seen, waiting(t, CROWD).seen];
  const looksAgain = (seen) => {
    const before = seen.busyChecks;
    return eventually('another look at the gateway', () => seen.probes > 0 || seen.busyChecks > before);
  };
  await looksAgain(one);
  t.is(one.probes, 0);
  for (let step = 0; step < 20 && one.probes === 0; step++) {
    clock.now += 500;
    await looksAgain(one);
  }
  await looksAgain(crowd);
  t.deepEqual([one.probes, crowd.probes], [1, 0]);
  clock.now += 3_600_000;
  await eventually('every probe', () => crowd.probes === CROWD);
});

test.serial('an ACK ends the wait of those whom its round holds', async (t) => {
  stoppedClock(t);
  const { readiness, seen, began } = waiting(t, CROWD);
  await new Promise(setImmediate);
  readiness.hastenStale(began - 1);
  await new Promise(setImmediate);
  t.is(seen.probes, 0);
  readiness.hastenStale(performance.now());
  await new Promise(setImmediate);
  t.is(seen.probes, CROWD);
});

/** One KIngress in each of many namespaces, whose backends answer only when the test lets them. */
function tenants(t, count) {
  const unanswered = new Map();
  const proven = [];
  const readiness = withOneGateway(t, {
    probe: (_, { host }) => new Promise((resolve) => unanswered.set(host, resolve)),
    isBusy: () => false,
    onProgress: (id) => proven.push(id),
  });
  for (let index = 0; index < count; index++) {
    readiness.demand(`team-${index}/app`, [{ host: `${index}.test`, rule: {}, stamp: 'f' }]);
  }
  return { unanswered, proven };
}

test('a burst over many namespaces is not probed all at once, and each answer makes room for one more', async (t) => {
  const { unanswered, proven } = tenants(t, 1000);
  // Only microtasks run here, so no probe can give up its slot for being silent.
  const settle = async () => {
    for (let turn = 0; turn < 100; turn++) await Promise.resolve();
  };
  await settle();
  const atOnce = unanswered.size;
  t.true(atOnce > 1 && atOnce < 1000);
  unanswered.get('0.test')();
  await settle();
  t.is(unanswered.size, atOnce + 1);
  t.deepEqual(proven, ['team-0/app']);
});

test('silent backends in many namespaces do not keep another from being proven', async (t) => {
  const { unanswered, proven } = tenants(t, 100);
  await eventually('the last probe', () => unanswered.has('99.test'));
  unanswered.get('99.test')();
  await eventually('its proof', () => proven.length > 0);
  t.deepEqual(proven, ['team-99/app']);
});

test('the probes that wait for their turn are not sent to a gateway that has gone', async (t) => {
  const unanswered = [];
  const proven = [];
  const readiness = withOneGateway(t, {
    probe: async ({ pod }) => (pod === 'gateway' ? new Promise((resolve) => unanswered.push(resolve)) : undefined),
    isBusy: () => false,
    onProgress: (id) => proven.push(id),
  });
  for (let index = 0; index < CROWD; index++) {
    readiness.demand(`shop/app-${index}`, [{ host: `${index}.test`, rule: { match: { path: '/' } }, stamp: 'f' }]);
  }
  await new Promise(setImmediate);
  readiness.setGateways([{ pod: 'successor', address: '127.0.0.2' }]);
  for (const answer of unanswered.splice(0)) answer({ kind: 'failed', answer: 'none' });
  await eventually('every proof, or another probe', () => proven.length === CROWD || unanswered.length > 0);
  t.deepEqual([proven.length, unanswered.length], [CROWD, 0]);
});
