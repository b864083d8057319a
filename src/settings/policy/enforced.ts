import { Refusal } from '../refusal.ts';
import { readYamlSelector, type Selector } from '../selector.ts';
import { fieldsOf, itemsOf, readYaml, type YamlValue } from '../yaml-value.ts';
import { type PolicySpec, readPolicySpec } from './spec.ts';

/** One entry of the setting `enforced-policies`. */
export interface EnforcedPolicy {
  /** Without a selector, the policy holds in every namespace. */
  readonly namespaceSelector: Selector | undefined;
  readonly spec: PolicySpec;
}

export function readEnforcedPolicies(text: string): readonly EnforcedPolicy[] {
  const list = readYaml(text);
  return list.content === '' ? [] : itemsOf(list).map(readEntry);
}

function readEntry(item: YamlValue): EnforcedPolicy {
  const fields = fieldsOf(item, ['namespace-selector', 'spec']);
  const selector = fields.get('namespace-selector');
  const spec = fields.get('spec');
  if (!spec) throw new Refusal('has no spec; add one, with the fields of a ServicePolicy', item);
  return { namespaceSelector: selector && readYamlSelector(selector), spec: readPolicySpec(spec) };
}
