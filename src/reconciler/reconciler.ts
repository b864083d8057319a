import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import type { Manifest } from '../api/manifest.ts';
import type { GatewayPorts, Installation } from '../api/names.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import { lengthOf } from '../envoy/wire.ts';
import { ProviderWatch } from '../features/authentication/providers/watch.ts';
import { provisioningJobs } from '../features/authentication/sign-in/provisioning.ts';
import { Inputs } from '../inputs/inputs.ts';
import { Reader, Topic } from '../model/collection.ts';
import type { Identity } from '../pki/identity.ts';
import { NackHandler } from '../recovery/nacks.ts';
import { RejectionRecord } from '../recovery/rejection-record.ts';
import { savingCertificates } from '../recovery/saved-certificates.ts';
import { SecretStore } from '../recovery/secret-store.ts';
import { SettingsKeeper, savingSettings } from '../recovery/settings-keeper.ts';
import type { Settings } from '../settings/settings.ts';
import { AcmeSource } from '../sources/acme.ts';
import { DispatcherSource } from '../sources/dispatcher/source.ts';
import { KIngressSource } from '../sources/kingress/source.ts';
import { dispatcherReporter } from '../status/dispatcher.ts';
import { type Api, Job, type JobOptions, Leadership } from '../status/job.ts';
import { kingressReporter } from '../status/kingress.ts';
import { watchForLostPolicies } from '../status/lost-policies.ts';
import { Bypasses } from '../status/other-classes.ts';
import { PolicyRegistry, policyReporter } from '../status/policy.ts';
import type { Gateway } from '../status/probe.ts';
import { StatusUpdater } from '../status/updater.ts';
import { type Changes, noChanges, Table } from '../table/table.ts';
import { Translator } from '../translator/translator.ts';
import type { StreamEvents } from '../xds/gateway-stream.ts';
import { type Authenticator, XdsServer } from '../xds/server.ts';
import { GatewayProbes } from './gateway-probes.ts';
import { createMetrics, type Metrics } from './metrics.ts';
import { announcingNotices } from './notices.ts';
import { PassRunner } from './pass-runner.ts';
import { gatewayConfig, Publisher } from './publisher.ts';
import type { View } from './view.ts';
import { type PendingUpdate, watchedKind } from './watched-kinds.ts';

export const DEFAULT_LINGER_MS = 30_000;
/** A deadline that is far off must not overflow the timer. */
const MAX_SLEEP_MS = 3_600_000;

export interface ReconcilerOptions {
  readonly api: Api;
  readonly installation: Installation;
  readonly ports: GatewayPorts;
  readonly authenticate: Authenticator;
  readonly log: Logger;
  /** How long a gateway keeps a cluster that no route names any more. */
  readonly lingerMs: number;
  /** For `dev`: backends on loopback are allowed, and the settings are fitted to one machine. */
  readonly local?: { adjust(settings: Settings): Settings };
  readonly now?: (() => number) | undefined;
}

/**
 * Objects go in, and xDS, probes and statuses come out. To start it, give it every object but the Secrets, call
 * `prepare`, give it the Secrets, and call `start`. It then knows which Secrets to keep, without a request for each.
 */
export class Reconciler extends EventEmitter<{ pass: [Changes] }> implements View {
  readonly inputs: Inputs;
  readonly kingresses: KIngressSource;
  readonly dispatchers: DispatcherSource;
  readonly bypasses: Bypasses;
  readonly policies: PolicyRegistry;
  readonly settings: SettingsKeeper;
  readonly secrets: SecretStore;
  readonly providers: ProviderWatch;
  readonly table: Table;
  readonly translator: Translator;
  readonly xds: XdsServer;
  readonly metrics: Metrics;
  readonly #options: ReconcilerOptions;
  readonly #leadership = new Leadership();
  readonly #passes = new PassRunner(() => this.#pass());
  readonly #rejectionRecord: RejectionRecord;
  readonly #nackHandler: NackHandler;
  readonly #publisher: Publisher;
  readonly #probes: GatewayProbes;
  readonly #statuses: StatusUpdater;
  readonly #jobs: Job[] = [];
  readonly #configReader = new Reader();
  readonly #configTopic = new Topic();
  /** The objects that have arrived since the last pass began. */
  readonly #pending: PendingUpdate[] = [];
  /** What has changed in the table and has not been published yet. */
  #changes = noChanges();
  #config: GatewayConfig | undefined;
  #identity: Identity | undefined;
  #alarm: NodeJS.Timeout | undefined;

