// The local cluster's control plane, network and DNS, with a real kubelet in place of the pod runner. The cluster has no
// `stop`: it ends with its PID namespace.
import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { V1Deployment, V1EndpointSlice, V1Service } from '@kubernetes/client-node';
import { pino } from 'pino';
import { DEFAULT_INSTALLATION, ENDPOINT_SLICES, SERVICES } from '../../../src/api/names.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { Cluster } from '../cluster/cluster.ts';
import { ControlPlane, NODE_NAME, type Site } from '../cluster/control-plane.ts';
import { serveDns } from '../cluster/dns.ts';
import { currentIsolation } from '../cluster/isolation.ts';
import { servingManifests } from '../cluster/knative.ts';
import { provideLoadBalancers } from '../cluster/load-balancer.ts';
import { type Connection, Mirror } from '../cluster/mirror.ts';
import { ADDRESS_PLANS, createBridge, enableForwarding } from '../cluster/network.ts';
import { imageName } from '../cluster/pods/images.ts';
import { awaitAdmission } from '../cluster/rollout.ts';
import { waitFor } from '../wait.ts';
import { archivesSchema, IMAGES } from './images.ts';
import { shieldMachine, startContainerd, startKubelet } from './kubelet.ts';

/** Starts the cluster, with Knative Serving. */
export async function startRealCluster(): Promise<Cluster> {
  const { PORTICO_ARCHIVES, PORTICO_CLUSTER_LOGS } = process.env;
  if (!PORTICO_ARCHIVES) throw new Error('A real node needs images and cgroups of its own. Use: npm run test:image');
  const { folder } = currentIsolation();
  const logFolder = resolve(PORTICO_CLUSTER_LOGS ?? folder, 'real-node');
  const site = { folder, logFolder, clusterDomain: DEFAULT_INSTALLATION.clusterDomain, plans: ADDRESS_PLANS.IPv4 };
  await mkdir(logFolder, { recursive: true });
  await shieldMachine(site);
  await createBridge(site.plans);
  await enableForwarding(site.plans);

  const controlPlane = new ControlPlane(site);
  await Promise.all([controlPlane.start(), startContainerd(site, archivesSchema.parse(JSON.parse(PORTICO_ARCHIVES)))]);
  const client = await KubeClient.connect({ kubeconfig: controlPlane.kubeconfig });
  const cluster = new Cluster(site, controlPlane, client);
  await startKubelet(site, controlPlane.kubeconfig);
  await serveServices({ client, log: pino(pino.destination(join(logFolder, 'node.log'))) }, site);
  controlPlane.startProxy();

  await cluster.install(servingFromOneImage());
  // The garbage collector is slow to learn of kinds that are defined after it has started.
  await controlPlane.startControllerManager();
  await waitFor('the node', () => cluster.kubectl(['wait', '--for=condition=Ready', `node/${NODE_NAME}`]));
  // The controller that would remove this taint is turned off.
  await client.patch(`/api/v1/nodes/${NODE_NAME}`, { spec: { taints: null } });
  await awaitAdmission(client);
  return cluster;
}

async function serveServices(connection: Connection, site: Site): Promise<void> {
  const services = new Mirror<V1Service>(connection, SERVICES);
  const slices = new Mirror<V1EndpointSlice>(connection, ENDPOINT_SLICES, 'service.kubernetes.io/headless');
  provideLoadBalancers(connection, services);
  await serveDns(site, { services, slices });
  await Promise.all([services.start(), slices.start()]);
}

function servingFromOneImage() {
  const settings = { 'config-deployment': { 'queue-sidecar-image': IMAGES.knative } };
  const objects = servingManifests(currentIsolation().programs, settings);
  const deployments = objects.filter(({ kind }) => kind === 'Deployment') as V1Deployment[];
  for (const container of deployments.flatMap(({ spec }) => spec?.template.spec?.containers ?? [])) {
    container.command = [`/ko-app/${imageName(container.image ?? '')}`];
    container.image = IMAGES.knative;
    // With Serving's own requests, a node of two cores would have no room for a rollout. With none, Serving would get
    // no CPU time during one.
    container.resources = { requests: { cpu: '50m' } };
    // On a busy machine this probe would restart containers that are only slow.
    delete container.livenessProbe;
  }
  return objects;
}
