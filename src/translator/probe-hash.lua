-- luacheck: read globals PROBE_HASH_HEADER

local function onRequest(handle)
  -- route-name.ts puts the hash into the name of a route.
  local hash = handle:streamInfo():routeName():match("#[^@]*@(%x+)")
  if hash then handle:headers():replace(PROBE_HASH_HEADER, hash) end
end

return { onRequest = onRequest }
