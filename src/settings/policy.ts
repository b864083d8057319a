// The fields of a policy. A tenant's ServicePolicy and an entry of `enforced-policies` have the same ones.
import { Refusal } from '../config/refusal.ts';
import { readBoolean } from '../config/scalars.ts';
import { readSelector, readYamlSelector, type Selector } from '../config/selector.ts';
import { optional, setting } from '../config/setting.ts';
import { entriesOf, fieldsOf, itemsOf, readText, readYaml, type YamlValue } from '../config/yaml-value.ts';
import { readIdentityProviders } from '../features/authentication/identity-providers.ts';
import { type Authentication, readAuthentication } from '../features/authentication/schema.ts';
import { type Cors, readCors } from '../features/cors/cors.ts';
import { type RateLimit, readRateLimit } from '../features/rate-limit/rate-limit.ts';
import { type ResponseHeaders, readResponseHeaders } from '../features/response-headers/response-headers.ts';
import { type AddressRange, readSourceRanges } from '../features/source-ranges/source-ranges.ts';

/** A field that is left out is undefined, so that an operator's `false` can be told from the operator's silence. */
export interface PolicySpec {
  readonly authentication: Authentication | undefined;
  readonly sourceRanges: readonly AddressRange[] | undefined;
  readonly rateLimit: RateLimit | undefined;
  readonly cors: Cors | undefined;
  readonly responseHeaders: ResponseHeaders | undefined;
  readonly compress: boolean | undefined;
  readonly grpcWeb: boolean | undefined;
  readonly stickyRevision: boolean | undefined;
  /** Whether the policy holds on the cluster-local listener too. The default depends on the Service. */
  readonly clusterLocal: boolean | undefined;
  /** Whether the Service is meant to be open to everybody, which `require-policy` otherwise forbids. */
  readonly public: boolean | undefined;
}

const FIELDS = [
  'authentication',
  'sourceRanges',
  'rateLimit',
  'cors',
  'responseHeaders',
  'compress',
  'grpcWeb',
  'stickyRevision',
  'clusterLocal',
  'public',
] as const;

export function readPolicySpec(value: YamlValue): PolicySpec {
  const fields = fieldsOf(value, FIELDS);
  // A template that comes out empty must not open a Service, so these two are not taken as left out.
  for (const name of ['authentication', 'sourceRanges'] as const) {
    const written = entriesOf(value).get(name);
    if (written && !fields.has(name)) throw new Refusal('is empty; fill it in, or remove it', written);
  }
  const read = <T>(name: (typeof FIELDS)[number], reader: (field: YamlValue) => T) => {
    const field = fields.get(name);
    return field && reader(field);
  };
  const readSwitch = (field: YamlValue) => readText(field, readBoolean);
  const spec = {
    authentication: read('authentication', readAuthentication),
    sourceRanges: read('sourceRanges', readSourceRanges),
    rateLimit: read('rateLimit', readRateLimit),
    cors: read('cors', readCors),
    responseHeaders: read('responseHeaders', readResponseHeaders),
    compress: read('compress', readSwitch),
    grpcWeb: read('grpcWeb', readSwitch),
    stickyRevision: read('stickyRevision', readSwitch),
    clusterLocal: read('clusterLocal', readSwitch),
    public: read('public', readSwitch),
  };
  if (spec.public && restrictsAccess(spec)) {
    throw new Refusal('contradicts authentication and sourceRanges; remove it, or them', fields.get('public'));
  }
  return spec;
}

/** Whether a policy says who may call, and does not only shape the traffic. */
export function restrictsAccess({ authentication, sourceRanges }: PolicySpec): boolean {
  return authentication !== undefined || sourceRanges !== undefined;
}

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
