// The gateway has three groups of listeners, each with one for HTTP and one for HTTPS. Each group serves all that the
// one before does: `external` has the public hosts, `private` adds the private hosts, and `local` the cluster-local
// rules.

import type { GatewayPorts } from '../api/names.ts';
import { hasPrivateHosts, isPrivateHost, type Privacy } from '../model/privacy.ts';
import type { Visibility } from '../model/rule.ts';
import type { Settings } from '../settings/settings.ts';
import type { HostTls } from '../table/certificates/choice.ts';
import type { GatewayConfig, ListenerGroup } from './config.ts';

export const LISTENER_GROUPS: readonly ListenerGroup[] = ['external', 'private', 'local'];

/** Without a private host there are no private listeners. */
export function isOpen(group: ListenerGroup, privacy: Privacy): boolean {
  return group !== 'private' || hasPrivateHosts(privacy);
}

/** The first listener group that serves the rules of this visibility on a host. */
export function listenerGroupOf(host: string, visibility: Visibility, privacy: Privacy): ListenerGroup {
  if (visibility === 'ClusterLocal') return 'local';
  return isPrivateHost(host, privacy) ? 'private' : 'external';
}

export function portsOf(group: ListenerGroup, ports: GatewayPorts): { http: number; https: number } {
  if (group === 'private') return { http: ports.privateHttp, https: ports.privateHttps };
  if (group === 'local') return { http: ports.localHttp, https: ports.localHttps };
  return { http: ports.http, https: ports.https };
}

/** The certificate that a listener group presents for a host. */
export function servedOn(group: ListenerGroup, host: string, chosen: HostTls | undefined, privacy: Privacy) {
  if (group === 'local') return chosen?.ClusterLocal;
  const serves = group === 'private' ? isOpen(group, privacy) : !isPrivateHost(host, privacy);
  return serves ? chosen?.ExternalIP : undefined;
}

export function defaultSecretOf(group: ListenerGroup, { defaultSecrets }: GatewayConfig): string | undefined {
  return group === 'local' ? defaultSecrets.local : defaultSecrets.external;
}

/** The settings as they hold on one group. The private one has a load balancer of its own, which may differ. */
export function settingsOn(group: ListenerGroup, settings: Settings): Settings {
  if (group !== 'private') return settings;
  return {
    ...settings,
    'enable-proxy-protocol': settings['private-proxy-protocol'] ?? settings['enable-proxy-protocol'],
    'trusted-hops-count': settings['private-trusted-hops-count'] ?? settings['trusted-hops-count'],
  };
}
