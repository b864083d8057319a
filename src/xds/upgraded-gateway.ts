// During an upgrade, a gateway that release 0.1.0 has configured connects to this release while it carries traffic.
// Two differences between the releases would then fail requests, so such a gateway is spared them. The upgrade replaces
// its pod soon afterwards.
//
// - When the socket options of a listener change, Envoy opens new sockets, and resets the connections that wait on the
//   old ones. 0.1.0 set no options.
// - When a cluster changes, Envoy cancels the authorization checks that are under way on it, and refuses their requests.
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { AnySchema } from '@bufbuild/protobuf/wkt';
import { type Resource, type Resources, type ResourceType, resourceOf } from '../envoy/resources.ts';
import { pack } from '../envoy/wire.ts';
import { ClusterSchema } from '../generated/envoy/config/cluster/v3/cluster_pb.js';
import { ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import { HttpProtocolOptionsSchema } from '../generated/envoy/extensions/upstreams/http/v3/http_protocol_options_pb.js';
import type { DeltaDiscoveryRequest } from '../generated/envoy/service/discovery/v3/discovery_pb.js';
import type { Update } from './subscription.ts';

/**
 * On the wire, the version of a listener that has socket options ends with this mark. So every replica can tell which
 * sockets a gateway has, whoever configured it last. The versions of 0.1.0 are base64url, which lacks the character.
 */
const MARK = '+';

const AUTHORIZATION_CLUSTERS = ['authorization-grpc', 'authorization-http', 'authorization-https'];

/** Adapts the messages of one stream. A gateway that has only known this release gets nothing but the marks. */
export class UpgradeAdapter {
  readonly #resources: Resources;
  #plainSockets = false;

  constructor(resources: Resources) {
    this.#resources = resources;
  }

  incoming(type: ResourceType, request: DeltaDiscoveryRequest): DeltaDiscoveryRequest {
    if (type !== 'listeners' && type !== 'clusters') return request;
    const held = { ...request.initialResourceVersions };
    if (type === 'listeners') this.#takeMarks(held);
    else this.#keepAuthorizationCluster(held);
    return { ...request, initialResourceVersions: held };
  }

  outgoing(type: ResourceType, update: Update): Update {
    if (type !== 'listeners') return update;
    return { ...update, resources: update.resources.map(this.#plainSockets ? withoutSocketOptions : marked) };
  }

  #takeMarks(held: Record<string, string>): void {
    for (const [name, version] of Object.entries(held)) {
      if (version.endsWith(MARK)) held[name] = version.slice(0, -MARK.length);
      else this.#plainSockets = true;
    }
  }

  /** A cluster that 0.1.0 made for the same server counts as the present one. */
  #keepAuthorizationCluster(held: Record<string, string>): void {
    for (const name of AUTHORIZATION_CLUSTERS) {
      const present = name in held && this.#resources.get('clusters', name);
      if (present && held[name] === asReleased(present).version) held[name] = present.version;
    }
  }
}

function marked(listener: Resource): Resource {
  return { ...listener, version: listener.version + MARK };
}

function withoutSocketOptions(listener: Resource): Resource {
  const message = fromBinary(ListenerSchema, listener.bytes);
  message.socketOptions = [];
  delete message.tcpKeepalive;
  return { ...listener, bytes: toBinary(ListenerSchema, message) };
}

/** Returns an authorization cluster as 0.1.0 made it: with Envoy's own limits, and no retries. */
function asReleased({ name, bytes }: Resource): Resource {
  const cluster = fromBinary(ClusterSchema, bytes);
  delete cluster.perConnectionBufferLimitBytes;
  for (const thresholds of cluster.circuitBreakers?.thresholds ?? []) delete thresholds.maxRetries;
  const http2 = pack(HttpProtocolOptionsSchema, {
    upstreamProtocolOptions: {
      case: 'explicitHttpConfig',
      value: { protocolConfig: { case: 'http2ProtocolOptions', value: {} } },
    },
  });
  cluster.typedExtensionProtocolOptions =
    name === 'authorization-grpc' ? { [HttpProtocolOptionsSchema.typeName]: create(AnySchema, http2) } : {};
  return resourceOf(name, toBinary(ClusterSchema, cluster));
}
