// When a gateway loses a cluster: late if no route names it any more, and at once if its routes may be outdated.
import { encode, type Resource } from '../envoy/resources.ts';
import { ClusterSchema } from '../generated/envoy/config/cluster/v3/cluster_pb.js';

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

// A gateway that refuses a route table or a listener serves on with the one before, which may lack a protection that a
// Service has gained since. If there is no remedy, that gateway's clusters of the Service are emptied, so it answers 503.

/** A gateway names this version when it connects, which tells any replica what another has withheld from it. */
const WITHHELD = 'withheld';

export function emptyCluster(name: string): Resource {
  return { name, version: WITHHELD, pieces: [encode(ClusterSchema, { name })] };
}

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

  /** Goes on withholding what a gateway connects without. The reason is not known, so it has to accept both types. */
  resume(versions: ReadonlyMap<string, string>): void {
    const names = [...versions.keys()].filter((name) => versions.get(name) === WITHHELD);
    if (names.length > 0) for (const awaited of ['routes', 'listeners'] as const) this.add(names, awaited);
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
