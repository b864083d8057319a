-- luacheck: read globals COOKIE_MARK COOKIES_HEADER ID_TOKEN_HEADER METADATA NO_REDIRECT_HEADER SHARED_AUDIENCES
-- luacheck: read globals STAGE_COUNT STAGE_HEADER WAIVED_HEADER WITHHELD
local claimsModule = require("claims")
local requirementsOf = require("requirements").requirementsOf
local helpers = require("helpers")
local credentials = require("credentials")

local hasAudience, passesAll, textsOf = claimsModule.hasAudience, claimsModule.passesAll, claimsModule.textsOf
local answer, cookieLine, findBearerToken = helpers.answer, credentials.cookieLine, credentials.findBearerToken

-- LuaJIT compiles a loop over bytes, but interprets a pattern, which takes many times as long over a token.
local function bytesMatching(class)
  local set = {}
  for code = 0, 255 do set[code] = string.char(code):find(class) ~= nil end
  return set
end

local function hasOnly(set, text, from)
  for index = from, #text do
    if not set[text:byte(index)] then return false end
  end
  return true
end

local TOKEN_BYTES = bytesMatching("[%w._-]")
local NEVER_ENCODED_BYTES = bytesMatching("[%w._:@/|+-]")
local IDENTITY_HEADERS = { ["x-portico-user"] = "sub", ["x-portico-email"] = "email", ["x-portico-groups"] = "groups" }
local SIGN_IN_HEADERS = { COOKIES_HEADER, NO_REDIRECT_HEADER, "x-envoy-oauth-status", "x-envoy-oauth-failure-reason" }

local function percentEncoded(byte)
  return string.format("%%%02X", byte:byte())
end

local function headerValue(texts)
  for index, text in ipairs(texts) do
    if not hasOnly(NEVER_ENCODED_BYTES, text, 1) then
      texts[index] = text:gsub("[%c%%,\128-\255]", percentEncoded):gsub("^ ", "%%20"):gsub(" $", "%%20")
    end
  end
  return table.concat(texts, ",")
end

local function logUser(metadata, claims)
  metadata:set(METADATA, "user", headerValue(textsOf(claims, "sub")))
end

local function redirectToSelf(handle, headers, cookies)
  local location = helpers.originOf(headers) .. headers:get(":path")
  answer(handle, "307", "stale_session", { location = location, ["set-cookie"] = cookies })
end

-- A session can be sound while its ID token is of no use. This function has the browser return without what is stale.
local function mendSession(handle, headers, provider)
  local cookies, name = headers:get(COOKIES_HEADER) or "", COOKIE_MARK .. provider .. "."
  local function has(word) return cookies:find(name .. word .. "=", 1, true) ~= nil end
  local dropSignature = cookieLine(name .. "hmac", "", 0)
  if headers:get(ID_TOKEN_HEADER .. provider) then
    -- The token has expired, or its key is gone. A renewal brings another, unless one has just failed to.
    if not has("mended") then
      redirectToSelf(handle, headers, { dropSignature, cookieLine(name .. "mended", "1", 15) })
    end
    answer(handle, "401", "stale_session", { refresh = "15" })
  elseif not headers:get(NO_REDIRECT_HEADER) and (has("hmac") or has("refresh")) then
    -- A renewal brought no ID token, so it takes a new sign-in.
    redirectToSelf(handle, headers, { dropSignature, cookieLine(name .. "refresh", "", 0) })
  end
end

local function refuseToken(handle, reason, description)
  local challenge = 'Bearer error="invalid_token", error_description="' .. description .. '"'
  answer(handle, "401", reason, { ["www-authenticate"] = challenge })
end

-- Envoy is lenient about what surrounds a token. It might verify one of two, while the application reads the other.
local function hasOneBearerToken(headers)
  local authorization, position = findBearerToken(headers)
  return authorization and position <= #authorization and hasOnly(TOKEN_BYTES, authorization, position)
