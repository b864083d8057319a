import { createHash } from 'node:crypto';
import { byText } from '../api/manifest.ts';
import { KINGRESSES, RELEASE } from '../api/names.ts';
import { RESOURCE_TYPES, type Resources, type ResourceType } from '../envoy/resources.ts';
import { providerReports } from '../features/authentication/providers/diagnostics.ts';
import { keepsFailing, type WatchState } from '../kube/reflector.ts';
import { ANY_HOST, isPublic } from '../model/rule.ts';
import { covers } from '../pki/key-pair.ts';
import { notices } from '../reconciler/notices.ts';
import type { View } from '../reconciler/view.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';
import { mountsInStraysWay, mountWaits, policyNotices, privateServicesInPublic } from './advice.ts';
import { type Inspection, problemReport } from './inspection.ts';
import type { CertificateReport, FailingWatch, GatewayReport, StatusReport } from './reports.ts';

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
  const advice = [mountsInStraysWay, privateServicesInPublic, policyNotices].flatMap((find) => find(view, namespace));
  const relevant = notices(view).filter(
    ({ subject }) => !namespace || subject?.kind !== KINGRESSES.kind || subject.namespace === namespace,
  );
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
    notices: [...relevant, ...advice].map(problemReport),
    certificates: certificateReports(view),
    identityProviders: providerReports(view),
    clusterDomain: inputs.installation.clusterDomain,
    failingWatches: failingWatches(health),
    handedOverTo: health?.handedOverTo,
  };
}

function certificateReports({ inputs, table, config }: View): CertificateReport[] {
  const { external, local } = config.defaultSecrets;
  const hostsBySecret = new Map([external, local].flatMap((id) => (id ? [[id, new Set<string>()]] : [])));
  for (const host of table.hosts().values()) {
    if (host.name === ANY_HOST) continue;
    const isServedOutside = [...host.sections()].some(({ rules }) => rules.some(isPublic));
    // The cluster-local default is left out: it cannot name all three forms of every Service's host.
    for (const id of [host.tls?.ExternalIP?.secret ?? (isServedOutside && external), host.tls?.ClusterLocal?.secret]) {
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

/** Twelve hexadecimal digits fit into a metric's value without loss. */
const DIGITS = 12;

/**
 * For each type, a digest of the resource versions that a gateway has acknowledged. Gateways that hold the same have
 * the same digests, whichever replica configures them. Resources that are out of use are left out, because a gateway
 * keeps them for a while and a gateway that started later never had them.
 */
export function digestsOf(gateway: GatewayStream, resources: Resources): Partial<Record<ResourceType, string>> {
  const digests: Partial<Record<ResourceType, string>> = {};
  for (const type of RESOURCE_TYPES) {
    const held = gateway.held(type);
    const hash = createHash('sha256');
    for (const name of resources.names(type).sort()) if (held.has(name)) hash.update(`${name} ${held.get(name)}\n`);
    digests[type] = hash.digest('hex').slice(0, DIGITS);
  }
  return digests;
}

/** How well a replica follows the cluster. */
export interface ReplicaHealth {
  readonly watches: readonly WatchState[];
  readonly handedOverTo: string | undefined;
}

/** The watches that keep failing, the longest failing first. */
export function failingWatches(health: ReplicaHealth | undefined): FailingWatch[] {
  return (health?.watches ?? [])
    .filter(keepsFailing)
    .sort((a, b) => a.failure.since.getTime() - b.failure.since.getTime())
    .map(({ kind, failure }) => ({ kind, since: failure.since.toISOString(), error: failure.error }));
}
