// An application that does not know its mount points URLs and cookie paths at the root of the shared host. One Lua
// script puts them right. It is started only for the few requests and responses that may need it.
import type { JsonObject } from '@bufbuild/protobuf';
import { LuaPerRouteSchema, LuaSchema } from '../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { SCHEME_HEADER } from '../headers.ts';
import { LUA_MOUNT_PREFIX } from '../route-name.ts';
import { extension, inlineText, pack } from '../wire.ts';
import { requestHolds, responseHolds, runOnAnyClue } from './clues.ts';
import { type Feature, type FilterSettings, TURNED_OFF } from './feature.ts';
import { LUA_COOKIES, STORED_COOKIE_MARK } from './mount-cookies.ts';
import { LUA_URLS, URL_HEADERS } from './mount-urls.ts';

// No user's text is part of this script: a prefix comes from the route, and is never used as a pattern.
const SCRIPT = `
${LUA_URLS}
${LUA_COOKIES}

function envoy_on_request(handle)
  restoreCookies(handle, ${LUA_MOUNT_PREFIX})
end

local function replaceAll(headers, name, values)
  headers:remove(name)
  for _, value in ipairs(values) do headers:add(name, value) end
end

-- This function returns the values of the headers that may need rewriting, by name.
local function headersOfInterest(headers)
  local found = {}
  for name, value in pairs(headers) do
    if URL_HEADERS[name] or name == "set-cookie" then
      found[name] = found[name] or {}
      table.insert(found[name], value)
    end
  end
  return found
end

-- Outside a mount the result has no prefix.
local function mountOf(handle, request)
  local mount = handle:filterContext():get("mount") or {}
  mount.prefix = mount.prefix or ${LUA_MOUNT_PREFIX}
  mount.authority = request:get(":authority")
  mount.clientPath = (request:get("x-envoy-original-path") or request:get(":path")):match("^[^?]*")
  return mount
end

function envoy_on_response(handle)
  local headers = handle:headers()
  local found = headersOfInterest(headers)
  if not next(found) then return end
  local request = handle:requestHeaders()
  -- A request that still has its private headers was never forwarded. The gateway's own answer, or an authorization
  -- server's, already speaks of the whole host.
  if request:get("${SCHEME_HEADER}") then return end

  local mount = mountOf(handle, request)
  local rewrites = mount.prefix and not mount.untouched
  for name, values in pairs(found) do
    if name == "set-cookie" then
      replaceAll(headers, name, rewrittenCookies(handle, rewrites and mount, values))
    elseif rewrites then
      replaceAll(headers, name, rewrittenUrls(mount, name, values))
    end
  end

  -- With a Referer in the mount, the browser's next request would be taken for a stray and sent back.
  local redirects = mount.untouched and found.location and headers:get(":status"):find("^3")
  if redirects and leavesMount(mount, found.location[1]) then headers:replace("referrer-policy", "no-referrer") end
end
`;

const FILTER = 'portico.rewrite';
const SCRIPT_NAME = 'mount';

/** Comments and indentation would only make the configuration larger. */
function compacted(script: string): string {
  return script.replace(/^\s*(--.*\n\s*)*/gm, '');
}

const RUN_SCRIPT = extension(FILTER, LuaSchema, {
  sourceCodes: { [SCRIPT_NAME]: inlineText(compacted(SCRIPT)) },
  clearRouteCache: false,
  sharedVmId: FILTER,
});

const REWRITE_FILTER = runOnAnyClue(RUN_SCRIPT, [
  requestHolds('cookie', STORED_COOKIE_MARK),
  responseHolds('set-cookie', '='),
  ...URL_HEADERS.map(({ name, clue }) => responseHolds(name, clue)),
]);

/** Turns the script on. `mount` tells it what a route's name does not. */
function scriptWith(mount?: JsonObject): FilterSettings {
  const override = { case: 'name', value: SCRIPT_NAME } as const;
  return { [FILTER]: pack(LuaPerRouteSchema, { override, filterContext: mount && { mount } }) };
}

const KEEPS_PREFIX = scriptWith({ keepsPrefix: true, servesBarePrefix: true });
const OPTIONAL_SLASH = scriptWith({ servesBarePrefix: true });

export const RESPONSE_REWRITE: Feature = {
  // Within a listener, the script would be repeated for every certificate.
  // A disabled filter costs other hosts nothing. With shards it is on until the stub turns it off, because during an
  // upgrade a gateway has this listener before it gives up a stub that says nothing of the filter.
  discoveredFilters: (settings) => [{ ...REWRITE_FILTER, disabled: settings['route-shards'] === 0 }],
  beforeShards: (hasMounts) => (hasMounts ? undefined : { [FILTER]: TURNED_OFF }),
  sharedHost: scriptWith(),
  route({ mount }, kind) {
    if (!mount || kind === 'redirect') return undefined;
    if (!mount.rewriteResponses) return scriptWith({ prefix: mount.prefix, untouched: true });
    if (!mount.strip) return KEEPS_PREFIX;
    return mount.optionalSlash ? OPTIONAL_SLASH : undefined;
  },
};
