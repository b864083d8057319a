-- luacheck: read globals WITHHELD
local function onRequest(handle)
  local withheld = handle:streamInfo():dynamicMetadata():get(WITHHELD)
  if not withheld then return end
  local headers = handle:headers()
  -- An authorization server may have exchanged the caller's token for one that is meant for the application.
  if (headers:get("authorization") or ""):find(withheld.authorization, 1, true) then headers:remove("authorization") end
end

return { onRequest = onRequest }
