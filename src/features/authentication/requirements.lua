-- This module reads the text that requirements.ts writes. A requirement's `audiences` and a condition's `values` are
-- sets. Its `allows` is a list of allows, an allow is a list of entries, and an entry is a list of conditions.
-- luacheck: read globals REMEMBERED_SECONDS
local DECODED = { ["%25"] = "%", ["%0A"] = "\n" }

local function append(list, item)
  table.insert(list, item)
  return item
end

-- A large allow is parsed once, and kept for as long as some remembered requirement has it.
local allowsByDigest = setmetatable({}, { __mode = "v" })

local parse

local function allowOfHost(handle, digest)
  local allow = allowsByDigest[digest]
  if not allow then
    local text = assert(handle:virtualHost():metadata():get(digest), "the virtual host lacks an allow")
    allow = parse(handle, "provider any\n" .. text)[1].allows[1]
    allowsByDigest[digest] = allow
  end
  return allow
end

function parse(handle, text)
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
    elseif key == "verified-email" then
      requirement.needsVerifiedEmail = true
    elseif key == "public-path" then
      table.insert(requirement.publicPaths, value)
    elseif key == "audience" then
      requirement.audiences[value] = true
    elseif key == "allow" then
      table.insert(requirement.allows, allowOfHost(handle, value))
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
    elseif key ~= "sign-in" then
      -- The routes of 0.2.0 have that key, and meet this script during an upgrade.
      error("a requirement has the unknown key " .. key)
    end
  end
  assert(#requirements > 0, "the route has no requirement")
  return requirements
end

-- The requirements by their texts. All that are in use stay, however many they are. Only a text that is not among the
-- recent ones can add to the memory, so only then are those dropped that nothing has used for a period.
local recent, older, periodBegan = {}, {}, os.time()

local function remember(handle, text)
  local requirements = older[text] or parse(handle, text)
  if os.time() - periodBegan > REMEMBERED_SECONDS then recent, older, periodBegan = {}, recent, os.time() end
  recent[text] = requirements
  return requirements
end

-- This function returns the requirements in one field of a route's context. They are in "demands" by default, as on the
-- routes of earlier releases.
local function requirementsOf(handle, field)
  local text = handle:filterContext():get(field or "demands")
  if field and not text then return {} end
  return recent[text] or remember(handle, text)
end

return { requirementsOf = requirementsOf }
