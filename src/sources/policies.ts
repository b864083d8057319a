// Which policies hold for a Service.
import type { Inputs } from '../inputs/inputs.ts';
import type { Policy } from '../model/policy.ts';
import type { Labels } from '../objects/manifest.ts';
import { POLICY_LABEL } from '../objects/names.ts';
import { selects } from '../settings/selector.ts';

/** The operator's policies come first. */
export function policiesOf(namespace: string, labels: Labels | undefined, inputs: Inputs): Policy[] | undefined {
  const policies = [...enforcedPolicies(namespace, inputs), ...ownPolicy(namespace, labels, inputs)];
  return policies.length > 0 ? policies : undefined;
}

/** While a Namespace is unknown, any selector may select it. */
function enforcedPolicies(namespace: string, { settings, namespaces }: Inputs): Policy[] {
  return settings['enforced-policies'].flatMap(({ namespaceSelector, spec }, index) => {
    const labels = namespaceSelector && namespaces.get(namespace);
    if (namespaceSelector && labels && !selects(namespaceSelector, labels)) return [];
    return { ...spec, enforced: true, origin: `enforced-policies[${index}]` };
  });
}

function ownPolicy(namespace: string, labels: Labels | undefined, inputs: Inputs): Policy[] {
  const name = labels?.[POLICY_LABEL];
  if (name === undefined) return [];
  const id = `${namespace}/${name}`;
  const policy = inputs.policies.get(id);
  return policy && 'spec' in policy ? [{ ...policy.spec, enforced: false, origin: `ServicePolicy "${id}"` }] : [];
}
