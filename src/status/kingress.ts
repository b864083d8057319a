import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { NETWORKING_API, PROVEN_MOUNTS_ANNOTATION } from '../api/names.ts';
import { type KIngressStatus, readyCondition } from '../api/status.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { backendsOf, isChallenge, splitsOf } from '../model/rules.ts';
import { encodeGenerations } from '../sources/kingress/generations.ts';
import type { KIngressSource, Observed } from '../sources/kingress/source.ts';
import type { TableView } from '../table/table.ts';
import { type ServedRule, type Verdict, verdictOn } from '../table/verdict.ts';
import { routeName } from '../translator/route-name.ts';
import type { Api, Versioned, Write } from './job.ts';
import {
  buildStatus,
  type ConditionState,
  type Findings,
  isCurrent,
  isReady,
  MOUNTS_READY,
  OPTIONAL_ANNOTATIONS,
  TRUE,
  unknown,
} from './kingress-status.ts';
import { certificateProofs, type Proof, routeProofs } from './probe.ts';
import type { Progress } from './readiness.ts';
import type { Report, Reporter, Review } from './updater.ts';

/** Kourier leaves this finalizer behind, and nobody else removes it. */
const KOURIER_FINALIZER = 'ingresses.networking.internal.knative.dev';

export interface KIngressReporterOptions {
  readonly source: KIngressSource;
  readonly table: TableView;
  readonly inputs: Inputs;
  readonly api: Api;
  config(): GatewayConfig;
  /** Called when a new generation has become Ready without a fault on the way. */
  onReady(observed: Observed): void;
}

/** Says what the status of each KIngress of our class should be. */
export class KIngressReporter implements Reporter {
  readonly objects: Reporter['objects'];
  readonly #options: KIngressReporterOptions;
  /**
   * The versions of KIngresses that this process has already written to. A second write would carry a stale
   * resourceVersion, so it waits until the watch brings the next version.
   */
  readonly #superseded = new WeakSet<Observed>();

  constructor(options: KIngressReporterOptions) {
    this.#options = options;
    this.objects = options.source.observed;
  }

