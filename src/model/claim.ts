// Who asks for routes, and what for.

import { hash } from 'node:crypto';
import type { Problem } from '../api/problem.ts';
import type { Collection } from './collection.ts';
import type { Rule } from './rule.ts';

/**
 * How far the author of an object is trusted.
 * - `controller`: net-portico itself. Its rules win every conflict.
 * - `administrator`: somebody who may write routes by hand. Such owners share a host across namespaces.
 * - `tenant`: a team. A host that it names belongs to one namespace.
 */
type Trust = 'controller' | 'administrator' | 'tenant';

/** An object that asks for routes. */
export interface Owner {
  /** The kind as messages name it, such as `KIngress`. */
  readonly kind: string;
  /** The id is unique across kinds, and begins with the namespace and a slash. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly createdAt: string;
  readonly trust: Trust;
  /** Whether its status records the keys that it holds. An owner that cannot record them is ranked by age alone. */
  readonly recordsKeys: boolean;
}

export interface ClaimedMount {
  readonly prefix: string;
  /** The text that all mounts of the host begin with, such as `/apps/`. */
  readonly base: string;
  /**
   * Whether a segment of the prefix is the owner's namespace. If so, no other namespace can produce this prefix, and no
   * other namespace's rule can keep the mount out.
   */
  readonly namespaced: boolean;
  /** The place of the owner's label among the values of the host's `precedence`. The rest is set only with this. */
  readonly precedence?: number | undefined;
  /** Whether the owner has yet to show that it can serve. */
  readonly isUnproven?: boolean;
  /** Whether the owner is about to be deleted. */
  readonly isLeaving?: boolean;
}

export interface ClaimedCertificate {
  readonly field: string;
  /** The Secret that the owner names, and then those that may stand in for it, each as `namespace/name`. */
  readonly secrets: readonly [string, ...string[]];
}

/** What one owner asks for on one host, or under one mount of it. */
export interface Claim {
  readonly owner: Owner;
  readonly host: string;
  readonly mount: ClaimedMount | undefined;
  /** The rules are in the owner's own order. */
  readonly rules: readonly Rule[];
  readonly tls: ClaimedCertificate | undefined;
  /** Whether the owner leaves it to net-portico to get the host a certificate. */
  readonly wantsCertificate: boolean;
}

/** Everything that one owner asks for. The table decides which of it the owner gets. */
export interface Plan {
  readonly claims: readonly Claim[];
  readonly problems: readonly Problem[];
  /** What the owner is still waiting for. It is not at fault, but it must not be reported as Ready yet. */
  readonly waiting?: string | undefined;
}

/** Why an owner did not get something that it claimed. */
export interface Loss {
  readonly owner: string;
  readonly problem: Problem;
}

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
