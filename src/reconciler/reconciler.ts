import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { type GatewayConfig, Translator } from '../envoy/translator.ts';
import type { Manifest } from '../objects/manifest.ts';
import { type GatewayPorts, INTERNAL_SERVICE, type Installation } from '../objects/names.ts';
import { byText } from '../objects/order.ts';
import type { Identity } from '../pki/identity.ts';
import type { Gateway } from '../readiness/probe.ts';
import { Prober } from '../readiness/prober.ts';
import { Readiness } from '../readiness/readiness.ts';
import type { Changes } from '../routing/router.ts';
import type { Settings } from '../settings/settings.ts';
import { type Authenticator, XdsServer } from '../xds/server.ts';
import type { Api } from './api.ts';
import { FactStore } from './fact-store.ts';
import { gatewayConfig, operatorSecrets } from './gateway-config.ts';
import { Inputs, type Kind, type Pending } from './inputs.ts';
import { createMetrics, type Metrics } from './metrics.ts';
import { notices } from './notices.ts';
import { proofsOf } from './proofs.ts';
import { Rejections } from './rejections.ts';
import { SecretStore } from './secret-store.ts';
import { StatusKeeper } from './status-keeper.ts';
import { streamEvents } from './stream-events.ts';

export const DEFAULT_LINGER_MS = 30_000;
/** A table is rebuilt whole, so a removal waits a moment to share its rebuild with a creation that follows it. */
const REMOVAL_DELAY_MS = 100;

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
}

/**
 * Objects go in; xDS, probes and statuses come out. Give it every object but the Secrets, call `prepare`, give it the
 * Secrets, and call `start`: it then knows which of them to keep, without a request for each.
 */
export class Reconciler extends EventEmitter<{ pass: [Changes, Pending]; leading: [] }> {
  readonly inputs: Inputs;
  readonly translator: Translator;
  readonly xds: XdsServer;
  readonly metrics: Metrics;
  readonly #options: ReconcilerOptions;
  readonly #prober = new Prober();
  readonly #readiness: Readiness;
  readonly #statuses: StatusKeeper;
  /** What `prepare` computed, which `start` has yet to translate. */
  #prepared: Changes | undefined;
  #config: GatewayConfig | undefined;
  #identity: Identity | undefined;
  #gateways: readonly Gateway[] = [];
  #announced = new Set<string>();
  #running = false;
  #leading = false;
  #scheduled: NodeJS.Immediate | undefined;

