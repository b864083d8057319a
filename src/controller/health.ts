import { createServer, type Server } from 'node:http';
import { collectDefaultMetrics, type Registry } from 'prom-client';

/**
 * Serves the metrics and the kubelet's probes. `/healthz` says only that the event loop turns, because a restart cures
 * neither an outage of the API server nor a long first list.
 */
export function healthServer(registry: Registry, whyNotReady: () => string | undefined): Server {
  // The default resolution wakes an idle process a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  return createServer(async (request, response) => {
    const path = request.url?.split('?', 1)[0];
    const obstacle = path === '/readyz' && whyNotReady();
    if (path === '/metrics') response.setHeader('content-type', registry.contentType).end(await registry.metrics());
    else if (obstacle) response.writeHead(503).end(`${obstacle}\n`);
    else if (path === '/healthz' || path === '/readyz') response.end('ok\n');
    else response.writeHead(404).end('try /metrics, /healthz or /readyz\n');
  });
}
