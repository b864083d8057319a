// Three updates are safe only after a gateway has accepted others:
//
// 1. The root table, once the gateway has every table that it sends requests to.
// 2. The removal of the former layout's scopes, once the root table no longer leads to them.
// 3. The startup secret, which lets a new gateway turn ready, once it has a whole configuration.
import type { Resources, ResourceType } from '../envoy/resources.ts';
import { SECRETS } from '../envoy/tls.ts';
import { ROOT_TABLE } from '../translator/shards.ts';
import type { Response, Subscription } from './subscription.ts';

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
