// The reconciler as it runs in a cluster, without a gateway: nothing is ever sent to a backend that it names.
import { MemoryApi, objectKey } from '../../src/cli/dev/memory-api.ts';
import { offlineReconciler } from '../../src/cli/dev/offline.ts';
import { lookup } from '../../src/table/lookup.ts';
import { verdictOn } from '../../src/table/verdict.ts';

/** The rule that gets a request, by the matcher that table-agrees-with-envoy.slow.test.ts holds against Envoy. */
export function ruleFor({ table }, host, target = '/', listener = 'external', headers = {}) {
  return lookup(table, { listener, scheme: 'http', host, target, headers }).rule;
}

export function routingTable(...objects) {
  const api = new MemoryApi();
  const reconciler = offlineReconciler(api);
  api.attach(reconciler);
  const table = {
    api,
    reconciler,
    resources: reconciler.translator.resources,
    apply(...manifests) {
      for (const manifest of manifests.flat(2)) api.apply(manifest);
      reconciler.flush();
      return table;
    },
    remove(...manifests) {
      for (const manifest of manifests.flat(2)) api.delete(objectKey(manifest));
      return table.apply();
    },
    verdict: (id) => verdictOn(id, reconciler.table, reconciler.inputs),
    reasons: (id) => [...new Set(table.verdict(id).problems.map(({ reason }) => reason))],
    rule: (...request) => ruleFor(reconciler, ...request),
    owner: (...request) => table.rule(...request)?.owner,
  };
  return table.apply(...objects);
}
