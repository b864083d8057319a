import { createServer as createHttpsServer } from 'node:https';
import type { Server } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import type { Logger } from 'pino';
import {
  CONTROLLER_NAME,
  type CONTROLLER_PORTS,
  GATEWAY_NAME,
  GATEWAY_PORTS,
  type Installation,
} from '../api/names.ts';
import { debugServer } from '../diagnostics/server.ts';
import type { KubeClient } from '../kube/client.ts';
import { EventRecorder } from '../kube/events.ts';
import { Election } from '../kube/lease.ts';
import { Reflector, type ReflectorOptions, type WatchState } from '../kube/reflector.ts';
import { gatewayAuthenticator } from '../kube/token-review.ts';
import { Reconciler } from '../reconciler/reconciler.ts';
import { requestCertificates } from './certificate-requests.ts';
import { listAllButSecrets, listSecrets } from './first-lists.ts';
import { askReplicas, Handover, PROGRESS_PATH, type Stance } from './handover.ts';
import { healthServer, registerFleetMetrics } from './health.ts';
import { IdentityKeeper } from './identity-keeper.ts';
import { kubeApi } from './kube-api.ts';
import { listen } from './listen.ts';
import { createMissingSettings } from './missing-settings.ts';
import { publishUrls } from './url-publisher.ts';
import { admit } from './webhook.ts';

const TOKEN_AUDIENCE = 'net-portico';

export interface ControllerOptions {
  readonly client: KubeClient;
  readonly installation: Installation;
  /** This replica's name in the Lease. */
  readonly replica: string;
  readonly ports: typeof CONTROLLER_PORTS;
  readonly lingerMs: number;
  readonly log: Logger;
}

/** The reconciler, on an API server. */
export class Controller {
  readonly reconciler: Reconciler;
  readonly #options: ControllerOptions;
  readonly #context: Context;
  readonly #election: Election;
  readonly #handover: Handover;
  readonly #reflectors: Reflector[] = [];
  readonly #servers: Server[] = [];
  #secretWatch: Reflector | undefined;
  #ready = false;

