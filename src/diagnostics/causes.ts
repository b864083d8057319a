// What holds a KIngress back, and what the operator can do about it. A status has only a message, so this is read from
// the table.

import { distance } from 'fastest-levenshtein';
import { GATEWAY_NAME, INTERNAL_SERVICE } from '../api/names.ts';
import type { Problem } from '../api/problem.ts';
import { isChallenge, splitsOf } from '../model/rule.ts';
import type { View } from '../reconciler/view.ts';
import { policyLabelOfKIngress } from '../sources/knative-routes.ts';
import type { Verdict } from '../table/verdict.ts';

/** The fix for a missing object or right. The files in config/ will not do, as they name no real image. */
export const REAPPLY = 'repeat your helm upgrade, or apply your net-portico.yaml again';
export const INSTALL = `install net-portico as docs/install.md says; if it is installed, ${REAPPLY}`;

/** So many edits of a name may be a typing mistake. */
export const SLIP_EDITS = 2;

export const SOLVER_FIX =
  "the issuer makes this Service for an ACME challenge, and removes it afterwards; if this lasts, see kubectl describe challenges -A and the issuer's log";

/** Gives a problem of the owner `id` a better fix, where the whole table shows one. */
export function withFixForOperator(problem: Problem, id: string, { served }: Verdict, view: View): Problem {
  const { reason, field = '' } = problem;
  // The issuer creates the Service for the solver of an ACME challenge, and not the operator.
  const isOfChallenge = served.some(({ rule }) => isChallenge(rule.match) && field.startsWith(rule.field));
  if (reason === 'BackendNotFound' && isOfChallenge) return { ...problem, fix: SOLVER_FIX };
  const meant = reason === 'InvalidPolicy' && policyMeantBy(id, view);
  return meant ? { ...problem, fix: `its namespace has "${meant}"; correct the label, or create the policy` } : problem;
}

/** The ServicePolicy whose name a KIngress's label misses by a typing mistake. */
function policyMeantBy(id: string, { kingresses, inputs }: View): string | undefined {
  const kingress = kingresses.observed.all().get(id)?.kingress;
  const label = kingress && policyLabelOfKIngress(kingress, inputs);
  if (!label?.name || label.mistake) return undefined;
  const prefix = `${kingress?.namespace}/`;
  if (inputs.policies.get(prefix + label.name)) return undefined;
  return [...inputs.policies.all().keys()]
    .filter((policy) => policy.startsWith(prefix))
    .map((policy) => policy.slice(prefix.length))
    .find((name) => distance(name, label.name.toLowerCase()) <= SLIP_EDITS);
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
