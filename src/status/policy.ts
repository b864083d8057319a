import { hash } from 'node:crypto';
import { byText } from '../api/manifest.ts';
import { type ConditionState, conditionOf, type PolicyStatus, refusal, TRUE } from '../api/status.ts';
import { faultOf } from '../sources/policies.ts';
import { verdictOn } from '../table/verdict.ts';
import type { ObservedPolicy, PolicyRegistry, PolicyUse } from './policy-registry.ts';
import { type RouteProof, routeProofs } from './probe.ts';
import { decided, type Reporter, type ReporterContext, stateOf, statusReport } from './updater.ts';

const WRITING = { removals: { services: null, provenFor: null }, recovery: 'every gateway enforces this policy' };

/** Says what each ServicePolicy's status should be. It is Ready once every gateway has it on all its routes. */
export function policyReporter(policies: PolicyRegistry, { table, inputs, api, config }: ReporterContext): Reporter {
  /** These need no more probes, so one more Service of a policy costs the probes of that Service alone. */
  const proven = new WeakSet<PolicyUse>();

  function report(observed: ObservedPolicy, state: ConditionState, fields: PolicyStatus) {
    const conditions = [conditionOf('Ready', state, observed.status)];
    return statusReport(api, observed, { ...fields, conditions }, WRITING);
  }

  /** A route's name covers its policies. A backend that fails does not keep them from being enforced. */
  function proofsOf({ owner, policy }: PolicyUse): RouteProof[] {
    const served = verdictOn(owner, table, inputs).served.filter(({ rule }) =>
      rule.service.policies?.some(({ origin }) => origin === policy.origin),
    );
    return routeProofs(served, config()).map((proof) => ({ ...proof, stampSuffices: true }));
  }

  return {
    objects: policies.observed,
    review(id) {
      const observed = policies.observed.get(id);
      const policy = observed && inputs.policies.get(observed.id);
      if (!observed || !policy) return undefined;
      const fault = faultOf(policy, inputs);
      if (fault) return decided(report(observed, refusal([fault]), {}));

      const uses = policies.usesOf(observed.id).sort(byText(({ owner }) => owner));
      const services = new Set(uses.flatMap((use) => use.services)).size;
      const lapse = policies.lapseOf(observed.id);
      if (lapse) return decided(report(observed, refusal([lapse]), { services }));
      const provenFor = digestOf(uses);
      const ready = () => {
        for (const use of uses) proven.add(use);
        return report(observed, TRUE, { services, provenFor });
      };
      // What an earlier leader has proven stands, so a restart probes nothing.
      const { status, generation } = observed;
      const isRecorded = status.observedGeneration === generation && status.provenFor === provenFor;
      const proofs = isRecorded ? [] : uses.filter((use) => !proven.has(use)).flatMap(proofsOf);
      if (proofs.length === 0) return decided(ready());
      return {
        proofs,
        report: (progress) =>
          progress?.state === 'proven' ? ready() : report(observed, stateOf(progress, 'NotEnforced'), { services }),
      };
    },
  };
}

/** The digest is stored in the status. If another release computes another one, it only probes again. */
function digestOf(uses: readonly PolicyUse[]): string {
  const parts = uses.map(({ owner, createdAt, services }) => [owner, createdAt, services]);
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 10);
}
