// A key is what owners compete for. Its text appears in messages, and its digest is stored in users' clusters, so the
// formats in this file must not change.
import { hash } from 'node:crypto';
import { byText } from '../api/manifest.ts';
import type { Owner } from './claim.ts';
import type { Match, Visibility } from './rule.ts';

export function ruleKey(host: string, { visibility, path, headers }: Omit<Match, 'pathType'>): string {
  const matches = headers.map(([name, value]) => ` [${name}: ${JSON.stringify(value)}]`).join('');
  return `${host}${path}${matches}${visibility === 'ClusterLocal' ? ' (cluster-local)' : ''}`;
}

export function mountKey(host: string, prefix: string): string {
  return `mount ${host}${prefix}/`;
}

export function certificateKey(host: string, visibility: Visibility): string {
  return `certificate of ${ruleKey(host, { visibility, path: '', headers: [] })}`;
}

export function keyDigest(key: string): string {
  return hash('sha256', key, 'base64url').slice(0, 10);
}

/** Whether the status of an owner records that it holds a key. */
export type IsRecorded = (owner: string, key: string) => boolean;

/** An owner that wants a contested key. */
export interface Claimant {
  readonly owner: Owner;
  /** Whether its status records that it holds the key. */
  readonly recorded: boolean;
  /** Whether this process gave it the key in the previous pass. This protects a holder until its status is written. */
  readonly holding: boolean;
}

const BY_AGE = byText(({ owner }: Claimant) => owner.createdAt);
const BY_NAMESPACE = byText(({ owner }: Claimant) => owner.namespace);
const BY_NAME = byText(({ owner }: Claimant) => owner.name);

/**
 * Returns the claimants with the winner first. A status counts for more than this process's memory, because every
 * replica sees it. That memory counts only if each claimant records its keys: another replica may have chosen
 * otherwise, and only the status of its winner can tell this one.
 */
export function ranked<T extends Claimant>(claimants: readonly T[]): T[] {
  const memoryCounts = claimants.every(({ owner }) => owner.recordsKeys);
  return claimants.toSorted((a, b) => {
    const prefer = (has: (claimant: Claimant) => boolean) => Number(has(b)) - Number(has(a));
    return (
      prefer(({ owner }) => owner.trust === 'controller') ||
      prefer(({ recorded }) => recorded) ||
      prefer(({ holding }) => holding && memoryCounts) ||
      BY_AGE(a, b) ||
      BY_NAMESPACE(a, b) ||
      BY_NAME(a, b)
    );
  });
}
