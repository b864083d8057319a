// Real reconcilers, whose leader writes real statuses and records. There is no gateway, so no generation ever turns
// Ready, and a controller is left with the most to remember.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import fc from 'fast-check';
import PQueue from 'p-queue';
import { pino } from 'pino';
import { GATEWAY_PORTS } from '../../../src/api/names.ts';
import { localReconciler } from '../../../src/cli/dev/local-stack.ts';
import { MemoryApi, objectKey } from '../../../src/cli/dev/memory-api.ts';
import { RESOURCE_TYPES } from '../../../src/envoy/resources.ts';
import { verdictOn } from '../../../src/table/verdict.ts';
import {
  BACKENDS,
  dispatchers,
  enforcedPolicies,
  labelled,
  NAMESPACES,
  objects,
  policies,
  requiredPolicies,
  routingSettings,
  servingObjects,
  sites,
} from '../../harness/arbitraries.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { draftingNewestFirst } from '../../harness/drafts.ts';
import { eventually } from '../../harness/gateway.ts';
import { namespace, service, settings } from '../../harness/objects.ts';

// RUNS reaches every property test, and HISTORIES only this one.
const RUNS = {
  seed: Number(process.env.SEED ?? 20261225),
  numRuns: Number(process.env.HISTORIES ?? process.env.RUNS ?? 60),
};
/** A run spends most of its time waiting for delayed writes. */
const SIDE_BY_SIDE = 25;
const SHADOWED = 'kourier.ingress.networking.knative.dev';

const issued = await (await testAuthority()).issue(['api.test']);
const changed = (change) => (args) => [{ ...args[0][0], ...change(args[0][0], args[1]) }, ...args[0].slice(1)];
const secured = fc
  .tuple(objects, fc.constantFrom('one', 'two'))
  .map(changed(({ spec }, secretName) => ({ spec: { ...spec, tls: [{ hosts: ['api.test', 'a.red'], secretName }] } })));
const malformed = fc.tuple(objects).map(changed(({ spec }) => ({ spec: { ...spec, httpOption: 'Sometimes' } })));
const shadowed = fc.tuple(objects).map(
  changed(({ metadata }) => ({
    metadata: {
      ...metadata,
      annotations: { ...metadata.annotations, 'networking.knative.dev/ingress.class': SHADOWED },
    },
  })),
);
const subjects = fc.oneof(
  { weight: 9, arbitrary: objects },
  { weight: 5, arbitrary: labelled(fc.oneof({ weight: 4, arbitrary: objects }, sites)) },
  { weight: 4, arbitrary: policies },
  { weight: 2, arbitrary: servingObjects },
  { weight: 4, arbitrary: secured },
  malformed,
  shadowed,
  sites,
  { weight: 2, arbitrary: dispatchers },
  {
    weight: 3,
    arbitrary: fc
      .tuple(fc.constantFrom(...BACKENDS), fc.integer({ min: 0, max: 2 }))
      .map(([id, port]) => service(id, port === 0 ? [] : { address: '127.0.0.1', port })),
  },
  {
    weight: 3,
    arbitrary: fc
      .tuple(fc.constantFrom(...NAMESPACES), fc.constantFrom('one', 'two'), fc.constantFrom(issued.key, issued.key, ''))
      .map(([space, name, key]) => [tlsSecret(space, name, { ...issued, key })]),
  },
  fc
    .tuple(fc.constantFrom(...NAMESPACES), fc.constantFrom('yes', 'no'))
    .map(([name, open]) => [namespace(name, { open })]),
  {
    weight: 2,
    arbitrary: fc
      .tuple(routingSettings, fc.constantFrom('0', '3', '3', 'not a number'), enforcedPolicies, requiredPolicies)
      .map(([data, shards, enforced, required]) => [
        settings({
          ...data,
          'route-shards': shards,
          'enforced-policies': enforced,
          'require-policy': required,
          'shadow-ingress-class': SHADOWED,
        }),
      ]),
  },
);
const histories = fc.array(
  fc.record({ subjects, gone: fc.constantFrom(false, false, false, true), batched: fc.boolean() }),
  { minLength: 10, maxLength: 40, size: 'max' },
);

