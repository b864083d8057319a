import { type Manifest, parseJson } from '../api/manifest.ts';
import type { Problem } from '../api/problem.ts';
import { Refusal, SETTINGS_LIMITS } from '../config/refusal.ts';
import { fieldsOf, type YamlValue } from '../config/yaml-value.ts';
import type { Schema } from '../features/policy-field.ts';
import { POLICY_SCHEMA, type PolicySpec, readPolicySpec } from './policy.ts';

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
