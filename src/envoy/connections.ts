// Which HTTP a gateway speaks with clients and with servers, and what a connection may hold of it, and for how long.
// A transfer that one side does not read fills a buffer and a window, and then pauses the other side.
// docs/connections.md states these figures.
import { durationFromMs } from '@bufbuild/protobuf/wkt';
import { SocketOption_SocketState as SocketState } from '../generated/envoy/config/core/v3/socket_option_pb.js';
import { HttpProtocolOptionsSchema } from '../generated/envoy/extensions/upstreams/http/v3/http_protocol_options_pb.js';
import type { Settings } from '../settings/settings.ts';
import { headerIs } from './http.ts';
import { matching, type Packed, pack } from './wire.ts';

/** Envoy's default is 100, and HTTP/2 clients send each cookie as a header of its own. */
export const MAX_HEADER_COUNT = 1000;

const LARGEST_WINDOW_BYTES = 2 ** 31 - 1;

function http2Limits(streamWindowBytes: number, allHeadersKb: number) {
  return {
    // A stream's window is also the size of its buffer. A paused stream keeps its share of the connection's window, so
    // a small window for the connection would let a few paused streams stall all the others on it.
    initialStreamWindowSize: streamWindowBytes,
    initialConnectionWindowSize: LARGEST_WINDOW_BYTES,
    // HTTP/2 has its own limit on a single header. This raises it towards that on all headers, as far as Envoy allows.
    maxHeaderFieldSizeKb: Math.min(allHeadersKb, 256),
  };
}

// The connections of clients.

/** Under pressure the largest buffers are shed. A download that only waits for its network holds about this much. */
const CLIENT_BUFFER_BYTES = 64 * 1024;

/** A client has this long for the PROXY header and the TLS greeting, and again for the rest of the handshake. */
export const HANDSHAKE_TIMEOUT = durationFromMs(15_000);

const FLUSH_TIMEOUT_MS = 300_000;

/** Keep-alive probes go out only while nothing else waits to be sent. This option ends the other connections. */
const LINUX_TCP_USER_TIMEOUT = {
  description: 'TCP_USER_TIMEOUT',
  level: 6n,
  name: 18n,
  value: { case: 'intValue', value: 60_000n },
  state: SocketState.STATE_PREBIND,
} as const;

/** The fields of a listener that bound its connections. */
export const SOCKET_LIMITS = {
  perConnectionBufferLimitBytes: CLIENT_BUFFER_BYTES,
  listenerFiltersTimeout: HANDSHAKE_TIMEOUT,
  tcpKeepalive: { keepaliveTime: 30, keepaliveInterval: 10, keepaliveProbes: 3 },
  // A gateway runs on another system than Linux only under `dev`, on the same machine as this process.
  socketOptions: process.platform === 'linux' ? [LINUX_TCP_USER_TIMEOUT] : [],
};

/** The fields of a connection manager that say which HTTP it speaks with clients, and within which limits. */
export function clientProtocols(settings: Settings) {
  const upgrades = settings['upgrade-protocols'];
  const headersKb = settings['max-request-headers-kb'];
  // The authorization filter would wait for a body that the client sends only after the backend has agreed.
  const authorizesBodies = settings['extauthz-host'] !== undefined && settings['extauthz-max-request-body-bytes'] > 0;
  return {
    requestHeadersTimeout: durationFromMs(settings['request-headers-timeout']),
    streamIdleTimeout: durationFromMs(settings['stream-idle-timeout']),
    streamFlushTimeout: durationFromMs(settings['stream-idle-timeout'] || FLUSH_TIMEOUT_MS),
    maxRequestHeadersKb: headersKb,
    commonHttpProtocolOptions: { maxHeadersCount: MAX_HEADER_COUNT },
    proxy100Continue: !authorizesBodies,
    upgradeConfigs: upgrades.map((upgradeType) => ({ upgradeType })),
    httpProtocolOptions: {
      acceptHttp10: true,
      // No rule can name this host, so only a rule without hosts answers a request that names none.
      defaultHostForHttp10: 'no_host.invalid',
      enableTrailers: true,
      // Envoy would refuse the methods that it does not know, such as WebDAV's VERSION-CONTROL.
      allowCustomMethods: true,
      ignoreHttp11Upgrade: [anyProtocolBut(upgrades)],
    },
    http2ProtocolOptions: {
      ...http2Limits(settings['http2-window-kb'] * 1024, headersKb),
      // Envoy's default, 1,024, would be a hidden limit on a client that multiplexes.
      maxConcurrentStreams: 100_000,
      // Pings find a client that has vanished behind a TCP load balancer, which answers TCP's own probes.
      connectionKeepalive: { interval: durationFromMs(30_000), timeout: durationFromMs(60_000) },
    },
  };
}

