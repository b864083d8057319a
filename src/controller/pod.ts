// What the controller and the sign-in service both need in order to run as a pod.

import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { Server } from 'node:net';
import { collectDefaultMetrics, type Registry } from 'prom-client';
import { DEFAULT_INSTALLATION, type Installation } from '../api/names.ts';
import { normalizeHost } from '../config/scalars.ts';

export async function findInstallation(env: NodeJS.ProcessEnv, resolvConf = '/etc/resolv.conf'): Promise<Installation> {
  const searched = searchedClusterDomain(await readFile(resolvConf, 'utf8').catch(() => ''));
  return {
    systemNamespace: env.SYSTEM_NAMESPACE?.trim() || DEFAULT_INSTALLATION.systemNamespace,
    gatewayNamespace: env.GATEWAY_NAMESPACE?.trim() || DEFAULT_INSTALLATION.gatewayNamespace,
    clusterDomain: normalizeHost(env.CLUSTER_DOMAIN || searched || DEFAULT_INSTALLATION.clusterDomain),
  };
}

/** As in Knative's own components, the first entry of the DNS search path that starts with `svc.` names the domain. */
function searchedClusterDomain(resolvConf: string): string | undefined {
  for (const line of resolvConf.split('\n')) {
    const [keyword, ...entries] = line.split(/\s+/);
    const entry = entries.find((each) => each.startsWith('svc.'));
    if (keyword === 'search' && entry) return entry.slice('svc.'.length);
  }
  return undefined;
}

interface Listening {
  readonly port: number;
  /** Without a host, the server listens on every IPv4 and IPv6 address. */
  readonly host?: string;
  /** The command-line flag that an error offers for choosing another port. */
  readonly flag?: string;
}

/** Resolves to the port that was opened. For port 0, the system chooses a free one. */
export async function listen(server: Server, { port, host, flag }: Listening): Promise<number> {
  try {
    await once(server.listen({ port, host }), 'listening');
  } catch (error) {
    const code = error instanceof Error && 'code' in error ? error.code : error;
    const cause = code === 'EADDRINUSE' ? 'is taken; stop the program that uses it' : `cannot be opened (${code})`;
    throw new Error(`port ${port} ${cause}${flag ? `, or choose another with ${flag}` : ''}`);
  }
  const address = server.address();
  return typeof address === 'object' && address ? address.port : port;
}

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
