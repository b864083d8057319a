// Some requests belong to a mount although their path lies outside it:
//
// - A stray, such as /static/app.js from a page under /shop/cart/, is redirected to /shop/cart/static/app.js.
// - An inserted well-known path, such as /.well-known/openid-configuration/shop/cart, is served by the mount.
//
// A few stub routes on each shared host catch the candidates, and only those run the script. The script finds out
// whether a mount exists by having Envoy look up a path in it. If none does, it marks the request so that the stubs no
// longer match, and the request goes on to whatever would have had it. table/lookup.ts does the same in TypeScript.
//
// A Dispatcher's stripped prefixes differ in depth, and are few. So their host lists its rules in its metadata, and the
// script looks the page and the new path up in that list.

import { isDeepStrictEqual } from 'node:util';
import type { JsonObject } from '@bufbuild/protobuf';
import { LISTENER_HEADER, METADATA, STUBS_HEADER } from '../../envoy/headers.ts';
import {
  type FilterSettings,
  type HeaderMatcher,
  headerAbsent,
  headerBegins,
  headerIs,
  headerPresent,
  NOT_FOUND,
  not,
  pathPrefix,
  type Route,
  routeMatch,
} from '../../envoy/http.ts';
import { HELPERS, luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import { REROUTE } from '../../envoy/shard-of.ts';
import { isPublic, type MountsSummary, type Rule } from '../../model/rule.ts';
import { type FilterFeature, fixedFilter } from '../feature.ts';
import { MOUNT_LOOKUP_FILTER, MOUNTS } from './mounts.ts';
import {
  AUTHORIZATION_SERVER,
  firstRuleAboveDocuments,
  NO_USABLE_REFERER,
  PROTECTED_RESOURCE,
  redirectsStrays,
  WELL_KNOWN_DOCUMENTS,
} from './paths.ts';

/** The filter's name is also the namespace of the route metadata that its script can read. */
const FILTER = 'portico.mounts';
const SCRIPT_NAME = 'stubs';
const STUB_NAMES = { document: 'well-known', unrouted: 'stray', root: 'stray-before-root' };

const CONSTANTS = { AUTHORIZATION_SERVER, METADATA, NO_USABLE_REFERER, PROTECTED_RESOURCE, STUB_NAMES, STUBS_HEADER };
const SCRIPT = luaModule(new URL('strays.lua', import.meta.url), CONSTANTS, [HELPERS, MOUNTS, REROUTE]);

const RUN_SCRIPT = { [FILTER]: runScript(SCRIPT_NAME) };

const MEETS_FIRST_STUB = headerAbsent(STUBS_HEADER);

export const STRAYS: FilterFeature = {
  filters: [fixedFilter(luaFilter(FILTER, SCRIPT, { scriptName: SCRIPT_NAME }), { scope: 'mounts', inline: true })],
};

/** The name of a route tells the scripts of an ordinary mount. Only the others need metadata. */
export function mountMetadata({ mount }: Rule) {
  if (!mount || (mount.strip && mount.rewriteResponses && mount.strays === 'unrouted')) return undefined;
  return {
    [FILTER]: { prefix: mount.prefix, keep: !mount.strip, strays: mount.strays },
    ...(!mount.rewriteResponses && { [MOUNT_LOOKUP_FILTER.name]: { prefix: mount.prefix } }),
  };
}

interface SharedHostContext extends MountsSummary {
  readonly authorizesMisses: boolean;
  /** What reroute.lua has to know of the route tables. The stubs hand it to the script. */
  readonly tables: JsonObject;
  /** These settings turn on the filters that a request may need once a stub has handed it on. */
  readonly filterSettings: FilterSettings;
}

/** The routes of a shared host's `rules` outside the mounts, with the stubs in their places among them. */
export function withStubs(
  rules: readonly Rule[],
  routesFor: (rule: Rule) => Route[],
  host: SharedHostContext,
): Route[] {
  const documents = WELL_KNOWN_DOCUMENTS.map((path) => stub(STUB_NAMES.document, `${path}/`, [MEETS_FIRST_STUB], host));
  const afterDocuments = firstRuleAboveDocuments(rules);
  const mayBeStray = [MEETS_FIRST_STUB, ...(host.authorizesMisses ? host.authorizationPaths.flatMap(pathOutside) : [])];
  const routes: Route[] = [];
  for (const rule of rules) {
    if (rule === afterDocuments) routes.push(...documents);
    if (host.strays === 'always' && isPublic(rule) && rule.match.path === '/') {
      const headers = [...routeMatch(rule.match).headers, headerPresent('referer'), ...mayBeStray];
      routes.push(stub(STUB_NAMES.root, '/', headers, host));
    }
    routes.push(...routesFor(rule));
  }
  if (!afterDocuments) routes.push(...documents);
  if (host.strays !== 'off') routes.push(stub(STUB_NAMES.unrouted, '/', mayBeStray, host));
  return routes;
}

/** What a host that is not shared needs, so that the strays of its stripped prefixes are redirected. */
export function listedStrays(rules: readonly Rule[]) {
  if (!redirectsStrays(rules, 'unrouted')) return undefined;
  const beforeRoot = redirectsStrays(rules, 'always');
  const listed: ListEntry[] = [];
  const entries = rules.filter(({ match }) => match.path !== '/').map(listEntry);
  for (const entry of entries.reverse()) {
    if (!isRepeatedBy(entry, listed[0])) listed.unshift(entry);
  }
  return {
    filterMetadata: { [FILTER]: { rules: listed } },
    /** A `/` rule runs the script itself. Its requests are then served even while a gateway lacks the filter. */
    withScript(routes: Route[], { match }: Rule): Route[] {
      if (!beforeRoot || match.path !== '/') return routes;
      return routes.map((each) => ({ ...each, typedPerFilterConfig: { ...each.typedPerFilterConfig, ...RUN_SCRIPT } }));
    },
    lastRoute: stub(STUB_NAMES.unrouted, '/', [MEETS_FIRST_STUB]),
  };
}

type ListEntry = ReturnType<typeof listEntry>;

function listEntry({ match, mount }: Rule) {
  return {
    path: match.path,
    segment: match.pathType === 'segment',
    headers: Object.fromEntries(isPublic({ match }) ? match.headers : [...match.headers, [LISTENER_HEADER, 'local']]),
    prefix: mount?.prefix ?? false,
    strays: mount?.strays ?? 'off',
  };
}

/** A target has a rule for each of its tags, and the script need not tell those apart. */
function isRepeatedBy({ headers, ...entry }: ListEntry, next: ListEntry | undefined): boolean {
  if (!next || !isDeepStrictEqual({ ...entry, headers: next.headers }, next)) return false;
  return Object.entries(next.headers).every(([name, value]) => headers[name] === value);
}

/** Envoy's `:path` includes the query. */
function pathOutside(prefix: string): HeaderMatcher[] {
  return [headerIs(':path', prefix), headerBegins(':path', `${prefix}/`), headerBegins(':path', `${prefix}?`)].map(not);
}

function stub(name: string, prefix: string, headers: HeaderMatcher[], host?: SharedHostContext): Route {
  return {
    name,
    match: pathPrefix(prefix, headers),
    // Only a listener without the filter gets this far.
    action: NOT_FOUND,
    ...(host && { metadata: { filterMetadata: { [FILTER]: { depth: host.depth, ...host.tables } } } }),
    typedPerFilterConfig: { ...host?.filterSettings, ...RUN_SCRIPT },
  };
}
