import type { Logger } from 'pino';
import { Reader } from '../inputs/reader.ts';
import { WorkQueue } from '../kube/work-queue.ts';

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
