import { Topic } from '../model/collection.ts';

/**
 * How long a process may act on something that only it remembers. By then the cluster must have a record of it, or
 * else a replica that has just started would build another table.
 */
export const MEMORY_MS = 60_000;

/** The time, as an input: a computation that asks about a deadline runs again when that deadline passes. */
export class Clock {
  readonly #deadlines = new Topic();
  #now = 0;
  #next = Number.POSITIVE_INFINITY;
  /** Called when `nextDeadline` has changed. */
  onNextDeadline: (() => void) | undefined;

  /** The time at which the present pass began, as a `Date.now()`. */
  get now(): number {
    return this.#now;
  }

  /** The earliest future time that a computation has passed to `hasPassed`. */
  get nextDeadline(): number {
    return this.#next;
  }

  hasPassed(time: number): boolean {
    if (time <= this.#now) return true;
    this.#deadlines.read(String(time));
    if (time < this.#next) {
      this.#next = time;
      this.onNextDeadline?.();
    }
    return false;
  }

  advance(now: number): void {
    this.#now = now;
    if (now < this.#next) return;
    this.#next = Number.POSITIVE_INFINITY;
    for (const deadline of this.#deadlines.keys()) {
      if (Number(deadline) <= now) this.#deadlines.changed(deadline);
      else this.#next = Math.min(this.#next, Number(deadline));
    }
    this.onNextDeadline?.();
  }
}
