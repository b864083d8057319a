-- This module reads the text that demands.ts writes. A demand's `audiences` and a condition's `values` are sets.
-- Its `allows` is a list of allows, an allow is a list of entries, and an entry is a list of conditions.
-- luacheck: read globals REMEMBERED_BYTES
local DECODED = { ["%25"] = "%", ["%0A"] = "\n" }

local function append(list, item)
  table.insert(list, item)
  return item
end

local function parse(text)
  local demands, demand, allow, entry, joinsEntry = {}, nil, nil, nil, false

  local function addCondition(condition)
    allow = allow or append(demand.allows, {})
    if not joinsEntry then entry = append(allow, {}) end
    table.insert(entry, condition)
    joinsEntry = false
  end

  for key, encoded in text:gmatch("([^ ]+) ([^\n]*)\n") do
    local value = encoded:gsub("%%%x%x", DECODED)
    if key == "provider" then
      demand, allow = append(demands, { provider = value, publicPaths = {}, audiences = {}, allows = {} }), nil
    elseif key == "sign-in" then
      demand.signIn = true
    elseif key == "verified-email" then
      demand.needsVerifiedEmail = true
    elseif key == "public-path" then
      table.insert(demand.publicPaths, value)
    elseif key == "audience" then
      demand.audiences[value] = true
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
      error("a demand has the unknown key " .. key)
    end
  end
  assert(#demands > 0, "the route has no demand")
  return demands
end

local demandsByText, rememberedBytes = {}, 0

-- This function returns the demands in one field of a route's context, which is "demands" unless another is named.
local function demandsOf(context, field)
  local text = context:get(field or "demands")
  if field and not text then return {} end
  if not demandsByText[text] then
    if rememberedBytes > REMEMBERED_BYTES then demandsByText, rememberedBytes = {}, 0 end
    demandsByText[text], rememberedBytes = parse(text), rememberedBytes + #text
  end
  return demandsByText[text]
end

return { demandsOf = demandsOf }
