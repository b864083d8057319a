// Whatever is computed from the inputs runs inside a Reader. Each input that it reads notes that Reader, and marks it
// as stale when the value changes. So no computation has to declare what it depends on.
import { isDeepStrictEqual } from 'node:util';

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

type Listener<T> = (key: string, value: T | undefined, previous: T | undefined) => void;

/** Values by key. A read records itself, and a change makes exactly the Readers of that key stale. */
export class Collection<T> {
  readonly #values = new Map<string, T>();
  readonly #keys = new Topic();
  readonly #whole = new Topic();
  readonly #listeners: Listener<T>[] = [];

  get(key: string): T | undefined {
    this.#keys.read(key);
    return this.#values.get(key);
  }

  /** Reads a value without depending on it. */
  peek(key: string): T | undefined {
    return this.#values.get(key);
  }

  /** The caller depends on every key, present and future. */
  all(): ReadonlyMap<string, T> {
    this.#whole.read();
    return this.#values;
  }

  /** An undefined value removes the key. An equal value changes nothing. */
  set(key: string, value: T | undefined): void {
    const previous = this.#values.get(key);
    if (isDeepStrictEqual(previous, value)) return;
    if (value === undefined) this.#values.delete(key);
    else this.#values.set(key, value);
    this.#keys.changed(key);
    this.#whole.changed();
    for (const listener of this.#listeners) listener(key, value, previous);
  }

  replaceAll(values: ReadonlyMap<string, T>): void {
    for (const key of new Set([...this.#values.keys(), ...values.keys()])) this.set(key, values.get(key));
  }

  onChange(listener: Listener<T>): void {
    this.#listeners.push(listener);
  }

  isRead(key: string): boolean {
    return this.#keys.isRead(key);
  }

  /** Calls the listener when a key gains its first Reader or loses its last, so that values can be loaded on demand. */
  onDemand(listener: (key: string) => void): void {
    this.#keys.onDemand = listener;
  }
}

/** The values of a Collection, found by something other than their key. */
export class Index<T> {
  readonly #groups = new Map<string, T[]>();
  readonly #topic = new Topic();

  constructor(collection: Collection<T>, keysOf: (value: T) => readonly string[]) {
    collection.onChange((_, value, previous) => {
      if (previous !== undefined) for (const key of new Set(keysOf(previous))) this.#remove(key, previous);
      if (value !== undefined) for (const key of new Set(keysOf(value))) this.#add(key, value);
    });
  }

  /** The order of the values depends on the order of events, so a caller that cares must sort them. */
  get(key: string): readonly T[] {
    this.#topic.read(key);
    return this.#groups.get(key) ?? [];
  }

  #add(key: string, value: T): void {
    const group = this.#groups.get(key);
    if (group) group.push(value);
    else this.#groups.set(key, [value]);
    this.#topic.changed(key);
  }

  #remove(key: string, value: T): void {
    const group = this.#groups.get(key) ?? [];
    group.splice(group.indexOf(value), 1);
    if (group.length === 0) this.#groups.delete(key);
    this.#topic.changed(key);
  }
}

/** An object, such as the settings, on whose fields a Reader depends one by one. */
export class Fields<T extends object> {
  /** This object always shows the present values, and records each field that is read. */
  readonly live: T;
  readonly #topic = new Topic();
  readonly #whole = new Topic();
  #value: T;

  constructor(initial: T) {
    this.#value = initial;
    this.live = new Proxy(initial, {
      get: (_, field) => {
        this.#topic.read(String(field));
        return Reflect.get(this.#value, field);
      },
    });
  }

  /** Returns the present values as a plain object. The caller depends on all of them. */
  snapshot(): T {
    this.#whole.read();
    return this.#value;
  }

  set(next: T): void {
    const previous = this.#value;
    const fields = Object.keys({ ...previous, ...next });
    const changed = fields.filter(
      (field) => !isDeepStrictEqual(Reflect.get(previous, field), Reflect.get(next, field)),
    );
    if (changed.length === 0) return;
    this.#value = next;
    for (const field of changed) this.#topic.changed(field);
    this.#whole.changed();
  }
}
