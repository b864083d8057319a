import type { Logger } from 'pino';

const MAX_RETRY_MS = 10_000;

export interface ChoreOptions {
  readonly name: string;
  /** Requests that come within this time share one run. */
  readonly delayMs: number;
  readonly log: Logger;
  leading(): boolean;
  run(): Promise<void>;
}

/** Work that only the Lease holder does: one run at a time, repeated until it succeeds. */
export class Chore {
  readonly #options: ChoreOptions;
  #state: 'idle' | 'due' | 'running' | 'running, and due again' = 'idle';
  #failures = 0;

  constructor(options: ChoreOptions) {
    this.#options = options;
  }

  request(): void {
    if (this.#state === 'running') this.#state = 'running, and due again';
    if (this.#state !== 'idle' || !this.#options.leading()) return;
    this.#state = 'due';
    const backoffMs = this.#failures === 0 ? 0 : Math.min(100 * 2 ** this.#failures, MAX_RETRY_MS);
    setTimeout(() => this.#run(), this.#options.delayMs + backoffMs).unref();
  }

  async #run(): Promise<void> {
    const { name, log, leading, run } = this.#options;
    this.#state = 'running';
    try {
      if (leading()) await run();
      this.#failures = 0;
    } catch (error) {
      // The first failure is usually a write that raced with the watch.
      if (++this.#failures === 2) log.warn(`could not ${name}; retrying: ${error}`);
    }
    const again = this.#state !== 'running' || this.#failures > 0;
    this.#state = 'idle';
    if (again) this.request();
  }
}
