// `kubectl apply` takes a field without content as a wish to remove it, so no API server can refuse a template that has
// come out empty. Only kubectl's copy of the manifest, in an annotation, still shows that the field was written.
import type { Manifest } from '../../objects/manifest.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Without any one of these, a policy admits other clients than its author meant. */
const GUARDING_FIELDS = [
  'spec',
  'spec.clusterLocal',
  'spec.sourceRanges',
  'spec.authentication',
  'spec.authentication.allow',
  'spec.authentication.audiences',
];

/** The first guarding field that was applied without content, and has not been filled in since. */
export function emptiedField(manifest: Manifest): string | undefined {
  const applied = lastApplied(manifest);
  return GUARDING_FIELDS.find((field) => valueAt(applied, field) === null && valueAt(manifest, field) === undefined);
}

function lastApplied({ metadata }: Manifest): unknown {
  try {
    return JSON.parse(metadata.annotations?.[LAST_APPLIED] ?? '{}');
  } catch {
    // kubectl has not written this annotation, so it says nothing about the policy.
    return undefined;
  }
}

function valueAt(root: unknown, field: string): unknown {
  let value = root;
  for (const key of field.split('.')) value = value instanceof Object ? Reflect.get(value, key) : undefined;
  return value;
}
