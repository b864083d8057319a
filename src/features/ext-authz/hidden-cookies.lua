-- luacheck: read globals PATTERNS
local covers = require("name-patterns").covers
local helpers = require("helpers")

-- A browser stores "=name=value" as a cookie without a name, and sends it back as "name=value".
local function isHidden(cookie)
  return covers(PATTERNS, cookie:match("^[=%s]*([^=;%s]*)"):lower())
end

local function onRequest(handle)
  local headers, kept, found = handle:headers(), {}, false
  for cookie in helpers.cookiesOf(headers):gmatch("[^;%s][^;]*") do
    if isHidden(cookie) then found = true else table.insert(kept, cookie) end
  end
  if found then helpers.setCookies(headers, kept) end
end

-- The cookies of the server's approval are added after this function has run.
local function onResponse(handle)
  helpers.dropSetCookies(handle, isHidden)
end

return { onRequest = onRequest, onResponse = onResponse }
