import { dashed, type NamePattern } from '../config/http-names.ts';
import type { ListenerGroup, RouteOptions } from '../envoy/config.ts';
import { mutation, removal } from '../envoy/headers.ts';
import { extension, pack } from '../envoy/wire.ts';
import { HeaderValueOption_HeaderAppendAction as AppendAction } from '../generated/envoy/config/core/v3/base_pb.js';
import {
  HeaderMutationPerRouteSchema,
  HeaderMutationSchema,
} from '../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { type FilterFeature, fixedFilter } from './feature.ts';

// Logs, authorization servers and applications believe some headers because the gateway sets them. A client's own
// copies are dropped before anything reads them. So are their twins: CGI, WSGI, Rack and PHP read `X_Forwarded_Prefix`,
// and PHP also `X.Forwarded.Prefix`, as `X-Forwarded-Prefix`. Other names with underscores pass.

const FORGED_NAMES = [
  'x[-_.](envoy|portico)[-_.].*',
  // Knative's activator forwards to whichever revision these name, and not every rule that leads to it sets them.
  'knative-serving-(namespace|revision)',
  'x([_.]forwarded[-_.]|-forwarded[_.])(for|host|port|prefix|proto|client[-_.]cert)',
  'x(-forwarded-client[_.]cert|([_.]request[-_.]|-request[_.])id)',
  'k([_.](network|original)[-_.]|-(network|original)[_.])(hash|probe|host)',
  'knative([_.]serving[-_.]|-serving[_.]|-serving-default[_.]).*',
].join('|');

/** The gateway or Knative checks or replaces these in a header, but nothing does in a trailer. */
const CHECKED_NAMES = [
  'x-forwarded-(for|host|port|prefix|proto|client-cert)',
  'x-request-id|k-(network|original)-(hash|probe|host)',
  'knative-serving-.*',
  'authorization|cookie|forwarded|host',
].join('|');

/**
 * Knative's queue-proxy makes K-Original-Host the application's Host. Only the cluster-local listener lets it pass,
 * because another plugin's gateway sends it there for a DomainMapping.
 */
export function forgedHeaderRemoval(group: ListenerGroup) {
  return removal(group === 'local' ? FORGED_NAMES : `${FORGED_NAMES}|k-original-host`);
}

const FORGED = new RegExp(`^(?:${FORGED_NAMES})$`);

/** Whether the gateway drops a client's header of this name, which is in lower case. */
export function isForged(name: string): boolean {
  return FORGED.test(name);
}

// Some servers merge a request's trailers into its headers. So a client's trailer is dropped if an application would
// believe a header of that name. Envoy looks at these patterns only for a request that has trailers.

/** The result matches a name's twins too. */
function regexOf({ name, isPrefix }: NamePattern): string {
  const escaped = dashed(name).replace(/[$+^|]/g, '\\$&');
  return escaped.replaceAll('-', '[-_.]') + (isPrefix ? '.*' : '');
}

/**
 * Envoy forwards Connection only in a request to upgrade, and then as the client wrote it. Knative's proxies drop every
 * header that it names, also those that the gateway has set.
 */
const ONLY_UPGRADE = mutation({
  header: { key: 'connection', value: 'Upgrade' },
  appendAction: AppendAction.OVERWRITE_IF_EXISTS,
});

const FILTER = extension('portico.forged_trailers', HeaderMutationSchema, {
  mutations: {
    requestMutations: [ONLY_UPGRADE],
    requestTrailersMutations: [removal(`${FORGED_NAMES}|${CHECKED_NAMES}`)],
  },
});

/** The operator's names are in the tables, so that a change of them holds on open connections too. */
function table({ upstreamHeaders }: RouteOptions) {
  if (upstreamHeaders.length === 0) return undefined;
  const requestTrailersMutations = upstreamHeaders.map(regexOf).map(removal);
  return pack(HeaderMutationPerRouteSchema, { mutations: { requestTrailersMutations } });
}

export const FORGED_TRAILERS: FilterFeature = { filters: [fixedFilter(FILTER, { inline: true, table })] };
