// The parts of an HTTP listener that the features and the translator both build.
import type { Message, MessageInitShape } from '@bufbuild/protobuf';
import type { RouteSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import { RouterSchema } from '../generated/envoy/extensions/filters/http/router/v3/router_pb.js';
import { HttpConnectionManagerSchema } from '../generated/envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager_pb.js';
import type { HeaderMatcher } from './match.ts';
import { type Packed, plugin, socketAddress } from './wire.ts';

export type Manager = Exclude<MessageInitShape<typeof HttpConnectionManagerSchema>, Message>;
export type HttpFilter = NonNullable<Manager['httpFilters']>[number];
export type Route = Exclude<MessageInitShape<typeof RouteSchema>, Message>;
/** The settings that a route, a virtual host or a route table has for filters, by the name of each filter. */
export type FilterSettings = Record<string, Packed>;

export const NOT_FOUND = { case: 'directResponse', value: { status: 404 } } as const;

export function pathPrefix(value: string, headers: HeaderMatcher[] = []) {
  return { pathSpecifier: { case: 'prefix', value }, headers } as const;
}

export function connectionManager(manager: Manager) {
  return plugin('envoy.filters.network.http_connection_manager', HttpConnectionManagerSchema, manager);
}

export function router(config: MessageInitShape<typeof RouterSchema> = {}): HttpFilter {
  return plugin('envoy.filters.http.router', RouterSchema, config);
}

/** A listener that opens no socket. Envoy still wants an address that no other listener has. */
export function unbound(name: string, port: number) {
  return { name, address: socketAddress('192.0.2.1', port), bindToPort: false };
}
