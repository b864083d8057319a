// What holds a KIngress back, and what the operator can do about it. A status has only a message, so this is read from
// the table.

import { GATEWAY_NAME, INTERNAL_SERVICE } from '../api/names.ts';
import type { Problem } from '../api/problem.ts';
import { isChallenge, splitsOf } from '../model/rules.ts';
import type { View } from '../reconciler/view.ts';
import type { Verdict } from '../table/verdict.ts';

/** The fix for a missing object or right. The files in config/ will not do, as they name no real image. */
export const REAPPLY = 'repeat your helm upgrade, or apply your net-portico.yaml again';
export const INSTALL = `install net-portico as docs/install.md says; if it is installed, ${REAPPLY}`;

export const SOLVER_FIX =
  "the issuer makes this Service for an ACME challenge, and removes it afterwards; if this lasts, see kubectl describe challenges -A and the issuer's log";

/**
 * Whether the problem is a missing Service for the solver of an ACME challenge. The issuer creates that, not the
 * operator.
 */
function lacksSolver({ reason, field = '' }: Problem, { served }: Verdict): boolean {
  return (
    reason === 'BackendNotFound' && served.some(({ rule }) => isChallenge(rule.match) && field.startsWith(rule.field))
  );
}

export function withFixForOperator(problem: Problem, verdict: Verdict): Problem {
  return lacksSolver(problem, verdict) ? { ...problem, fix: SOLVER_FIX } : problem;
}

/** The fix for a KIngress that has no problem, and whose status says that it is not Ready yet. */
export function fixForWait(verdict: Verdict, { inputs, gateways, config }: View): string {
  const { gatewayNamespace } = inputs.installation;
  const internal = `${gatewayNamespace}/${INTERNAL_SERVICE}`;
  if (gateways.length === 0) {
    return inputs.services.get(internal)
      ? `see kubectl -n ${gatewayNamespace} describe pods -l app=${GATEWAY_NAME}`
      : `restore the Service "${internal}": ${REAPPLY}`;
  }
  if (verdict.waiting ?? verdict.mounts[0]?.waiting) return 'if it stays so, look at the object that this names';

  for (const { backend, weight } of verdict.served.flatMap(({ rule }) => splitsOf(rule))) {
    if (!backend || weight === 0 || 'hostname' in backend.target) continue;
    const { service, portName } = backend.target;
    if (inputs.endpoints.of(service, portName, config.preferIpv6).length === 0) {
      return `Service "${service}" has no endpoints; if it stays so, check its pods`;
    }
  }
  return 'if it stays so, follow the last answer: the gateway may lack its configuration, or not reach the backend';
}
