/** Who read what. A change to one key wakes exactly the readers of that key. */
export class Dependencies<Reader> {
  readonly #readers = new Map<string, Set<Reader>>();
  readonly #reads = new Map<Reader, readonly string[]>();

  readersOf(key: string): Iterable<Reader> {
    return this.#readers.get(key) ?? [];
  }

  isRead(key: string): boolean {
    return this.#readers.has(key);
  }

  /** Replaces what a reader depends on. Returns the keys that it no longer reads. */
  record(reader: Reader, keys: ReadonlySet<string>): string[] {
    const dropped = (this.#reads.get(reader) ?? []).filter((key) => !keys.has(key));
    for (const key of dropped) {
      const readers = this.#readers.get(key);
      readers?.delete(reader);
      if (readers?.size === 0) this.#readers.delete(key);
    }
    for (const key of keys) this.#readers.set(key, (this.#readers.get(key) ?? new Set<Reader>()).add(reader));
    if (keys.size > 0) this.#reads.set(reader, [...keys]);
    else this.#reads.delete(reader);
    return dropped;
  }
}
