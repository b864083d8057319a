// Follows one request through the table, as the gateway would.

import type { Match, Rule } from '../model/rule.ts';
import { ANY_HOST } from '../model/rules.ts';
import { normalizeHost } from '../settings/hostname.ts';
import type { TableView } from './table.ts';

export interface Request {
  readonly listener: 'external' | 'local';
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
  | { readonly outcome: 'no route' }
  | { readonly outcome: 'redirect'; readonly rule: Rule; readonly status: 301 | 308; readonly location: string }
  /** `target` is the path and query that the application sees. */
  | { readonly outcome: 'forward'; readonly rule: Rule; readonly target: string };

export function lookup(table: TableView, request: Request): Answer {
  const queryAt = request.target.includes('?') ? request.target.indexOf('?') : request.target.length;
  const query = request.target.slice(queryAt);
  const path = normalizePath(request.target.slice(0, queryAt));
  return path === undefined ? { outcome: 'bad request' } : { ...decide(table, request, path, query), path };
}

function decide(table: TableView, request: Request, path: string, query: string): Decision {
  const host = table.host(normalizeHost(request.host));
  const section = (host && !host.isEmpty ? host : table.host(ANY_HOST))?.sectionFor(path);
  const rule = section?.rules.find(({ match }) => matches(match, request, path));
  if (!rule) return { outcome: 'no route' };

  if (rule.action.type === 'redirect') {
    const location = `${request.claimedScheme ?? request.scheme}://${request.host}${rule.action.path}${query}`;
    return { outcome: 'redirect', rule, status: 308, location };
  }
  if (rule.redirectToHttps && request.listener === 'external' && request.scheme === 'http') {
    return {
      outcome: 'redirect',
      rule,
      status: 301,
      location: `https://${request.host.replace(/:80$/, '')}${path}${query}`,
    };
  }
  return { outcome: 'forward', rule, target: path.slice(rule.mount?.strip ? rule.mount.prefix.length : 0) + query };
}

function matches({ visibility, pathType, path, headers }: Match, request: Request, requestPath: string): boolean {
  return (
    (visibility === 'ExternalIP' || request.listener === 'local') &&
    (pathType === 'exact' ? requestPath === path : requestPath.startsWith(path)) &&
    headers.every(([name, value]) => request.headers[name] === value)
  );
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
