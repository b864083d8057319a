import type { Spec } from '../api/kingress.ts';
import type { Problem } from '../api/problem.ts';
import { encodedAllowsOf } from '../features/authentication/requirements.ts';
import { spelledOut } from '../features/mounts/paths.ts';
import type { Claim } from '../model/claim.ts';
import type { Policy } from '../model/policy.ts';
import { backendsOf, type DraftRule, type Headers, isPublic, type Rule, splitsOf } from '../model/rule.ts';

const MIB = 1024 * 1024;

/** These limits are checked before a KIngress is planned. A Route with 300 tags stays below all of them. */
const WRITTEN_LIMITS = {
  hosts: 2000,
  paths: 2000,
  'host and path pairs': 10_000,
  splits: 10_000,
  'header bytes': MIB,
};

/**
 * These limits are checked during planning, because mounts, placeholders, policies and the labels for an authorization
 * server multiply what is written in a KIngress. They bound the work of planning, and of hashing a policy into the name
 * of each rule. table/budgets.ts bounds what the gateways are sent.
 */
const BUILT_LIMITS = { splits: 20_000, bytes: 8 * MIB, policyBytes: 64 * MIB };

export const MAX_PAIRS = WRITTEN_LIMITS['host and path pairs'];

/** Ends the planning of a KIngress that builds too much. */
export class OverLimit extends Error {
  readonly problem: Problem;

  constructor(limit: number, what: string, fix: string) {
    super(`more than the limit of ${limit} ${what}`);
    this.problem = { reason: 'LimitExceeded', field: 'spec.rules', detail: this.message, fix };
  }
}

export function exceededLimit(spec: Spec): Problem | undefined {
  const used = { hosts: 0, paths: 0, 'host and path pairs': 0, splits: 0, 'header bytes': 0 };
  for (const { hosts, http } of spec.rules) {
    const paths = http?.paths ?? [];
    // A gateway may hold a rule once for each of its hosts, and a path's headers once for each of its splits.
    const copies = Math.max(hosts.length, 1);
    used.hosts += hosts.length;
    used.paths += paths.length;
    used['host and path pairs'] += copies * paths.length;
    for (const { headers, appendHeaders, splits } of paths) {
      const matched = bytesOf(Object.entries(headers).map(([name, { exact }]) => [name, exact]));
      const common = bytesOf(Object.entries(appendHeaders)) * splits.length;
      const own = bytesOf(splits.flatMap((split) => Object.entries(split.appendHeaders)));
      used.splits += copies * splits.length;
      used['header bytes'] += copies * (matched + common + own);
    }
  }
  const tlsHosts = spec.tls.reduce((sum, { hosts }) => sum + hosts.length, 0);
  const amounts = new Map(Object.entries({ ...used, hosts: Math.max(used.hosts, tlsHosts) }));
  const [what, limit] = Object.entries(WRITTEN_LIMITS).find(([name, most]) => (amounts.get(name) ?? 0) > most) ?? [];
  if (!limit) return undefined;
  return new OverLimit(limit, `${what} in one KIngress`, 'spread them over several KIngresses').problem;
}

/** Counts what is built of one KIngress, and throws `OverLimit` as soon as that is too much. */
export class Quota {
  #splits = 0;
  #bytes = 0;
  #policyBytes = 0;

