-- luacheck: read globals CALLBACK_PATH COOKIE_MARK COOKIES_HEADER LISTENER_HEADER NO_REDIRECT_HEADER SCHEME_HEADER
-- luacheck: read globals STAGE_COUNT STAGE_HEADER WAIVED_HEADER
local requirementsOf = require("requirements").requirementsOf
local helpers = require("helpers")
local credentials = require("credentials")

local answer, isPreflight, originOf = helpers.answer, helpers.isPreflight, helpers.originOf
local cookiesOf, setCookies, valuesOf = helpers.cookiesOf, helpers.setCookies, helpers.valuesOf
local cookieLine, sortCookies = credentials.cookieLine, credentials.sortCookies

-- This is the twin of plainPath in schema.ts. It returns nothing for a path that an application
-- might read as another one, by decoding it again or by being lenient about dots, separators or overlong UTF-8.
local function plainPath(path)
  if path:find("%%2[Ff]") then return nil end
  local decoded = path:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end)
  local patterns = { "[%%\\;?#%c\192\193]", "\224[\128-\159]", "\240[\128-\143]", "//", "/[. ]+/", "/[. ]+$" }
  for _, pattern in ipairs(patterns) do
    if decoded:find(pattern) then return nil end
  end
  return decoded
end

local function isPublic(headers, strippedPrefix, publicPaths)
  if #publicPaths == 0 then return false end
  local path = headers:get(":path"):match("^[^?]*"):sub(#strippedPrefix + 1)
  path = plainPath(path == "" and "/" or path)
  if not path then return false end
  for _, public in ipairs(publicPaths) do
    if public == "/" or path == public or path:sub(1, #public + 1) == public .. "/" then return true end
  end
  return false
end

-- Browsers send Sec-Fetch-Mode only to secure origins. Elsewhere, a navigation is what asks for HTML.
local function isNavigation(headers)
  if headers:get("upgrade") then return false end
  local mode = headers:get("sec-fetch-mode")
  if mode then return mode == "navigate" end
  return headers:get(":method") == "GET" and (headers:get("accept") or ""):find("text/html", 1, true) ~= nil
end

-- The functions from here to finishEndpoint serve the callback and logging out. Several providers share the two paths.
local DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

local function fromBase64Url(text)
  local bytes, bits, count = {}, 0, 0
  for digit in text:gmatch(".") do
    bits, count = bits % 256 * 64 + DIGITS:find(digit, 1, true) - 1, count + 6
    if count >= 8 then
      count = count - 8
      table.insert(bytes, string.char(math.floor(bits / 2 ^ count) % 256))
    end
  end
  return table.concat(bytes)
end

-- Envoy puts the id of a sign-in into its state, and into the name of a cookie. That cookie tells whose sign-in it is,
-- so one provider's code never goes to another.
local function callbackCookie(path)
  local flow = fromBase64Url(path:match("[?&]state=([%w_-]+)") or ""):match('"flow_id":"(%x+)"')
  return flow and "nonce." .. flow .. "="
end

local function providerWith(session, providers, words)
  for _, provider in ipairs(providers) do
    for _, pair in ipairs(session) do
      if pair:find(COOKIE_MARK .. provider .. "." .. words, 1, true) == 1 then return provider end
    end
  end
end

local function isCallback(headers)
  return headers:get(":path"):find(CALLBACK_PATH, 1, true) == 1
end

local function deletionsOf(session)
  local lines = {}
  for index, pair in ipairs(session) do lines[index] = cookieLine(pair:match("^[^=]*"), "", 0) end
  return lines
end

local function serveEndpoint(handle, headers, providers)
  local session = sortCookies(cookiesOf(headers))
  local provider
  if isCallback(headers) then
    local cookie = callbackCookie(headers:get(":path"))
    provider = cookie and providerWith(session, providers, cookie)
    if not provider then answer(handle, "401", "sign_in_failed") end
  else
    provider = providerWith(session, providers, "id") or providerWith(session, providers, "refresh")
    -- The address of the provider's logout page holds the ID token, and a script could read where its request led.
    if not provider or not isNavigation(headers) then
      answer(handle, "200", nil, { ["set-cookie"] = deletionsOf(session) }, "You are signed out.\n")
    end
  end
  -- Envoy's filter joins the chunks of a long token in the request, and logging out must delete each by its name.
  headers:replace(COOKIES_HEADER, cookiesOf(headers))
  setCookies(headers, session)
  headers:replace(STAGE_HEADER .. 1, provider)
end

local function finishEndpoint(handle, request, response)
  response:replace("cache-control", "no-store")
  if not isCallback(request) then
    -- Envoy ends one provider's session, and the host may have others.
    response:remove("set-cookie")
    local session = sortCookies(request:get(COOKIES_HEADER) or cookiesOf(request))
    for _, line in ipairs(deletionsOf(session)) do response:add("set-cookie", line) end
    return
  end
  -- The return address comes from the state, which anybody can write.
  local home, location = originOf(request) .. "/", response:get("location")
  if location and location:sub(1, #home) ~= home then response:replace("location", home) end
  if not location then helpers.logRefusal(handle, "sign_in_failed") end
end

-- Such a browser would drop the cookies of a sign-in.
local function isBrowserOnPlainHttp(headers)
  local isPlain = headers:get(SCHEME_HEADER) == "http" and not headers:get("sec-fetch-mode")
  return isPlain and headers:get("upgrade-insecure-requests") ~= nil
end

-- CORS does not cover WebSockets, and a browser sends its cookies with one that a sibling host's page opens.
local function isForeignWebSocket(headers)
  local origin = headers:get("upgrade") and headers:get("origin")
  return origin and origin:lower():gsub("^%a+://", "") ~= headers:get(":authority"):lower()
end

local function prepareSignIn(handle, headers, providers, hasToken)
  local redirects = not hasToken and isNavigation(headers)
  if redirects and isBrowserOnPlainHttp(headers) then
    local host = headers:get(":authority"):gsub(":%d+$", "")
    answer(handle, "307", "no_credentials", { location = "https://" .. host .. headers:get(":path") })
  end
  local cookies = cookiesOf(headers)
  if not redirects and not cookies:find(COOKIE_MARK, 1, true) then return end
  if not redirects then headers:replace(NO_REDIRECT_HEADER, "true") end
  for stage = 1, math.min(#providers, STAGE_COUNT) do headers:replace(STAGE_HEADER .. stage, providers[stage]) end
  -- Envoy's filter would reorder the application's cookies, unquote them, and drop those that share a name.
  headers:replace(COOKIES_HEADER, cookies)
  setCookies(headers, (sortCookies(cookies)))
end

local function onRequest(handle)
  local headers, context = handle:headers(), handle:filterContext()
  local servesBrowsers = headers:get(LISTENER_HEADER) ~= "local"
  local endpointProviders = context:get("providers")
  if endpointProviders then
    if servesBrowsers then serveEndpoint(handle, headers, endpointProviders) end
    return
  end

  local waived, providers, seen = "", {}, {}
  for number, requirement in ipairs(requirementsOf(context)) do
    if isPublic(headers, context:get("strippedPrefix") or "", requirement.publicPaths) then
      waived = waived .. "[" .. number .. "]"
    else
      if requirement.signIn and not seen[requirement.provider] then table.insert(providers, requirement.provider) end
      seen[requirement.provider] = true
    end
  end
  if waived ~= "" then headers:replace(WAIVED_HEADER, waived) end
  if #providers > 0 and servesBrowsers and not isPreflight(headers) and not isForeignWebSocket(headers) then
    prepareSignIn(handle, headers, providers, credentials.findBearerToken(headers) ~= nil)
  end
end

local function onResponse(handle)
  local headers = handle:headers()
  if handle:filterContext():get("providers") then finishEndpoint(handle, handle:requestHeaders(), headers) end
  local lines = valuesOf(headers, "set-cookie")
  if not table.concat(lines):find(COOKIE_MARK, 1, true) then return end
  -- No shared cache may keep a session. And a browser ignores Envoy's deletion of a cookie, which lacks HttpOnly.
  headers:replace("cache-control", "no-store")
  headers:remove("set-cookie")
  for _, line in ipairs(lines) do
    local deleted = line:find(COOKIE_MARK, 1, true) == 1 and line:match("^([^=]*)=deleted;")
    headers:add("set-cookie", deleted and cookieLine(deleted, "", 0) or line)
  end
end

return { onRequest = onRequest, onResponse = onResponse }
