// All that a gateway's configuration is made from besides the routing table, and the listener groups that follow from it.
import type { GatewayPorts } from '../api/names.ts';
import type { NamePattern } from '../config/http-names.ts';
import type { Provider } from '../features/authentication/providers/provider.ts';
import type { SignIn } from '../features/authentication/sign-in/gateway.ts';
import { hasPrivateHosts, isPrivateHost, type Privacy } from '../model/privacy.ts';
import type { Visibility } from '../model/rule.ts';
import type { Identity } from '../pki/identity.ts';
import type { Settings } from '../settings/settings.ts';
import type { HostTls } from '../table/certificates/choice.ts';

/** Whatever holds for `external` clients holds for `private` ones too. */
export type ListenerGroup = 'external' | 'private' | 'local';

/** All that a gateway needs besides the routing table. */
export interface GatewayConfig {
  readonly settings: Settings;
  readonly ports: GatewayPorts;
  readonly addresses: readonly string[];
  readonly preferIpv6: boolean;
  /** Whether any rule can have a policy. Otherwise no request meets the filters that enforce policies. */
  readonly policiesInUse: boolean;
  /** The identity providers whose keys are known. */
  readonly providers: readonly Provider[];
  /** This is there while a provider has a client secret, and the session key is known. */
  readonly signIn: SignIn | undefined;
  /** Without an identity there is no probe listener, and no startup listener. */
  readonly identity: Identity | undefined;
  /** The Secrets of the default certificates. They are known to be good. */
  readonly defaultSecrets: Readonly<Record<'external' | 'local', string | undefined>>;
  /** The bundles of CAs that clusters check their servers with, by their SDS names. */
  readonly trust: Readonly<Record<string, string | undefined>>;
}

/** The most that the operator's identity providers are used for. */
export type ProviderUse = 'none' | 'tokens' | 'sign-in';

/** What routes depend on besides their rules. It is plain data, and all routes are built again when it changes. */
export interface RouteOptions {
  /** Whether something in the gateway reads a route's Service. Otherwise routes are spared it, as it costs time. */
  readonly attributed: boolean;
  /** Whether there is an authorization server, which is asked about requests that match no rule too. */
  readonly authorizesMisses: boolean;
  /** Whether that server is given the bodies of requests, but not those of gRPC calls. */
  readonly sparesGrpcBodies: boolean;
  /** The headers that only that server may give an application. */
  readonly upstreamHeaders: readonly NamePattern[];
  /** The cookies that only that server may set. */
  readonly hiddenCookies: readonly NamePattern[];
  readonly privacy: Privacy;
  readonly providerUse: ProviderUse;
  /** The names of the identity providers that are meant to sign browsers in. */
  readonly signInProviders: readonly string[];
}

// The gateway has three groups of listeners, each with one for HTTP and one for HTTPS. Each group serves all that the
// one before does: `external` has the public hosts, `private` adds the private hosts, and `local` the cluster-local
// rules.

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

/** Whether a proxy in front of this listener group is believed about the client's address and scheme. */
export function trustsProxy(group: ListenerGroup, settings: Settings): boolean {
  return group !== 'local' && settingsOn(group, settings)['trusted-hops-count'] > 0;
}
