-- luacheck: read globals SHARED_AUDIENCES WAIVED_HEADER WITHHELD
local claimsModule = require("claims")
local requirementsOf = require("requirements").requirementsOf
local helpers = require("helpers")
local identity = require("identity-headers")
local sessions = require("sessions")

local hasAudience, passesAll = claimsModule.hasAudience, claimsModule.passesAll
local isToken = identity.checkFor("[%w._-]")

local function refuseToken(request, reason, description)
  local challenge = 'Bearer error="invalid_token", error_description="' .. description .. '"'
  sessions.refuse(request, { status = "401", refusal = reason, challenge = challenge })
end

local function deny(request, claims, page)
  identity.log(request.handle:streamInfo():dynamicMetadata(), claims)
  local account = claimsModule.accountOf(claims)
  sessions.refuse(request, { status = "403", refusal = "claim_not_allowed", page = page, account = account })
end

-- This function returns the claims that meet a requirement, or ends the script with a refusal.
local function judge(request, requirement, needsVerifiedEmail)
  local handle, provider, allows = request.handle, requirement.provider, requirement.allows
  -- Many applications answer every method alike, so a preflight that the policy's cors has not answered ends here.
  if request.method == "OPTIONS" and helpers.isPreflight(request.headers) then helpers.answer(handle, "204") end

  local bearer = request.hasOneToken and request.verified["bearer:" .. provider]
  if bearer and hasAudience(bearer, requirement.audiences) then
    return passesAll(bearer, allows, needsVerifiedEmail) and bearer or deny(request, bearer)
  end

  local session, refusal
  if sessions.areOffered(provider) then session, refusal = sessions.find(request, requirement) end
  if session then
    if passesAll(session, allows, needsVerifiedEmail) then return session end
    session = sessions.complete(request, requirement) or session
    return passesAll(session, allows, needsVerifiedEmail) and session or deny(request, session, "denied")
  end

  -- The session may be sound, so the client must not take its token for the fault.
  if refusal and refusal.status == "503" then sessions.refuse(request, refusal) end
  if bearer then
    identity.log(handle:streamInfo():dynamicMetadata(), bearer)
    refuseToken(request, "wrong_audience", "The token is meant for another audience.")
  end
  if request.hasToken then refuseToken(request, "invalid_token", "The token is invalid, or has expired.") end
  sessions.refuse(request, refusal or { status = "401", refusal = "no_credentials" })
end

-- Whether the Authorization header may hold a token of a provider with which the application could call its neighbours.
-- A token that no provider has signed is the application's own business.
local function opensNeighbours(authorization, request, handlings)
  for _, handling in ipairs(handlings) do
    local claims = request.verified["bearer:" .. handling.provider]
    if claims then
      local isOwn = request.hasOneToken and hasAudience(claims, handling.audiences)
      if not isOwn or hasAudience(claims, SHARED_AUDIENCES[handling.provider] or {}) then return true end
    end
  end
  -- Envoy joins several headers with commas, and looks at the first token alone.
  return not request.hasOneToken and #handlings > 0 and authorization:lower():find(",%s*bearer%s") ~= nil
end

local function onRequest(handle)
  local headers, context, metadata = handle:headers(), handle:filterContext(), handle:streamInfo():dynamicMetadata()
  local call = context:get("call")
  if call then return sessions.serveOwnPath(handle, call) end

  local requirements, handlings = requirementsOf(handle), requirementsOf(handle, "handling")
  local request = sessions.of(handle, metadata:get("envoy.filters.http.jwt_authn") or {})
  local authorization = headers:get("authorization")
  local tokenAt = authorization and authorization:match("^[Bb][Ee][Aa][Rr][Ee][Rr] +()")
  request.hasToken = tokenAt ~= nil
  -- Envoy is lenient about what surrounds a token. It might verify one of two, while the application reads the other.
  request.hasOneToken = tokenAt and tokenAt <= #authorization and isToken(authorization, tokenAt)

  local waived, provider, user, userNeedsVerifiedEmail = headers:get(WAIVED_HEADER), nil, nil, nil
  for number, requirement in ipairs(requirements) do
    if not (waived and waived:find("[" .. number .. "]", 1, true)) then
      local needsVerifiedEmail = handlings[number] and handlings[number].needsVerifiedEmail
      local claims = judge(request, requirement, needsVerifiedEmail)
      -- The first provider names the user. If its token and its session differ, the last policy is the Service's own.
      provider = provider or requirement.provider
      if provider == requirement.provider then user, userNeedsVerifiedEmail = claims, needsVerifiedEmail end
    end
  end

  -- A call to the sign-in service has ended the life of the objects from before it.
  headers, metadata = request.headers, handle:streamInfo():dynamicMetadata()
  if authorization and opensNeighbours(authorization, request, handlings) then
    -- An authorization server must still see the token, so token-guard.lua removes it on such a route.
    if handle:filterContext():get("hasTokenGuard") then
      metadata:set(WITHHELD, "authorization", authorization)
    else
      headers:remove("authorization")
    end
    authorization = nil
  end
  sessions.finish(request)
  if waived then headers:remove(WAIVED_HEADER) end
  if user then identity.tell(headers, metadata, user, userNeedsVerifiedEmail, requirements, authorization) end
end

return { onRequest = onRequest }
