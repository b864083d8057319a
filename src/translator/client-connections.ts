// What a client's connection may hold of a gateway, and for how long. docs/connections.md states these figures.
import { durationFromMs } from '@bufbuild/protobuf/wkt';
import { CLIENT_BUFFER_BYTES, http2Windows, MAX_HEADER_COUNT, singleHeaderKb } from '../envoy/flow-control.ts';
import { matching } from '../envoy/wire.ts';
import { SocketOption_SocketState as SocketState } from '../generated/envoy/config/core/v3/socket_option_pb.js';
import type { Settings } from '../settings/settings.ts';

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
      ...http2Windows(settings['http2-window-kb'] * 1024),
      // Envoy's default, 1,024, would be a hidden limit on a client that multiplexes.
      maxConcurrentStreams: 100_000,
      maxHeaderFieldSizeKb: singleHeaderKb(headersKb),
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
