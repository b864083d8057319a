import { hash } from 'node:crypto';
import { byText, groupBy, type Manifest } from '../api/manifest.ts';
import type { Problem } from '../api/problem.ts';
import {
  type ConditionState,
  conditionOf,
  type Observed,
  observe,
  type PolicyStatus,
  policyStatus,
  refusal,
  TRUE,
} from '../api/status.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { Collection, Index } from '../model/collection.ts';
import type { Closure, Policy } from '../model/policy.ts';
import { parseServicePolicy } from '../settings/policy.ts';
import { faultOf, originOfPolicy } from '../sources/policies.ts';
import type { Entry, TableView } from '../table/table.ts';
import { verdictOn } from '../table/verdict.ts';
import { type Bypasses, bypassProblem } from './other-classes.ts';
import { type RouteProof, routeProofs } from './probe.ts';
import { decided, type Reporter, type ReporterContext, stateOf, statusReport } from './updater.ts';

export interface ObservedPolicy extends Observed<PolicyStatus> {
  /** This is `namespace/name`. */
  readonly id: string;
}

/** An owner that has a ServicePolicy on some of its rules. A rollout leaves this as it is. */
interface PolicyUse {
  readonly owner: string;
  /** An owner that is deleted and created again has other routes to prove. */
  readonly createdAt: string;
  readonly policy: Policy;
  readonly services: readonly string[];
}

/** The ServicePolicies, and the owners whose rules have each of them. */
export class PolicyRegistry {
  /** The keys are `namespace/policy:name`. No object's name has a colon, so no other status has such an id. */
  readonly observed = new Collection<ObservedPolicy>();
  readonly #usesByOwner = new Collection<readonly PolicyUse[]>();
  readonly #byOrigin = new Index(this.#usesByOwner, (uses) => uses.map(({ policy }) => policy.origin));
  /** For each owner, its rules' closures that come from misplaced labels. */
  readonly #misplaced = new Collection<readonly Closure[]>();
  readonly #misplacedByOrigin = new Index(this.#misplaced, (all) => all.flatMap(({ unanswered }) => unanswered ?? []));
  readonly #inputs: Inputs;
  readonly #bypasses: Bypasses;

  constructor(inputs: Inputs, bypasses: Bypasses) {
    this.#inputs = inputs;
    this.#bypasses = bypasses;
  }

  /** Parses a ServicePolicy, which is gone if there is no manifest. Returns the function that stores it. */
  take(id: string, manifest: Manifest | undefined): () => void {
    const policy = manifest && parseServicePolicy(manifest);
    const observed = manifest && { id, ...observe(manifest, policyStatus.parse(manifest.status), undefined) };
    return () => {
      this.#inputs.policies.set(id, policy);
      this.observed.set(id.replace('/', '/policy:'), observed);
    };
  }

  /** Takes note of the policies that these owners now have. */
  follow(owners: Iterable<string>, table: TableView): void {
    for (const id of owners) {
      const entry = table.entries().get(id);
      const uses = entry ? usesIn(entry) : [];
      this.#usesByOwner.set(id, uses.length > 0 ? uses : undefined);
      const misplaced = entry ? misplacedIn(entry) : [];
      this.#misplaced.set(id, misplaced.length > 0 ? misplaced : undefined);
    }
  }

  /** Each use stays the very same object until it changes. They come in no particular order. */
  usesOf(id: string): PolicyUse[] {
    const origin = originOfPolicy(id);
    return this.#byOrigin.get(origin).flatMap((uses) => uses.filter(({ policy }) => policy.origin === origin));
  }

  /** Why a ServicePolicy that can be enforced does not hold everywhere that it was asked for. */
  lapseOf(id: string): Problem | undefined {
    const origin = originOfPolicy(id);
    const bypasses = this.#bypasses.ofPolicy(origin);
    if (bypasses.length > 0) return bypassProblem(bypasses);
    const [first] = this.#misplacedByOrigin
      .get(origin)
      .flatMap((closures) => closures.filter(({ unanswered }) => unanswered === origin))
      .sort(byText(({ detail, fix }) => `${detail} ${fix}`));
    return first && { reason: 'MisplacedLabel', detail: first.detail, fix: first.fix };
  }
}

function misplacedIn({ plan }: Entry): Closure[] {
  const closures = plan.claims.flatMap(({ rules }) => rules.flatMap(({ service }) => service.closed ?? []));
  return [...new Set(closures.filter(({ unanswered }) => unanswered))];
}

function usesIn({ owner, plan }: Entry): PolicyUse[] {
  const uses = plan.claims
    .flatMap(({ rules }) => rules)
    .flatMap(({ service }) => (service.policies ?? []).map((policy) => ({ policy, service: service.name })))
    .filter(({ policy }) => !policy.enforced);
  return [...groupBy(uses, ({ policy }) => policy.origin).values()].map((group) => ({
    owner: owner.id,
    createdAt: owner.createdAt,
    policy: group[0].policy,
    services: [...new Set(group.map(({ service }) => service))],
  }));
}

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
