import type { Problem } from '../api/problem.ts';
import { Topic } from '../model/collection.ts';
import { ANY_HOST, type Rule, sameRules } from '../model/rule.ts';

const MAX_COPIES = 10_000;

/**
 * The rules without a host. A gateway looks for a route in one host's list only, so these rules are copied to each host
 * whose own rules leave some requests unmatched. If that would take more than `MAX_COPIES`, they are copied to no host,
 * and serve only the hosts that are not in the table.
 */
export class Fallback {
  readonly #settleAgain: (host: string) => void;
  readonly #hosts = new Set<string>();
  readonly #limitTopic = new Topic();
  #rules: readonly Rule[] = [];
  #overLimit = false;

  constructor(settleAgain: (host: string) => void) {
    this.#settleAgain = settleAgain;
  }

  set(rules: readonly Rule[]): void {
    if (sameRules(rules, this.#rules)) return;
    this.#rules = rules;
    this.#checkLimit();
    for (const host of this.#hosts) this.#settleAgain(host);
  }

  /** Notes whether a host needs the rules, and returns those that it gets. */
  for(host: string, needed: boolean): readonly Rule[] {
    if (needed && host !== ANY_HOST) this.#hosts.add(host);
    else this.#hosts.delete(host);
    this.#checkLimit();
    return this.#hosts.has(host) && !this.#overLimit ? this.#rules : [];
  }

  problem(): Problem | undefined {
    this.#limitTopic.read();
    if (!this.#overLimit) return undefined;
    return {
      reason: 'LimitExceeded',
      field: 'spec.rules',
      detail: `the rules without hosts would need more than the limit of ${MAX_COPIES} copies on other hosts, so they answer for unknown hosts only`,
      fix: 'name their hosts, or use fewer paths',
    };
  }

  #checkLimit(): void {
    // A single rule is exempt from the limit: every host has a rule already, so one copy each at most doubles the
    // table.
    const overLimit = this.#rules.length > 1 && this.#rules.length * this.#hosts.size > MAX_COPIES;
    if (overLimit === this.#overLimit) return;
    this.#overLimit = overLimit;
    this.#limitTopic.changed();
    for (const host of this.#hosts) this.#settleAgain(host);
  }
}
