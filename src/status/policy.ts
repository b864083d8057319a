import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { byText } from '../api/manifest.ts';
import { type PolicyStatus, readyCondition } from '../api/status.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { faultOf } from '../sources/policies.ts';
import type { TableView } from '../table/table.ts';
import { verdictOn } from '../table/verdict.ts';
import type { Api } from './job.ts';
import { stateOf } from './kingress.ts';
import { type ConditionState, conditionOf, TRUE } from './kingress-status.ts';
import type { ObservedPolicy, PolicyRegistry, PolicyUse } from './policy-registry.ts';
import { type RouteProof, routeProofs } from './probe.ts';
import type { Report, Reporter, Review } from './updater.ts';

export interface PolicyReporterOptions {
  readonly policies: PolicyRegistry;
  readonly table: TableView;
  readonly inputs: Inputs;
  readonly api: Api;
  config(): GatewayConfig;
}

/** Says what each ServicePolicy's status should be. It is Ready once every gateway has it on all its routes. */
export class PolicyReporter implements Reporter {
  readonly objects: Reporter['objects'];
  readonly #options: PolicyReporterOptions;
  /** These need no more probes, so one more Service of a policy costs the probes of that Service alone. */
  readonly #proven = new WeakSet<PolicyUse>();
  /** The versions that this process has written to. Until the watch brings the next one, a second write would fail. */
  readonly #superseded = new WeakSet<ObservedPolicy>();

  constructor(options: PolicyReporterOptions) {
    this.#options = options;
    this.objects = options.policies.observed;
  }

  review(id: string): Review | undefined {
    const { policies, inputs } = this.#options;
    const observed = policies.observed.get(id);
    const policy = observed && inputs.policies.get(observed.id);
    if (!observed || !policy) return undefined;
    const message = faultOf(policy, inputs);
    if (message !== undefined) {
      const invalid = { status: 'False', reason: 'InvalidPolicy', message };
      return { proofs: undefined, report: () => this.#report(observed, invalid, {}) };
    }

    const uses = policies.usesOf(observed.id).sort(byText(({ owner }) => owner));
    const services = new Set(uses.flatMap((use) => use.services)).size;
    const lapse = policies.lapseOf(observed.id);
    if (lapse) {
      const lapsed = { status: 'False', reason: lapse.reason, message: `${lapse.detail}; ${lapse.fix}` };
      return { proofs: undefined, report: () => this.#report(observed, lapsed, { services }) };
    }
    const provenFor = digestOf(uses);
    const ready = () => {
      for (const use of uses) this.#proven.add(use);
      return this.#report(observed, TRUE, { services, provenFor });
    };
    // What an earlier leader has proven stands, so a restart probes nothing.
    const { status, generation } = observed;
    const isRecorded = status.observedGeneration === generation && status.provenFor === provenFor;
    const proofs = isRecorded ? [] : uses.filter((use) => !this.#proven.has(use)).flatMap((use) => this.#proofsOf(use));
    if (proofs.length === 0) return { proofs: undefined, report: ready };
    return {
      proofs,
      report: (progress) =>
        progress?.state === 'proven' ? ready() : this.#report(observed, stateOf(progress, 'NotEnforced'), { services }),
    };
  }

  /** A route's name covers its policies. A backend that fails does not keep them from being enforced. */
  #proofsOf({ owner, policy }: PolicyUse): RouteProof[] {
    const { table, inputs, config } = this.#options;
    const served = verdictOn(owner, table, inputs).served.filter(({ rule }) =>
      rule.service.policies?.some(({ origin }) => origin === policy.origin),
    );
    return routeProofs(served, config()).map((proof) => ({ ...proof, stampSuffices: true }));
  }

  #report(observed: ObservedPolicy, state: ConditionState, fields: PolicyStatus): Report | undefined {
    const conditions = [conditionOf('Ready', state, observed.status.conditions)];
    const status = { observedGeneration: observed.generation, ...fields, conditions };
    if (isDeepStrictEqual(status, observed.status)) return undefined;
    return { good: state.status === 'True', write: () => this.#writeStatus(observed, status) };
  }

  async #writeStatus(observed: ObservedPolicy, status: PolicyStatus): Promise<void> {
    if (this.#superseded.has(observed)) return;
    const { api } = this.#options;
    await api.writeStatus(observed.subject, { services: null, provenFor: null, ...status });
    this.#superseded.add(observed);

    const [before, now] = [readyCondition(observed.status), readyCondition(status)];
    if (now?.status === 'False' && now.message !== before?.message) {
      api.event(observed.subject, 'Warning', now.reason ?? '', now.message ?? '');
    }
    if (now?.status === 'True' && before?.status === 'False') {
      api.event(observed.subject, 'Normal', 'Ready', 'every gateway enforces this policy');
    }
  }
}

/** The digest is stored in the status. If another release computes another one, it only probes again. */
function digestOf(uses: readonly PolicyUse[]): string {
  const parts = uses.map(({ owner, createdAt, services }) => [owner, createdAt, services]);
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 10);
}
