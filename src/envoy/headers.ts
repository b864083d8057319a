import { HeaderValueOption_HeaderAppendAction as AppendAction } from '../generated/envoy/config/core/v3/base_pb.js';
import { matching } from './wire.ts';

// One table serves all listeners. Each listener overwrites these before routing, and the table removes them after.
/** `external`, `private` or `local`. A probe says which of them it wants to see. */
export const LISTENER_HEADER = 'x-portico-listener';
/** The scheme that the client used, as far as it can be trusted. */
export const SCHEME_HEADER = 'x-portico-scheme';
/**
 * How proxies write a scheme in `X-Forwarded-Proto`. Traefik writes `wss` for a WebSocket, and a chain of proxies may
 * write a list, whose first item is the client's.
 */
export const SCHEME_SPELLINGS = { https: /^(https|wss) *(,|$)/i, http: /^(http|ws) *(,|$)/i };
export const SHARD_HEADER = 'x-portico-shard';
/** The gateway sets this on a request that a shared host's stub route has had, so that no stub matches it again. */
export const STUBS_HEADER = 'x-portico-stubs';
/** The client's address as far as it can be trusted. Only the routes whose policies go by it have this header. */
export const CLIENT_ADDRESS_HEADER = 'x-portico-client-address';

/** A probe's way to say `Connection` to the backend, which HTTP/2 has none for. */
export const CONNECTION_HEADER = 'x-portico-connection';

// Stamped on every answer of the probe listener.
export const RULE_STAMP_HEADER = 'x-portico-rule';
export const DETAILS_STAMP_HEADER = 'x-portico-details';

export const PROBE_HASH_HEADER = 'k-network-hash';

/** The namespace of our metadata, on routes and clusters. */
export const METADATA = 'portico';
/** A request has this namespace of dynamic metadata if a script answers it with a body, which the gateway then keeps. */
export const OWN_BODY = 'portico.own_body';
/** A request has this one if its policy's `cors` lets its origin send cookies. */
export const TRUSTED_ORIGIN = 'portico.trusted_origin';

export function routeMetadata(key: 'namespace' | 'service'): string {
  return `%METADATA(ROUTE:${METADATA}:${key})%`;
}

/** Replaces a header with the result of an Envoy format string. An empty result leaves the header as it was. */
export function formatted(key: string, format: string) {
  return { header: { key, value: format }, appendAction: AppendAction.OVERWRITE_IF_EXISTS_OR_ADD };
}

/** What an application under a prefix is told of the URL that the client used, besides that prefix. */
export const FORWARDED_ORIGIN = [
  formatted('x-forwarded-host', '%REQ(:AUTHORITY)%'),
  formatted('x-forwarded-proto', `%REQ(${SCHEME_HEADER})%`),
];

/** Replaces a header with text in which nothing is a directive. */
export function literal(key: string, text: string) {
  return { ...formatted(key, text.replaceAll('%', '%%')), keepEmptyValue: text === '' };
}

export function mutation(option: ReturnType<typeof formatted>, keepEmptyValue = false) {
  return { action: { case: 'append', value: { ...option, keepEmptyValue } } } as const;
}

/** Removes each field whose whole name matches. */
export function removal(regex: string) {
  return { action: { case: 'removeOnMatch', value: { keyMatcher: matching(regex) } } } as const;
}
