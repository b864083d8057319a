import { Server, ServerCredentials } from '@grpc/grpc-js';
import { hostAndPort } from './cluster/network.ts';

export const hostPort = ({ address, port }) => hostAndPort(address, port);

/** The serializer of a method whose messages are plain bytes. */
export const asIs = (bytes) => bytes;

/** A message as gRPC frames it: a byte that says "not compressed", four bytes of length, and the message. */
export function grpcFrame(message) {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Serves one unary method until the test ends. `method` is its definition, with the path and the serializers. */
export async function serveGrpc(t, method, answer, address = '127.0.0.1') {
  const server = new Server();
  server.addService({ method }, { method: async (call, done) => done(null, await answer(call)) });
  t.teardown(() => server.forceShutdown());
  const port = await new Promise((resolve, reject) =>
    server.bindAsync(hostPort({ address, port: 0 }), ServerCredentials.createInsecure(), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
  return { address, port };
}

export const GREET = '/shop.Greeter/Greet';

/** A real gRPC server, whose messages are plain text. */
export function startGreeter(t, address?) {
  const method = { path: GREET, requestDeserialize: asIs, responseSerialize: asIs };
  return serveGrpc(t, method, ({ request }) => Buffer.from(`hello ${request}`), address);
}

/** A message of up to 127 bytes, framed, as text. */
export const framed = (text) => grpcFrame(Buffer.from(text)).toString();
