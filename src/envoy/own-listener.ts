// A listener that only the gateway's own scripts call.
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Listener_DrainType, ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import { socketCluster } from './cluster.ts';
import type { GatewayConfig } from './config.ts';
import { connectionManager, type Manager } from './http.ts';
import { encode, type TypedResource } from './resources.ts';

/** The listener, and the cluster of the same name that leads to it. */
export function ownListener(name: string, manager: Manager, config: GatewayConfig): TypedResource[] {
  const path = socketPath(name, config);
  const listener = encode(ListenerSchema, {
    name,
    address: { address: { case: 'pipe', value: { path } } },
    filterChains: [{ filters: [connectionManager({ statPrefix: name, generateRequestId: false, ...manager })] }],
    // A request that the gateway has accepted must be able to finish, also while the pod is stopping or overloaded.
    drainType: Listener_DrainType.MODIFY_ONLY,
    ignoreGlobalConnLimit: true,
    bypassOverloadManager: true,
  });
  return [
    ['clusters', name, socketCluster(name, path)],
    ['listeners', name, listener],
  ];
}

/** No network reaches a Unix socket. The gateway's own port keeps it apart from another gateway's. */
function socketPath(listener: string, { ports }: GatewayConfig): string {
  const name = `portico-${listener}-${ports.http}`;
  // Linux's abstract sockets need no file. A gateway runs on another system only under `dev`, beside this process.
  return process.platform === 'linux' ? `@${name}` : join(tmpdir(), name);
}
