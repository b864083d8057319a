// The vocabulary of the routing table. A rule is plain data, and prints as JSON.

import { hash } from 'node:crypto';
import { BY_KEY, type Labels } from '../api/manifest.ts';
import { closureOf, type Policy, type Protection } from './policy.ts';

/** Lower-case names with their values, sorted by name. */
export type Headers = readonly (readonly [name: string, value: string])[];

/** `ClusterLocal` rules are served to pods only, and `ExternalIP` rules to everybody. */
export type Visibility = 'ExternalIP' | 'ClusterLocal';

export interface Match {
  readonly visibility: Visibility;
  /** A `prefix` is literal, so `/api` also matches `/apis`. As a `segment`, it matches `/api` and what lies below it. */
  readonly pathType: 'prefix' | 'segment' | 'exact';
  /** Its percent-escapes are in upper case, and match a request's in either. */
  readonly path: string;
  /** A request must have all of these, with exactly these values. */
  readonly headers: Headers;
  /** Whether only a browser's navigation matches. */
  readonly navigation?: true;
  /** Whether a public rule is kept from the cluster-local listener, where its host means another Service. */
  readonly notForPods?: true;
}

export interface Backend {
  /** The name determines every other field, so that one name never means two things to a gateway. */
  readonly name: string;
  readonly namespace: string;
  readonly target:
    | { readonly service: string; readonly portName: string }
    | { readonly hostname: string; readonly port: number };
  readonly http2: boolean;
  readonly tls: boolean;
}

export interface Split {
  /** The backend is undefined while it is missing. That share of the requests gets 503. */
  readonly backend: Backend | undefined;
  readonly weight: number;
  readonly appendHeaders: Headers;
}

export interface Forward {
  readonly type: 'forward';
  readonly splits: readonly Split[];
  readonly rewriteHost: string | undefined;
}

/** Answers 308, with the same host and query. */
export interface Redirect {
  readonly type: 'redirect';
  readonly path: string;
}

/** Answers 503. A rule that cannot be served has this action, so that it keeps its key. */
interface Unavailable {
  readonly type: 'unavailable';
  /** What pods get from a public rule that is closed to outsiders alone. */
  readonly forPods?: Forward;
}

export type Action = Forward | Redirect | Unavailable;

/** Hands shares of the requests to the rules of another host. It is resolved before a rule enters the table. */
export interface Delegate {
  readonly type: 'delegate';
  /** The shares that are handed over, as percentages. */
  readonly shares: readonly Omit<Split, 'backend'>[];
  /** The shares that go straight to a backend. */
  readonly splits: readonly Split[];
  readonly rewriteHost: string | undefined;
}

/** The Service that a rule serves. Whatever must hold on every way into a Service belongs here. */
export interface ServedService extends Protection {
  readonly namespace: string;
  readonly name: string;
  readonly skipAuthorization: boolean;
  /** What a gRPC authorization server is told of the Service. It is undefined without such a server. */
  readonly labels: Labels | undefined;
  /** The name of the Service whose rate limit budgets the rule draws on, where that is another than `name`. */
  readonly budgetHolder?: string;
}

/**
 * Which strays are redirected into a mount. A stray is a request that a mounted page sends outside its mount.
 * With `unrouted` they are those that no rule matches, and with `always` also those that the host's `/` rule matches.
 */
export type Strays = 'off' | 'unrouted' | 'always';

export interface MountOptions {
  /** The prefix has no final slash. */
  readonly prefix: string;
  readonly strip: boolean;
  readonly rewriteResponses: boolean;
  readonly strays: Strays;
  /**
   * Whether the prefix without its final slash is served as the application's `/`. Where the prefix is stripped, a
   * browser's navigation is still redirected to the slash.
   */
  readonly optionalSlash: boolean;
}

/**
 * The fields that say whose a rule is and which requests it gets. A rule keeps these when it delegates, and takes the
 * others from its target.
 */
export interface Placement {
  /** The id of the owner. */
  readonly owner: string;
  /** The YAML path of the rule in its owner. */
  readonly field: string;
  readonly match: Match;
  readonly redirectToHttps: boolean;
  /** The host and port that this redirect leads to, if they are not those of the request. */
  readonly httpsAuthority?: string | undefined;
  readonly mount: MountOptions | undefined;
  /** The value that the gateway gives to Knative's probes. */
  readonly probeHash: string;
}

export interface DraftRule<A = Action> extends Placement {
  readonly service: ServedService;
  readonly action: A;
  /** Whether the rule delegates, or stands in for one that does. No rule may delegate to such a rule. */
  readonly delegated: boolean;
  /**
   * The rule of a Dispatcher that this one was made from, which a DomainMapping's rule keeps. Its `mount` is then a
   * stripped prefix, on a host that belongs to one team.
   */
  readonly dispatched?: Pick<Placement, 'owner' | 'field'>;
}

export interface Rule extends DraftRule {
  /** A hash of all the other fields. It may differ between releases, so it is never stored or sent. */
  readonly fingerprint: string;
}

/** The rules that can match below one mount, or on the rest of a host, in the order in which they are tried. */
export interface Section {
  readonly host: string;
  readonly shared: boolean;
  readonly mount: string | undefined;
  readonly rules: readonly Rule[];
  /** This is set only on the section outside the mounts, and only if the host has a mount. */
  readonly mounts?: MountsSummary | undefined;
}

/** What the rest of a shared host has to know of its mounts. */
export interface MountsSummary {
  /** The number of segments in each prefix. */
  readonly depth: number;
  /** The widest `strays` option among the host's mounts. */
  readonly strays: Strays;
  /** An authorization server may have pages under these, so while one is set, no request for them is a stray. */
  readonly authorizationPaths: readonly string[];
}

// Small operations on rules, which the sources, the table and the gateway's configuration all use.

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
