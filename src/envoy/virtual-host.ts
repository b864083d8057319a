import { RouteListSchema, VirtualHostSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import { RouteConfigurationSchema } from '../generated/envoy/config/route/v3/route_pb.js';
import {
  Matcher_MatcherTree_MatchMapSchema,
  Matcher_MatcherTreeSchema,
  MatcherSchema,
} from '../generated/xds/type/matcher/v3/matcher_pb.js';
import { ANY_HOST, type Rule } from '../routing/rule.ts';
import { formatted, headerInput, LISTENER_HEADER, SCHEME_HEADER, SHARD_HEADER } from './headers.ts';
import { encode } from './resources.ts';
import { REWRITE_RESPONSES } from './response-rewrite.ts';
import { routesFor } from './route.ts';
import { embed, extension, join } from './wire.ts';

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

/** For hosts that have the very same rules. */
export function plainVirtualHost(hosts: readonly string[], rules: readonly Rule[]): Uint8Array {
  return join(inTable([encode(VirtualHostSchema, { ...identity(hosts), routes: rules.flatMap(routesFor) })]));
}

function routeList(rules: readonly Rule[]) {
  const value = extension('routes', RouteListSchema, { routes: rules.flatMap(routesFor) });
  return { onMatch: { case: 'action', value } } as const;
}

/** One branch of a shared host's prefix tree. Envoy tries no shorter prefix after it, so the rules must be complete. */
export function mountBranch(prefix: string, rules: readonly Rule[]): Uint8Array {
  return encode(Matcher_MatcherTree_MatchMapSchema, { map: { [prefix]: routeList(rules) } });
}

/** With a tree, the last mount costs a request no more than the first. */
export function sharedVirtualHost(
  host: string,
  branches: readonly Uint8Array[],
  others: readonly Rule[],
): Uint8Array[] {
  const head = encode(VirtualHostSchema, {
    ...identity([host]),
    ...REWRITE_RESPONSES,
    requestHeadersToRemove: ['forwarded'],
    requestHeadersToAdd: [
      formatted('x-forwarded-host', '%REQ(:AUTHORITY)%'),
      formatted('x-forwarded-proto', `%REQ(${SCHEME_HEADER})%`),
    ],
    routes: branches.length > 0 ? [] : others.flatMap(routesFor),
  });
  if (branches.length === 0) return inTable([head]);

  const tree = [
    encode(Matcher_MatcherTreeSchema, { input: headerInput(':path') }),
    ...embed(Matcher_MatcherTreeSchema.field.prefixMatchMap, branches),
  ];
  const matcher = [
    ...embed(MatcherSchema.field.matcherTree, tree),
    encode(MatcherSchema, others.length > 0 ? { onNoMatch: routeList(others) } : {}),
  ];
  return inTable([head, ...embed(VirtualHostSchema.field.matcher, matcher)]);
}
