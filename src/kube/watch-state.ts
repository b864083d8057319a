/** A watch that is retried after an ordinary error works again well within this time. */
const LASTING_FAILURE_MS = 15_000;

export interface WatchFailure {
  /** When the first of an unbroken series of failures was noticed. */
  readonly since: Date;
  /** The message of the latest failure. */
  readonly error: string;
}

/** Says how far one watch has got, so that replicas can tell which of them has fallen behind. */
export interface WatchState {
  /** The watched path with its selectors, which is the same on every replica. */
  readonly id: string;
  readonly kind: string;
  /** The watch has seen every change up to this resource version. */
  readonly seenUpTo: number;
  /** The resource version of the newest change that it has seen. Unlike `seenUpTo`, a bookmark does not move it. */
  readonly newestChange: number;
  readonly failure: WatchFailure | undefined;
}

export function keepsFailing(watch: WatchState): watch is WatchState & { failure: WatchFailure } {
  return watch.failure !== undefined && Date.now() - watch.failure.since.getTime() >= LASTING_FAILURE_MS;
}
