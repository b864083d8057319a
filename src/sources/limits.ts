import type { PathSpec, Spec } from '../api/kingress.ts';
import type { Problem } from '../api/problem.ts';
import { type DraftRule, type Headers, splitsOf } from '../model/rule.ts';

const MIB = 1024 * 1024;

/**
 * These limits are checked during planning, because mounts, placeholders, policies and the labels for an authorization
 * server multiply what is written in a KIngress. They bound the work of planning, and of hashing a policy into the name
 * of each rule. table/budgets.ts bounds what the gateways are sent.
 */
const BUILT_LIMITS = { splits: 20_000, bytes: 8 * MIB, policyBytes: 64 * MIB };

/** How many pairs of a host and a path a KIngress may have. */
export const MAX_PAIRS = 10_000;

/** Ends the planning of a KIngress that builds too much. */
export class OverLimit extends Error {
  readonly problem: Problem;

  constructor(limit: number, what: string, fix: string) {
    super(`more than the limit of ${limit} ${what}`);
    this.problem = { reason: 'LimitExceeded', field: 'spec.rules', detail: this.message, fix };
  }
}

/** These limits are checked before a KIngress is planned. A Route with 300 tags stays below all of them. */
export function exceededLimit({ rules, tls }: Spec): Problem | undefined {
  const countHosts = ({ hosts }: { hosts: readonly string[] }) => hosts.length;
  // A gateway may hold a rule once for each of its hosts.
  const onEveryHost = (amountOf: (path: PathSpec) => number) =>
    sum(rules, ({ hosts, http }) => Math.max(hosts.length, 1) * sum(http?.paths ?? [], amountOf));
  const exceeded = [
    { what: 'hosts', limit: 2000, used: Math.max(sum(rules, countHosts), sum(tls, countHosts)) },
    { what: 'paths', limit: 2000, used: sum(rules, ({ http }) => http?.paths.length ?? 0) },
    { what: 'host and path pairs', limit: MAX_PAIRS, used: onEveryHost(() => 1) },
    { what: 'splits', limit: 10_000, used: onEveryHost(({ splits }) => splits.length) },
    { what: 'header bytes', limit: MIB, used: onEveryHost(headerBytesOf) },
  ].find(({ limit, used }) => used > limit);
  if (!exceeded) return undefined;
  const { limit, what } = exceeded;
  return new OverLimit(limit, `${what} in one KIngress`, 'spread them over several KIngresses').problem;
}

/** A gateway holds the headers that a path appends once for each of its splits. */
function headerBytesOf({ headers, appendHeaders, splits }: PathSpec): number {
  const matched = bytesOf(Object.entries(headers).map(([name, { exact }]) => [name, exact]));
  const common = bytesOf(Object.entries(appendHeaders));
  return matched + sum(splits, (split) => common + bytesOf(Object.entries(split.appendHeaders)));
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

  /** A rule is spent once for each host or mount that it is put on. */
  spend(rule: DraftRule): void {
    const splits = splitsOf(rule);
    const count = Math.max(splits.length, 1);
    this.allowSplits(count);
    this.#splits += count;

    const appended = sum(splits, ({ appendHeaders }) => bytesOf(appendHeaders));
    this.#bytes += appended + bytesOf(rule.match.headers) + jsonBytes(rule.service.labels);
    if (this.#bytes > BUILT_LIMITS.bytes) {
      const what = 'bytes of headers and of labels for the authorization server, counted once for each rule';
      throw new OverLimit(BUILT_LIMITS.bytes, what, 'use fewer labels, headers or tags');
    }

    const fields = (rule.service.policies ?? []).flatMap((policy) => Object.values(policy));
    for (const value of fields) this.#policyBytes += typeof value === 'object' ? jsonBytes(value) : 0;
    if (this.#policyBytes > BUILT_LIMITS.policyBytes) {
      const what = 'bytes of policies, counted once for each rule';
      throw new OverLimit(BUILT_LIMITS.policyBytes, what, 'use fewer rules or tags, or a smaller policy');
    }
  }
}

/** Many rules share one object of labels, or one field of a policy, which may be large. */
const JSON_BYTES = new WeakMap<object, number>();

export function jsonBytes(value: object | undefined): number {
  if (!value) return 0;
  // Envoy is sent a "%" of a policy as up to three bytes.
  const size = JSON_BYTES.get(value) ?? Buffer.byteLength(JSON.stringify(value).replaceAll('%', '%25'));
  JSON_BYTES.set(value, size);
  return size;
}

export function bytesOf(headers: Headers): number {
  return sum(headers, ([name, value]) => Buffer.byteLength(name) + Buffer.byteLength(value));
}

export function sum<T>(items: readonly T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