function stateOf({ table, inputs, policies: registry, translator: { resources } }) {
  const versions = RESOURCE_TYPES.flatMap((type) =>
    resources.names(type).map((name) => `${type} ${name} ${resources.get(type, name).version}`),
  );
  const verdicts = [...table.entries().keys()].map((id) => {
    const { problems, held, mounts } = verdictOn(id, table, inputs);
    // Of several who stand in a KIngress's way, any may be named.
    return JSON.stringify([id, problems.map(({ reason, field }) => `${reason} ${field}`).sort(), held, mounts]);
  });
  const uses = [...inputs.policies.all().keys()].flatMap((id) =>
    registry.usesOf(id).map(({ owner, services }) => `${id} protects ${services} of ${owner}`),
  );
  const lapses = [...inputs.policies.all().keys()].map((id) => JSON.stringify([id, registry.lapseOf(id)]));
  return [...versions, ...verdicts, ...uses, ...lapses, ...table.hosts().keys(), ...inputs.secrets.all().keys()].sort();
}

async function settle(reconciler) {
  do {
    reconciler.flush();
    await nextTurn();
  } while (reconciler.secrets.loading);
  reconciler.flush();
}

/** Resolves to the states of a leader and of rebuilds without and with drafts, and of those and a follower a minute later. */
async function play(history) {
  const api = new MemoryApi();
  const started = [];
  let skippedMs = 0;
  const start = (prepared = (reconciler) => reconciler) => {
    const options = { api, ports: GATEWAY_PORTS, log: pino({ level: 'silent' }), adjust: (each) => each };
    const reconciler = localReconciler(options, { now: () => Date.now() + skippedMs });
    api.attach(prepared(reconciler));
    started.push(reconciler);
    return reconciler;
  };
  const rebuild = async (prepared) => {
    const reconciler = start(prepared);
    await settle(reconciler);
    api.detach(reconciler);
    return stateOf(reconciler);
  };
  // A follower writes too, while the last good settings have no saved copy.
  const allWritten = () =>
    eventually('the replicas to have written everything', async () => {
      await settle(follower);
      await settle(leader);
      return leader.backlog === 0 && follower.backlog === 0;
    });

  for (const manifest of BACKENDS.slice(1).flatMap((id) => service(id, []))) api.apply(manifest);
  const [leader, follower] = [start(), start()];
  leader.followElection({ leading: true });
  try {
    for (const [index, event] of history.entries()) {
      for (const manifest of event.subjects) event.gone ? api.delete(objectKey(manifest)) : api.apply(manifest);
      // The two replicas see the same events in different batches.
      (event.batched ? follower : leader).flush();
      if (index % 7 === 6) await settle(leader);
      if (index === 15) await allWritten();
    }
    await allWritten();
    const hasShadowed = [...leader.table.entries().values()].some(
      ({ owner }) => owner.kind === 'KIngress' && !owner.recordsKeys,
    );
    const atOnce = hasShadowed ? [] : [stateOf(leader), await rebuild(), await rebuild(draftingNewestFirst)];

    skippedMs = 62_000;
    await allWritten();
    await settle(follower);
    return { atOnce, later: [stateOf(leader), stateOf(follower), await rebuild(), await rebuild(draftingNewestFirst)] };
  } finally {
    for (const reconciler of started) reconciler.stop();
  }
}

test('after events in any order, a rebuild has the state of the leader, and within a minute so has a follower', async (t) => {
  const seen = [];
  const check = async (history, run) => {
    const { atOnce, later } = await play(history);
    seen.push(later[0].join());
    for (const [first, ...others] of [atOnce, later]) {
      for (const other of others) if (!isDeepStrictEqual(other, first)) t.deepEqual(other, first, `run ${run}`);
    }
  };
  const runs = fc.sample(histories, RUNS).map((history, run) => () => check(history, run));
  await new PQueue({ concurrency: SIDE_BY_SIDE }).addAll(runs);
  for (const reason of [
    'RouteConflict',
    'BackendNotFound',
    'InvalidSpec',
    'InvalidCertificate',
    'dispatcher:site',
    'InvalidPolicy',
    'protects',
  ]) {
    t.true(seen.filter((state) => state.includes(reason)).length > RUNS.numRuns / 8, reason);
  }
});