// A server may ignore an offer to upgrade, but Envoy answers 403 unless it is told to ignore that very protocol. Its
// matchers cannot negate. So "any other protocol" is spelt out.

/**
 * Matches every name but these, which are in lower case. Each alternative covers the names that follow a listed one up
 * to some point, and then end or depart from it. For `ws` they are `([^w].*)?`, `w([^s].*)?` and `ws.+`.
 */
function anyProtocolBut(names: readonly string[]) {
  const beginnings = new Set(['', ...names.flatMap((name) => [...name].map((_, index) => name.slice(0, index + 1)))]);
  const alternatives = [...beginnings].map((beginning) => {
    const next = names.filter((name) => name.startsWith(beginning)).map((name) => name.charAt(beginning.length));
    const departure = next.some(Boolean) ? `[^${escaped(next.join(''))}].*` : '.+';
    return escaped(beginning) + (names.includes(beginning) ? departure : `(${departure})?`);
  });
  return matching(`(?i)${alternatives.join('|')}`);
}

function escaped(text: string): string {
  return text.replace(/\W/g, '\\$&');
}

// The connections to backends and to the operator's servers.

/**
 * A worker also reads at most this much from one server before it turns to the next, so this bounds what it
 * compresses or encodes at a time.
 */
const SERVER_BUFFER_BYTES = 64 * 1024;
/** A server is near, so a smaller window than a client's is fast enough. */
const SERVER_WINDOW_BYTES = 256 * 1024;

/** Envoy allows 1,024 of each by default, and 3 retries. Queueing and shedding are Knative's own business. */
const UNLIMITED = 1_000_000_000;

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

/**
 * A client that cancels its request cancels the call for it too. An HTTP/2 server ends a connection with all its calls
 * once too many were cancelled: Envoy from 250, and nghttp2 from 1,000. So a shared connection never carries that many.
 */
const CALLS_PER_SHARED_CONNECTION = 200;

interface Server {
  readonly http2: boolean;
  readonly responseHeadersKb: number;
  /** Whether it is called for the requests of all tenants. */
  readonly shared?: boolean;
}

/** Thousands of clusters have the same options, so they are encoded once. */
const encodedOptions = new Map<string, Packed>();

/** The fields of a cluster that say which HTTP it speaks, and within which limits. */
export function serverLimits(server: Server) {
  const key = `${server.http2} ${server.responseHeadersKb} ${server.shared}`;
  const options = encodedOptions.get(key) ?? protocolOptions(server);
  encodedOptions.set(key, options);
  return {
    connectTimeout: { seconds: 5n },
    circuitBreakers: {
      thresholds: [
        { maxConnections: UNLIMITED, maxPendingRequests: UNLIMITED, maxRequests: UNLIMITED, maxRetries: UNLIMITED },
      ],
    },
    perConnectionBufferLimitBytes: SERVER_BUFFER_BYTES,
    typedExtensionProtocolOptions: { [HttpProtocolOptionsSchema.typeName]: options },
  };
}

function protocolOptions({ http2, responseHeadersKb, shared }: Server): Packed {
  const protocolConfig = http2
    ? ({ case: 'http2ProtocolOptions', value: http2Limits(SERVER_WINDOW_BYTES, responseHeadersKb) } as const)
    : ({ case: 'httpProtocolOptions', value: OVER_HTTP1 } as const);
  return pack(HttpProtocolOptionsSchema, {
    commonHttpProtocolOptions: {
      maxHeadersCount: MAX_HEADER_COUNT,
      maxResponseHeadersKb: responseHeadersKb,
      ...(shared && http2 && { maxRequestsPerConnection: CALLS_PER_SHARED_CONNECTION }),
    },
    upstreamProtocolOptions: { case: 'explicitHttpConfig', value: { protocolConfig } },
    retryPolicy: RETRY_SAFE_METHODS_ONCE,
  });
}
