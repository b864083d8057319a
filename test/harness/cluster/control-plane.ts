import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { run } from '../programs/run.ts';
import { waitFor } from '../wait.ts';
import { type Daemon, startDaemon, tailOf } from './daemon.ts';
import { type AddressPlans, hostAndPort } from './network.ts';

export const NODE_NAME = 'local';

const ETCD_URL = 'http://127.0.0.1:2379';

/** What the parts of one cluster share. */
export interface Site {
  readonly folder: string;
  readonly logFolder: string;
  readonly clusterDomain: string;
  readonly plans: AddressPlans;
}

/** The stock programs of Kubernetes, found on the PATH that isolation sets. */
export class ControlPlane {
  readonly kubeconfig: string;
  readonly #site: Site;
  readonly #daemons = new Map<string, Daemon>();
  readonly #signingKey: string;
  readonly #tokenFile: string;
  readonly #certificate: string;

  constructor(site: Site) {
    this.#site = site;
    this.kubeconfig = join(site.folder, 'kubeconfig');
    this.#signingKey = join(site.folder, 'service-accounts.key');
    this.#tokenFile = join(site.folder, 'tokens.csv');
    // The API server writes this file itself: its certificate, followed by the authority that signed it.
    this.#certificate = join(site.folder, 'apiserver.crt');
  }

  async start(): Promise<void> {
    await this.#writeCredentials();
    this.#launch('etcd', {
      'data-dir': join(this.#site.folder, 'etcd'),
      'listen-client-urls': ETCD_URL,
      'advertise-client-urls': ETCD_URL,
      'listen-peer-urls': 'http://127.0.0.1:2380',
    });
    await this.startApiServer();
  }

  async startApiServer(): Promise<void> {
    const { folder, plans, clusterDomain } = this.#site;
    const { logFile } = this.#launch('kube-apiserver', {
      'etcd-servers': ETCD_URL,
      'cert-dir': folder,
      'advertise-address': plans[0].node,
      'service-cluster-ip-range': plans.map((plan) => plan.serviceRange).join(),
      // No DNS knows the node's name.
      'kubelet-preferred-address-types': 'InternalIP',
      'authorization-mode': 'RBAC',
      'token-auth-file': this.#tokenFile,
      'service-account-issuer': `https://kubernetes.default.svc.${clusterDomain}`,
      'service-account-key-file': this.#signingKey,
      'service-account-signing-key-file': this.#signingKey,
    });
    const ready = () => this.kubectl(['get', '--raw', '/readyz']);
    await waitFor('the API server', ready, { intervalMs: 500 }).catch((error: Error) => {
      throw new Error(`${error.message}\n${tailOf(logFile)}`);
    });
  }

  async stopApiServer(): Promise<void> {
    await this.#daemons.get('kube-apiserver')?.kill();
  }

  /** Replaces a running one: the garbage collector would take up to 30 s to learn of new kinds. */
  async startControllerManager(): Promise<void> {
    await this.#daemons.get('kube-controller-manager')?.kill();
    this.#launch('kube-controller-manager', {
      kubeconfig: this.kubeconfig,
      // No kubelet renews the node's lease, so this controller would evict every pod.
      controllers: '*,-nodelifecycle',
      'leader-elect': false,
      'secure-port': 0,
      'root-ca-file': this.#certificate,
      'service-account-private-key-file': this.#signingKey,
      'flex-volume-plugin-dir': join(this.#site.folder, 'volume-plugins'),
      // An autoscaler raises a Deployment to its minimum only after one period, and every install waits for that.
      'horizontal-pod-autoscaler-sync-period': '3s',
      'kube-api-qps': 200,
      'kube-api-burst': 400,
    });
  }

  startProxy(): void {
    this.#launch('kube-proxy', {
      kubeconfig: this.kubeconfig,
      'hostname-override': NODE_NAME,
      'proxy-mode': 'nftables',
      'cluster-cidr': this.#site.plans.map((plan) => plan.podRange).join(),
      // Zero leaves alone the settings that belong to the whole machine.
      'conntrack-max-per-core': 0,
      'conntrack-tcp-timeout-established': 0,
      'conntrack-tcp-timeout-close-wait': 0,
      'oom-score-adj': 0,
    });
  }

  kubectl(args: readonly string[], stdin?: string): Promise<string> {
    const cache = join(this.#site.folder, 'kubectl-cache');
    return run(['kubectl', ...args], {
      stdin,
      env: { ...process.env, KUBECONFIG: this.kubeconfig, KUBECACHEDIR: cache },
    });
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#daemons.values()].map((daemon) => daemon.kill()));
  }

  #launch(program: string, flags: Record<string, string | number | boolean>): Daemon {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const daemon = startDaemon([program, ...args], join(this.#site.logFolder, `${program}.log`));
    this.#daemons.set(program, daemon);
    return daemon;
  }

  async #writeCredentials(): Promise<void> {
    const token = randomUUID();
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const server = `https://${hostAndPort(this.#site.plans[0].node, 6443)}`;
    await writeFile(this.#signingKey, privateKey.export({ type: 'sec1', format: 'pem' }));
    await writeFile(this.#tokenFile, `${token},admin,admin,system:masters\n`);
    await writeFile(
      this.kubeconfig,
      stringify({
        apiVersion: 'v1',
        kind: 'Config',
        clusters: [{ name: 'local', cluster: { server, 'certificate-authority': this.#certificate } }],
        users: [{ name: 'admin', user: { token } }],
        contexts: [{ name: 'local', context: { cluster: 'local', user: 'admin' } }],
        'current-context': 'local',
      }),
    );
  }
}
