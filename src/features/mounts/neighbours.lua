-- This module finds out what else a host serves. mounts.ts says how.
-- luacheck: read globals CLUSTER LISTENER_HEADER MAX_LOOKUPS PREFIX_HEADER
local mounts = require("mounts")

local TIMEOUT_MS = 5000
-- No prefix has any other character, and some of the others would make the call invalid.
local PATH_CHARACTERS = "^[%w/._~-]*"
local MAX_PREFIX_BYTES = 4096

local function lookUp(handle, authority, path)
  local request = { [":method"] = "GET", [":authority"] = authority, [":path"] = path, [LISTENER_HEADER] = "local" }
  return handle:httpCall(CLUSTER, request, nil, { timeout_ms = TIMEOUT_MS, trace_sampled = false })
end

-- This function may yield, as the test below does. If the look-up fails, the root counts as served.
local function servesRoot(handle, authority)
  return lookUp(handle, authority, "/")[":status"] ~= "404"
end

-- The result is a test of paths, for one response. It may yield, which ends the life of any headers that the caller
-- has taken from the handle, and which no callback of `gsub` may do.
local function finder(handle, authority)
  local answers, lookups = {}, 0
  return function(target)
    local path = target:sub(1, MAX_PREFIX_BYTES):match(PATH_CHARACTERS)
    if answers[path] == nil and lookups < MAX_LOOKUPS then
      lookups = lookups + 1
      answers[path] = lookUp(handle, authority, path)[PREFIX_HEADER] or false
    end
    for _, prefix in pairs(answers) do
      if prefix and mounts.isUnder(prefix, target) then return true end
    end
    return false
  end
end

return { finder = finder, servesRoot = servesRoot }
