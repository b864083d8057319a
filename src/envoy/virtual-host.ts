import { RouteListSchema, VirtualHostSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import { RouteConfigurationSchema } from '../generated/envoy/config/route/v3/route_pb.js';
import {
  Matcher_MatcherTree_MatchMapSchema,
  Matcher_MatcherTreeSchema,
  MatcherSchema,
} from '../generated/xds/type/matcher/v3/matcher_pb.js';
import type { Rule, Section } from '../model/rule.ts';
import { ANY_HOST } from '../model/rules.ts';
import type { RouteOptions } from './config.ts';
import { SHARED_HOST_FILTER_SETTINGS } from './features/features.ts';
import { formatted, headerInput, LISTENER_HEADER, SCHEME_HEADER, SHARD_HEADER } from './headers.ts';
import { encode } from './resources.ts';
import { routesFor } from './route.ts';
import { embed, exactly, extension, join } from './wire.ts';

/** A route table, from encoded virtual hosts. */
export function routeTable(
  name: string,
  virtualHosts: readonly (readonly Uint8Array[])[],
  sharded: boolean,
): Uint8Array {
  const head = encode(RouteConfigurationSchema, {
    name,
    ignorePortInHostMatching: true,
    validateClusters: false,
    requestHeadersToRemove: [LISTENER_HEADER, SCHEME_HEADER, ...(sharded ? [SHARD_HEADER] : [])],
  });
  return join([head, ...virtualHosts.flat()]);
}

/** Both spellings are listed, so that Host reaches the application as it was sent. */
function identity(hosts: readonly string[]) {
  return { name: hosts[0] ?? '', domains: hosts.flatMap((host) => (host === ANY_HOST ? host : [host, `${host}.`])) };
}

function inTable(pieces: readonly Uint8Array[]): Uint8Array[] {
  return embed(RouteConfigurationSchema.field.virtualHosts, pieces);
}

/** One virtual host for all the hosts that have the very same rules. */
export function plainVirtualHost(hosts: readonly string[], rules: readonly Rule[], options: RouteOptions): Uint8Array {
  return join(inTable([encode(VirtualHostSchema, { ...identity(hosts), routes: routesOf(rules, options) })]));
}

function routesOf(rules: readonly Rule[], options: RouteOptions) {
  return rules.flatMap((rule) => routesFor(rule, options));
}

function routeList(rules: readonly Rule[], options: RouteOptions) {
  const value = extension('routes', RouteListSchema, { routes: routesOf(rules, options) });
  return { onMatch: { case: 'action', value } } as const;
}

/**
 * One branch of a shared host's prefix tree. Once Envoy has reached a list of routes it tries no shorter prefix, so that
 * list must be complete. A predicate in front of the list lets the paths that fail it go on to the rest of the host.
 */
export function mountBranch(prefix: string, { rules, endsAtSegment }: Section, options: RouteOptions): Uint8Array {
  const routes = routeList(rules, options);
  if (!endsAtSegment) return encode(Matcher_MatcherTree_MatchMapSchema, { map: { [prefix]: routes } });
  const startsWith = (value: string) => ({ matchPattern: { case: 'prefix', value } }) as const;
  const predicate = [startsWith(`${prefix}/`), startsWith(`${prefix}?`), exactly(prefix)].map((value) => {
    const single = { input: headerInput(':path'), matcher: { case: 'valueMatch', value } } as const;
    return { matchType: { case: 'singlePredicate', value: single } } as const;
  });
  const matchers = [
    { predicate: { matchType: { case: 'orMatcher', value: { predicate } } } as const, onMatch: routes },
  ];
  const guarded = { matcherType: { case: 'matcherList', value: { matchers } } } as const;
  return encode(Matcher_MatcherTree_MatchMapSchema, {
    map: { [prefix]: { onMatch: { case: 'matcher', value: guarded } } },
  });
}

/** With a tree, the last mount costs a request no more than the first. */
export function sharedVirtualHost(
  host: string,
  branches: readonly Uint8Array[],
  others: readonly Rule[],
  options: RouteOptions,
): Uint8Array[] {
  const head = encode(VirtualHostSchema, {
    ...identity([host]),
    typedPerFilterConfig: SHARED_HOST_FILTER_SETTINGS,
    requestHeadersToRemove: ['forwarded'],
    requestHeadersToAdd: [
      formatted('x-forwarded-host', '%REQ(:AUTHORITY)%'),
      formatted('x-forwarded-proto', `%REQ(${SCHEME_HEADER})%`),
    ],
    routes: branches.length > 0 ? [] : routesOf(others, options),
  });
  if (branches.length === 0) return inTable([head]);

  const tree = [
    encode(Matcher_MatcherTreeSchema, { input: headerInput(':path') }),
    ...embed(Matcher_MatcherTreeSchema.field.prefixMatchMap, branches),
  ];
  const matcher = [
    ...embed(MatcherSchema.field.matcherTree, tree),
    encode(MatcherSchema, others.length > 0 ? { onNoMatch: routeList(others, options) } : {}),
  ];
  return inTable([head, ...embed(VirtualHostSchema.field.matcher, matcher)]);
}
