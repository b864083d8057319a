import test from 'ava';
import { startApiProxy } from '../harness/api-proxy.ts';
import { netPortico } from '../harness/command.ts';
import { service } from '../harness/objects.ts';
import {
  askPod,
  controllerPod,
  controllers,
  gateways,
  leaseHolder,
  listenerOf,
  metric,
  quickApi,
  roles,
  site,
  underLoad,
} from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { waitFor } from '../harness/wait.ts';
import { fullConfiguration, gatewayToken } from '../harness/xds-client.ts';
import { XdsRelay } from '../harness/xds-relay.ts';

const CART = 'http://cart.example.com/';
const relay = new XdsRelay();
const backends = {};
let portico;
let cluster;
let proxy;
let api;
/**
 * New xDS streams lead to this replica, or else to each in turn. That includes one that is not ready, as a Service does
 * when the kubelet is cut off too.
 */
let pinned;
let dials = 0;

test.before(async () => {
  portico = await porticoCluster({
    async prepare(started) {
      cluster = started;
      proxy = await startApiProxy(cluster);
      const viaRelay = await relay.inCluster(cluster, () => {
        dials++;
        return pinned ?? controllers(cluster)[dials % 2];
      });
      return (objects) => {
        controllerPod(objects).containers[0].env.push({ name: 'PORTICO_WATCH_TIMEOUT_SECONDS', value: '6' });
        return viaRelay(proxy.edit(objects));
      };
    },
  });
  api = quickApi(cluster);
  for (const name of ['blue', 'green']) backends[name] = await portico.backend(undefined, name);
  await portico.apply(site('cart', 'cart'));
  await moveBackendTo('blue');
  await portico.ready('shop/cart');
});
test.after.always(() => portico?.stop());

const run = (...args) => netPortico([...args, '--kubeconfig', cluster.kubeconfig]);
const moveBackendTo = (name) => api.put(service('shop/cart', backends[name]));
const readiness = async (pod) => (await askPod(pod, 9090, '/readyz')).status;
const answers = () => Promise.all(gateways(cluster).map((pod) => portico.reach(CART, {}, listenerOf(pod))));
const everywhere = (name) =>
  waitFor(`every gateway to reach ${name}`, async () => (await answers()).every((answer) => answer === name), {
    timeoutMs: 60_000,
  });
const streamsOf = (pod) =>
  [...relay.streams].filter(({ target, responses }) => target === pod.name && responses.length > 0);
const serves = (pod, count) =>
  waitFor(`${count} gateways on ${pod.name}`, () => streamsOf(pod).length === count, { timeoutMs: 60_000 });

async function moveGatewaysTo(pod) {
  pinned = pod;
  relay.disconnect();
  await serves(pod, 2);
  pinned = undefined;
}

function fail(matches, status = 503) {
  proxy.fault = (call) => matches(call) && status;
  proxy.breakWatches(matches);
}

/** Ends every fault, and waits until nothing is left of it. */
async function recover() {
  proxy.fault = undefined;
  pinned = undefined;
  await moveBackendTo('blue');
  await waitFor('a healthy status', async () => (await run('status')).code === 0, { intervalMs: 1000 });
  for (const pod of controllers(cluster)) {
    await waitFor('its watches to work', async () => (await metric(pod, /_watch_failing|_handed_over/)) === 0);
  }
  await everywhere('blue');
}

