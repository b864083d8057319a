import { createHash } from 'node:crypto';
import { create, type DescMessage, type MessageInitShape, toBinary } from '@bufbuild/protobuf';

const PREFIX = 'type.googleapis.com/envoy.';

export const TYPE_URLS = {
  clusters: `${PREFIX}config.cluster.v3.Cluster`,
  endpoints: `${PREFIX}config.endpoint.v3.ClusterLoadAssignment`,
  secrets: `${PREFIX}extensions.transport_sockets.tls.v3.Secret`,
  filters: `${PREFIX}config.core.v3.TypedExtensionConfig`,
  listeners: `${PREFIX}config.listener.v3.Listener`,
  scopes: `${PREFIX}config.route.v3.ScopedRouteConfiguration`,
  routes: `${PREFIX}config.route.v3.RouteConfiguration`,
} as const;

export type ResourceType = keyof typeof TYPE_URLS;

export const RESOURCE_TYPES = ['clusters', 'endpoints', 'secrets', 'filters', 'listeners', 'scopes', 'routes'] as const;

export function byType<T>(make: (type: ResourceType) => T): Readonly<Record<ResourceType, T>> {
  return {
    clusters: make('clusters'),
    endpoints: make('endpoints'),
    secrets: make('secrets'),
    filters: make('filters'),
    listeners: make('listeners'),
    scopes: make('scopes'),
    routes: make('routes'),
  };
}

export interface Resource {
  readonly name: string;
  /** A hash of the bytes, so that replicas and restarts agree on it. */
  readonly version: string;
  /**
   * The bytes, in order. A route table shares its pieces with the cache of its virtual hosts. A copy of megabytes for
   * each change would keep the garbage collector busy.
   */
  readonly pieces: readonly Uint8Array[];
}

type Encoded = Uint8Array | readonly Uint8Array[];

export type TypedResource = readonly [type: ResourceType, name: string, bytes: Uint8Array];

export function encode<Schema extends DescMessage>(schema: Schema, init: MessageInitShape<Schema>): Uint8Array {
  return toBinary(schema, create(schema, init));
}

export function resourceOf(name: string, encoded: Encoded): Resource {
  const pieces = [encoded].flat();
  const hash = createHash('sha256');
  for (const piece of pieces) hash.update(piece);
  return { name, pieces, version: hash.digest('base64url').slice(0, 16) };
}

type Build = () => Encoded;

interface Observer {
  changed(type: ResourceType, name: string): void;
  /** A way into this cluster has gone, or is protected otherwise than before. */
  protectionChanged(cluster: string): void;
}

/** What every gateway should have, already encoded. */
export class Resources {
  readonly #byType = byType(() => new Map<string, Resource | Build>());
  readonly #unlisted = new Set<string>();
  readonly #observers = new Set<Observer>();
  #holds = 0;

  /** Whether the clusters, listeners and routes may not fit each other just now, and so must not be sent. */
  get held(): boolean {
    return this.#holds > 0;
  }

  /** Returns the function that ends the hold. */
  hold(): () => void {
    this.#holds++;
    return () => {
      this.#holds--;
    };
  }

  /** A function is not called until somebody wants the bytes, so a burst of changes builds a large resource once. */
  set(type: ResourceType, name: string, content: Encoded | Build): void {
    const next = typeof content === 'function' ? content : resourceOf(name, content);
    const known = this.#byType[type].get(name);
    this.#unlisted.delete(`${type} ${name}`);
    if (typeof next === 'object' && typeof known === 'object' && next.version === known.version) return;
    this.#byType[type].set(name, next);
    this.#announce(type, name);
  }

  /** Sets a resource that is no part of the configuration, but that a gateway gets if it asks for it by name. */
  setUnlisted(type: ResourceType, name: string, build: Build): void {
    this.set(type, name, build);
    this.#unlisted.add(`${type} ${name}`);
  }

  delete(type: ResourceType, name: string): void {
    if (this.#byType[type].delete(name)) this.#announce(type, name);
  }

  get(type: ResourceType, name: string): Resource | undefined {
    const stored = this.#byType[type].get(name);
    if (typeof stored !== 'function') return stored;
    const built = resourceOf(name, stored());
    this.#byType[type].set(name, built);
    return built;
  }

  names(type: ResourceType): string[] {
    return [...this.#byType[type].keys()].filter((name) => !this.#unlisted.has(`${type} ${name}`));
  }

  observe(observer: Observer): void {
    this.#observers.add(observer);
  }

  announceProtection(cluster: string): void {
    for (const observer of this.#observers) observer.protectionChanged(cluster);
  }

  #announce(type: ResourceType, name: string): void {
    for (const observer of this.#observers) observer.changed(type, name);
  }
}
