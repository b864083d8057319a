// Envoy turns ready when it has an answer for everything that it waits for, and one refused route table ends its wait
// for all tables. This listener serves nobody. It waits for a secret, which a gateway gets only after it has accepted
// all the rest. No setting and no tenant has a part in its bytes, so Envoy has no reason to refuse it.
import { ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import { scopesManager } from './connection-manager.ts';
import { unbound } from './listener.ts';
import { encode } from './resources.ts';
import { startupTls } from './tls.ts';

export const STARTUP_LISTENER = 'startup';

export function startupListener(): Uint8Array {
  return encode(ListenerSchema, {
    ...unbound(STARTUP_LISTENER, 1),
    // With the scopes always loaded, a listener that begins to use shards never goes live ahead of them.
    filterChains: [{ filters: [scopesManager()], transportSocket: startupTls() }],
  });
}
