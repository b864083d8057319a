-- The patterns take linear time, since a tenant chooses the text and all tenants share the worker that reads it.
-- luacheck: read globals SIGN_IN_PATHS URL_HEADERS
local mounts = require("mounts")

local SCHEME = "^%a[%w+.-]*:"
local WELL_KNOWN = {
  ["oauth-protected-resource"] = true,
  ["oauth-authorization-server"] = true,
  ["openid-configuration"] = true,
}

-- A mount also serves the well-known paths into which its prefix is inserted.
local function withoutDocument(path)
  local document, rest = path:match("^/%.well%-known/([^/]*)(/.*)")
  return WELL_KNOWN[document] and rest or path
end

local function isInside(mount, path)
  return mounts.isUnder(mount.prefix, withoutDocument(path))
end

local function mounted(mount, path)
  if isInside(mount, path) then return path end
  mounts.countAdded(mount, mount.prefix)
  return mount.prefix .. path
end

-- This function splits a URL of the mount's host into its origin, as written, and the rest. A relative URL gives nil.
local function onSameHost(mount, url)
  if url:find("^/") and not url:find("^/[/\\]") then return "", url end
  local scheme, host, rest = url:match("^(%a*:?)//([^/?#]*)(.*)$")
  if not host or mounts.canonical(host) ~= mount.authority then return nil end
  local web = scheme:lower()
  if web ~= "" and web ~= "http:" and web ~= "https:" then return nil end
  return scheme .. "//" .. host, rest:find("^/") and rest or "/" .. rest
end

-- A path is the application's own, unless the gateway serves it. A full URL may be one that it was given, such as a
-- neighbour's callback.
local function relocate(mount, url)
  local origin, path = onSameHost(mount, url)
  if not origin or isInside(mount, path) or SIGN_IN_PATHS[path:match("^[^?#]*")] then return url end
  if origin ~= "" and mount.isInSomeMount(withoutDocument(path)) then return url end
  return origin .. mounted(mount, path)
end

-- This function resolves a URL as a browser would. It returns the path, or nil if the URL leads to another host.
local function resolve(mount, url)
  local origin, path = onSameHost(mount, url)
  if not origin then
    if url:find(SCHEME) or url:find("^[/\\][/\\]") then return nil end
    mounts.countAdded(mount, mount.clientPath)
    if url:find("^[?#]") or url == "" then return mount.clientPath end
    path = url:find("^\\") and url or mount.clientPath:match("^.*/") .. url
  end
  local segments, last = {}, nil
  for segment in path:match("^[^?#]*"):gmatch("[/\\]([^/\\]*)") do
    mounts.countPart(mount)
    last = segment:gsub("%%2[eE]", ".")
    if last == ".." then table.remove(segments) elseif last ~= "." then table.insert(segments, segment) end
  end
  if last == "." or last == ".." then table.insert(segments, "") end
  return "/" .. table.concat(segments, "/")
end

local function leavesMount(mount, url)
  local path = resolve(mount, url)
  return path ~= nil and not isInside(mount, path)
end

local function closingQuote(mount, text, opening)
  local at = text:find('["\\]', opening + 1)
  while at and text:sub(at, at) ~= '"' do
    mounts.countPart(mount)
    at = text:find('["\\]', at + 2)
  end
  return at or #text + 1
end

-- This function replaces each value in a list of parameters by change(name, value). A value in angle brackets has the
-- name "<", and a quoted string on its own has the name "".
local function mapParameters(mount, text, change)
  local pieces, copied, at = {}, 0, text:find('[<"=]')
  while at do
    mounts.countPart(mount)
    local name, first, after = "", at + 1, nil
    if text:sub(at, at) == "=" then
      name = text:sub(math.max(1, at - 32), at - 1):reverse():match("^%s*([%w_-]*)"):reverse():lower()
      first = text:match("^%s*()", first)
      if text:sub(first, first) == '"' then
        at, first = first, first + 1
      else
        after = text:match("^[^;,%s]*()", first)
      end
    elseif text:sub(at, at) == "<" then
      name, after = "<", text:match("^[^>]*()", first)
    end
    after = after or closingQuote(mount, text, at)
    table.insert(pieces, text:sub(copied + 1, first - 1) .. change(name, text:sub(first, after - 1)))
    copied, at = after - 1, text:find('[<"=]', after + 1)
  end
  return table.concat(pieces) .. text:sub(copied + 1)
end

-- This function relocates the strings of a JSON text that have this key and lie this many brackets deep.
local function relocateJson(mount, text, key, depth)
  local pieces, copied, level, at = {}, 0, 0, text:find('[][{}"]')
  while at do
    mounts.countPart(mount)
    local mark = text:sub(at, at)
    if mark ~= '"' then
      level = level + ((mark == "{" or mark == "[") and 1 or -1)
    else
      local closing = closingQuote(mount, text, at)
      local first = level == depth and text:sub(at + 1, closing - 1) == key and text:match('^%s*:%s*"()', closing + 1)
      if first then
        closing = closingQuote(mount, text, first - 1)
        -- PHP escapes every slash.
        local url = text:sub(first, closing - 1):gsub("\\(.)", { ["/"] = "/" })
        table.insert(pieces, text:sub(copied + 1, first - 1) .. relocate(mount, url))
        copied = closing - 1
      end
      at = closing
    end
    at = text:find('[][{}"]', at + 1)
  end
  return table.concat(pieces) .. text:sub(copied + 1)
