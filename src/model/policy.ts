import type { PolicySpec } from '../settings/policy/spec.ts';
import type { Rule } from './rule.ts';

/** A policy as it holds for one Service. */
export interface Policy extends PolicySpec {
  /** Whether it is an entry of `enforced-policies`, and not the Service's own ServicePolicy. */
  readonly enforced: boolean;
  /** Where it is written, such as `ServicePolicy "shop/staff"` or `enforced-policies[0]`. */
  readonly origin: string;
}

/** The values that a rule's policies give one field, with the operator's first. A request must pass all of them. */
export function allOf<Field extends keyof PolicySpec>({ service }: Pick<Rule, 'service'>, field: Field) {
  return (service.policies ?? []).map((policy) => policy[field]).filter((value) => value !== undefined);
}

/** The value of a field that can have only one. The operator's wins. */
export function firstOf<Field extends keyof PolicySpec>(rule: Pick<Rule, 'service'>, field: Field) {
  return allOf(rule, field).at(0);
}

/** Returns the rule with only the policies that hold on the cluster-local listener, or the very rule if all do. */
export function onLocalListener(rule: Rule): Rule {
  const all = rule.service.policies ?? [];
  const holding = all.filter(({ clusterLocal }) => clusterLocal);
  if (holding.length === all.length) return rule;
  return { ...rule, service: { ...rule.service, policies: holding.length > 0 ? holding : undefined } };
}
