// Which HTTP a gateway speaks with backends and with the operator's servers, and within which limits.
import { HttpProtocolOptionsSchema } from '../generated/envoy/extensions/upstreams/http/v3/http_protocol_options_pb.js';
import { http2Windows, MAX_HEADER_COUNT, SERVER_WINDOW_BYTES, singleHeaderKb } from './flow-control.ts';
import { matching, pack } from './wire.ts';

/**
 * A backend may close a kept connection just as a request goes out on it. `reset` covers only attempts that got no
 * answer at all, and these methods have no effect.
 */
const RETRY_SAFE_METHODS_ONCE = {
  retryOn: 'reset',
  numRetries: 1,
  retriableRequestHeaders: [
    { name: ':method', headerMatchSpecifier: { case: 'stringMatch', value: matching('GET|HEAD|OPTIONS') } } as const,
  ],
};

/** An application that relays another's response often sends a length beside its chunks. Clients ignore the length. */
const OVER_HTTP1 = { enableTrailers: true, allowChunkedLength: true };

/** The value of a cluster's `typedExtensionProtocolOptions`. */
export function protocolOptions(http2: boolean, responseHeadersKb: number) {
  const overHttp2 = {
    ...http2Windows(SERVER_WINDOW_BYTES),
    maxHeaderFieldSizeKb: singleHeaderKb(responseHeadersKb),
  };
  const protocolConfig = http2
    ? ({ case: 'http2ProtocolOptions', value: overHttp2 } as const)
    : ({ case: 'httpProtocolOptions', value: OVER_HTTP1 } as const);
  return {
    [HttpProtocolOptionsSchema.typeName]: pack(HttpProtocolOptionsSchema, {
      commonHttpProtocolOptions: { maxHeadersCount: MAX_HEADER_COUNT, maxResponseHeadersKb: responseHeadersKb },
      upstreamProtocolOptions: { case: 'explicitHttpConfig', value: { protocolConfig } },
      retryPolicy: RETRY_SAFE_METHODS_ONCE,
    }),
  };
}
