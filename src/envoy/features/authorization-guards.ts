// Two scripts stand around the authorization filter. The first drops a client's copies of the headers that only the
// server may give an application. The second keeps the server's cookies from applications, in both directions.
//
// Both run on every route and listener, also where the server is not asked. They are there whenever a server is set,
// without a script while they have nothing to do, so that a change of their settings holds on open connections too.

import { coversHeader, dashed, type NamePattern } from '../../settings/name-patterns.ts';
import type { Settings } from '../../settings/settings.ts';
import { HELPERS, luaFilter, luaModule } from '../lua/builder.ts';

/** The namespace of the dynamic metadata that holds the dropped headers which the server is still to see. */
const DROPPED = 'portico.dropped';

const NAME_PATTERNS = luaModule(new URL('name-patterns.lua', import.meta.url));
const UPSTREAM_HEADERS = luaModule(new URL('upstream-headers.lua', import.meta.url), {}, [NAME_PATTERNS]);
const HIDDEN_COOKIES = luaModule(new URL('hidden-cookies.lua', import.meta.url), {}, [HELPERS, NAME_PATTERNS]);

function luaSet(names: readonly string[]) {
  return Object.fromEntries(names.map((name) => [name, true]));
}

function luaPatterns(patterns: readonly NamePattern[]) {
  return {
    names: luaSet(patterns.filter(({ isPrefix }) => !isPrefix).map(({ name }) => name)),
    prefixes: patterns.filter(({ isPrefix }) => isPrefix).map(({ name }) => name),
  };
}

/** The headers that the server both reads and writes, such as `Authorization` where it exchanges a token. */
function exchangedHeaders(settings: Settings): string[] {
  const sent = settings['extauthz-request-headers'].filter(({ isPrefix }) => !isPrefix).map(({ name }) => name);
  const isDropped = (name: string) => settings['extauthz-upstream-headers'].some((each) => coversHeader(each, name));
  return [...new Set(['authorization', ...sent])].filter(isDropped);
}

/** The headers that give an HTTP server the client's values of those, although the request has lost them. */
export function exchangedHeaderValues(settings: Settings) {
  return exchangedHeaders(settings).map((key) => ({ key, value: `%DYNAMIC_METADATA(${DROPPED}:${key})%` }));
}

export function upstreamHeadersFilter(settings: Settings) {
  const patterns = settings['extauthz-upstream-headers'].map((each) => ({ ...each, name: dashed(each.name) }));
  const constants = { DROPPED, EXCHANGED: luaSet(exchangedHeaders(settings)), PATTERNS: luaPatterns(patterns) };
  const script = { ...UPSTREAM_HEADERS, constants };
  return luaFilter('portico.upstream_headers', patterns.length > 0 ? script : undefined);
}

export function hiddenCookiesFilter({ 'extauthz-hidden-cookies': patterns }: Settings) {
  const script = { ...HIDDEN_COOKIES, constants: { PATTERNS: luaPatterns(patterns) } };
  return luaFilter('portico.hidden_cookies', patterns.length > 0 ? script : undefined);
}
