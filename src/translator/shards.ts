// Envoy rebuilds a whole route table on any change to it. With `route-shards` a request first meets a stub table whose
// Lua names its shard. `shardOf` and that script must agree.
//
// The stub exists without shards too, and then names the single table. So a listener that was made for shards works
// under any layout, and a change of layout is one change of the stub, which a gateway makes in an instant.

import { hash } from 'node:crypto';
import { SHARD_HEADER } from '../envoy/headers.ts';
import { luaFilter, luaModule, runOwnScript } from '../envoy/lua/builder.ts';
import { encode } from '../envoy/resources.ts';
import { asPlugin } from '../envoy/wire.ts';
import type { FilterSettings, ProviderUse } from '../features/feature.ts';
import type { SharedHost } from '../features/mounts/shared-hosts.ts';
import { ScopedRouteConfigurationSchema } from '../generated/envoy/config/route/v3/scoped_route_pb.js';

export const ONE_TABLE = 'routes';
export const ROOT_TABLE = 'shard-root';
export const ROOT_KEY = 'root';
const FILTER = 'portico.shard';
const MODULUS = 1_000_003;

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

/** No two layouts have a shard's name in common, so a gateway can load the next one while it serves the present one. */
export function tableNames(layout: Layout): string[] {
  if (layout.shards === 0) return [ONE_TABLE];
  const prefix = shardPrefix(layout);
  return Array.from({ length: layout.shards }, (_, index) => prefix + index);
}

function shardPrefix(layout: Layout): string {
  const filters = `${layout.policiesInUse ? ' policies' : ''}${layout.providerUse === 'none' ? '' : ` ${layout.providerUse}`}`;
  const description = `${layout.shards} ${depthsText(layout)}${filters}`;
  return `shard-${hash('sha256', description).slice(0, 8)}-`;
}

/** A sum does not depend on order, so /shop/cart shares a shard with cart.shop and all that Service's other hosts. */
function shardOf(words: readonly string[], count: number): number {
  const hashOf = (word: string) => Buffer.from(word).reduce((sum, byte) => (sum * 131 + byte) % MODULUS, 0);
  return words.reduce((sum, word) => sum + hashOf(word), 0) % count;
}

export function shardOfHost(host: string, count: number): number {
  return shardOf(host.split('.', 2), count);
}

export function shardOfMount(prefix: string, count: number): number {
  return shardOf(prefix.split('/'), count);
}

function depthsText({ sharedHosts }: Layout): string {
  const fields = sharedHosts.map(({ host, depth }) => `["${host}"] = ${depth}`);
  return `{ ${fields.sort().join(', ')} }`;
}

export const SHARD_OF = luaModule(new URL('shard-of.lua', import.meta.url), { MODULUS });
const ONE_TABLE_SCRIPT = luaModule(new URL('one-table.lua', import.meta.url), { ONE_TABLE, SHARD_HEADER });
const SHARDS_SCRIPT = luaModule(new URL('shards.lua', import.meta.url), {}, [SHARD_OF]);

export const SHARD_FILTER = asPlugin(luaFilter(FILTER, undefined, { clearRouteCache: true }));

/** The stub table's settings for that filter, which send each request on to a table of this layout. */
export function shardScript(layout: Layout): FilterSettings {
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
