// The kubelet's end of `pods/portforward`, in the WebSocket form: the API server passes that through as it is.
// Each message starts with its channel, 0 for data and 1 for errors, and each channel opens with the port's number.
import { spawn } from 'node:child_process';
import { createServer } from 'node:https';
import { type WebSocket, WebSocketServer } from 'ws';
import { listen } from '../../../../src/controller/pod.ts';
import { createAuthority, issueCertificate } from '../../../../src/pki/issue.ts';
import type { Pod } from './pod.ts';

const KUBELET_PORT = 10250;
const DATA = 0;
const ERRORS = 1;

/** Runs in the pod's network namespace, which is the only place from which its loopback can be reached. */
const RELAY = `
const socket = require('node:net').connect(process.argv[1], '127.0.0.1');
socket.on('error', (error) => console.error(error.message)).on('close', () => process.stdin.destroy());
process.stdin.pipe(socket).pipe(process.stdout);`;

/** Resolves to the function that stops it. */
export async function servePortForward(address: string, find: (id: string) => Pod | undefined): Promise<() => void> {
  const authority = await createAuthority({ commonName: 'kubelet' });
  const { certificate, key } = await issueCertificate(authority, { dnsNames: ['kubelet'] });
  const server = createServer({ cert: certificate, key }, (_, response) => {
    response.writeHead(501).end('the local node serves only port forwarding, over WebSocket');
  });
  const sockets = new WebSocketServer({ server }).on('connection', (socket, request) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'https://kubelet');
    relay(socket, find(pathname.replace('/portForward/', '')), Number(searchParams.get('port')));
  });
  await listen(server, { port: KUBELET_PORT, host: address });
  return () => {
    for (const socket of sockets.clients) socket.terminate();
    server.close().closeAllConnections();
  };
}

function relay(socket: WebSocket, pod: Pod | undefined, port: number): void {
  const send = (channel: number, bytes: Buffer) => socket.send(Buffer.concat([Buffer.of(channel), bytes]));
  socket.on('error', () => socket.terminate());
  for (const channel of [DATA, ERRORS]) send(channel, Buffer.of(port & 0xff, port >> 8));
  try {
    if (!pod) throw new Error('the node runs no such pod');
    const child = spawn('nsenter', [`--target=${pod.pid()}`, '--net', process.execPath, '-e', RELAY, String(port)]);
    child.stdout.on('data', (bytes: Buffer) => send(DATA, bytes));
    child.stderr.on('data', (bytes: Buffer) => send(ERRORS, bytes));
    child.stdin.on('error', () => socket.close());
    child.on('close', () => socket.close());
    socket.on('message', (bytes: Buffer) => bytes[0] === DATA && child.stdin.write(bytes.subarray(1)));
    socket.on('close', () => child.kill());
  } catch (error) {
    send(ERRORS, Buffer.from(String(error)));
    socket.close();
  }
}
