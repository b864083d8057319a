import { ANY_HOST } from '../model/rules.ts';
import { byText } from '../objects/order.ts';
import { RELEASE } from '../objects/release.ts';
import { covers } from '../pki/key-pair.ts';
import { describeNotice, type Notice, notices } from '../reconciler/notices.ts';
import type { View } from '../reconciler/view.ts';
import { digestsOf } from './digests.ts';
import { failingWatches, type ReplicaHealth } from './health.ts';
import type { Inspection } from './inspection.ts';
import { mountsInStraysWay, mountWaits } from './mounts.ts';
import { policyNotices } from './policies/notices.ts';
import { privateServicesInPublic } from './private-hosts.ts';
import { providerReports } from './providers.ts';
import type { CertificateReport, GatewayReport, ProblemReport, StatusReport } from './reports.ts';

export function gatewayReports({ xds, translator }: View): GatewayReport[] {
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

export function statusReport(
  inspection: Inspection,
  replica: string,
  namespace?: string,
  health?: ReplicaHealth,
): StatusReport {
  const { view } = inspection;
  const { inputs, table } = view;
  const served = [...table.entries().values()].filter(
    ({ owner }) => owner.kind === 'KIngress' && (!namespace || owner.namespace === namespace),
  );
  return {
    replica,
    release: RELEASE,
    leader: view.leading,
    gateways: gatewayReports(view),
    readyGatewayPods: view.gateways.map(({ pod }) => pod),
    kingresses: served.length,
    routeShards: inputs.settings['route-shards'],
    notReady: inspection.troubles(namespace),
    mountsNotReady: mountWaits(inspection, namespace),
    notices: [
      ...notices(view).map(noticeReport),
      ...mountsInStraysWay(inspection, namespace),
      ...privateServicesInPublic(inspection, namespace),
      ...policyNotices(view, namespace),
    ],
    certificates: certificateReports(view),
    identityProviders: providerReports(view),
    clusterDomain: inputs.installation.clusterDomain,
    failingWatches: failingWatches(health),
    handedOverTo: health?.handedOverTo,
  };
}

function noticeReport(notice: Notice): ProblemReport {
  const { reason, detail, fix } = notice;
  return { reason, message: describeNotice(notice), detail, fix };
}

function certificateReports({ inputs, table, config }: View): CertificateReport[] {
  const { external, local } = config.defaultSecrets;
  const hostsBySecret = new Map([external, local].flatMap((id) => (id ? [[id, new Set<string>()]] : [])));
  for (const host of table.hosts().values()) {
    if (host.name === ANY_HOST) continue;
    const isPublic = [...host.sections()].some(({ rules }) =>
      rules.some((rule) => rule.match.visibility === 'ExternalIP'),
    );
    // The cluster-local default is left out: it cannot name all three forms of every Service's host.
    for (const id of [host.tls?.ExternalIP?.secret ?? (isPublic && external), host.tls?.ClusterLocal?.secret]) {
      if (id) hostsBySecret.set(id, (hostsBySecret.get(id) ?? new Set()).add(host.name));
    }
  }
  return [...hostsBySecret]
    .flatMap(([secret, names]) => {
      const pair = inputs.secrets.peek(secret)?.pair;
      if (!pair) return [];
      const hosts = [...names].sort();
      const uncovered = hosts.filter((host) => !covers(pair.dnsNames, host));
      return { secret, dnsNames: pair.dnsNames, notAfter: pair.notAfter.toISOString(), hosts, uncovered };
    })
    .sort(byText(({ notAfter, secret }) => notAfter + secret));
}
