-- A prefix comes from the route, and is never used as a pattern.
local helpers = require("helpers")
local mountCookies = require("mount-cookies")
local mountUrls = require("mount-urls")
local mounts = require("mounts")

local function onRequest(handle)
  mountCookies.restoreCookies(handle, mounts.prefixOfRoute(handle))
end

-- This function returns the values of the headers that may need rewriting, by name.
local function headersOfInterest(headers)
  local found = {}
  for name, value in pairs(headers) do
    if mountUrls.URL_HEADERS[name] or name == "set-cookie" then
      found[name] = found[name] or {}
      table.insert(found[name], value)
    end
  end
  return found
end

-- Outside a mount the result has no prefix.
local function mountOf(handle, request)
  local mount = handle:filterContext():get("mount") or {}
  mount.prefix = mount.prefix or mounts.prefixOfRoute(handle)
  mount.authority = request:get(":authority")
  mount.clientPath = (request:get("x-envoy-original-path") or request:get(":path")):match("^[^?]*")
  return mount
end

local function onResponse(handle)
  local headers = handle:headers()
  local found = headersOfInterest(headers)
  if not next(found) then return end
  local request = handle:requestHeaders()
  -- The gateway's own answer, or an authorization server's, already speaks of the whole host.
  if not helpers.wasForwarded(request) then return end

  local mount = mountOf(handle, request)
  local rewrites = mount.prefix and not mount.untouched
  for name, values in pairs(found) do
    if name == "set-cookie" then
      helpers.replaceAll(headers, name, mountCookies.rewrittenCookies(handle, rewrites and mount, values))
    elseif rewrites then
      helpers.replaceAll(headers, name, mountUrls.rewrittenUrls(mount, name, values))
    end
  end

  -- With a Referer in the mount, the browser's next request would be taken for a stray and sent back.
  local redirects = mount.untouched and found.location and headers:get(":status"):find("^3")
  if redirects and mountUrls.leavesMount(mount, found.location[1]) then
    headers:replace("referrer-policy", "no-referrer")
  end
end

return { onRequest = onRequest, onResponse = onResponse }
