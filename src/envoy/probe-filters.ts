// The gateway's part in probes: Knative's own, on every listener, and the controller's, on the probe listener.
import { ExtensionWithMatcherSchema } from '../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import {
  CompositeSchema,
  ExecuteFilterActionSchema,
} from '../generated/envoy/extensions/filters/http/composite/v3/composite_pb.js';
import { HeaderMutationSchema } from '../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { LuaSchema } from '../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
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
