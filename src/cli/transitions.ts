// The checks of `doctor` that compare what is served with what another plugin serves, or this release would.

import { idOf } from '../api/manifest.ts';
import { type Installation, RELEASE } from '../api/names.ts';
import { SECRETS } from '../api/resources.ts';
import { type Finding, notChecked, warning } from '../diagnostics/doctor/finding.ts';
import { checkOtherPlugins } from '../diagnostics/doctor/other-plugins.ts';
import { checkUpgrade } from '../diagnostics/doctor/upgrade.ts';
import { Inspection } from '../diagnostics/inspection.ts';
import { askAll, type Replica } from '../diagnostics/replicas.ts';
import { type RouteReport, routesSchema } from '../diagnostics/reports.ts';
import type { KubeClient } from '../kube/client.ts';
import { WATCHED_KINDS } from '../reconciler/watched-kinds.ts';
import { MemoryApi } from './dev/memory-api.ts';
import { offlineReconciler } from './dev/offline.ts';

export interface Surroundings {
  readonly client: KubeClient;
  readonly installation: Installation;
  /** The replicas that have answered. */
  readonly replicas: readonly (Replica & { readonly release: string })[];
  readonly namespace: string | undefined;
}

export async function checkTransitions({ client, installation, replicas, namespace }: Surroundings) {
  const earlier = replicas.filter(({ release }) => release.localeCompare(RELEASE, 'en', { numeric: true }) < 0);
  const { answers, failures } = await askAll([...earlier, ...replicas].slice(0, 1), '/debug/routes', routesSchema);
  const routes = answers[0]?.report.routes;
  const asked = routes?.filter(({ owner }) => !namespace || owner.startsWith(`${namespace}/`));
  const findings = await Promise.all([
    failures.map((failure) => warning('routes', `not checked: ${failure}`, 'run doctor again')),
    checkOtherPlugins(client, installation, routes ?? []).catch((failure) => notChecked('other plugins', failure)),
    asked && earlier.length > 0
      ? previewUpgrade(client, installation, asked).catch((failure) => notChecked('upgrade', failure))
      : [],
  ]);
  return findings.flat();
}

/** Runs this release's reconciler on the cluster's objects. No Secret closes a Service, so none is read. */
async function previewUpgrade(
  client: KubeClient,
  installation: Installation,
  served: readonly RouteReport[],
): Promise<Finding[]> {
  const reconciler = offlineReconciler(new MemoryApi(), installation);
  try {
    for (const { resource, systemNamespaceOnly, labelSelector } of WATCHED_KINDS) {
      if (resource === SECRETS) continue;
      const selection = { namespace: systemNamespaceOnly && installation.systemNamespace, labelSelector };
      for (const manifest of await client.listIfKnown(resource, selection)) {
        reconciler.set(resource, idOf(manifest.metadata), manifest);
      }
    }
    reconciler.prepare();
    reconciler.start();
    return checkUpgrade(served, new Inspection(await reconciler.view(), { probed: false }));
  } finally {
    reconciler.stop();
  }
}
