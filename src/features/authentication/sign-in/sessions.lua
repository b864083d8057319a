-- How the access check finds a browser's session. Envoy has verified any that is not due, so few requests need a call.
-- luacheck: read globals COOKIE_MARK ID_COOKIE RENEWED SCHEME_HEADER SESSION_CALL SIGN_IN_PROVIDERS
-- luacheck: read globals HTTPS_ORIGINS LOGGED_PATH TRUSTED_ORIGIN
local namesOf = require("claims").namesOf
local helpers = require("helpers")
local calls = require("service-calls")
local applicationCookies = require("cookies").ofApplication

local sessions = {}

local SAFE_METHODS = { GET = true, HEAD = true, OPTIONS = true }

-- This function returns what is known of one request's sessions. `claims` has them by provider, and `cookiesToSet`
-- what the service has given meanwhile.
function sessions.of(handle, verified)
  local headers = handle:headers()
  local cookies = helpers.cookiesOf(headers)
  return {
    handle = handle,
    headers = headers,
    verified = verified,
    method = headers:get(":method"),
    cookies = cookies,
    claims = {},
    cookiesToSet = {},
  }
end

function sessions.areOffered(provider)
  return SIGN_IN_PROVIDERS[provider]
end

local function replyTo(handle, call)
  local headers = handle:headers()
  if not next(SIGN_IN_PROVIDERS) then return { status = "503", refusal = "sign_in_unavailable" } end
  -- A browser may fetch a link before it is clicked, and that must not sign anybody out.
  if headers:get("sec-purpose") then return { status = "403" } end
  return calls.call(handle, call, { mayRedirect = calls.isNavigation(headers) })
end

-- This function hands the callback, or a sign-out, to the service.
function sessions.serveOwnPath(handle, call)
  local reply = replyTo(handle, call)
  -- The query of a callback holds a code, which no log or trace is to have.
  local path = handle:headers():get(":path"):match("^[^?]*")
  handle:headers():replace(":path", path)
  handle:streamInfo():filterState():set(LOGGED_PATH, "envoy.string", path)
  calls.answer(handle, reply)
end

-- This function ends the script, and does not lose the cookies of a renewal.
function sessions.refuse(request, reply)
  for _, line in ipairs(reply.cookies or {}) do table.insert(request.cookiesToSet, line) end
  reply.cookies = request.cookiesToSet
  calls.answer(request.handle, reply)
end

-- A browser also sends its cookies with a form or a WebSocket of a sibling host's page, which CORS does not cover.
local function isCrossOrigin(request)
  local headers = request.headers
  if SAFE_METHODS[request.method] and not headers:get("upgrade") then return false end
  if request.handle:streamInfo():dynamicMetadata():get(TRUSTED_ORIGIN) then return false end
  local site, origin = headers:get("sec-fetch-site"), headers:get("origin")
  if site then return site ~= "same-origin" and site ~= "none" end
  return origin ~= nil and origin:lower():gsub("^%a+://", "") ~= headers:get(":authority"):lower()
end

local function idCookie(provider)
  return COOKIE_MARK .. provider .. ID_COOKIE .. "="
end

local function hostOf(headers)
  return (headers:get(":authority"):lower():gsub(":%d+$", ""))
end

local function verifiedClaims(request, provider)
  local session = request.verified["session:" .. provider]
  if not session or not request.cookies:find(idCookie(provider) .. session.id, 1, true) then return nil end
  if session.aud == request.headers:get(":authority") or session.aud == hostOf(request.headers) then
    return session.claims
  end
end

-- Such a browser would drop the cookies of a sign-in.
local function redirectToHttps(request)
  local headers = request.headers
  local isPlain = headers:get(SCHEME_HEADER) == "http" and not headers:get("sec-fetch-mode")
  if not (isPlain and headers:get("upgrade-insecure-requests")) then return end
  local location = (HTTPS_ORIGINS[hostOf(headers)] or "https://" .. hostOf(headers)) .. headers:get(":path")
  sessions.refuse(request, { status = "307", refusal = "no_credentials", location = location })
end

-- A form would come back from a sign-in as a GET, without its content.
local function mayRedirect(request)
  return not request.hasToken and request.method == "GET" and calls.isNavigation(request.headers)
end

-- If the service has no session, the second result is its refusal.
local function askService(request, requirement)
  local provider, names = requirement.provider, table.concat(namesOf(requirement), "\n")
  local options = { provider = provider, mayRedirect = mayRedirect(request), body = names }
  local reply = calls.call(request.handle, SESSION_CALL, options)
  -- Envoy's objects do not outlive a call.
  request.headers = request.handle:headers()
  if reply.status ~= "200" then return nil, reply end
  for _, line in ipairs(reply.cookies) do table.insert(request.cookiesToSet, line) end
  request.claims[provider] = calls.claimsIn(reply.body)
  return request.claims[provider]
end

-- This function returns the claims of the session, or else nothing and the refusal.
function sessions.find(request, requirement)
  local provider = requirement.provider
  local hasSession = request.cookies:find(idCookie(provider), 1, true)
  if hasSession and isCrossOrigin(request) then return nil, { status = "401", refusal = "cross_origin" } end
  local claims = request.claims[provider] or verifiedClaims(request, provider)
  if claims then return claims end

  local refusal = { status = "401", refusal = "no_credentials" }
  if mayRedirect(request) then redirectToHttps(request) end
  if hasSession or mayRedirect(request) then claims, refusal = askService(request, requirement) end
  if refusal and refusal.status == "401" and request.method ~= "GET" then refusal.page = "form_without_session" end
  return claims, refusal
end

-- A session keeps only the claims that policies read when it got them. Before a user is refused, this function has the
-- service fetch any that it lacks. It returns the claims, unless the service has none to give.
function sessions.complete(request, requirement)
  local claims, refusal = askService(request, requirement)
  if refusal and refusal.location then sessions.refuse(request, refusal) end
  return claims
end

-- The application gets none of our cookies. After a renewal they are left for session-guard.lua to remove, because
-- that is what makes it run, and it then adds the new ones to the response.
function sessions.finish(request)
  if #request.cookiesToSet > 0 then
    request.handle:streamInfo():dynamicMetadata():set(RENEWED, "cookies", request.cookiesToSet)
  elseif request.cookies:find(COOKIE_MARK, 1, true) then
    helpers.setCookies(request.headers, applicationCookies(request.cookies))
  end
end

return sessions
