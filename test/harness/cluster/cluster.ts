import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { pino } from 'pino';
import type { Manifest } from '../../../src/api/manifest.ts';
import { CONFIG_MAPS, DEFAULT_INSTALLATION, PUBLIC_SERVICE, pathOf, SETTINGS_NAME } from '../../../src/api/names.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { inRepository } from '../programs/repository.ts';
import { run } from '../programs/run.ts';
import { waitFor } from '../wait.ts';
import { ControlPlane, type Site } from './control-plane.ts';
import { resolverConfig } from './dns.ts';
import { currentIsolation } from './isolation.ts';
import { networkingManifests, type ServingSettings, servingManifests } from './knative.ts';
import { porticoManifests } from './manifests.ts';
import { ADDRESS_PLANS, createBridge, enableForwarding, type IpFamily, removeNetwork } from './network.ts';
import { LocalNode } from './node.ts';
import { builtInImages, type Images } from './pods/images.ts';
import type { Pod } from './pods/pod.ts';
import { awaitAdmission, awaitDeployments } from './rollout.ts';

const { systemNamespace, gatewayNamespace } = DEFAULT_INSTALLATION;

export interface ClusterOptions {
  readonly clusterDomain?: string;
  readonly ipFamily?: IpFamily;
  /** Only etcd and the API server: no controllers, no Services and no pods. */
  readonly light?: boolean;
  /** More images. Name them `dev.local/NAME` in a Knative Service, so that Serving asks no registry. */
  readonly images?: Images;
}

interface PorticoOptions {
  /** Keys for `config-portico`. */
  readonly settings?: Record<string, string>;
  /** Changes the shipped manifests before they are applied. */
  readonly edit?: (objects: Manifest[]) => Manifest[];
}

/** Starts a cluster in this process's namespace, which holds one at a time. */
export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const { clusterDomain = DEFAULT_INSTALLATION.clusterDomain, ipFamily = 'IPv4', light, images } = options;
  const isolation = currentIsolation();
  const folder = mkdtempSync(join(isolation.folder, 'cluster-'));
  const keptLogs = process.env.PORTICO_CLUSTER_LOGS;
  const logFolder = keptLogs ? resolve(keptLogs, basename(folder)) : join(folder, 'logs');
  const site = { folder, logFolder, clusterDomain, plans: ADDRESS_PLANS[ipFamily] };
  mkdirSync(logFolder, { recursive: true });

  await createBridge(site.plans);
  const controlPlane = new ControlPlane(site);
  await controlPlane.start();
  const client = await KubeClient.connect({ kubeconfig: controlPlane.kubeconfig });
  if (light) return new Cluster(site, controlPlane, client);

  await enableForwarding(site.plans);
  const log = pino(pino.destination({ dest: join(logFolder, 'node.log'), sync: true }));
  const node = new LocalNode({ client, log }, site, { ...builtInImages(isolation.programs), ...images });
  await node.start();
  await controlPlane.startControllerManager();
  controlPlane.startProxy();
  writeFileSync(join(folder, 'resolv.conf'), resolverConfig(site, 'default'));
  await run(['mount', '--bind', join(folder, 'resolv.conf'), '/etc/resolv.conf']);
  await waitFor('the controller manager', () => client.get('/api/v1/namespaces/default/serviceaccounts/default'));
  await waitFor('kube-proxy', async () => (await run(['nft', 'list', 'ruleset'])).includes(site.plans[0].apiService));
  return new Cluster(site, controlPlane, client, node);
}

export class Cluster {
  /** An administrator's client. */
  readonly client: KubeClient;
  readonly kubeconfig: string;
  readonly nodeAddress: string;
  readonly logFolder: string;
  readonly #controlPlane: ControlPlane;
  readonly #node: LocalNode | undefined;

  constructor(site: Site, controlPlane: ControlPlane, client: KubeClient, node?: LocalNode) {
    this.client = client;
    this.kubeconfig = controlPlane.kubeconfig;
    this.nodeAddress = site.plans[0].node;
    this.logFolder = site.logFolder;
    this.#controlPlane = controlPlane;
    this.#node = node;
  }

  kubectl(args: readonly string[], stdin?: string): Promise<string> {
    return this.#controlPlane.kubectl(args, stdin);
  }

  /** A server-side `kubectl apply`, of objects or of YAML text. */
  async apply(objects: readonly object[] | string): Promise<void> {
    const text =
      typeof objects === 'string' ? objects : JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
    await this.kubectl(['apply', '--server-side', '--force-conflicts', '--filename=-'], text);
  }

  /** Applies CRDs, then the rest, and waits for the Deployments unless the cluster is a light one. */
  async install(objects: readonly Manifest[]): Promise<void> {
    const definitions = objects.filter(({ kind }) => kind === 'CustomResourceDefinition');
    if (definitions.length > 0) {
      await this.apply(definitions);
      await waitFor('the CRDs', () => this.kubectl(['wait', '--for=condition=Established', 'crd', '--all']));
      if (this.#node) await this.#controlPlane.startControllerManager();
    }
    await this.apply(objects.filter((object) => !definitions.includes(object)));
    if (this.#node) await awaitDeployments(this.client, objects, this.#node);
  }

  installNetworking(): Promise<void> {
    return this.install(networkingManifests(currentIsolation().programs));
  }

  async installServing(settings: ServingSettings = {}): Promise<void> {
    const { programs } = currentIsolation();
    if (!programs.knativeFolder || !this.#node) throw new Error('Serving needs a full cluster and the Go build');
    await this.install(servingManifests(programs, settings));
    await awaitAdmission(this.client);
  }

  /** Applies `config/` and the settings, after `installNetworking` or `installServing`. */
  async installPortico({ settings, edit = (objects) => objects }: PorticoOptions = {}): Promise<void> {
    await this.install(edit(porticoManifests(inRepository('config'), settings)));
    if (this.#node) await this.gatewayAddress();
  }

  /** Changes keys of a ConfigMap in Serving's namespace; `null` removes one. */
  async configure(data: Record<string, string | null>, name = SETTINGS_NAME): Promise<void> {
    await this.client.patch(pathOf(CONFIG_MAPS, { namespace: systemNamespace, name }), { data });
  }

  /** A gateway Service's cluster IP, once kube-proxy leads it to a pod. */
  async gatewayAddress(name = PUBLIC_SERVICE, namespace = gatewayNamespace): Promise<string> {
    const routed = new RegExp(`chain endpoint-\\w+-${namespace}/${name}/`);
    await waitFor(`endpoints of ${namespace}/${name}`, async () => routed.test(await run(['nft', 'list', 'ruleset'])));
    return this.kubectl(['get', 'service', name, `--namespace=${namespace}`, '--output=jsonpath={.spec.clusterIP}']);
  }

  /** The pods whose names start with `prefix`, such as a Deployment's name. Terminating ones are included. */
  pods(namespace: string, prefix = ''): Pod[] {
    return (this.#node?.pods ?? []).filter(
      (pod) => pod.object.metadata?.namespace === namespace && pod.name.startsWith(prefix),
    );
  }

  stopApiServer(): Promise<void> {
    return this.#controlPlane.stopApiServer();
  }

  startApiServer(): Promise<void> {
    return this.#controlPlane.startApiServer();
  }

  async stop(): Promise<void> {
    this.client.close();
    await Promise.all([this.#node?.stop(), this.#controlPlane.stop()]);
    await removeNetwork();
  }
}
