// The routing table's vocabulary. Everything here is plain data, and prints as JSON.

import { hash } from 'node:crypto';
import objectHash from 'object-hash';
import type { Labels } from '../objects/kingress.ts';
import type { Visibility } from '../objects/kingress-spec.ts';
import { BY_KEY } from '../objects/order.ts';

/** The host of a rule that names none. */
export const ANY_HOST = '*';
export const CHALLENGE_PREFIX = '/.well-known/acme-challenge/';

/** Lower-case names with their values, sorted by name. */
export type Headers = readonly (readonly [name: string, value: string])[];

export interface Backend {
  /** Determines every other field, so that one name never means two things to a gateway. */
  readonly name: string;
  readonly namespace: string;
  readonly target:
    | { readonly service: string; readonly portName: string }
    | { readonly hostname: string; readonly port: number };
  readonly http2: boolean;
  readonly tls: boolean;
}

export interface Split {
  /** Undefined while the backend is missing: that share of the requests gets 503. */
  readonly backend: Backend | undefined;
  readonly weight: number;
  readonly appendHeaders: Headers;
}

export interface Match {
  /** A literal prefix. */
  readonly path: string;
  readonly headers: Headers;
}

export interface MountOptions {
  /** Without a final slash. */
  readonly prefix: string;
  readonly strip: boolean;
  readonly rewriteResponses: boolean;
}

export interface Rule extends Match {
  /** The KIngress, as `namespace/name`. */
  readonly owner: string;
  readonly field: string;
  readonly namespace: string;
  readonly service: string;
  readonly visibility: Visibility;
  readonly splits: readonly Split[];
  readonly rewriteHost: string | undefined;
  readonly redirectToHttps: boolean;
  readonly skipAuthorization: boolean;
  /** What a gRPC authorization server is told of the KIngress. Absent without such a server. */
  readonly authorizationLabels?: Labels | undefined;
  /** Something at the gateway reads `namespace` and `service`. Otherwise it is spared them, as each costs it time. */
  readonly attributed: boolean;
  readonly probeHash: string;
  /** The backend was a placeholder for our own gateway, and the target's splits stand in its place. */
  readonly inlined: boolean;
  readonly mount: MountOptions | undefined;
  /** Matches exactly the mount's prefix, and redirects to the same with a final slash. */
  readonly addsSlash: boolean;
  /** What a gateway said when it refused the owner's newest generation. */
  readonly rejected: { readonly probeHash: string; readonly message: string } | undefined;
  readonly fingerprint: string;
}

/** The rules that can match below one mount, or on the rest of a host, in the order in which they are tried. */
export interface Section {
  readonly host: string;
  readonly shared: boolean;
  readonly mount: string | undefined;
  readonly rules: readonly Rule[];
}

export function sealRule(rule: Omit<Rule, 'fingerprint'>): Rule {
  // object-hash walks an object some thirty times slower than it reads the same object's JSON.
  const fingerprint = objectHash(JSON.stringify({ ...rule, fingerprint: undefined })).slice(0, 16);
  return { ...rule, fingerprint };
}

export function sameRules(a: readonly Rule[], b: readonly Rule[]): boolean {
  return a.length === b.length && a.every((rule, index) => rule.fingerprint === b[index]?.fingerprint);
}

export function isChallenge({ path }: Match): boolean {
  return path.startsWith(CHALLENGE_PREFIX);
}

/** What rules compete for on one host. It reads as it appears in messages. */
export function keyOf(host: string, { visibility, path, headers }: Match & { visibility: Visibility }): string {
  const matches = headers.map(([name, value]) => ` [${name}: ${JSON.stringify(value)}]`).join('');
  return `${host}${path}${matches}${visibility === 'ClusterLocal' ? ' (cluster-local)' : ''}`;
}

export function mountKey(host: string, prefix: string): string {
  return `mount ${host}${prefix}/`;
}

/** The form in which a status records a key. Stored in users' clusters: it must not change. */
export function keyDigest(key: string): string {
  return hash('sha256', key, 'base64url').slice(0, 10);
}

/** Later lists override earlier ones. */
export function mergeHeaders(...lists: Headers[]): Headers {
  return [...new Map(lists.flat())].sort(BY_KEY);
}
