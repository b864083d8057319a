import PQueue from 'p-queue';

/** Each namespace has its own slots, so that its silent backends do not hold up the probes of other namespaces. */
const SLOTS_PER_NAMESPACE = 32;
/** Thousands of probes at once would keep the controller too busy to read their answers in time, or to renew its Lease. */
const SHARED_SLOTS = 64;
/** Waiting for a silent backend costs the controller nothing, so a batch frees its shared slot after this long. */
const SILENCE_MS = 500;

/** Sends probes one after another, and calls `answered` after each. */
type Batch<T> = (answered: () => void) => Promise<T>;

/** Limits how many batches of probes run at once. A batch needs one of its namespace's slots, and a shared one. */
export class ProbeSlots {
  readonly #shared = new PQueue({ concurrency: SHARED_SLOTS });
  readonly #namespaces = new Map<string, PQueue>();

  run<T>(namespace: string, priority: number, batch: Batch<T>): Promise<T> {
    return this.#queueOf(namespace).add(() => this.#runShared(priority, batch), { priority });
  }

  async #runShared<T>(priority: number, batch: Batch<T>): Promise<T> {
    const release = await this.#takeSharedSlot(priority);
    const silence = setTimeout(release, SILENCE_MS);
    try {
      return await batch(() => silence.refresh());
    } finally {
      clearTimeout(silence);
      release();
    }
  }

  /** Resolves, once a shared slot is free, to the function that frees it again. */
  #takeSharedSlot(priority: number): Promise<() => void> {
    return new Promise((grant) => {
      void this.#shared.add(() => new Promise<void>((release) => grant(release)), { priority });
    });
  }

  #queueOf(namespace: string): PQueue {
    const known = this.#namespaces.get(namespace);
    if (known) return known;
    const queue = new PQueue({ concurrency: SLOTS_PER_NAMESPACE });
    queue.on('idle', () => this.#namespaces.delete(namespace));
    this.#namespaces.set(namespace, queue);
    return queue;
  }
}
