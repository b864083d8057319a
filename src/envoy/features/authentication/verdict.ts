// The last filter of authentication, and the only one that admits. Envoy's filters before it merely note the claims of
// the tokens that they could verify. So if one of them is missing or has no keys, the request is refused.
import { METADATA } from '../../headers.ts';
import { LUA_DEMANDS } from './demands.ts';
import {
  COOKIES_HEADER,
  ID_TOKEN_HEADER,
  luaFilter,
  NO_REDIRECT_HEADER,
  STAGE_HEADER,
  STAGES,
  WAIVED_HEADER,
} from './notes.ts';

const BYTE_SETS = `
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
`;

const CLAIMS = `
-- A claim's own name may have dots, as URLs and kubernetes.io do. Any other dot leads into an object.
local function claimAt(claims, name)
  if claims[name] ~= nil or not name:find(".", 1, true) then return claims[name] end
  for dot in name:gmatch("()%.") do
    local inner = claims[name:sub(1, dot - 1)]
    if type(inner) == "table" then return claimAt(inner, name:sub(dot + 1)) end
  end
end

-- This function returns a claim as a list of texts, whatever its type.
local function textsOf(claims, name)
  -- Some providers let a user type any address, and say so.
  if name == "email" and tostring(claims.email_verified) == "false" then return {} end
  local claim, texts = claimAt(claims, name), {}
  if type(claim) == "string" and (name == "scope" or name == "scp") then
    for word in claim:gmatch("%S+") do table.insert(texts, word) end
    return texts
  end
  for _, value in ipairs(type(claim) == "table" and claim or { claim }) do
    if type(value) == "number" then value = string.format("%.16g", value) end
    if type(value) ~= "table" then table.insert(texts, tostring(value)) end
  end
  return texts
end

local function hasAny(claims, name, wanted)
  for _, text in ipairs(textsOf(claims, name)) do
    if wanted[text] then return true end
  end
  return false
end

local function isAllowed(claims, allow)
  for _, rule in ipairs(allow) do
    if hasAny(claims, rule.claim, rule.values) then return true end
  end
  return #allow == 0
end

local function percentEncoded(byte)
  return string.format("%%%02X", byte:byte())
end

local function headerValue(claims, name)
  local texts = textsOf(claims, name)
  for index, text in ipairs(texts) do
    if not hasOnly(NEVER_ENCODED_BYTES, text, 1) then
      texts[index] = text:gsub("[%c%%,\\128-\\255]", percentEncoded):gsub("^ ", "%%20"):gsub(" $", "%%20")
    end
  end
  return table.concat(texts, ",")
end
`;

const SCRIPT = `
${BYTE_SETS}
${CLAIMS}
${LUA_DEMANDS}

local IDENTITY_HEADERS = { ["x-portico-user"] = "sub", ["x-portico-email"] = "email", ["x-portico-groups"] = "groups" }

local function logUser(metadata, claims)
  metadata:set("${METADATA}", "user", headerValue(claims, "sub"))
end

local function redirectToSelf(handle, headers, cookies)
  local location = originOf(headers) .. headers:get(":path")
  answer(handle, "307", "stale_session", { location = location, ["set-cookie"] = cookies })
end

-- A session can be sound while its ID token is of no use. This function has the browser come back without what is stale.
local function mendSession(handle, headers, provider)
  local cookies, name = headers:get("${COOKIES_HEADER}") or "", MARK .. provider .. "."
  local function has(word) return cookies:find(name .. word .. "=", 1, true) ~= nil end
  local dropSignature = cookieLine(name .. "hmac", "", 0)
  if headers:get("${ID_TOKEN_HEADER}" .. provider) then
    -- The token has expired, or its key is gone. A renewal brings another, unless one has just failed to.
    if not has("mended") then redirectToSelf(handle, headers, { dropSignature, cookieLine(name .. "mended", "1", 15) }) end
    answer(handle, "401", "stale_session", { refresh = "15" })
  elseif not headers:get("${NO_REDIRECT_HEADER}") and (has("hmac") or has("refresh")) then
    -- A renewal brought no ID token, so it takes a new sign-in.
    redirectToSelf(handle, headers, { dropSignature, cookieLine(name .. "refresh", "", 0) })
  end
end

local function refuseToken(handle, reason, description)
  local challenge = 'Bearer error="invalid_token", error_description="' .. description .. '"'
  answer(handle, "401", reason, { ["www-authenticate"] = challenge })
end

-- Envoy is lenient about what surrounds a token. It might verify one of two tokens, while the application reads the other.
local function hasOneBearerToken(headers)
  local authorization, position = findBearerToken(headers)
  return authorization and position <= #authorization and hasOnly(TOKEN_BYTES, authorization, position)
end

-- This function returns the claims that meet a demand, or ends the script with a refusal.
local function judge(handle, headers, verified, demand)
  -- Many applications answer every method alike, so a preflight that the policy's cors has not answered ends here.
  if isPreflight(headers) then answer(handle, "204") end
  local bearer = hasOneBearerToken(headers) and verified["bearer:" .. demand.provider]
  local session = verified["session:" .. demand.provider]
  local claims = bearer and hasAny(bearer, "aud", demand.audiences) and bearer or session
  if claims and isAllowed(claims, demand.allow) then return claims end

  if claims or bearer then logUser(handle:streamInfo():dynamicMetadata(), claims or bearer) end
  if claims then answer(handle, "403", "claim_not_allowed") end
  if bearer then refuseToken(handle, "wrong_audience", "The token is meant for another audience.") end
  mendSession(handle, headers, demand.provider)
  if findBearerToken(headers) then refuseToken(handle, "invalid_token", "The token is invalid, or has expired.") end
  answer(handle, "401", "no_credentials", { ["www-authenticate"] = "Bearer" })
end

local function removeSignInNotes(headers, demands)
  local cookies = headers:get("${COOKIES_HEADER}")
  if cookies then
    setCookies(headers, select(2, sortCookies(cookies)))
    for stage = 1, ${STAGES.length} do headers:remove("${STAGE_HEADER}" .. stage) end
    for _, demand in ipairs(demands) do headers:remove("${ID_TOKEN_HEADER}" .. demand.provider) end
    for _, name in ipairs({ "${COOKIES_HEADER}", "${NO_REDIRECT_HEADER}", "x-envoy-oauth-status", "x-envoy-oauth-failure-reason" }) do
      headers:remove(name)
    end
  end
end

local function admit(handle)
  local headers, demands = handle:headers(), demandsOf(handle:filterContext())
  local metadata = handle:streamInfo():dynamicMetadata()
  local verified = metadata:get("envoy.filters.http.jwt_authn") or {}
  local waived, identity = headers:get("${WAIVED_HEADER}"), nil
  for number, demand in ipairs(demands) do
    if not (waived and waived:find("[" .. number .. "]", 1, true)) then
      local claims = judge(handle, headers, verified, demand)
      identity = identity or claims
    end
  end
  removeSignInNotes(headers, demands)
  if waived then headers:remove("${WAIVED_HEADER}") end
  if not identity then return end
  logUser(metadata, identity)
  for header, claim in pairs(IDENTITY_HEADERS) do
    local value = headerValue(identity, claim)
    if value ~= "" then headers:replace(header, value) end
  end
end

function envoy_on_request(handle)
  -- Envoy lets a request go on when its script fails.
  if not pcall(admit, handle) then answer(handle, "503", "internal_error") end
end
`;

export const VERDICT = luaFilter('portico.verdict', SCRIPT);
