import { keepsFailing, type WatchState } from '../kube/watch-state.ts';
import type { FailingWatch } from './reports.ts';

/** How well a replica follows the cluster. */
export interface ReplicaHealth {
  readonly watches: readonly WatchState[];
  readonly handedOverTo: string | undefined;
}

/** The watches that keep failing, the longest failing first. */
export function failingWatches(health: ReplicaHealth | undefined): FailingWatch[] {
  return (health?.watches ?? [])
    .filter(keepsFailing)
    .sort((a, b) => a.failure.since.getTime() - b.failure.since.getTime())
    .map(({ kind, failure }) => ({ kind, since: failure.since.toISOString(), error: failure.error }));
}
