-- This script answers every request with the prefix of the mount that would have served it, if there is one. Its status
-- is 404 if no rule would have.
-- luacheck: read globals PREFIX_HEADER
local mounts = require("mounts")

local function onRequest(handle)
  -- Reading the metadata makes Envoy choose the route, so it comes first.
  local prefix = handle:metadata():get("prefix") or mounts.prefixOfRoute(handle)
  -- route-name.ts gives only the routes of rules a digest.
  local hasRule = handle:streamInfo():routeName():find("#", 1, true)
  handle:respond({ [":status"] = hasRule and "204" or "404", [PREFIX_HEADER] = prefix })
end

return { onRequest = onRequest }
