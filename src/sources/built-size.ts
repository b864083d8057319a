// How much an owner's claims come to in a gateway's route table. Tags, mounts, Dispatchers and DomainMappings copy
// rules, and each route of a rule carries its headers and policies, so a small object can build a great deal.
import { encodedAllowsOf } from '../features/authentication/requirements.ts';
import { spelledOut } from '../features/mounts/paths.ts';
import type { Claim } from '../model/claim.ts';
import type { Policy } from '../model/policy.ts';
import type { Headers, Rule } from '../model/rule.ts';
import { backendsOf, isPublic, splitsOf } from '../model/rules.ts';
import { bytesOf, jsonBytes } from './limits.ts';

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