  constructor(options: ReconcilerOptions) {
    super();
    const { api, authenticate, lingerMs, log } = options;
    this.#options = options;
    const secrets = new SecretStore({ fetch: (id) => api.fetchSecret(id), onChange: (id) => this.#secretChanged(id) });
    const facts = new FactStore(options.installation, options.local !== undefined, secrets);
    const inputs = new Inputs(facts, options.local?.adjust ?? ((settings) => settings));
    this.inputs = inputs;
    this.translator = new Translator({
      endpoints: inputs.endpoints,
      sections: () => inputs.router.sections(),
      keyPair: (id) => secrets.peek(id)?.pair,
    });
    this.metrics = createMetrics({
      inputs,
      queueDepths: () => ({ probes: this.#readiness.pending, status: this.#statuses.backlog }),
      connectedGateways: () => this.xds.gateways.length,
      leading: () => this.#leading,
    });
    const { resources } = this.translator;
    const events = streamEvents({
      metrics: this.metrics,
      rejections: new Rejections({ inputs, resources, log, onChange: () => this.#schedule() }),
      catchUp: () => this.flush(),
      onConfigured: (roundBegan) => this.#readiness.hastenStale(roundBegan),
    });
    this.xds = new XdsServer({ resources, authenticate, lingerMs, log, events });
    this.#readiness = new Readiness({
      probe: async (gateway, proof, last) => {
        const failure = await this.#prober.probe(gateway, proof, last);
        this.metrics.probes.inc({ result: failure?.kind ?? 'served' });
        return failure;
      },
      isBusy: (pod) => this.xds.gateways.some((gateway) => gateway.pod === pod && gateway.busy),
      onProgress: (id) => {
        inputs.pending.kingresses.add(id);
        this.#schedule();
      },
    });
    this.#statuses = new StatusKeeper({
      inputs,
      api,
      log,
      readiness: this.#readiness,
      catchUp: () => this.flush(),
      proofsOf: (verdict) => proofsOf(verdict, this.config, secrets),
      onReady: ({ seenAt }) => this.metrics.readySeconds.observe((performance.now() - seenAt) / 1000),
    });
  }

  get config(): GatewayConfig {
    return this.#config ?? this.#configure();
  }

  /** The ready gateway pods, whichever replica configures them. */
  get gateways(): readonly Gateway[] {
    return this.#gateways;
  }

  get leading(): boolean {
    return this.#leading;
  }

  /** Without a manifest, the object is gone. Throws on a shape that no API server would have accepted. */
  set(kind: Kind, id: string, manifest: Manifest | undefined): void {
    this.inputs.set(kind, id, manifest);
    this.#schedule();
  }

  setIdentity(identity: Identity): void {
    this.#identity = identity;
    this.inputs.pending.gateway = true;
    this.#schedule();
  }

  /** A Certificate that takes too long counts as failed, although no object has changed. */
  reviewCertificates(): void {
    this.inputs.pending.certificates = true;
    this.#schedule();
  }

  setLeading(leading: boolean): void {
    this.flush();
    this.#leading = leading;
    this.#statuses.setLeading(leading);
    this.#announce();
    if (leading) this.emit('leading');
  }

  prepare(): void {
    this.inputs.keeper.restore();
    this.inputs.applyConfiguration();
    this.#configure();
    this.#prepared = this.inputs.router.recompute();
  }

  start(): void {
    this.inputs.facts.secrets.endOfList();
    this.inputs.pending.gateway = true;
    this.#running = true;
    this.#pass();
  }

  /** Brings the table and the gateways up to date now, if a pass is due. */
  flush(): void {
    if (this.#scheduled) this.#pass();
  }

  stop(): void {
    this.setLeading(false);
    this.#running = false;
    this.#readiness.withdrawAll();
    this.#prober.retain([]);
    this.inputs.facts.secrets.clear();
    this.xds.close();
  }

  #secretChanged(id: string): void {
    const { router, facts, pending } = this.inputs;
    router.invalidate('Secret', id);
    pending.gateway ||= Object.values(operatorSecrets(facts)).includes(id);
    pending.secrets.add(id);
    this.#schedule();
  }

  /** Events that arrive together are handled together. */
  #schedule(): void {
    if (this.#running) this.#scheduled ??= setImmediate(() => this.#pass());
  }

  #configure(): GatewayConfig {
    const { facts, router } = this.inputs;
    const config = gatewayConfig(this.inputs, { ports: this.#options.ports, identity: this.#identity }, this.#config);
    if (Boolean(config.knativeTrust) !== facts.hasUpstreamTrust()) router.invalidate('Trust');
    facts.upstreamTrust = config.knativeTrust ?? '';
    const { identity, ports, settings } = config;
    if (identity)
      this.#prober.configure({ identity, port: ports.probe, proxyProtocol: settings['enable-proxy-protocol'] });
    this.#options.log.level = this.#options.log.level === 'silent' ? 'silent' : settings['log-level'];
    this.#config = config;
    return config;
  }

  #pass(): void {
    clearImmediate(this.#scheduled);
    this.#scheduled = undefined;
    if (!this.#running) return;
    const { inputs, translator } = this;
    const { router, facts } = inputs;
    const pending = inputs.takePending();
    const config = pending.gateway ? this.#configure() : undefined;
    const changes = router.recompute(this.#prepared);
    this.#prepared = undefined;

    translator.apply(changes, config);
    for (const service of pending.endpoints) translator.refreshEndpoints(service);
    for (const id of pending.secrets) translator.refreshSecret(id);

    const gatewayService = `${facts.installation.gatewayNamespace}/${INTERNAL_SERVICE}`;
    if (config || pending.endpoints.has(gatewayService)) this.#findGateways(gatewayService);
    for (const id of new Set([...changes.touched, ...pending.kingresses])) this.#statuses.review(id);
    const urgent = config || changes.tls.size + pending.endpoints.size + pending.secrets.size > 0;
    if (urgent || changes.sections.some(({ rules }) => rules.length > 0)) this.xds.push();
    else if (changes.sections.length > 0) setTimeout(() => this.xds.push(), REMOVAL_DELAY_MS).unref();
    if (this.#readiness.pending > 0) {
      for (const service of pending.endpoints) for (const id of router.usersOf(service)) this.#readiness.hasten(id);
    }
    this.#releaseSecrets(config ? facts.secrets.entries().map(([id]) => id) : changes.releasedSecrets);
    if (config || pending.certificates || pending.secrets.size > 0) this.#announce();
    this.emit('pass', changes, pending);
  }

  #findGateways(service: string): void {
    const pods = this.inputs.endpoints.readyPods(service, this.config.preferIpv6);
    const gateways = pods.map(({ address, pod }) => ({ address, pod: pod ?? address })).sort(byText(({ pod }) => pod));
    if (JSON.stringify(gateways) === JSON.stringify(this.#gateways)) return;
    this.#gateways = gateways;
    this.#prober.retain(gateways);
    this.#readiness.setGateways(gateways);
  }

  #releaseSecrets(candidates: readonly string[]): void {
    const { router, facts } = this.inputs;
    const kept = [...Object.values(operatorSecrets(facts)), ...Object.values(this.config.defaultSecrets)];
    for (const id of candidates) if (!router.isRead('Secret', id) && !kept.includes(id)) facts.secrets.release(id);
  }

  /** Raises each notice once, when it appears. */
  #announce(): void {
    const present = this.#leading ? notices(this.inputs) : [];
    for (const { subject, reason, message } of present) {
      if (!this.#announced.has(message)) this.#options.api.event(subject, 'Warning', reason, message);
    }
    this.#announced = new Set(present.map(({ message }) => message));
  }
}
