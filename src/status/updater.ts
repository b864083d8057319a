import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { type ConditionState, type Observed, readyCondition, type Status, TRUE, unknown } from '../api/status.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import type { Endpoints } from '../inputs/endpoints.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { type Collection, Reader, Readers } from '../model/collection.ts';
import { backendsOf } from '../model/rule.ts';
import type { TableView } from '../table/table.ts';
import type { Api, Leadership, Write } from './job.ts';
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

/** What a reporter makes of one object and the finished table. */
interface Review {
  /** What the gateways still have to be shown to serve. */
  readonly proofs: readonly Proof[] | undefined;
  /** Returns what has to be written, if anything. `progress` is that of the proofs. */
  report(progress: Progress | undefined): Report | undefined;
}

/** Says what the statuses of one kind should be. It does no I/O itself. */
export interface Reporter {
  readonly objects: Pick<Collection<Observed>, 'all' | 'peek' | 'onChange'>;
  /** Returns undefined for an object that is gone, or is not ours to write to. */
  review(id: string): Review | undefined;
  /** Whether the stored status says Ready for the present generation, so that nobody is waiting for it. */
  wasReady?(id: string): boolean;
}

export interface ReporterContext {
  readonly table: TableView;
  readonly inputs: Inputs;
  readonly api: Api;
  /** This is a function, so that an object with nothing to prove does not depend on the gateways' configuration. */
  config(): GatewayConfig;
}

export const WAITING = 'waiting for the gateways to serve it';

export function stateOf(progress: Progress | undefined, reason: string): ConditionState {
  return progress?.state === 'proven' ? TRUE : unknown(reason, progress?.message ?? WAITING);
}

/** The review of an object that has nothing left to prove. */
export function decided(report: Report | undefined): Review {
  return { proofs: undefined, report: () => report };
}

/** The versions that this process has written to. Until the watch brings the next one, a second write would fail. */
const superseded = new WeakSet<Observed>();

export function writeOnce(observed: Observed, write: Write): Write {
  return async () => {
    if (superseded.has(observed)) return;
    await write();
    superseded.add(observed);
  };
}

/** The versions of objects that have failed and not been Ready since, although their status may now say Unknown. */
const recovering = new WeakSet<Observed>();

function hasFailed(observed: Observed): boolean {
  const ready = readyCondition(observed.status)?.status;
  return ready === 'False' || (ready !== 'True' && recovering.has(observed));
}

interface StatusOptions {
  /** By default, a status is good news if it says Ready. */
  readonly good?: boolean;
  /** A `null` for each field that comes and goes, as a merge patch has to name what it removes. */
  readonly removals: { readonly annotations?: object; readonly [field: string]: unknown };
  /** The message of the Event for an object that is Ready after it was not. */
  readonly recovery: string;
  /** Called when a status that says Ready has been written, unless it ends a fault. */
  readonly onReady?: (() => void) | undefined;
}

/** Writes a status if it differs from the stored one, and raises the Events for a change of Ready. */
export function statusReport<S extends Status & { annotations?: object | undefined }>(
  api: Api,
  observed: Observed<S>,
  fields: S,
  { good, removals, recovery, onReady }: StatusOptions,
): Report | undefined {
  const { subject, generation } = observed;
  const status = { observedGeneration: generation, ...fields };
  if (isDeepStrictEqual(status, observed.status)) return undefined;
  const [before, now] = [readyCondition(observed.status), readyCondition(status)];
  const write = writeOnce(observed, async () => {
    const annotations = removals.annotations && { ...removals.annotations, ...fields.annotations };
    if (!(await api.writeStatus(subject, { ...removals, ...status, annotations }))) return;
    if (now?.status === 'False' && now.message !== before?.message) {
      api.event(subject, 'Warning', now.reason ?? '', now.message ?? '');
    }
    if (now?.status !== 'True') return;
    if (hasFailed(observed)) api.event(subject, 'Normal', 'Ready', recovery);
    else onReady?.();
  });
  return { good: good ?? now?.status === 'True', write };
}

interface StatusUpdaterOptions {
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
    for (const { objects } of reporters) {
      objects.onChange((id, now, before) => {
        if (now && before && before.subject.uid === now.subject.uid && hasFailed(before)) recovering.add(now);
        this.invalidate(id);
      });
    }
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
