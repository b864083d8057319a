-- What the claims of a verified token say, and whether an allow admits them.

-- A claim's own name may have dots, as URLs and kubernetes.io do. Any other dot leads into an object.
local function claimAt(claims, name)
  if claims[name] ~= nil or not name:find(".", 1, true) then return claims[name] end
  for dot in name:gmatch("()%.") do
    local inner = claims[name:sub(1, dot - 1)]
    if type(inner) == "table" then
      local claim = claimAt(inner, name:sub(dot + 1))
      if claim ~= nil then return claim end
    end
  end
end

-- Many providers let a user type any address. Some write email_verified as a text, and it vouches for one address only.
local function emailCounts(claims, needsVerifiedEmail)
  local verified = tostring(claims.email_verified):lower()
  if needsVerifiedEmail then return verified == "true" and type(claims.email) == "string" end
  return verified ~= "false"
end

-- This function returns a claim as a list of texts, whatever its type.
local function textsOf(claims, name, needsVerifiedEmail)
  if name == "email" and not emailCounts(claims, needsVerifiedEmail) then return {} end
  local claim, texts = claimAt(claims, name), {}
  if type(claim) == "string" and (name == "scope" or name == "scp") then
    for word in claim:gmatch("%S+") do table.insert(texts, word) end
    return texts
  end
  -- A null leaves a gap in a list.
  local values = type(claim) == "table" and claim or { claim }
  for index = 1, table.maxn(values) do
    local value = values[index]
    if type(value) == "number" then value = string.format("%.16g", value) end
    if value ~= nil and type(value) ~= "table" then table.insert(texts, tostring(value)) end
  end
  return texts
end

local function hasAny(texts, wanted)
  for _, text in ipairs(texts) do
    if wanted[text] then return true end
  end
  return false
end

-- Cognito's access tokens have no aud, and name their client instead.
local function hasAudience(claims, audiences)
  return hasAny(textsOf(claims, claims.aud == nil and "client_id" or "aud"), audiences)
end

local function meets(claims, condition, needsVerifiedEmail)
  if condition.anyone then return true end
  if condition.claim then return hasAny(textsOf(claims, condition.claim, needsVerifiedEmail), condition.values) end
  for _, address in ipairs(textsOf(claims, "email", needsVerifiedEmail)) do
    -- Mail servers differ on where an address with several @ belongs. LuaJIT lowers only the letters of ASCII.
    if address:lower():match("^[^@]+@([^@]+)$") == condition.emailDomain then return true end
  end
  return false
end

local function meetsAll(claims, entry, needsVerifiedEmail)
  for _, condition in ipairs(entry) do
    if not meets(claims, condition, needsVerifiedEmail) then return false end
  end
  return true
end

local function passes(claims, allow, needsVerifiedEmail)
  for _, entry in ipairs(allow) do
    if meetsAll(claims, entry, needsVerifiedEmail) then return true end
  end
  return false
end

local function passesAll(claims, allows, needsVerifiedEmail)
  for _, allow in ipairs(allows) do
    if not passes(claims, allow, needsVerifiedEmail) then return false end
  end
  return true
end

-- This function returns those of a requirement's conditions that name a claim.
local function conditionsOf(requirement)
  local conditions = {}
  for _, allow in ipairs(requirement.allows) do
    for _, entry in ipairs(allow) do
      for _, condition in ipairs(entry) do
        if condition.claim then table.insert(conditions, condition) end
      end
    end
  end
  return conditions
end

local function namesOf(requirement)
  local names = {}
  for index, condition in ipairs(conditionsOf(requirement)) do names[index] = condition.claim end
  return names
end

-- This is how a page names the user, so an address need not be verified.
local function accountOf(claims)
  return textsOf(claims, "email")[1] or textsOf(claims, "preferred_username")[1] or textsOf(claims, "sub")[1]
end

return {
  accountOf = accountOf,
  conditionsOf = conditionsOf,
  hasAudience = hasAudience,
  namesOf = namesOf,
  passesAll = passesAll,
  textsOf = textsOf,
}
