import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { Logger } from 'pino';

const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 10_000;

export interface WorkQueueOptions {
  /** What the work is, so that it reads well after "could not". */
  readonly purpose: string;
  readonly concurrency: number;
  readonly log: Logger;
  /** Where one failure means that the next key will fail too, a worker rests this long after a failure. */
  readonly restAfterFailureMs?: number;
  /** Work that throws is tried again, until it succeeds. */
  work(key: string): Promise<void>;
}

interface Item {
  state: 'delayed' | 'queued' | 'running';
  timer: NodeJS.Timeout | undefined;
  /** Whether the key was added again while it was running. */
  again: boolean;
  failures: number;
}

/** Works on keys. A key is never worked on twice at once, and backs off by itself when its work fails. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #queue: PQueue;
  readonly #items = new Map<string, Item>();
  #warned = false;
  #stopped = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    this.#queue = new PQueue({ concurrency: options.concurrency });
  }

  get size(): number {
    return this.#items.size;
  }

  /** A key without a delay goes ahead of those that had one. A key that is backing off keeps to its time. */
  add(key: string, delayMs = 0): void {
    if (this.#stopped) return;
    const known = this.#items.get(key);
    if (!known) {
      const item: Item = { state: 'delayed', timer: undefined, again: false, failures: 0 };
      this.#items.set(key, item);
      this.#schedule(key, item, delayMs);
    } else if (known.state === 'running') {
      known.again = true;
    } else if (known.state === 'delayed' && known.failures === 0 && delayMs === 0) {
      this.#schedule(key, known, 0);
    }
  }

  /** Forgets a key that is still delayed. */
  cancel(key: string): void {
    const item = this.#items.get(key);
    if (item?.state !== 'delayed') return;
    clearTimeout(item.timer);
    this.#items.delete(key);
  }

  stop(): void {
    this.#stopped = true;
    this.#queue.clear();
    for (const key of this.#items.keys()) this.cancel(key);
  }

  #schedule(key: string, item: Item, delayMs: number): void {
    const enqueue = (priority: number) => {
      item.state = 'queued';
      void this.#queue.add(() => this.#run(key, item), { priority });
    };
    clearTimeout(item.timer);
    item.state = 'delayed';
    if (delayMs === 0) enqueue(1);
    else item.timer = setTimeout(enqueue, delayMs, 0).unref();
  }

  async #run(key: string, item: Item): Promise<void> {
    const { purpose, log, work, restAfterFailureMs } = this.#options;
    // Thousands of keys that need no I/O would otherwise run in one stretch, and keep the Lease from being renewed.
    await nextTurn();
    if (this.#stopped) return;
    item.state = 'running';
    item.again = false;
    try {
      await work(key);
      item.failures = 0;
      this.#warned = false;
    } catch (error) {
      item.failures++;
      // The first failure is usually a write that raced with the watch. An outage is logged once, not for each key.
      if (item.failures > 1 && !this.#warned) {
        this.#warned = true;
        log.warn({ key: key || undefined }, `could not ${purpose}; retrying: ${error}`);
      }
      if (restAfterFailureMs) await sleep(restAfterFailureMs, undefined, { ref: false });
    }

    const failed = item.failures > 0;
    if (this.#stopped || !(failed || item.again)) this.#items.delete(key);
    else if (failed) this.#schedule(key, item, Math.min(FIRST_BACKOFF_MS * 2 ** (item.failures - 1), MAX_BACKOFF_MS));
    else this.#schedule(key, item, 0);
  }
}
