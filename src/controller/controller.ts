import { createServer as createHttpsServer } from 'node:https';
import type { Server } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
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
import { scaleSignIn } from '../features/authentication/sign-in/provisioning.ts';
import type { KubeClient } from '../kube/client.ts';
import { Election } from '../kube/lease.ts';
import { gatewayAuthenticator } from '../kube/token-review.ts';
import { Reconciler } from '../reconciler/reconciler.ts';
import { requestCertificates } from './certificate-requests.ts';
import { registerFleetMetrics } from './fleet-metrics.ts';
import { askReplicas, Handover, type HandoverState, PROGRESS_PATH } from './handover.ts';
import { IdentityKeeper } from './identity-keeper.ts';
import { kubeApi } from './kube-api.ts';
import { createMissingSettings } from './missing-settings.ts';
import { healthServer, listen } from './pod.ts';
import { publishUrls } from './url-publisher.ts';
import { Watches } from './watches.ts';
import { admit } from './webhook.ts';

const TOKEN_AUDIENCE = 'net-portico';

/** The Service leads to a stopping pod for a moment more. A webhook's call that failed there would flip a Route's URL. */
const ENDPOINT_REMOVAL_MS = 5000;

/** What the parts of the controller share. */
export interface Context {
  readonly client: KubeClient;
  readonly reconciler: Reconciler;
  readonly watches: Watches;
  readonly log: Logger;
}

interface ControllerOptions {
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
  readonly #options: ControllerOptions;
  readonly #context: Context;
  readonly #election: Election;
  readonly #handover: Handover;
  readonly #servers: Server[] = [];
  #ready = false;

  constructor(options: ControllerOptions) {
    const { client, installation, log, lingerMs } = options;
    const { systemNamespace, gatewayNamespace } = installation;
    const account = { namespace: gatewayNamespace, serviceAccount: GATEWAY_NAME, audience: TOKEN_AUDIENCE };
    const reconciler = new Reconciler({
      api: kubeApi(client, log, (id) => watches.rememberSecret(id)),
      authenticate: gatewayAuthenticator(client, account),
      ports: GATEWAY_PORTS,
      installation,
      lingerMs,
      log,
    });
    const watches: Watches = new Watches(client, reconciler, log);
    this.#options = options;
    this.#context = { client, reconciler, watches, log };
    this.#election = new Election({
      client,
      log,
      namespace: systemNamespace,
      name: CONTROLLER_NAME,
      identity: options.replica,
      onChange: () => reconciler.followElection(this.#election),
    });
    this.#handover = new Handover({
      replica: options.replica,
      watches: () => watches.states,
      reachesApiServer: () => this.#election.reachesApiServer,
      askReplicas: () => askReplicas(reconciler),
      onChange: (state) => this.#enter(state),
      now: () => performance.now(),
    });
    registerFleetMetrics(this.#context, () => this.#successor !== undefined);
  }

  /**
   * Resolves once this replica serves. Until its caches are full, the xDS and webhook ports are closed. If the cluster
   * turns out to be large meanwhile, `onLargeCluster` is called.
   */
  async start({ onLargeCluster }: { onLargeCluster(): void }): Promise<void> {
    const { reconciler, watches } = this.#context;
    const { ports, log, replica } = this.#options;
    const health = healthServer(reconciler.metrics.registry, () => this.#whyNotReady());
    await this.#listen(health, ports.metrics, '--metrics-port');
    const debug = debugServer({
      reconciler,
      replica,
      log,
      isReady: () => this.#ready,
      health: () => ({ watches: watches.states, handedOverTo: this.#successor }),
    });
    await this.#listen(debug, ports.debug, '--debug-port', '127.0.0.1');

    const xds = createTlsServer({ ALPNProtocols: ['h2'], noDelay: true }, (socket) => {
      // The Service leads here until the kubelet has reported this pod as not ready, which it may be unable to do.
      if (this.#successor) socket.destroy();
      else reconciler.xds.accept(socket);
    });
    const webhook = createHttpsServer((request, response) => {
      // The API server would otherwise keep its connection to a stopping replica.
      if (!this.#ready) response.setHeader('connection', 'close');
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

    await Promise.all([watches.fillCaches(onLargeCluster), identities.start(), this.#election.observe()]);
    reconciler.start();
    createMissingSettings(this.#context);
    requestCertificates(this.#context);
    publishUrls(this.#context);
    scaleSignIn(this.#context);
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
    const wasReady = this.#ready;
    this.#ready = false;
    this.#handover.stop();
    if (wasReady) await sleep(ENDPOINT_REMOVAL_MS);
    for (const server of this.#servers) server.close();
    this.#context.watches.stop();
    this.#context.reconciler.stop();
    await this.#election.stop();
    this.#options.client.close();
  }

  /** The replica to which this one has handed its gateways, if it has. */
  get #successor(): string | undefined {
    const { state } = this.#handover;
    return state.name === 'handed over' ? state.to : undefined;
  }

  #whyNotReady(): string | undefined {
    if (!this.#ready) return 'waiting for the caches and the certificates';
    return this.#successor && `a watch keeps failing, and ${this.#successor} knows more of the cluster`;
  }

  #enter(state: HandoverState): void {
    const { log } = this.#options;
    const { xds } = this.#context.reconciler;
    const hadHandedOver = this.#election.abstains;
    xds.servesOnlyEmptyGateways = state.name !== 'serving';
    // Statuses are written from the table too, so the Lease goes where the gateways go.
    this.#election.abstains = state.name === 'handed over';
    if (state.name === 'handed over') {
      log.warn({ to: state.to }, 'fallen behind another replica; handing the gateways over');
      xds.disconnect();
    } else if (hadHandedOver) {
      log.info('open to gateways again');
    }
  }

  async #listen(server: Server, port: number, flag: string, host?: string): Promise<void> {
    this.#servers.push(server);
    await listen(server, { port, flag, host });
  }
}
