import type { Logger } from 'pino';
import type { Endpoints } from '../inputs/endpoints.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import type { Collection } from '../model/collection.ts';
import { Reader, Readers } from '../model/reader.ts';
import { backendsOf } from '../model/rules.ts';
import type { Leadership, Write } from './job.ts';
import type { Proof } from './probe.ts';
import type { Progress, Readiness } from './readiness.ts';

/** Most objects are Ready, and most missing Services have arrived, before bad news would have been written. */
const BAD_NEWS_DELAY_MS = 250;
/** In a burst, bad news would compete with the writes that make objects Ready. */
const DELAY_PER_PENDING_OBJECT_MS = 20;
const MAX_DELAY_MS = 5000;
const CONCURRENT_WRITES = 16;
/** A new leader reviews this many of the objects that were Ready in each pass, so that new ones wait for few others. */
const INHERITED_PER_PASS = 25;

export interface Report {
  /** Good news is written at once. */
  readonly good: boolean;
  readonly write: Write;
}

/** What a source makes of one object and the finished table. */
export interface Review {
  /** What the gateways still have to be shown to serve. */
  readonly proofs: readonly Proof[] | undefined;
  /** Returns what has to be written, if anything. `progress` is that of the proofs. */
  report(progress: Progress | undefined): Report | undefined;
}

/** The part of a source that reports on its objects. It does no I/O itself. */
export interface Reporter {
  readonly objects: Pick<Collection<unknown>, 'all' | 'peek' | 'onChange'>;
  /** Returns undefined for an object that is gone, or is not ours to write to. */
  review(id: string): Review | undefined;
  /** Whether the stored status says Ready for the present generation, so that nobody is waiting for it. */
  wasReady?(id: string): boolean;
}

export interface StatusUpdaterOptions {
  /** No two of them have an object with the same id. */
  readonly reporters: readonly Reporter[];
  readonly readiness: Readiness;
  readonly leadership: Leadership;
  readonly endpoints: Endpoints;
  readonly log: Logger;
}

/** Keeps the statuses of the reporters' objects in line with the table and the probes, while this replica leads. */
export class StatusUpdater {
  readonly #options: StatusUpdaterOptions;
  readonly #reviews = new Readers();
  readonly #leadership = new Reader();
  readonly #due = new Map<string, Write>();
  /** The objects that were Ready when this replica took the lead, and that it has not reviewed since. */
  #inherited: string[] = [];
  readonly #queue: WorkQueue;

  constructor(options: StatusUpdaterOptions) {
    const { reporters, log } = options;
    this.#options = options;
    this.#queue = new WorkQueue({
      purpose: 'write a status',
      concurrency: CONCURRENT_WRITES,
      log,
      work: (id) => this.#write(id),
    });
    for (const { objects } of reporters) objects.onChange((id) => this.invalidate(id));
  }

  get backlog(): number {
    return this.#queue.size + this.#inherited.length;
  }

  /** While this holds, `update` has more to do although nothing has changed. */
  get isTakingOver(): boolean {
    return this.#inherited.length > 0;
  }

  invalidate(id: string): void {
    this.#reviews.invalidate(id);
  }

  /** Reviews each object for which something has changed. It yields after each, so that the pass can pause. */
  *update(): Generator<void> {
    const { leadership, log } = this.#options;
    if (this.#leadership.stale) this.#followLeadership();
    for (const id of this.#inherited.splice(-INHERITED_PER_PASS)) this.invalidate(id);
    for (const id of this.#reviews.takeStale()) {
      try {
        const reviewed = leadership.leading && this.#reviews.run(id, () => this.#review(id));
        if (!reviewed) this.#drop(id);
      } catch (error) {
        log.error({ err: error, id }, 'could not work out a status');
      }
      yield;
    }
  }

  stop(): void {
    this.#queue.stop();
  }

  #followLeadership(): void {
    const { reporters, leadership } = this.#options;
    const leading = this.#leadership.run(() => leadership.leading);
    this.#inherited = [];
    for (const reporter of reporters) {
      for (const id of reporter.objects.all().keys()) {
        if (leading && reporter.wasReady?.(id)) this.#inherited.push(id);
        else this.invalidate(id);
      }
    }
  }

  #review(id: string): boolean {
    const { reporters, readiness } = this.#options;
    const review = reporters.find(({ objects }) => objects.peek(id))?.review(id);
    if (!review) return false;
    const { proofs } = review;
    if (!proofs) readiness.withdraw(id);
    const report = review.report(proofs && readiness.demand(id, proofs, this.#endpointsOf(proofs)));
    if (!report) {
      this.#cancel(id);
      return true;
    }
    this.#due.set(id, report.write);
    const delayMs = Math.min(BAD_NEWS_DELAY_MS + DELAY_PER_PENDING_OBJECT_MS * readiness.pending, MAX_DELAY_MS);
    this.#queue.add(id, report.good ? 0 : delayMs);
    return true;
  }

  /** A change of these is a reason to probe again at once. */
  #endpointsOf(proofs: readonly Proof[]): string {
    const backends = backendsOf(proofs.flatMap((proof) => ('rule' in proof ? proof.rule : [])));
    const targets = new Map(backends.map(({ name, target }) => [name, target]));
    const found = [...targets.values()].map(
      (target) => 'service' in target && this.#options.endpoints.of(target.service, target.portName, false),
    );
    return JSON.stringify(found);
  }

  #drop(id: string): void {
    this.#options.readiness.withdraw(id);
    this.#reviews.dispose(id);
    this.#cancel(id);
  }

  #cancel(id: string): void {
    this.#due.delete(id);
    this.#queue.cancel(id);
  }

  async #write(id: string): Promise<void> {
    const write = this.#due.get(id);
    if (!write || !this.#options.leadership.leading) return;
    await write();
    if (this.#due.get(id) === write) this.#due.delete(id);
  }
}
