// Whatever is computed from the inputs runs inside a Reader. Each input that it reads notes that Reader, and marks it
// as stale when the value changes. So no computation has to declare what it depends on.

/** The Reader whose computation is running. Computations are synchronous, so there is at most one. */
let running: Reader | undefined;

/** The Readers of one key. */
class Readership extends Set<Reader> {
  readonly key: string;
  readonly topic: Topic;

  constructor(topic: Topic, key: string) {
    super();
    this.topic = topic;
    this.key = key;
  }
}

export class Reader {
  readonly #onStale: (() => void) | undefined;
  #reads: Readership[] = [];
  #stale = true;

  /** `onStale` is called when something that the last run read has changed. It must not compute anything itself. */
  constructor(onStale?: () => void) {
    this.#onStale = onStale;
  }

  /** A Reader is stale before its first run, too. */
  get stale(): boolean {
    return this.#stale;
  }

  /** Runs a computation. What it reads replaces what the last run read. */
  run<T>(compute: () => T): T {
    const earlier = this.#reads;
    for (const readership of earlier) readership.delete(this);
    this.#reads = [];
    this.#stale = false;
    const outer = running;
    running = this;
    try {
      return compute();
    } finally {
      running = outer;
      // The copy has no spare capacity, which matters with tens of thousands of Readers.
      this.#reads = this.#reads.slice();
      for (const readership of earlier) readership.topic.dropIfUnread(readership);
    }
  }

  dispose(): void {
    this.run(() => {});
  }

  /** Marks the Reader as up to date without running it. It becomes stale again when something that it read changes. */
  rest(): void {
    this.#stale = false;
  }

  invalidate(): void {
    if (this.#stale) return;
    this.#stale = true;
    this.#onStale?.();
  }

  join(readership: Readership): void {
    if (readership.has(this)) return;
    readership.add(this);
    this.#reads.push(readership);
  }
}

/** A Topic records which Readers have read each key of one input, and marks them as stale when that key changes. */
export class Topic {
  readonly #readerships = new Map<string, Readership>();
  /** Called when a key gains its first Reader or loses its last. */
  onDemand: ((key: string) => void) | undefined;

  read(key = ''): void {
    if (!running) return;
    let readership = this.#readerships.get(key);
    if (!readership) {
      readership = new Readership(this, key);
      this.#readerships.set(key, readership);
      this.onDemand?.(key);
    }
    running.join(readership);
  }

  changed(key = ''): void {
    for (const reader of this.#readerships.get(key) ?? []) reader.invalidate();
  }

  isRead(key: string): boolean {
    return this.#readerships.has(key);
  }

  keys(): Iterable<string> {
    return this.#readerships.keys();
  }

  dropIfUnread(readership: Readership): void {
    if (readership.size > 0 || this.#readerships.get(readership.key) !== readership) return;
    this.#readerships.delete(readership.key);
    this.onDemand?.(readership.key);
  }
}

/** One Reader for each key, for a computation that is repeated for each object. */
export class Readers {
  readonly #readers = new Map<string, Reader>();
  readonly #stale = new Set<string>();
  readonly #onStale: (key: string) => void;

  /** Without `onStale`, the stale keys are collected for `takeStale`. */
  constructor(onStale?: (key: string) => void) {
    this.#onStale = onStale ?? ((key) => this.#stale.add(key));
  }

  get hasStale(): boolean {
    return this.#stale.size > 0;
  }

  invalidate(key: string): void {
    this.#onStale(key);
  }

  /** Returns the keys that have to be computed again, and forgets them. */
  takeStale(): string[] {
    const keys = [...this.#stale];
    this.#stale.clear();
    return keys;
  }

  run<T>(key: string, compute: () => T): T {
    const reader = this.#readers.get(key) ?? new Reader(() => this.invalidate(key));
    this.#readers.set(key, reader);
    return reader.run(compute);
  }

  rest(key: string): void {
    this.#readers.get(key)?.rest();
  }

  dispose(key: string): void {
    this.#readers.get(key)?.dispose();
    this.#readers.delete(key);
  }
}
