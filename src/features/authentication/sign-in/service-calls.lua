-- How the gateway calls the sign-in service, as protocol.ts describes it, and what it then tells the browser.
-- luacheck: read globals COOKIE_MARK GATEWAY_PAGES ID_COOKIE NAVIGATION_HEADER OWN_BODY PAGE_HEADERS
-- luacheck: read globals PROVIDER_HEADER REFUSAL_HEADER SERVICE_CLUSTER SESSION_HEADER URL_HEADER ANY_HOST_HEADER
local helpers = require("helpers")
local decoded = helpers.percentDecoded
local ourCookies = require("cookies").ours

local calls = {}

local OPTIONS = { timeout_ms = 10000, return_duplicate_headers = true, send_xff = false }

-- Browsers send Sec-Fetch-Mode only to secure origins. Elsewhere, a navigation is what asks for HTML.
function calls.isNavigation(headers)
  if headers:get("upgrade") then return false end
  local mode = headers:get("sec-fetch-mode")
  if mode then return mode == "navigate" end
  return (headers:get("accept") or ""):find("text/html", 1, true) ~= nil
end

-- The id of the provider's session, or without a provider that of any session, settles which pod gets the call.
local function sessionIdIn(cookies, provider)
  for _, pair in ipairs(cookies) do
    local name, id = pair:match("^([^=]*)=?([%w_-]*)")
    local owner = name:sub(#COOKIE_MARK + 1, -#ID_COOKIE - 1)
    if name == COOKIE_MARK .. (provider or owner) .. ID_COOKIE then return id end
  end
end

-- This function returns the service's reply. One that says neither yes nor why not, such as Envoy's own, is a 503.
function calls.call(handle, path, options)
  local headers = handle:headers()
  local cookies = helpers.cookiesOf(headers)
  local replied, body = handle:httpCall(SERVICE_CLUSTER, {
    [":method"] = "POST",
    [":path"] = path,
    [":authority"] = SERVICE_CLUSTER,
    cookie = cookies,
    referer = headers:get("referer"),
    [URL_HEADER] = helpers.originOf(headers) .. headers:get(":path"),
    [PROVIDER_HEADER] = options.provider,
    [SESSION_HEADER] = sessionIdIn(ourCookies(cookies), options.provider),
    [NAVIGATION_HEADER] = options.mayRedirect and "true" or nil,
    [ANY_HOST_HEADER] = handle:virtualHost():metadata():get("anyHost") and "true" or nil,
  }, options.body or "", OPTIONS)
  local status, refusal, lines = replied[":status"], replied[REFUSAL_HEADER], replied["set-cookie"]
  if not refusal and status ~= "200" and status ~= "302" then status, refusal = "503", "sign_in_unavailable" end
  return {
    status = status,
    refusal = refusal,
    location = replied.location,
    cookies = type(lines) == "table" and lines or { lines },
    body = body,
    isPage = replied["content-type"] == PAGE_HEADERS["content-type"],
  }
end

-- This function reads what claimLines in service.ts writes.
function calls.claimsIn(body)
  local claims = {}
  for line in body:gmatch("[^\n]+") do
    local holder, key = { claims }, 1
    for word in line:gmatch("([^ ]*) ") do
      holder[key] = holder[key] or {}
      holder, key = holder[key], tonumber(word:match("^#(%d+)$")) or decoded(word)
    end
    holder[key] = decoded(line:sub(line:match("^.* ()")))
  end
  return claims
end

local function escaped(text)
  return (text:gsub("[&<>\"']", function(character) return "&#" .. character:byte() .. ";" end))
end

-- A page that answers a form must not lead to the form's address, which a link would ask for with GET.
local function pageFor(name, headers, account)
  local root, referer = helpers.originOf(headers) .. "/", headers:get("referer") or ""
  local home = referer:sub(1, #root) == root and referer or "/"
  local words = { account = account, home = home, retry = headers:get(":method") == "GET" and "" or home }
  return (GATEWAY_PAGES[name]:gsub("{(%a+)}", function(word) return escaped(words[word] or "") end))
end

-- This function ends the script with a reply of the service, or with one of the same form. A navigation gets the page
-- that `reply.page` or the refusal names. Any other refusal without a body gets the gateway's usual one.
function calls.answer(handle, reply)
  local request, headers = handle:headers(), { location = reply.location, ["set-cookie"] = reply.cookies }
  local name, body, isPage = reply.page or reply.refusal, reply.status == "200" and reply.body or nil, reply.isPage
  if isPage then body = reply.body end
  if GATEWAY_PAGES[name or ""] and calls.isNavigation(request) then
    body, isPage = pageFor(name, request, reply.account), true
  end
  if isPage then
    for header, value in pairs(PAGE_HEADERS) do headers[header] = value end
    handle:streamInfo():dynamicMetadata():set(OWN_BODY, "page", true)
  end
  if reply.status == "401" then headers["www-authenticate"] = reply.challenge or "Bearer" end
  helpers.answer(handle, reply.status, reply.refusal, headers, body)
end

return calls
