// Envoy rebuilds a whole route table on any change to it. With `route-shards` a request first meets a stub table whose
// Lua names its shard. `shardOf` and that script must agree.
import { RouteConfigurationSchema } from '../generated/envoy/config/route/v3/route_pb.js';
import { ScopedRouteConfigurationSchema } from '../generated/envoy/config/route/v3/scoped_route_pb.js';
import { LuaPerRouteSchema, LuaSchema } from '../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import type { SharedHost } from '../settings/shared-hosts.ts';
import { SHARD_HEADER } from './headers.ts';
import { encode } from './resources.ts';
import { inlineText, pack, plugin } from './wire.ts';

export const ROOT_SCOPE = 'root';
const FILTER = 'portico.shard';
const MODULUS = 1_000_003;

/** A sum does not depend on order, so /shop/cart shares a shard with cart.shop and all that Service's other hosts. */
function shardOf(words: readonly string[], count: number): number {
  const hash = (word: string) => Buffer.from(word).reduce((sum, byte) => (sum * 131 + byte) % MODULUS, 0);
  return words.reduce((sum, word) => sum + hash(word), 0) % count;
}

export function shardOfHost(host: string, count: number): number {
  return shardOf(host.split('.', 2), count);
}

export function shardOfMount(prefix: string, count: number): number {
  return shardOf(prefix.split('/'), count);
}

/** Host names are letters, digits, "-" and ".", so they need no escaping here. */
function script(count: number, sharedHosts: readonly SharedHost[]): string {
  return `
local depths = { ${sharedHosts.map(({ host, depth }) => `["${host}"] = ${depth}`).join(', ')} }
local byte = string.byte

local function shard(text, from, separator, words)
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
  return (total + hash) % ${count}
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

export function rootTable(count: number, sharedHosts: readonly SharedHost[]): Uint8Array {
  const value = inlineText(script(count, sharedHosts));
  const stub = {
    match: { pathSpecifier: { case: 'prefix', value: '' } },
    action: { case: 'directResponse', value: { status: 404 } },
    typedPerFilterConfig: { [FILTER]: pack(LuaPerRouteSchema, { override: { case: 'sourceCode', value } }) },
  } as const;
  return encode(RouteConfigurationSchema, {
    name: shardTableName(ROOT_SCOPE),
    virtualHosts: [{ name: ROOT_SCOPE, domains: ['*'], routes: [stub] }],
  });
}

export function shardTableName(key: string | number): string {
  return `shard-${key}`;
}

export function scope(key: string | number): Uint8Array {
  return encode(ScopedRouteConfigurationSchema, {
    name: shardTableName(key),
    routeConfigurationName: shardTableName(key),
    key: { fragments: [{ type: { case: 'stringKey', value: String(key) } }] },
  });
}
