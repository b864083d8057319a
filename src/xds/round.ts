import type { Resource, Resources, ResourceType } from '../envoy/resources.ts';
import { SECRETS } from '../envoy/tls.ts';
import { groupManagedBy } from '../translator/connection-manager.ts';
import { listenerName, STARTUP_LISTENER } from '../translator/listener.ts';
import { ROOT_TABLE } from '../translator/shards.ts';
import type { Response, Subscription } from './subscription.ts';

/**
 * The filters, listeners and routes that one gateway gets after it has accepted a round's clusters. They are taken when
 * the round begins, because by the time of the ACK newer ones may name clusters that have not been sent.
 */
export class Round {
  /** The round holds every change until this `performance.now()`. */
  readonly began = performance.now();
  /** When the oldest change in the round was made, as a `performance.now()`. */
  readonly since: number;
  /** This is false for a stream's first rounds, which begin before Envoy has asked for listeners and routes. */
  readonly hasAllTypes: boolean;
  readonly #subscriptions: ReadonlyMap<ResourceType, Subscription>;
  readonly #filters: readonly Resource[];
  /** The updates that have not been sent yet, in the order in which they go out. */
  readonly #unsent: Response[] = [];
  /** For each HTTPS listener whose connection manager is new to the gateway, the HTTP listener of the same group. */
  readonly #httpListenerOf = new Map<string, string>();

  constructor(resources: Resources, subscriptions: ReadonlyMap<ResourceType, Subscription>, since: number | undefined) {
    this.since = since ?? this.began;
    this.hasAllTypes = subscriptions.has('listeners') && subscriptions.has('routes');
    this.#subscriptions = subscriptions;
    this.#filters = resources.names('filters').flatMap((name) => resources.get('filters', name) ?? []);

    // A filter that is gone is not removed from the gateway. A draining listener still runs it, and Envoy unsubscribes
    // by itself when that listener has closed.
    const filters = subscriptions.get('filters');
    for (const name of filters?.stale ?? []) if (!resources.get('filters', name)) filters?.forget(name);
    filters?.stale.clear();

    for (const { name } of this.#filters) {
      const group = filters?.wants(name) ? undefined : groupManagedBy(name);
      if (group) this.#httpListenerOf.set(listenerName(group, 'https'), listenerName(group, 'http'));
    }

    // Only a closing step sends the root table.
    subscriptions.get('routes')?.stale.delete(ROOT_TABLE);
    for (const type of ['listeners', 'scopes', 'routes'] as const) {
      const subscription = subscriptions.get(type);
      if (!subscription) continue;
      const update = subscription.takeStale((name) => resources.get(type, name));
      if (type === 'listeners') this.#unsent.push(...this.#httpFirst([subscription, update]));
      else this.#unsent.push([subscription, update]);
    }
  }

