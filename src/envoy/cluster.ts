import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Duration } from '@bufbuild/protobuf/wkt';
import { writeHostPort } from '../config/scalars.ts';
import {
  Cluster_DiscoveryType,
  Cluster_DnsLookupFamily,
  ClusterSchema,
} from '../generated/envoy/config/cluster/v3/cluster_pb.js';
import { ClusterLoadAssignmentSchema } from '../generated/envoy/config/endpoint/v3/endpoint_pb.js';
import { Listener_DrainType, ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import type { Endpoint } from '../inputs/endpoints.ts';
import type { Backend } from '../model/rule.ts';
import type { GatewayConfig } from './config.ts';
import { serverLimits } from './connections.ts';
import { METADATA } from './headers.ts';
import { connectionManager, type Manager } from './http.ts';
import { encode, type TypedResource } from './resources.ts';
import { clientTls, type Peer, SECRETS } from './tls.ts';
import { FROM_ADS, socketAddress } from './wire.ts';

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
      name,
      ...serverLimits({ http2, responseHeadersKb: options.responseHeadersKb }),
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
    name,
    ...serverLimits({ http2, responseHeadersKb: options.responseHeadersKb }),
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
    name,
    ...serverLimits({ http2: false, responseHeadersKb: OWN_RESPONSE_HEADERS_KB }),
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
    name: cluster,
    ...serverLimits({ http2, responseHeadersKb: clusterOptions(config).responseHeadersKb, shared: true }),
    ...resolvedByDns(cluster, { address: host, port }, config.preferIpv6),
    ...(tls && { transportSocket: clientTls({ ...tls, names: [name], sni: name, http2 }) }),
  });
  return ['clusters', cluster, bytes];
}

export function grpcService(server: OperatorServer, timeout: Duration) {
  // Envoy would send the cluster's name, which means nothing to a proxy in front of the server.
  const value = { clusterName: server.cluster, authority: writeHostPort(server.host, server.port) };
  return { targetSpecifier: { case: 'envoyGrpc', value }, timeout } as const;
}

export function httpUri(server: OperatorServer, path: string, timeout: Duration) {
  const uri = `${server.tls ? 'https' : 'http'}://${writeHostPort(server.host, server.port)}${path}`;
  return { uri, httpUpstreamType: { case: 'cluster', value: server.cluster }, timeout } as const;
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
