import { isDeepStrictEqual } from 'node:util';
import type { GatewayConfig } from '../../envoy/config.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { type KIngressStatus, readyCondition } from '../../objects/kingress-status.ts';
import { NETWORKING_API } from '../../objects/names.ts';
import type { Api, Versioned } from '../../status/api.ts';
import type { Write } from '../../status/job.ts';
import type { Report, Reporter, Review } from '../../status/status-writer.ts';
import type { TableView } from '../../table/table.ts';
import { verdictOn } from '../../table/verdict.ts';
import { assess } from './conditions.ts';
import { encodeGenerations } from './generations.ts';
import type { KIngressSource, Observed } from './source.ts';
import { buildStatus, isCurrent, isReady, OPTIONAL_ANNOTATIONS } from './status.ts';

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
