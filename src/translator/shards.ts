// Envoy rebuilds a whole route table on any change to it. With `route-shards` a request first meets a stub table whose
// Lua names its shard. Envoy builds the request's filter chain from the stub's route, before the real route is known.
// So the stub leaves out the filters that the request cannot need: even one that does nothing costs a few percent.
//
// The stub exists without shards too, and then names the single table. So a listener that was made for shards works
// under any layout, and a change of layout is one change of the stub, which a gateway makes in an instant.

import { hash } from 'node:crypto';
import type { GatewayConfig, ProviderUse } from '../envoy/config.ts';
import { PROBE_HASH_HEADER, SHARD_HEADER } from '../envoy/headers.ts';
import { type FilterSettings, headerAbsent, NOT_FOUND, pathPrefix } from '../envoy/http.ts';
import { luaFilter, luaModule, runOwnScript } from '../envoy/lua/builder.ts';
import { encode } from '../envoy/resources.ts';
import { SHARD_OF } from '../envoy/shard-of.ts';
import { asPlugin } from '../envoy/wire.ts';
import { DROP_UPLOADS, UNFORWARDED_UPLOADS } from '../features/early-answers/early-answers.ts';
import type { SharedHost } from '../features/mounts/shared-hosts.ts';
import { RouteConfigurationSchema } from '../generated/envoy/config/route/v3/route_pb.js';
import { ScopedRouteConfigurationSchema } from '../generated/envoy/config/route/v3/scoped_route_pb.js';
import { ANY_HOST } from '../model/rule.ts';
import { mountFilters, policyFiltersOn, routeOptions, TURNED_OFF } from './features.ts';
import { PROBE_HASH_FILTER } from './probe-filters.ts';
import { hostIdentity } from './virtual-host.ts';

export const ONE_TABLE = 'routes';
export const ROOT_TABLE = 'shard-root';
export const ROOT_KEY = 'root';
const FILTER = 'portico.shard';

/** All that decides which table a request is looked up in. */
export interface Layout {
  readonly shards: number;
  readonly sharedHosts: readonly Pick<SharedHost, 'host' | 'depth'>[];
  /**
   * The stub decides whether the filters of policies run. Being part of the layout, they start and stop in the same
   * instant as the routes that need them.
   */
  readonly policiesInUse: boolean;
  /** The same goes for the filters that need an identity provider. */
  readonly providerUse: ProviderUse;
}

export function layoutOf({ settings, policiesInUse }: Pick<GatewayConfig, 'settings' | 'policiesInUse'>): Layout {
  const { providerUse } = routeOptions(settings);
  return { shards: settings['route-shards'], sharedHosts: settings['shared-hosts'], policiesInUse, providerUse };
}

/** No two layouts have a shard's name in common, so a gateway can load the next one while it serves the present one. */
export function tableNames(layout: Layout): string[] {
  if (layout.shards === 0) return [ONE_TABLE];
  const prefix = shardPrefix(layout);
  return Array.from({ length: layout.shards }, (_, index) => prefix + index);
}

/** A change of the hashed text would have every gateway load all shards anew during an upgrade. */
function shardPrefix({ shards, sharedHosts, policiesInUse, providerUse }: Layout): string {
  const depths = sharedHosts.map(({ host, depth }) => `["${host}"] = ${depth}`).sort();
  const filters = `${policiesInUse ? ' policies' : ''}${providerUse === 'none' ? '' : ` ${providerUse}`}`;
  const description = `${shards} { ${depths.join(', ')} }${filters}`;
  return `shard-${hash('sha256', description).slice(0, 8)}-`;
}

const ONE_TABLE_SCRIPT = luaModule(new URL('one-table.lua', import.meta.url), { ONE_TABLE, SHARD_HEADER });
const SHARDS_SCRIPT = luaModule(new URL('shards.lua', import.meta.url), {}, [SHARD_OF]);

export const SHARD_FILTER = asPlugin(luaFilter(FILTER, undefined, { clearRouteCache: true }));

/** The stub table's settings for that filter, which send each request on to a table of this layout. */
function shardScript(layout: Layout): FilterSettings {
  if (layout.shards === 0) return { [FILTER]: runOwnScript(ONE_TABLE_SCRIPT) };
  const DEPTHS = Object.fromEntries(layout.sharedHosts.map(({ host, depth }) => [host, depth] as const).sort());
  const constants = { DEPTHS, SHARD_COUNT: layout.shards, SHARD_HEADER, SHARD_PREFIX: shardPrefix(layout) };
  return { [FILTER]: runOwnScript({ ...SHARDS_SCRIPT, constants }) };
}

/** A scope has the name of its table. That name is also its key, for all tables but the root. */
export function scope(table: string): Uint8Array {
  return encode(ScopedRouteConfigurationSchema, {
    name: table,
    routeConfigurationName: table,
    key: { fragments: [{ type: { case: 'stringKey', value: table === ROOT_TABLE ? ROOT_KEY : table } }] },
  });
}

/**
 * `prefixesStripped` says whether a host that is not shared has mounts, as a Dispatcher's stripped prefixes are. It is
 * no part of the layout, because each layout that a tenant can bring about is another copy of all shards for a gateway
 * to load. So those mounts get their filters a moment after their routes, at the end of the same round.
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

/** Most requests are neither probes nor uploads. */
const IS_ORDINARY = [headerAbsent(PROBE_HASH_HEADER), headerAbsent('content-length')];
const RARE_FILTERS = [PROBE_HASH_FILTER, ...DROP_UPLOADS.filters, ...UNFORWARDED_UPLOADS.filters];
const WITHOUT_RARE_FILTERS = Object.fromEntries(RARE_FILTERS.map(({ name }) => [name, TURNED_OFF]));

function stubHost(hosts: readonly string[], { hasMounts }: { hasMounts: boolean }) {
  return {
    ...hostIdentity(hosts),
    typedPerFilterConfig: mountFilters(hasMounts),
    routes: [
      { match: pathPrefix('', IS_ORDINARY), action: NOT_FOUND, typedPerFilterConfig: WITHOUT_RARE_FILTERS },
      { match: pathPrefix(''), action: NOT_FOUND },
    ],
  };
}
