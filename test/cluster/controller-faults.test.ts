import { X509Certificate } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { connect } from 'node:tls';
import test from 'ava';
import { configMapData, secretData } from '../../src/api/manifest.ts';
import { KINGRESSES } from '../../src/api/names.ts';
import { issueCertificate } from '../../src/pki/issue.ts';
import { startApiProxy } from '../harness/api-proxy.ts';
import { openWebSocket } from '../harness/client.ts';
import { route, service } from '../harness/objects.ts';
import {
  askPod,
  controllerPod,
  controllers,
  deletePod,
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
import { XDS_NAME, XdsRelay } from '../harness/xds-relay.ts';

const MOUNT = 'http://apps.example.com/shop/cart/';
const relay = new XdsRelay();
let portico;
let cluster;
let proxy;
let api;
/** The replica that new xDS streams lead to, while it is there. */
let pinned;

test.before(async () => {
  portico = await porticoCluster({
    settings: { 'shared-hosts': 'apps.example.com' },
    async prepare(started) {
      cluster = started;
      proxy = await startApiProxy(cluster);
      const viaRelay = await relay.inCluster(cluster, () =>
        pinned && !pinned.terminating ? pinned : controllers(cluster).find((pod) => pod.ready),
      );
      return (objects) => {
        controllerPod(objects).containers[0].env.push({ name: 'PORTICO_WATCH_TIMEOUT_SECONDS', value: '6' });
        return viaRelay(proxy.edit(objects));
      };
    },
  });
  api = quickApi(cluster);
  for (const name of ['blue', 'green']) {
    await portico.apply(service(`shop/${name}`, await portico.backend(undefined, name)));
  }
  // More than one page of the list of Secrets.
  const secret = (_, index) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: 'shop', name: `s${index}` },
  });
  await portico.apply(Array.from({ length: 110 }, secret));
  await api.put(route('shop/cart', 'blue'));
  await portico.ready('shop/cart');
});
test.after.always(() => portico?.stop());
test.afterEach.always(() => {
  proxy.fault = undefined;
  pinned = undefined;
});

const loaded = (t, work) => underLoad(t, () => portico.send(MOUNT), work);

const servedBy = (pod) =>
  waitFor(`both gateways on ${pod.name}`, () => {
    const streams = [...relay.streams].filter(({ target }) => target === pod.name);
    const answered = streams.filter(({ responses }) => responses.some(({ type }) => type === 'listeners'));
    return answered.length === 2 && answered;
  });

function moveGatewaysTo(pod) {
  pinned = pod;
  relay.disconnect();
  return servedBy(pod);
}

async function publish(name, to = 'blue') {
  await api.put(site(name, to));
  await portico.ready(`shop/${name}`);
}

const everywhere = (name, expected) =>
  waitFor(`${name} to answer ${expected} on every gateway`, async () => {
    const url = `http://${name}.example.com/`;
    const answers = await Promise.all(gateways(cluster).map((pod) => portico.reach(url, {}, listenerOf(pod))));
    return answers.every((answer) => answer === expected);
  });

const versions = async () =>
  (await cluster.client.list(KINGRESSES)).map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`);

test.serial('both replicas serve the same bytes, and only the leader writes, wherever the gateways are', async (t) => {
  const { leader, follower } = await roles(cluster);
  await loaded(t, async () => {
    await moveGatewaysTo(follower);
    proxy.calls.length = 0;
    const times = [];
    for (const name of ['a', 'b', 'c', 'd', 'e']) {
      const began = performance.now();
      await publish(name);
      times.push(performance.now() - began);
    }
    t.true(Math.min(...times) < 1000, `no ACK reaches the leader, and it must not wait for one: ${times}`);
  });
  const writes = proxy.calls.filter(({ method, path }) => method !== 'GET' && !path.endsWith('/tokenreviews'));
  t.deepEqual([...new Set(writes.map(({ peer }) => peer))], [leader.address]);

  const token = await gatewayToken(cluster);
  const [one, other] = await Promise.all([leader, follower].map((pod) => fullConfiguration(cluster, pod, token)));
  t.truthy(one['routes routes']);
  t.truthy(one['endpoints svc.shop/blue:http']);
  t.deepEqual(one, other);
});

for (const role of ['leader', 'follower']) {
  test.serial(`a KIngress that Envoy rejects is marked and falls back, with the gateways on the ${role}`, async (t) => {
    await moveGatewaysTo((await roles(cluster))[role]);
    await publish(role);
    const culprit = () => portico.send(`http://${role}.example.com/`);
    await underLoad(t, culprit, async () => {
      await api.put(site(role, 'green', { appendHeaders: { mark: 'POISON' } }));
      t.like(await portico.until(`shop/${role}`, 'False'), { reason: 'GatewayRejected' });
      await publish(`beside-${role}`);
      await everywhere(role, 'blue');
      await publish(role, 'green');
      await everywhere(role, 'green');
    });
  });
}

