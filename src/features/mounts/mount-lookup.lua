-- This script answers every request with the prefix of the mount that would have served it, if there is one.
-- luacheck: read globals PREFIX_HEADER
local mounts = require("mounts")

local function onRequest(handle)
  -- Reading the metadata makes Envoy choose the route, so it comes first.
  local prefix = handle:metadata():get("prefix") or mounts.prefixOfRoute(handle)
  handle:respond({ [":status"] = "204", [PREFIX_HEADER] = prefix })
end

return { onRequest = onRequest }
