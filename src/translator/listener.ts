// An edit inside a filter chain closes that chain's connections, and one elsewhere in a listener closes all of them;
// only the matcher and the set of chains change freely. So a chain is named for its Secret and its bytes never vary.
import { fromBinary, type MessageInitShape } from '@bufbuild/protobuf';
import { type GatewayConfig, type ListenerGroup, portsOf, settingsOn } from '../envoy/config.ts';
import { HANDSHAKE_TIMEOUT, SOCKET_LIMITS } from '../envoy/connections.ts';
import { connectionManager, router, unbound } from '../envoy/http.ts';
import { encode, type Resource, resourceOf } from '../envoy/resources.ts';
import { probeTls, serverTls, startupTls } from '../envoy/tls.ts';
import { plugin, socketAddress } from '../envoy/wire.ts';
import { TypedExtensionConfigSchema } from '../generated/envoy/config/core/v3/extension_pb.js';
import type { FilterSchema } from '../generated/envoy/config/listener/v3/listener_components_pb.js';
import { ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import { ProxyProtocolSchema } from '../generated/envoy/extensions/filters/listener/proxy_protocol/v3/proxy_protocol_pb.js';
import { TlsInspectorSchema } from '../generated/envoy/extensions/filters/listener/tls_inspector/v3/tls_inspector_pb.js';
import type { Settings } from '../settings/settings.ts';
import { probeManager, scopesManager, tlsManager, trafficManager, trialManager } from './connection-manager.ts';
import { chainMatcher, type ServerName, useChain } from './server-names.ts';
import { TRIAL_TABLE } from './trial-table.ts';

export const PROBE_LISTENER = 'probe';
const TRIAL_LISTENER = 'trial';
const MISSING_SECRET = 'no-such-secret';

export function listenerName(group: ListenerGroup, scheme: 'http' | 'https'): string {
  return `${group}-${scheme}`;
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

function proxyProtocol(group: ListenerGroup, settings: Settings) {
  // Pods reach the cluster-local listeners directly. On the others, any client could write an optional header.
  const config = { allowRequestsWithoutProxyProtocol: group === 'local' };
  return settingsOn(group, settings)['enable-proxy-protocol']
    ? [plugin('envoy.filters.listener.proxy_protocol', ProxyProtocolSchema, config)]
    : [];
}

export function plainListener(group: ListenerGroup, config: GatewayConfig): Uint8Array {
  return encode(ListenerSchema, {
    ...bound(listenerName(group, 'http'), portsOf(group, config.ports).http, config.addresses),
    listenerFilters: proxyProtocol(group, config.settings),
    filterChains: [{ filters: [trafficManager(group, 'http', config.settings)] }],
  });
}

/** What a TLS listener is made from. */
export interface TlsListenerParts {
  readonly group: ListenerGroup;
  readonly entries: readonly ServerName[];
  readonly defaultSecret: string | undefined;
  readonly config: GatewayConfig;
}

export function tlsListener(parts: TlsListenerParts): Uint8Array {
  const { group, config } = parts;
  return encode(ListenerSchema, {
    ...bound(listenerName(group, 'https'), portsOf(group, config.ports).https, config.addresses),
    ...tlsFields(parts, tlsManager(group, config.settings).reference),
  });
}

/**
 * A TLS listener that serves nobody, to learn whether a gateway would refuse these parts. Its default chain names a
 * secret that does not exist. That tries the settings even without entries, and it keeps the listener warming, so
 * that Envoy drops it at once and does not drain it. Its chains contain their manager, so that one answer covers both.
 */
export function trialListener(parts: TlsListenerParts): Resource {
  const manager = trafficManager(parts.group, 'https', parts.config.settings);
  const fields = tlsFields({ ...parts, defaultSecret: MISSING_SECRET }, manager);
  return resourceOf(TRIAL_LISTENER, encode(ListenerSchema, { ...unbound(TRIAL_LISTENER, 2), ...fields }));
}

/** A listener like the trial listener, to learn whether a gateway would refuse this ECDS resource of an HTTP filter. */
export function filterTrialListener(filter: Uint8Array): Resource {
  const { name, typedConfig } = fromBinary(TypedExtensionConfigSchema, filter);
  const manager = connectionManager({
    statPrefix: TRIAL_LISTENER,
    routeSpecifier: { case: 'routeConfig', value: {} },
    httpFilters: [{ name, configType: { case: 'typedConfig', value: typedConfig ?? {} } }, router()],
  });
  const filterChains = [{ filters: [manager], transportSocket: serverTls(MISSING_SECRET, []) }];
  return resourceOf(TRIAL_LISTENER, encode(ListenerSchema, { ...unbound(TRIAL_LISTENER, 2), filterChains }));
}

function tlsFields(
  { group, entries, defaultSecret, config }: TlsListenerParts,
  manager: MessageInitShape<typeof FilterSchema>,
) {
  const secrets = new Set(entries.map(([, secret]) => secret));
  if (defaultSecret) secrets.add(defaultSecret);
  return {
    listenerFilters: [
      ...proxyProtocol(group, config.settings),
      plugin('envoy.filters.listener.tls_inspector', TlsInspectorSchema, {}),
    ],
    filterChains: [...secrets].sort().map((name) => ({
      name,
      filters: [manager],
      transportSocket: serverTls(name, config.settings['cipher-suites']),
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

// Envoy turns ready when it has an answer for everything that it waits for, and one refused route table ends its wait
// for all tables. This listener serves nobody. It waits for a secret, which a gateway gets only after it has accepted
// all the rest. No setting and no tenant has a part in its bytes, so Envoy has no reason to refuse it.

export const STARTUP_LISTENER = 'startup';

export function startupListener(): Uint8Array {
  return encode(ListenerSchema, {
    ...unbound(STARTUP_LISTENER, 1),
    // With the scopes always loaded, a listener that begins to use shards never goes live ahead of them.
    filterChains: [{ filters: [scopesManager()], transportSocket: startupTls() }],
  });
}
