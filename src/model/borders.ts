// The hosts that a tenant may not claim, whatever kind of object it writes.

import { isClusterLocalName } from '../api/names.ts';
import { invalid, type Problem, quote } from '../api/problem.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { Owner, Plan } from './claim.ts';
import { isPublic } from './rule.ts';

interface HostRequest {
  readonly host: string;
  readonly isPublic: boolean;
  /** The YAML path that a problem is to name. */
  readonly field: string;
}

/** Why an owner may not have rules on a host, outside the mounts. A source can ask this, to name the exact field. */
export function borderProblem(owner: Owner, request: HostRequest, inputs: Inputs): Problem | undefined {
  const { host, field } = request;
  if (owner.trust !== 'tenant') return undefined;
  const shared = inputs.sharedHost(host);
  if (shared && shared.rootNamespace !== owner.namespace) {
    const fix = `use another host, or have the operator set its root-namespace to "${owner.namespace}"`;
    return { reason: 'RouteConflict', field, detail: `${quote(host)} is a shared host`, fix };
  }
  if (request.isPublic && isClusterLocalName(host, inputs.installation)) {
    return invalid(field, `${quote(host)} is a cluster-local name`, 'use a public host name');
  }
  return undefined;
}

/** Takes the claims that cross a border out of a plan, so that a source which forgets to ask opens nothing. */
export function withinBorders(plan: Plan, inputs: Inputs): Plan {
  const problems: Problem[] = [];
  const claims = plan.claims.filter(({ owner, host, mount, rules }) => {
    const request = { host, isPublic: rules.some(isPublic), field: rules[0]?.field ?? 'spec' };
    const problem = mount ? undefined : borderProblem(owner, request, inputs);
    if (problem) problems.push(problem);
    return !problem;
  });
  return problems.length === 0 ? plan : { ...plan, claims, problems: [...plan.problems, ...problems] };
}
