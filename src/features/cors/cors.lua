-- luacheck: read globals TRUSTED_ORIGIN
local helpers = require("helpers")

-- A wildcard's head is a scheme, and its tail is a domain with a port. One or more labels must lie between them.
local function fits(origin, wildcard)
  local head, tail = wildcard.head, wildcard.tail
  if origin:sub(1, #head) ~= head or origin:sub(-#tail) ~= tail then return false end
  return origin:sub(#head + 1, -#tail - 1):find("^[%w_-][%w._-]*$") ~= nil
end

-- This function returns the value for Access-Control-Allow-Origin, or nil if the origin is not allowed.
local function allowedOrigin(cors, origin)
  if cors.origins["*"] then return "*" end
  if not origin or cors.origins[origin] then return origin end
  for _, wildcard in ipairs(cors.wildcards) do
    if fits(origin, wildcard) then return origin end
  end
end

local function isCorsHeader(name)
  return name:find("^access%-control%-")
end

local function addToVary(headers, name)
  local vary = headers:get("vary")
  if not vary then return headers:add("vary", name) end
  for item in vary:lower():gmatch("[^,%s]+") do
    if item == "*" or item == name:lower() then return end
  end
  headers:replace("vary", vary .. ", " .. name)
end

local function addUnlessEmpty(headers, name, value)
  if value and value ~= "" then headers:add(name, value) end
end

-- Browsers take a "*" for a name once credentials are sent, and never let it cover Authorization. So what the
-- preflight asks for is repeated.
local function granted(allowed, asked)
  if allowed == "*" then return asked end
  return allowed
end

local function answerPreflight(cors, request, headers)
  local method, names = request:get("access-control-request-method"), request:get("access-control-request-headers")
  addUnlessEmpty(headers, "access-control-allow-methods", granted(cors.methods, method))
  addUnlessEmpty(headers, "access-control-allow-headers", granted(cors.headers, names))
  addUnlessEmpty(headers, "access-control-max-age", cors.max_age)
  addToVary(headers, "Access-Control-Request-Method")
  addToVary(headers, "Access-Control-Request-Headers")
end

-- A page needs these to act on a refusal.
local EXPOSED_BY_STATUS = { ["401"] = "www-authenticate", ["429"] = "retry-after" }

local function exposeHeaders(cors, headers)
  local names = {}
  if cors.expose ~= "" then names[1] = cors.expose end
  names[#names + 1] = EXPOSED_BY_STATUS[headers:get(":status")]
  addUnlessEmpty(headers, "access-control-expose-headers", table.concat(names, ", "))
end

-- The answer passes onResponse like any other, and gets its headers there.
local function onRequest(handle)
  local headers = handle:headers()
  if helpers.isPreflight(headers) then handle:respond({ [":status"] = "204" }, "") end
  local origin = headers:get("origin")
  local cors = origin and handle:filterContext():get("cors")
  if cors and cors.credentials and allowedOrigin(cors, origin) then
    handle:streamInfo():dynamicMetadata():set(TRUSTED_ORIGIN, "origin", origin)
  end
end

local function onResponse(handle)
  local cors, request, headers = handle:filterContext():get("cors"), handle:requestHeaders(), handle:headers()
  helpers.removeWhere(headers, isCorsHeader)
  -- A cache replaces its copy's Vary with that of a 304, so one of Origin alone would make it forget the other names.
  if headers:get("vary") or headers:get(":status") ~= "304" then addToVary(headers, "Origin") end
  local origin = allowedOrigin(cors, request:get("origin"))
  if not origin then return end
  headers:add("access-control-allow-origin", origin)
  if cors.credentials then headers:add("access-control-allow-credentials", "true") end
  if helpers.isPreflight(request) then answerPreflight(cors, request, headers) else exposeHeaders(cors, headers) end
end

return { onRequest = onRequest, onResponse = onResponse }
