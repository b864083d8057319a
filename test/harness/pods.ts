// The pods of net-portico in a test cluster, and the load that must not notice what happens to them.

import { ENDPOINT_SLICES, KINGRESSES, pathOf, SERVICES } from '../../src/api/names.ts';
import { send, steadyLoad } from './client.ts';
import { kingress, path, rule } from './objects.ts';
import { run } from './programs/run.ts';
import { waitFor } from './wait.ts';

/** The controller's pod spec among the shipped manifests. */
export function controllerPod(objects) {
  const isIt = ({ kind, metadata }) => kind === 'Deployment' && metadata.name === 'net-portico-controller';
  return objects.find(isIt).spec.template.spec;
}

const staying = (pods) => pods.filter((pod) => !pod.terminating);
export const controllers = (cluster) => staying(cluster.pods('knative-serving', 'net-portico-controller'));
export const gateways = (cluster) => staying(cluster.pods('portico-system', 'portico-gateway'));

export const allReady = (what, pods) =>
  waitFor(`two ready ${what}`, () => pods().length === 2 && pods().every((pod) => pod.ready));

export async function leaseHolder(cluster) {
  const lease = await cluster.client.get(
    '/apis/coordination.k8s.io/v1/namespaces/knative-serving/leases/net-portico-controller',
  );
  return lease.spec.holderIdentity;
}

/** The leader and the follower, once there are both. */
export async function roles(cluster) {
  await allReady('controllers', () => controllers(cluster));
  const leader = await waitFor('a leader', async () => {
    const holder = await leaseHolder(cluster);
    return controllers(cluster).find(({ name }) => name === holder);
  });
  return { leader, follower: controllers(cluster).find((pod) => pod !== leader) };
}

export const deletePod = (cluster, pod) =>
  cluster.client.delete(`/api/v1/namespaces/${pod.object.metadata.namespace}/pods/${pod.name}`);

/** One gateway pod, as `send` takes it. */
export const listenerOf = (pod) => ({ address: pod.address, http: 8080, https: 8443 });

export const askPod = (pod, port, page) => send({ address: pod.address, http: port }, `http://pod${page}`);

/** The sum of the samples whose line starts so, among a controller's metrics or, on port 9000, a gateway's. */
export async function metric(pod, pattern, port = 9090) {
  const { body } = await askPod(pod, port, port === 9090 ? '/metrics' : '/stats/prometheus');
  const samples = body.split('\n').filter((line) => !line.startsWith('#') && pattern.test(line));
  return samples.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** The KIngress `shop/NAME`, for `NAME.example.com`. */
export const site = (name, to, options) => kingress(`shop/${name}`, rule(`${name}.example.com`, path(to, options)));

/** Writes without kubectl, which takes longer to start than these tests can spare. */
export function quickApi({ client }) {
  const at = ({ kind, metadata }) =>
    pathOf(
      [KINGRESSES, SERVICES, ENDPOINT_SLICES].find((resource) => resource.kind === kind),
      metadata,
    );
  return {
    async put(...manifests) {
      const contentType = 'application/apply-patch+yaml';
      for (const body of manifests.flat())
        await client.request('PATCH', `${at(body)}?fieldManager=test`, { body, contentType });
    },
    async drop(...manifests) {
      for (const manifest of manifests.flat()) await client.delete(at(manifest));
    },
  };
}

/** Runs `work` under steady load, and fails the test on a single failed request. */
export async function underLoad(t, request, work) {
  const load = steadyLoad(request, { clients: 2, pauseMs: 15 });
  try {
    await work();
  } finally {
    const { sent, failures } = await load.stop();
    t.deepEqual(failures, [], `failed requests among ${sent}`);
  }
}

// Each gateway pod takes a change in its own time, so one answer through the Service says little.

/** The backend or status that every ready gateway pod answers with; a list, if they differ. */
export async function everyGateway(portico, url, options) {
  const pods = portico.cluster.pods('portico-system', 'portico-gateway').filter(({ ready }) => ready);
  const answers = await Promise.all(pods.map((pod) => portico.reach(url, options, listenerOf(pod))));
  return new Set(answers).size === 1 ? answers[0] : answers;
}

export function answersWith(portico, url, expected) {
  return waitFor(`${url} to answer ${expected}`, async () => {
    const answer = await everyGateway(portico, url);
    if (answer !== expected) throw new Error(`it answers ${answer}`);
    return true;
  });
}

// These helpers look into the network of a pod, and make it lose packets.

export const inPod = (pod, ...command) => run(['nsenter', `--target=${pod.pid()}`, '--net', ...command]);

/** Silently drops the packets that match as they arrive in a pod. Without a match, none. */
export function dropInto(pod, match) {
  const rule = match ? `add rule inet fault input ${match} drop` : '';
  const chain = 'add chain inet fault input { type filter hook input priority 0; }';
  return inPod(pod, 'nft', `add table inet fault; ${chain}; flush chain inet fault input; ${rule}`);
}
