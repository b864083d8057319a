import { readIdentityProviders } from '../identity-providers.ts';
import { readEnforcedPolicies } from '../policy/enforced.ts';
import { readSelector } from '../selector.ts';
import { optional, setting } from '../setting.ts';

export const POLICIES = {
  'identity-providers': setting(
    {
      accepts:
        'a YAML list of `name`, `issuer`, `client-id`, `client-secret`, `ca-secret`, `scopes`, `allow` and `trust-email`',
      read: readIdentityProviders,
    },
    {
      about: `The OpenID Connect providers that a policy's \`authentication\` can name. With a \`client-secret\`, browsers
        sign in; without one, only bearer tokens are taken. The issuer \`kubernetes\` takes service-account tokens.
        A request must pass the provider's \`allow\` as well as the policy's.`,
      default: '',
      example:
        '- name: corp\n  issuer: https://login.example.com\n  client-id: portico\n  client-secret: {secret: corp-oidc}\n  allow: [{emailDomain: example.com}]\n',
    },
  ),
  'enforced-policies': setting(
    { accepts: 'a YAML list of `namespace-selector` and `spec`', read: readEnforcedPolicies },
    {
      about: `Policies that hold for every Service of the selected namespaces, besides the Service's own. A \`spec\` has
        the fields of a ServicePolicy. Without a \`namespace-selector\`, an entry holds in every namespace. A request must
        pass all of them, and where only one value can hold, the first entry's wins.`,
      default: '',
      example: '- namespace-selector: {matchLabels: {tier: internal}}\n  spec: {sourceRanges: [10.0.0.0/8]}\n',
    },
  ),
  'require-policy': setting(optional('a label selector, or `{}` for every namespace', readSelector), {
    about: `In the namespaces that this selects, a public Service is closed unless a policy gives it \`authentication\` or
      \`sourceRanges\`, or says \`public: true\`.`,
    default: '',
    example: 'tier notin (sandbox)',
  }),
};
