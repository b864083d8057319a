// Envoy asks for the secrets that a filter names only while the filter's listener is warming. A filter that reaches a
// running listener by ECDS would therefore wait for ever for a secret that is new. But all users of a secret share one
// copy. So this listener, which serves nobody, has the same filters, and is replaced whenever they change.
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
