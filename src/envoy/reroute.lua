-- luacheck: read globals SHARD_HEADER
local shardOf = require("shard-of")

local SLASH = 47

-- This function reads the metadata of a shared host's stub, which is gone once the request has another route.
local function hostOf(metadata)
  return { depth = metadata:get("depth"), shards = metadata:get("shards") }
end

-- This function gives the request another path, and has Envoy forget the route that it chose.
local function setPath(handle, host, path)
  local headers = handle:headers()
  headers:replace(":path", path)
  local shard = host.shards > 0 and headers:get(SHARD_HEADER)
  if shard then
    headers:replace(SHARD_HEADER, (shard:gsub("%d+$", shardOf(path, 2, SLASH, host.depth, host.shards))))
  end
  handle:clearRouteCache()
end

return { hostOf = hostOf, setPath = setPath }
