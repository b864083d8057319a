// A route must never name a cluster that its gateway lacks. So changes go out in rounds: clusters and their endpoints,
// the ACK, listeners and routes, the ACK, and the closing steps. Only then do the clusters that fell out of use begin
// to retire.
import { loadAssignment } from '../envoy/cluster.ts';
import { RESOURCE_TYPES, type Resource, type Resources, type ResourceType, resourceOf } from '../envoy/resources.ts';
import { ROOT_TABLE } from '../envoy/shards.ts';
import { STARTUP_LISTENER } from '../envoy/startup-listener.ts';
import { SECRETS } from '../envoy/tls.ts';
import type { DeltaDiscoveryRequest } from '../generated/envoy/service/discovery/v3/discovery_pb.js';
import { ClosingSteps } from './closing-steps.ts';
import { Retirement } from './retirement.ts';
import { Subscription, type Update } from './subscription.ts';

/** Both are a `performance.now()`. */
interface RoundTimes {
  /** When the oldest change in the round was made. */
  readonly since: number;
  /** The round holds every change until then. */
  readonly began: number;
}

export interface StreamEvents {
  pushed(type: ResourceType, update: Update): void;
  acknowledged(gateway: GatewayStream, round: RoundTimes): void;
  /** The stream is between steps, so whoever holds the resources now keeps the next round from beginning. */
  rejected(gateway: GatewayStream, type: ResourceType, resource: Resource, message: string): void;
}

export interface StreamOptions {
  readonly pod: string;
  readonly envoyVersion: string;
  readonly resources: Resources;
  readonly lingerMs: number;
  readonly events: StreamEvents;
  write(type: ResourceType, nonce: string, update: Update): void;
}

export type SyncState = { state: 'in sync' | 'pending' } | { state: 'rejected'; rejected: Record<string, string> };

interface Round {
  /** What is held back until the clusters are acknowledged. */
  readonly routing: [Subscription, Update][];
  /** False for a stream's first rounds, which begin before Envoy has asked for listeners and routes. */
  readonly whole: boolean;
  readonly since: number;
  readonly began: number;
}

const ROUTING_TYPES = ['listeners', 'scopes', 'routes'] as const;
const ROUND_TYPES = ['clusters', ...ROUTING_TYPES] as const;

const MESSAGE_CHARACTERS = 400;

/** Envoy may quote what it refuses, and its message goes to logs and statuses. */
function withoutKeys(message: string): string {
  return message.replace(/-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*/, '[redacted]').slice(0, MESSAGE_CHARACTERS);
}

/** One connected gateway. It moves at its own pace: a slow one holds up no other. */
export class GatewayStream {
  readonly pod: string;
  readonly envoyVersion: string;
  readonly connectedAt = new Date();
  readonly #options: StreamOptions;
  readonly #retirement: Retirement;
  readonly #subscriptions = new Map<ResourceType, Subscription>();
  readonly #closingSteps: ClosingSteps;
  readonly #trials = new Map<string, (message: string | undefined) => void>();
  /** The endpoints of this round's clusters, in case a cluster is unused again before Envoy asks for them. */
  readonly #promised = new Map<string, Resource | undefined>();
  #round: Round | undefined;
  #acceptedUpTo = 0;
  #staleSince: number | undefined;
  #nonce = 0;

  constructor(options: StreamOptions) {
    this.#options = options;
    this.#retirement = new Retirement(options.lingerMs, (names) => this.#removeClusters(names));
    this.#closingSteps = new ClosingSteps(options.resources, this.#subscriptions);
    this.pod = options.pod;
    this.envoyVersion = options.envoyVersion;
  }

  get busy(): boolean {
    return this.#round !== undefined || this.#staleSince !== undefined;
  }

  /** The gateway has accepted all clusters and listeners as they were at this `performance.now()`. */
  get acceptedUpTo(): number {
    return this.#acceptedUpTo;
  }

  syncStates(): Partial<Record<ResourceType, SyncState>> {
    const states: Partial<Record<ResourceType, SyncState>> = {};
    for (const type of RESOURCE_TYPES) {
      const subscription = this.#subscriptions.get(type);
      if (!subscription) continue;
      const { rejected, stale, inFlight } = subscription;
      const held = this.#round?.routing.some(
        ([other, update]) => other === subscription && update.resources.length > 0,
      );
      const waiting = held || (type === 'routes' && this.#closingSteps.changingLayout);
      states[type] =
        rejected.size > 0
          ? { state: 'rejected', rejected: Object.fromEntries(rejected) }
          : { state: stale.size > 0 || inFlight.size > 0 || waiting ? 'pending' : 'in sync' };
    }
    return states;
  }

