// The command `doctor`. It loads the whole reconciler, which the other commands need not wait for.

import { ZodError } from 'zod';
import { idOf } from '../api/manifest.ts';
import { DEFAULT_INSTALLATION, RELEASE, SECRETS } from '../api/names.ts';
import { type Cluster, type Finding, unlessForbidden, warning } from '../diagnostics/doctor/finding.ts';
import { checkService } from '../diagnostics/doctor/fleet.ts';
import { checkInstallation, findGatewayNamespace } from '../diagnostics/doctor/installation.ts';
import { checkOtherPlugins } from '../diagnostics/doctor/other-plugins.ts';
import { checkUpgrade } from '../diagnostics/doctor/upgrade.ts';
import { Inspection } from '../diagnostics/inspection.ts';
import { type RouteReport, routesSchema, type StatusReport, statusSchema } from '../diagnostics/reports.ts';
import { WATCHED_KINDS } from '../reconciler/watched-kinds.ts';
import { MemoryApi } from './dev/memory-api.ts';
import { offlineReconciler } from './dev/offline.ts';
import type { InspectOptions } from './inspect.ts';
import { findingsText } from './listings.ts';
import { type Answers, askAll, askFleet, findCluster, findReplicas, inquire, pathOf } from './replicas.ts';
import { print } from './terminal.ts';

export async function doctor(options: InspectOptions & { gatewayNamespace?: string }): Promise<void> {
  const path = pathOf('status', options);
  const client = await findCluster(options);
  const ask = async (): Promise<Answers<StatusReport>> => {
    if (!client) return inquire({ ...options, dev: true }, path, statusSchema);
    return findReplicas(client, options)
      .then((replicas) => askAll(replicas, path, statusSchema))
      .catch((error: Error) => ({ answers: [], failures: [error.message] }));
  };
  try {
    const { fleet, answers } = await askFleet(ask);
    const { systemNamespace } = options;
    const gatewayNamespace =
      options.gatewayNamespace ?? (client && (await findGatewayNamespace(client, systemNamespace)));
    const installation = {
      systemNamespace,
      gatewayNamespace: gatewayNamespace || DEFAULT_INSTALLATION.gatewayNamespace,
      clusterDomain: answers[0]?.report.clusterDomain ?? DEFAULT_INSTALLATION.clusterDomain,
    };
    const cluster = client && { client, ...installation };
    // An earlier release signs users in without the service.
    const offersSignIn = answers.some(
      ({ report }) => !isEarlier(report) && report.identityProviders.some((each) => each.redirectUris),
    );
    const found = cluster ? await checkInstallation(cluster, offersSignIn) : [];
    const findings = [...found, ...checkService(fleet, installation, found)];
    if (cluster) findings.push(...(await checkTransitions(cluster, answers, options.namespace)));
    print(options.output, { findings }, findingsText);
    process.exitCode = findings.some(({ level }) => level === 'error') ? 1 : 0;
  } finally {
    client?.close();
  }
}

function isEarlier({ release }: StatusReport): boolean {
  return release.localeCompare(RELEASE, 'en', { numeric: true }) < 0;
}

/** Compares what is served with what another plugin serves, and with what this release would. */
async function checkTransitions(cluster: Cluster, statuses: Answers<StatusReport>['answers'], namespace?: string) {
  const earlier = statuses.find(({ report }) => isEarlier(report));
  const { replica } = earlier ?? statuses[0] ?? {};
  const { answers, failures } = await askAll(replica ? [replica] : [], '/debug/routes', routesSchema);
  const routes = answers[0]?.report.routes;
  const asked = routes?.filter(({ owner }) => !namespace || owner.startsWith(`${namespace}/`));
  const findings = await Promise.all([
    failures.map((failure) => warning('routes', `not checked: ${failure}`, 'run doctor again')),
    unlessForbidden('other plugins', checkOtherPlugins(cluster, routes ?? [])),
    asked && earlier ? unlessForbidden('upgrade', previewUpgrade(cluster, asked)) : [],
  ]);
  return findings.flat();
}

/** Runs this release's reconciler on the cluster's objects. No Secret closes a Service, so none is read. */
export async function previewUpgrade(
  { client, ...installation }: Cluster,
  served: readonly RouteReport[],
): Promise<Finding[]> {
  const reconciler = offlineReconciler(new MemoryApi(), installation);
  try {
    for (const { resource, systemNamespaceOnly, labelSelector } of WATCHED_KINDS) {
      if (resource === SECRETS) continue;
      const selection = { namespace: systemNamespaceOnly && installation.systemNamespace, labelSelector };
      for (const manifest of await client.listIfKnown(resource, selection)) {
        try {
          reconciler.set(resource, idOf(manifest.metadata), manifest);
        } catch (error) {
          // The controller, too, passes over an object that it cannot read.
          if (!(error instanceof ZodError)) throw error;
        }
      }
    }
    reconciler.prepare();
    reconciler.start();
    return checkUpgrade(served, new Inspection(await reconciler.view(), { probed: false }));
  } finally {
    reconciler.stop();
  }
}