test.serial('a follower that is cut off hands its gateways over, and does not take them back too early', async (t) => {
  t.teardown(recover);
  const { leader, follower } = await roles(cluster);
  const token = await gatewayToken(cluster);
  for (const pod of [leader, follower]) await fullConfiguration(cluster, pod, token);
  await moveGatewaysTo(follower);

  await underLoad(
    t,
    () => portico.send(CART),
    async () => {
      fail(({ peer }) => peer === follower.address);
      await moveBackendTo('green');
      await everywhere('green');
    },
  );
  t.is(streamsOf(leader).length, 2);
  t.deepEqual([await readiness(leader), await readiness(follower)], [200, 503]);
  await t.throwsAsync(fullConfiguration(cluster, follower, token));
  t.is(await metric(follower, /^portico_handed_over/), 1);
  t.true((await metric(follower, /^portico_watch_failing_seconds.*"EndpointSlice"/)) > 15);

  const [status, doctor] = await Promise.all([run('status'), run('doctor', '-o', 'json')]);
  const named = new RegExp(
    `${follower.name}: its watch of \\w+ has been failing since 20.*503 made to fail\n.*\n.*handed its gateways to ${leader.name}`,
  );
  t.is(status.code, 1);
  t.regex(status.stdout, named);
  t.regex(doctor.json.findings.find(({ check, level }) => check === 'watches' && level === 'error').message, named);

  // With the leader cut off too, the follower configures a gateway that has nothing, but none that has the newer table.
  fail(() => true);
  await waitFor('the follower to be ready again', async () => (await readiness(follower)) === 200);
  for (const pod of [leader, follower]) t.truthy((await fullConfiguration(cluster, pod, token))['routes routes']);
  pinned = follower;
  const before = dials;
  relay.disconnect();
  await waitFor('the gateways to be turned away repeatedly', () => dials >= before + 6, { timeoutMs: 30_000 });
  t.deepEqual(await answers(), ['green', 'green']);
  pinned = undefined;
  await serves(leader, 2);
});

test.serial('a leader with one watch that stalls hands over its gateways and the Lease', async (t) => {
  t.teardown(recover);
  const { leader, follower } = await roles(cluster);
  await moveGatewaysTo(leader);
  const stalls = ({ peer, path }) => peer === leader.address && path.endsWith('/ingresses');
  proxy.fault = (call) => stalls(call) && new Promise(() => {});
  proxy.stallWatches(stalls);

  await api.put(site('new', 'cart'));
  await waitFor('the Lease to move', async () => (await leaseHolder(cluster)) === follower.name, { timeoutMs: 60_000 });
  await portico.ready('shop/new');
  t.is(streamsOf(follower).length, 2);
  t.is(await readiness(leader), 503);
});

test.serial('where each replica lacks another kind no gateway moves, and status says that they differ', async (t) => {
  const { leader, follower } = await roles(cluster);
  await moveGatewaysTo(follower);
  pinned = leader;
  streamsOf(follower)[0].close();
  await serves(leader, 1);
  pinned = undefined;
  const digest = (pod) => metric(pod, /^portico_gateway_digest\{type="endpoints",bound="max"/);
  await waitFor('the gateways to hold the same', async () => (await digest(leader)) === (await digest(follower)));
  const before = dials;

  fail(
    ({ peer, path }) =>
      path === (peer === leader.address ? '/api/v1/secrets' : '/apis/discovery.k8s.io/v1/endpointslices'),
    403,
  );
  await moveBackendTo('green');
  const failingFor = (pod) => metric(pod, /^portico_watch_failing_seconds/);
  await waitFor('the time for a handover to pass', async () => (await failingFor(leader)) > 18);
  const [status, doctor] = await Promise.all([run('status', '-o', 'json'), run('doctor')]);

  t.deepEqual((await answers()).sort(), ['blue', 'green']);
  t.like(status, { code: 1, json: { differences: [{ type: 'endpoints' }] } });
  t.deepEqual(
    status.json.replicas.map(({ name, failingWatches }) => [name, ...failingWatches.map(({ kind }) => kind)]),
    [
      [leader.name, 'Secret'],
      [follower.name, 'EndpointSlice'],
    ],
  );
  t.regex(doctor.stdout, /error +xDS +the gateways hold different endpoints: \w+ on portico-gateway-\S+, but /);
  t.not(await digest(leader), await digest(follower));
  t.is(dials, before);
  t.deepEqual([await readiness(leader), await readiness(follower)], [200, 200]);
});
