// The reconciler as it runs in a cluster, without a gateway: nothing is ever sent to a backend that it names.
import { MemoryApi } from '../../src/dev/memory-api.ts';
import { offlineReconciler } from '../../src/dev/offline.ts';
import { verdictOn } from '../../src/routing/verdict.ts';

export function routingTable(...objects) {
  const api = new MemoryApi();
  const reconciler = offlineReconciler(api);
  api.attach(reconciler);
  const { router, facts } = reconciler.inputs;
  const table = {
    resources: reconciler.translator.resources,
    apply(...manifests) {
      for (const manifest of manifests.flat(2)) api.apply(manifest);
      reconciler.flush();
      return table;
    },
    verdict: (id) => verdictOn(id, router, facts),
    reasons: (id) => [...new Set(table.verdict(id).problems.map(({ reason }) => reason))],
    /** The KIngress whose rule comes first for a request without headers. */
    owner: (host, path = '/', listener = 'external') =>
      router.hosts
        .get(host)
        ?.sectionFor(path)
        .rules.filter(({ visibility }) => listener === 'local' || visibility === 'ExternalIP')
        .find((rule) => rule.headers.length === 0 && path.startsWith(rule.path))?.owner,
  };
  return table.apply(...objects);
}
