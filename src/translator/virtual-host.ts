import type { RouteOptions } from '../envoy/config.ts';
import {
  CLIENT_ADDRESS_HEADER,
  FORWARDED_ORIGIN,
  LISTENER_HEADER,
  SCHEME_HEADER,
  SHARD_HEADER,
  STUBS_HEADER,
} from '../envoy/headers.ts';
import { metadataField, NOT_FOUND, pathPrefix, type Route } from '../envoy/http.ts';
import { action, firstMatch, headerInput, nested, or, valueIs } from '../envoy/matcher.ts';
import { encode } from '../envoy/resources.ts';
import { beginning, embed, exactly, extension, join } from '../envoy/wire.ts';
import { signInOnHost } from '../features/authentication/sign-in/gateway.ts';
import { MOUNT_HOST_SETTINGS } from '../features/mounts/response-rewrite.ts';
import { listedStrays, withStubs } from '../features/mounts/strays.ts';
import { privateMatcher } from '../features/private-hosts.ts';
import { RouteListSchema, VirtualHostSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import { RouteConfigurationSchema } from '../generated/envoy/config/route/v3/route_pb.js';
import {
  Matcher_MatcherTree_MatchMapSchema,
  Matcher_MatcherTreeSchema,
  MatcherSchema,
} from '../generated/xds/type/matcher/v3/matcher_pb.js';
import { isPrivateHost } from '../model/privacy.ts';
import { ANY_HOST, type Rule, type Section } from '../model/rule.ts';
import { catchesAll } from '../table/mount.ts';
import { hostMetadata, policyFiltersOn, tableFilterSettings } from './features.ts';
import { routesFor } from './route.ts';
import type { Layout } from './shards.ts';

const PATH = headerInput(':path');

/** A route table, from encoded virtual hosts. */
export function routeTable(name: string, virtualHosts: readonly Uint8Array[], options: RouteOptions): Uint8Array[] {
  const head = encode(RouteConfigurationSchema, {
    name,
    ignorePortInHostMatching: true,
    validateClusters: false,
    typedPerFilterConfig: tableFilterSettings(options),
    // A listener that was made for shards may use any table, the single one too.
    requestHeadersToRemove: [LISTENER_HEADER, SCHEME_HEADER, CLIENT_ADDRESS_HEADER, SHARD_HEADER],
  });
  return [head, ...virtualHosts];
}

/** Both spellings are listed, so that Host reaches the application as it was sent. */
export function hostIdentity(hosts: readonly string[]) {
  return { name: hosts[0] ?? '', domains: hosts.flatMap((host) => (host === ANY_HOST ? host : [host, `${host}.`])) };
}

function inTable(pieces: readonly Uint8Array[]): Uint8Array[] {
  return embed(RouteConfigurationSchema.field.virtualHosts, pieces);
}

/** `head` has all fields but the routes. `branches` are those of a shared host's mounts, and `others` the rest. */
function virtualHost(
  head: ReturnType<typeof hostIdentity>,
  branches: readonly Uint8Array[],
  others: Route[],
  { privacy }: RouteOptions,
): Uint8Array[] {
  const isPrivate = isPrivateHost(head.name, privacy);
  if (branches.length === 0 && !isPrivate) return inTable([encode(VirtualHostSchema, { ...head, routes: others })]);

  const matcher = [
    ...(branches.length > 0 ? prefixTree(branches) : []),
    encode(MatcherSchema, others.length > 0 ? { onNoMatch: routeList(others) } : {}),
  ];
  const whole = isPrivate ? privateMatcher(matcher) : matcher;
  return inTable([encode(VirtualHostSchema, head), ...embed(VirtualHostSchema.field.matcher, whole)]);
}

/** With a tree, the last mount costs a request no more than the first. */
function prefixTree(branches: readonly Uint8Array[]): Uint8Array[] {
  return embed(MatcherSchema.field.matcherTree, [
    encode(Matcher_MatcherTreeSchema, { input: PATH }),
    ...embed(Matcher_MatcherTreeSchema.field.prefixMatchMap, branches),
  ]);
}

/** One virtual host for all the hosts that have the very same rules. Either all of them are private, or none is. */
export function plainVirtualHost(hosts: readonly string[], rules: readonly Rule[], options: RouteOptions): Uint8Array {
  // A host that is not shared has mounts too, where a Dispatcher strips prefixes.
  const hasMounts = rules.some(({ mount }) => mount);
  const strays = listedStrays(rules);
  const signIn = signInOnHost(hosts, rules, options);
  const head = {
    ...hostIdentity(hosts),
    ...metadataField(hostMetadata(rules, [strays?.filterMetadata, signIn?.filterMetadata])),
    typedPerFilterConfig: { ...(hasMounts && MOUNT_HOST_SETTINGS), ...signIn?.filterSettings },
  };
  const routesOfRule = (rule: Rule) => {
    const own = routesFor(rule, options).map((route) => (rule.mount ? withForwardedOrigin(route) : route));
    return strays ? strays.withScript(own, rule) : own;
  };
  const routes = [
    ...(signIn?.routes ?? []),
    ...rules.flatMap(routesOfRule),
    ...(strays ? [strays.lastRoute] : []),
    ...missRoutes(rules, '/', options),
  ];
  return join(virtualHost(head, [], routes, options));
}

function routesOf(rules: readonly Rule[], options: RouteOptions) {
  return rules.flatMap((rule) => routesFor(rule, options));
}

function routeList(routes: Route[]) {
  return action(extension('routes', RouteListSchema, { routes }));
}

/**
 * A mount's two branches of a shared host's prefix tree: one for the paths below it, and one for the bare prefix. Once
 * Envoy has reached a list of routes it looks no further. So the second has a predicate in front, which lets a path
 * that merely begins like the prefix, such as /shop/cart2, go on to the rest of the host.
 */
export function mountBranches(prefix: string, rules: readonly Rule[], options: RouteOptions): Uint8Array {
  const below = rules.filter(({ match }) => match.pathType !== 'exact');
  const bare = rules.filter(({ match }) => match.path.length <= prefix.length);
  const isBare = or([valueIs(PATH, exactly(prefix)), valueIs(PATH, beginning(`${prefix}?`))]);
  return encode(Matcher_MatcherTree_MatchMapSchema, {
    map: {
      [`${prefix}/`]: routeList([...routesOf(below, options), ...missRoutes(below, `${prefix}/`, options)]),
      [prefix]: nested(firstMatch([{ predicate: isBare, onMatch: routeList(routesOf(bare, options)) }])),
    },
  });
}

type OutsideMounts = Pick<Section, 'rules' | 'mounts'>;

/** The routes of a shared host outside its mounts. */
function otherRoutes({ rules, mounts }: OutsideMounts, layout: Layout, options: RouteOptions): Route[] {
  if (!mounts) return routesOf(rules, options);
  return withStubs(rules, (rule) => routesFor(rule, options), {
    ...mounts,
    authorizesMisses: options.authorizesMisses,
    tables: { shards: layout.shards },
    filterSettings: layout.policiesInUse ? policyFiltersOn('sign-in') : {},
  });
}

export interface EncodedMount {
  readonly branches: Uint8Array;
  /** Those of its rules that refer to the metadata of the virtual host. */
  readonly referring: readonly Rule[];
}

export function sharedVirtualHost(
  host: string,
  mounts: readonly EncodedMount[],
  rest: OutsideMounts,
  layout: Layout,
  options: RouteOptions,
): Uint8Array[] {
  const signIn = signInOnHost([host], 'shared', options);
  const filterMetadata = hostMetadata([...rest.rules, ...mounts.flatMap(({ referring }) => referring)]);
  const head = {
    ...hostIdentity([host]),
    ...metadataField(filterMetadata),
    typedPerFilterConfig: MOUNT_HOST_SETTINGS,
    requestHeadersToRemove: ['forwarded', STUBS_HEADER],
    requestHeadersToAdd: FORWARDED_ORIGIN,
  };
  const routes = [
    ...(signIn?.routes ?? []),
    ...otherRoutes(rest, layout, options),
    ...missRoutes(rest.rules, '/', options),
  ];
  const branches = mounts.map((mount) => mount.branches);
  return virtualHost(head, branches, routes, options);
}

/** An application that believes X-Forwarded-Prefix believes these headers too. The other paths stay as on any host. */
function withForwardedOrigin(route: Route): Route {
  return {
    ...route,
    requestHeadersToRemove: [...(route.requestHeadersToRemove ?? []), 'forwarded'],
    requestHeadersToAdd: [...(route.requestHeadersToAdd ?? []), ...FORWARDED_ORIGIN],
  };
}

/**
 * Envoy's authorization filter lets a request without a route pass, but a login's callback has no rule. So while a
 * server is set, a list of routes for `path` that leaves some requests unanswered ends with one that answers 404.
 */
function missRoutes(rules: readonly Rule[], path: string, { authorizesMisses }: RouteOptions): Route[] {
  if (!authorizesMisses || rules.some((rule) => catchesAll(rule, path))) return [];
  return [{ name: 'no-route', match: pathPrefix('/'), action: NOT_FOUND }];
}
