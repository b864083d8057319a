-- luacheck: read globals DEPTHS SHARD_COUNT SHARD_HEADER SHARD_PREFIX
local shardOf = require("shard-of")

local DOT, SLASH = 46, 47

local names = {}
for index = 0, SHARD_COUNT - 1 do names[index] = SHARD_PREFIX .. index end

local function shard(text, from, separator, words)
  return names[shardOf(text, from, separator, words, SHARD_COUNT)]
end

local function onRequest(handle)
  local headers = handle:headers()
  local host = headers:get(":authority")
  local depth = DEPTHS[host]
  if not depth then
    host = host:lower():match("^[^:]*")
    if host:byte(-1) == DOT then host = host:sub(1, -2) end
    depth = DEPTHS[host]
  end
  headers:replace(SHARD_HEADER, depth and shard(headers:get(":path") or "", 2, SLASH, depth) or shard(host, 1, DOT, 2))
end

return { onRequest = onRequest }
