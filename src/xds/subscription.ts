import type { Resource, ResourceType } from '../envoy/resources.ts';
import type { DeltaDiscoveryRequest } from '../generated/envoy/service/discovery/v3/discovery_pb.js';

/** Envoy subscribes to all resources of these types at once. It asks for those of the other types by name. */
const WILDCARD_TYPES = new Set<ResourceType>(['clusters', 'listeners', 'scopes']);

export interface Update {
  readonly resources: readonly Resource[];
  readonly removed: readonly string[];
}

/** An update, with the subscription that it answers. */
export type Response = [Subscription, Update];

/** What one gateway wants of one type, and what it has been sent. */
export class Subscription {
  readonly type: ResourceType;
  readonly wildcard: boolean;
  /** Names whose resource may differ from what was sent. */
  readonly stale: Set<string>;
  /** Responses that await their ACK or NACK, by nonce. */
  readonly inFlight = new Map<string, Update>();
  /** Envoy's message for each resource whose newest version it refused. */
  readonly rejected = new Map<string, string>();
  /** The version of each resource that the gateway holds: it has acknowledged it, or had it when it connected. */
  readonly held: Map<string, string>;
  /** A wildcard's first request must be answered even if there is nothing to send. */
  answered: boolean;
  readonly #names: Set<string>;
  readonly #sent: Map<string, string>;

  constructor(type: ResourceType, first: DeltaDiscoveryRequest, existing: () => readonly string[]) {
    this.type = type;
    this.wildcard = WILDCARD_TYPES.has(type);
    this.answered = !this.wildcard;
    this.#sent = new Map(Object.entries(first.initialResourceVersions));
    this.held = new Map(this.#sent);
    this.#names = new Set(this.wildcard ? [] : first.resourceNamesSubscribe);
    this.stale = new Set(this.wildcard ? [...existing(), ...this.#sent.keys()] : this.#names);
  }

  /** Any request may change the subscription, even an ACK or a request with a stale nonce. */
  amend({ resourceNamesSubscribe, resourceNamesUnsubscribe }: DeltaDiscoveryRequest): void {
    if (this.wildcard) return;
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
    return this.wildcard || this.#names.has(name);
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

  /** Undoes `takeStale`. The gateway may still have an older version, which has to be replaced or removed. */
  putBack({ resources, removed }: Update): void {
    for (const name of [...resources.map((resource) => resource.name), ...removed]) {
      if (!this.wants(name)) continue;
      this.#sent.set(name, '');
      this.stale.add(name);
    }
  }

  /** Sorts the stale names into resources that the gateway lacks, which then count as sent, and ones that are gone. */
  takeStale(current: (name: string) => Resource | undefined): Update {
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
