-- This module keeps a mounted application's cookies to its mount. An ordinary cookie gets the mount as its path. A
-- `__Host-` cookie must keep `Path=/`, so a browser sends it to the whole host. If it is `HttpOnly`, the browser stores
-- it under a name that says whose it is, and the gateway hands it to that mount alone. No application gets or sets
-- the cookies of a sign-in's session.
-- luacheck: read globals MARK SESSION_MARK
local helpers = require("helpers")
local mountUrls = require("mount-urls")
local mounts = require("mounts")
local neighbours = require("neighbours")

local METADATA_NAMESPACE = "portico.cookies"

local function trimmed(text)
  return text:match("^.*[^ \t]", text:match("^[ \t]*()")) or ""
end

local function storedName(prefix, name)
  return MARK .. prefix:sub(2):gsub("/", "!") .. "|" .. name
end

local function isGateways(cookie)
  return cookie:sub(1, #MARK) == MARK or cookie:find(SESSION_MARK, 1, true)
end

-- This function gives a mount's stored cookies their names back, and drops the gateway's others. Outside a mount the
-- prefix is nil.
local function restoreCookies(handle, prefix)
  local headers, ownMark = handle:headers(), prefix and storedName(prefix, "")
  local cookies, held = {}, {}
  for piece in helpers.cookiesOf(headers):gmatch("[^;]+") do
    local pair = trimmed(piece)
    local isOwn = ownMark and pair:sub(1, #ownMark) == ownMark
    if isOwn then pair = pair:sub(#ownMark + 1) end
    local name = pair:match("^[^=]*")
    if isOwn then held[name] = true end
    if not isGateways(pair) then table.insert(cookies, { pair = pair, name = name, isOwn = isOwn }) end
  end

  -- Any neighbour can set a cookie under the plain name, so the mount's own one hides that.
  local kept = {}
  for _, cookie in ipairs(cookies) do
    if cookie.isOwn or not held[cookie.name] then table.insert(kept, cookie.pair) end
  end
  helpers.setCookies(headers, kept)
  if next(held) then handle:streamInfo():dynamicMetadata():set(METADATA_NAMESPACE, "held", held) end
end

-- The keys of the attributes are in lower case. Of two attributes with one name the last counts, as in a browser.
local function parseCookie(mount, line)
  local pair, rest = line:match("^([^;]*)(.*)")
  local name, value = pair:match("^([^=]*)=?(.*)")
  local attributes = {}
  for key, text in rest:gmatch(";([^;=]*)=?([^;]*)") do
    mounts.countPart(mount)
    attributes[trimmed(key):lower()] = trimmed(text)
  end
  name, value = trimmed(name), trimmed(value)
  return { line = line, pair = pair, rest = rest, name = name, value = value, attributes = attributes }
end

local function isDeletion(cookie)
  local maxAge = tonumber(cookie.attributes["max-age"] or "")
  if maxAge then return maxAge <= 0 end
  local expires = cookie.attributes.expires
  if not expires then return false end
  local year = expires:match("%d%d%d%d")
  return cookie.value == "" or (year ~= nil and year < os.date("!%Y"))
end

-- This function returns the lines that take the place of a __Host- cookie's.
local function hostCookieLines(handle, mount, cookie)
  mounts.countAdded(mount, mount.prefix)
  if cookie.attributes.httponly then return { storedName(mount.prefix, cookie.line) } end
  if not mount.held then
    local recorded = handle:streamInfo():dynamicMetadata():get(METADATA_NAMESPACE)
    mount.held = recorded and recorded.held or {}
  end
  local isHeld = mount.held[cookie.name]
  -- Many frameworks delete an HttpOnly cookie without saying HttpOnly again.
  local deleteStored = storedName(mount.prefix, cookie.name) .. "=" .. cookie.rest .. "; HttpOnly; Max-Age=0"
  if isHeld and isDeletion(cookie) then return { deleteStored } end
  if isHeld or isDeletion(cookie) then return { cookie.line, deleteStored } end
  return { cookie.line }
end

-- A cookie whose path has a final slash is not sent to the bare prefix.
local function rootPath(mount)
  mounts.countAdded(mount, mount.prefix)
  return mount.servesBarePrefix and mount.prefix or mount.prefix .. "/"
end

-- This function returns the path that the cookie would have if the application had the host to itself.
local function ownPath(mount, cookie)
  local path = cookie.attributes.path or ""
  if path:find("^/") then return path end
  -- A browser gives a cookie without a path the folder of the request.
  return mount.folder
end

local function withMountedPath(mount, cookie)
  if (cookie.attributes.path or ""):find("^/") then
    return cookie.pair .. cookie.rest:gsub("(;%s*[Pp][Aa][Tt][Hh]%s*=%s*)(/[^;%s]*)", function(attribute, path)
      return attribute .. (path == "/" and rootPath(mount) or mountUrls.mounted(mount, path))
    end)
  end
  -- At the mount's root the browser's default must be the same as Path=/, and at the bare prefix it would take in the
  -- neighbours.
  local isDefaultRight = mount.folder ~= "/" or (mount.servesBarePrefix and #mount.clientPath > #mount.prefix)
  return isDefaultRight and cookie.line or cookie.line .. "; Path=" .. rootPath(mount)
end

local function wasSent(mount, name)
  if not mount.sent then
    mount.sent = {}
    for pair in mount.cookies:gmatch("[^;]+") do mount.sent[trimmed(pair:match("^[^=]*"))] = true end
  end
  return mount.sent[name]
end

-- The gateway never sees a cookie that a script sets. So without a path it gets the bare prefix, and its `path=/` stays
-- the root of the host. The server's deletion has to reach it in both places, unless the cookie may be that of an
-- application at the root. No script's cookie is HttpOnly.
local function ordinaryCookieLines(handle, mount, cookie)
  local lines = { withMountedPath(mount, cookie) }
  if not isDeletion(cookie) or cookie.attributes.httponly or ownPath(mount, cookie) ~= "/" then return lines end
  local function deleteAt(path)
    mounts.countAdded(mount, path)
    table.insert(lines, cookie.name .. "=" .. cookie.rest .. "; Path=" .. path .. "; Max-Age=0")
  end
  if not mount.servesBarePrefix and wasSent(mount, cookie.name) then deleteAt(mount.prefix) end
  if mount.isRootServed == nil then mount.isRootServed = neighbours.servesRoot(handle, mount.authority) end
  if not mount.isRootServed then deleteAt("/") end
  return lines
end

-- No mount is given for an application whose responses are not rewritten.
local function rewrittenCookies(handle, mount, lines)
  local rewritten = {}
  for _, line in ipairs(lines) do
    local cookie = mount and parseCookie(mount, line)
    local replacements
    if isGateways(line:match("^[=%s]*(.*)")) then
      -- An application that wrote such a name could plant a session, or a cookie for a neighbour.
      replacements = {}
    elseif not mount then
      replacements = { line }
    elseif cookie.name:lower():find("^__host%-") then
      replacements = hostCookieLines(handle, mount, cookie)
    else
      replacements = ordinaryCookieLines(handle, mount, cookie)
    end
    for _, replacement in ipairs(replacements) do table.insert(rewritten, replacement) end
  end
  return rewritten
end

return { restoreCookies = restoreCookies, rewrittenCookies = rewrittenCookies }
