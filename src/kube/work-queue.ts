import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { Logger } from 'pino';

const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 10_000;

interface WorkQueueOptions {
  /** What the work is, so that it reads well after "could not". */
  readonly purpose: string;
  readonly concurrency: number;
  readonly log: Logger;
  /** Where one failure means that the next key will fail too, a worker rests this long after a failure. */
  readonly restAfterFailureMs?: number;
  /** The least time between two runs of one key. Additions during that time are folded into one run. */
  readonly minIntervalMs?: number;
  /** Work that throws is tried again, until it succeeds. */
  work(key: string): Promise<void>;
}

interface Item {
  /** A key is resting from the end of its run until `minIntervalMs` has passed. */
  state: 'delayed' | 'queued' | 'running' | 'resting';
  /** Stops the key's timer, or takes the key out of the queue. */
  unschedule?: () => void;
  /** Whether the key was added again while it was running or resting. */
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
      const item: Item = { state: 'delayed', again: false, failures: 0 };
      this.#items.set(key, item);
      this.#schedule(key, item, delayMs);
    } else if (known.state === 'running' || known.state === 'resting') {
      known.again = true;
    } else if (known.state === 'delayed' && known.failures === 0 && delayMs === 0) {
      this.#schedule(key, known, 0);
    }
  }

  /** Forgets a key, unless it is running. */
  cancel(key: string): void {
    const item = this.#items.get(key);
    if (!item || item.state === 'running') return;
    item.unschedule?.();
    this.#items.delete(key);
  }

  stop(): void {
    this.#stopped = true;
    this.#queue.clear();
    for (const key of this.#items.keys()) this.cancel(key);
  }

  #schedule(key: string, item: Item, delayMs: number): void {
    item.unschedule?.();
    item.state = 'delayed';
    if (delayMs === 0) this.#enqueue(key, item, 1);
    else this.#after(delayMs, item, () => this.#enqueue(key, item, 0));
  }

  #after(delayMs: number, item: Item, action: () => void): void {
    const timer = setTimeout(action, delayMs).unref();
    item.unschedule = () => clearTimeout(timer);
  }

  #enqueue(key: string, item: Item, priority: number): void {
    const cancellation = new AbortController();
    item.state = 'queued';
    item.unschedule = () => cancellation.abort();
    // A run handles its own errors, so only a cancellation rejects.
    this.#queue.add(() => this.#run(key, item), { priority, signal: cancellation.signal }).catch(() => {});
  }

  async #run(key: string, item: Item): Promise<void> {
    const { purpose, log, work, restAfterFailureMs, minIntervalMs } = this.#options;
    // Thousands of keys that need no I/O would otherwise run in one stretch, and keep the Lease from being renewed.
    await nextTurn();
    if (this.#items.get(key) !== item) return;
    item.state = 'running';
    delete item.unschedule;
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

    if (this.#stopped) {
      this.#items.delete(key);
    } else if (item.failures > 0) {
      const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** (item.failures - 1), MAX_BACKOFF_MS);
      this.#schedule(key, item, Math.max(backoffMs, minIntervalMs ?? 0));
    } else if (minIntervalMs) {
      item.state = 'resting';
      this.#after(minIntervalMs, item, () => this.#finish(key, item));
    } else {
      this.#finish(key, item);
    }
  }

  #finish(key: string, item: Item): void {
    if (item.again) this.#schedule(key, item, 0);
    else this.#items.delete(key);
  }
}
