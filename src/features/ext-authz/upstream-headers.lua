-- luacheck: read globals DROPPED EXCHANGED PATTERNS
local covers = require("name-patterns").covers

local function onRequest(handle)
  local headers, forged = handle:headers(), {}
  for name in pairs(headers) do
    if covers(PATTERNS, (name:gsub("[_.]", "-"))) then forged[name] = true end
  end
  for name in pairs(forged) do
    if EXCHANGED[name] then handle:streamInfo():dynamicMetadata():set(DROPPED, name, headers:get(name)) end
    headers:remove(name)
  end
end

return { onRequest = onRequest }
