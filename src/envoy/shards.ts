// Envoy rebuilds a whole route table on any change to it. With `route-shards` a request first meets a stub table whose
// Lua names its shard. `shardOf` and that script must agree.
//
// The stub exists without shards too, and then names the single table. So a listener that was made for shards works
// under any layout, and a change of layout is one change of the stub, which a gateway makes in an instant.
import { hash } from 'node:crypto';
import { ScopedRouteConfigurationSchema } from '../generated/envoy/config/route/v3/scoped_route_pb.js';
import { LuaPerRouteSchema, LuaSchema } from '../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import type { SharedHost } from '../settings/shared-hosts.ts';
import type { FilterSettings, ProviderUse } from './features/feature.ts';
import { SHARD_HEADER } from './headers.ts';
import { encode } from './resources.ts';
import { inlineText, pack, plugin } from './wire.ts';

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
  const description = `${layout.shards} ${luaDepths(layout)}${filters}`;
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

/** Host names are letters, digits, "-" and ".", so they need no escaping here. */
function luaDepths({ sharedHosts }: Layout): string {
  const fields = sharedHosts.map(({ host, depth }) => `["${host}"] = ${depth}`);
  return `{ ${fields.sort().join(', ')} }`;
}

const ONE_TABLE_SCRIPT = `
function envoy_on_request(handle)
  handle:headers():replace("${SHARD_HEADER}", "${ONE_TABLE}")
end
`;

/** The Lua twin of `shardOf`. It reads so many words of a text, from a position on, and stops at a query. */
export const LUA_SHARD_OF = `
local byte = string.byte

local function shard_of(text, from, separator, words, count)
  local total, hash = 0, 0
  for index = from, #text do
    local code = byte(text, index)
    if code == separator then
      total, hash, words = total + hash, 0, words - 1
      if words == 0 then break end
    elseif code == 63 then
      break
    else
      hash = (hash * 131 + code) % ${MODULUS}
    end
  end
  return (total + hash) % count
end`;

function script(layout: Layout): string {
  return `
${LUA_SHARD_OF}

local depths = ${luaDepths(layout)}
local names = {}
for index = 0, ${layout.shards - 1} do names[index] = "${shardPrefix(layout)}" .. index end

local function shard(text, from, separator, words)
  return names[shard_of(text, from, separator, words, ${layout.shards})]
end

function envoy_on_request(handle)
  local headers = handle:headers()
  local host = headers:get(":authority")
  local depth = depths[host]
  if not depth then
    host = host:lower():match("^[^:]*")
    if byte(host, -1) == 46 then host = host:sub(1, -2) end
    depth = depths[host]
  end
  headers:replace("${SHARD_HEADER}", depth and shard(headers:get(":path") or "", 2, 47, depth) or shard(host, 1, 46, 2))
end
`;
}

export const SHARD_FILTER = plugin(FILTER, LuaSchema, { clearRouteCache: true });

/** The stub table's settings for that filter, which send each request on to a table of this layout. */
export function shardScript(layout: Layout): FilterSettings {
  const value = inlineText(layout.shards === 0 ? ONE_TABLE_SCRIPT : script(layout));
  return { [FILTER]: pack(LuaPerRouteSchema, { override: { case: 'sourceCode', value } }) };
}

/** A scope has the name of its table. That name is also its key, for all tables but the root. */
export function scope(table: string): Uint8Array {
  return encode(ScopedRouteConfigurationSchema, {
    name: table,
    routeConfigurationName: table,
    key: { fragments: [{ type: { case: 'stringKey', value: table === ROOT_TABLE ? ROOT_KEY : table } }] },
  });
}
