-- Envoy lets a request go on when its script raises an error. These entry points count the error, and refuse.
-- A script that means to refuse from deep inside its work raises `{ status = STATUS, refusal = REASON }`.
-- luacheck: read globals METADATA SCRIPT
-- luacheck: globals envoy_on_request envoy_on_response

local function refuseRequest(handle, status)
  handle:respond({ [":status"] = status }, "")
end

local function clear(headers)
  local names = {}
  for name in pairs(headers) do table.insert(names, name) end
  for _, name in ipairs(names) do headers:remove(name) end
end

-- A script cannot answer in the place of a response, so this function empties the response.
local function refuseResponse(handle, status)
  local headers = handle:headers()
  clear(headers)
  headers:add(":status", status)
  for chunk in handle:bodyChunks() do chunk:setBytes("") end
  clear(handle:trailers() or {})
end

local function guarded(run, refuse)
  return run and function(handle)
    local succeeded, raised = pcall(run, handle)
    if succeeded then return end
    if type(raised) ~= "table" then
      -- Under the name of Envoy's own counter, "errors", this would be a duplicate series, which Prometheus drops.
      handle:stats():counter("script_errors"):inc()
      handle:logErr(tostring(raised))
      raised = { status = "503", refusal = "internal_error" }
    end
    handle:streamInfo():dynamicMetadata():set(METADATA, "refusal", raised.refusal)
    refuse(handle, raised.status)
  end
end

local script = require(SCRIPT)
envoy_on_request = guarded(script.onRequest, refuseRequest)
envoy_on_response = guarded(script.onResponse, refuseResponse)
