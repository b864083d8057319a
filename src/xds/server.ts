import type { Duplex } from 'node:stream';
import { fromBinary } from '@bufbuild/protobuf';
import { AnySchema } from '@bufbuild/protobuf/wkt';
import { type ConnectionInjector, Server, ServerCredentials, type ServerDuplexStream, status } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { encode, RESOURCE_TYPES, type Resources, type ResourceType, TYPE_URLS } from '../envoy/resources.ts';
import { embed } from '../envoy/wire.ts';
import type { Node } from '../generated/envoy/config/core/v3/base_pb.js';
import {
  type DeltaDiscoveryRequest,
  DeltaDiscoveryRequestSchema,
  DeltaDiscoveryResponseSchema,
  ResourceSchema,
} from '../generated/envoy/service/discovery/v3/discovery_pb.js';
import { GatewayStream, type StreamEvents } from './gateway-stream.ts';
import type { Update } from './subscription.ts';

type Call = ServerDuplexStream<DeltaDiscoveryRequest, Uint8Array>;

/** Resolves to undefined for a client that is not one of our gateways. */
export type Authenticator = (token: string, address: string) => Promise<{ pod: string | undefined } | undefined>;

interface XdsOptions {
  readonly resources: Resources;
  readonly authenticate: Authenticator;
  readonly lingerMs: number;
  readonly events: StreamEvents;
  readonly log: Logger;
}

/**
 * On the wire, the version of a listener ends with this mark. A replica of 0.2.0 takes the socket options away from a
 * gateway whose listeners lack it, and Envoy then opens new sockets and resets the connections that wait on the old ones.
 */
const LISTENER_MARK = '+';

const DELTA_ADS = {
  path: '/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources',
  requestStream: true,
  responseStream: true,
  requestDeserialize: (bytes: Buffer) => fromBinary(DeltaDiscoveryRequestSchema, bytes),
  responseSerialize: (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength),
  requestSerialize: (bytes: Buffer) => bytes,
  responseDeserialize: (bytes: Buffer) => bytes,
};

