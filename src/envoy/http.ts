// The parts of an HTTP listener, and of its routes, that the features and the translator both build.
import type { JsonObject, Message, MessageInitShape } from '@bufbuild/protobuf';
import type { HeaderMatcherSchema, RouteSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import { RouterSchema } from '../generated/envoy/extensions/filters/http/router/v3/router_pb.js';
import { HttpConnectionManagerSchema } from '../generated/envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager_pb.js';
import type { Match } from '../model/rule.ts';
import { LISTENER_HEADER } from './headers.ts';
import { beginning, containing, exactly, matching, type Packed, plugin, socketAddress } from './wire.ts';

export type Manager = Exclude<MessageInitShape<typeof HttpConnectionManagerSchema>, Message>;
export type HttpFilter = NonNullable<Manager['httpFilters']>[number];
export type Route = Exclude<MessageInitShape<typeof RouteSchema>, Message>;
/** The settings that a route, a virtual host or a route table has for filters, by the name of each filter. */
export type FilterSettings = Record<string, Packed>;

export const NOT_FOUND = { case: 'directResponse', value: { status: 404 } } as const;

export function pathPrefix(value: string, headers: HeaderMatcher[] = []) {
  return { pathSpecifier: { case: 'prefix', value }, headers } as const;
}

/** The `metadata` of a route or a virtual host. It is left out where it would be empty. */
export function metadataField(filterMetadata: Record<string, JsonObject>) {
  return Object.keys(filterMetadata).length > 0 ? { metadata: { filterMetadata } } : {};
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

export type HeaderMatcher = MessageInitShape<typeof HeaderMatcherSchema>;

/** Browsers send Sec-Fetch-Mode only to secure origins. Elsewhere, a navigation is what asks for HTML. */
export const NAVIGATIONS: readonly (readonly HeaderMatcher[])[] = [
  [headerIs('sec-fetch-mode', 'navigate')],
  [headerAbsent('sec-fetch-mode'), headerContains('accept', 'text/html')],
];

const PATH_SPECIFIERS = { prefix: 'prefix', segment: 'pathSeparatedPrefix', exact: 'path' } as const;

export function routeMatch({ visibility, pathType, path, headers, notForPods }: Match) {
  const matchers = headers.map(([name, value]) => headerIs(name, value));
  if (visibility === 'ClusterLocal') matchers.push(headerIs(LISTENER_HEADER, 'local'));
  if (notForPods) matchers.push(not(headerIs(LISTENER_HEADER, 'local')));
  const pathSpecifier = { case: PATH_SPECIFIERS[pathType], value: path } as const;
  if (!/%\d?[A-F]/.test(path)) return { pathSpecifier, headers: matchers };
  return { pathSpecifier, caseSensitive: false, headers: [...matchers, pathBeginsInAnyEscapeCase(path)] };
}

/**
 * Envoy compares percent-escapes as text, and the application must get them as they were sent, as a signature may cover
 * them. So a path that has letters in its escapes is matched in any case, and this matcher holds its other letters to
 * theirs. A route that matched by this expression alone could not strip a prefix.
 */
function pathBeginsInAnyEscapeCase(path: string): HeaderMatcher {
  const regex = `${path.replace(/[$()*+.[\]]/g, '\\$&').replace(/%../g, '(?i:$&)')}\\C*`;
  return { name: ':path', headerMatchSpecifier: { case: 'stringMatch', value: matching(regex) } };
}

export function headerIs(name: string, value: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'stringMatch', value: exactly(value) } };
}

export function headerBegins(name: string, value: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'stringMatch', value: beginning(value) } };
}

export function headerPresent(name: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'presentMatch', value: true } };
}

export function headerAbsent(name: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'presentMatch', value: false } };
}

export function headerContains(name: string, text: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'stringMatch', value: containing(text) } };
}

export function not(matcher: HeaderMatcher): HeaderMatcher {
  return { ...matcher, invertMatch: true };
}
