import { isIPv6 } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Duration } from '@bufbuild/protobuf/wkt';
import {
  Cluster_DiscoveryType,
  Cluster_DnsLookupFamily,
  ClusterSchema,
} from '../generated/envoy/config/cluster/v3/cluster_pb.js';
import { ClusterLoadAssignmentSchema } from '../generated/envoy/config/endpoint/v3/endpoint_pb.js';
import { Listener_DrainType, ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import { HttpProtocolOptionsSchema } from '../generated/envoy/extensions/upstreams/http/v3/http_protocol_options_pb.js';
import type { Endpoint } from '../inputs/endpoints.ts';
import type { Backend } from '../model/rule.ts';
import type { GatewayConfig } from './config.ts';
import {
  http2Windows,
  MAX_HEADER_COUNT,
  SERVER_BUFFER_BYTES,
  SERVER_WINDOW_BYTES,
  singleHeaderKb,
} from './flow-control.ts';
import { METADATA } from './headers.ts';
import { connectionManager, headerIs, type Manager } from './http.ts';
import { encode, type TypedResource } from './resources.ts';
import { clientTls, type Peer, SECRETS } from './tls.ts';
import { FROM_ADS, pack, socketAddress } from './wire.ts';

/** Envoy allows 1,024 of each by default, and 3 retries. Queueing and shedding are Knative's own business. */
const UNLIMITED = 1_000_000_000;
/** This is fixed, so that no setting replaces the cluster that leads to the gateway itself. */
const OWN_RESPONSE_HEADERS_KB = 64;

/** What all clusters have from the gateway's configuration. */
export interface ClusterOptions {
  readonly preferIpv6: boolean;
  readonly responseHeadersKb: number;
}

export function clusterOptions({ preferIpv6, settings }: GatewayConfig): ClusterOptions {
  return { preferIpv6, responseHeadersKb: settings['max-response-headers-kb'] };
}

/** A `shared` server is called for the requests of all tenants. */
function common(name: string, http2: boolean, options: Pick<ClusterOptions, 'responseHeadersKb'>, shared = false) {
  return {
    name,
    connectTimeout: { seconds: 5n },
    circuitBreakers: {
      thresholds: [
        { maxConnections: UNLIMITED, maxPendingRequests: UNLIMITED, maxRequests: UNLIMITED, maxRetries: UNLIMITED },
      ],
    },
    perConnectionBufferLimitBytes: SERVER_BUFFER_BYTES,
    typedExtensionProtocolOptions: protocolOptions(http2, options.responseHeadersKb, shared),
  };
}

function assignment(clusterName: string, endpoints: readonly Endpoint[]) {
  const lbEndpoints = endpoints.map(
    ({ address, port }) =>
      ({ hostIdentifier: { case: 'endpoint', value: { address: socketAddress(address, port) } } }) as const,
  );
  return { clusterName, endpoints: lbEndpoints.length > 0 ? [{ lbEndpoints }] : [] };
}

export function loadAssignment(cluster: string, endpoints: readonly Endpoint[]): Uint8Array {
  return encode(ClusterLoadAssignmentSchema, assignment(cluster, endpoints));
}

function resolvedByDns(name: string, endpoint: Endpoint, preferIpv6: boolean) {
  return {
    clusterDiscoveryType: { case: 'type', value: Cluster_DiscoveryType.STRICT_DNS },
    dnsLookupFamily: preferIpv6 ? Cluster_DnsLookupFamily.AUTO : Cluster_DnsLookupFamily.V4_PREFERRED,
    loadAssignment: assignment(name, [endpoint]),
  } as const;
}

export function backendCluster({ name, namespace, target, http2, tls }: Backend, options: ClusterOptions): Uint8Array {
  if ('hostname' in target) {
    return encode(ClusterSchema, {
      ...common(name, http2, options),
      ...resolvedByDns(name, { address: target.hostname, port: target.port }, options.preferIpv6),
      // A warming cluster holds back every later change, and a tenant chooses how slow this name is.
      waitForWarmOnInit: false,
    });
  }
  const knative = {
    names: ['kn-routing', `kn-user-${namespace}`],
    trust: SECRETS.knativeTrust,
    http2,
    tls13Only: true,
  };
  return encode(ClusterSchema, {
    ...common(name, http2, options),
    clusterDiscoveryType: { case: 'type', value: Cluster_DiscoveryType.EDS },
    edsClusterConfig: { edsConfig: FROM_ADS },
    // For the access log. Serving names a revision's Service after it, and unlike a header this cannot be forged.
    metadata: { filterMetadata: { [METADATA]: { revision: target.service.slice(namespace.length + 1) } } },
    ...(tls && { transportSocket: clientTls(knative) }),
  });
}

/** A listener of the gateway itself, on a Unix socket. With HTTP/1 a cancelled call ends only its own connection. */
function socketCluster(name: string, path: string): Uint8Array {
  const endpoint = { address: { address: { case: 'pipe', value: { path } } } } as const;
  const lbEndpoints = [{ hostIdentifier: { case: 'endpoint', value: endpoint } } as const];
  return encode(ClusterSchema, {
    ...common(name, false, { responseHeadersKb: OWN_RESPONSE_HEADERS_KB }),
    loadAssignment: { clusterName: name, endpoints: [{ lbEndpoints }] },
  });
}

/** A server that the operator names in the settings. */
export interface OperatorServer {
  readonly cluster: string;
  readonly host: string;
  readonly port: number;
  readonly http2: boolean;
  readonly tls: Pick<Peer, 'trust'> | undefined;
}

export function operatorCluster(server: OperatorServer, config: GatewayConfig): TypedResource {
  const { cluster, host, port, http2, tls } = server;
  // A final dot is for the resolver; certificates and SNI have none.
  const name = host.replace(/\.$/, '');
  const bytes = encode(ClusterSchema, {
    ...common(cluster, http2, clusterOptions(config), true),
    ...resolvedByDns(cluster, { address: host, port }, config.preferIpv6),
    ...(tls && { transportSocket: clientTls({ ...tls, names: [name], sni: name, http2 }) }),
  });
  return ['clusters', cluster, bytes];
}

function authorityOf({ host, port }: OperatorServer): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export function grpcService(server: OperatorServer, timeout: Duration) {
  // Envoy would send the cluster's name, which means nothing to a proxy in front of the server.
  const value = { clusterName: server.cluster, authority: authorityOf(server) };
  return { targetSpecifier: { case: 'envoyGrpc', value }, timeout } as const;
}

export function httpUri(server: OperatorServer, path: string, timeout: Duration) {
  const uri = `${server.tls ? 'https' : 'http'}://${authorityOf(server)}${path}`;
  return { uri, httpUpstreamType: { case: 'cluster', value: server.cluster }, timeout } as const;
}

// Which HTTP a gateway speaks with backends and with the operator's servers, and within which limits.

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

const encodedOptions = new Map<string, ReturnType<typeof encodeOptions>>();

/** A cluster's `typedExtensionProtocolOptions`. Thousands of clusters have the same, so it is encoded once. */
function protocolOptions(http2: boolean, responseHeadersKb: number, shared: boolean) {
  const key = `${http2} ${responseHeadersKb} ${shared}`;
  const options = encodedOptions.get(key) ?? encodeOptions(http2, responseHeadersKb, shared);
  encodedOptions.set(key, options);
  return options;
}

function encodeOptions(http2: boolean, responseHeadersKb: number, shared: boolean) {
  const overHttp2 = {
    ...http2Windows(SERVER_WINDOW_BYTES),
    maxHeaderFieldSizeKb: singleHeaderKb(responseHeadersKb),
  };
  const protocolConfig = http2
    ? ({ case: 'http2ProtocolOptions', value: overHttp2 } as const)
    : ({ case: 'httpProtocolOptions', value: OVER_HTTP1 } as const);
  return {
    [HttpProtocolOptionsSchema.typeName]: pack(HttpProtocolOptionsSchema, {
      commonHttpProtocolOptions: {
        maxHeadersCount: MAX_HEADER_COUNT,
        maxResponseHeadersKb: responseHeadersKb,
        ...(shared && http2 && { maxRequestsPerConnection: CALLS_PER_SHARED_CONNECTION }),
      },
      upstreamProtocolOptions: { case: 'explicitHttpConfig', value: { protocolConfig } },
      retryPolicy: RETRY_SAFE_METHODS_ONCE,
    }),
  };
}

// A listener that only the gateway's own scripts call.

/** The listener, and the cluster of the same name that leads to it. */
export function ownListener(name: string, manager: Manager, config: GatewayConfig): TypedResource[] {
  const path = socketPath(name, config);
  const listener = encode(ListenerSchema, {
    name,
    address: { address: { case: 'pipe', value: { path } } },
    filterChains: [{ filters: [connectionManager({ statPrefix: name, generateRequestId: false, ...manager })] }],
    // A request that the gateway has accepted must be able to finish, also while the pod is stopping or overloaded.
    drainType: Listener_DrainType.MODIFY_ONLY,
    ignoreGlobalConnLimit: true,
    bypassOverloadManager: true,
  });
  return [
    ['clusters', name, socketCluster(name, path)],
    ['listeners', name, listener],
  ];
}

/** No network reaches a Unix socket. The gateway's own port keeps it apart from another gateway's. */
function socketPath(listener: string, { ports }: GatewayConfig): string {
  const name = `portico-${listener}-${ports.http}`;
  // Linux's abstract sockets need no file. A gateway runs on another system only under `dev`, beside this process.
  return process.platform === 'linux' ? `@${name}` : join(tmpdir(), name);
}
