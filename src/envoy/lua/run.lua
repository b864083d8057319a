-- Envoy lets a request go on when its script raises an error. These entry points count the error, and refuse.
-- luacheck: read globals METADATA SCRIPT
-- luacheck: globals envoy_on_request envoy_on_response

local function refuseRequest(handle)
  handle:respond({ [":status"] = "503" }, "")
end

local function clear(headers)
  local names = {}
  for name in pairs(headers) do table.insert(names, name) end
  for _, name in ipairs(names) do headers:remove(name) end
end

-- A script cannot answer in the place of a response, so this function empties the response.
local function refuseResponse(handle)
  local headers = handle:headers()
  clear(headers)
  headers:add(":status", "503")
  for chunk in handle:bodyChunks() do chunk:setBytes("") end
  clear(handle:trailers() or {})
end

local function guarded(run, refuse)
  return run and function(handle)
    local succeeded, message = pcall(run, handle)
    if succeeded then return end
    -- Under the name of Envoy's own counter, "errors", this would be a duplicate series, which Prometheus drops.
    handle:stats():counter("script_errors"):inc()
    handle:logErr(tostring(message))
    handle:streamInfo():dynamicMetadata():set(METADATA, "refusal", "internal_error")
    refuse(handle)
  end
end

local script = require(SCRIPT)
envoy_on_request = guarded(script.onRequest, refuseRequest)
envoy_on_response = guarded(script.onResponse, refuseResponse)
