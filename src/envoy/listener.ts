// An edit inside a filter chain closes that chain's connections, and one elsewhere in a listener closes all of them;
// only the matcher and the set of chains change freely. So a chain is named for its Secret and its bytes never vary.
import type { MessageInitShape } from '@bufbuild/protobuf';
import type { FilterSchema } from '../generated/envoy/config/listener/v3/listener_components_pb.js';
import { ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import { ProxyProtocolSchema } from '../generated/envoy/extensions/filters/listener/proxy_protocol/v3/proxy_protocol_pb.js';
import { TlsInspectorSchema } from '../generated/envoy/extensions/filters/listener/tls_inspector/v3/tls_inspector_pb.js';
import type { Settings } from '../settings/settings.ts';
import { HANDSHAKE_TIMEOUT, SOCKET_LIMITS } from './client-connections.ts';
import type { GatewayConfig, Side } from './config.ts';
import { probeManager, trafficManager, trialManager } from './connection-manager.ts';
import { encode, type Resource, resourceOf } from './resources.ts';
import { chainMatcher, type ServerName, useChain } from './server-names.ts';
import { portsOf, settingsOn } from './sides.ts';
import { probeTls, serverTls } from './tls.ts';
import { tlsManager } from './tls-manager.ts';
import { TRIAL_TABLE } from './trial-table.ts';
import { plugin, socketAddress } from './wire.ts';

export const PROBE_LISTENER = 'probe';
export const TRIAL_LISTENER = 'trial';

export function listenerName(side: Side, scheme: 'http' | 'https'): string {
  return `${side}-${scheme}`;
}

function bound(name: string, port: number, addresses: readonly string[]) {
  // "::" takes IPv4 too, unless an IPv4 address has a socket of its own.
  const dualStack = addresses.length === 1 && addresses[0] === '::';
  const [address, ...others] = addresses.map((each) => socketAddress(each, port, dualStack));
  return {
    name,
    ...SOCKET_LIMITS,
    ...(address && { address }),
    additionalAddresses: others.map((each) => ({ address: each })),
  } satisfies MessageInitShape<typeof ListenerSchema>;
}

/** A listener that opens no socket. Envoy still wants an address that no other listener has. */
export function unbound(name: string, port: number) {
  return { name, address: socketAddress('192.0.2.1', port), bindToPort: false };
}

function proxyProtocol(side: Side, settings: Settings) {
  // Pods reach the cluster-local side directly. On the others, a header that is optional would be any client's to write.
  const config = { allowRequestsWithoutProxyProtocol: side === 'local' };
  return settings['enable-proxy-protocol']
    ? [plugin('envoy.filters.listener.proxy_protocol', ProxyProtocolSchema, config)]
    : [];
}

export function plainListener(side: Side, config: GatewayConfig): Uint8Array {
  const settings = settingsOn(side, config.settings);
  return encode(ListenerSchema, {
    ...bound(listenerName(side, 'http'), portsOf(side, config.ports).http, config.addresses),
    listenerFilters: proxyProtocol(side, settings),
    filterChains: [{ filters: [trafficManager(side, 'http', settings)] }],
  });
}

/** What a TLS listener is made from. */
export interface TlsListenerParts {
  readonly side: Side;
  readonly entries: readonly ServerName[];
  readonly defaultSecret: string | undefined;
  readonly config: GatewayConfig;
}

export function tlsListener(parts: TlsListenerParts): Uint8Array {
  const { side, config } = parts;
  return encode(ListenerSchema, {
    ...bound(listenerName(side, 'https'), portsOf(side, config.ports).https, config.addresses),
    ...tlsFields(parts, tlsManager(side, config.settings).reference),
  });
}

/**
 * A TLS listener that serves nobody, to learn whether a gateway would refuse these parts. Its default chain names a
 * secret that does not exist. That tries the settings even without entries, and it keeps the listener warming, so
 * that Envoy drops it at once and does not drain it. Its chains contain their manager, so that one answer covers both.
 */
export function trialListener(parts: TlsListenerParts): Resource {
  const manager = trafficManager(parts.side, 'https', settingsOn(parts.side, parts.config.settings));
  const fields = tlsFields({ ...parts, defaultSecret: 'no-such-secret' }, manager);
  return resourceOf(TRIAL_LISTENER, encode(ListenerSchema, { ...unbound(TRIAL_LISTENER, 2), ...fields }));
}

function tlsFields(
  { side, entries, defaultSecret, config }: TlsListenerParts,
  manager: MessageInitShape<typeof FilterSchema>,
) {
  const settings = settingsOn(side, config.settings);
  const secrets = new Set(entries.map(([, secret]) => secret));
  if (defaultSecret) secrets.add(defaultSecret);
  return {
    listenerFilters: [
      ...proxyProtocol(side, settings),
      plugin('envoy.filters.listener.tls_inspector', TlsInspectorSchema, {}),
    ],
    filterChains: [...secrets].sort().map((name) => ({
      name,
      filters: [manager],
      transportSocket: serverTls(name, settings['cipher-suites']),
      transportSocketConnectTimeout: HANDSHAKE_TIMEOUT,
    })),
    filterChainMatcher: chainMatcher(entries, defaultSecret),
  };
}

export function probeListener({ settings, ports, addresses }: GatewayConfig): Uint8Array {
  return encode(ListenerSchema, {
    ...bound(PROBE_LISTENER, ports.probe, addresses),
    filterChains: [
      {
        name: PROBE_LISTENER,
        filters: [probeManager(settings)],
        transportSocket: probeTls(),
        transportSocketConnectTimeout: HANDSHAKE_TIMEOUT,
      },
      { name: TRIAL_TABLE, filters: [trialManager(TRIAL_TABLE)] },
    ],
    filterChainMatcher: { onNoMatch: useChain(PROBE_LISTENER) },
  });
}
