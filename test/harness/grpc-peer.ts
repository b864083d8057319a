import { Server, ServerCredentials } from '@grpc/grpc-js';
import { hostAndPort } from './cluster/network.ts';

export const hostPort = ({ address, port }) => hostAndPort(address, port);

/** The serializer of a method whose messages are plain bytes. */
export const asIs = (bytes) => bytes;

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
