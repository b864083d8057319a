// A gateway must never get a resource before the ones that it names, or requests fail in between. So changes go out in
// rounds, and each step of a round waits for the gateway's answer to the step before.
//
// For example, a Service moves from the revision cart-1 to cart-2 while the timeout of authorization changes:
//
//   1. CDS   adds the cluster cart-2. Envoy asks for its endpoints (EDS), and sends the ACK once it has them.
//   2. ECDS  replaces the configuration of the authorization filter. Envoy sends the ACK.
//   3. RDS   replaces the table, whose route now names cart-2. Changed listeners (LDS) would go out just ahead of it.
//   4. After that ACK come the closing steps, if any are due, and the round ends.
//   5. CDS   removes cart-1 some time later, when the requests that were routed to it have finished.
//
// Changes that are made during a round wait for the next one. Endpoints and secrets name nothing, so they do not wait.
import { loadAssignment } from '../envoy/cluster.ts';
import { byType, type Resource, type Resources, type ResourceType, resourceOf } from '../envoy/resources.ts';
import { SECRETS } from '../envoy/tls.ts';
import type { DeltaDiscoveryRequest } from '../generated/envoy/service/discovery/v3/discovery_pb.js';
import { type Awaited, DelayedRemoval, emptyCluster, WithheldClusters } from './cluster-removal.ts';
import { isChangingLayout, layoutStep, Round, startupStep } from './round.ts';
import { Subscription, type Subscriptions, type Update } from './subscription.ts';

export interface StreamEvents {
  pushed(type: ResourceType, update: Update): void;
  acknowledged(gateway: GatewayStream, round: Pick<Round, 'since' | 'began'>): void;
  /** This is called between two steps, so a listener that calls `Resources.hold` at once stops the next step. */
  rejected(gateway: GatewayStream, type: ResourceType, resource: Resource, message: string): void;
}

interface StreamOptions {
  readonly pod: string;
  readonly envoyVersion: string;
  readonly resources: Resources;
  readonly lingerMs: number;
  readonly events: StreamEvents;
  write(type: ResourceType, nonce: string, update: Update): void;
}

type SyncState = { state: 'in sync' | 'pending' } | { state: 'rejected'; rejected: Record<string, string> };

/** The types that go out in rounds. */
const ROUND_TYPES = ['clusters', 'filters', 'listeners', 'scopes', 'routes'] as const;

const MESSAGE_CHARACTERS = 400;

/** Envoy may quote what it refuses, and its message goes to logs and statuses. */
function withoutKeys(message: string): string {
  return message.replace(/-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*/, '[redacted]').slice(0, MESSAGE_CHARACTERS);
}

/** The xDS stream of one gateway. Each stream has its own rounds, so a slow gateway holds up no other. */
export class GatewayStream {
  readonly pod: string;
  readonly envoyVersion: string;
  readonly connectedAt = new Date();
  readonly #options: StreamOptions;
  readonly #unusedClusters: DelayedRemoval;
  readonly #withheld = new WithheldClusters();
  /** What to call with the gateway's answer to each trial, by nonce. */
  readonly #trials = new Map<string, (message: string | undefined) => void>();
  /** The endpoints of this round's clusters, in case a cluster is unused again before Envoy asks for them. */
  readonly #roundEndpoints = new Map<string, Resource | undefined>();
  #subscriptions: Subscriptions;
  #round: Round | undefined;
  #acceptedUpTo = 0;
  #initialFilters: readonly string[] = [];
  /** When the oldest change that no round holds yet was made, as a `performance.now()`. */
  #staleSince: number | undefined;
  #nonce = 0;

  constructor(options: StreamOptions) {
    this.#options = options;
    this.#unusedClusters = new DelayedRemoval(options.lingerMs, (names) => this.#removeClusters(names));
    this.#subscriptions = byType((type) => new Subscription(type, options.resources));
    this.pod = options.pod;
    this.envoyVersion = options.envoyVersion;
  }

