import { createServer } from 'node:http';
import { createServer as createH2cServer } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';
import { listen } from '../../src/controller/pod.ts';

/** Listens until the test ends. Resolves to `{ address, port }`, as `service` takes it. */
export async function serve(t, server, address = '127.0.0.1') {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  t?.teardown(stop);
  return { address, port: await listen(server, { port: 0, host: address }), stop };
}

/**
 * Answers probes as queue-proxy does, echoes WebSocket messages, and describes any other request in JSON.
 * `handle(request, response)` replaces that last part. `requests` holds what was not a probe.
 */
export async function startBackend(t, name, { address, h2c = false, handle } = {}) {
  const requests = [];
  const answer = async (request, response) => {
    const { method, url, headers, httpVersion } = request;
    if (headers['k-network-probe'])
      return response.writeHead(200, { 'k-network-hash': headers['k-network-hash'] ?? '' }).end();
    requests.push({ method, url, headers });
    if (handle) return handle(request, response);
    const body = await buffer(request).catch(() => '');
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ backend: name, method, url, headers, httpVersion, body: body.toString() }));
  };
  const server = h2c ? createH2cServer(answer) : createServer({ keepAliveTimeout: 0 }, answer);
  if (!h2c) {
    new WebSocketServer({ server }).on('connection', (socket, { url, headers }) => {
      socket
        .on('error', () => {})
        .on('message', (text) => socket.send(JSON.stringify({ backend: name, url, headers, text: `${text}` })));
    });
  }
  return { ...(await serve(t, server, address)), name, requests };
}
