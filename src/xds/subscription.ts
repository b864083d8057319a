import type { Resource, Resources, ResourceType } from '../envoy/resources.ts';
import type { DeltaDiscoveryRequest } from '../generated/envoy/service/discovery/v3/discovery_pb.js';

/** Envoy subscribes to all resources of these types at once. It asks for those of the other types by name. */
const WILDCARD_TYPES = new Set<ResourceType>(['clusters', 'listeners', 'scopes']);

export interface Update {
  readonly resources: readonly Resource[];
  readonly removed: readonly string[];
}

/** An update, with the subscription that it answers. */
export type Response = [Subscription, Update];

export type Subscriptions = Readonly<Record<ResourceType, Subscription>>;

/** What one gateway wants of one type, and what it has been sent. It wants nothing until its first request. */
export class Subscription {
  readonly type: ResourceType;
  /** Names whose resource may differ from what was sent. */
  readonly stale = new Set<string>();
  /** Responses that await their ACK or NACK, by nonce. */
  readonly inFlight = new Map<string, Update>();
  /** Envoy's message for each resource whose newest version it refused. */
  readonly rejected = new Map<string, string>();
  /** The version of each resource that the gateway holds: it has acknowledged it, or had it when it connected. */
  readonly held = new Map<string, string>();
  isOpen = false;
  /** A wildcard's first request must be answered even if there is nothing to send. */
  isOwedAnswer = false;
  readonly #resources: Resources;
  readonly #names = new Set<string>();
  readonly #sent = new Map<string, string>();

  constructor(type: ResourceType, resources: Resources) {
    this.type = type;
    this.#resources = resources;
  }

  open({ initialResourceVersions, resourceNamesSubscribe }: DeltaDiscoveryRequest): void {
    const isWildcard = WILDCARD_TYPES.has(this.type);
    this.isOpen = true;
    this.isOwedAnswer = isWildcard;
    for (const [name, version] of Object.entries(initialResourceVersions)) {
      this.#sent.set(name, version);
      this.held.set(name, version);
    }
    if (!isWildcard) for (const name of resourceNamesSubscribe) this.#names.add(name);
    const wanted = isWildcard ? [...this.#resources.names(this.type), ...this.#sent.keys()] : this.#names;
    for (const name of wanted) this.stale.add(name);
  }

  /** Any request may change the subscription, even an ACK or a request with a stale nonce. */
  amend({ resourceNamesSubscribe, resourceNamesUnsubscribe }: DeltaDiscoveryRequest): void {
    if (WILDCARD_TYPES.has(this.type)) return;
    for (const name of resourceNamesUnsubscribe) {
      this.#names.delete(name);
      this.stale.delete(name);
      this.forget(name);
    }
    for (const name of resourceNamesSubscribe) {
      this.#names.add(name);
      this.held.delete(name);
      this.resend(name);
    }
  }

  wants(name: string): boolean {
    return this.isOpen && (WILDCARD_TYPES.has(this.type) || this.#names.has(name));
  }

  has(name: string): boolean {
    return this.#sent.has(name);
  }

  sentNames(): string[] {
    return [...this.#sent.keys()];
  }

  /** Whether the gateway wants this resource, and has not been sent this version of it. */
  lacks({ name, version }: Resource): boolean {
    return this.wants(name) && this.#sent.get(name) !== version;
  }

  /** Makes an update of one resource, whether or not its name is stale. The resource then counts as sent. */
  take(resource: Resource): Update {
    this.#sent.set(resource.name, resource.version);
    return { resources: [resource], removed: [] };
  }

  resend(name: string): void {
    if (!this.wants(name)) return;
    this.#sent.delete(name);
    this.stale.add(name);
  }

  forget(name: string): void {
    this.#sent.delete(name);
    this.held.delete(name);
    this.rejected.delete(name);
  }

  /** The gateway lacks what counted as sent. It may still have an older version, which has to be replaced or removed. */
  doubt(name: string): void {
    this.#sent.set(name, '');
  }

  /** Undoes `takeStale`. */
  putBack({ resources, removed }: Update): void {
    for (const name of [...resources.map((resource) => resource.name), ...removed]) {
      if (!this.wants(name)) continue;
      this.doubt(name);
      this.stale.add(name);
    }
  }

  /** Sorts the stale names into resources that the gateway lacks, which then count as sent, and ones that are gone. */
  takeStale(current = (name: string) => this.#resources.get(this.type, name)): Update {
    const resources: Resource[] = [];
    const removed: string[] = [];
    for (const name of this.stale) {
      const resource = current(name);
      if (!resource) {
        if (this.#sent.has(name)) removed.push(name);
      } else if (this.#sent.get(name) !== resource.version) {
        this.#sent.set(name, resource.version);
        resources.push(resource);
      }
    }
    this.stale.clear();
    return { resources, removed };
  }
}
