// The gateway's part in probes: Knative's own, on every listener, and the controller's, on the probe listener.

import { MAX_HEADER_COUNT } from '../envoy/connections.ts';
import {
  CONNECTION_HEADER,
  DETAILS_STAMP_HEADER,
  formatted,
  mutation,
  PROBE_HASH_HEADER,
  RULE_STAMP_HEADER,
} from '../envoy/headers.ts';
import { HELPERS, luaFilter, luaModule } from '../envoy/lua/builder.ts';
import { byValue, compositeFilter, headerInput, runFilter } from '../envoy/matcher.ts';
import { asPlugin, plugin } from '../envoy/wire.ts';
import { HeaderMutationSchema } from '../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';

const SCRIPT = luaModule(new URL('probe-hash.lua', import.meta.url), { PROBE_HASH_HEADER });

/** Replaces `K-Network-Hash: override` by the route's hash, so that no route needs a twin for probes. */
export const PROBE_HASH_FILTER = asPlugin(
  compositeFilter(
    'portico.probe_hash',
    byValue(headerInput(PROBE_HASH_HEADER), { override: runFilter(luaFilter('hash', SCRIPT)) }),
  ),
);

export const STAMP_FILTER = plugin('portico.stamp', HeaderMutationSchema, {
  mutations: {
    requestMutations: [mutation(formatted('connection', `%REQ(${CONNECTION_HEADER})%`))],
    responseMutations: [
      mutation(formatted(RULE_STAMP_HEADER, '%ROUTE_NAME%'), true),
      mutation(formatted(DETAILS_STAMP_HEADER, '%RESPONSE_CODE_DETAILS%'), true),
    ],
  },
});

const TRIM_SCRIPT = luaModule(new URL('probe-trim.lua', import.meta.url), { PROBE_HASH_HEADER }, [HELPERS]);

/**
 * All probes share a connection, which one oversized header would break. So of a backend's answer only the status and
 * the hash come back. Long request headers have done their work once the route is chosen, and a backend is spared them.
 */
export const TRIM_FILTER = asPlugin(luaFilter('portico.trim', TRIM_SCRIPT));

/** A probe has room for all the headers that a rule within its limits can match, and for those that it appends. */
export const PROBE_HEADERS_KB = 2048;

export const PROBE_LIMITS = {
  maxRequestHeadersKb: PROBE_HEADERS_KB,
  commonHttpProtocolOptions: { maxHeadersCount: MAX_HEADER_COUNT },
  // A probe that Envoy finds malformed must not end the connection that the others use.
  http2ProtocolOptions: { overrideStreamErrorOnInvalidHttpMessage: true },
};
