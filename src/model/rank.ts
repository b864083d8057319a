import { byText } from '../objects/order.ts';
import type { Owner } from './owner.ts';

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

/** Sorts the winner first. A status counts for more than this process's memory, because every replica sees it. */
export function byRank(a: Claimant, b: Claimant): number {
  const prefer = (has: (claimant: Claimant) => boolean) => Number(has(b)) - Number(has(a));
  return (
    prefer(({ owner }) => owner.trust === 'controller') ||
    prefer(({ recorded }) => recorded) ||
    prefer(({ holding, owner }) => holding && owner.recordsKeys) ||
    BY_AGE(a, b) ||
    BY_NAMESPACE(a, b) ||
    BY_NAME(a, b)
  );
}
