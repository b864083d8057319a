// A limit for each object would not stop a tenant from writing many. So the large owners of a namespace share a budget
// for what they build. They draw on it in an order that every replica agrees on, and one that does not fit is refused.
import { byText } from '../api/manifest.ts';
import type { Problem } from '../api/problem.ts';
import { encodedAllowsOf } from '../features/authentication/requirements.ts';
import { spelledOut } from '../features/mounts/paths.ts';
import type { Claim, Owner, Plan } from '../model/claim.ts';
import type { Policy } from '../model/policy.ts';
import { backendsOf, type Headers, isPublic, type Rule, splitsOf } from '../model/rule.ts';
import { bytesOf, jsonBytes, sum } from '../sources/limits.ts';

/** Each owner has this much for free. That is several times what an ordinary Service builds. */
const ALLOWANCE_BYTES = 32 * 1024;
const NAMESPACE_BYTES = 16 * 1024 * 1024;

interface Spender {
  readonly owner: Owner;
  readonly bytes: number;
  /** How many times its rules have been copied from others. */
  readonly depth: number;
  fits: boolean;
}

export function isWithinAllowance({ claims }: Plan): boolean {
  return builtSize(claims) <= ALLOWANCE_BYTES;
}

export class Budgets {
  readonly #planAgain: (id: string) => void;
  /** The owners that build more than their allowance, by namespace and id. */
  readonly #spenders = new Map<string, Map<string, Spender>>();

  constructor(planAgain: (id: string) => void) {
    this.#planAgain = planAgain;
  }

  /** Notes what an owner wants to build. Returns the problem if that does not fit. */
  spend(owner: Owner, { claims }: Plan): Problem | undefined {
    const bytes = builtSize(claims) - ALLOWANCE_BYTES;
    if (bytes <= 0) return void this.release(owner.id);
    const copied = (kind: 'dispatched' | 'delegated') => claims.some(({ rules }) => rules.some((rule) => rule[kind]));
    const spender = { owner, bytes, depth: copied('delegated') ? 2 : Number(copied('dispatched')), fits: false };
    const spenders = this.#spenders.get(owner.namespace) ?? new Map<string, Spender>();
    this.#spenders.set(owner.namespace, spenders.set(owner.id, spender));
    this.#divide(spenders, spender);
    return spender.fits ? undefined : overBudget(owner, bytes);
  }

  release(id: string): void {
    const [namespace = ''] = id.split('/', 1);
    const spenders = this.#spenders.get(namespace);
    if (!spenders?.delete(id)) return;
    if (spenders.size === 0) this.#spenders.delete(namespace);
    this.#divide(spenders);
  }

  /** `planning` is being planned just now. Any other whose lot changes is planned again. */
  #divide(spenders: ReadonlyMap<string, Spender>, planning?: Spender): void {
    let left = NAMESPACE_BYTES;
    for (const spender of [...spenders.values()].sort(byTurn)) {
      const fits = spender.bytes <= left;
      if (fits) left -= spender.bytes;
      if (fits !== spender.fits && spender !== planning) this.#planAgain(spender.owner.id);
      spender.fits = fits;
    }
  }
}

const BY_AGE = byText(({ owner }: Spender) => `${owner.createdAt} ${owner.id}`);

/** An original goes before its copies, which shrink if it is refused, and would then make room for it again. */
function byTurn(a: Spender, b: Spender): number {
  return a.depth - b.depth || BY_AGE(a, b);
}

function overBudget({ namespace }: Owner, bytes: number): Problem {
  return {
    reason: 'LimitExceeded',
    field: 'spec.rules',
    detail: `with the ${bytes} bytes that these rules build, the namespace "${namespace}" would have more than the limit of ${NAMESPACE_BYTES} bytes of large routes`,
    fix: 'use fewer rules, tags or headers, or a smaller policy, here or in other objects of the namespace',
  };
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