  constructor(options: ControllerOptions) {
    const { client, installation, log, lingerMs } = options;
    const account = {
      namespace: installation.gatewayNamespace,
      serviceAccount: GATEWAY_NAME,
      audience: TOKEN_AUDIENCE,
    };
    const events = new EventRecorder({ client, component: CONTROLLER_NAME, log });
    const reconciler = new Reconciler({
      api: kubeApi({ client, events, log, onSecretFound: (id) => this.#secretWatch?.remember(id) }),
      authenticate: gatewayAuthenticator(client, account),
      ports: GATEWAY_PORTS,
      installation,
      lingerMs,
      log,
    });
    this.#options = options;
    this.reconciler = reconciler;
    this.#election = new Election({
      client,
      log,
      namespace: installation.systemNamespace,
      name: CONTROLLER_NAME,
      identity: options.replica,
      onChange: () => reconciler.followElection(this.#election),
    });
    this.#handover = new Handover({
      replica: options.replica,
      watches: () => this.#watches(),
      reachesApiServer: () => this.#election.reachesApiServer,
      askReplicas: () =>
        askReplicas({
          endpoints: reconciler.inputs.endpoints,
          systemNamespace: installation.systemNamespace,
          trust: reconciler.config.identity?.trust ?? '',
        }),
      onChange: (stance) => this.#take(stance),
      now: () => performance.now(),
    });
    registerFleetMetrics(reconciler, {
      watches: () => this.#watches(),
      hasHandedOver: () => this.#successor !== undefined,
    });
    this.#context = {
      client,
      reconciler,
      log,
      watch: (watched) => {
        const onRestart: typeof watched.onRestart = (reason) => {
          reconciler.metrics.watchRestarts.inc({ kind: watched.resource.kind, reason });
          watched.onRestart?.(reason);
        };
        const reflector = new Reflector({ ...watched, client, log, onRestart });
        this.#reflectors.push(reflector);
        return reflector.start();
      },
    };
  }

  /**
   * Resolves once this replica serves. Until its caches are full, the xDS and webhook ports are closed. If the cluster
   * turns out to be large meanwhile, `onLargeCluster` is called.
   */
  async start({ onLargeCluster }: { onLargeCluster(): void }): Promise<void> {
    const { reconciler } = this;
    const { ports, log, replica } = this.#options;
    await this.#listen(
      healthServer(reconciler.metrics.registry, () => this.#whyNotReady()),
      ports.metrics,
      '--metrics-port',
    );
    const debug = debugServer({
      reconciler,
      replica,
      log,
      isReady: () => this.#ready,
      health: () => ({ watches: this.#watches(), handedOverTo: this.#successor }),
    });
    await this.#listen(debug, ports.debug, '--debug-port', '127.0.0.1');

    const xds = createTlsServer({ ALPNProtocols: ['h2'], noDelay: true }, (socket) => {
      // The Service leads here until the kubelet has reported this pod as not ready, which it may be unable to do.
      if (this.#successor) socket.destroy();
      else reconciler.xds.accept(socket);
    });
    const webhook = createHttpsServer((request, response) => {
      if (request.url === PROGRESS_PATH) response.end(JSON.stringify(this.#handover.progress));
      else void admit(request, response, reconciler);
    });
    webhook.keepAliveTimeout = 120_000;
    let identified = () => {};
    const hasIdentity = new Promise<void>((resolve) => {
      identified = resolve;
    });
    const identities = new IdentityKeeper(this.#context, (identity) => {
      const { chain, key } = identity.controller;
      for (const server of [xds, webhook]) server.setSecureContext({ cert: chain, key: key.reveal() });
      reconciler.setIdentity(identity);
      identified();
    });

    await Promise.all([this.#fillCaches(onLargeCluster), identities.start(), this.#election.observe()]);
    reconciler.start();
    createMissingSettings(this.#context);
    requestCertificates(this.#context);
    publishUrls(this.#context);
    this.#election.start();

    await hasIdentity;
    await reconciler.view();
    await this.#listen(xds, ports.xds, '--xds-port');
    await this.#listen(webhook, ports.webhook, '--webhook-port');
    this.#ready = true;
    void this.#handover.run();
    log.info({ kingresses: reconciler.kingresses.owners.all().size }, 'serving');
  }

  async stop(): Promise<void> {
    this.#ready = false;
    this.#handover.stop();
    for (const server of this.#servers) server.close();
    for (const reflector of this.#reflectors) reflector.stop();
    this.reconciler.stop();
    await this.#election.stop();
    this.#options.client.close();
  }

  /** The replica to which this one has handed its gateways, if it has. */
  get #successor(): string | undefined {
    const { stance } = this.#handover;
    return stance.name === 'handed over' ? stance.to : undefined;
  }

  #watches(): WatchState[] {
    return this.#reflectors.map(({ state }) => state);
  }

  #whyNotReady(): string | undefined {
    if (!this.#ready) return 'waiting for the caches and the certificates';
    return this.#successor && `a watch keeps failing, and ${this.#successor} knows more of the cluster`;
  }

  #take(stance: Stance): void {
    const { log } = this.#options;
    const { xds } = this.reconciler;
    const hadHandedOver = this.#election.abstains;
    xds.servesOnlyEmptyGateways = stance.name !== 'serving';
    // Statuses are written from the table too, so the Lease goes where the gateways go.
    this.#election.abstains = stance.name === 'handed over';
    if (stance.name === 'handed over') {
      log.warn({ to: stance.to }, 'fallen behind another replica; handing the gateways over');
      xds.disconnect();
    } else if (hadHandedOver) {
      log.info('open to gateways again');
    }
  }

  async #listen(server: Server, port: number, flag: string, host?: string): Promise<void> {
    this.#servers.push(server);
    await listen(server, { port, flag, host });
  }

  async #fillCaches(onLargeCluster: () => void): Promise<void> {
    await listAllButSecrets(this.#context, onLargeCluster);
    this.reconciler.prepare();
    const listed = listSecrets(this.#context);
    this.#secretWatch = this.#reflectors.at(-1);
    await listed;
  }
}

/** What the parts of the controller share. */
export interface Context {
  readonly client: KubeClient;
  readonly reconciler: Reconciler;
  readonly log: Logger;
  /** Resolves once the first list is complete. */
  watch(options: Omit<ReflectorOptions, 'client' | 'log'>): Promise<void>;
}
