import type { ClientRequest } from 'node:http';
import { Duplex, PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { WebSocket } from 'ws';
import type { Credentials } from './credentials.ts';
import { refusalError } from './transport.ts';

const HANDSHAKE_TIMEOUT_MS = 15_000;

interface PodPort {
  readonly namespace: string;
  readonly name: string;
  readonly port: number;
}

/** One connection to a port on a pod's loopback. */
export async function forwardPort(credentials: Credentials, { namespace, name, port }: PodPort): Promise<Duplex> {
  const { KubeConfig, PortForward } = await import('@kubernetes/client-node');
  const [toPod, fromPod, errorChannel] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const connection = Duplex.from({ readable: fromPod, writable: toPod });
  // The kubelet's error may arrive before the caller has begun to listen for errors.
  connection.on('error', () => {});
  errorChannel.on('data', (message: Buffer) => connection.destroy(new Error(message.toString().trim())));

  await new Promise((resolve, reject) => {
    // The library reports a refusal without the API server's reason, and does not pass on the end of the socket.
    // `finishRequest` is the option of `ws` that shows us the socket before it connects.
    const finishRequest = (request: ClientRequest, socket: WebSocket) => {
      socket.on('unexpected-response', async (_, response) => {
        reject(refusalError(response, await text(response).catch(() => '')));
        socket.terminate();
      });
      socket.on('close', () => fromPod.end());
      connection.on('close', () => socket.terminate());
      request.end();
    };
    const config = new KubeConfig();
    config.loadFromClusterAndUser({ name: 'api', server: credentials.server, skipTLSVerify: false }, { name: 'user' });
    config.applyToHTTPSOptions = async (options) => {
      Object.assign(options, await credentials.load(), { finishRequest, handshakeTimeout: HANDSHAKE_TIMEOUT_MS });
    };
    new PortForward(config)
      .portForward(namespace, name, [port], fromPod, errorChannel, toPod)
      .then(resolve, ({ message }: Error) => reject(new Error(message)));
  });
  return connection;
}
