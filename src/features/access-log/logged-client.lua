-- luacheck: read globals METADATA
local addressOf = require("client-address").addressOf

local function onRequest(handle)
  handle:streamInfo():dynamicMetadata():set(METADATA, "client", addressOf(handle))
end

return { onRequest = onRequest }
