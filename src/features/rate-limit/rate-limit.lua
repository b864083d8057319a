-- luacheck: read globals CLIENT_ADDRESS_HEADER TOKENS
local budgets = require("budgets")
local helpers = require("helpers")

local MILLISECOND, SECOND = 1000, 1000000

-- OpenID Connect allows a subject 255 characters. Cutting off a longer one bounds the time that a digest takes.
local function clientOf(headers)
  local user = headers:get("x-portico-user")
  if user and user ~= "" then return " user " .. user:sub(1, 255) end
  return " address " .. (headers:get(CLIENT_ADDRESS_HEADER) or ""):sub(1, 45)
end

local function budgetOf(handle, limit)
  return {
    key = limit.key .. (limit.by_client and clientOf(handle:headers()) or ""),
    namespace = limit.key:match("^[^/]*"),
    of_client = limit.by_client,
    requests = math.floor(TOKENS / limit.cost + 0.5),
    interval = math.floor(SECOND * limit.cost / limit.tokens_per_second + 0.5),
  }
end

local function refuse(handle, wait)
  local headers = { ["retry-after"] = tostring(math.ceil(wait / SECOND)) }
  -- Envoy would say UNAVAILABLE, which clients retry at once. This status is RESOURCE_EXHAUSTED.
  if (handle:headers():get("content-type") or ""):find("^application/grpc") then headers["grpc-status"] = "8" end
  helpers.answer(handle, "429", "rate_limited", headers)
end

local function longestWait(handle, limits, is_trial)
  local now, longest = handle:timestamp() * MILLISECOND, 0
  for _, limit in ipairs(limits) do
    longest = math.max(longest, budgets.charge(budgetOf(handle, limit), now, is_trial) or 0)
  end
  return longest
end

local function onRequest(handle)
  local limits = handle:filterContext():get("limits")
  -- A request that one limit refuses must take nothing from the others.
  local wait = #limits > 1 and longestWait(handle, limits, true) or 0
  if wait == 0 then wait = longestWait(handle, limits) end
  if wait > 0 then refuse(handle, wait) end
end

return { onRequest = onRequest }
