import { byText } from '../objects/order.ts';
import { covers } from '../pki/key-pair.ts';
import { notices } from '../reconciler/notices.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';
import { ANY_HOST } from '../routing/rule.ts';
import { digestsOf } from './digests.ts';
import { failingWatches, type ReplicaHealth } from './health.ts';
import { mountWaits } from './mounts.ts';
import type { CertificateReport, GatewayReport, StatusReport } from './reports.ts';
import type { Table } from './table.ts';

export function gatewayReports({ xds, translator }: Reconciler): GatewayReport[] {
  return xds.gateways
    .map((gateway) => ({
      pod: gateway.pod,
      version: gateway.envoyVersion,
      connectedAt: gateway.connectedAt.toISOString(),
      types: gateway.syncStates(),
      digests: digestsOf(gateway, translator.resources),
    }))
    .sort(byText(({ pod }) => pod));
}

export function statusReport(table: Table, replica: string, namespace?: string, health?: ReplicaHealth): StatusReport {
  const { reconciler } = table;
  const { inputs } = reconciler;
  const served = [...inputs.router.entries.values()].filter(
    ({ kingress }) => kingress.origin !== 'certificate' && (!namespace || kingress.namespace === namespace),
  );
  return {
    replica,
    leader: reconciler.leading,
    gateways: gatewayReports(reconciler),
    readyGatewayPods: reconciler.gateways.map(({ pod }) => pod),
    kingresses: served.length,
    routeShards: inputs.facts.settings['route-shards'],
    notReady: table.troubles(namespace),
    mountsNotReady: mountWaits(table, namespace),
    notices: notices(inputs).map(({ subject: _, ...problem }) => problem),
    certificates: certificateReports(reconciler),
    clusterDomain: inputs.facts.installation.clusterDomain,
    failingWatches: failingWatches(health),
    handedOverTo: health?.handedOverTo,
  };
}

function certificateReports({ inputs, config }: Reconciler): CertificateReport[] {
  const { external, local } = config.defaultSecrets;
  const hostsBySecret = new Map([external, local].flatMap((id) => (id ? [[id, new Set<string>()]] : [])));
  for (const host of inputs.router.hosts.values()) {
    if (host.name === ANY_HOST) continue;
    const isPublic = [...host.sections()].some(({ rules }) => rules.some((rule) => rule.visibility === 'ExternalIP'));
    // The cluster-local default is left out: it cannot name all three forms of every Service's host.
    for (const id of [host.tls?.ExternalIP?.secret ?? (isPublic && external), host.tls?.ClusterLocal?.secret]) {
      if (id) hostsBySecret.set(id, (hostsBySecret.get(id) ?? new Set()).add(host.name));
    }
  }
  return [...hostsBySecret]
    .flatMap(([secret, names]) => {
      const pair = inputs.facts.secrets.peek(secret)?.pair;
      if (!pair) return [];
      const hosts = [...names].sort();
      const uncovered = hosts.filter((host) => !covers(pair.dnsNames, host));
      return { secret, dnsNames: pair.dnsNames, notAfter: pair.notAfter.toISOString(), hosts, uncovered };
    })
    .sort(byText(({ notAfter, secret }) => notAfter + secret));
}
