// With shards, a request first meets this stub table, whose script names its shard. Envoy builds the request's filter
// chain from the stub's route, before the real route is known. So the stub decides which filters are in the chain, and
// leaves out those that the request cannot need: even a filter that does nothing costs a few percent.

import { PROBE_HASH_HEADER } from '../envoy/headers.ts';
import { type HeaderMatcher, headerPresent } from '../envoy/match.ts';
import { encode } from '../envoy/resources.ts';
import { type FilterSettings, TURNED_OFF } from '../features/feature.ts';
import { RouteConfigurationSchema } from '../generated/envoy/config/route/v3/route_pb.js';
import { ANY_HOST } from '../model/rules.ts';
import { policyFiltersOn, settingsBeforeShards } from './features.ts';
import { PROBE_HASH_FILTER } from './probe-filters.ts';
import { type Layout, ROOT_TABLE, shardScript } from './shards.ts';
import { hostIdentity } from './virtual-host.ts';

/**
 * `prefixesStripped` says whether a host that is not shared has mounts, as a Dispatcher's stripped prefixes are. It is no
 * part of the layout, because each layout that a tenant can bring about is another copy of all shards for a gateway to
 * load. So those mounts get their filters a moment after their routes, at the end of the same round.
 */
export function rootTable(layout: Layout, prefixesStripped: boolean): Uint8Array {
  // Without shards, the stub serves only listeners that are draining, and it changes later than the single table.
  const needsEveryFilter = layout.shards === 0;
  const policyFilters = needsEveryFilter
    ? policyFiltersOn('sign-in')
    : layout.policiesInUse && policyFiltersOn(layout.providerUse);
  const sharedHosts = layout.sharedHosts.map(({ host }) => host).sort();
  return encode(RouteConfigurationSchema, {
    name: ROOT_TABLE,
    ignorePortInHostMatching: true,
    typedPerFilterConfig: { ...shardScript(layout), ...policyFilters },
    virtualHosts: [
      stubHost([ANY_HOST], { hasMounts: needsEveryFilter || prefixesStripped }),
      ...(sharedHosts.length > 0 ? [stubHost(sharedHosts, { hasMounts: true })] : []),
    ],
  });
}

function stubHost(hosts: readonly string[], { hasMounts }: { hasMounts: boolean }) {
  return {
    ...hostIdentity(hosts),
    typedPerFilterConfig: settingsBeforeShards(hasMounts),
    routes: [
      stubRoute([headerPresent(PROBE_HASH_HEADER)], {}),
      stubRoute([], { [PROBE_HASH_FILTER.name]: TURNED_OFF }),
    ],
  };
}

function stubRoute(headers: HeaderMatcher[], typedPerFilterConfig: FilterSettings) {
  return {
    match: { pathSpecifier: { case: 'prefix', value: '' }, headers },
    action: { case: 'directResponse', value: { status: 404 } },
    typedPerFilterConfig,
  } as const;
}
