import type { JsonObject, Message, MessageInitShape } from '@bufbuild/protobuf';
import type { OperatorServer } from '../envoy/cluster.ts';
import type { ListenerGroup, RouteOptions } from '../envoy/config.ts';
import { type extension, pack } from '../envoy/wire.ts';
import { FilterConfigSchema, type RouteSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import type { HttpConnectionManagerSchema } from '../generated/envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager_pb.js';
import type { MountsSummary, Rule } from '../model/rule.ts';
import type { PrivateKey } from '../pki/key-pair.ts';
import type { PolicySpec } from '../settings/policy.ts';
import type { Settings } from '../settings/settings.ts';
import type { Provider } from './authentication/providers/provider.ts';

export type Manager = Exclude<MessageInitShape<typeof HttpConnectionManagerSchema>, Message>;
export type HttpFilter = NonNullable<Manager['httpFilters']>[number];
export type LocalReply = NonNullable<NonNullable<Manager['localReplyConfig']>['mappers']>[number];
export type Route = Exclude<MessageInitShape<typeof RouteSchema>, Message>;

export interface SharedHostContext extends MountsSummary {
  readonly shards: number;
  readonly policiesInUse: boolean;
  readonly authorizesMisses: boolean;
}

export type DiscoveredFilter = ReturnType<typeof extension> & {
  /** Such a filter runs only where a route or a virtual host has settings for it. */
  readonly disabled?: boolean;
  /** The listener group whose listeners do without the filter. */
  readonly absentFrom?: ListenerGroup;
};
/** The settings that a route or a virtual host has for filters, by the name of each filter. */
export type FilterSettings = Record<string, ReturnType<typeof pack>>;

/** An empty configuration turns a filter on, and gives it no settings. */
export const TURNED_ON = pack(FilterConfigSchema, { config: {} });
export const TURNED_OFF = pack(FilterConfigSchema, { disabled: true });

/** The most that the operator's identity providers are used for. */
export type ProviderUse = 'none' | 'tokens' | 'sign-in';

/**
 * One thing that the gateway does to requests besides routing them. Every part is optional, and a feature that is
 * turned off returns nothing from each, so that it costs nothing.
 */
export interface Feature {
  /** Its filters on the listeners that serve clients. */
  filters?(settings: Settings, group: ListenerGroup): HttpFilter[];
  /**
   * Its filters whose configuration is a resource of its own (ECDS), so that it can change without touching a listener.
   * They come after `filters`, and are the same on every listener group. A listener knows only the name and type of each,
   * so those must not depend on `providers`. None may name a secret: Envoy crashes if such a filter changes in a listener
   * that has gained or lost a certificate since it was made.
   */
  discoveredFilters?(settings: Settings, providers: readonly Provider[]): DiscoveredFilter[];
  /** Its fields in the connection managers of those listeners. */
  manager?(settings: Settings, group: ListenerGroup): Manager;
  /** How it changes the answers that the gateway makes itself. Of all features' entries, the first that fits applies. */
  localReplies?(group: ListenerGroup): LocalReply[];
  /** Whether it reads the namespace and the name of a route's Service. */
  readsService?(settings: Settings): boolean;
  /** Its part of a route that forwards a rule's requests, or that redirects them. */
  route?(rule: Rule, kind: 'forward' | 'redirect', options: RouteOptions): FilterSettings | undefined;
  /** How it changes finished routes. Only the routes of a rule with a policy are offered. */
  readonly reshaping?: {
    /** The field of a policy that asks for the change. */
    readonly field: keyof PolicySpec;
    /** Returns the routes that take the place of a route. */
    routes(route: Route, rule: Rule): Route[];
  };
  /** Its metadata on the routes of a rule, by namespace. */
  metadata?(rule: Rule): Record<string, JsonObject> | undefined;
  /**
   * Routes of its own on a shared host that has mounts, by the rule that they go in front of. Those under `undefined` go
   * last. `rules` are the host's rules outside the mounts.
   */
  sharedHostRoutes?(rules: readonly Rule[], host: SharedHostContext): ReadonlyMap<Rule | undefined, readonly Route[]>;
  /** Routes of its own in front of a host's `rules`. On a shared host, those are the rules outside the mounts. */
  hostRoutes?(rules: readonly Rule[], isShared: boolean, options: RouteOptions): Route[];
  /** Its part of every route table. This holds for each route that has no settings of its own for the same filter. */
  table?(settings: Settings, providers: readonly Provider[]): FilterSettings | undefined;
  /**
   * Its part of the stub that a request meets before its shard, for a host that may have mounts or for one that has none.
   * With shards, the stub alone decides whether a filter is in the request's chain: see root-table.ts.
   */
  beforeShards?(hasMounts: boolean): FilterSettings | undefined;
  /**
   * The names of the `disabled` filters that its `route` part turns on for a policy. That part is then asked only for
   * rules with a policy, and again with the policies that hold for pods: see features.ts.
   *
   * Envoy builds a request's filter chain from the first route that it matches, so the routes that only lead to another
   * one turn all of these on. Each of them must therefore do nothing where the final route has no settings for it.
   */
  readonly policyFilters?: readonly string[];
  /** The names of the `disabled` filters that every route needs while browsers can sign in. Stubs then turn these on too. */
  readonly signInFilters?: readonly string[];
  /** Whether those filters have nothing to do without an identity provider. */
  readonly needsProvider?: boolean;
  /** Its part of every shared host. */
  readonly sharedHost?: FilterSettings;
  /** The servers that it calls. Each one gets a cluster. */
  servers?(settings: Settings, providers: readonly Provider[]): OperatorServer[];
  /** The secrets that its filters need, by their SDS names. */
  secrets?(providers: readonly Provider[]): Record<string, PrivateKey>;
  /** Filters that name each of those secrets. They serve no request, and only make a gateway wait for the secrets. */
  secretUsers?(providers: readonly Provider[]): HttpFilter[];
  /** The CAs that those clusters need: for each SDS name, a Secret in the controller's namespace that has a `ca.crt`. */
  authorities?(settings: Settings): Record<string, string>;
}
