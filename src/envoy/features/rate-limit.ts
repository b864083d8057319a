// A request is charged to each of its Service's budgets by a call to the gateway's own listener in budgets.ts.
import { hash } from 'node:crypto';
import type { JsonObject } from '@bufbuild/protobuf';
import { allOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { BUDGET_HEADERS, BUDGETS, chargeFor } from '../budgets.ts';
import { CLIENT_ADDRESS_HEADER, METADATA } from '../headers.ts';
import { policyScript } from './policy-script.ts';

const CALL_TIMEOUT_MS = 10_000;

const SCRIPT = `
-- OpenID Connect allows a subject 255 characters. Cutting off a longer one bounds the memory that a budget takes.
local function client_of(headers)
  local user = headers:get("x-portico-user")
  if user and user ~= "" then return " user " .. user:sub(1, 255) end
  return " address " .. (headers:get("${CLIENT_ADDRESS_HEADER}") or ""):sub(1, 45)
end

local function charge(handle, limit)
  local request = {
    [":method"] = "POST",
    [":path"] = "/",
    [":authority"] = "${BUDGETS}",
    ["${BUDGET_HEADERS.kind}"] = limit.kind,
    ["${BUDGET_HEADERS.key}"] = limit.key .. (limit.by_client and client_of(handle:headers()) or ""),
    ["${BUDGET_HEADERS.cost}"] = tostring(limit.cost),
  }
  return handle:httpCall("${BUDGETS}", request, "", ${CALL_TIMEOUT_MS})
end

local function refuse(handle, limit, answer)
  local missing = limit.cost - (tonumber(answer["x-ratelimit-remaining"]) or 0)
  local seconds = math.max(1, math.ceil(missing / limit.tokens_per_second))
  local headers = { [":status"] = "429", ["retry-after"] = tostring(seconds) }
  -- Envoy would say UNAVAILABLE, which clients retry at once. This status is RESOURCE_EXHAUSTED.
  if (handle:headers():get("content-type") or ""):find("^application/grpc") then headers["grpc-status"] = "8" end
  handle:streamInfo():dynamicMetadata():set("${METADATA}", "refusal", "rate_limited")
  handle:respond(headers, "")
end

function envoy_on_request(handle)
  for _, limit in ipairs(handle:filterContext():get("limits")) do
    local answer = charge(handle, limit)
    if answer[":status"] == "429" then return refuse(handle, limit, answer) end
    -- A limit that cannot be enforced closes its Service.
    if answer[":status"] ~= "204" then return handle:respond({ [":status"] = "503" }, "") end
  end
end
`;

export const RATE_LIMIT = policyScript('portico.rate_limit', SCRIPT, contextOf);

function contextOf(rule: Rule, kind: 'forward' | 'redirect'): JsonObject | undefined {
  const all = allOf(rule, 'rateLimit');
  if (kind === 'redirect' || all.length === 0) return undefined;
  // A client's own budget is charged first, so that a client who has used it up takes nothing from the others.
  const inOrder = [...all.filter(({ by }) => by === 'client'), ...all.filter(({ by }) => by === 'service')];
  const { namespace, name, budgetHolder = name } = rule.service;
  const limits = inOrder.map((limit) => {
    const { requests, periodMs, by } = limit;
    const { kind, cost, tokensPerSecond } = chargeFor(limit);
    const key = hash('sha256', `${namespace}/${budgetHolder} ${requests} ${periodMs} ${by}`, 'base64url');
    return { key: key.slice(0, 20), kind, cost, tokens_per_second: tokensPerSecond, by_client: by === 'client' };
  });
  // Two policies with the very same limit have one budget, which a request must not be charged to twice.
  return { limits: [...new Map(limits.map((limit) => [limit.key, limit])).values()] };
}
