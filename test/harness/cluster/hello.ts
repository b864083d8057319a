// The sample image, dev.local/hello: it answers with what it was asked.
import { createServer } from 'node:http';

const { PORT = '8080', TARGET = 'world', HOSTNAME: pod } = process.env;

const server = createServer(({ method, url, headers }, response) => {
  response.setHeader('content-type', 'application/json');
  response.end(`${JSON.stringify({ hello: TARGET, pod, method, url, headers }, null, 2)}\n`);
}).listen(Number(PORT));

process.on('SIGTERM', () => server.close());
