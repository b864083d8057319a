-- A request without a cluster gets a redirect, a 404 or a 503 from the router.
-- luacheck: read globals CLUSTER_HEADER
local helpers = require("helpers")

local function onRequest(handle)
  local cluster = handle:headers():get(CLUSTER_HEADER)
  handle:headers():remove(CLUSTER_HEADER)
  if not cluster then helpers.skipUpload(handle) end
end

return { onRequest = onRequest }