  /** Throws if that many more splits would be too many. */
  allowSplits(count: number): void {
    if (this.#splits + count <= BUILT_LIMITS.splits) return;
    const what = 'splits, once its mounts and the rules behind its placeholders are counted';
    throw new OverLimit(BUILT_LIMITS.splits, what, 'use fewer paths, tags or splits');
  }

  /** Counts a rule once for each host or mount that it is put on. */
  spend(rule: DraftRule, copies = 1): void {
    const splits = splitsOf(rule);
    const count = copies * Math.max(splits.length, 1);
    this.allowSplits(count);
    this.#splits += count;

    const appended = splits.reduce((sum, { appendHeaders }) => sum + bytesOf(appendHeaders), 0);
    this.#bytes += copies * (appended + bytesOf(rule.match.headers) + jsonBytes(rule.service.labels));
    if (this.#bytes > BUILT_LIMITS.bytes) {
      const what = 'bytes of headers and of labels for the authorization server, counted once for each rule';
      throw new OverLimit(BUILT_LIMITS.bytes, what, 'use fewer labels, headers or tags');
    }

    const fields = (rule.service.policies ?? []).flatMap((policy) => Object.values(policy));
    for (const value of fields) this.#policyBytes += typeof value === 'object' ? copies * jsonBytes(value) : 0;
    if (this.#policyBytes > BUILT_LIMITS.policyBytes) {
      const what = 'bytes of policies, counted once for each rule';
      throw new OverLimit(BUILT_LIMITS.policyBytes, what, 'use fewer rules or tags, or a smaller policy');
    }
  }
}

/** Many rules share one object of labels, or one field of a policy, which may be large. */
const JSON_BYTES = new WeakMap<object, number>();

function jsonBytes(value: object | undefined): number {
  if (!value) return 0;
  const size = JSON_BYTES.get(value) ?? escapedBytes(JSON.stringify(value));
  JSON_BYTES.set(value, size);
  return size;
}

/** Envoy is sent a "%" of a policy as up to three bytes. */
function escapedBytes(text: string): number {
  return Buffer.byteLength(text.replaceAll('%', '%25'));
}

export function bytesOf(headers: readonly (readonly [name: string, value: string])[]): number {
  return headers.reduce((sum, [name, value]) => sum + Buffer.byteLength(name) + Buffer.byteLength(value), 0);
}

// How much an owner's claims come to in a gateway's route table. Tags, mounts, Dispatchers and DomainMappings copy
// rules, and each route of a rule carries its headers and policies, so a small object can build a great deal.

/** These stand for what Envoy builds of each, which is far more than what it is sent. */
const ROUTE_BYTES = 512;
const SPLIT_BYTES = 256;
const HEADER_BYTES = 32;
const POLICY_BYTES = 1024;

/** An upper bound, in bytes. It takes no longer for a large policy than for a small one. */
export function builtSize(claims: readonly Claim[]): number {
  // Hosts with the same rules share a virtual host, unless they can fall into different shards.
  const virtualHosts = new Map<string, readonly Rule[]>();
  for (const { host, mount, rules } of claims) {
    const fingerprints = rules.map(({ fingerprint }) => fingerprint);
    virtualHosts.set(`${mount ? host : host.split('.', 2)} ${fingerprints}`, rules);
  }
  return sum([...virtualHosts.values()], (rules) => sum(rules, sizeOfRule) + sizeOfLargeAllows(rules));
}

function sizeOfRule(rule: Rule): number {
  const { match, service, mount, redirectToHttps } = rule;
  const policies = service.policies ?? [];
  const splits = sum(splitsOf(rule), ({ appendHeaders }) => SPLIT_BYTES + sizeOfHeaders(appendHeaders));
  const matching = match.path.length + 3 * (mount?.prefix.length ?? 0) + sizeOfHeaders(match.headers);
  const carried = sum(policies, (policy) => listenersOf(rule, policy) * sizeOnRoute(policy));
  // A redirect to HTTPS is a route of its own, and pods may need one that spares them a policy.
  const hasRouteForPods = isPublic(rule) && (service.closed || policies.some(({ clusterLocal }) => !clusterLocal));
  const forwarding = (hasRouteForPods ? 2 : 1) * (ROUTE_BYTES + matching + splits + jsonBytes(service.labels));
  const redirecting = redirectToHttps ? ROUTE_BYTES + matching + carried : 0;
  // With an authorization server, gRPC calls get routes of their own. A navigation takes two routes to match.
  const protocols = backendsOf([rule]).some(({ http2 }) => http2) ? 2 : 1;
  const variants = sum(spelledOut(rule), (each) => (each.match.navigation ? 2 : 1));
  return variants * (protocols * (forwarding + carried) + redirecting);
}

/** Envoy is sent each "%" of a header twice. */
function sizeOfHeaders(headers: Headers): number {
  return headers.length * HEADER_BYTES + 2 * bytesOf(headers);
}

/** The cluster-local listener has filters of its own, so a policy that holds there too is sent twice. */
function listenersOf(rule: Rule, { clusterLocal }: Policy): number {
  return Number(isPublic(rule)) + Number(clusterLocal);
}

function sizeOnRoute(policy: Policy): number {
  const { authentication, admission, ...fields } = policy;
  const lists = [authentication?.publicPaths, admission?.audiences, admission?.ownAudiences];
  const values = Object.values(fields).filter((value) => typeof value === 'object');
  const allows = sum(encodedAllowsOf(policy), ({ onRoute }) => Buffer.byteLength(onRoute));
  return POLICY_BYTES + sum([...lists, ...values], jsonBytes) + allows;
}

/** A virtual host has each of these once for outsiders and once for pods, however many of its routes refer to it. */
function sizeOfLargeAllows(rules: readonly Rule[]): number {
  const sizes = new Map<string, number>();
  for (const rule of rules) {
    for (const policy of rule.service.policies ?? []) {
      for (const { onHost } of encodedAllowsOf(policy)) {
        if (onHost && isPublic(rule)) sizes.set(onHost.digest, onHost.bytes);
        if (onHost && policy.clusterLocal) sizes.set(`${onHost.digest} pods`, onHost.bytes);
      }
    }
  }
  return sum([...sizes.values()], (bytes) => bytes);
}

function sum<T>(items: readonly T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
