// A gateway that refuses a route table or a listener serves on with the one before, which may lack a protection that a
// Service has gained since. If there is no remedy, that gateway loses the Service's clusters, and so answers 503.

/** What the gateway has to accept before it gets a cluster back. */
export type Awaited = 'routes' | 'listeners';

export class WithheldClusters {
  /** When the ways into each backend last changed their protection, as a `performance.now()`. */
  readonly #changedAt = new Map<string, number>();
  readonly #withheld = { routes: new Set<string>(), listeners: new Set<string>() };
  #knowsRoutes = false;
  #hasFrozenRoutes = false;

  /**
   * The clusters that the gateway's routes do not protect as the present ones do. It is undefined until the gateway has
   * accepted all routes on this stream, because what it had before is not known.
   */
  get outdated(): string[] | undefined {
    return this.#knowsRoutes ? [...this.#changedAt.keys()] : undefined;
  }

  /** Whether the gateway refuses routes, and no remedy has been found. */
  get hasFrozenRoutes(): boolean {
    return this.#hasFrozenRoutes;
  }

  protectionChanged(cluster: string): void {
    this.#changedAt.set(cluster, performance.now());
  }

  has(cluster: string): boolean {
    return this.#withheld.routes.has(cluster) || this.#withheld.listeners.has(cluster);
  }

  add(clusters: readonly string[], awaited: Awaited): void {
    if (awaited === 'routes') this.#hasFrozenRoutes = true;
    for (const cluster of clusters) this.#withheld[awaited].add(cluster);
  }

  /** The gateway has accepted these as they were at this `performance.now()`. Returns the clusters that awaited that. */
  release(accepted: Awaited, upTo: number): string[] {
    if (accepted === 'routes') {
      this.#knowsRoutes = true;
      this.#hasFrozenRoutes = false;
      for (const [cluster, at] of this.#changedAt) if (at < upTo) this.#changedAt.delete(cluster);
    }
    const released = [...this.#withheld[accepted]];
    this.#withheld[accepted].clear();
    return released;
  }
}
