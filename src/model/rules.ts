// Small operations on rules, which the sources, the table and the gateway's configuration all use.
import { hash } from 'node:crypto';
import { BY_KEY } from '../api/manifest.ts';
import { closureOf, type Policy } from './policy.ts';
import type { Action, Backend, DraftRule, Headers, Match, Rule, Split } from './rule.ts';

/** The host of a rule that names none. */
export const ANY_HOST = '*';
export const CHALLENGE_PREFIX = '/.well-known/acme-challenge/';

/** Every rule passes through here, so no source can serve a Service that is closed. */
export function finishRule(planned: DraftRule): Rule {
  const draft: DraftRule = closureOf(planned) ? { ...planned, action: closedAction(planned) } : planned;
  const service = { ...draft.service, policies: draft.service.policies?.map(withDigests) };
  const content = JSON.stringify({ ...draft, service, fingerprint: undefined });
  return { ...draft, fingerprint: hash('sha1', content, 'base64url') };
}

/** Many rules share one field of a policy, which may be large. So each field is hashed only once. */
const DIGESTS = new WeakMap<object, string>();

function withDigests(policy: Policy): unknown[] {
  return Object.entries(policy).map(([name, value]) => {
    if (typeof value !== 'object') return [name, value];
    const digest = DIGESTS.get(value) ?? hash('sha1', JSON.stringify(value), 'base64url');
    DIGESTS.set(value, digest);
    return [name, digest];
  });
}

function closedAction({ service, action }: DraftRule): Action {
  if (!service.closed?.sparesPods) return { type: 'unavailable' };
  return action.type === 'forward' ? { type: 'unavailable', forPods: action } : action;
}

export function sameRules(a: readonly Rule[], b: readonly Rule[]): boolean {
  return a.length === b.length && a.every((rule, index) => rule.fingerprint === b[index]?.fingerprint);
}

export function isChallenge({ path }: Pick<Match, 'path'>): boolean {
  return path.startsWith(CHALLENGE_PREFIX);
}

export function isPublic({ match }: Pick<Rule, 'match'>): boolean {
  return match.visibility === 'ExternalIP';
}

export function splitsOf({ action }: Pick<Rule, 'action'>): readonly Split[] {
  return action.type === 'forward' ? action.splits : [];
}

export function backendsOf(rules: readonly Pick<Rule, 'action'>[]): Backend[] {
  return rules
    .flatMap(({ action }) => (action.type === 'unavailable' ? (action.forPods?.splits ?? []) : splitsOf({ action })))
    .flatMap(({ backend }) => backend ?? []);
}

/** Whether the gateway itself answers some or all of a rule's requests with 503. */
export function lacksBackend(rule: Pick<Rule, 'action'>): boolean {
  return rule.action.type === 'unavailable' || splitsOf(rule).some(({ backend }) => !backend);
}

/** Later lists override earlier ones. */
export function mergeHeaders(...lists: Headers[]): Headers {
  return [...new Map(lists.flat())].sort(BY_KEY);
}

/** Narrows `match` to the requests that `other` takes too. It returns undefined if there are none. */
export function intersect(match: Match, other: Pick<Match, 'pathType' | 'path' | 'headers'>): Match | undefined {
  const narrower = coversPath(match, other) ? other : match;
  if (!coversPath(other, narrower)) return undefined;
  const required = new Map(other.headers);
  if (match.headers.some(([name, value]) => required.has(name) && required.get(name) !== value)) return undefined;
  const { pathType, path } = narrower;
  return { ...match, pathType, path, headers: mergeHeaders(match.headers, other.headers) };
}

type PathMatch = Pick<Match, 'pathType' | 'path'>;

/** Browsers send /café as /caf%C3%A9 and curl as /caf%c3%a9, and both are one path. */
export function withUpperCaseEscapes(path: string): string {
  return path.includes('%') ? path.replace(/%[0-9a-f]{2}/gi, (encoded) => encoded.toUpperCase()) : path;
}

export function matchesPath({ pathType, path }: PathMatch, asSent: string): boolean {
  const requestPath = withUpperCaseEscapes(asSent);
  if (pathType === 'prefix') return requestPath.startsWith(path);
  return requestPath === path || (pathType === 'segment' && requestPath.startsWith(`${path}/`));
}

/** Whether `wide` matches every path that `narrow` does. */
export function coversPath(wide: PathMatch, narrow: PathMatch): boolean {
  if (wide.path !== narrow.path) return matchesPath(wide, narrow.path);
  return wide.pathType === 'prefix' || wide.pathType === narrow.pathType || narrow.pathType === 'exact';
}

/** Whether some request path begins with both prefixes. */
export function overlap(a: string, b: string): boolean {
  return a.startsWith(b) || b.startsWith(a);
}
