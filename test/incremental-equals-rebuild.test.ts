import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import test from 'ava';
import fc from 'fast-check';
import { pino } from 'pino';
import { localReconciler } from '../src/dev/local-stack.ts';
import { MemoryApi, objectKey } from '../src/dev/memory-api.ts';
import { RESOURCE_TYPES } from '../src/envoy/resources.ts';
import { GATEWAY_PORTS } from '../src/objects/names.ts';
import { buildStatus } from '../src/readiness/status.ts';
import { verdictOn } from '../src/routing/verdict.ts';
import { BACKENDS, NAMESPACES, objects, routingSettings } from './support/arbitraries.ts';
import { testAuthority, tlsSecret } from './support/certificates.ts';
import { namespace, service, settings } from './support/objects.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20261225), numRuns: Number(process.env.RUNS ?? 150) };

const issued = await (await testAuthority()).issue(['api.test']);
const secured = fc
  .tuple(objects, fc.constantFrom('one', 'two'))
  .map(([[first, ...rest], secretName]) => [
    { ...first, spec: { ...first.spec, tls: [{ hosts: ['api.test', 'a.red'], secretName }] } },
    ...rest,
  ]);
const subjects = fc.oneof(
  { weight: 6, arbitrary: objects },
  { weight: 2, arbitrary: secured },
  fc
    .tuple(fc.constantFrom(...BACKENDS), fc.integer({ min: 1, max: 3 }))
    .map(([id, port]) => service(id, { address: '127.0.0.1', port })),
  fc.tuple(fc.constantFrom(...NAMESPACES), fc.constantFrom('one', 'two')).map((names) => [tlsSecret(...names, issued)]),
  fc
    .tuple(fc.constantFrom(...NAMESPACES), fc.constantFrom('yes', 'no'))
    .map(([name, open]) => [namespace(name, { open })]),
  fc
    .tuple(routingSettings, fc.constantFrom('0', '3'))
    .map(([data, shards]) => [settings({ ...data, 'route-shards': shards })]),
);
const events = fc.array(
  fc.record({ subjects, gone: fc.constantFrom(false, false, false, true), batched: fc.boolean() }),
  { minLength: 10, maxLength: 40 },
);

function reconcilerOn(api) {
  const reconciler = localReconciler({
    api,
    ports: GATEWAY_PORTS,
    log: pino({ level: 'silent' }),
    adjust: (each) => each,
  });
  api.attach(reconciler);
  return reconciler;
}

/** Records who holds what, and calls each generation Ready, which is when a controller forgets the earlier ones. */
async function writeStatuses(api, reconciler) {
  const { router, facts, kingresses } = reconciler.inputs;
  const statuses = [...kingresses.all.values()].map((observed) => {
    const verdict = { ...verdictOn(observed.kingress.id, router, facts), problems: [] };
    return [observed, buildStatus({ ...observed, ...facts, verdict, previous: {}, progress: { state: 'proven' } })];
  });
  for (const [observed, status] of statuses) await api.writeStatus(observed, status);
}

async function settle(reconciler) {
  do {
    reconciler.flush();
    await nextTurn();
  } while (reconciler.inputs.facts.secrets.entries().some(([, { pending }]) => pending));
  reconciler.flush();
}

function stateOf({ inputs: { router, facts }, translator: { resources } }) {
  const versions = RESOURCE_TYPES.flatMap((type) =>
    resources.names(type).map((name) => `${type} ${name} ${resources.get(type, name).version}`),
  );
  const verdicts = [...router.entries.keys()].map((id) => {
    const { problems, held, urls } = verdictOn(id, router, facts);
    // Of several who stand in a KIngress's way, any may be named.
    return JSON.stringify([id, problems.map(({ reason, field }) => `${reason} ${field}`).sort(), held, urls]);
  });
  return [...versions, ...verdicts, ...router.hosts.keys(), ...facts.secrets.entries().map(([id]) => id)].sort();
}

test('after events in any order, the state is byte for byte that of a rebuild', async (t) => {
  let conflicts = 0;
  const converges = fc.asyncProperty(events, async (history) => {
    const api = new MemoryApi();
    for (const manifest of BACKENDS.slice(1).flatMap((id) => service(id, []))) api.apply(manifest);
    const incremental = reconcilerOn(api);
    for (const event of history) {
      for (const manifest of event.subjects) event.gone ? api.delete(objectKey(manifest)) : api.apply(manifest);
      if (!event.batched) await settle(incremental);
    }
    for (let round = 0; round < 2; round++) {
      await settle(incremental);
      await writeStatuses(api, incremental);
    }
    await settle(incremental);

    const state = stateOf(incremental);
    const rebuilt = reconcilerOn(api);
    await settle(rebuilt);
    if (state.join().includes('RouteConflict')) conflicts++;
    try {
      assert.deepEqual(state, stateOf(rebuilt));
    } finally {
      for (const reconciler of [incremental, rebuilt]) reconciler.stop();
    }
  });
  await fc.assert(converges, { ...RUNS, includeErrorInReport: true });
  t.true(conflicts > RUNS.numRuns / 4);
});