  constructor(options: ReconcilerOptions) {
    super();
    const { api, authenticate, lingerMs, log, local } = options;
    const inputs = new Inputs(options.installation, local !== undefined);
    const config = () => this.config;
    this.#options = options;
    this.inputs = inputs;
    inputs.clock.onNextDeadline = () => this.#setAlarm();
    this.settings = new SettingsKeeper(inputs, local?.adjust ?? ((settings) => settings));
    this.secrets = new SecretStore({ inputs, api, log, enqueue: (update) => this.#enqueue(update) });
    this.providers = new ProviderWatch(this, api);
    this.#rejectionRecord = new RejectionRecord(inputs);
    this.kingresses = new KIngressSource(inputs);
    const { routes } = this.kingresses;
    this.dispatchers = new DispatcherSource(inputs, routes);
    this.bypasses = new Bypasses(this.kingresses);
    this.policies = new PolicyRegistry(inputs, this.bypasses);
    watchForLostPolicies(inputs, this.kingresses, (subject, message) => {
      if (this.leading) api.event(subject, 'Warning', 'PolicyRemoved', message);
    });
    this.table = new Table(inputs, [this.kingresses, this.dispatchers, new AcmeSource(inputs)]);
    this.translator = new Translator({
      endpoints: inputs.endpoints,
      sections: () => this.table.sections(),
      keyPair: (id) => inputs.secrets.peek(id)?.pair,
    });

    this.metrics = createMetrics(this, () => ({
      probes: this.#probes.readiness.pending,
      status: this.#statuses.backlog,
    }));
    this.#nackHandler = new NackHandler({
      log,
      view: () => this.view(),
      record: (...rejection) => this.#enqueue(() => this.#rejectionRecord.hear(...rejection)),
      holdBack: () => this.#publisher.holdBack(),
    });
    const events = this.#streamEvents();
    this.xds = new XdsServer({ resources: this.translator.resources, authenticate, lingerMs, log, events });
    this.#publisher = new Publisher(inputs, this.translator, this.xds);

    this.#probes = new GatewayProbes({
      inputs,
      config,
      metrics: this.metrics,
      isBusy: (pod) => this.xds.gateways.some((gateway) => gateway.pod === pod && gateway.busy),
      onProgress: (id) => this.#enqueue(() => this.#statuses.invalidate(id)),
    });
    const context = { table: this.table, inputs, api, config };
    const reporters = [
      kingressReporter(this.kingresses, context, ({ seenAt }) => {
        this.metrics.readySeconds.observe((performance.now() - seenAt) / 1000);
      }),
      dispatcherReporter(this.dispatchers, routes, context),
      policyReporter(this.policies, context),
    ];
    const { readiness } = this.#probes;
    const { endpoints } = inputs;
    this.#statuses = new StatusUpdater({ reporters, readiness, endpoints, log, leadership: this.#leadership });
  }

  get config(): GatewayConfig {
    this.#configTopic.read();
    if (!this.#config) throw new Error('the reconciler has not been prepared');
    return this.#config;
  }

  get gateways(): readonly Gateway[] {
    return this.#probes.gateways;
  }

  get leading(): boolean {
    return this.#leadership.leading;
  }

  /** How many writes to the cluster are due. */
  get backlog(): number {
    return this.#statuses.backlog + this.#jobs.filter(({ due }) => due).length;
  }

  /** Resolves once everything that has arrived so far is in the table. */
  async view(): Promise<View> {
    await this.#passes.finished();
    return this;
  }

  /** Without a manifest, the object is gone. It throws on a shape that no API server would have accepted. */
  set(kind: Pick<Manifest, 'apiVersion' | 'kind'>, id: string, manifest: Manifest | undefined): void {
    const watched = watchedKind(kind);
    if (watched?.systemNamespaceOnly && !id.startsWith(`${this.inputs.installation.systemNamespace}/`)) return;
    const update = watched?.take(id, manifest, this);
    if (update) this.#enqueue(update);
  }

  setIdentity(identity: Identity): void {
    this.#enqueue(() => {
      this.#identity = identity;
      this.#configReader.invalidate();
    });
  }

  /** Called whenever the outcome of the election has changed. */
  followElection(election: { readonly leading: boolean }): void {
    this.#leadership.follow(election);
    this.#passes.request();
  }

  /** Starts a job that keeps something in the cluster in step with the table. */
  startJob(options: JobOptions): Job {
    const job = new Job(options, () => this.view(), this.#options.log);
    this.#jobs.push(job);
    return job;
  }

  /**
   * Plans and encodes the objects that have arrived so far, which leaves less to do once the others have. It may be
   * called any number of times before `prepare`. Nothing is served yet, so the steps of both run without a pause.
   */
  draft(): void {
    Array.from(this.#plan());
    Array.from(this.#publish());
  }

  prepare(): void {
    Array.from(this.#plan());
    this.table.endDraft();
    this.secrets.followDemand();
  }

  start(): void {
    const { api } = this.#options;
    this.secrets.endOfList();
    this.#passes.start();
    const jobs = [savingSettings(this, api), savingCertificates(this, api), announcingNotices(this, api)];
    for (const job of [...jobs, this.#rejectionRecord.saving(api)]) this.startJob(job);
    for (const job of [...provisioningJobs(this, api), ...this.providers.jobs()]) this.startJob(job);
  }

  /** Brings the table up to date without a pause, also with the clock. It is for tests and for offline commands. */
  flush(): void {
    if (this.#now() >= this.inputs.clock.nextDeadline) this.#passes.request();
    this.#passes.flush();
  }

  stop(): void {
    this.#leadership.follow({ leading: false });
    this.inputs.clock.onNextDeadline = undefined;
    clearTimeout(this.#alarm);
    for (const part of [this.#passes, this.#statuses, this.#probes, this.#nackHandler, this.secrets, ...this.#jobs]) {
      part.stop();
    }
    this.providers.stop();
    this.xds.close();
  }

  /** What follows from a push, an ACK and a NACK. */
  #streamEvents(): StreamEvents {
    const { metrics } = this;
    return {
      pushed: (type, { resources }) => {
        metrics.pushes.inc({ type });
        metrics.pushedBytes.inc({ type }, lengthOf(resources.flatMap(({ pieces }) => pieces)));
      },
      acknowledged: ({ acceptedUpTo }, { since, began }) => {
        metrics.ackSeconds.observe((performance.now() - since) / 1000);
        this.settings.confirm(acceptedUpTo);
        this.#probes.readiness.hastenStale(began);
      },
      rejected: (gateway, type, resource, message) => {
        metrics.nacks.inc({ type });
        this.#nackHandler.handle({ gateway, type, resource, message });
      },
    };
  }

  #now(): number {
    return (this.#options.now ?? Date.now)();
  }

  /** Has a pass run at the next deadline that something has asked the clock about. */
  #setAlarm(): void {
    const ring = () => {
      if (this.#now() >= this.inputs.clock.nextDeadline) this.#passes.request();
      else this.#setAlarm();
    };
    clearTimeout(this.#alarm);
    this.#alarm = setTimeout(ring, Math.min(this.inputs.clock.nextDeadline - this.#now(), MAX_SLEEP_MS)).unref();
  }

  #enqueue(update: PendingUpdate): void {
    this.#pending.push(update);
    this.#passes.request();
  }

  /** One pass: from the objects that have arrived, to the table, to the gateways, and back to the statuses. */
  *#pass(): Generator<void> {
    yield* this.#plan();
    const changes = yield* this.#publish();
    this.#probes.update();
    yield* this.#statuses.update();
    if (this.#statuses.isTakingOver) this.#passes.request();
    this.secrets.followDemand();
    this.emit('pass', changes);
  }

  /** Returns the changes that it has published. */
  *#publish(): Generator<void, Changes> {
    const changes = this.#changes;
    this.#changes = noChanges();
    this.settings.notePublication();
    yield* this.#publisher.publish(changes, this.config);
    this.policies.follow(changes.touched, this.table);
    yield* this.bypasses.update(this.table.rulesOf, this.inputs);
    return changes;
  }

  *#plan(): Generator<void> {
    const { inputs } = this;
    const { log, ports } = this.#options;
    inputs.clock.advance(this.#now());
    for (const update of this.#pending.splice(0)) {
      update();
      // Any version of the settings may turn out to be the last good one, so none is skipped. The first pass is an
      // exception, because its objects come from lists, in no order.
      if (this.#config) this.settings.update();
      yield;
    }
    this.#rejectionRecord.update();
    this.settings.update();
    if (log.level !== 'silent' && log.level !== inputs.settings['log-level']) log.level = inputs.settings['log-level'];
    this.kingresses.followSettings();
    yield* this.secrets.update();
    if (this.#configReader.stale) {
      this.#config = this.#configReader.run(() =>
        gatewayConfig(inputs, { ports, identity: this.#identity }, this.#config),
      );
      this.#configTopic.changed();
    }
    yield* this.table.update(this.#changes);
  }
}
