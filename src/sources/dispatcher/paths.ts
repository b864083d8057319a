// Reads what the rules of a Dispatcher match.

import type { DispatcherRule } from '../../api/dispatcher.ts';
import { invalid, type Problem, quote } from '../../api/problem.ts';
import { ruleKey } from '../../model/keys.ts';
import { CHALLENGE_PREFIX, type Headers, type Match } from '../../model/rule.ts';
import { readHeaderMatches, readPath, tooMany } from '../validation.ts';

/** config/111-dispatcher.yaml has the same limits. */
const DISPATCHER_LIMITS = { rules: 64, headers: 16, headerCharacters: 1024 };

const RESERVED_PATHS = [
  { prefix: CHALLENGE_PREFIX, purpose: "the DomainMapping's ACME challenges" },
  { prefix: '/.portico/', purpose: 'signing in' },
];

/** Web frameworks write a variable segment as `/:id` or `/{id}`. */
const PARAMETER = /\/[:{]\w/;
const LETTERS = /[\p{L}\p{M}]+/gu;

export interface Path {
  readonly spec: DispatcherRule;
  readonly field: string;
  readonly match: Match;
}

/** A rule whose match cannot be read is left out, and so is the later of two that match the same. */
export function readPaths(rules: readonly DispatcherRule[], problems: Problem[]): Path[] {
  if (rules.length === 0) problems.push(invalid('spec.rules', 'there is no rule', 'add one'));
  if (rules.length > DISPATCHER_LIMITS.rules) {
    problems.push(tooMany('spec.rules', DISPATCHER_LIMITS.rules, 'rules'));
    return [];
  }
  const byKey = new Map<string, Path>();
  for (const [index, spec] of rules.entries()) {
    const field = `spec.rules[${index}]`;
    const match = readMatch(spec, field, problems);
    if (!match) continue;
    const key = ruleKey('', match);
    const twin = byKey.get(key);
    if (twin) {
      const detail = `${quote(spec.path)} matches the same requests as ${twin.field}, which gets them`;
      problems.push(invalid(`${field}.path`, detail, 'remove one of the two, or narrow it with headers'));
    } else {
      byKey.set(key, { spec, field, match });
    }
  }
  return [...byKey.values()];
}

function readMatch(spec: DispatcherRule, field: string, problems: Problem[]): Match | undefined {
  const before = problems.length;
  const path = readPrefix(spec.path, `${field}.path`, problems);
  const headers = readHeaders(spec, `${field}.headers`, problems);
  if (!path || problems.length > before) return undefined;
  return { visibility: 'ClusterLocal', pathType: path === '/' ? 'prefix' : 'segment', path, headers };
}

/** The result has no final slash, unless it is the root. */
function readPrefix(typed: string, field: string, problems: Problem[]): string | undefined {
  const refuse = (detail: string, fix: string) => void problems.push(invalid(field, `${quote(typed)} ${detail}`, fix));
  if (typed.trim() === '') return refuse('is empty', 'write / for every request, or a prefix such as /api');
  if (PARAMETER.test(typed)) return refuse('has a parameter', 'write only the prefix that comes before it');
  // A browser sends /café as /caf%C3%A9.
  const path = readPath(typed.replace(LETTERS, encodeURIComponent), field, problems);
  if (!path) return undefined;
  if (path.includes('*')) return refuse('has a wildcard', 'write a literal prefix such as /api');
  if (path.includes('//')) return refuse('has an empty segment', 'write single slashes');
  const reserved = RESERVED_PATHS.find(({ prefix }) => `${path}/`.startsWith(prefix));
  if (reserved) return refuse(`is kept for ${reserved.purpose}`, 'remove the rule');
  return path.replace(/\/$/, '') || '/';
}

function readHeaders({ headers }: DispatcherRule, field: string, problems: Problem[]): Headers {
  const typed = Object.entries(headers ?? {}).map(([name, { exact }]) => [name, exact.trim()] as const);
  if (typed.length > DISPATCHER_LIMITS.headers) {
    problems.push(tooMany(field, DISPATCHER_LIMITS.headers, 'headers'));
    return [];
  }
  const seen = new Set<string>();
  for (const [typedName, value] of typed) {
    const at = `${field}[${quote(typedName)}]`;
    const name = typedName.trim().toLowerCase();
    if (name === 'host') {
      problems.push(invalid(at, 'Host cannot be matched', 'give each domain a Dispatcher of its own'));
      return [];
    }
    if (seen.has(name)) problems.push(invalid(at, `the header ${quote(name)} is named twice`, 'remove one'));
    if (value.length > DISPATCHER_LIMITS.headerCharacters) {
      problems.push(tooMany(`${at}.exact`, DISPATCHER_LIMITS.headerCharacters, 'characters'));
    }
    seen.add(name);
  }
  return readHeaderMatches(typed, field, problems);
}