/** Serves delta ADS. The server opens no socket: its caller hands it connections, and so decides on TLS. */
export class XdsServer {
  /** While this is set, a gateway that connects with resources is refused, as they may be newer than this server's. */
  servesOnlyEmptyGateways = false;
  readonly #options: XdsOptions;
  readonly #gateways = new Set<GatewayStream>();
  /** gRPC's own shutdown does not reach connections that were handed to it. */
  readonly #connections = new Set<Duplex>();
  readonly #server = new Server({
    // On a reconnect, a gateway lists the version of everything that it has.
    'grpc.max_receive_message_length': 32 * 1024 * 1024,
    'grpc.keepalive_time_ms': 10_000,
    'grpc.keepalive_timeout_ms': 30_000,
    // A gateway keeps one stream open on its connection. These two limits are for other clients, as anyone can connect.
    'grpc.max_concurrent_streams': 4,
    'grpc.max_connection_idle_ms': 30_000,
    'grpc.enable_channelz': 0,
  });
  readonly #injector: ConnectionInjector;

  constructor(options: XdsOptions) {
    this.#options = options;
    this.#server.addService({ delta: DELTA_ADS }, { delta: (call: Call) => this.#admit(call) });
    this.#injector = this.#server.createConnectionInjector(ServerCredentials.createInsecure());
    options.resources.observe({
      changed: (type, name) => {
        for (const gateway of this.#gateways) gateway.changed(type, name);
      },
      protectionChanged: (cluster) => {
        for (const gateway of this.#gateways) gateway.protectionChanged(cluster);
      },
    });
  }

  get gateways(): readonly GatewayStream[] {
    return [...this.#gateways];
  }

  accept(connection: Duplex): void {
    this.#connections.add(connection);
    connection.once('close', () => this.#connections.delete(connection));
    this.#injector.injectConnection(connection);
  }

  /** Sends each gateway what has changed. The caller must have made the resources consistent first. */
  push(): void {
    for (const gateway of this.#gateways) gateway.advance();
  }

  /** Ends every stream. The gateways keep what they hold, and connect again. */
  disconnect(): void {
    for (const connection of this.#connections) connection.destroy();
  }

  close(): void {
    this.#server.forceShutdown();
    this.disconnect();
    for (const gateway of this.#gateways) gateway.close();
  }

  async #admit(call: Call): Promise<void> {
    const { authenticate, log } = this.#options;
    const token = String(call.metadata.get('authorization')[0] ?? '').replace(/^Bearer /, '');
    try {
      const client = await authenticate(token.trim(), call.getPeer().replace(/:\d+$/, ''));
      if (client) return this.#serve(call, client.pod);
      log.debug({ peer: call.getPeer() }, 'refused an xDS client');
      call.emit('error', { code: status.UNAUTHENTICATED, details: "only the gateway's service account is served" });
    } catch (error) {
      log.warn(`could not check an xDS client's token: ${error}`);
      call.emit('error', { code: status.UNAVAILABLE, details: 'the token cannot be checked now' });
    }
  }

  #serve(call: Call, pod: string | undefined): void {
    const { resources, lingerMs, events, log } = this.#options;
    let gateway: GatewayStream | undefined;
    const write = (type: ResourceType, nonce: string, update: Update) => call.write(response(type, nonce, update));
    const leave = () => {
      gateway?.close();
      if (gateway && this.#gateways.delete(gateway)) log.info({ pod: gateway.pod }, 'gateway disconnected');
      call.removeAllListeners('data').end();
    };
    if (call.cancelled) return;
    call.on('end', leave).on('error', leave).on('cancelled', leave);
    call.on('data', (request: DeltaDiscoveryRequest) => {
      if (this.servesOnlyEmptyGateways && Object.keys(request.initialResourceVersions).length > 0) {
        call.emit('error', { code: status.UNAVAILABLE, details: 'this replica is behind another' });
        return;
      }
      if (!gateway) {
        const identity = { pod: pod ?? request.node?.id ?? call.getPeer(), envoyVersion: versionOf(request.node) };
        gateway = new GatewayStream({ ...identity, resources, lingerMs, events, write });
        this.#gateways.add(gateway);
        log.info(identity, 'gateway connected');
      }
      const type = RESOURCE_TYPES.find((each) => TYPE_URLS[each] === request.typeUrl);
      if (type) gateway.receive(type, type === 'listeners' ? withoutMarks(request) : request);
    });
  }
}

function withoutMarks(request: DeltaDiscoveryRequest): DeltaDiscoveryRequest {
  const held = Object.entries(request.initialResourceVersions);
  const unmarked = held.map(([name, version]) => [name, version.replace(LISTENER_MARK, '')]);
  return { ...request, initialResourceVersions: Object.fromEntries(unmarked) };
}

function response(type: ResourceType, nonce: string, { resources, removed }: Update): Uint8Array {
  const typeUrl = TYPE_URLS[type];
  // Encoding a table of megabytes as a nested field would copy it once for each level.
  const typeField = encode(AnySchema, { typeUrl });
  const entries = resources.flatMap(({ name, version: hash, pieces }) => {
    const version = type === 'listeners' ? hash + LISTENER_MARK : hash;
    const packed = embed(ResourceSchema.field.resource, [typeField, ...embed(AnySchema.field.value, pieces)]);
    return embed(DeltaDiscoveryResponseSchema.field.resources, [encode(ResourceSchema, { name, version }), ...packed]);
  });
  const head = encode(DeltaDiscoveryResponseSchema, { typeUrl, nonce, removedResources: [...removed] });
  return Buffer.concat([head, ...entries]);
}

function versionOf(node: Node | undefined): string {
  const build = node?.userAgentVersionType;
  const version = build?.case === 'userAgentBuildVersion' ? build.value.version : undefined;
  return version ? `${version.majorNumber}.${version.minorNumber}.${version.patch}` : 'unknown';
}
