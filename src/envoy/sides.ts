// The gateway has three sides, each with an HTTP and an HTTPS listener. Each side serves all that the one before does:
// `external` has the public hosts, `private` adds the private hosts, and `local` adds the cluster-local rules.
import type { HostTls } from '../certificates/choice.ts';
import type { Visibility } from '../model/rule.ts';
import type { GatewayPorts } from '../objects/names.ts';
import { hasPrivateHosts, isPrivateHost, type Privacy } from '../settings/private-hosts.ts';
import type { Settings } from '../settings/settings.ts';
import type { GatewayConfig, Side } from './config.ts';

export const SIDES: readonly Side[] = ['external', 'private', 'local'];

/** Without a private host there are no private listeners. */
export function isOpen(side: Side, privacy: Privacy): boolean {
  return side !== 'private' || hasPrivateHosts(privacy);
}

/** The first side that serves the rules of this visibility on a host. */
export function sideOf(host: string, visibility: Visibility, privacy: Privacy): Side {
  if (visibility === 'ClusterLocal') return 'local';
  return isPrivateHost(host, privacy) ? 'private' : 'external';
}

export function portsOf(side: Side, ports: GatewayPorts): { http: number; https: number } {
  if (side === 'private') return { http: ports.privateHttp, https: ports.privateHttps };
  if (side === 'local') return { http: ports.localHttp, https: ports.localHttps };
  return { http: ports.http, https: ports.https };
}

/** The certificate that a side presents for a host. */
export function servedOn(side: Side, host: string, chosen: HostTls | undefined, privacy: Privacy) {
  if (side === 'local') return chosen?.ClusterLocal;
  const serves = side === 'private' ? isOpen(side, privacy) : !isPrivateHost(host, privacy);
  return serves ? chosen?.ExternalIP : undefined;
}

export function defaultSecretOf(side: Side, { defaultSecrets }: GatewayConfig): string | undefined {
  return side === 'local' ? defaultSecrets.local : defaultSecrets.external;
}

/** The settings as they hold on one side. The private side has a load balancer of its own, which may differ. */
export function settingsOn(side: Side, settings: Settings): Settings {
  if (side !== 'private') return settings;
  return {
    ...settings,
    'enable-proxy-protocol': settings['private-proxy-protocol'] ?? settings['enable-proxy-protocol'],
    'trusted-hops-count': settings['private-trusted-hops-count'] ?? settings['trusted-hops-count'],
  };
}