test.serial('a leader that is told to stop releases the Lease', async (t) => {
  const { leader, follower } = await roles(cluster);
  await loaded(t, async () => {
    await moveGatewaysTo(leader);
    // With the follower unable to take the Lease, only a release can empty it.
    proxy.fault = ({ peer, path }) => peer !== leader.address && path.includes('/leases') && 503;
    await deletePod(cluster, leader);
    await waitFor('the release', async () => (await leaseHolder(cluster)) === '');
    proxy.fault = undefined;
    await servedBy(follower);
    await publish('after-stop');
  });
});

test.serial('status writes resume within 15 s of a crash of the leader', async (t) => {
  const { leader, follower } = await roles(cluster);
  await loaded(t, async () => {
    await moveGatewaysTo(follower);
    // The restarted container would resume its own Lease.
    proxy.fault = ({ peer }) => peer === leader.address && 503;
    const began = performance.now();
    process.kill(leader.pid(), 'SIGKILL');
    await publish('after-crash');
    t.true(performance.now() - began < 15_000);
    t.is(await leaseHolder(cluster), follower.name);
  });
});

test.serial(
  'a restart with bad settings and a slow list rewrites nothing, resends nothing and cuts nothing',
  async (t) => {
    const { leader, follower } = await roles(cluster);
    const saved = '/api/v1/namespaces/knative-serving/configmaps/portico-last-good-settings';
    t.deepEqual(configMapData(await cluster.client.get(saved)), { 'shared-hosts': 'apps.example.com' });
    const bad = { 'shared-hosts': '- host: [' };
    await t.throwsAsync(cluster.configure(bad), { message: /denied the request.*shared-hosts/s });
    await cluster.kubectl(['delete', 'validatingwebhookconfiguration', 'config.webhook.portico.knative.dev']);
    await waitFor('bad settings to get past', () => cluster.configure(bad).then(() => true));
    const events = [
      'get',
      'events',
      '--namespace=knative-serving',
      '--field-selector=involvedObject.name=config-portico',
    ];
    await waitFor('an Event', async () => /Warning.*shared-hosts/.test(await cluster.kubectl(events)));

    await loaded(t, async () => {
      await moveGatewaysTo(follower);
      const socket = await openWebSocket(t, portico.external, MOUNT);
      const before = await versions();
      const gate = new EventEmitter();
      const held = once(gate, 'open');
      proxy.fault = ({ path }) => path.endsWith('/endpointslices') && held;
      for (const pod of [leader, follower]) process.kill(pod.pid(), 'SIGKILL');
      await waitFor('both to be down', () => !leader.ready && !follower.ready);
      proxy.calls.length = 0;
      for (const pod of [leader, follower]) {
        const watching = ({ peer, path, watch }) => peer === pod.address && watch && path.endsWith('/ingresses');
        await waitFor('the other kinds to be listed', () => proxy.calls.some(watching));
        t.is((await askPod(pod, 9090, '/healthz')).status, 200);
        t.is((await askPod(pod, 9090, '/readyz')).status, 503);
        await t.throwsAsync(askPod(pod, 18000, '/'), { code: 'ECONNREFUSED' });
      }
      gate.emit('open');

      const streams = await servedBy(follower);
      const { leader: next } = await roles(cluster);
      await waitFor('the leader to have nothing left to do', async () => {
        return (await metric(next, /_leader\b/)) === 1 && (await metric(next, /_queue_depth/)) === 0;
      });
      const sent = streams.flatMap(({ responses }) => responses.flatMap(({ resources }) => resources));
      t.deepEqual(
        sent.map(({ name }) => name),
        [],
      );
      t.deepEqual(await versions(), before);
      t.deepEqual(
        proxy.calls.filter(({ path }) => path.endsWith('/status')),
        [],
      );
      t.like(await socket.echo('still here'), { text: 'still here' });
    });
    const lists = proxy.calls.filter(({ query, watch }) => !watch && query.size > 0 && !query.has('fieldManager'));
    t.true(lists.length > 0 && lists.every(({ query }) => query.has('limit')));
    t.true(lists.some(({ query }) => query.has('continue')));
    await cluster.configure({ 'shared-hosts': 'apps.example.com' });
  },
);

