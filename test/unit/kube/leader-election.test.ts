import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import test, { type ExecutionContext } from 'ava';
import { localReconciler } from '../../../src/cli/dev/local-stack.ts';
import { MemoryApi } from '../../../src/cli/dev/memory-api.ts';
import { Election } from '../../../src/kube/lease.ts';
import { eventually } from '../../harness/gateway.ts';
import { route } from '../../harness/objects.ts';
import { type Call, scriptedApi, silentLog } from '../../harness/scripted-api.ts';

/** A Lease this long cannot run out during a test, so any takeover has another cause. */
const LONG = { leaseSeconds: 600, renewDeadlineMs: 400_000, renewMs: 20, pollMs: 20 };
const SHORT = { leaseSeconds: 2, renewDeadlineMs: 1000, renewMs: 20, pollMs: 20 };

function cluster(t: ExecutionContext, timing = LONG) {
  const store: { lease?: object | undefined; version: number } = { version: 0 };
  const history: string[] = [];
  const serve = ({ method, body, reply }: Call) => {
    if (method === 'GET') return reply(store.lease ? 200 : 404, store.lease ?? {});
    const lease = JSON.parse(body);
    if (method === 'PUT' && !store.lease) return reply(404, {});
    if (store.lease && lease.metadata.resourceVersion !== `${store.version}`) return reply(409, {});
    store.lease = { ...lease, metadata: { ...lease.metadata, resourceVersion: `${++store.version}` } };
    reply(200, store.lease);
  };

  async function candidate(identity: string) {
    const link = { up: true };
    const { client, next } = await scriptedApi(t, (call) => link.up && serve(call));
    const changes = new EventEmitter();
    const onChange = (leading: boolean) => {
      history.push(`${leading ? '+' : '-'}${identity}`);
      changes.emit('change');
    };
    const election = new Election({
      client,
      namespace: 'ns',
      name: 'lease',
      identity,
      log: silentLog,
      timing,
      onChange,
    });
    t.teardown(() => {
      client.close();
      return election.stop();
    });
    return {
      election,
      changes,
      link,
      async leads() {
        while (!election.leading) await once(changes, 'change');
      },
      async tries(count: number) {
        for (let call = 0; call < count; call++) await next();
      },
    };
  }
  async function replica(identity: string) {
    const started = await candidate(identity);
    started.election.start();
    return started;
  }
  return { candidate, replica, history, store };
}

test("a dead holder's Lease runs out while a replica starts, and a live holder's does not", async (t) => {
  for (const isAlive of [false, true]) {
    const { candidate, store } = cluster(t);
    const renewedAt = (renewTime: string) => ({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'lease', resourceVersion: '0' },
      spec: { holderIdentity: 'a', leaseDurationSeconds: 1, renewTime },
    });
    store.lease = renewedAt('2026-01-01T00:00:00.000000Z');
    const b = await candidate('b');
    await b.election.observe();
    const observedAt = performance.now();
    await eventually('the term to pass', () => performance.now() > observedAt + 1000);
    if (isAlive) {
      store.lease = renewedAt('2026-01-01T00:00:02.000000Z');
      store.lease.spec.leaseDurationSeconds = LONG.leaseSeconds;
    }
    b.election.start();
    // The calls are the observation, a first read, a write if the Lease is free, and the next read.
    await b.tries(4);
    t.is(b.election.leading, !isAlive);
  }
});

test('of replicas that start together, one leads', async (t) => {
  const { replica, history } = cluster(t);
  const replicas = await Promise.all(['a', 'b', 'c'].map(replica));
  await Promise.all(replicas.map(({ tries }) => tries(6)));
  t.is(history.length, 1);
});

test('a leader that stops hands over without the Lease running out', async (t) => {
  const { replica, history, store } = cluster(t);
  const a = await replica('a');
  await a.leads();
  const b = await replica('b');
  await b.tries(2);
  await a.election.stop();
  await b.leads();
  t.deepEqual(history, ['+a', '-a', '+b']);
  t.like(store.lease, { spec: { holderIdentity: 'b', leaseTransitions: 1 } });
});

test('a leader that is cut off steps down before another takes over', async (t) => {
  const { replica, history } = cluster(t, SHORT);
  const a = await replica('a');
  await a.leads();
  const b = await replica('b');
  a.link.up = false;
  await b.leads();
  t.deepEqual(history.slice(-2), ['-a', '+b']);
});

test('a restarted process resumes its own Lease at once', async (t) => {
  const { replica, store } = cluster(t);
  const before = await replica('a');
  await before.leads();
  before.link.up = false;
  await (await replica('a')).leads();
  t.like(store.lease, { spec: { holderIdentity: 'a', leaseTransitions: 0 } });
});

test('deleting the Lease does not make a second leader', async (t) => {
  const { replica, history, store } = cluster(t);
  const a = await replica('a');
  await a.leads();
  const b = await replica('b');
  await b.tries(2);
  a.link.up = false;
  store.lease = undefined;
  await sleep(200);
  t.deepEqual(history, ['+a']);
});

function freeze(durationMs: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

test.serial('a leader that was frozen past its deadline writes no status until it leads again', async (t) => {
  const { election, changes, link } = await cluster(t, SHORT).replica('a');
  const api = new MemoryApi();
  const ports = { http: 1, https: 2, localHttp: 3, localHttps: 4, probe: 5 };
  const reconciler = localReconciler({ api, ports, log: silentLog, adjust: (settings) => settings });
  t.teardown(() => reconciler.stop());
  const names = ['a', 'b', 'c', 'd'];
  for (const name of names) api.apply(route(`shop/${name}`, 'absent'));

  // The process freezes while it writes the first status. The others are due too, so they come before any timer.
  const written = [];
  const writeStatus = api.writeStatus.bind(api);
  api.writeStatus = (object, patch) => {
    written.push(object.name);
    if (written.length === 1) {
      link.up = false;
      freeze(SHORT.renewDeadlineMs + 10);
    }
    return writeStatus(object, patch);
  };
  api.attach(reconciler);
  changes.on('change', () => reconciler.followElection(election));
  reconciler.followElection(election);

  // Bad news is written after a delay. A short freeze makes all four delays end in the same turn.
  await eventually('the statuses to be queued', () => written.length > 0 || reconciler.backlog >= names.length);
  if (written.length === 0) freeze(400);

  await eventually('the queued writes to be dealt with', () => written.length > 0 && reconciler.backlog === 0);
  t.is(written.length, 1);
  link.up = true;
  await eventually('the other statuses', () => written.length === names.length);
  t.deepEqual(written.toSorted(), names);
});
