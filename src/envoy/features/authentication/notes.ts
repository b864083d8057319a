// What the filters of authentication tell each other, and the Lua that they share. The headers are safe to believe,
// because every listener drops a client's own `x-portico-*`.

import type { JsonObject } from '@bufbuild/protobuf';
import { LuaPerRouteSchema, LuaSchema } from '../../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { METADATA, SCHEME_HEADER } from '../../headers.ts';
import { extension, inlineText, pack } from '../../wire.ts';

/** A provider's name follows this. The value is the ID token of a session whose signature holds. */
export const ID_TOKEN_HEADER = 'x-portico-id-token-';
/** The number of a sign-in stage follows this. The value is the provider whose session that stage looks for. */
export const STAGE_HEADER = 'x-portico-sign-in-';
/** A request with this header is never sent to sign in. */
export const NO_REDIRECT_HEADER = 'x-portico-no-redirect';
/** The numbers of the demands that a public path waives, each in brackets. */
export const WAIVED_HEADER = 'x-portico-waived';
/** The cookies that the client sent, all of them, while Envoy's filter sees only the session's. */
export const COOKIES_HEADER = 'x-portico-cookies';

/** A request can hold the sessions of this many providers: the operator's, and the tenant's. */
export const STAGES = [1, 2];

/**
 * The name of each cookie of a session is this, the provider's name, a dot and a word. A browser keeps such a cookie to
 * one host, and one that knows the prefix `__Host-Http-` lets no script write it.
 */
export const COOKIE_MARK = '__Host-Http-portico.';

export const USER_LOG_FORMAT = `%DYNAMIC_METADATA(${METADATA}:user)%`;

const SHARED_LUA = `
local MARK = "${COOKIE_MARK}"

-- This function sorts cookies into the session's and the application's. Those that only contain the mark are neither.
local function sortCookies(lines)
  local session, others = {}, {}
  for pair in lines:gmatch("[^; \\t][^;]*") do
    local at = pair:find(MARK, 1, true)
    if at == 1 then table.insert(session, pair) elseif not at then table.insert(others, pair) end
  end
  return session, others
end

local function valuesOf(headers, name)
  local values = {}
  for index = 1, headers:getNumValues(name) do values[index] = headers:getAtIndex(name, index - 1) end
  return values
end

-- An HTTP/1 client may send several Cookie headers, which Envoy would join with commas.
local function cookiesOf(headers)
  return table.concat(valuesOf(headers, "cookie"), "; ")
end

local function setCookies(headers, cookies)
  headers:remove("cookie")
  if #cookies > 0 then headers:add("cookie", table.concat(cookies, "; ")) end
end

local function cookieLine(name, value, seconds)
  return name .. "=" .. value .. "; Path=/; Max-Age=" .. seconds .. "; Secure; HttpOnly; SameSite=Lax"
end

local function originOf(headers)
  return headers:get("${SCHEME_HEADER}") .. "://" .. headers:get(":authority")
end

local function isPreflight(headers)
  return headers:get(":method") == "OPTIONS" and headers:get("origin") and headers:get("access-control-request-method")
end

-- This function returns the Authorization header and the position of its bearer token, if it has one.
local function findBearerToken(headers)
  local authorization = headers:get("authorization") or ""
  local position = authorization:match("^[Bb][Ee][Aa][Rr][Ee][Rr] +()")
  if position then return authorization, position end
end

-- This function ends the script. The reason goes to the access log, and error-bodies.ts gives a refusal its body.
local function answer(handle, status, reason, headers, body)
  if reason then handle:streamInfo():dynamicMetadata():set("${METADATA}", "refusal", reason) end
  headers = headers or {}
  headers[":status"], headers["cache-control"] = status, "no-store"
  handle:respond(headers, body)
end
`;

const SCRIPT_NAME = 'script';

/** The filter has no default script, so it does nothing on a route without `runScript`. No user's text is in a script. */
export function luaFilter(name: string, script: string) {
  const sourceCodes = { [SCRIPT_NAME]: inlineText(SHARED_LUA + script) };
  return extension(name, LuaSchema, { sourceCodes, clearRouteCache: false, sharedVmId: name });
}

export function runScript(filterContext?: JsonObject) {
  return pack(LuaPerRouteSchema, { override: { case: 'name', value: SCRIPT_NAME }, filterContext });
}
