/** A pass gives the event loop back after this long, so that the Lease is renewed and gateways are answered. */
const SLICE_MS = 50;

/** Runs one pass at a time, in slices. Requests that arrive together share a pass. */
export class PassRunner {
  readonly #pass: () => Generator<void>;
  #started = false;
  #requested = false;
  #steps: Generator<void> | undefined;
  #nextSlice: NodeJS.Immediate | undefined;
  #waitingForThis: (() => void)[] = [];
  #waitingForNext: (() => void)[] = [];

  /** `pass` gives the steps of one pass, which may be paused wherever it yields. */
  constructor(pass: () => Generator<void>) {
    this.#pass = pass;
  }

  request(): void {
    this.#requested = true;
    this.#scheduleSlice();
  }

  /** Resolves when everything that was requested until now has been done, and before another pass begins. */
  async finished(): Promise<void> {
    if (this.#requested) await new Promise<void>((resolve) => this.#waitingForNext.push(resolve));
    else if (this.#steps) await new Promise<void>((resolve) => this.#waitingForThis.push(resolve));
  }

  /** Runs the first pass without a pause. Nothing is served before it has ended, so it holds nothing up. */
  start(): void {
    this.#started = true;
    this.#requested = true;
    this.flush();
  }

  /** Does all that is due now, without a pause. It is for tests and for commands that serve nobody. */
  flush(): void {
    while (this.#started && (this.#steps || this.#requested)) this.#runSlice(Number.POSITIVE_INFINITY);
  }

  stop(): void {
    this.#started = false;
    clearImmediate(this.#nextSlice);
  }

  #scheduleSlice(): void {
    if (this.#started) this.#nextSlice ??= setImmediate(() => this.#runSlice(performance.now() + SLICE_MS));
  }

  #runSlice(deadline: number): void {
    clearImmediate(this.#nextSlice);
    this.#nextSlice = undefined;
    if (!this.#steps) {
      if (!this.#requested) return;
      this.#requested = false;
      this.#steps = this.#pass();
      this.#waitingForThis = this.#waitingForNext.splice(0);
    }
    while (!this.#steps.next().done) {
      if (performance.now() < deadline) continue;
      this.#scheduleSlice();
      return;
    }
    this.#steps = undefined;
    for (const resolve of this.#waitingForThis.splice(0)) resolve();
    if (this.#requested) this.#scheduleSlice();
  }
}
