import { hash } from 'node:crypto';
import type { Problem } from '../api/problem.ts';
import type { Claim, Owner, Plan } from './claim.ts';
import type { Collection } from './collection.ts';
import type { Rule } from './rule.ts';

/**
 * Returns the rules that hold their keys on a host, in the order in which they are tried. A plan that calls this is
 * made again when those rules change.
 */
export type RulesOf = (host: string) => readonly Rule[];

/**
 * A gateway has NACKed what an owner built, or it is too much for its namespace. With each further NACK, the owner's
 * source falls back to less.
 */
export interface Objection {
  readonly problem: Problem;
  /** How often the owner's present version, or a fallback for it, was rejected. */
  readonly count: number;
}

/** One kind of object that asks for routes. The table knows its sources only by this interface. */
export interface Source {
  readonly owners: Collection<Owner>;
  /** Planning does no I/O. It runs again whenever an input that it read has changed. */
  plan(owner: Owner, rulesOf: RulesOf, objection?: Objection): Plan;
  /**
   * Returns a digest of what the owner would build if no gateway had rejected it. A rejection is recorded with this
   * version, and no longer applies once the version differs.
   */
  versionOf(owner: Owner, rulesOf: RulesOf): string;
  /** Called when the table has settled, so that the latest plans are the final ones of this pass. */
  settled?(): void;
}

/** A digest of what an object builds. The digest changes when the object is edited, or deleted and created again. */
export function versionOfClaims(generation: string, claims: readonly Claim[]): string {
  const built = claims.map(({ host, rules }) => [host, rules.map(({ fingerprint }) => fingerprint)]);
  return hash('sha256', JSON.stringify([generation, built]), 'base64url').slice(0, 16);
}
