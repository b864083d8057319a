import type { Explaining } from '../features/policy-field.ts';
import type { Rule } from '../model/rule.ts';
import { POLICY_FIELDS } from '../settings/policy.ts';
import type { Settings } from '../settings/settings.ts';
import type { PolicyReport } from './reports.ts';

/** A rule's policies in words, in their own order. Each one's fields are in the order in which a request meets them. */
export function policyReports(rule: Rule, settings: Settings, list: Explaining['list']): PolicyReport[] | undefined {
  return rule.service.policies?.map((policy) => ({
    origin: policy.origin,
    enforced: policy.enforced,
    clusterLocal: policy.clusterLocal,
    demands: POLICY_FIELDS.flatMap(({ name, explain }) => {
      const text = policy[name] !== undefined && explain(policy[name], { policy, rule, settings, list });
      return text ? { field: name, text } : [];
    }),
  }));
}
