import { POLICY_LABEL } from '../objects/names.ts';
import type { Problem } from '../objects/problem.ts';
import type { PolicySpec } from '../settings/policy/spec.ts';
import type { Admission } from './admission.ts';
import type { Rule } from './rule.ts';

/** A policy as it holds for one Service. */
export interface Policy extends PolicySpec {
  /** Whether it is an entry of `enforced-policies`, and not the Service's own ServicePolicy. */
  readonly enforced: boolean;
  /** Where it is written, such as `ServicePolicy "shop/staff"` or `enforced-policies[0]`. */
  readonly origin: string;
  readonly clusterLocal: boolean;
  /** What its `authentication` comes to, together with the provider's settings and the Service's other policies. */
  readonly admission?: Admission;
}

/** What policies make of a Service. */
export interface Protection {
  /** The operator's come first, and then at most one of a tenant. It is undefined, and never empty, without any. */
  readonly policies: readonly Policy[] | undefined;
  /** Why a policy cannot be enforced. The Service then has no `policies`, and answers 503 on every listener. */
  readonly closed: Problem | undefined;
}

export const UNPROTECTED: Protection = { policies: undefined, closed: undefined };

export function closedBy(problem: Problem): Protection {
  return { policies: undefined, closed: problem };
}

export function policyProblem(detail: string, fix: string): Problem {
  const field = `metadata.labels["${POLICY_LABEL}"]`;
  return { reason: 'InvalidPolicy', field, detail: `${detail}, so requests get 503`, fix };
}

export function differentPolicies(field: string, [one, other]: readonly string[]): Problem {
  const detail = `this path is under two policies, ${one} and ${other}`;
  return { ...policyProblem(detail, 'give it and all the Services that it leads to the same policy'), field };
}

/** The protection of a rule that leads to two Services of one namespace, or to one through another. */
export function bothProtections(a: Protection, b: Protection, field: string): Protection {
  const closed = a.closed ?? b.closed;
  if (closed) return closedBy(closed);
  const byOrigin = new Map([...(a.policies ?? []), ...(b.policies ?? [])].map((policy) => [policy.origin, policy]));
  const enforced = [...byOrigin.values()].filter((policy) => policy.enforced);
  const own = [...byOrigin.values()].filter((policy) => !policy.enforced);
  if (own.length > 1)
    return closedBy(
      differentPolicies(
        field,
        own.map(({ origin }) => origin),
      ),
    );
  return { policies: byOrigin.size > 0 ? [...enforced, ...own] : undefined, closed: undefined };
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
