// Envoy's own CORS filter sends no Vary, and lets an application's headers allow an origin that the policy does not.
import type { JsonObject } from '@bufbuild/protobuf';
import { firstOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { policyScript } from './policy-script.ts';

const SCRIPT = `
local function is_preflight(request)
  return request:get(":method") == "OPTIONS" and request:get("origin") and request:get("access-control-request-method")
end

-- A wildcard's head is a scheme, and its tail is a domain with a port. One or more labels must lie between them.
local function fits(origin, wildcard)
  local head, tail = wildcard.head, wildcard.tail
  if origin:sub(1, #head) ~= head or origin:sub(-#tail) ~= tail then return false end
  return origin:sub(#head + 1, -#tail - 1):find("^[%w_-][%w._-]*$") ~= nil
end

-- This function returns the value for Access-Control-Allow-Origin, or nil if the origin is not allowed.
local function allowed_origin(cors, origin)
  if cors.origins["*"] then return "*" end
  if not origin or cors.origins[origin] then return origin end
  for _, wildcard in ipairs(cors.wildcards) do
    if fits(origin, wildcard) then return origin end
  end
end

local function remove_cors_headers(headers)
  local names = {}
  for name in pairs(headers) do
    if name:find("^access%-control%-") then table.insert(names, name) end
  end
  for _, name in ipairs(names) do headers:remove(name) end
end

local function add_to_vary(headers, name)
  local vary = headers:get("vary")
  if not vary then return headers:add("vary", name) end
  for item in vary:lower():gmatch("[^,%s]+") do
    if item == "*" or item == name:lower() then return end
  end
  headers:replace("vary", vary .. ", " .. name)
end

local function add_unless_empty(headers, name, value)
  if value and value ~= "" then headers:add(name, value) end
end

-- Browsers take a "*" for a name once credentials are sent, and never let it cover Authorization. So what the
-- preflight asks for is repeated.
local function granted(allowed, asked)
  if allowed == "*" then return asked end
  return allowed
end

local function answer_preflight(cors, request, headers)
  add_unless_empty(headers, "access-control-allow-methods", granted(cors.methods, request:get("access-control-request-method")))
  add_unless_empty(headers, "access-control-allow-headers", granted(cors.headers, request:get("access-control-request-headers")))
  add_unless_empty(headers, "access-control-max-age", cors.max_age)
  add_to_vary(headers, "Access-Control-Request-Method")
  add_to_vary(headers, "Access-Control-Request-Headers")
end

-- A page needs these to act on a refusal.
local EXPOSED_BY_STATUS = { ["401"] = "www-authenticate", ["429"] = "retry-after" }

local function expose_headers(cors, headers)
  local names = {}
  if cors.expose ~= "" then names[1] = cors.expose end
  names[#names + 1] = EXPOSED_BY_STATUS[headers:get(":status")]
  add_unless_empty(headers, "access-control-expose-headers", table.concat(names, ", "))
end

-- The answer passes envoy_on_response like any other, and gets its headers there.
function envoy_on_request(handle)
  if is_preflight(handle:headers()) then handle:respond({ [":status"] = "204" }, "") end
end

function envoy_on_response(handle)
  local cors, request, headers = handle:filterContext():get("cors"), handle:requestHeaders(), handle:headers()
  remove_cors_headers(headers)
  add_to_vary(headers, "Origin")
  local origin = allowed_origin(cors, request:get("origin"))
  if not origin then return end
  headers:add("access-control-allow-origin", origin)
  if cors.credentials then headers:add("access-control-allow-credentials", "true") end
  if is_preflight(request) then answer_preflight(cors, request, headers) else expose_headers(cors, headers) end
end
`;

/** Every gRPC-Web client sends the first of these and reads the second, so a policy need not list them. */
const GRPC_WEB_REQUEST_HEADERS = ['content-type', 'grpc-timeout', 'x-grpc-web', 'x-user-agent'];
const GRPC_WEB_RESPONSE_HEADERS = ['grpc-message', 'grpc-status', 'grpc-status-details-bin'];

/** Routes that redirect answer preflights too, since a browser follows no redirect of a preflight. */
export const CORS = policyScript('portico.cors', SCRIPT, contextOf);

function contextOf(rule: Rule): JsonObject | undefined {
  const cors = firstOf(rule, 'cors');
  if (!cors) return undefined;
  const grpcWeb = firstOf(rule, 'grpcWeb');
  const isWildcard = (origin: string) => origin.includes('*.');
  const wildcards = cors.allowOrigins.filter(isWildcard).map((origin) => {
    const [head = '', tail = ''] = origin.split('*');
    return { head, tail };
  });
  return {
    cors: {
      origins: Object.fromEntries(cors.allowOrigins.filter((each) => !isWildcard(each)).map((each) => [each, true])),
      wildcards,
      methods: headerValue(cors.allowMethods),
      headers: headerValue([...cors.allowHeaders, ...(grpcWeb ? GRPC_WEB_REQUEST_HEADERS : [])]),
      expose: headerValue([...cors.exposeHeaders, ...(grpcWeb ? GRPC_WEB_RESPONSE_HEADERS : [])]),
      credentials: cors.allowCredentials,
      max_age: cors.maxAgeMs === undefined ? '' : String(Math.ceil(cors.maxAgeMs / 1000)),
    },
  };
}

function headerValue(items: readonly string[]): string {
  return items.includes('*') ? '*' : [...new Set(items)].join(', ');
}
