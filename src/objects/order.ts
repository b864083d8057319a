/** A comparator by code units. Unlike `localeCompare`, it orders alike on every replica. */
export function byText<T>(textOf: (item: T) => string): (a: T, b: T) => number {
  return (a, b) => Number(textOf(a) > textOf(b)) - Number(textOf(a) < textOf(b));
}

/** For the entries of a Map. */
export const BY_KEY = byText(([key]: readonly [string, unknown]) => key);
