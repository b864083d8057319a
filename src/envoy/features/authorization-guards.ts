// Two scripts stand around the authorization filter. The first drops a client's copies of the headers that only the
// server may give an application. The second keeps the server's cookies from applications, in both directions.
//
// Both run on every route and listener, also where the server is not asked. They are there whenever a server is set,
// without a script while they have nothing to do, so that a change of their settings holds on open connections too.
import { LuaSchema } from '../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { coversHeader, dashed, type NamePattern } from '../../settings/name-patterns.ts';
import type { Settings } from '../../settings/settings.ts';
import { SCHEME_HEADER } from '../headers.ts';
import { extension, inlineText } from '../wire.ts';

/** The namespace of the dynamic metadata that holds the dropped headers which the server is still to see. */
const DROPPED = 'portico.dropped';

function luaFilter(name: string, script: string | undefined) {
  const lua = script ? { defaultSourceCode: inlineText(script), clearRouteCache: false, sharedVmId: name } : {};
  return extension(name, LuaSchema, lua);
}

function luaSet(names: readonly string[]): string {
  return `{ ${names.map((name) => `["${name}"] = true`).join(', ')} }`;
}

/** Defines `is_listed`, which takes a name in lower case. */
function luaIsListed(patterns: readonly NamePattern[]): string {
  return `
local names = ${luaSet(patterns.filter(({ isPrefix }) => !isPrefix).map(({ name }) => name))}
local prefixes = ${luaSet(patterns.filter(({ isPrefix }) => isPrefix).map(({ name }) => name))}

local function is_listed(name)
  for prefix in pairs(prefixes) do
    if name:sub(1, #prefix) == prefix then return true end
  end
  return names[name]
end`;
}

/** The headers that the server both reads and writes, such as `Authorization` where it exchanges a token. */
function exchangedHeaders(settings: Settings): string[] {
  const sent = settings['extauthz-request-headers'].filter(({ isPrefix }) => !isPrefix).map(({ name }) => name);
  const isDropped = (name: string) => settings['extauthz-upstream-headers'].some((each) => coversHeader(each, name));
  return [...new Set(['authorization', ...sent])].filter(isDropped);
}

/** The headers that give an HTTP server the client's values of those, although the request has lost them. */
export function exchangedHeaderValues(settings: Settings) {
  return exchangedHeaders(settings).map((key) => ({ key, value: `%DYNAMIC_METADATA(${DROPPED}:${key})%` }));
}

export function upstreamHeadersFilter(settings: Settings) {
  const patterns = settings['extauthz-upstream-headers'].map((each) => ({ ...each, name: dashed(each.name) }));
  const script = `
${luaIsListed(patterns)}

local exchanged = ${luaSet(exchangedHeaders(settings))}

function envoy_on_request(handle)
  local headers, forged = handle:headers(), {}
  for name in pairs(headers) do
    if is_listed((name:gsub("[_.]", "-"))) then forged[name] = true end
  end
  for name in pairs(forged) do
    if exchanged[name] then handle:streamInfo():dynamicMetadata():set("${DROPPED}", name, headers:get(name)) end
    headers:remove(name)
  end
end
`;
  return luaFilter('portico.upstream_headers', patterns.length > 0 ? script : undefined);
}

export function hiddenCookiesFilter({ 'extauthz-hidden-cookies': patterns }: Settings) {
  const script = `
${luaIsListed(patterns)}

-- A browser stores "=name=value" as a cookie without a name, and sends it back as "name=value".
local function is_hidden(cookie)
  return is_listed(cookie:match("^[=%s]*([^=;%s]*)"):lower())
end

local function values_of(headers, name)
  local values = {}
  for index = 1, headers:getNumValues(name) do values[index] = headers:getAtIndex(name, index - 1) end
  return values
end

function envoy_on_request(handle)
  local headers, kept, found = handle:headers(), {}, false
  for cookie in table.concat(values_of(headers, "cookie"), ";"):gmatch("[^;%s][^;]*") do
    if is_hidden(cookie) then found = true else table.insert(kept, cookie) end
  end
  if not found then return end
  headers:remove("cookie")
  if #kept > 0 then headers:add("cookie", table.concat(kept, "; ")) end
end

-- The cookies of the server's approval are added after this function has run.
function envoy_on_response(handle)
  local headers = handle:headers()
  local lines = values_of(headers, "set-cookie")
  -- A request that still has its private headers was never forwarded, so the answer is no application's.
  if #lines == 0 or handle:requestHeaders():get("${SCHEME_HEADER}") then return end
  headers:remove("set-cookie")
  for _, line in ipairs(lines) do
    if not is_hidden(line) then headers:add("set-cookie", line) end
  end
end
`;
  return luaFilter('portico.hidden_cookies', patterns.length > 0 ? script : undefined);
}