  get busy(): boolean {
    return this.#round !== undefined || this.#staleSince !== undefined;
  }

  /** The gateway has accepted all clusters, filters, listeners and routes as they were at this `performance.now()`. */
  get acceptedUpTo(): number {
    return this.#acceptedUpTo;
  }

  /** The filters that the gateway had when it connected. */
  get initialFilters(): readonly string[] {
    return this.#initialFilters;
  }

  get outdatedClusters(): string[] | undefined {
    return this.#withheld.outdated;
  }

  syncStates(): Partial<Record<ResourceType, SyncState>> {
    const states: Partial<Record<ResourceType, SyncState>> = {};
    for (const subscription of Object.values(this.#subscriptions).filter(({ isOpen }) => isOpen)) {
      const { type, rejected, stale, inFlight } = subscription;
      const waiting = this.#round?.holdsBack(subscription) || (type === 'routes' && this.#isChangingLayout());
      states[type] =
        rejected.size > 0
          ? { state: 'rejected', rejected: Object.fromEntries(rejected) }
          : { state: stale.size > 0 || inFlight.size > 0 || waiting ? 'pending' : 'in sync' };
    }
    return states;
  }

  /** The version of each resource of this type that the gateway holds, by name. */
  held(type: ResourceType): ReadonlyMap<string, string> {
    return this.#subscriptions[type].held;
  }

  changed(type: ResourceType, name: string): void {
    const subscription = this.#subscriptions[type];
    if (!subscription.wants(name)) return;
    subscription.stale.add(name);
    if (type !== 'endpoints' && type !== 'secrets') this.#staleSince ??= performance.now();
  }

  protectionChanged(cluster: string): void {
    this.#withheld.protectionChanged(cluster);
    if (this.#withheld.hasFrozenRoutes) this.withhold([cluster], 'routes');
  }

  /** Empties these clusters on the gateway, until it has accepted all resources of the awaited type. */
  withhold(names: readonly string[], awaited: Awaited): void {
    this.#withheld.add(names, awaited);
    const { clusters } = this.#subscriptions;
    const due = [...new Set(names)].map(emptyCluster).filter((each) => clusters.has(each.name) && clusters.lacks(each));
    this.#send(clusters, { resources: due.flatMap((each) => clusters.take(each).resources), removed: [] });
  }

  receive(type: ResourceType, request: DeltaDiscoveryRequest): void {
    const subscription = this.#subscriptions[type];
    if (subscription.isOpen) {
      subscription.amend(request);
    } else {
      subscription.open(request);
      if (type === 'filters') this.#initialFilters = subscription.sentNames();
      if (type === 'clusters') this.#withheld.resume(subscription.held);
      if (type === 'endpoints') for (const name of this.#possiblyWarming()) subscription.resend(name);
    }
    this.#settle(subscription, request.responseNonce, request.errorDetail && withoutKeys(request.errorDetail.message));
    this.advance();
  }

  /**
   * After a reconnect, changed clusters go out before Envoy has said which endpoints it wants. And while any cluster
   * still warms from the stream before, Envoy does not ask for clusters at all.
   */
  #possiblyWarming(): Iterable<string> {
    return this.#subscriptions.clusters.isOpen
      ? this.#roundEndpoints.keys()
      : this.#options.resources.names('endpoints');
  }

  /** Has the gateway load a table that serves nobody. Resolves to Envoy's message if it refuses the table. */
  trial(table: Resource): Promise<string | undefined> {
    if (!this.#subscriptions.routes.wants(table.name)) return Promise.resolve(undefined);
    return this.#try('routes', { resources: [table], removed: [] });
  }

  /** Has the gateway load a listener that serves nobody, and drop it again. Resolves as `trial` does. */
  async trialListener(listener: Resource): Promise<string | undefined> {
    const nack = await this.#try('listeners', { resources: [listener], removed: [] });
    await this.#try('listeners', { resources: [], removed: [listener.name] });
    return nack;
  }

  #try(type: ResourceType, update: Update): Promise<string | undefined> {
    if (!this.#subscriptions[type].isOpen) return Promise.resolve(undefined);
    const nonce = String(++this.#nonce);
    this.#options.write(type, nonce, update);
    return new Promise((resolve) => this.#trials.set(nonce, resolve));
  }

  close(): void {
    this.#unusedClusters.stop();
    this.#subscriptions = byType((type) => new Subscription(type, this.#options.resources));
    for (const resolve of this.#trials.values()) resolve(undefined);
  }

  /** Sends whatever may be sent now. */
  advance(): void {
    while (this.#mayTakeStep()) {
      if (this.#round) this.#continueRound(this.#round);
      else this.#beginRound();
    }
    for (const type of ['endpoints', 'secrets'] as const) {
      if (!this.#awaitsAnswer(type)) this.#sendChanged(type);
    }
    const closingStep = startupStep(this.#options.resources, this.#subscriptions);
    if (closingStep) this.#send(...closingStep);
  }

  #mayTakeStep(): boolean {
    if (this.#options.resources.held || ROUND_TYPES.some((type) => this.#awaitsAnswer(type))) return false;
    return this.#round !== undefined || this.#needsRound();
  }

  #needsRound(): boolean {
    if (!this.#subscriptions.clusters.isOpen) return false;
    const subscriptions = ROUND_TYPES.map((type) => this.#subscriptions[type]);
    return this.#staleSince !== undefined || subscriptions.some((each) => each.stale.size > 0 || each.isOwedAnswer);
  }

  #awaitsAnswer(type: ResourceType): boolean {
    return this.#subscriptions[type].inFlight.size > 0;
  }

  #isChangingLayout(): boolean {
    return isChangingLayout(this.#options.resources, this.#subscriptions);
  }

  #refuses(...types: ResourceType[]): boolean {
    return types.some((type) => this.#subscriptions[type].rejected.size > 0);
  }

  #beginRound(): void {
    this.#sendClusters();
    this.#round = new Round(this.#options.resources, this.#subscriptions, this.#staleSince);
    this.#staleSince = undefined;
  }

  #continueRound(round: Round): void {
    const responses = round.next();
    if (responses) {
      // A filter may name secrets, so their changes go ahead of it.
      if (responses.some(([{ type }]) => type === 'filters')) this.#sendChanged('secrets');
      for (const response of responses) this.#send(...response);
      return;
    }
    const closingStep = layoutStep(this.#options.resources, this.#subscriptions);
    if (closingStep) this.#send(...closingStep);
    else this.#endRound(round);
  }

  #endRound(round: Round): void {
    this.#round = undefined;
    if (round.hasAllTypes) {
      const hasRoutes = !this.#refuses('routes') && !this.#isChangingLayout();
      // A gateway that refuses a table or a filter keeps the previous one, which may name the unused clusters.
      if (hasRoutes && !this.#refuses('filters')) this.#unusedClusters.begin();
      if (!this.#refuses('clusters', 'filters', 'listeners', 'routes')) this.#acceptedUpTo = round.began;
      if (hasRoutes) this.#release('routes', round);
      if (!this.#refuses('listeners')) this.#release('listeners', round);
    }
    this.#options.events.acknowledged(this, round);
  }

  #release(accepted: Awaited, { began }: Round): void {
    for (const name of this.#withheld.release(accepted, began)) this.changed('clusters', name);
  }

  /** The rest of the round may rely on a refused cluster or filter. The next round takes it anew, after the remedy. */
  #abandonRound(): void {
    this.#round?.abandon();
    this.#staleSince = this.#round?.since ?? this.#staleSince;
    this.#round = undefined;
  }

  /** Sends the new and the changed clusters. Those that are gone are removed later. */
  #sendClusters(): void {
    const { resources } = this.#options;
    const { clusters } = this.#subscriptions;
    for (const name of clusters.stale) this.#unusedClusters.cancel(name);
    const { resources: fresh, removed } = clusters.takeStale((name) =>
      this.#withheld.has(name) ? emptyCluster(name) : resources.get('clusters', name),
    );
    for (const name of removed) {
      this.#unusedClusters.add(name);
      // A refused cluster that is wanted again before its removal has to be sent again.
      if (clusters.rejected.has(name)) clusters.doubt(name);
    }
    if (fresh.length > 0) this.#roundEndpoints.clear();
    for (const { name } of fresh) this.#roundEndpoints.set(name, resources.get('endpoints', name));
    this.#send(clusters, { resources: fresh, removed: [] });
  }

  /** Endpoints and secrets are never removed. Envoy unsubscribes when it drops the cluster or listener that uses them. */
  #sendChanged(type: 'endpoints' | 'secrets'): void {
    const subscription = this.#subscriptions[type];
    // Only a closing step sends the startup secret.
    if (type === 'secrets') subscription.stale.delete(SECRETS.startup);
    const { resources } = subscription.takeStale((name) => this.#current(subscription, name));
    this.#send(subscription, { resources, removed: [] });
  }

  #current(subscription: Subscription, name: string): Resource | undefined {
    const resource = this.#options.resources.get(subscription.type, name);
    if (resource || subscription.type !== 'endpoints' || subscription.has(name)) return resource;
    // An unanswered request would leave the cluster warming, and that holds back all other clusters.
    return this.#roundEndpoints.get(name) ?? resourceOf(name, loadAssignment(name, []));
  }

  #send(subscription: Subscription, update: Update): void {
    if (update.resources.length === 0 && update.removed.length === 0 && !subscription.isOwedAnswer) return;
    const nonce = String(++this.#nonce);
    subscription.isOwedAnswer = false;
    subscription.inFlight.set(nonce, update);
    for (const name of update.removed) subscription.forget(name);
    // A changed cluster warms until its endpoints come again, and Envoy does not ask for them.
    if (subscription.type === 'clusters')
      for (const { name } of update.resources) this.#subscriptions.endpoints.resend(name);
    this.#options.write(subscription.type, nonce, update);
    this.#options.events.pushed(subscription.type, update);
  }

  /** Takes in an ACK, or a NACK if there is an `error`. */
  #settle(subscription: Subscription, nonce: string, error: string | undefined): void {
    this.#trials.get(nonce)?.(error);
    this.#trials.delete(nonce);
    const { resources, removed } = subscription.inFlight.get(nonce) ?? { resources: [], removed: [] };
    subscription.inFlight.delete(nonce);
    const [first, second] = resources;
    if (error === undefined) {
      const mended = resources.filter(({ name }) => subscription.rejected.delete(name));
      if (subscription.type === 'filters' && mended.length > 0) this.#retryListeners();
      for (const { name, version } of resources) if (subscription.wants(name)) subscription.held.set(name, version);
    } else if (second) {
      // A NACK names no resource, so halve the response until it can mean only one.
      const half = resources.length >> 1;
      this.#send(subscription, { resources: resources.slice(0, half), removed });
      this.#send(subscription, { resources: resources.slice(half), removed: [] });
    } else if (first) {
      subscription.rejected.set(first.name, error);
      if (subscription.type === 'clusters' || subscription.type === 'filters') this.#abandonRound();
      this.#options.events.rejected(this, subscription.type, first, error);
    }
  }

  /** While Envoy refuses a filter, it also refuses each new listener that names it. */
  #retryListeners(): void {
    const { listeners } = this.#subscriptions;
    for (const name of listeners.rejected.keys()) listeners.resend(name);
  }

  /** A cluster whose name is stale may be in use again, so the next round decides about it. */
  #removeClusters(names: readonly string[]): void {
    const { clusters } = this.#subscriptions;
    this.#send(clusters, { resources: [], removed: names.filter((name) => !clusters.stale.has(name)) });
  }
}
