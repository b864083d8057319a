// Refreshes the page, and says how old its data is.
import { describeDuration } from '../wording.ts';
import { show } from './elements.ts';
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

export function keepFresh(refresh: () => Promise<Timing>): void {
  const openedAt = Date.now();
  let last: Timing | undefined;
  let failure: string | undefined;
  let isAsking = false;

  async function ask(): Promise<void> {
    isAsking = true;
    try {
      last = await refresh();
      failure = undefined;
    } catch (error) {
      failure = error instanceof Error ? error.message : String(error);
    }
    isAsking = false;
    showAge();
    repeatAfter(Math.max(LEAST_REST_MS, (last?.workMs ?? 0) * REST_FACTOR), ask);
  }

  function showAge(): void {
    const ageMs = Date.now() - (last?.takenAt ?? openedAt);
    const isOld = failure !== undefined || ageMs > OLD_AFTER_MS;
    const delay = isAsking
      ? 'waiting for the controller to answer'
      : 'answers take the controller long, so the page asks less often';
    show('age', last ? `Updated ${describeAge(ageMs)} ago` : 'No data yet');
    show('notice', isOld ? `Out of date: ${failure ?? delay}.` : '');
    document.body.classList.toggle('old', isOld);
  }

  setInterval(showAge, TICK_MS);
  void ask();
}