  /** Returns the responses that may go out once all earlier ones are answered, or undefined if none are left. */
  next(): Response[] | undefined {
    const filters = this.#subscriptions.get('filters');
    const due = this.#filters.filter((filter) => filters?.lacks(filter));
    if (filters && due.length > 0) return due.map((filter) => [filters, filters.take(filter)]);
    if (this.#unsent.length === 0) return undefined;

    // Envoy asks for a new filter when it reads a listener that names it, before it acknowledges that listener. So the
    // listeners go ahead alone, and the next call sends the filter before the routes.
    const hasNewFilter = this.#filters.some(({ name }) => !filters?.wants(name));
    const responses = this.#unsent.splice(0, hasNewFilter ? 1 : this.#unsent.length);
    return responses.map((response) => this.#skipHttpsAfterNack(response)).flatMap(split);
  }

  /**
   * Envoy starts a listener even if it NACKs the connection manager that the listener names, and then closes every
   * connection. The HTTP listener has an inline manager that is built from the same settings, so it goes first.
   */
  #httpFirst(response: Response): Response[] {
    const { picked, rest } = partition(response, (name) => this.#httpListenerOf.has(name));
    return [rest, ...picked];
  }

  /** If Envoy NACKs the HTTP listener, this skips the HTTPS listener that was built from the same settings. */
  #skipHttpsAfterNack([subscription, { resources, removed }]: Response): Response {
    if (subscription.type !== 'listeners') return [subscription, { resources, removed }];
    const kept: Resource[] = [];
    for (const listener of resources) {
      const nack = subscription.rejected.get(this.#httpListenerOf.get(listener.name) ?? '');
      if (nack === undefined) kept.push(listener);
      else subscription.rejected.set(listener.name, nack);
    }
    return [subscription, { resources: kept, removed }];
  }

  /** Whether the round has resources for this subscription that it has not sent yet. */
  holdsBack(subscription: Subscription): boolean {
    if (subscription.type === 'filters') return this.#filters.some((filter) => subscription.lacks(filter));
    return this.#unsent.some(([other, { resources }]) => other === subscription && resources.length > 0);
  }

  /** Leaves what has not been sent to the next round. */
  abandon(): void {
    for (const [subscription, update] of this.#unsent.splice(0)) subscription.putBack(update);
  }
}

/** Envoy may refuse a whole response for one resource in it, so resources that must not share that fate go apart. */
function split(response: Response): Response[] {
  const [subscription, { resources }] = response;
  if (subscription.type === 'routes') {
    return resources.map((table) => [subscription, { resources: [table], removed: [] }]);
  }
  // Only a closing step removes scopes.
  if (subscription.type === 'scopes') return [[subscription, { resources, removed: [] }]];

  const { picked, rest } = partition(response, (name) => name === STARTUP_LISTENER);
  return [...picked, rest];
}

/** Moves the resources with these names, if there are any, into a response of their own. Removals stay with the rest. */
function partition([subscription, { resources, removed }]: Response, isPicked: (name: string) => boolean) {
  const own = resources.filter(({ name }) => isPicked(name));
  const picked: Response[] = own.length > 0 ? [[subscription, { resources: own, removed: [] }]] : [];
  const rest: Response = [subscription, { resources: resources.filter(({ name }) => !isPicked(name)), removed }];
  return { picked, rest };
}

// Three updates are safe only after a gateway has accepted others:
//
// 1. The root table, once the gateway has every table that it sends requests to.
// 2. The removal of the former layout's scopes, once the root table no longer leads to them.
// 3. The startup secret, which lets a new gateway turn ready, once it has a whole configuration.

export class ClosingSteps {
  readonly #resources: Resources;
  readonly #subscriptions: ReadonlyMap<ResourceType, Subscription>;

  constructor(resources: Resources, subscriptions: ReadonlyMap<ResourceType, Subscription>) {
    this.#resources = resources;
    this.#subscriptions = subscriptions;
  }

  /** Whether the gateway may still route by the tables of a former layout, which get no more updates. */
  get changingLayout(): boolean {
    return this.#subscriptions.has('scopes') && !this.#hasPresentRoot();
  }

  /** Returns the next step of a change of layout, if one is safe now. The stream asks at the end of each round. */
  nextLayoutStep(): Response | undefined {
    const routes = this.#subscriptions.get('routes');
    const scopes = this.#subscriptions.get('scopes');
    if (!routes || !scopes) return undefined;
    if (!this.#hasPresentRoot()) return this.#switchRoot(routes);
    return this.#removeFormerScopes(scopes);
  }

  /** Returns the step that lets a new gateway turn ready, if that is due. */
  startupStep(): Response | undefined {
    const secrets = this.#subscriptions.get('secrets');
    const secret = this.#resources.get('secrets', SECRETS.startup);
    if (!secret || !secrets?.lacks(secret) || !this.#hasPresentRoot()) return undefined;
    const isComplete = this.#holdsAll('listeners') && this.#holdsAll('filters');
    const refuses = (['clusters', 'filters', 'listeners', 'routes'] as const).some((type) => this.#refuses(type));
    return isComplete && !refuses ? [secrets, secrets.take(secret)] : undefined;
  }

  #switchRoot(routes: Subscription): Response | undefined {
    const root = this.#resources.get('routes', ROOT_TABLE);
    if (!root || !routes.lacks(root)) return undefined;
    const tables = this.#resources.names('scopes').filter((name) => name !== ROOT_TABLE);
    const loaded = tables.every((name) => this.#holds('scopes', name) && this.#holds('routes', name));
    return loaded ? [routes, routes.take(root)] : undefined;
  }

  #removeFormerScopes(scopes: Subscription): Response | undefined {
    const removed = scopes.sentNames().filter((name) => !this.#resources.get('scopes', name));
    return removed.length > 0 ? [scopes, { resources: [], removed }] : undefined;
  }

  #hasPresentRoot(): boolean {
    const held = this.#subscriptions.get('routes')?.held.get(ROOT_TABLE);
    return held === this.#resources.get('routes', ROOT_TABLE)?.version;
  }

  #holds(type: ResourceType, name: string): boolean {
    return this.#subscriptions.get(type)?.held.has(name) ?? false;
  }

  #holdsAll(type: ResourceType): boolean {
    return this.#resources.names(type).every((name) => this.#holds(type, name));
  }

  /** A refused resource that has been withdrawn since is no longer part of the configuration. */
  #refuses(type: ResourceType): boolean {
    const refused = [...(this.#subscriptions.get(type)?.rejected.keys() ?? [])];
    return refused.some((name) => this.#resources.get(type, name));
  }
}
