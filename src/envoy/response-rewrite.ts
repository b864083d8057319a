// An application that does not know its mount points `Location` and cookie paths at the root of the shared host.
import { LuaPerRouteSchema, LuaSchema } from '../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { formatted, METADATA } from './headers.ts';
import { inlineText, pack, plugin } from './wire.ts';

/** Lua cannot see the request while it handles the response, so the virtual host hands over what it needs. */
const CONTEXT_HEADER = 'x-portico-context';

// No user's text is part of this script: the prefix comes from the route's metadata, and is never used as a pattern.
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
  local headers = handle:headers()
  local location, cookies = headers:get("location"), headers:getNumValues("set-cookie")
  local context = (location or cookies > 0) and headers:get("${CONTEXT_HEADER}")
  headers:remove("${CONTEXT_HEADER}")
  -- The gateway's own answers, an authorization server's among them, already speak of the whole host.
  local authority = context and context:match("^via_upstream (.*)$")
  local prefix = authority and handle:metadata():get("prefix")
  if not prefix then return end

  if location then headers:replace("location", relocate(prefix, authority, location)) end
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

const SCRIPT_NAME = 'mount';

/** `offByDefault` spares other hosts the filter. Shards cannot: their filter chain is built before the host is known. */
export function responseRewriteFilter(offByDefault: boolean) {
  const lua = { sourceCodes: { [SCRIPT_NAME]: inlineText(SCRIPT) }, clearRouteCache: false, sharedVmId: METADATA };
  return { ...plugin(METADATA, LuaSchema, lua), disabled: offByDefault };
}

/** The fields of a virtual host that turn the rewriting on. */
export const REWRITE_RESPONSES = {
  typedPerFilterConfig: { [METADATA]: pack(LuaPerRouteSchema, { override: { case: 'name', value: SCRIPT_NAME } }) },
  responseHeadersToAdd: [formatted(CONTEXT_HEADER, '%RESPONSE_CODE_DETAILS% %REQ(:AUTHORITY)%')],
};
