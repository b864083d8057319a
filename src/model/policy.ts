import { POLICY_LABEL } from '../api/names.ts';
import type { Problem } from '../api/problem.ts';
import type { Admission } from '../features/authentication/admission.ts';
import type { PolicySpec } from '../settings/policy.ts';
import type { Rule } from './rule.ts';

/** A policy as it holds for one Service. */
export interface Policy extends PolicySpec {
  /** Whether it is an entry of `enforced-policies`, and not the Service's own ServicePolicy. */
  readonly enforced: boolean;
  /** Where it is written, such as `ServicePolicy "shop/staff"` or `enforced-policies[0]`. */
  readonly origin: string;
  /** The `namespace/name` of a ServicePolicy. */
  readonly id?: string;
  readonly clusterLocal: boolean;
  /** What its `authentication` comes to, together with the provider's settings and the Service's other policies. */
  readonly admission?: Admission;
}

/** Why a Service answers 503. */
export interface Closure extends Problem {
  /** Whether pods are served all the same, because the cause does not concern the cluster-local listener. */
  readonly sparesPods?: boolean;
  /** The owner whose way in is closed, if the Service's other ways in need not be. */
  readonly owner?: string;
  /** The origin of a valid policy that cannot be enforced. */
  readonly blocked?: string;
  /** The origin of the ServicePolicy that a misplaced label asks for. */
  readonly unanswered?: string;
}

/** What policies make of a Service. */
export interface Protection {
  /** The operator's come first, and then at most one of a tenant. It is undefined, and never empty, without any. */
  readonly policies: readonly Policy[] | undefined;
  /** A Service that is closed to pods too has no `policies`. */
  readonly closed: Closure | undefined;
}

export const UNPROTECTED: Protection = { policies: undefined, closed: undefined };

export function closedBy(closure: Closure): Protection {
  return { policies: undefined, closed: closure };
}

/** Why the rule answers 503 on the first listener that serves it, if it is closed there. */
export function closureOf({ service: { closed }, match }: Pick<Rule, 'service' | 'match'>): Closure | undefined {
  return closed?.sparesPods && match.visibility === 'ClusterLocal' ? undefined : closed;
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
  const complete = [a.closed, b.closed].find((closed) => closed && !closed.sparesPods);
  if (complete) return closedBy(complete);
  const byOrigin = new Map<string, Policy>();
  for (const policy of [...(a.policies ?? []), ...(b.policies ?? [])]) {
    // One ServicePolicy may hold for the pods that call one of the two Services, and not for the other's.
    if (!byOrigin.get(policy.origin)?.clusterLocal) byOrigin.set(policy.origin, policy);
  }
  const enforced = [...byOrigin.values()].filter((policy) => policy.enforced);
  const own = [...byOrigin.values()].filter((policy) => !policy.enforced);
  const origins = own.map(({ origin }) => origin);
  if (origins.length > 1) return closedBy(differentPolicies(field, origins));
  return { policies: byOrigin.size > 0 ? [...enforced, ...own] : undefined, closed: a.closed ?? b.closed };
}

/** The values that a rule's policies give one field, with the operator's first. A request must pass all of them. */
export function allOf<Field extends keyof PolicySpec>({ service }: Pick<Rule, 'service'>, field: Field) {
  return (service.policies ?? []).map((policy) => policy[field]).filter((value) => value !== undefined);
}

/** The value of a field that can have only one. The operator's wins. */
export function firstOf<Field extends keyof PolicySpec>(rule: Pick<Rule, 'service'>, field: Field) {
  return allOf(rule, field).at(0);
}

/** Returns the rule as it holds on the cluster-local listener, or the very rule if that makes no difference. */
export function onLocalListener(rule: Rule): Rule {
  const { service, action } = rule;
  const all = service.policies ?? [];
  const holding = all.filter(({ clusterLocal }) => clusterLocal);
  if (holding.length === all.length && !service.closed?.sparesPods) return rule;
  return {
    ...rule,
    action: (action.type === 'unavailable' && action.forPods) || action,
    service: { ...service, policies: holding.length > 0 ? holding : undefined, closed: undefined },
  };
}
