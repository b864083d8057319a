import type { Problem } from '../objects/problem.ts';
import type { Owner } from './owner.ts';
import type { Rule } from './rule.ts';

export interface ClaimedMount {
  readonly prefix: string;
  /** The text that all mounts of the host begin with, such as `/apps/`. */
  readonly base: string;
  /** Whether a segment of the prefix is the owner's namespace. Only then is the path the owner's by right. */
  readonly namespaced: boolean;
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

/** All that one owner asks for. Whether it gets that is decided in the table. */
export interface Plan {
  readonly claims: readonly Claim[];
  readonly problems: readonly Problem[];
  /** Why the owner cannot be called served yet, although it has no fault. */
  readonly waiting?: string | undefined;
}

/** Why an owner did not get something that it claimed. */
export interface Loss {
  readonly owner: string;
  readonly problem: Problem;
}