  review(id: string): Review | undefined {
    const { source, table, inputs, config } = this.#options;
    const observed = source.ours(id);
    if (!observed) return undefined;
    if (observed.deleting) return { proofs: undefined, report: () => this.#finalizerRemoval(observed) };

    const { kingress, status: previous } = observed;
    const { installation, settings: privacy } = inputs;
    const verdict = verdictOn(id, table, inputs);
    const needed = source.neededGenerations(id);
    const { proofs, conditions } = assess(observed, verdict, config, inputs);
    const report: Review['report'] = (progress) => {
      // Until the first probe is answered there is nothing new to say, if this generation already has a status.
      const noNews = progress?.state === 'waiting' && !progress.message && readyCondition(previous)?.status !== 'True';
      if (noNews && isCurrent(previous, kingress, installation)) return undefined;
      const { served, mounts } = conditions(progress);
      const earlier = served.status === 'True' ? undefined : encodeGenerations(needed);
      const status = buildStatus({ kingress, verdict, served, mounts, earlier, previous, installation, privacy });
      if (isDeepStrictEqual(status, previous)) return undefined;
      const becameReady = served.status === 'True' && !isReady(previous, kingress, installation);
      const good = becameReady || (served.status === 'True' && mounts?.state.status !== 'Unknown');
      return { good, write: this.#once(observed, () => this.#writeStatus(observed, status)) };
    };
    return { proofs, report: (progress) => this.#finalizerRemoval(observed) ?? report(progress) };
  }

  wasReady(id: string): boolean {
    const { source, inputs } = this.#options;
    const observed = source.ours(id);
    return observed !== undefined && isReady(observed.status, observed.kingress, inputs.installation);
  }

  #finalizerRemoval(observed: Observed): Report | undefined {
    const { finalizers } = observed;
    if (!finalizers?.includes(KOURIER_FINALIZER)) return undefined;
    const others = finalizers.filter((name) => name !== KOURIER_FINALIZER);
    return {
      good: true,
      write: this.#once(observed, () => this.#options.api.writeFinalizers(versionOf(observed), others)),
    };
  }

  #once(observed: Observed, write: Write): Write {
    return async () => {
      if (this.#superseded.has(observed)) return;
      await write();
      this.#superseded.add(observed);
    };
  }

  async #writeStatus(observed: Observed, status: KIngressStatus): Promise<void> {
    const { api, inputs, onReady } = this.#options;
    const subject = versionOf(observed);
    const removals = Object.fromEntries(OPTIONAL_ANNOTATIONS.map((key) => [key, null]));
    await api.writeStatus(subject, { ...status, annotations: { ...removals, ...status.annotations } });

    const [before, now] = [readyCondition(observed.status), readyCondition(status)];
    if (now?.status === 'False' && now.message !== before?.message) {
      api.event(subject, 'Warning', now.reason ?? '', now.message ?? '');
    }
    if (now?.status !== 'True' || isReady(observed.status, observed.kingress, inputs.installation)) return;
    if (before?.status === 'False') api.event(subject, 'Normal', 'Ready', 'every host and path is served again');
    else onReady(observed);
  }
}

export function versionOf({ kingress: { namespace, name, uid }, resourceVersion }: Observed): Versioned {
  return { apiVersion: NETWORKING_API, kind: 'Ingress', namespace, name, uid, resourceVersion };
}

// What has to be proven of a KIngress, and which conditions follow. There are two steps. First a generation is proven
// Ready, which then stands until the next generation. After that its mounts are proven whenever they change, because a
// label or a setting can move a mount without a new generation.

const WAITING = 'waiting for the gateways to serve it';

export interface Assessment {
  readonly proofs: readonly Proof[] | undefined;
  conditions(progress: Progress | undefined): Pick<Findings, 'served' | 'mounts'>;
}

/** `config` is a function, so that a KIngress with nothing to prove does not depend on the gateways' configuration. */
export function assess(observed: Observed, verdict: Verdict, config: () => GatewayConfig, inputs: Inputs): Assessment {
  const { kingress, status } = observed;
  const mounted = verdict.served.filter(({ rule }) => rule.mount && !rule.dispatched);
  const digest = digestOf(mounted);
  const withMounts = (state: ConditionState) => (verdict.mounts.length > 0 ? { state, digest } : undefined);
  const decided = (served: ConditionState, mounts: ConditionState): Assessment => ({
    proofs: undefined,
    conditions: () => ({ served, mounts: withMounts(mounts) }),
  });
  const noCertificate = verdict.mounts.find(({ waiting }) => waiting)?.waiting;
  const certificatePending = noCertificate === undefined ? undefined : unknown('CertificatePending', noCertificate);
  const notReady = certificatePending ?? unknown('NotReady', 'the KIngress is not Ready');

  if (verdict.problems.length > 0) return decided(unknown('Uninitialized', WAITING), notReady);

  if (isReady(status, kingress, inputs.installation)) {
    const wasProven =
      status.annotations?.[PROVEN_MOUNTS_ANNOTATION] === digest &&
      status.conditions?.some((each) => each.type === MOUNTS_READY && each.status === 'True');
    if (certificatePending) return decided(TRUE, certificatePending);
    if (wasProven || mounted.length === 0) return decided(TRUE, TRUE);
    return {
      proofs: [...routeProofs(mounted, config()), ...certificateProofs(mounted, config(), inputs)],
      conditions: (progress) => ({ served: TRUE, mounts: withMounts(stateOf(progress, 'NotServed')) }),
    };
  }

  // Ready waits only for the certificate of the shared host whose URL is published. MountsReady waits for the others.
  const [published] = verdict.mounts;
  const waiting = verdict.waiting ?? published?.waiting ?? idleSplit(verdict.served, inputs);
  if (waiting) return decided(unknown('Uninitialized', waiting), notReady);
  const isUnpublished = ({ host, rule }: ServedRule) => rule.mount && !rule.dispatched && host !== published?.host;
  const needed = verdict.served.filter((each) => !isUnpublished(each));
  const leftForLater = certificateProofs(mounted.filter(isUnpublished), config(), inputs).length > 0;
  const afterReady = certificatePending ?? (leftForLater ? unknown('NotServed', WAITING) : TRUE);
  return {
    proofs: [...routeProofs(verdict.served, config()), ...certificateProofs(needed, config(), inputs)],
    conditions: (progress) => ({
      served: stateOf(progress, 'Uninitialized'),
      mounts: withMounts(progress?.state === 'proven' ? afterReady : notReady),
    }),
  };
}

export function stateOf(progress: Progress | undefined, reason: string): ConditionState {
  return progress?.state === 'proven' ? TRUE : unknown(reason, progress?.message ?? WAITING);
}

/** A probe takes only one of a rule's splits, so it cannot show that the others have endpoints. */
export function idleSplit(served: readonly ServedRule[], { endpoints }: Inputs): string | undefined {
  for (const rule of new Set(served.map((each) => each.rule))) {
    if (splitsOf(rule).length < 2 || isChallenge(rule.match)) continue;
    const service = endpoints.firstWithout(backendsOf([rule]));
    if (service) return `${rule.field}: Service "${service}" has no endpoints, so its share of the requests gets 503`;
  }
  return undefined;
}

/** The digest is stored in the status, so it is made of route names, which are the same in every release. */
function digestOf(mounted: readonly ServedRule[]): string {
  const parts = mounted.map(({ host, rule, secret }) => [host, routeName(rule, false), secret]);
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 10);
}
