/** Envoy's default drain time. For that long, connections to a replaced listener still use the servers that it named. */
const LISTENER_DRAIN_MS = 600_000;
const MIN_SWEEP_MS = 10;

/** Routes use the clusters of backends. Listeners and filters use the other clusters, which the settings name. */
export function isBackendCluster(name: string): boolean {
  return name.includes('/');
}

/**
 * Delays the removal of one gateway's unused clusters, because requests may still need them. For example, a request
 * that waits to be authorized has already been routed to its cluster.
 */
export class DelayedRemoval {
  readonly #lingerMs: number;
  readonly #remove: (names: string[]) => void;
  /** When each cluster may be removed. The time is undefined while the gateway's configuration may still name it. */
  readonly #due = new Map<string, number | undefined>();
  #sweep: NodeJS.Timeout | undefined;

  constructor(lingerMs: number, remove: (names: string[]) => void) {
    this.#lingerMs = lingerMs;
    this.#remove = remove;
  }

  add(name: string): void {
    this.#due.set(name, undefined);
  }

  cancel(name: string): void {
    this.#due.delete(name);
  }

  /** Starts the countdown, once the gateway has accepted routes and filters that name none of these clusters. */
  begin(): void {
    if (this.#due.size === 0) return;
    const soonest = performance.now() + this.#lingerMs;
    for (const [name, at] of this.#due) {
      this.#due.set(name, at ?? soonest + (isBackendCluster(name) ? 0 : LISTENER_DRAIN_MS));
    }
    this.#sweep ??= setTimeout(() => this.#removeDue(), Math.max(this.#lingerMs / 2, MIN_SWEEP_MS));
  }

  stop(): void {
    clearTimeout(this.#sweep);
  }

  #removeDue(): void {
    const names = [...this.#due].filter(([, at]) => at !== undefined && at <= performance.now()).map(([name]) => name);
    for (const name of names) this.#due.delete(name);
    if (this.#due.size > 0) this.#sweep?.refresh();
    else this.#sweep = undefined;
    this.#remove(names);
  }
}
