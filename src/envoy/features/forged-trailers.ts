// Some servers merge a request's trailers into its headers. So a client's trailer is dropped if an application would
// believe a header of that name. Envoy looks at these patterns only for a request that has trailers.
import {
  HeaderMutationPerRouteSchema,
  HeaderMutationSchema,
} from '../../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { FORGED_TRAILER_PATTERNS } from '../../model/forged-headers.ts';
import { dashed, type NamePattern } from '../../settings/name-patterns.ts';
import { removal } from '../headers.ts';
import { pack, plugin } from '../wire.ts';
import type { Feature } from './feature.ts';

const FILTER = 'portico.forged_trailers';
/** Envoy limits the size of a regular expression, so a longer name is known by its beginning. */
const MAX_NAME_LENGTH = 24;

function dropping(regexes: readonly string[]) {
  return { mutations: { requestTrailersMutations: regexes.map(removal) } };
}

/** The result matches a name's twins too. */
function regexOf({ name, isPrefix }: NamePattern): string {
  const escaped = dashed(name.slice(0, MAX_NAME_LENGTH)).replace(/[$+^|]/g, '\\$&');
  return `^${escaped.replaceAll('-', '[-_.]')}${isPrefix || name.length > MAX_NAME_LENGTH ? '.*' : ''}`;
}

export const FORGED_TRAILERS: Feature = {
  filters: () => [plugin(FILTER, HeaderMutationSchema, dropping(FORGED_TRAILER_PATTERNS))],
  // The operator's names are in the tables, so that a change of them holds on open connections too.
  table({ 'extauthz-host': server, 'extauthz-upstream-headers': patterns }) {
    if (!server || patterns.length === 0) return undefined;
    return { [FILTER]: pack(HeaderMutationPerRouteSchema, dropping(patterns.map(regexOf))) };
  },
};
