import PQueue from 'p-queue';

/** Each namespace has its own slots, so that one's silent backends hold up no other's probes. */
const SLOTS_PER_NAMESPACE = 32;
/** Thousands at once would keep the controller too busy to read their answers in time, or to renew its Lease. */
const SHARED_SLOTS = 64;
/** Waiting for a silent backend is no work, so after this long it frees its shared slot. */
const SILENCE_MS = 500;

/** Probes that go one after another. It calls `answered` after each. */
type Lane<T> = (answered: () => void) => Promise<T>;

/** Limits how many lanes of probes run at once. */
export class ProbeSlots {
  readonly #shared = new PQueue({ concurrency: SHARED_SLOTS });
  readonly #namespaces = new Map<string, PQueue>();

  run<T>(namespace: string, priority: number, lane: Lane<T>): Promise<T> {
    return this.#queueOf(namespace).add(() => this.#runShared(priority, lane), { priority });
  }

  #runShared<T>(priority: number, lane: Lane<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const holdSlot = () =>
        new Promise<void>((release) => {
          const silence = setTimeout(release, SILENCE_MS);
          lane(() => silence.refresh())
            .then(resolve, reject)
            .finally(() => {
              clearTimeout(silence);
              release();
            });
        });
      void this.#shared.add(holdSlot, { priority });
    });
  }

  #queueOf(namespace: string): PQueue {
    const known = this.#namespaces.get(namespace);
    if (known) return known;
    const queue = new PQueue({ concurrency: SLOTS_PER_NAMESPACE });
    this.#namespaces.set(namespace, queue);
    return queue.on('idle', () => this.#namespaces.delete(namespace));
  }
}
