-- luacheck: read globals PROBE_HASH_HEADER
local removeWhere = require("helpers").removeWhere

local function onRequest(handle)
  removeWhere(handle:headers(), function(name, value) return not name:find("^:") and #name + #value > 256 end)
end

local function onResponse(handle)
  local headers = handle:headers()
  local hash = headers:get(PROBE_HASH_HEADER)
  removeWhere(headers, function(name) return name ~= ":status" end)
  if hash then headers:add(PROBE_HASH_HEADER, hash:sub(1, 256)) end
  local trailers = handle:trailers()
  if trailers then removeWhere(trailers, function() return true end) end
end

return { onRequest = onRequest, onResponse = onResponse }
