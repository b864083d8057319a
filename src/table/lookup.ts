// Follows one request through the table, as the gateway would.

import { normalizeHost } from '../config/scalars.ts';
import {
  documentPath,
  firstRuleAboveDocuments,
  insertedDocument,
  NO_USABLE_REFERER,
  PROTECTED_RESOURCE,
  redirectsStrays,
  spelledOut,
} from '../features/mounts/paths.ts';
import { onLocalListener } from '../model/policy.ts';
import { ANY_HOST, type Match, type MountsSummary, matchesPath, type Rule } from '../model/rule.ts';
import type { HostView } from './host.ts';
import type { TableView } from './table.ts';

export interface Request {
  readonly listener: 'external' | 'private' | 'local';
  readonly scheme: 'http' | 'https';
  /** The `X-Forwarded-Proto` that Envoy has let stand, which it uses where a redirect keeps the scheme. */
  readonly claimedScheme?: 'http' | 'https';
  readonly host: string;
  /** The path and query, as sent. */
  readonly target: string;
  /** The names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
}

export type Answer =
  | { readonly outcome: 'bad request' }
  /** `path` is the request's, normalised. */
  | (Decision & { readonly path: string });

type Decision =
  /** `refusal` is the reason in the access log, for a request that may have left its mount and cannot be led back. */
  | { readonly outcome: 'no route'; readonly refusal?: typeof NO_USABLE_REFERER }
  | { readonly outcome: 'redirect'; readonly rule: Rule; readonly status: 301 | 307 | 308; readonly location: string }
  /** `target` is the path and query that the application sees. */
  | { readonly outcome: 'forward'; readonly rule: Rule; readonly target: string };

export function lookup(table: TableView, request: Request): Answer {
  const queryAt = request.target.includes('?') ? request.target.indexOf('?') : request.target.length;
  const query = request.target.slice(queryAt);
  const path = normalizePath(request.target.slice(0, queryAt));
  return path === undefined ? { outcome: 'bad request' } : { ...decide(table, request, path, query), path };
}

function decide(table: TableView, request: Request, path: string, query: string): Decision {
  const name = normalizeHost(request.host);
  if (request.listener === 'external' && table.isPrivate(name)) return { outcome: 'no route' };
  const named = table.host(name);
  const host = named && !named.isEmpty ? named : table.host(ANY_HOST);
  if (!host) return { outcome: 'no route' };
  const rule = ruleFor(host, request, path);
  const { mounts, shared, rules } = host.sectionFor(path);
  let stray: Stray | undefined;
  if (!shared && redirectsStrays(rules, 'unrouted')) stray = findListedStray(request, path, rule, rules);
  const lookAt = (target: string) => ruleFor(host, request, target);
  if (mounts && insertedDocument(path)) {
    const document = keepsDocument(rules, request, path) ? undefined : findDocument(path, mounts.depth, lookAt);
    if (document) return answerBy(document.rule, request, document.path, query);
  } else if (mounts && mounts.strays !== 'off' && !isLeftToAuthorization(table, mounts, path)) {
    // A cluster-local rule comes before everything else on its listener.
    if (rule?.match.visibility !== 'ClusterLocal') stray = findStray(request, path, rule, mounts.depth, lookAt);
  }
  if (stray && stray !== NO_USABLE_REFERER) return strayRedirect(stray, path + query);
  if (rule) return answerBy(rule, request, path, query);
  return { outcome: 'no route', ...(stray && { refusal: stray }) };
}

function ruleFor(host: HostView, request: Request, path: string): Rule | undefined {
  const takes = ({ match }: Rule) => matches(match, request, path);
  const rule = host.sectionFor(path).rules.find(takes);
  const redirect = rule && spelledOut(rule).find((each) => each.match.navigation && takes(each));
  return redirect ?? rule;
}

function isLeftToAuthorization(table: TableView, { authorizationPaths }: MountsSummary, path: string): boolean {
  return table.hasAuthorizationServer() && authorizationPaths.some((reserved) => `${path}/`.startsWith(`${reserved}/`));
}

function keepsDocument(rules: readonly Rule[], request: Request, path: string): boolean {
  const above = firstRuleAboveDocuments(rules);
  return rules.slice(0, above && rules.indexOf(above)).some(({ match }) => matches(match, request, path));
}

type LookAt = (path: string) => Rule | undefined;

/** The rule that serves an inserted well-known path, and the path that it is given. */
function findDocument(path: string, depth: number, lookAt: LookAt): { rule: Rule; path: string } | undefined {
  const document = insertedDocument(path);
  if (!document) return undefined;
  const prefix = mountPrefixIn(path.slice(document.length), depth);
  if (!prefix) return undefined;
  const inside = prefix + documentPath(document, prefix, path.slice(document.length + prefix.length));
  const rule = lookAt(inside);
  if (rule?.mount?.prefix !== prefix) return undefined;
  return { rule, path: document === PROTECTED_RESOURCE && !rule.mount.strip ? path : inside };
}

/** The rule of the mount that a stray is redirected to, or the reason why its mount is unknown. */
type Stray = Rule | typeof NO_USABLE_REFERER;

/** `matched` is the rule that the request has if it is no stray. */
function findStray(
  request: Request,
  path: string,
  matched: Rule | undefined,
  depth: number,
  lookAt: LookAt,
): Stray | undefined {
  const prefix = mountPrefixIn(referringPath(request) ?? '', depth);
  if (!prefix) return NO_USABLE_REFERER;
  const rule = lookAt(prefix + path);
  if (rule?.mount?.prefix !== prefix) return NO_USABLE_REFERER;
  if (rule.mount.strays === 'off') return undefined;
  return !matched || (matched.match.path === '/' && rule.mount.strays === 'always') ? rule : undefined;
}

/** The same for a Dispatcher's stripped prefixes, on a host that is not shared. */
function findListedStray(
  request: Request,
  path: string,
  matched: Rule | undefined,
  rules: readonly Rule[],
): Stray | undefined {
  const lookAt = (at: string) => rules.find(({ match }) => match.path !== '/' && matches(match, request, at));
  const page = referringPath(request);
  const prefix = page === undefined ? undefined : lookAt(page)?.mount?.prefix;
  if (prefix === undefined) return NO_USABLE_REFERER;
  const rule = lookAt(path) ? undefined : lookAt(prefix + path);
  if (!rule?.mount || rule.mount.prefix !== prefix) return undefined;
  return rule.mount.strays === 'always' || (!matched && rule.mount.strays === 'unrouted') ? rule : undefined;
}

/** The path of the page that a request comes from, if that page is on the same host. */
function referringPath({ headers, host }: Request): string | undefined {
  const [, authority = '', page = ''] = /^https?:\/\/([^/?#]*)([^?#]*)/i.exec(headers.referer ?? '') ?? [];
  const canonical = (text: string) => text.toLowerCase().replace(/:80$/, '').replace(/:443$/, '');
  return canonical(authority) === canonical(host) ? page : undefined;
}

function strayRedirect(rule: Rule, target: string): Decision {
  return { outcome: 'redirect', rule, status: 307, location: rule.mount?.prefix + target };
}

/** The beginning of a path, if it has the form of a mount's prefix. A Dispatcher's stripped prefix may have another. */
function mountPrefixIn(path: string, depth: number): string | undefined {
  return new RegExp(`^(/[\\w~-][\\w.~-]*){${depth}}(?=/|$)`).exec(path)?.[0];
}

function answerBy(rule: Rule, request: Request, path: string, query: string): Decision {
  if (rule.action.type === 'redirect') {
    const location = `${request.claimedScheme ?? request.scheme}://${request.host}${rule.action.path}${query}`;
    return { outcome: 'redirect', rule, status: 308, location };
  }
  if (rule.redirectToHttps && request.listener !== 'local' && request.scheme === 'http') {
    return {
      outcome: 'redirect',
      rule,
      // This is the answer to GET and HEAD. Other methods get 308.
      status: 301,
      location: `https://${rule.httpsAuthority ?? request.host.replace(/:80$/, '')}${path}${query}`,
    };
  }
  return {
    outcome: 'forward',
    rule: request.listener === 'local' && rule.service.closed ? onLocalListener(rule) : rule,
    target: (path.slice(rule.mount?.strip ? rule.mount.prefix.length : 0) || '/') + query,
  };
}

function matches(
  { visibility, pathType, path, headers, navigation, notForPods }: Match,
  request: Request,
  requestPath: string,
): boolean {
  return (
    (request.listener === 'local' ? !notForPods : visibility === 'ExternalIP') &&
    matchesPath({ pathType, path }, requestPath) &&
    headers.every(([name, value]) => request.headers[name] === value) &&
    (!navigation || isNavigation(request))
  );
}

function isNavigation({ headers }: Request): boolean {
  const mode = headers['sec-fetch-mode'];
  return mode === undefined ? (headers.accept?.includes('text/html') ?? false) : mode === 'navigate';
}

/** Does what Envoy's `normalize_path` does. It returns undefined for a path that Envoy refuses. */
function normalizePath(raw: string): string | undefined {
  if (!raw.startsWith('/') || /%00|[^!-~]|#/.test(raw)) return undefined;
  const spelled = raw
    .replaceAll('\\', '/')
    .replace(/%[0-9a-f]{2}/gi, (encoded) => {
      const character = String.fromCharCode(Number.parseInt(encoded.slice(1), 16));
      return /[\w.~-]/.test(character) ? character : encoded;
    })
    .replace(/["<>^`{|}]/g, encodeURIComponent);

  const kept: string[] = [];
  const segments = spelled.slice(1).split('/');
  for (const [index, segment] of segments.entries()) {
    const dots = /^(\.\.?)(?:;.*)?$/.exec(segment)?.[1];
    if (dots === '..') kept.pop();
    if (!dots) kept.push(segment);
    else if (index === segments.length - 1) kept.push('');
  }
  return `/${kept.join('/')}`;
}
