// No network plugin runs in the test cluster. So this judges the connections that real pods have made by the policies.
import test from 'ava';
import { readManifestFile } from '../harness/cluster/manifests.ts';
import { helm, objectsIn, RELEASE } from '../harness/helm.ts';
import { controllers, gateways } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { run } from '../harness/programs/run.ts';
import { ECHO_IMAGE, knativeService, serviceReady } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

/** The connections that the node remembers, each to the address and port that answered, behind any Service. */
async function recentConnections(cluster, namespaces) {
  const pods = namespaces.flatMap((namespace) => cluster.pods(namespace));
  const podAt = (address) => pods.find((pod) => pod.address === address)?.object;
  const entries = (await run(['conntrack', '--dump'])).matchAll(
    /^(tcp|udp) .*? src=(\S+) .* src=(\S+) dst=\S+ sport=(\d+)/gm,
  );
  return [...entries].flatMap(([, protocol, source, target, port]) => {
    const [from, to] = [podAt(source), podAt(target)];
    // The node's own connections pass every policy, and a pod that has gone cannot be judged.
    const isKnown = from && (to || target === cluster.nodeAddress);
    return isKnown ? { from, to, port: Number(port), protocol: protocol.toUpperCase() } : [];
  });
}

function selects({ matchLabels = {}, matchExpressions = [] } = {}, labels) {
  if (matchExpressions.some(({ operator }) => operator !== 'Exists')) throw new Error('Only Exists is understood');
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key }) => key in labels)
  );
}

function isPeer({ namespaceSelector, podSelector }, policy, { metadata: { namespace, labels } }) {
  const inNamespace = namespaceSelector
    ? selects(namespaceSelector, { 'kubernetes.io/metadata.name': namespace })
    : namespace === policy.metadata.namespace;
  return inNamespace && selects(podSelector, labels);
}

/** `to` is undefined for an address that is no pod's. */
function admits(policies, { from, to, port, protocol = 'TCP' }) {
  const passes = (type, pod, peersField, peer) => {
    const applying = policies.filter(
      (policy) => policy.spec.policyTypes.includes(type) && isPeer(policy.spec, policy, pod),
    );
    const allows = (policy, { ports, [peersField]: peers }) =>
      (!ports || ports.some((each) => each.port === port && (each.protocol ?? 'TCP') === protocol)) &&
      (!peers || (peer && peers.some((each) => isPeer(each, policy, peer))));
    return (
      applying.length === 0 ||
      applying.some((policy) => policy.spec[type.toLowerCase()].some((rule) => allows(policy, rule)))
    );
  };
  return passes('Egress', from, 'to', to) && (!to || passes('Ingress', to, 'from', from));
}

const roleOf = (pod) =>
  pod ? (pod.metadata.labels['serving.knative.dev/revision'] ? 'revision' : pod.metadata.labels.app) : 'node';
const describe = ({ from, to, port }) => `${roleOf(from)} to ${roleOf(to)}:${port}`;

test("the chart's and the manual's policies admit all that Serving and net-portico do, and no way around the gateway", async (t) => {
  const chart = objectsIn(await helm(undefined, ['template', ...RELEASE, '--set=image=any,networkPolicies=true']));
  const example = readManifestFile(inRepository('docs/examples/network-policies.yaml'));
  const policies = [...chart.filter(({ kind }) => kind === 'NetworkPolicy'), ...example];
  const portico = await porticoCluster({ serving: true, images: ECHO_IMAGE });
  t.teardown(() => portico.stop());
  const { cluster } = portico;
  await cluster.apply(policies);

  // With no burst capacity, the activator leaves the way once a pod runs.
  const direct = knativeService('default/direct');
  direct.spec.template.metadata.annotations['autoscaling.knative.dev/target-burst-capacity'] = '0';
  await portico.apply(direct, knativeService('default/idle', { minScale: 0 }));
  for (const id of ['default/direct', 'default/idle']) await serviceReady(portico, id);
  await waitFor('scaling to zero', () => cluster.pods('default', 'idle').every(({ terminating }) => terminating));
  for (const name of ['direct', 'idle']) t.is(await portico.reach(`http://${name}.default.example.com/`), `${name}-v1`);

  const connections = await recentConnections(cluster, ['default', 'knative-serving', 'portico-system']);
  const made = new Set(connections.map(describe));
  for (const expected of [
    'portico-gateway to revision:8012',
    'portico-gateway to activator:8012',
    'portico-gateway to net-portico-controller:18000',
    'portico-gateway to node:53',
    'activator to revision:8012',
    'autoscaler to activator:8012',
    'net-portico-controller to portico-gateway:8090',
    'net-portico-controller to node:6443',
  ]) {
    t.true(made.has(expected), `${expected} among ${[...made].join(', ')}`);
  }
  t.deepEqual(connections.filter((connection) => !admits(policies, connection)).map(describe), []);

  const [revision] = cluster.pods('default', 'direct');
  const impostor = { metadata: { namespace: 'default', labels: gateways(cluster)[0].object.metadata.labels } };
  for (const [pod, port] of [
    [revision, 8012],
    [revision, 8080],
    [cluster.pods('knative-serving', 'activator')[0], 8012],
    [controllers(cluster)[0], 18000],
    [gateways(cluster)[0], 8090],
  ]) {
    t.false(admits(policies, { from: impostor, to: pod.object, port }), `${pod.name}:${port}`);
  }
});
