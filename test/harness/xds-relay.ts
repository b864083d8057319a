// Stands between Envoy and the controller, at the level of gRPC messages.
import { connect, createSecureServer, createServer } from 'node:http2';
import { Duplex } from 'node:stream';
import { connect as connectTls, createSecureContext } from 'node:tls';
import { fromBinary } from '@bufbuild/protobuf';
import { secretData } from '../../src/api/manifest.ts';
import { SECRETS } from '../../src/api/names.ts';
import { RESOURCE_TYPES, TYPE_URLS } from '../../src/envoy/resources.ts';
import { DeltaDiscoveryResponseSchema } from '../../src/generated/envoy/service/discovery/v3/discovery_pb.js';
import { serve } from './backend.ts';

export const XDS_NAME = 'net-portico-controller.knative-serving.svc';

/**
 * Opens an HTTP/2 session to a controller's xDS port. A replica that has handed its gateways over resets the connection.
 * If Node 20 is given the socket itself, it misses a reset that meets a write, and the session then hangs for ever.
 * Behind a plain stream, the socket reports every reset.
 */
export function connectToController(address, ca) {
  const socket = connectTls({
    host: address,
    port: 18000,
    servername: XDS_NAME,
    ca,
    ALPNProtocols: ['h2'],
  }).setNoDelay();
  const createConnection = () => Duplex.from({ readable: socket, writable: socket });
  // The session's errors reach its streams, which report them.
  return connect(`https://${XDS_NAME}`, { createConnection }).on('error', () => {});
}

/** Calls `each` with every gRPC message of a stream, its five-byte prefix included. */
export function onMessages(stream, each) {
  let pending = Buffer.alloc(0);
  stream.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 5 && pending.length >= 5 + pending.readUInt32BE(1)) {
      const message = pending.subarray(0, 5 + pending.readUInt32BE(1));
      pending = pending.subarray(message.length);
      each(message);
    }
  });
}

export function decodeResponse(message) {
  const response = fromBinary(DeltaDiscoveryResponseSchema, message.subarray(5));
  return { ...response, type: RESOURCE_TYPES.find((type) => TYPE_URLS[type] === response.typeUrl) };
}

/**
 * Validation leaves Envoy nothing to refuse, so the relay damages what passes. `damage` maps, by type of resource,
 * a text to another of the same length. By default the header value POISON gains a stray `%`.
 */
export class XdsRelay {
  damage = { routes: { POISON: '%OISON' } };
  /** The types of resource whose responses never reach Envoy. */
  dropped = [];
  /** Each has `peer`, `target` and the `responses` so far. */
  streams = new Set();
  /** These include the streams that no controller has answered yet. */
  #dialled = new Set();

  /** `dial()` gives the session to a controller, and a name for it. */
  attach(server, dial) {
    return server.on('stream', (downstream, headers) => {
      downstream.on('error', () => {});
      const { session, target } = dial() ?? {};
      if (!session) return downstream.destroy();
      const upstream = session.on('error', () => {}).request(headers);
      const close = () => {
        this.streams.delete(stream);
        this.#dialled.delete(stream);
        session.destroy();
        downstream.destroy();
      };
      const stream = { peer: downstream.session.socket.remoteAddress, target, responses: [], close };
      this.#dialled.add(stream);
      upstream.on('error', close).on('end', close).on('close', close);
      const pass = (message) => {
        const response = decodeResponse(Buffer.from(message));
        stream.responses.push(response);
        if (this.dropped.includes(response.type)) return;
        for (const [text, damaged] of Object.entries(this.damage[response.type] ?? {})) {
          const find = () => message.indexOf(text, 0, 'latin1');
          for (let at = find(); at >= 0; at = find()) message.write(damaged, at, 'latin1');
        }
        downstream.write(message);
      };
      upstream.on('response', (answer) => {
        if (!downstream.destroyed) downstream.respond(answer);
        this.streams.add(stream);
        onMessages(upstream, pass);
      });
      downstream.on('close', close).pipe(upstream);
    });
  }

  disconnect() {
    for (const { close } of this.#dialled) close();
  }

  /** For the `intercept` option of `startGateway`. */
  intercept(t) {
    return (socket) => {
      const dial = () => ({ session: connect('http://xds', { path: socket }) });
      const server = this.attach(createServer(), dial).listen(`${socket}-relay`);
      t.teardown(() => server.close());
      return `${socket}-relay`;
    };
  }

  /** Poses as the controller of a test cluster, and leads to the pod that `choose()` gives. Resolves to an `edit`. */
  async inCluster(cluster, choose) {
    const path = `/api/v1/namespaces/knative-serving/${SECRETS.plural}/net-portico-identity`;
    let identity: Record<string, string>;
    const SNICallback = (_, done) =>
      cluster.client
        .get(path)
        .then((secret) => {
          identity = secretData(secret);
          done(null, createSecureContext({ cert: identity['controller.crt'], key: identity['controller.key'] }));
        })
        .catch(done);
    const server = this.attach(createSecureServer({ SNICallback }), () => {
      const pod = choose();
      return pod && { session: connectToController(pod.address, identity['ca.crt']), target: pod.name };
    });
    const { address, port } = await serve(undefined, server, cluster.nodeAddress);
    return (objects) => {
      const { data } = objects.find(({ metadata }) => metadata.name === 'portico-bootstrap');
      const shipped = `address: ${XDS_NAME}, port_value: 18000`;
      data['envoy.yaml'] = data['envoy.yaml'].replace(shipped, `address: ${address}, port_value: ${port}`);
      return objects;
    };
  }
}
