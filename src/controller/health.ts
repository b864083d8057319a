import { createServer, type Server } from 'node:http';
import { collectDefaultMetrics, type Registry } from 'prom-client';

/** Liveness says only that the event loop turns: restarting cures neither an API outage nor a long first list. */
export function healthServer(registry: Registry, isReady: () => boolean): Server {
  // The default resolution wakes an idle process a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  return createServer(async (request, response) => {
    const path = request.url?.split('?', 1)[0];
    if (path === '/metrics') response.setHeader('content-type', registry.contentType).end(await registry.metrics());
    else if (path === '/healthz' || (path === '/readyz' && isReady())) response.end('ok\n');
    else if (path === '/readyz') response.writeHead(503).end('waiting for the caches and the certificates\n');
    else response.writeHead(404).end('try /metrics, /healthz or /readyz\n');
  });
}