end

-- These take the mount and a header's value, and return its new value. response-rewrite.ts says which is for which.
local rewriters = { relocate = relocate }

-- The bare prefix stands for the application's root, but a client resolves a relative URL against the folder above it.
function rewriters.relocateLocation(mount, value)
  local isAtBarePrefix = mount.clientPath == mount.prefix and not mount.keepsPrefix
  if isAtBarePrefix and value:find("^[^/\\?#]") and not value:find(SCHEME) then
    return mounted(mount, "/") .. value
  end
  return relocate(mount, value)
end

-- The routers of Next.js and React Router add their base path in the browser, if they have one.
function rewriters.relocateRouterPath(mount, value)
  if mount.keepsPrefix and value:find("^/") then return value end
  local url, mode = value:match("^([^;]*)(.*)")
  return relocate(mount, url) .. mode
end

function rewriters.relocateHtmx(mount, value)
  return value:find("^{") and relocateJson(mount, value, "path", 1) or relocate(mount, value)
end

-- A candidate's URL may hold commas. It ends at a space, and its descriptors end at the next comma.
local function relocateCandidates(mount, list)
  local pieces, at = {}, 1
  while at <= #list do
    mounts.countPart(mount)
    local gap, url, after = list:match("^([%s,]*)(%S*)()", at)
    local descriptors = url:sub(-1) == "," and "" or list:match("^[^,]*", after)
    table.insert(pieces, gap .. relocate(mount, url) .. descriptors)
    at = after + #descriptors
  end
  return table.concat(pieces)
end

function rewriters.relocateLinks(mount, value)
  return mapParameters(mount, value, function(name, text)
    if name == "imagesrcset" then return relocateCandidates(mount, text) end
    return (name == "<" or name == "anchor") and relocate(mount, text) or text
  end)
end

function rewriters.relocateRefresh(mount, value)
  local at = value:match("^[%d.]*[%s;,]*()")
  at = value:match("^[Uu][Rr][Ll]%s*=%s*()", at) or at
  local quote = value:match("^['\"]?", at)
  local first = at + #quote
  local after = quote ~= "" and value:find(quote, first, true) or #value + 1
  return value:sub(1, first - 1) .. relocate(mount, value:sub(first, after - 1)) .. value:sub(after)
end

local CHALLENGE_URLS = { resource_metadata = true, authorization_uri = true, as_uri = true, error_uri = true }

function rewriters.relocateChallenges(mount, value)
  return mapParameters(mount, value, function(name, text)
    return CHALLENGE_URLS[name] and relocate(mount, text) or text
  end)
end

function rewriters.relocateStrings(mount, value)
  return mapParameters(mount, value, function(_, text) return relocate(mount, text) end)
end

function rewriters.relocateReportGroups(mount, value)
  return relocateJson(mount, value, "url", 3)
end

-- This function replaces each match of a pattern by change(match). Unlike `gsub`, it lets `change` yield.
local function mapMatches(mount, text, pattern, change)
  local pieces, copied = {}, 0
  for first, match, after in text:gmatch("()(" .. pattern .. ")()") do
    mounts.countPart(mount)
    table.insert(pieces, text:sub(copied + 1, first - 1) .. change(match))
    copied = after - 1
  end
  return table.concat(pieces) .. text:sub(copied + 1)
end

function rewriters.relocateReportUri(mount, value)
  return mapMatches(mount, value, "[^;,]+", function(directive)
    if not directive:find("^%s*report%-uri%s") then return directive end
    return mapMatches(mount, directive, "%S+", function(url) return relocate(mount, url) end)
  end)
end

function rewriters.relocateDictionary(mount, value)
  return mapParameters(mount, value, function(name, text) return name == "match" and relocate(mount, text) or text end)
end

-- A browser compares a service worker's scope as text, so the bare prefix would cover a neighbour that begins alike.
function rewriters.confineScope(mount, value)
  local scope = resolve(mount, relocate(mount, value))
  local isBelow = scope and #scope > #mount.prefix and mounts.isUnder(mount.prefix, scope)
  return isBelow and scope or mounted(mount, "/")
end

-- A stray is known by the path in its Referer. Each of these policies hides that path, and its replacement differs only
-- in what the page's own origin is told.
local WITH_OWN_REFERER = {
  ["no-referrer"] = "same-origin",
  ["origin"] = "origin-when-cross-origin",
  ["strict-origin"] = "strict-origin-when-cross-origin",
}

function rewriters.keepOwnReferer(mount, value)
  if mount.ignoresStrays then return value end
  return mapMatches(mount, value, "[^,%s]+", function(policy) return WITH_OWN_REFERER[policy:lower()] or policy end)
end

function rewriters.drop() return nil end

local function rewrittenUrls(mount, name, values)
  local rewritten = {}
  for _, value in ipairs(values) do rewritten[#rewritten + 1] = rewriters[URL_HEADERS[name]](mount, value) end
  return rewritten
end

return { URL_HEADERS = URL_HEADERS, rewrittenUrls = rewrittenUrls, leavesMount = leavesMount, mounted = mounted }
