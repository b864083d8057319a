import type { GatewayPorts } from '../api/names.ts';
import type { Provider } from '../features/authentication/providers/provider.ts';
import type { SignIn } from '../features/authentication/sign-in/gateway.ts';
import type { Privacy } from '../model/privacy.ts';
import type { Identity } from '../pki/identity.ts';
import type { Settings } from '../settings/settings.ts';

/** See listener-groups.ts. Whatever holds for `external` clients holds for `private` ones too. */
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

/** What routes depend on besides their rules. It is plain data, and all routes are built again when it changes. */
export interface RouteOptions {
  /** Whether something in the gateway reads a route's Service. Otherwise routes are spared it, as it costs time. */
  readonly attributed: boolean;
  /** Whether there is an authorization server, which is asked about requests that match no rule too. */
  readonly authorizesMisses: boolean;
  /** Whether that server is given the bodies of requests, but not those of gRPC calls. */
  readonly sparesGrpcBodies: boolean;
  readonly privacy: Privacy;
  readonly hasProviders: boolean;
  /** The names of the identity providers that are meant to sign browsers in. */
  readonly signInProviders: readonly string[];
}

/** Whether a proxy in front of this listener group is believed about the client's address and scheme. */
export function trustsProxy(settings: Settings, group: ListenerGroup): boolean {
  return group !== 'local' && settings['trusted-hops-count'] > 0;
}
