import type { Collection } from '../inputs/collection.ts';
import type { Plan } from '../model/claim.ts';
import type { Owner } from '../model/owner.ts';
import type { Rule } from '../model/rule.ts';

/**
 * Returns the rules that hold their keys on a host, in the order in which they are tried. A plan that calls this is
 * made again when those rules change.
 */
export type RulesOf = (host: string) => readonly Rule[];

/** One kind of object that asks for routes. The table knows its sources only by this interface. */
export interface Source {
  readonly owners: Collection<Owner>;
  /** Planning does no I/O. It runs again whenever an input that it read has changed. */
  plan(owner: Owner, rulesOf: RulesOf): Plan;
  /**
   * Returns a digest of what the owner would build if no gateway had rejected it. A rejection is recorded with this
   * version, and no longer applies once the version differs.
   */
  versionOf(owner: Owner, rulesOf: RulesOf): string;
  /** Called when the table has settled, so that the latest plans are the final ones of this pass. */
  settled?(): void;
}
