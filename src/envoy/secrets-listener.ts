// A route table does not wait for the secrets that its filters name, but a listener does, and all users of a secret share
// one copy. This listener serves nobody, and has the same filters. So a new gateway is not ready before it has their
// secrets, and keeps them while its tables are replaced.
import { ListenerSchema } from '../generated/envoy/config/listener/v3/listener_pb.js';
import { RouterSchema } from '../generated/envoy/extensions/filters/http/router/v3/router_pb.js';
import { HttpConnectionManagerSchema } from '../generated/envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager_pb.js';
import type { HttpFilter } from './features/feature.ts';
import { unbound } from './listener.ts';
import { encode } from './resources.ts';
import { plugin } from './wire.ts';

export const SECRETS_LISTENER = 'secrets';

export function secretsListener(filters: readonly HttpFilter[]): Uint8Array {
  const manager = plugin('envoy.filters.network.http_connection_manager', HttpConnectionManagerSchema, {
    statPrefix: SECRETS_LISTENER,
    routeSpecifier: { case: 'routeConfig', value: {} },
    httpFilters: [...filters, plugin('envoy.filters.http.router', RouterSchema, {})],
  });
  return encode(ListenerSchema, { ...unbound(SECRETS_LISTENER, 3), filterChains: [{ filters: [manager] }] });
}
