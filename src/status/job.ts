// How the reconciler writes to the cluster: through the Api, in jobs, and for the most part only while it leads.
import type { Logger } from 'pino';
import type { Manifest } from '../api/manifest.ts';
import type { Subject, Versioned } from '../api/status.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { Reader, Topic } from '../model/collection.ts';

/** A change to the cluster. */
export type Write = () => Promise<void>;

export interface JobOptions {
  /** What the job does, so that it reads well after "could not". */
  readonly purpose: string;
  /** Changes that come within this time share one run. */
  readonly delayMs: number;
  /** Compares the cluster with what it should hold. It does no I/O, and runs again when anything that it read changes. */
  plan(): Write | undefined;
}

/** Keeps something in the cluster in step with the finished table. A write that fails is planned and tried again. */
export class Job {
  readonly #queue: WorkQueue;
  readonly #reader: Reader;

  /** `finished` resolves when no pass is under way. */
  constructor({ purpose, delayMs, plan }: JobOptions, finished: () => Promise<unknown>, log: Logger) {
    this.#reader = new Reader(() => this.#queue.add('', delayMs));
    this.#queue = new WorkQueue({
      purpose,
      concurrency: 1,
      log,
      work: async () => {
        await finished();
        await this.#reader.run(plan)?.();
      },
    });
    this.#queue.add('', delayMs);
  }

  get due(): boolean {
    return this.#queue.size > 0;
  }

  /** Runs the job again, although nothing that it read has changed. */
  request(): void {
    this.#reader.invalidate();
  }

  stop(): void {
    this.#queue.stop();
  }
}

/** What the reconciler asks of an API server, or of the folder that stands in for one. */
export interface Api {
  fetchSecret(id: string): Promise<Manifest | undefined>;
  /**
   * Applies a JSON merge patch to the status. This and `writeFinalizers` apply only to the version that was seen. If
   * the object has moved on they do nothing, and the watch will bring the newer version. This resolves to whether
   * the status was stored.
   */
  writeStatus(object: Versioned, patch: object): Promise<boolean>;
  writeFinalizers(object: Versioned, finalizers: readonly string[]): Promise<void>;
  /** Creates one of our own ConfigMaps or Secrets, or replaces the version that it names. It throws on a conflict. */
  save(manifest: Manifest): Promise<void>;
  /** Reads a path of the API server that is no object's. A folder has none. */
  readonly readPath?: (path: string) => Promise<unknown>;
  event(subject: Subject, type: 'Normal' | 'Warning', reason: string, message: string): void;
}

/** Whether this replica holds the Lease, and so may write. Everything that writes asks here. */
export class Leadership {
  readonly #topic = new Topic();
  #election: { readonly leading: boolean } = { leading: false };

  /** The election is asked each time, because a process that was frozen may get here before it hears of its loss. */
  get leading(): boolean {
    this.#topic.read();
    return this.#election.leading;
  }

  /** Called whenever the outcome of the election has changed. */
  follow(election: { readonly leading: boolean }): void {
    this.#election = election;
    this.#topic.changed();
  }
}
