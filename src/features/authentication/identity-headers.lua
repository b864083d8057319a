-- What the application and the log are told of the user.
-- luacheck: read globals METADATA
local claimsModule = require("claims")

local textsOf = claimsModule.textsOf

-- Common servers take 8 KiB in one header, and Node takes 16 KiB in all of them.
local MAX_GROUPS_BYTES, MAX_BYTES_WITH_TOKEN = 8000, 13000

local identity = {}

-- LuaJIT compiles a loop over bytes, but interprets a pattern, which takes many times as long over a token.
function identity.checkFor(class)
  local set = {}
  for code = 0, 255 do set[code] = string.char(code):find(class) ~= nil end
  return function(text, from)
    for index = from, #text do
      if not set[text:byte(index)] then return false end
    end
    return true
  end
end

local needsNoEncoding = identity.checkFor("[%w._:@/|+-]")

local function percentEncoded(byte)
  return string.format("%%%02X", byte:byte())
end

local function headerValue(texts)
  for index, text in ipairs(texts) do
    if not needsNoEncoding(text, 1) then
      texts[index] = text:gsub("[%c%%,\128-\255]", percentEncoded):gsub("^ ", "%%20"):gsub(" $", "%%20")
    end
  end
  return table.concat(texts, ",")
end

local function setUnlessEmpty(headers, name, value)
  if value ~= "" then headers:replace(name, value) end
end

local function groupsNamedIn(requirements, claims)
  local isNamed, named = {}, {}
  for _, requirement in ipairs(requirements) do
    for _, condition in ipairs(claimsModule.conditionsOf(requirement)) do
      for value in pairs(condition.claim == "groups" and condition.values or {}) do isNamed[value] = true end
    end
  end
  for _, group in ipairs(textsOf(claims, "groups")) do
    if isNamed[group] then table.insert(named, group) end
  end
  return named
end

-- This function returns the value of X-Portico-User.
function identity.log(metadata, claims)
  local user = headerValue(textsOf(claims, "sub"))
  metadata:set(METADATA, "user", user)
  return user
end

-- A server would refuse a request with too many groups. It then gets those that its policies name, and is told so.
function identity.tell(headers, metadata, claims, needsVerifiedEmail, requirements, forwardedToken)
  setUnlessEmpty(headers, "x-portico-user", identity.log(metadata, claims))
  setUnlessEmpty(headers, "x-portico-email", headerValue(textsOf(claims, "email", needsVerifiedEmail)))
  local groups = headerValue(textsOf(claims, "groups"))
  if groups == "" then return end
  local room = math.min(MAX_GROUPS_BYTES, MAX_BYTES_WITH_TOKEN - #(forwardedToken or ""))
  if #groups > room then
    groups = headerValue(groupsNamedIn(requirements, claims))
    headers:replace("x-portico-groups-truncated", "true")
  end
  if #groups <= MAX_GROUPS_BYTES then setUnlessEmpty(headers, "x-portico-groups", groups) end
end

return identity
