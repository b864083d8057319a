-- This module reads the text that requirements.ts writes. A requirement's `audiences` and a condition's `values` are
-- sets. Its `allows` is a list of allows, an allow is a list of entries, and an entry is a list of conditions.
-- luacheck: read globals REMEMBERED_BYTES
local DECODED = { ["%25"] = "%", ["%0A"] = "\n" }

local function append(list, item)
  table.insert(list, item)
  return item
end

local function parse(text)
  local requirements, requirement, allow, entry, joinsEntry = {}, nil, nil, nil, false

  local function addCondition(condition)
    allow = allow or append(requirement.allows, {})
    if not joinsEntry then entry = append(allow, {}) end
    table.insert(entry, condition)
    joinsEntry = false
  end

  for key, encoded in text:gmatch("([^ ]+) ([^\n]*)\n") do
    local value = encoded:gsub("%%%x%x", DECODED)
    if key == "provider" then
      requirement = append(requirements, { provider = value, publicPaths = {}, audiences = {}, allows = {} })
      allow = nil
    elseif key == "sign-in" then
      requirement.signIn = true
    elseif key == "verified-email" then
      requirement.needsVerifiedEmail = true
    elseif key == "public-path" then
      table.insert(requirement.publicPaths, value)
    elseif key == "audience" then
      requirement.audiences[value] = true
    elseif key == "claim" then
      addCondition({ claim = value, values = {} })
    elseif key == "value" then
      entry[#entry].values[value] = true
    elseif key == "email-domain" then
      addCondition({ emailDomain = value })
    elseif key == "anyone" then
      addCondition({ anyone = true })
    elseif key == "join" and value == "all" then
      joinsEntry = true
    elseif key == "join" and value == "allow" then
      allow = nil
    else
      error("a requirement has the unknown key " .. key)
    end
  end
  assert(#requirements > 0, "the route has no requirement")
  return requirements
end

local requirementsByText, rememberedBytes = {}, 0

-- This function returns the requirements in one field of a route's context. They are in "demands" by default, as on the
-- routes of earlier releases.
local function requirementsOf(context, field)
  local text = context:get(field or "demands")
  if field and not text then return {} end
  if not requirementsByText[text] then
    if rememberedBytes > REMEMBERED_BYTES then requirementsByText, rememberedBytes = {}, 0 end
    requirementsByText[text], rememberedBytes = parse(text), rememberedBytes + #text
  end
  return requirementsByText[text]
end

return { requirementsOf = requirementsOf }
