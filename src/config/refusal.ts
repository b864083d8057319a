import { closest } from 'fastest-levenshtein';

/** A position inside a YAML value, such as `[1].tls.secret`. */
export interface Place {
  readonly path: string;
  readonly line: number;
}

/** Why a value cannot be used. Readers throw it; it never leaves `parseSettings`. */
export class Refusal extends Error {
  readonly place: Place | undefined;

  constructor(message: string, place?: Place) {
    super(message);
    this.place = place;
  }
}

/** Runs a reader of plain text, and adds the position in the YAML to any refusal that it throws. */
export function readAt<T>(place: Place, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof Refusal && !error.place ? new Refusal(error.message, place) : error;
  }
}

export function describeAt(key: string, message: string, place?: Place): string {
  return place ? `${key}${place.path} (line ${place.line}): ${message}` : `${key}: ${message}`;
}

const SHOWN_CHARACTERS = 80;

/** Quotes a value on one line and shortens it, because messages end up in Events. */
export function quote(value: string): string {
  return JSON.stringify(value.length > SHOWN_CHARACTERS ? `${value.slice(0, SHOWN_CHARACTERS)}…` : value);
}

export function nearest(name: string, known: readonly string[]): string {
  const folded = known.map((candidate) => candidate.toLowerCase());
  return known[folded.indexOf(closest(name.slice(0, SHOWN_CHARACTERS).toLowerCase(), folded))] ?? name;
}

export function checkLimit(count: number, limit: number, unit: string): void {
  if (count > limit) throw new Refusal(`has ${count} ${unit}, and the limit is ${limit}; use fewer`);
}

/** The webhook parses whatever it is sent, so the work that one ConfigMap can cause is bounded. */
export const SETTINGS_LIMITS = {
  keys: 200,
  valueBytes: 65_536,
  yamlDepth: 12,
  yamlAliasedValues: 20_000,
  sharedHosts: 100,
  listItems: 256,
  selectorRequirements: 64,
  templateCharacters: 1024,
  pathSegments: 16,
} as const;
