// The gateway's part in probes: Knative's own, on every listener, and the controller's, on the probe listener.
import { ExtensionWithMatcherSchema } from '../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import {
  CompositeSchema,
  ExecuteFilterActionSchema,
} from '../generated/envoy/extensions/filters/http/composite/v3/composite_pb.js';
import { HeaderMutationSchema } from '../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { LuaSchema } from '../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { MAX_HEADER_COUNT } from './flow-control.ts';
import {
  CONNECTION_HEADER,
  DETAILS_STAMP_HEADER,
  formatted,
  headerInput,
  mutation,
  PROBE_HASH_HEADER,
  RULE_STAMP_HEADER,
} from './headers.ts';
import { LUA_PROBE_HASH } from './route-name.ts';
import { extension, inlineText, plugin } from './wire.ts';

const HASH_FILTER = 'portico.probe_hash';

const SCRIPT = `
function envoy_on_request(handle)
  local hash = ${LUA_PROBE_HASH}
  if hash then handle:headers():replace("${PROBE_HASH_HEADER}", hash) end
end
`;

const SET_HASH = extension('run', ExecuteFilterActionSchema, {
  typedConfig: extension('hash', LuaSchema, {
    defaultSourceCode: inlineText(SCRIPT),
    clearRouteCache: false,
    sharedVmId: HASH_FILTER,
  }),
});

/** Replaces `K-Network-Hash: override` by the route's hash, so that no route needs a twin for probes. */
export const PROBE_HASH_FILTER = plugin(HASH_FILTER, ExtensionWithMatcherSchema, {
  extensionConfig: extension('composite', CompositeSchema, {}),
  xdsMatcher: {
    matcherType: {
      case: 'matcherTree',
      value: {
        input: headerInput(PROBE_HASH_HEADER),
        treeType: {
          case: 'exactMatchMap',
          value: { map: { override: { onMatch: { case: 'action', value: SET_HASH } } } },
        },
      },
    },
  },
});

export const STAMP_FILTER = plugin('portico.stamp', HeaderMutationSchema, {
  mutations: {
    requestMutations: [mutation(formatted('connection', `%REQ(${CONNECTION_HEADER})%`))],
    responseMutations: [
      mutation(formatted(RULE_STAMP_HEADER, '%ROUTE_NAME%'), true),
      mutation(formatted(DETAILS_STAMP_HEADER, '%RESPONSE_CODE_DETAILS%'), true),
    ],
  },
});

const TRIM_SCRIPT = `
local function keep(headers, wanted)
  local others = {}
  for name, value in pairs(headers) do
    if not wanted(name, value) then table.insert(others, name) end
  end
  for _, name in ipairs(others) do headers:remove(name) end
end

function envoy_on_request(handle)
  keep(handle:headers(), function(name, value) return name:find("^:") or #name + #value <= 256 end)
end

function envoy_on_response(handle)
  local headers = handle:headers()
  local hash = headers:get("${PROBE_HASH_HEADER}")
  keep(headers, function(name) return name == ":status" end)
  if hash then headers:add("${PROBE_HASH_HEADER}", hash:sub(1, 256)) end
  local trailers = handle:trailers()
  if trailers then keep(trailers, function() return false end) end
end
`;

/**
 * All probes share a connection, which one oversized header would break. So of a backend's answer only the status and
 * the hash come back. Long request headers have done their work once the route is chosen, and a backend is spared them.
 */
export const TRIM_FILTER = plugin('portico.trim', LuaSchema, {
  defaultSourceCode: inlineText(TRIM_SCRIPT),
  clearRouteCache: false,
});

/** A probe has room for all the headers that a rule within its limits can match, and for those that it appends. */
export const PROBE_HEADERS_KB = 2048;

export const PROBE_LIMITS = {
  maxRequestHeadersKb: PROBE_HEADERS_KB,
  commonHttpProtocolOptions: { maxHeadersCount: MAX_HEADER_COUNT },
  // A probe that Envoy finds malformed must not end the connection that the others use.
  http2ProtocolOptions: { overrideStreamErrorOnInvalidHttpMessage: true },
};