  /** The version of each resource of this type that the gateway holds, by name. */
  held(type: ResourceType): ReadonlyMap<string, string> {
    return this.#subscriptions.get(type)?.held ?? new Map();
  }

  changed(type: ResourceType, name: string): void {
    const subscription = this.#subscriptions.get(type);
    if (!subscription?.wants(name)) return;
    subscription.stale.add(name);
    if (type !== 'endpoints' && type !== 'secrets') this.#staleSince ??= performance.now();
  }

  receive(type: ResourceType, request: DeltaDiscoveryRequest): void {
    const known = this.#subscriptions.get(type);
    const subscription = known ?? new Subscription(type, request, () => this.#options.resources.names(type));
    this.#subscriptions.set(type, subscription);
    known?.amend(request);
    // After a reconnect, changed clusters go out before Envoy has said which endpoints it wants.
    if (!known && type === 'endpoints') for (const name of this.#promised.keys()) subscription.resend(name);
    this.#settle(subscription, request.responseNonce, request.errorDetail && withoutKeys(request.errorDetail.message));
    this.advance();
  }

  /** Has the gateway load a table that serves nobody. Resolves to its objection, if it has one. */
  trial(table: Resource): Promise<string | undefined> {
    if (!this.#subscriptions.get('routes')?.wants(table.name)) return Promise.resolve(undefined);
    return this.#try('routes', { resources: [table], removed: [] });
  }

  /** Has the gateway load a listener that serves nobody, and drop it again. Resolves to its objection, if it has one. */
  async trialListener(listener: Resource): Promise<string | undefined> {
    const objection = await this.#try('listeners', { resources: [listener], removed: [] });
    await this.#try('listeners', { resources: [], removed: [listener.name] });
    return objection;
  }

  #try(type: ResourceType, update: Update): Promise<string | undefined> {
    if (!this.#subscriptions.has(type)) return Promise.resolve(undefined);
    const nonce = String(++this.#nonce);
    this.#options.write(type, nonce, update);
    return new Promise((resolve) => this.#trials.set(nonce, resolve));
  }

  close(): void {
    this.#retirement.stop();
    this.#subscriptions.clear();
    for (const resolve of this.#trials.values()) resolve(undefined);
  }

  /** Sends whatever may be sent now. */
  advance(): void {
    while (!ROUND_TYPES.some((type) => this.#subscriptions.get(type)?.inFlight.size) && this.#step());
    // Only a closing step sends the startup secret.
    this.#subscriptions.get('secrets')?.stale.delete(SECRETS.startup);
    for (const type of ['endpoints', 'secrets'] as const) {
      const subscription = this.#subscriptions.get(type);
      if (!subscription || subscription.inFlight.size > 0) continue;
      // Neither is ever removed: Envoy unsubscribes when it drops their user, which may be serving until then.
      const { resources } = subscription.takeStale((name) => this.#current(subscription, name));
      this.#send(subscription, { resources, removed: [] });
    }
    const startupStep = this.#closingSteps.startupStep();
    if (startupStep) this.#send(...startupStep);
  }

  #current(subscription: Subscription, name: string): Resource | undefined {
    const resource = this.#options.resources.get(subscription.type, name);
    if (resource || subscription.type !== 'endpoints' || subscription.has(name)) return resource;
    // An unanswered request would leave the cluster warming, and that holds back all others.
    return this.#promised.get(name) ?? resourceOf(name, loadAssignment(name, []));
  }

  /** Takes the next step of a round, with nothing in flight. False if there is none. */
  #step(): boolean {
    if (this.#options.resources.held) return false;
    const round = this.#round;
    if (!round) return this.#beginRound();
    if (round.routing.length > 0) {
      for (const [subscription, update] of round.routing.splice(0)) this.#sendRouting(subscription, update);
      return true;
    }
    const closingStep = this.#closingSteps.nextLayoutStep();
    if (closingStep) {
      this.#send(...closingStep);
      return true;
    }
    this.#round = undefined;
    if (round.whole && !this.#refuses('routes') && !this.#closingSteps.changingLayout) this.#retirement.begin();
    if (round.whole && !this.#refuses('listeners') && !this.#refuses('clusters')) this.#acceptedUpTo = round.began;
    this.#options.events.acknowledged(this, round);
    return true;
  }

  #refuses(type: ResourceType): boolean {
    return Boolean(this.#subscriptions.get(type)?.rejected.size);
  }

  #beginRound(): boolean {
    const clusters = this.#subscriptions.get('clusters');
    const due = (subscription: Subscription | undefined) =>
      subscription && (subscription.stale.size > 0 || !subscription.answered);
    const wanted = this.#staleSince !== undefined || ROUND_TYPES.some((type) => due(this.#subscriptions.get(type)));
    if (!clusters || !wanted) return false;
    const { resources } = this.#options;

    for (const name of clusters.stale) this.#retirement.cancel(name);
    const { resources: fresh, removed } = clusters.takeStale((name) => resources.get('clusters', name));
    for (const name of removed) this.#retirement.add(name);
    if (fresh.length > 0) this.#promised.clear();
    for (const { name } of fresh) {
      this.#promised.set(name, resources.get('endpoints', name));
      // A changed cluster warms until its endpoints come again, and Envoy does not ask for them.
      this.#subscriptions.get('endpoints')?.resend(name);
    }
    this.#send(clusters, { resources: fresh, removed: [] });

    // Only a closing step sends the root table.
    this.#subscriptions.get('routes')?.stale.delete(ROOT_TABLE);
    // Routes are taken now: by the time of the ACK, newer ones may name clusters that have not been sent.
    const routing = ROUTING_TYPES.flatMap((type): [Subscription, Update][] => {
      const subscription = this.#subscriptions.get(type);
      return subscription ? [[subscription, subscription.takeStale((name) => resources.get(type, name))]] : [];
    });
    const whole = this.#subscriptions.has('listeners') && this.#subscriptions.has('routes');
    const began = performance.now();
    this.#round = { routing, whole, began, since: this.#staleSince ?? began };
    this.#staleSince = undefined;
    return true;
  }

  #sendRouting(subscription: Subscription, { resources, removed }: Update): void {
    if (subscription.type === 'routes') {
      // One table to a response, because a bad one would block the others.
      for (const table of resources) this.#send(subscription, { resources: [table], removed: [] });
    } else if (subscription.type === 'scopes') {
      // A closing step removes scopes.
      this.#send(subscription, { resources, removed: [] });
    } else {
      // The startup listener goes ahead alone, because Envoy may refuse a whole response for one listener in it.
      const startup = resources.filter(({ name }) => name === STARTUP_LISTENER);
      if (startup.length > 0) this.#send(subscription, { resources: startup, removed: [] });
      this.#send(subscription, { resources: resources.filter(({ name }) => name !== STARTUP_LISTENER), removed });
    }
  }

  #send(subscription: Subscription, update: Update): void {
    if (update.resources.length === 0 && update.removed.length === 0 && subscription.answered) return;
    const nonce = String(++this.#nonce);
    subscription.answered = true;
    subscription.inFlight.set(nonce, update);
    for (const name of update.removed) subscription.forget(name);
    this.#options.write(subscription.type, nonce, update);
    this.#options.events.pushed(subscription.type, update);
  }

  #settle(subscription: Subscription, nonce: string, error: string | undefined): void {
    this.#trials.get(nonce)?.(error);
    this.#trials.delete(nonce);
    const { resources, removed } = subscription.inFlight.get(nonce) ?? { resources: [], removed: [] };
    subscription.inFlight.delete(nonce);
    const [first, second] = resources;
    if (error === undefined) {
      for (const { name } of resources) subscription.rejected.delete(name);
      for (const { name, version } of resources) if (subscription.wants(name)) subscription.held.set(name, version);
    } else if (second) {
      // A NACK names no resource, so halve the response until it can mean only one.
      const half = resources.length >> 1;
      this.#send(subscription, { resources: resources.slice(0, half), removed });
      this.#send(subscription, { resources: resources.slice(half), removed: [] });
    } else if (first) {
      subscription.rejected.set(first.name, error);
      if (subscription.type === 'clusters') this.#abandonRound();
      this.#options.events.rejected(this, subscription.type, first, error);
    }
  }

  /** The routes that were held back may name the refused cluster. The next round takes them anew, after the remedy. */
  #abandonRound(): void {
    for (const [subscription, update] of this.#round?.routing ?? []) subscription.putBack(update);
    this.#staleSince = this.#round?.since ?? this.#staleSince;
    this.#round = undefined;
  }

  /** A name that is stale may be wanted again, and the next round will tell. */
  #removeClusters(names: readonly string[]): void {
    const clusters = this.#subscriptions.get('clusters');
    if (clusters) this.#send(clusters, { resources: [], removed: names.filter((name) => !clusters.stale.has(name)) });
  }
}
