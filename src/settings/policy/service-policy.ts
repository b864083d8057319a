import type { Manifest } from '../../objects/manifest.ts';
import { Refusal } from '../refusal.ts';
import { readYaml } from '../yaml-value.ts';
import { type PolicySpec, readPolicySpec } from './spec.ts';

/** A tenant's policy. It has either a spec, or the reason why its spec cannot be used. */
export type ServicePolicy = { readonly spec: PolicySpec } | { readonly fault: string };

export function parseServicePolicy({ spec }: Manifest): ServicePolicy {
  try {
    return { spec: readPolicySpec(readYaml(JSON.stringify(spec ?? {}))) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { fault: `spec${error.place?.path ?? ''}: ${error.message}` };
  }
}
