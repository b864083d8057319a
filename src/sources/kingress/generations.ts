// Keeps the earlier generations that History falls back on. The leader records what is still needed of them in the
// KIngress's status, so that every replica, and every restart, serves the same. A process also remembers them itself,
// for the moment until that record is written. Where none is written, as for a shadowed KIngress, they end in a minute.
import { isDeepStrictEqual } from 'node:util';
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { type KIngress, parseSpec } from '../../api/kingress.ts';
import { type Clock, MEMORY_MS } from '../../inputs/clock.ts';
import { Collection, Topic } from '../../model/collection.ts';
import { exceededLimit } from '../limits.ts';
import type { Generation } from './history.ts';

const MAX_GENERATIONS = 8;
/** The record shares the KIngress's room in etcd. */
const MAX_RECORD_CHARACTERS = 128 * 1024;
const MAX_UNPACKED_BYTES = 16 * 1024 * 1024;

const recordSchema = z.array(z.object({ hash: z.string().regex(/^[0-9a-f]{64}$/), spec: z.unknown() }));

interface Memory {
  /** The parts of earlier generations that still serve, because the present one cannot replace them yet. */
  needed: readonly Generation[];
  /** The earlier generations as they were when the present one arrived. They serve again if a gateway rejects it. */
  readonly replaced: readonly Generation[];
  /** When this is forgotten, as a `Date.now()`. */
  readonly until: number;
}

/** The record is JSON, packed with gzip and base64. It is stored in users' clusters. */
export function encodeGenerations(generations: readonly Generation[]): string | undefined {
  if (generations.length === 0) return undefined;
  const text = gzipSync(JSON.stringify(generations)).toString('base64');
  return text.length <= MAX_RECORD_CHARACTERS ? text : undefined;
}

function decodeGenerations(text: string): Generation[] {
  try {
    const json = gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_UNPACKED_BYTES }).toString();
    return recordSchema
      .parse(JSON.parse(json))
      .slice(0, MAX_GENERATIONS)
      .map(({ hash, spec }) => ({ hash, ...parseSpec(spec) }))
      .filter(({ spec, malformed }) => malformed.length === 0 && !exceededLimit(spec))
      .map(({ hash, spec }) => ({ hash, spec }));
  } catch {
    return [];
  }
}

export class EarlierGenerations {
  readonly #clock: Clock;
  readonly #recorded = new Collection<readonly Generation[]>();
  readonly #memories = new Map<string, Memory>();
  readonly #uncommitted = new Map<Memory, readonly Generation[]>();
  readonly #forgotten = new Topic();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Returns the earlier generations of a KIngress, newest first. */
  of(id: string, rejected: boolean): readonly Generation[] {
    const recorded = this.#recorded.get(id) ?? [];
    const memory = this.#memories.get(id);
    if (!memory) return recorded;
    if (this.#clock.hasPassed(memory.until)) {
      this.#memories.delete(id);
      return recorded;
    }
    this.#forgotten.read(id);
    return rejected && memory.replaced.length > 0 ? memory.replaced : memory.needed;
  }

  /** Notes what a plan still needs of the generations that it was given. The rest stays until `commit`. */
  keep(id: string, given: readonly Generation[], needed: readonly Generation[]): void {
    if (!this.#memories.has(id) && !isDeepStrictEqual(given, needed)) this.#remember(id, given);
    const memory = this.#memories.get(id);
    if (!memory) return;
    this.#uncommitted.set(memory, needed);
    // This read makes the plan depend on the clock, so that it is made again when the memory expires.
    this.#clock.hasPassed(memory.until);
  }

  /**
   * Drops what the latest plans did not need. This waits until the table is settled, because a KIngress may be planned
   * again in the same pass and need more.
   */
  commit(): void {
    for (const [memory, needed] of this.#uncommitted) memory.needed = needed;
    this.#uncommitted.clear();
  }

  /** Called when a KIngress has a new spec. `usable` says whether the previous one could ever serve. */
  succeed(previous: KIngress, usable: boolean): void {
    const { id, hash, spec } = previous;
    const earlier = this.#memories.get(id)?.needed ?? this.#recorded.peek(id) ?? [];
    const all = usable ? [{ hash, spec }, ...earlier] : earlier;
    // Over the limit, the second oldest generation is dropped. The oldest is the last one that is known to have served.
    const kept = all.length > MAX_GENERATIONS ? all.toSpliced(-2, 1) : all;
    this.#remember(id, kept);
  }

  /** Takes in the record of a status. A record for the present generation overrules what this process remembers. */
  setRecord(id: string, text: string | undefined, isCurrent: boolean): void {
    const generations = text ? decodeGenerations(text) : undefined;
    const memory = this.#memories.get(id);
    if (generations && memory && isCurrent) memory.needed = generations;
    this.#recorded.set(id, generations);
  }

  /** Called when the present generation is Ready, or the KIngress is gone. */
  forget(id: string): void {
    const needed = this.#memories.get(id)?.needed ?? [];
    this.#memories.delete(id);
    this.#recorded.set(id, undefined);
    if (needed.length > 0) this.#forgotten.changed(id);
  }

  #remember(id: string, generations: readonly Generation[]): void {
    // Whole seconds let the deadlines of a burst share one pass.
    this.#memories.set(id, {
      needed: generations,
      replaced: generations,
      until: Math.ceil((this.#clock.now + MEMORY_MS) / 1000) * 1000,
    });
  }
}
