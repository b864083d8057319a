import { describeProblem } from '../api/problem.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { LISTED_FIELDS, type PolicySpec } from '../settings/policy.ts';

export { exposingServices } from '../features/source-ranges/client-address.ts';

/**
 * Why a valid policy cannot be enforced, as when it names an identity provider that is not configured. `enforced` are
 * the operator's policies whose `allow` may serve for this one.
 */
export function obstacleTo(spec: PolicySpec, enforced: readonly PolicySpec[], inputs: Inputs) {
  const obstacles = LISTED_FIELDS.flatMap(
    ({ name, guard }) => (spec[name] !== undefined && guard?.obstacle(spec[name], inputs, enforced)) || [],
  );
  const gravest = obstacles.find(({ sparesPods }) => !sparesPods) ?? obstacles[0];
  return gravest && { ...gravest, message: describeProblem(gravest) };
}
