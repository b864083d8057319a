// An application that does not know its mount points `Location` and cookie paths at the root of the shared host.
import { ExtensionWithMatcherSchema } from '../../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import { SkipFilterSchema } from '../../generated/envoy/extensions/filters/common/matcher/action/v3/skip_action_pb.js';
import { LuaPerRouteSchema, LuaSchema } from '../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { HttpResponseHeaderMatchInputSchema } from '../../generated/envoy/type/matcher/v3/http_inputs_pb.js';
import { SCHEME_HEADER } from '../headers.ts';
import { LUA_MOUNT_PREFIX } from '../route-name.ts';
import { extension, inlineText, pack, plugin } from '../wire.ts';
import type { Feature } from './feature.ts';

// No user's text is part of this script: the prefix comes from the route's name, and is never used as a pattern.
const SCRIPT = `
local function mounted(prefix, path)
  local next = path:sub(#prefix + 1, #prefix + 1)
  if path:sub(1, #prefix) == prefix and (next == "" or next == "/" or next == "?" or next == "#") then return path end
  return prefix .. path
end

local function canonical(authority)
  return (authority:lower():gsub(":80$", ""):gsub(":443$", ""))
end

local function relocate(prefix, authority, location)
  if location:find("^/") and not location:find("^/[/\\\\]") then return mounted(prefix, location) end
  local scheme, host, rest = location:match("^(%a*:?)//([^/?#]*)(.*)$")
  if not host or canonical(host) ~= canonical(authority) then return location end
  local web = scheme:lower()
  if web ~= "" and web ~= "http:" and web ~= "https:" then return location end
  return scheme .. "//" .. host .. mounted(prefix, rest:find("^/") and rest or "/" .. rest)
end

function envoy_on_response(handle)
  local request, prefix = handle:requestHeaders(), ${LUA_MOUNT_PREFIX}
  -- A request that still has its private headers was never forwarded. The gateway's own answer, or an authorization
  -- server's, already speaks of the whole host.
  if not prefix or request:get("${SCHEME_HEADER}") then return end

  local headers = handle:headers()
  local location, cookies = headers:get("location"), headers:getNumValues("set-cookie")
  if location then headers:replace("location", relocate(prefix, request:get(":authority"), location)) end
  local values = {}
  for index = 1, cookies do values[index] = headers:getAtIndex("set-cookie", index - 1) end
  headers:remove("set-cookie")
  for _, cookie in ipairs(values) do
    headers:add("set-cookie", (cookie:gsub("(;%s*[Pp][Aa][Tt][Hh]%s*=%s*)(/[^;%s]*)", function(attribute, path)
      return attribute .. mounted(prefix, path)
    end)))
  end
end
`;

const FILTER = 'portico.rewrite';
const SCRIPT_NAME = 'mount';

function holdsPath(headerName: string) {
  const input = extension('header', HttpResponseHeaderMatchInputSchema, { headerName });
  const matcher = { case: 'valueMatch', value: { matchPattern: { case: 'contains', value: '/' } } } as const;
  return { matchType: { case: 'singlePredicate', value: { input, matcher } } } as const;
}

/** Most responses have nothing to rewrite, and finding that out in Lua would cost a tenth of the request. */
const UNLESS_NEEDLESS = {
  predicate: {
    matchType: {
      case: 'notMatcher',
      value: { matchType: { case: 'orMatcher', value: { predicate: ['location', 'set-cookie'].map(holdsPath) } } },
    },
  },
  onMatch: { onMatch: { case: 'action', value: extension('skip', SkipFilterSchema, {}) } },
} as const;

export const RESPONSE_REWRITE: Feature = {
  filters(settings) {
    const lua = { sourceCodes: { [SCRIPT_NAME]: inlineText(SCRIPT) }, clearRouteCache: false, sharedVmId: FILTER };
    const filter = plugin(FILTER, ExtensionWithMatcherSchema, {
      extensionConfig: extension(FILTER, LuaSchema, lua),
      xdsMatcher: { matcherType: { case: 'matcherList', value: { matchers: [UNLESS_NEEDLESS] } } },
    });
    // A disabled filter costs other hosts nothing. With shards, the filter chain is built before the host is known.
    return [{ ...filter, disabled: settings['route-shards'] === 0 }];
  },
  sharedHost: { [FILTER]: pack(LuaPerRouteSchema, { override: { case: 'name', value: SCRIPT_NAME } }) },
};
