-- What several scripts do with headers and cookies.
-- luacheck: read globals METADATA SCHEME_HEADER
local helpers = {}

function helpers.valuesOf(headers, name)
  local values = {}
  for index = 1, headers:getNumValues(name) do values[index] = headers:getAtIndex(name, index - 1) end
  return values
end

function helpers.replaceAll(headers, name, values)
  headers:remove(name)
  for _, value in ipairs(values) do headers:add(name, value) end
end

-- Envoy lets nobody change headers while a loop over them is unfinished, not even run.lua after an error in that loop.
-- So this function ends its loop before it asks `isUnwanted(name, value)`.
function helpers.removeWhere(headers, isUnwanted)
  local all = {}
  for name, value in pairs(headers) do
    all[#all + 1] = name
    all[#all + 1] = value
  end
  for index = 1, #all, 2 do
    if isUnwanted(all[index], all[index + 1]) then headers:remove(all[index]) end
  end
end

-- An HTTP/1 client may send several Cookie headers, which Envoy would join with commas.
function helpers.cookiesOf(headers)
  local values = helpers.valuesOf(headers, "cookie")
  return #values == 1 and values[1] or table.concat(values, "; ")
end

function helpers.setCookies(headers, cookies)
  headers:remove("cookie")
  if #cookies > 0 then headers:add("cookie", table.concat(cookies, "; ")) end
end

function helpers.percentDecoded(text)
  return (text:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

function helpers.originOf(headers)
  return headers:get(SCHEME_HEADER) .. "://" .. headers:get(":authority")
end

function helpers.isPreflight(headers)
  return headers:get(":method") == "OPTIONS" and headers:get("origin") and headers:get("access-control-request-method")
end

-- A request that still has its private headers was never forwarded, so its response is no application's.
function helpers.wasForwarded(request)
  return not request:get(SCHEME_HEADER)
end

-- This function keeps an application from setting the cookies for which `isUnwanted(line)` holds.
function helpers.dropSetCookies(handle, isUnwanted)
  local headers = handle:headers()
  local lines = helpers.valuesOf(headers, "set-cookie")
  if #lines == 0 or not helpers.wasForwarded(handle:requestHeaders()) then return end
  headers:remove("set-cookie")
  for _, line in ipairs(lines) do
    if not isUnwanted(line) then headers:add("set-cookie", line) end
  end
end

-- The reason goes to the access log.
function helpers.logRefusal(handle, reason)
  handle:streamInfo():dynamicMetadata():set(METADATA, "refusal", reason)
end

-- This function reads to the end of an upload that the gateway is going to answer itself, as early-answers.ts explains.
-- One that is passing may have filled a buffer and paused its client, so its end would never come.
function helpers.skipUpload(handle)
  local metadata = handle:streamInfo():dynamicMetadata()
  if (metadata:get(METADATA) or {}).upload ~= "unread" then return end
  metadata:set(METADATA, "upload", "unwanted")
  handle:body()
end

-- This function ends the script. local-replies.ts gives a refusal its body.
function helpers.answer(handle, status, reason, headers, body)
  if reason then helpers.logRefusal(handle, reason) end
  headers = headers or {}
  headers[":status"], headers["cache-control"] = status, "no-store"
  helpers.skipUpload(handle)
  handle:respond(headers, body)
end

return helpers
