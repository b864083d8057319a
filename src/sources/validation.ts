// Nothing validates a hand-written KIngress, and one value that Envoy refuses makes it refuse the whole table.

import { invalid, type Problem, quote } from '../api/problem.ts';
import { isHostname, normalizeHost } from '../config/scalars.ts';
import { isForged } from '../features/forged-headers.ts';
import { type Headers, mergeHeaders, withUpperCaseEscapes } from '../model/rule.ts';

export const PATH_LIMITS = { pathBytes: 1024, splits: 1000, headers: 64, headerBytes: 8000 };

const HEADER_NAME = /^[!#$%&'*+.^_`|~0-9a-z-]+$/;
const CONTROL_CHARACTER = /[^\t\u0020-\u007e\u0080-\u{10ffff}]/u;
const FRAMING_HEADERS = new Set([
  'connection',
  'content-length',
  'expect',
  'http2-settings',
  'keep-alive',
  'proxy-connection',
  'te',
  'transfer-encoding',
  'upgrade',
]);
const PATH_CHARACTERS = /^(?:[A-Za-z0-9._~!$&'()*+,;=:@/[\]-]|%[0-9A-Fa-f]{2})*$/;
const DOT_SEGMENT = /\/\.\.?(?:[/;]|$)/;

export function tooMany(field: string, limit: number, what: string): Problem {
  return { reason: 'LimitExceeded', field, detail: `more than the limit of ${limit} ${what}`, fix: 'use fewer' };
}

export function readHost(typed: string, field: string, problems: Problem[]): string | undefined {
  const host = normalizeHost(typed);
  if (isHostname(host)) return host;
  const fix = 'use letters, digits, "-" and ".", with no scheme, path or wildcard';
  problems.push(invalid(field, `${quote(typed)} is not a host name`, fix));
  return undefined;
}

/** An empty path means every path. */
export function readPath(typed: string, field: string, problems: Problem[]): string | undefined {
  const path = typed.trim() || '/';
  if (path.length > PATH_LIMITS.pathBytes) {
    problems.push(tooMany(field, PATH_LIMITS.pathBytes, 'bytes'));
    return undefined;
  }
  const fault = pathFault(path);
  if (!fault) return withUpperCaseEscapes(path);
  const [detail, fix] = fault;
  problems.push(invalid(field, `${quote(path)} ${detail}`, fix));
  return undefined;
}

/** Requests are normalised before they are matched, so a path that is not in normal form would match nothing. */
function pathFault(path: string): [detail: string, fix: string] | undefined {
  if (!path.startsWith('/')) return ['does not start with "/"', 'write a literal prefix such as /api'];
  if (!PATH_CHARACTERS.test(path)) {
    return ['has a character that no request path has', 'write a literal prefix, percent-encoded and without a query'];
  }
  if (DOT_SEGMENT.test(path)) return ['has a dot segment', 'write the path that it resolves to'];
  for (const [encoded] of path.matchAll(/%../g)) {
    const character = String.fromCharCode(Number.parseInt(encoded.slice(1), 16));
    if (character === '\0') return ['has %00, which the gateway refuses', 'remove it'];
    if (/[\w.~-]/.test(character)) return [`has ${encoded}, which is decoded before matching`, `write "${character}"`];
  }
  return undefined;
}

/** Reads the headers that a request must have to match. */
export function readHeaderMatches(typed: Headers, field: string, problems: Problem[]): Headers {
  const headers = readHeaders(typed, field, problems);
  for (const [name] of headers) {
    if (!isForged(name) || name.startsWith('x-portico-')) continue;
    const detail = `the gateway drops ${name} from every request, so nothing would match`;
    problems.push(invalid(`${field}[${quote(name)}]`, detail, 'match a header of another name'));
  }
  return headers;
}

export function readHeaders(typed: Headers, field: string, problems: Problem[]): Headers {
  if (typed.length > PATH_LIMITS.headers) {
    problems.push(tooMany(field, PATH_LIMITS.headers, 'headers'));
    return [];
  }
  const headers = typed.map(([typedName, value]) => {
    const name = typedName.trim().toLowerCase();
    const at = `${field}[${quote(typedName)}]`;
    if (!HEADER_NAME.test(name)) {
      problems.push(invalid(at, `${quote(typedName)} is not a header name`, 'use letters, digits and "-"'));
    } else if (name === 'host') {
      problems.push(invalid(at, 'Host cannot be used here', 'match it with hosts, and change it with rewriteHost'));
    } else if (FRAMING_HEADERS.has(name) || name.startsWith('x-portico-')) {
      problems.push(invalid(at, `the gateway manages ${name} itself`, 'remove it'));
    } else if (name.length + Buffer.byteLength(value) > PATH_LIMITS.headerBytes) {
      problems.push(tooMany(at, PATH_LIMITS.headerBytes, 'bytes in one header'));
    } else if (CONTROL_CHARACTER.test(value)) {
      problems.push(invalid(at, `${quote(value)} has a line break or control character`, 'remove that character'));
    }
    return [name, value] as const;
  });
  return mergeHeaders(headers);
}
