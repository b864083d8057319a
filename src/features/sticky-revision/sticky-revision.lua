-- luacheck: read globals METADATA SPLIT_HEADER STUBS_HEADER
local helpers = require("helpers")

-- These speak to CDNs and proxies alone, which then pay no heed to Cache-Control.
local function addressesSharedCaches(name)
  return name == "surrogate-control" or name == "edge-control" or name == "x-accel-expires"
    or name:find("cdn%-cache%-control$")
end

local SHARED_DIRECTIVES = { public = true, private = true, ["s-maxage"] = true }

-- Without a seed, every worker of every gateway would draw the same numbers.
math.randomseed(os.time() + os.clock())

-- A split owns as many of the numbers from zero on as its weight says. This function returns the first number of the
-- split that a cookie of this name points to.
local function numberByCookie(cookies, name, splits)
  if not name or not cookies:find(name, 1, true) then return nil end
  for _, split in ipairs(splits) do
    if split.revision and cookies:find(name .. "=" .. split.revision, 1, true) then return split.from end
  end
end

local function drawSplit(splits)
  local number = math.random(splits[#splits].to) - 1
  for _, split in ipairs(splits) do
    if number < split.to then return split end
  end
end

-- A browser may hold a cookie and not send it with a form from another site. The answer must not replace that cookie.
local function mayWithholdCookie(headers)
  return headers:get("sec-fetch-site") == "cross-site" and headers:get(":method") == "POST"
end

local function onRequest(handle)
  local headers, sticky = handle:headers(), handle:filterContext():get("sticky")
  -- A request that reaches a mount from outside its path lacks the cookie, and its path may not lead there again.
  if sticky.path ~= "/" and headers:get(STUBS_HEADER) then return end
  local cookies, splits = helpers.cookiesOf(headers), sticky.splits
  local number = numberByCookie(cookies, sticky.cookie, splits) or numberByCookie(cookies, sticky.root_cookie, splits)
  if not number then
    local split = drawSplit(splits)
    number = split.from
    if split.revision and not mayWithholdCookie(headers) then
      local line = sticky.cookie .. "=" .. split.revision .. "; Path=" .. sticky.path .. "; HttpOnly; SameSite=Lax"
      handle:streamInfo():dynamicMetadata():set(METADATA, "revision_cookie", line)
    end
  end
  headers:replace(SPLIT_HEADER, tostring(number))
  handle:clearRouteCache()
end

-- A shared cache that stored the cookie would put all its clients on one revision. The browser's own may still store
-- the response.
local function keepFromSharedCaches(headers)
  local directives = { "private" }
  -- The list in a directive such as no-cache="a, b" goes, which leaves the stricter form.
  local written = (headers:get("cache-control") or ""):gsub('="%a[^"]*"', "")
  for directive in written:gmatch("[^,%s][^,]*") do
    if not SHARED_DIRECTIVES[directive:lower():match("^[^=%s]*")] then table.insert(directives, directive) end
  end
  helpers.replaceAll(headers, "cache-control", { table.concat(directives, ", ") })
  helpers.removeWhere(headers, addressesSharedCaches)
end

local function onResponse(handle)
  local line = (handle:streamInfo():dynamicMetadata():get(METADATA) or {}).revision_cookie
  if not line or not helpers.wasForwarded(handle:requestHeaders()) then return end
  handle:headers():add("set-cookie", line)
  keepFromSharedCaches(handle:headers())
end

return { onRequest = onRequest, onResponse = onResponse }
