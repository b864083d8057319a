import { createServer, type Server } from 'node:http';
import type { Logger } from 'pino';
import type { DebugRoutes, RoutesOptions } from './routes.ts';
import { failingWatches, type ReplicaHealth } from './status.ts';
import { describeWatch } from './wording.ts';

interface DebugOptions extends RoutesOptions {
  readonly log: Logger;
  /** Until its caches are full, a replica would explain every URL as a 404. */
  isReady(): boolean;
}

/**
 * The check of the Host header stops DNS rebinding: a page whose name resolves to 127.0.0.1 still sends that name. Any
 * port is accepted, because `kubectl port-forward` may use any.
 */
const OWN_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

/** The caller binds this server to loopback. Most controllers are never asked, so the routes are loaded on the first request. */
export function debugServer(options: DebugOptions): Server {
  let loading: Promise<DebugRoutes> | undefined;
  return createServer(async (request, response) => {
    const refuse = (status: number, error: string) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(`${JSON.stringify({ error })}\n`);
    response.setHeader('x-content-type-options', 'nosniff').setHeader('cross-origin-resource-policy', 'same-origin');
    if (!OWN_HOST.test(request.headers.host ?? '')) return refuse(403, 'the Host must be localhost or 127.0.0.1');
    if (request.method !== 'GET' && request.method !== 'HEAD') {
      response.setHeader('allow', 'GET, HEAD');
      return refuse(405, 'nothing here can be changed; use GET');
    }
    if (!options.isReady()) return refuse(503, stillReading(options.health?.()));
    try {
      loading ??= import('./routes.ts').then(({ DebugRoutes }) => new DebugRoutes(options));
      const refusal = await (await loading).answer(request, response);
      return refusal && refuse(refusal.status, refusal.error);
    } catch (error) {
      options.log.error({ err: error }, 'a debug request failed');
      return response.headersSent ? response.destroy() : refuse(500, String(error));
    }
  });
}

function stillReading(health: ReplicaHealth | undefined): string {
  const [failing] = failingWatches(health);
  if (failing) return `this replica is still reading the cluster, and its ${describeWatch(failing)}`;
  return 'this replica is still reading the cluster; try again shortly';
}
