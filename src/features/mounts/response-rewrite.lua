-- A prefix comes from the route, and is never used as a pattern.
local helpers = require("helpers")
local mountCookies = require("mount-cookies")
local mountUrls = require("mount-urls")
local mounts = require("mounts")
local neighbours = require("neighbours")

local function onRequest(handle)
  mountCookies.restoreCookies(handle, mounts.prefixOfRoute(handle))
end

-- This function returns the values of the headers that may need rewriting, by name, and their names. The look-ups of
-- neighbours are limited, so Location comes first.
local function headersOfInterest(headers)
  local found, names = {}, {}
  for name, value in pairs(headers) do
    if mountUrls.URL_HEADERS[name] or name == "set-cookie" then
      if not found[name] then table.insert(names, name == "location" and 1 or #names + 1, name) end
      found[name] = found[name] or {}
      table.insert(found[name], value)
    end
  end
  return found, names
end

-- Outside a mount the result has no prefix.
local function mountOf(handle, request)
  local mount = handle:filterContext():get("mount") or {}
  mount.prefix = mount.prefix or mounts.prefixOfRoute(handle)
  mount.authority = mounts.canonical(request:get(":authority"))
  mount.cookies = helpers.cookiesOf(request)
  mount.clientPath = (request:get("x-envoy-original-path") or request:get(":path")):match("^[^?]*")
  -- This is the folder of the request, as the application sees it.
  mount.folder = mount.clientPath:sub(#(mount.prefix or "") + 1):match("^(/.*)/") or "/"
  mount.isInSomeMount = neighbours.finder(handle, mount.authority)
  mount.used = {}
  return mount
end

local function onResponse(handle)
  local found, names = headersOfInterest(handle:headers())
  if #names == 0 then return end
  local request = handle:requestHeaders()
  -- The gateway's own answer, or an authorization server's, already speaks of the whole host.
  if not helpers.wasForwarded(request) then return end

  local mount = mountOf(handle, request)
  local rewrites = mount.prefix and not mount.untouched
  local rewritten = {}
  for _, name in ipairs(names) do
    if name == "set-cookie" then
      rewritten[name] = mountCookies.rewrittenCookies(handle, rewrites and mount, found[name])
    elseif rewrites then
      rewritten[name] = mountUrls.rewrittenUrls(mount, name, found[name])
    end
  end
  local headers = handle:headers()
  for name, values in pairs(rewritten) do helpers.replaceAll(headers, name, values) end

  -- With a Referer in the mount, the browser's next request would be taken for a stray and sent back.
  local redirects = mount.untouched and found.location and headers:get(":status"):find("^3")
  if redirects and mountUrls.leavesMount(mount, found.location[1]) then
    headers:replace("referrer-policy", "no-referrer")
  end
end

return { onRequest = onRequest, onResponse = onResponse }
