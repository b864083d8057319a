/** Envoy's default. For that long, connections to a replaced listener still use the servers that it named. */
const LISTENER_DRAIN_MS = 600_000;
const MIN_SWEEP_MS = 10;

/** The others lead to servers that the settings name, and it is listeners that use them. */
export function isBackendCluster(name: string): boolean {
  return name.includes('/');
}

/** One gateway's unused clusters. They stay a while, for requests that were routed to them and wait to be authorized. */
export class Retirement {
  readonly #lingerMs: number;
  readonly #remove: (names: string[]) => void;
  /** The time at which each may go; none while a route on the gateway may still name it. */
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

  /** Called once the gateway has accepted routes that name none of them. */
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
    this.#sweep = this.#due.size > 0 ? this.#sweep?.refresh() : undefined;
    this.#remove(names);
  }
}