test.serial(
  'the identity, the CA and the saved settings are stored again as they were, if they are deleted',
  async (t) => {
    const secret = '/api/v1/namespaces/knative-serving/secrets/net-portico-identity';
    const trust = '/api/v1/namespaces/portico-system/configmaps/portico-xds-ca';
    const identity = secretData(await cluster.client.get(secret));
    const files = ['controller', 'probe', 'signer', 'successor'].flatMap((role) => [`${role}.crt`, `${role}.key`]);
    t.deepEqual(Object.keys(identity).sort(), ['ca.crt', ...files]);
    const saved = '/api/v1/namespaces/knative-serving/configmaps/portico-last-good-settings';
    for (const path of [secret, trust, saved]) await cluster.client.delete(path);
    t.like(await waitFor('the settings', () => cluster.client.get(saved)), {
      data: { 'shared-hosts': 'apps.example.com' },
    });
    t.deepEqual(secretData(await waitFor('the Secret', () => cluster.client.get(secret))), identity);
    t.deepEqual(configMapData(await waitFor('the CA', () => cluster.client.get(trust))), {
      'ca.crt': identity['ca.crt'],
    });
  },
);

test.serial(
  "a certificate of the controller's that is about to expire is renewed, and served without a restart",
  async (t) => {
    const secret = '/api/v1/namespaces/knative-serving/secrets/net-portico-identity';
    const stored = async () => secretData(await cluster.client.get(secret));
    const identity = await stored();
    const signer = { certificate: identity['signer.crt'], key: identity['signer.key'] };
    const dnsNames = [XDS_NAME, `${XDS_NAME}.cluster.local`];
    const expiring = await issueCertificate(signer, { dnsNames, usages: ['server', 'client'], days: 2 });
    await loaded(t, async () => {
      const stringData = { 'controller.crt': expiring.certificate, 'controller.key': expiring.key };
      await cluster.client.patch(secret, { stringData });
      await waitFor('the renewal', async () => (await stored())['controller.crt'] !== expiring.certificate);
      const { fingerprint256 } = new X509Certificate((await stored())['controller.crt']);
      for (const pod of controllers(cluster)) {
        await waitFor('the new certificate on the xDS port', async () => {
          const socket = connect({ host: pod.address, port: 18000, servername: XDS_NAME, ca: identity['ca.crt'] });
          await once(socket, 'secureConnect');
          const served = socket.getPeerX509Certificate().fingerprint256;
          socket.destroy();
          return served === fingerprint256;
        });
      }
      await moveGatewaysTo((await roles(cluster)).follower);
      await publish('after-renewal');
    });
  },
);

/** Deletes one KIngress and adds another while the controller cannot see it, then expects it to catch up. */
async function catchesUp(t, name, { blind, recover }) {
  await publish(`old-${name}`);
  const pids = controllers(cluster).map((pod) => pod.pid());
  await loaded(t, async () => {
    await blind();
    await api.drop(site(`old-${name}`, 'blue'));
    await api.put(site(`new-${name}`, 'blue'));
    await recover();
    await portico.ready(`shop/new-${name}`);
    await everywhere(`old-${name}`, 404);
  });
  t.deepEqual(
    controllers(cluster).map((pod) => pod.pid()),
    pids,
  );
}

const isKIngressWatch = ({ watch, path }) => watch && path.endsWith('/ingresses');

for (const status of [429, 500]) {
  test.serial(`the controller catches up after the API server answers ${status}`, (t) =>
    catchesUp(t, status, {
      blind() {
        proxy.fault = () => status;
        proxy.breakWatches();
        proxy.calls.length = 0;
      },
      async recover() {
        await waitFor('some retries', () => proxy.calls.filter(isKIngressWatch).length >= 4);
        // Reads come back first, so that a status write meets the fault too.
        proxy.fault = ({ path }) => path.endsWith('/status') && status;
        await waitFor('a status write', () => proxy.calls.some(({ path }) => path.endsWith('/status')));
        proxy.fault = undefined;
      },
    }),
  );
}

test.serial('after 410 Gone, a new list shows the deletion that no watch will', (t) =>
  catchesUp(t, 'gone', {
    blind() {
      proxy.fault = ({ path }) => path.endsWith('/ingresses') && 503;
      proxy.breakWatches();
    },
    recover() {
      const listed = new Set();
      proxy.fault = (call) => {
        if (call.path.endsWith('/ingresses') && !call.watch) listed.add(call.peer);
        return isKIngressWatch(call) && !listed.has(call.peer) && 410;
      };
    },
  }),
);

test.serial('a watch that stalls in silence is noticed', async (t) => {
  const { leader } = await roles(cluster);
  await catchesUp(t, 'stall', { blind: () => proxy.stallWatches(), recover() {} });
  await waitFor('the stall to be counted', () => metric(leader, /reason="stalled"/));
});

test.serial('gateways serve on and controllers stay alive while the API server is away', async (t) => {
  const { leader } = await roles(cluster);
  await catchesUp(t, 'outage', {
    async blind() {
      await cluster.stopApiServer();
      await waitFor('the leader to step down', async () => (await metric(leader, /_leader\b/)) === 0);
      for (const pod of controllers(cluster)) {
        for (const page of ['/healthz', '/readyz']) t.is((await askPod(pod, 9090, page)).status, 200);
      }
      await cluster.startApiServer();
    },
    recover() {},
  });
});