end

-- This function returns the claims that meet a requirement, or ends the script with a refusal.
local function judge(handle, bearer, session, requirement, needsVerifiedEmail)
  local headers = handle:headers()
  -- Many applications answer every method alike, so a preflight that the policy's cors has not answered ends here.
  if helpers.isPreflight(headers) then answer(handle, "204") end
  local claims = bearer and hasAudience(bearer, requirement.audiences) and bearer or session
  if claims and passesAll(claims, requirement.allows, needsVerifiedEmail) then return claims end

  if claims or bearer then logUser(handle:streamInfo():dynamicMetadata(), claims or bearer) end
  if claims then answer(handle, "403", "claim_not_allowed") end
  if bearer then refuseToken(handle, "wrong_audience", "The token is meant for another audience.") end
  mendSession(handle, headers, requirement.provider)
  if findBearerToken(headers) then refuseToken(handle, "invalid_token", "The token is invalid, or has expired.") end
  answer(handle, "401", "no_credentials", { ["www-authenticate"] = "Bearer" })
end

-- Whether the Authorization header may hold a token of a provider with which the application could call its neighbours.
-- A token that no provider has signed is the application's own business.
local function opensNeighbours(authorization, hasOneToken, verified, handlings)
  for _, handling in ipairs(handlings) do
    local claims = verified["bearer:" .. handling.provider]
    if claims then
      local isOwn = hasOneToken and hasAudience(claims, handling.audiences)
      if not isOwn or hasAudience(claims, SHARED_AUDIENCES[handling.provider] or {}) then return true end
    end
  end
  -- Envoy joins several headers with commas, and looks at the first token alone.
  return not hasOneToken and #handlings > 0 and authorization:lower():find(",%s*bearer%s") ~= nil
end

local function removeSignInHeaders(headers, requirements)
  local cookies = headers:get(COOKIES_HEADER)
  if not cookies then return end
  helpers.setCookies(headers, select(2, credentials.sortCookies(cookies)))
  for stage = 1, STAGE_COUNT do headers:remove(STAGE_HEADER .. stage) end
  for _, requirement in ipairs(requirements) do headers:remove(ID_TOKEN_HEADER .. requirement.provider) end
  for _, name in ipairs(SIGN_IN_HEADERS) do headers:remove(name) end
end

local function onRequest(handle)
  local headers, context, metadata = handle:headers(), handle:filterContext(), handle:streamInfo():dynamicMetadata()
  local requirements, handlings = requirementsOf(context), requirementsOf(context, "handling")
  local verified = metadata:get("envoy.filters.http.jwt_authn") or {}
  local waived, hasOneToken = headers:get(WAIVED_HEADER), hasOneBearerToken(headers)
  local identity, identityNeedsVerifiedEmail
  for number, requirement in ipairs(requirements) do
    if not (waived and waived:find("[" .. number .. "]", 1, true)) then
      local bearer = hasOneToken and verified["bearer:" .. requirement.provider]
      local session = verified["session:" .. requirement.provider]
      local needsVerifiedEmail = handlings[number] and handlings[number].needsVerifiedEmail
      local claims = judge(handle, bearer, session, requirement, needsVerifiedEmail)
      if not identity then identity, identityNeedsVerifiedEmail = claims, needsVerifiedEmail end
    end
  end

  local authorization = headers:get("authorization")
  if authorization and opensNeighbours(authorization, hasOneToken, verified, handlings) then
    metadata:set(WITHHELD, "authorization", authorization)
  end
  removeSignInHeaders(headers, requirements)
  if waived then headers:remove(WAIVED_HEADER) end
  if not identity then return end
  logUser(metadata, identity)
  for header, claim in pairs(IDENTITY_HEADERS) do
    local value = headerValue(textsOf(identity, claim, identityNeedsVerifiedEmail))
    if value ~= "" then headers:replace(header, value) end
  end
end

return { onRequest = onRequest }
