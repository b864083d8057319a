import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import type { Logger } from 'pino';
import { type KIngressStatus, readyCondition } from '../objects/kingress-status.ts';
import { NETWORKING_API } from '../objects/names.ts';
import type { Proof } from '../readiness/probe.ts';
import type { Progress, Readiness } from '../readiness/readiness.ts';
import { buildStatus, isCurrent, isReady } from '../readiness/status.ts';
import { type Verdict, verdictOn } from '../routing/verdict.ts';
import type { Api } from './api.ts';
import type { Inputs } from './inputs.ts';
import type { Observed } from './kingress-store.ts';

/** Kourier leaves this behind, and nobody else removes it. */
const KOURIER_FINALIZER = 'ingresses.networking.internal.knative.dev';

/** Most KIngresses are Ready, and most missing Services have arrived, before bad news would have been written. */
const BAD_NEWS_DELAY_MS = 250;
const MAX_DELAY_MS = 5000;
const RETRY_MS = 500;

export interface StatusKeeperOptions {
  readonly inputs: Inputs;
  readonly readiness: Readiness;
  readonly api: Api;
  readonly log: Logger;
  /** Makes sure that the table is not behind the inputs, so that no new generation gets an old one's verdict. */
  catchUp(): void;
  proofsOf(verdict: Verdict): Proof[];
  onReady(observed: Observed): void;
}

/** Brings the status of each KIngress of ours in line with the table and the probes, while this replica leads. */
export class StatusKeeper {
  readonly #options: StatusKeeperOptions;
  readonly #writes = new PQueue({ concurrency: 16 });
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #queued = new Set<string>();
  /** Versions that have been written over. The next write waits for the watch to bring their successor. */
  readonly #superseded = new WeakSet<Observed>();
  #leading = false;
  #failures = 0;

  constructor(options: StatusKeeperOptions) {
    this.#options = options;
  }

  get backlog(): number {
    return this.#queued.size + this.#timers.size;
  }

  setLeading(leading: boolean): void {
    this.#leading = leading;
    for (const id of this.#options.inputs.kingresses.all.keys()) this.review(id);
  }

  review(id: string): void {
    const observed = this.#writable(id);
    const status = observed && this.#dueStatus(observed);
    if (!observed) this.#options.readiness.withdraw(id);

    if (observed?.finalizers?.includes(KOURIER_FINALIZER) || (status && readyCondition(status)?.status === 'True')) {
      this.#enqueue(id, 1);
    } else if (!status) {
      this.#cancelTimer(id);
    } else if (!this.#timers.has(id)) {
      // In a burst, such writes would compete with the ones that make objects Ready.
      this.#later(id, BAD_NEWS_DELAY_MS + 20 * this.#options.readiness.pending);
    }
  }

  #writable(id: string): Observed | undefined {
    return this.#leading ? this.#options.inputs.kingresses.ours(id) : undefined;
  }

  /** Starts or stops the probes, and returns the status if it is not the one that is there. */
  #dueStatus({ kingress, status: previous, deleting }: Observed): KIngressStatus | undefined {
    const { inputs, readiness, proofsOf } = this.#options;
    const { installation } = inputs.facts;
    const { id } = kingress;
    const verdict = verdictOn(id, inputs.router, inputs.facts);
    const sound = verdict.problems.length === 0 && !deleting;
    const stillReady = sound && isReady(previous, kingress, installation);

    let progress: Progress;
    if (sound && !stillReady && !verdict.waiting) {
      progress = readiness.demand(id, kingress.namespace, proofsOf(verdict));
      const noNews = progress.state === 'waiting' && !progress.message;
      if (noNews && isCurrent(previous, kingress, installation)) return undefined;
    } else {
      readiness.withdraw(id);
      progress = stillReady ? { state: 'proven' } : { state: 'waiting', ...(sound && { message: verdict.waiting }) };
    }
    const status = buildStatus({ kingress, verdict, progress, previous, installation });
    return deleting || isDeepStrictEqual(status, previous) ? undefined : status;
  }

  #cancelTimer(id: string): void {
    clearTimeout(this.#timers.get(id));
    this.#timers.delete(id);
  }

  #later(id: string, delayMs: number): void {
    this.#cancelTimer(id);
    this.#timers.set(id, setTimeout(() => this.#enqueue(id, 0), Math.min(delayMs, MAX_DELAY_MS)).unref());
  }

  #enqueue(id: string, priority: number): void {
    this.#cancelTimer(id);
    if (this.#queued.has(id)) return;
    this.#queued.add(id);
    queueMicrotask(() => this.#writes.add(() => this.#write(id), { priority }));
  }

  async #write(id: string): Promise<void> {
    const { api, log, catchUp } = this.#options;
    catchUp();
    this.#queued.delete(id);
    const observed = this.#writable(id);
    if (!observed || this.#superseded.has(observed)) return;
    const finalizers = observed.finalizers?.filter((name) => name !== KOURIER_FINALIZER) ?? [];
    const leftover = finalizers.length < (observed.finalizers?.length ?? 0);
    const status = leftover ? undefined : this.#dueStatus(observed);
    if (!leftover && !status) return;

    this.#superseded.add(observed);
    try {
      await (status ? api.writeStatus(observed, status) : api.writeFinalizers(observed, finalizers));
      this.#failures = 0;
      if (status) this.#announce(observed, status);
    } catch (error) {
      this.#superseded.delete(observed);
      if (this.#failures++ === 0) log.warn({ kingress: id }, `could not write; retrying: ${error}`);
      this.#later(id, RETRY_MS * this.#failures);
    }
  }

  #announce(observed: Observed, status: KIngressStatus): void {
    const { api, onReady, inputs } = this.#options;
    const { namespace, name, uid } = observed.kingress;
    const subject = { apiVersion: NETWORKING_API, kind: 'Ingress', namespace, name, uid };
    const [before, now] = [readyCondition(observed.status), readyCondition(status)];
    if (now?.status === 'False' && now.message !== before?.message) {
      api.event(subject, 'Warning', now.reason ?? '', now.message ?? '');
    }
    if (now?.status !== 'True' || isReady(observed.status, observed.kingress, inputs.facts.installation)) return;
    if (before?.status === 'False') api.event(subject, 'Normal', 'Ready', 'every host and path is served again');
    else onReady(observed);
  }
}
