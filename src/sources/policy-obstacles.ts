// A policy that reads well may still need something that the installation lacks.
import type { Inputs } from '../inputs/inputs.ts';
import { quote } from '../objects/problem.ts';
import type { PolicySpec } from '../settings/policy/spec.ts';

/**
 * Why a policy cannot be enforced at present, as `FIELD: what is wrong; what to do`. This closes its Services, and shows
 * in their statuses and in the policy's own.
 */
export function obstacleTo({ authentication }: PolicySpec, _inputs: Inputs): string | undefined {
  if (!authentication) return undefined;
  const detail = `${quote(authentication.provider)} is not one of the operator's identity-providers`;
  return `authentication.provider: ${detail}; name one of them`;
}
