-- luacheck: read globals COOKIE_MARK RENEWED
local helpers = require("helpers")
local cookies = require("cookies")

local function onRequest(handle)
  local headers = handle:headers()
  helpers.setCookies(headers, cookies.ofApplication(helpers.cookiesOf(headers)))
end

local function onResponse(handle)
  helpers.dropSetCookies(handle, function(line) return line:find(COOKIE_MARK, 1, true) end)
  local renewed = handle:streamInfo():dynamicMetadata():get(RENEWED)
  if not renewed then return end
  local headers = handle:headers()
  for _, line in ipairs(renewed.cookies) do headers:add("set-cookie", line) end
  -- No cache may keep a session, and some go by these headers before Cache-Control.
  headers:replace("cache-control", "no-store")
  helpers.removeWhere(headers, function(name) return name:find("%-cache%-control$") or name == "surrogate-control" end)
end

return { onRequest = onRequest, onResponse = onResponse }
