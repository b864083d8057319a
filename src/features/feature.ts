// A feature is something that the gateway does to requests besides routing them. It has one or more of the interfaces
// below, and a place in features.ts. While it is turned off it returns nothing from each, so that it costs nothing.
import { quote } from '../config/refusal.ts';
import type { GatewayConfig, ListenerGroup, RouteOptions } from '../envoy/config.ts';
import type { Manager, Route } from '../envoy/http.ts';
import type { TypedResource } from '../envoy/resources.ts';
import type { Extension, Packed } from '../envoy/wire.ts';
import type { Rule } from '../model/rule.ts';
import type { Settings } from '../settings/settings.ts';

export type Feature = FilterFeature | ManagerFeature | RouteFeature | UpstreamFeature | ServiceReader;

export interface FilterFeature {
  readonly filters: readonly Filter[];
}

export interface ManagerFeature {
  /** Its fields in the connection managers that serve clients. Access logs and local replies add up. */
  manager(settings: Settings, group: ListenerGroup): Manager;
}

/** Only a policy field can change routes. It is offered those of the rules that have a policy. */
export interface RouteFeature {
  /** Returns the routes that take the place of a finished route. */
  reshape(route: Route, rule: Rule, options: RouteOptions): Route[];
}

export interface UpstreamFeature {
  /** The clusters, secrets and listeners of whatever it calls. */
  resources(config: GatewayConfig): TypedResource[];
  /** The CAs of those clusters: for each SDS name, a Secret in the controller's namespace that has a `ca.crt`. */
  authorities?(settings: Settings): Record<string, string>;
}

export interface ServiceReader {
  /** Whether it reads the namespace and the name of a route's Service, which routes otherwise do without. */
  readsService(settings: Settings): boolean;
}

/**
 * The routes that need a filter: those with a policy, those whose policy names an identity provider, those of a host
 * where browsers sign in, or those of a host with mounts. Other requests are mostly spared such a filter, but not always. So it
 * must do nothing on a route that has no settings for it.
 */
export type FilterScope = 'policy' | 'provider' | 'sign-in' | 'mounts';

/** What verifies tokens and sessions. It changes without the settings. */
export type Keys = Pick<GatewayConfig, 'providers' | 'signIn'>;

/** An HTTP filter of the listeners that serve clients. */
export interface Filter {
  /** During an upgrade the routes of one release meet the filters of another, so a name never changes. */
  readonly name: string;
  /** Without a scope, every request meets the filter. */
  readonly scope?: FilterScope;
  /**
   * An inline filter is part of each listener, so a change of it drains connections. Any other goes out by ECDS, and
   * must name no secret: Envoy crashes if it changes in a listener that has since gained or lost a certificate.
   */
  readonly inline?: boolean;
  /** Whether its format strings read the route, which must then have been chosen. */
  readonly formatsRoute?: boolean;
  /**
   * Its configuration, or undefined to leave it out. Only that choice may depend on `group`, unless the filter is a
   * policy's. Neither the choice nor the configuration's type may depend on `keys`.
   */
  config(settings: Settings, keys: Keys, group: ListenerGroup): Packed | undefined;
  /** Its settings on a route that forwards a rule's requests. */
  route?(rule: Rule, options: RouteOptions): Packed | undefined;
  /** Its settings on a route that redirects them. Few filters have any, as the redirect's target is judged in turn. */
  redirect?(rule: Rule, options: RouteOptions): Packed | undefined;
  /** What those settings refer to by a key, because it is large. Its script finds that in the virtual host's metadata. */
  host?(rule: Rule): Record<string, string>;
  /** Its settings on every route that has none of its own. */
  table?(options: RouteOptions): Packed | undefined;
}

/** A filter whose configuration is the same under all settings. */
export function fixedFilter({ name, typedConfig }: Extension, rest: Omit<Filter, 'name' | 'config'>): Filter {
  return { name, config: () => typedConfig, ...rest };
}

/** The warning about a setting that the others leave idle. */
export function hasNoEffect(key: string, value: unknown, condition: string): string {
  return `${key}: ${quote(String(value))} has no effect; remove it, or set ${condition}`;
}
