// An image that describes each request, with a digest of its body, and does the same for each WebSocket message.
import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';

const backend = process.env.K_REVISION;

const server = createServer(async (request, response) => {
  const { url, headers } = request;
  const body = await buffer(request).catch(() => '');
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify({ backend, url, headers, sha256: createHash('sha256').update(body).digest('hex') }));
}).listen(Number(process.env.PORT));

new WebSocketServer({ server }).on('connection', (socket, { url, headers }) => {
  socket
    .on('error', () => {})
    .on('message', (text) => socket.send(JSON.stringify({ backend, url, headers, text: `${text}` })));
});

process.on('SIGTERM', () => server.close(() => process.exit()));
