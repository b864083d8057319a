// Envoy's own idea of a client's address is not fit for a policy. Without `use-remote-address` it believes the last entry
// of X-Forwarded-For, which the client wrote. On the cluster-local listener it believes any pod's PROXY header. And it
// takes a proxy's address for the client's when it cannot read an entry. So policies read a header that this script sets.
import { LuaPerRouteSchema, LuaSchema } from '../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { allOf } from '../../model/policy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Side } from '../config.ts';
import { CLIENT_ADDRESS_HEADER, LISTENER_HEADER } from '../headers.ts';
import { settingsOn } from '../sides.ts';
import { extension, inlineText, pack } from '../wire.ts';
import type { Feature } from './feature.ts';

const FILTER = 'portico.client_address';
const SCRIPT_NAME = 'address';

function luaSide(side: Side, all: Settings): string {
  const settings = settingsOn(side, all);
  const usesRemoteAddress = settings['use-remote-address'] || settings['enable-proxy-protocol'];
  return `${side} = { trusted_hops = ${settings['trusted-hops-count']}, appended_by_envoy = ${usesRemoteAddress ? 1 : 0} }`;
}

function script(settings: Settings): string {
  return `
local sides = { ${luaSide('external', settings)}, ${luaSide('private', settings)} }

-- Removes a port, and turns an IPv4-mapped address into the IPv4 one.
local function plain(text)
  local address = text:match("^%[(.*)%]") or text:match("^([%d.]+):%d+$") or text
  return address:lower():match("^::ffff:(%d+%.[%d.]+)$") or address
end

-- A request that has passed fewer proxies than are trusted came from the first address that one of them recorded.
local function forwarded_for(headers, side)
  local entries = {}
  for entry in (headers:get("x-forwarded-for") or ""):gmatch("[^,%s]+") do entries[#entries + 1] = entry end
  local recorded = #entries - side.appended_by_envoy
  return recorded > 0 and entries[math.max(1, recorded - side.trusted_hops + 1)]
end

local function client_address(headers, stream)
  local side = sides[headers:get("${LISTENER_HEADER}")]
  if not side then return stream:downstreamDirectRemoteAddress() end
  local forwarded = side.trusted_hops > 0 and forwarded_for(headers, side)
  if forwarded then return forwarded end
  if side.appended_by_envoy > 0 then return stream:downstreamRemoteAddress() end
  return stream:downstreamDirectRemoteAddress()
end

function envoy_on_request(handle)
  local headers = handle:headers()
  headers:replace("${CLIENT_ADDRESS_HEADER}", plain(client_address(headers, handle:streamInfo())))
end
`;
}

const RUN_SCRIPT = { [FILTER]: pack(LuaPerRouteSchema, { override: { case: 'name', value: SCRIPT_NAME } }) };

/** Puts the client's address into `CLIENT_ADDRESS_HEADER`, on the routes whose policies go by it. */
export const CLIENT_ADDRESS: Feature = {
  discoveredFilters(settings) {
    const sourceCodes = { [SCRIPT_NAME]: inlineText(script(settings)) };
    // Without the id, each certificate's filter chain would have a Lua VM of its own on every thread.
    const lua = { sourceCodes, clearRouteCache: false, sharedVmId: FILTER };
    return [{ ...extension(FILTER, LuaSchema, lua), disabled: true }];
  },
  policyFilters: [FILTER],
  route(rule, kind) {
    const isRead = allOf(rule, 'sourceRanges').length > 0 || allOf(rule, 'rateLimit').some(({ by }) => by === 'client');
    return kind === 'forward' && isRead ? RUN_SCRIPT : undefined;
  },
};
