-- What this script takes from a Referer is used only if it is the prefix of a mount.
-- luacheck: read globals AUTHORIZATION_SERVER METADATA NO_USABLE_REFERER PROTECTED_RESOURCE STUBS_HEADER STUB_NAMES
local helpers = require("helpers")
local mounts = require("mounts")
local reroute = require("reroute")

-- Returns what is known of the mount, if a rule of that mount has the path below it. The route stays chosen. This works
-- once for a request: only the first call of metadata() makes Envoy choose a route, and later ones repeat its answer.
local function mountFor(handle, host, prefix, path)
  reroute.setPath(handle, host, prefix .. path)
  local metadata = handle:metadata()
  if (metadata:get("prefix") or mounts.prefixOfRoute(handle)) ~= prefix then return nil end
  return { keeps_prefix = metadata:get("keep"), strays = metadata:get("strays") or "unrouted" }
end

-- Splits a path after as many segments as a mount has.
local function splitPrefix(path, depth)
  return path:match("^(" .. string.rep("/[%w_~-][%w._~-]*", depth) .. ")(.*)$")
end

local function serveDocument(handle, host, target)
  local document, path, query = target:match("^(/[^/]+/[^/]+)([^?]*)(.*)$")
  local prefix, rest = splitPrefix(path, host.depth)
  if not prefix or not (rest == "" or rest:find("^/")) then return false end
  local issuer_path = rest:gsub("/$", "")
  local inside = issuer_path .. document
  if document == PROTECTED_RESOURCE then inside = document .. path end
  if document == AUTHORIZATION_SERVER then inside = document .. issuer_path end
  local mount = mountFor(handle, host, prefix, inside .. query)
  -- An application that knows its base path has a resource's metadata at the very path that the client asked for.
  if mount and mount.keeps_prefix and document == PROTECTED_RESOURCE then
    handle:headers():replace(":path", target)
  end
  return mount ~= nil
end

local function referringPath(headers)
  local scheme, authority, path = (headers:get("referer") or ""):match("^(%a+)://([^/?#]*)([^?#]*)")
  if not scheme or not scheme:lower():find("^https?$") then return nil end
  if mounts.canonical(authority) ~= mounts.canonical(headers:get(":authority")) then return nil end
  return path
end

local function referringPrefix(headers, host)
  local prefix, rest = splitPrefix(referringPath(headers) or "", host.depth)
  return prefix and (rest == "" or rest:find("^/")) and prefix
end

local function redirect(handle, prefix, target)
  handle:streamInfo():dynamicMetadata():set(METADATA, "stray", prefix)
  handle:stats():counter("strays"):inc()
  helpers.answer(handle, "307", nil, { location = prefix .. target })
end

-- The access log gives this reason unless something else refuses the request, as an authorization server may.
local function logNoUsableReferer(handle)
  handle:streamInfo():dynamicMetadata():set(METADATA, "miss", NO_USABLE_REFERER)
end

local function redirectStray(handle, host, target, stub)
  local prefix = referringPrefix(handle:headers(), host)
  local mount = prefix and mountFor(handle, host, prefix, target)
  if not mount and stub == STUB_NAMES.unrouted then logNoUsableReferer(handle) end
  if not mount or mount.strays == "off" then return false end
  if stub == STUB_NAMES.root and mount.strays ~= "always" then return false end
  -- The mount's route stays chosen, so that the log names its Service. The path is the client's again.
  handle:headers():replace(":path", target)
  redirect(handle, prefix, target)
end

local function listedRuleFor(rules, headers, path)
  -- The paths of rules have their percent-escapes in upper case.
  path = path:gsub("%%%x%x", string.upper)
  for _, rule in ipairs(rules) do
    local matches = path:sub(1, #rule.path) == rule.path and (not rule.segment or mounts.isUnder(rule.path, path))
    for name, value in pairs(rule.headers) do matches = matches and headers:get(name) == value end
    if matches then return rule end
  end
  return {}
end

local function redirectListedStray(handle, target, is_unrouted)
  local headers = handle:headers()
  local page = referringPath(headers)
  local rules = page and handle:virtualHost():metadata():get("rules")
  local prefix = page and listedRuleFor(rules, headers, page).prefix
  if not prefix then
    if is_unrouted then logNoUsableReferer(handle) end
    return
  end
  local path = target:match("^[^?]*")
  -- A redirect leads to a path of the list, and such a path is never redirected, so there can be no loop.
  if listedRuleFor(rules, headers, path).path then return end
  local rule = listedRuleFor(rules, headers, prefix .. path)
  if rule.prefix ~= prefix then return end
  if rule.strays == "always" or (is_unrouted and rule.strays == "unrouted") then redirect(handle, prefix, target) end
end

local function onRequest(handle)
  local headers, host = handle:headers(), reroute.hostOf(handle:route():metadata())
  local target, stub = headers:get(":path"), handle:streamInfo():routeName()
  if not host.depth then
    local is_unrouted = stub == STUB_NAMES.unrouted
    redirectListedStray(handle, target, is_unrouted)
    if is_unrouted then
      headers:replace(STUBS_HEADER, "passed")
      handle:clearRouteCache()
    end
    return
  end
  headers:replace(STUBS_HEADER, "passed")
  if stub ~= STUB_NAMES.document then
    redirectStray(handle, host, target, stub)
  elseif serveDocument(handle, host, target) then
    return
  end
  reroute.setPath(handle, host, target)
end

return { onRequest = onRequest }
