// Which policies hold for a Service, or why it is closed. Whatever is missing, invalid or not known yet closes it.
import type { Inputs } from '../inputs/inputs.ts';
import { resolveAuthentication } from '../model/admission.ts';
import { closedBy, type Policy, type Protection, policyProblem } from '../model/policy.ts';
import { SETTINGS_NAME } from '../objects/names.ts';
import type { Problem } from '../objects/problem.ts';
import type { ServicePolicy } from '../settings/policy/service-policy.ts';
import { describeSelector, selects } from '../settings/selector.ts';
import { obstacleTo } from './policy-obstacles.ts';

/** The ServicePolicy that a rule is to have, if any, or why that cannot be told. */
export type PolicyChoice = { readonly name: string | undefined } | { readonly problem: Problem };

export function protectionOf(namespace: string, choice: PolicyChoice, inputs: Inputs): Protection {
  const policies: Policy[] = [];
  for (const found of [...enforcedPolicies(namespace, inputs), ...ownPolicy(namespace, choice, inputs)]) {
    if ('reason' in found) return closedBy(found);
    policies.push(found);
  }
  if (policies.length === 0) return { policies: undefined, closed: undefined };
  return { policies: resolveAuthentication(policies, inputs.settings['identity-providers']), closed: undefined };
}

/** Why a ServicePolicy cannot be enforced, beginning with the field. */
export function faultOf(policy: ServicePolicy, inputs: Inputs): string | undefined {
  if ('fault' in policy) return policy.fault;
  const obstacle = obstacleTo(policy.spec, inputs);
  return obstacle && `spec.${obstacle}`;
}

export function originOfPolicy(id: string): string {
  return `ServicePolicy "${id}"`;
}

export function originOfEnforced(index: number): string {
  return `enforced-policies[${index}]`;
}

function enforcedPolicies(namespace: string, inputs: Inputs): (Policy | Problem)[] {
  return inputs.settings['enforced-policies'].flatMap(({ namespaceSelector, spec }, index): (Policy | Problem)[] => {
    const origin = originOfEnforced(index);
    const problem = (detail: string, fix: string) => [{ ...policyProblem(detail, fix), field: 'metadata.namespace' }];
    if (namespaceSelector && namespaceSelector.requirements.length > 0) {
      const labels = inputs.namespaces.get(namespace);
      if (!labels) {
        const detail = `${origin} selects by ${describeSelector(namespaceSelector)}, and Namespace "${namespace}" is not known`;
        return problem(detail, 'create the Namespace, or wait until the controller has seen it');
      }
      if (!selects(namespaceSelector, labels)) return [];
    }
    const obstacle = obstacleTo(spec, inputs);
    if (!obstacle) return [{ ...spec, clusterLocal: spec.clusterLocal ?? false, enforced: true, origin }];
    return problem(`${origin} cannot be enforced (spec.${obstacle})`, `have the operator correct ${SETTINGS_NAME}`);
  });
}

function ownPolicy(namespace: string, choice: PolicyChoice, inputs: Inputs): (Policy | Problem)[] {
  if ('problem' in choice) return [choice.problem];
  if (choice.name === undefined) return [];
  if (choice.name === '') return [policyProblem('the label is empty', 'name a ServicePolicy, or remove the label')];

  const id = `${namespace}/${choice.name}`;
  const origin = originOfPolicy(id);
  const policy = inputs.policies.get(id);
  if (!policy) {
    const fix = 'create it, or correct the label. If the cluster does not know the kind, have the operator add its CRD';
    return [policyProblem(`${origin} does not exist`, fix)];
  }
  const fault = faultOf(policy, inputs);
  if (fault === undefined && 'spec' in policy)
    return [{ ...policy.spec, clusterLocal: policy.spec.clusterLocal ?? false, enforced: false, origin }];
  return [policyProblem(`${origin} cannot be enforced (${fault})`, 'correct that policy')];
}
