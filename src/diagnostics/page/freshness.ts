// Refreshes the page, and says how old its data is.
import { describeDuration } from '../wording.ts';
import { find, show } from './elements.ts';
import type { Snapshot } from './replica.ts';

const LEAST_REST_MS = 1000;
/** The controller answers on the thread that also serves the gateways, so the page takes at most a fifth of its time. */
const REST_FACTOR = 4;
const OLD_AFTER_MS = 4000;
const TICK_MS = 500;

export type Timing = Pick<Snapshot, 'takenAt' | 'workMs'>;

export function describeAge(ageMs: number): string {
  return ageMs < 120_000 ? `${Math.floor(ageMs / 1000)} s` : describeDuration(ageMs);
}

/** A browser holds back animation frames while its tab is hidden, so such a tab asks for nothing. */
export function repeatAfter(restMs: number, ask: () => void): void {
  setTimeout(() => requestAnimationFrame(ask), restMs);
}

export class Freshness {
  readonly #refresh: () => Promise<Timing>;
  readonly #openedAt = Date.now();
  #last: Timing | undefined;
  #failure: string | undefined;
  #isAsking = false;

  constructor(refresh: () => Promise<Timing>) {
    this.#refresh = refresh;
  }

  start(): void {
    setInterval(() => this.#showAge(), TICK_MS);
    void this.#keepFresh();
  }

  async #keepFresh(): Promise<void> {
    this.#isAsking = true;
    try {
      this.#last = await this.#refresh();
      this.#failure = undefined;
    } catch (error) {
      this.#failure = error instanceof Error ? error.message : String(error);
    }
    this.#isAsking = false;
    this.#showAge();
    const restMs = Math.max(LEAST_REST_MS, (this.#last?.workMs ?? 0) * REST_FACTOR);
    repeatAfter(restMs, () => this.#keepFresh());
  }

  #showAge(): void {
    const ageMs = Date.now() - (this.#last?.takenAt ?? this.#openedAt);
    const isOld = this.#failure !== undefined || ageMs > OLD_AFTER_MS;
    const age = this.#last ? `Updated ${describeAge(ageMs)} ago` : 'No data yet';
    show('age', age);
    show('notice', isOld ? `Out of date: ${this.#whyOld()}.` : '');
    find('body', HTMLElement).classList.toggle('old', isOld);
  }

  #whyOld(): string {
    if (this.#failure) return this.#failure;
    if (this.#isAsking) return 'waiting for the controller to answer';
    return 'answers take the controller long, so the page asks less often';
  }
}
