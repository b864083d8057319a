-- luacheck: read globals COOKIE_MARK
local helpers = require("helpers")
local notes = require("notes")

local function onRequest(handle)
  local headers = handle:headers()
  helpers.setCookies(headers, select(2, notes.sortCookies(helpers.cookiesOf(headers))))
end

local function onResponse(handle)
  if not helpers.wasForwarded(handle:requestHeaders()) then return end
  local headers = handle:headers()
  local lines = helpers.valuesOf(headers, "set-cookie")
  headers:remove("set-cookie")
  for _, line in ipairs(lines) do
    if not line:find(COOKIE_MARK, 1, true) then headers:add("set-cookie", line) end
  end
end

return { onRequest = onRequest, onResponse = onResponse }
