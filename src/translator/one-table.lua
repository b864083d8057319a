-- luacheck: read globals ONE_TABLE SHARD_HEADER

local function onRequest(handle)
  handle:headers():replace(SHARD_HEADER, ONE_TABLE)
end

return { onRequest = onRequest }
