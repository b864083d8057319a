// A policy is the sum of the fields among the features. A tenant's ServicePolicy and an entry of `enforced-policies`
// have the same ones.
import { byText, type Manifest, parseJson } from '../api/manifest.ts';
import type { Problem } from '../api/problem.ts';
import { Refusal, SETTINGS_LIMITS } from '../config/refusal.ts';
import { readBoolean } from '../config/scalars.ts';
import { readSelector, readYamlSelector, type Selector } from '../config/selector.ts';
import { optional, setting } from '../config/setting.ts';
import { entriesOf, fieldsOf, itemsOf, readText, readYaml, type YamlValue } from '../config/yaml-value.ts';
import { PROVIDER_SETTINGS } from '../features/authentication/identity-providers.ts';
import { FEATURES } from '../features/features.ts';
import { fieldsIn, objectSchema, type PolicyField, type Schema } from '../features/policy-field.ts';

type Field = Extract<(typeof FEATURES)[number], { name: string }>;
/** A field that is left out is undefined, so that an operator's `false` can be told from the operator's silence. */
type FieldValues = { readonly [Each in Field as Each['name']]?: ReturnType<Each['read']> };

export interface PolicySpec extends FieldValues {
  /** Whether the policy holds on the cluster-local listener too. The default depends on the Service. */
  readonly clusterLocal?: boolean;
  /** Whether the Service is meant to be open to everybody, which `require-policy` otherwise forbids. */
  readonly public?: boolean;
}

/** The fields in the order in which a request meets them. */
export const POLICY_FIELDS: readonly PolicyField<Field['name'], unknown>[] = FEATURES.filter((each) => 'name' in each);

/** Route names hash the fields of 0.2.0 in this order, which never changes. A new field is not added here. */
const FIRST_FIELDS = [
  'authentication',
  'sourceRanges',
  'rateLimit',
  'cors',
  'responseHeaders',
  'compress',
  'grpcWeb',
  'stickyRevision',
];

/** The fields as the CRD, messages and route names list them. Later ones go by name, wherever their filters stand. */
export const LISTED_FIELDS = [
  ...FIRST_FIELDS.flatMap((first) => POLICY_FIELDS.filter(({ name }) => name === first)),
  ...POLICY_FIELDS.filter(({ name }) => !FIRST_FIELDS.includes(name)).sort(byText(({ name }) => name)),
];

/** The names of the fields that say who may call. */
export const GUARDS = LISTED_FIELDS.filter(({ guard }) => guard).map(({ name }) => name);
const CONTRADICTS_GUARDS = `contradicts ${GUARDS.join(' and ')}; remove it, or them`;

/** The CRD's schema of `spec`. `npm run manifests` writes it into config/110-service-policy.yaml. */
export const POLICY_SCHEMA = objectSchema<string>(
  {
    description: 'What the gateway does for the Services that name this policy. Every field is optional.',
    rules: [
      {
        rule: `!(has(self.public) && self.public && (${GUARDS.map((name) => `has(self.${name})`).join(' || ')}))`,
        message: `public ${CONTRADICTS_GUARDS}`,
      },
    ],
  },
  {
    ...Object.fromEntries(
      LISTED_FIELDS.map(({ name, schema, guard }) => [name, guard ? { ...schema, nullable: true } : schema]),
    ),
    clusterLocal: {
      description: `Whether the policy also holds for pods that call through the cluster-local listener. The default is
        true if the Service is cluster-local or the provider's issuer is kubernetes, and otherwise false.`,
      type: 'boolean',
    },
    public: {
      description: `Says that the Service is meant to be open to everybody, which the operator's require-policy otherwise
        forbids. It does not lift an enforced policy, and cannot stand beside ${GUARDS.join(' or ')}.`,
      type: 'boolean',
    },
  },
);

function readPolicySpec(value: YamlValue): PolicySpec {
  const fields = fieldsIn(value, POLICY_SCHEMA);
  // A template that comes out empty must not open a Service, so a guard is not taken as left out.
  for (const name of GUARDS) {
    const written = entriesOf(value).get(name);
    if (written && !fields.has(name)) throw new Refusal('is empty; fill it in, or remove it', written);
  }
  const spec: PolicySpec = {};
  const readField = (name: keyof PolicySpec, read: (field: YamlValue) => unknown) => {
    const field = fields.get(name);
    Object.assign(spec, { [name]: field && read(field) });
  };
  for (const { name, read } of LISTED_FIELDS) readField(name, read);
  for (const name of ['clusterLocal', 'public'] as const) readField(name, (field) => readText(field, readBoolean));
  if (spec.public && restrictsAccess(spec)) throw new Refusal(CONTRADICTS_GUARDS, fields.get('public'));
  return spec;
}

