-- luacheck: read globals BUDGETS BUDGET_HEADERS CLIENT_ADDRESS_HEADER
local helpers = require("helpers")

local CALL_TIMEOUT_MS = 10000

-- OpenID Connect allows a subject 255 characters. Cutting off a longer one bounds the memory that a budget takes.
local function clientOf(headers)
  local user = headers:get("x-portico-user")
  if user and user ~= "" then return " user " .. user:sub(1, 255) end
  return " address " .. (headers:get(CLIENT_ADDRESS_HEADER) or ""):sub(1, 45)
end

local function charge(handle, limit)
  local request = {
    [":method"] = "POST",
    [":path"] = "/",
    [":authority"] = BUDGETS,
    [BUDGET_HEADERS.kind] = limit.kind,
    [BUDGET_HEADERS.key] = limit.key .. (limit.by_client and clientOf(handle:headers()) or ""),
    [BUDGET_HEADERS.cost] = tostring(limit.cost),
  }
  return handle:httpCall(BUDGETS, request, "", CALL_TIMEOUT_MS)
end

local function refuse(handle, limit, answer)
  local missing = limit.cost - (tonumber(answer["x-ratelimit-remaining"]) or 0)
  local seconds = math.max(1, math.ceil(missing / limit.tokens_per_second))
  local headers = { [":status"] = "429", ["retry-after"] = tostring(seconds) }
  -- Envoy would say UNAVAILABLE, which clients retry at once. This status is RESOURCE_EXHAUSTED.
  if (handle:headers():get("content-type") or ""):find("^application/grpc") then headers["grpc-status"] = "8" end
  helpers.logRefusal(handle, "rate_limited")
  handle:respond(headers, "")
end

local function onRequest(handle)
  for _, limit in ipairs(handle:filterContext():get("limits")) do
    local answer = charge(handle, limit)
    if answer[":status"] == "429" then return refuse(handle, limit, answer) end
    -- A limit that cannot be enforced closes its Service.
    if answer[":status"] ~= "204" then return handle:respond({ [":status"] = "503" }, "") end
  end
end

return { onRequest = onRequest }
