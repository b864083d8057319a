-- luacheck: read globals COOKIE_MARK
local helpers = require("helpers")
local credentials = require("credentials")

local function onRequest(handle)
  local headers = handle:headers()
  helpers.setCookies(headers, select(2, credentials.sortCookies(helpers.cookiesOf(headers))))
end

local function onResponse(handle)
  helpers.dropSetCookies(handle, function(line) return line:find(COOKIE_MARK, 1, true) end)
end

return { onRequest = onRequest, onResponse = onResponse }
