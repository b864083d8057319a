// `pods/portforward` over WebSocket. A message starts with its channel, and each channel opens with the port's number.
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { z } from 'zod';
import { ApiError } from './api-error.ts';
import { parseJson } from './json.ts';
import type { Credentials } from './kubeconfig.ts';
import { PODS, pathOf } from './resources.ts';

const DATA = 0;
const HANDSHAKE_TIMEOUT_MS = 15_000;
const failureSchema = z.object({ message: z.string() });

export interface PodPort {
  readonly namespace: string;
  readonly name: string;
  readonly port: number;
}

/** One connection to a port on a pod's loopback. */
export async function forwardPort(credentials: Credentials, { namespace, name, port }: PodPort): Promise<Duplex> {
  const path = pathOf(PODS, { namespace, name, subresource: 'portforward' });
  const access: object = await credentials.load();
  const socket = new WebSocket(`${credentials.server.replace(/\/+$/, '')}${path}?ports=${port}`, 'v4.channel.k8s.io', {
    ...access,
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
  });
  const connection = new Duplex({
    read() {},
    write: (bytes: Buffer, _, done) => socket.send(Buffer.concat([Buffer.of(DATA), bytes]), done),
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });

  const opened = new Set<number | undefined>();
  socket.on('message', (message: Buffer) => {
    const [channel] = message;
    const payload = message.subarray(opened.has(channel) ? 1 : 3);
    opened.add(channel);
    if (payload.length === 0) return;
    if (channel === DATA) connection.push(payload);
    else connection.destroy(new Error(payload.toString().trim()));
  });
  socket.on('unexpected-response', async (request, response) => {
    const body = await text(response).catch(() => '');
    const reason = failureSchema.safeParse(parseJson(body)).data?.message ?? body.trim().slice(0, 200);
    socket.emit('error', new ApiError(response.statusCode ?? 0, `${response.statusCode} ${reason}`));
    request.destroy();
  });
  // A failure closes the socket too, and the reader then finds its answer cut short.
  socket.on('error', () => {}).on('close', () => connection.push(null));
  // The kubelet's error may arrive before the caller has begun to listen.
  connection.on('error', () => {});
  await once(socket, 'open');
  return connection;
}
