// Which HTTP a gateway speaks with backends and with the operator's servers, and within which limits.
import { HttpProtocolOptionsSchema } from '../generated/envoy/extensions/upstreams/http/v3/http_protocol_options_pb.js';
import { http2Windows, MAX_HEADER_COUNT, SERVER_WINDOW_BYTES, singleHeaderKb } from './flow-control.ts';
import { headerIs } from './match.ts';
import { pack } from './wire.ts';

/**
 * A backend may close a kept connection just as a request goes out on it. `reset` covers only attempts that got no
 * answer at all, and these methods have no effect.
 */
const RETRY_SAFE_METHODS_ONCE = {
  retryOn: 'reset',
  numRetries: 1,
  retriableRequestHeaders: ['GET', 'HEAD', 'OPTIONS'].map((method) => headerIs(':method', method)),
};

/** An application that relays another's response often sends a length beside its chunks. Clients ignore the length. */
const OVER_HTTP1 = { enableTrailers: true, allowChunkedLength: true };

const encodedOptions = new Map<string, ReturnType<typeof encodeOptions>>();

/** The value of a cluster's `typedExtensionProtocolOptions`. Thousands of clusters have the same, so it is encoded once. */
export function protocolOptions(http2: boolean, responseHeadersKb: number) {
  const key = `${http2} ${responseHeadersKb}`;
  const options = encodedOptions.get(key) ?? encodeOptions(http2, responseHeadersKb);
  encodedOptions.set(key, options);
  return options;
}

function encodeOptions(http2: boolean, responseHeadersKb: number) {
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
