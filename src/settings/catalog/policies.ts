import { readEnforcedPolicies } from '../policy/enforced.ts';
import { setting } from '../setting.ts';

export const POLICIES = {
  'enforced-policies': setting(
    { accepts: 'a YAML list of `namespace-selector` and `spec`', read: readEnforcedPolicies },
    {
      about: `Policies that hold for every Service of the selected namespaces, besides the Service's own. A \`spec\` has
        the fields of a ServicePolicy. Without a \`namespace-selector\`, an entry holds in every namespace.`,
      default: '',
      example: '- namespace-selector: {matchLabels: {tier: internal}}\n  spec: {sourceRanges: [10.0.0.0/8]}\n',
    },
  ),
};
