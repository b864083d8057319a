// Stands for every revision's queue-proxy: it answers Knative's probes, and otherwise names the address it was reached at.
import { createServer } from 'node:http';
import { BACKEND_PORT, HANG_UP_HEADER } from './workload.ts';

const server = createServer(({ headers, socket }, response) => {
  const hash = headers['k-network-hash'];
  if (headers['k-network-probe'] && hash) response.setHeader('k-network-hash', hash);
  if (headers[HANG_UP_HEADER]) response.setHeader('connection', 'close');
  response.end(socket.localAddress);
});
// Closing an idle connection can race with the gateway's reuse of it, which would count as the gateway's error.
server.keepAliveTimeout = 0;
server.listen(BACKEND_PORT, '0.0.0.0');
