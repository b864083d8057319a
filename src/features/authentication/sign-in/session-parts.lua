-- luacheck: read globals CLAIMS_COOKIE PART
local helpers = require("helpers")
local ourCookies = require("cookies").ours

local function onRequest(handle)
  local headers = handle:headers()
  local cookies, values = { helpers.cookiesOf(headers) }, {}
  for _, pair in ipairs(ourCookies(cookies[1])) do
    local name, value = pair:match("^([^=]*)=(.*)")
    if name then values[name] = value end
  end
  local firstPart = CLAIMS_COOKIE .. PART .. 1
  for name in pairs(values) do
    if name:sub(-#firstPart) == firstPart then
      local whole, parts = name:sub(1, -#firstPart - 1) .. CLAIMS_COOKIE, {}
      while values[whole .. PART .. #parts + 1] do table.insert(parts, values[whole .. PART .. #parts + 1]) end
      table.insert(cookies, whole .. "=" .. table.concat(parts))
    end
  end
  helpers.setCookies(headers, cookies)
end

return { onRequest = onRequest }