/** Whether a policy says who may call, and does not only shape the traffic. */
export function restrictsAccess(spec: PolicySpec): boolean {
  return GUARDS.some((name) => spec[name] !== undefined);
}

/** One entry of the setting `enforced-policies`. */
interface EnforcedPolicy {
  /** Without a selector, the policy holds in every namespace. */
  readonly namespaceSelector: Selector | undefined;
  readonly spec: PolicySpec;
}

function readEnforcedPolicies(text: string): readonly EnforcedPolicy[] {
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
  ...PROVIDER_SETTINGS,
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

/** A tenant's policy. It has either a spec, or the reason why it cannot be used. */
export type ServicePolicy = { readonly namespace: string } & (
  | { readonly spec: PolicySpec }
  | { readonly fault: Problem }
);

const FIELDS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'] as const;

/** This never throws, because the version before would then stay in force. */
export function parseServicePolicy(manifest: Manifest): ServicePolicy {
  const { namespace = 'default' } = manifest.metadata;
  const faulty = (field: string, detail: string, fix?: string) => ({
    namespace,
    fault: { reason: 'InvalidPolicy', field, detail, fix },
  });
  try {
    if ('spec' in manifest.metadata) return faulty('metadata.spec', 'is indented too far', 'move it out');
    const emptied = emptiedField(manifest);
    if (emptied) return faulty(emptied, 'was applied empty', 'fill it in or remove it, and apply again');
    // A field that is indented too little stands beside the spec, and must not be passed over.
    const fields = fieldsOf(asYamlValue({ ...manifest, metadata: null, status: null }), FIELDS);
    return { namespace, spec: readPolicySpec(fields.get('spec') ?? asYamlValue({})) };
  } catch (error) {
    const { path = '.spec' } = (error instanceof Refusal && error.place) || {};
    return faulty(path.slice(1), error instanceof Refusal ? error.message : String(error));
  }
}

/** Lets the readers of `enforced-policies` read an object that came as JSON, and so has no lines. */
function asYamlValue(json: unknown, path = '', depth = 0): YamlValue {
  const place = { path, line: 0 };
  if (typeof json !== 'object' || json === null) return { ...place, content: String(json ?? '') };
  if (depth > SETTINGS_LIMITS.yamlDepth) throw new Refusal('is nested too deeply; remove it', place);
  if (Array.isArray(json)) {
    return { ...place, content: json.map((item, index) => asYamlValue(item, `${path}[${index}]`, depth + 1)) };
  }
  const entries = Object.entries(json).map(
    ([key, value]) => [key, asYamlValue(value, `${path}.${key.slice(0, 80)}`, depth + 1)] as const,
  );
  return { ...place, content: new Map(entries) };
}

// `kubectl apply` takes a field without content as a wish to remove it, so no API server can refuse a template that has
// come out empty. Only kubectl's copy of the manifest, in an annotation, still shows that the field was written.

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Without any one of these, a policy admits other clients than its author meant. */
const GUARDING_FIELDS = ['spec', 'spec.clusterLocal', ...nullableFields(POLICY_SCHEMA, 'spec')];

function nullableFields({ properties = {} }: Schema, path: string): string[] {
  return Object.entries(properties).flatMap(([name, schema]) =>
    schema.nullable ? [`${path}.${name}`, ...nullableFields(schema, `${path}.${name}`)] : [],
  );
}

/** The first guarding field that was applied without content, and has not been filled in since. */
function emptiedField(manifest: Manifest): string | undefined {
  const applied = parseJson(manifest.metadata.annotations?.[LAST_APPLIED] ?? '{}');
  return GUARDING_FIELDS.find((field) => valueAt(applied, field) === null && valueAt(manifest, field) === undefined);
}

function valueAt(root: unknown, field: string): unknown {
  let value = root;
  for (const key of field.split('.')) value = value instanceof Object ? Reflect.get(value, key) : undefined;
  return value;
}
