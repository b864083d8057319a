import { isDeepStrictEqual } from 'node:util';
import { Topic } from './reader.ts';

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
