import type { Resource, Resources } from '../envoy/resources.ts';
import { SECRETS } from '../envoy/tls.ts';
import { groupManagedBy } from '../translator/connection-manager.ts';
import { listenerName, STARTUP_LISTENER } from '../translator/listener.ts';
import { ROOT_TABLE } from '../translator/shards.ts';
import type { Response, Subscription, Subscriptions } from './subscription.ts';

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
  readonly #subscriptions: Subscriptions;
  readonly #filters: readonly Resource[];
  /** The updates that have not been sent yet, in the order in which they go out. */
  readonly #unsent: Response[] = [];
  /** For each HTTPS listener whose connection manager is new to the gateway, the HTTP listener of the same group. */
  readonly #httpListenerOf = new Map<string, string>();

  constructor(resources: Resources, subscriptions: Subscriptions, since: number | undefined) {
    const { filters, listeners, scopes, routes } = subscriptions;
    this.since = since ?? this.began;
    this.hasAllTypes = listeners.isOpen && routes.isOpen;
    this.#subscriptions = subscriptions;
    this.#filters = resources.names('filters').flatMap((name) => resources.get('filters', name) ?? []);

    // A filter that is gone is not removed from the gateway. A draining listener still runs it, and Envoy unsubscribes
    // by itself when that listener has closed.
    for (const name of filters.stale) if (!resources.get('filters', name)) filters.forget(name);
    filters.stale.clear();

    for (const { name } of this.#filters) {
      const group = filters.wants(name) ? undefined : groupManagedBy(name);
      if (group) this.#httpListenerOf.set(listenerName(group, 'https'), listenerName(group, 'http'));
    }

    // Only a closing step sends the root table.
    routes.stale.delete(ROOT_TABLE);
    if (listeners.isOpen) this.#unsent.push(...this.#httpFirst([listeners, listeners.takeStale()]));
    if (scopes.isOpen) this.#unsent.push([scopes, scopes.takeStale()]);
    if (routes.isOpen) this.#unsent.push([routes, routes.takeStale()]);
  }

  /** Returns the responses that may go out once all earlier ones are answered, or undefined if none are left. */
  next(): Response[] | undefined {
    const { filters } = this.#subscriptions;
    const due = this.#filters.filter((filter) => filters.lacks(filter));
    if (due.length > 0) return due.map((filter) => [filters, filters.take(filter)]);
    if (this.#unsent.length === 0) return undefined;

    // Envoy asks for a new filter when it reads a listener that names it, before it acknowledges that listener. So the
    // listeners go ahead alone, and the next call sends the filter before the routes.
    const hasNewFilter = this.#filters.some(({ name }) => !filters.wants(name));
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

// The closing steps are three updates that are safe only after a gateway has accepted others:
//
// 1. The root table, once the gateway has every table that it sends requests to.
// 2. The removal of the former layout's scopes, once the root table no longer leads to them.
// 3. The startup secret, which lets a new gateway turn ready, once it has a whole configuration.

/** Whether the gateway may still route by the tables of a former layout, which get no more updates. */
export function isChangingLayout(resources: Resources, { scopes, routes }: Subscriptions): boolean {
  return scopes.isOpen && !hasPresentRoot(resources, routes);
}

/** Returns the next step of a change of layout, if one is safe now. The stream asks at the end of each round. */
export function layoutStep(resources: Resources, { scopes, routes }: Subscriptions): Response | undefined {
  if (!routes.isOpen || !scopes.isOpen) return undefined;
  if (hasPresentRoot(resources, routes)) {
    const removed = scopes.sentNames().filter((name) => !resources.get('scopes', name));
    return removed.length > 0 ? [scopes, { resources: [], removed }] : undefined;
  }
  const root = resources.get('routes', ROOT_TABLE);
  if (!root || !routes.lacks(root)) return undefined;
  const tables = resources.names('scopes').filter((name) => name !== ROOT_TABLE);
  const loaded = tables.every((name) => scopes.held.has(name) && routes.held.has(name));
  return loaded ? [routes, routes.take(root)] : undefined;
}

/** Returns the step that lets a new gateway turn ready, if that is due. */
export function startupStep(resources: Resources, subscriptions: Subscriptions): Response | undefined {
  const { secrets, clusters, filters, listeners, routes } = subscriptions;
  const secret = resources.get('secrets', SECRETS.startup);
  if (!secret || !secrets.lacks(secret) || !hasPresentRoot(resources, routes)) return undefined;
  const holdsAll = ({ type, held }: Subscription) => resources.names(type).every((name) => held.has(name));
  // A refused resource that has been withdrawn since is no longer part of the configuration.
  const refuses = ({ type, rejected }: Subscription) => [...rejected.keys()].some((name) => resources.get(type, name));
  const isComplete = holdsAll(listeners) && holdsAll(filters) && ![clusters, filters, listeners, routes].some(refuses);
  return isComplete ? [secrets, secrets.take(secret)] : undefined;
}

function hasPresentRoot(resources: Resources, routes: Subscription): boolean {
  return routes.held.get(ROOT_TABLE) === resources.get('routes', ROOT_TABLE)?.version;
}
