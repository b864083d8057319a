import type { Manifest } from '../../objects/manifest.ts';
import { Refusal } from '../refusal.ts';
import { readYaml } from '../yaml-value.ts';
import { type PolicySpec, readPolicySpec } from './spec.ts';

/** A tenant's policy. It has either a spec, or the reason why its spec cannot be used. */
export type ServicePolicy = { readonly namespace: string } & (
  | { readonly spec: PolicySpec }
  | { readonly fault: string }
);

export function parseServicePolicy({ metadata: { namespace = 'default' }, spec }: Manifest): ServicePolicy {
  try {
    return { namespace, spec: readPolicySpec(readYaml(JSON.stringify(spec ?? {}))) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { namespace, fault: `spec${error.place?.path ?? ''}: ${error.message}` };
  }
}
