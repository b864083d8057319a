import { Agent } from 'node:http';
import { connect } from 'node:http2';
import { createConnection } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { secretData } from '../../src/api/manifest.ts';
import { PROBE_SERVER_NAME } from '../../src/pki/identity.ts';
import { openPage } from '../harness/browser.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { send } from '../harness/client.ts';
import { kingress, path, rule, service } from '../harness/objects.ts';
import {
  allReady,
  askPod,
  controllers,
  dropInto,
  gateways,
  inPod,
  listenerOf,
  quickApi,
  site,
  underLoad,
} from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { waitFor } from '../harness/wait.ts';
import { fullConfiguration, gatewayToken } from '../harness/xds-client.ts';

const CART = 'http://cart.example.com/';
/** The stop hook waits 15 s for every pod, and longer only for one with requests in flight. */
const PAST_IDLE_STOP_MS = 17_000;
const CONNECTION_CAP = 100;
const UNAUTHENTICATED = 16;
let portico;
let cluster;
let api;

test.before(async () => {
  portico = await porticoCluster({
    edit(objects) {
      const { data } = objects.find(({ metadata }) => metadata.name === 'portico-bootstrap');
      data['envoy.yaml'] = data['envoy.yaml'].replace('connections: 50000', `connections: ${CONNECTION_CAP}`);
      return objects;
    },
  });
  ({ cluster } = portico);
  api = quickApi(cluster);
  await portico.apply(service('shop/blue', await portico.backend(undefined, 'blue')), site('cart', 'blue'));
  await portico.ready('shop/cart');
});
test.after.always(() => portico?.stop());

test.serial("xDS serves only the gateway's service account, with a token that is meant for us", async (t) => {
  const [pod] = controllers(cluster);
  const good = await gatewayToken(cluster);
  const [header, claims] = good.split('.');
  const strangers = {
    'no token': undefined,
    'another account': await gatewayToken(cluster, { account: 'default' }),
    "the API server's audience": await gatewayToken(cluster, { audiences: [] }),
    'a wrong signature': `${header}.${claims}.AAAA`,
  };
  await underLoad(
    t,
    () => portico.send(CART),
    async () => {
      for (const [what, token] of Object.entries(strangers)) {
        t.deepEqual(await fullConfiguration(cluster, pod, token), { refused: UNAUTHENTICATED }, what);
      }
      t.truthy((await fullConfiguration(cluster, pod, good))['routes routes']);
      const plain = connect(`http://${pod.address}:18000`).on('error', () => {});
      const stream = plain.request({ ':path': '/' }).on('error', () => {});
      stream.on('response', () => t.fail('xDS answers without TLS'));
      await new Promise((resolve) => stream.on('close', resolve).resume());
    },
  );
});

test.serial("the probe listener serves only the controller's certificate", async (t) => {
  const identity = secretData(
    await cluster.client.get('/api/v1/namespaces/knative-serving/secrets/net-portico-identity'),
  );
  const probe = (client) =>
    send({ address: gateways(cluster)[0].address, https: 8090 }, 'https://cart.example.com/', {
      servername: PROBE_SERVER_NAME,
      ca: identity['ca.crt'],
      headers: { 'k-network-probe': 'probe', 'x-portico-listener': 'external' },
      ...client,
    });
  const pair = (role) => ({ cert: identity[`${role}.crt`], key: identity[`${role}.key`] });
  const { certificate, key } = await (await testAuthority()).issue(['net-portico-controller.knative-serving.svc'], {
    usages: ['client'],
  });
  t.is((await probe(pair('controller'))).status, 200);
  for (const client of [{}, { cert: certificate, key }, pair('probe')]) await t.throwsAsync(probe(client));
});

test.serial('a pod at its cap refuses new connections, and still serves open ones and the kubelet', async (t) => {
  const [pod] = gateways(cluster);
  const agent = new Agent({ keepAlive: true });
  t.teardown(() => agent.destroy());
  const request = () => send(listenerOf(pod), CART, { agent });
  await Promise.all([request(), request()]);
  await underLoad(t, request, async () => {
    const sockets = Array.from({ length: CONNECTION_CAP + 20 }, () => createConnection(8080, pod.address));
    for (const socket of sockets) socket.on('error', () => {}).resume();
    await waitFor('the surplus to be closed', () => sockets.filter(({ destroyed }) => destroyed).length >= 20);
    t.is((await askPod(pod, 9000, '/ready')).status, 200);
    t.regex((await askPod(pod, 9000, '/stats/prometheus')).body, /^envoy_overload_.*fixed_heap_pressure/m);
    for (const socket of sockets) socket.destroy();
  });
});

test.serial('a frozen pod holds a new KIngress back, is named, and delays no other pod', async (t) => {
  const [frozen, healthy] = gateways(cluster);
  await underLoad(
    t,
    () => send(listenerOf(healthy), CART),
    async () => {
      process.kill(frozen.pid(), 'SIGSTOP');
      try {
        for (const name of ['first', 'second']) {
          await api.put(site(name, 'blue'));
          const reach = () => portico.reach(`http://${name}.example.com/`, {}, listenerOf(healthy));
          await waitFor('the other pod to serve it', async () => (await reach()) === 'blue');
        }
        await portico.until('shop/second', 'Unknown', new RegExp(`second.example.com/ .* ${frozen.name}`));
      } finally {
        process.kill(frozen.pid(), 'SIGCONT');
      }
      await portico.ready('shop/first', 'shop/second');
    },
  );
  await allReady('gateways', () => gateways(cluster));
});

test.serial('a pod that is cut off from xDS is named, notices the dead stream, and opens another', async (t) => {
  const [pod] = gateways(cluster);
  await underLoad(
    t,
    () => portico.send(CART),
    async () => {
      const port = await waitFor('the stream', async () => {
        const sockets = await inPod(pod, 'ss', '-Htn', 'state', 'established', 'dport', '=', ':18000');
        return /:(\d+)\s/.exec(sockets)?.[1];
      });
      await dropInto(pod, 'tcp sport 18000');
      await api.put(site('third', 'blue'));
      await portico.until('shop/third', 'Unknown', new RegExp(`${pod.name}; last answer: 404`));
      // The old connection stays dead, and nothing tells Envoy so.
      await dropInto(pod, `tcp sport 18000 tcp dport ${port}`);
      await portico.ready('shop/third');
    },
  );
});

test.serial(
  'in a rolling restart, new pods wait for their configuration and old ones finish slow requests',
  async (t) => {
    const old = gateways(cluster);
    const waiting = [];
    const backend = await portico.backend(t, 'slow', { handle: (_, response) => waiting.push(response) });
    await api.put(service('shop/slow', backend), site('slow', 'slow'));
    await portico.ready('shop/slow');
    const { metadata } = await portico.object('shop/cart');

    await underLoad(
      t,
      () => portico.send(CART),
      async () => {
        const signal = AbortSignal.timeout(170_000);
        const slow = Promise.all(old.map((pod) => send(listenerOf(pod), 'http://slow.example.com/', { signal })));
        for (const pod of controllers(cluster)) await dropInto(pod, 'tcp dport 18000 tcp flags syn');
        await cluster.kubectl(['rollout', 'restart', 'deployment/portico-gateway', '--namespace=portico-system']);
        const fresh = () => gateways(cluster).filter((pod) => !old.includes(pod));
        const running = async (pod) => (await inPod(pod, 'ss', '-Htn', 'state', 'syn-sent')).includes(':18000');
        await waitFor('two new pods that ask for xDS', async () => {
          return fresh().length === 2 && (await Promise.all(fresh().map(running))).every(Boolean);
        });
        for (const pod of fresh()) {
          t.false(pod.ready);
          const page = send({ address: pod.address, http: 9000 }, 'http://pod/ready', {
            signal: AbortSignal.timeout(1000),
          });
          t.not((await page.catch(() => ({}))).status, 200);
        }

        for (const pod of controllers(cluster)) await dropInto(pod);
        await allReady('new gateways', fresh);
        for (const pod of fresh()) t.is(await portico.reach(CART, {}, listenerOf(pod)), 'blue');
        await waitFor('the old pods to be told to stop', () => old.every((pod) => pod.terminating));
        await sleep(PAST_IDLE_STOP_MS);
        for (const response of waiting) response.end('done');
        t.deepEqual(
          (await slow).map(({ body }) => body),
          ['done', 'done'],
        );
        await waitFor('the old pods to go', () => cluster.pods('portico-system').length === 2);
      },
    );
    t.is((await portico.object('shop/cart')).metadata.resourceVersion, metadata.resourceVersion);
  },
);

test.serial('a browser that a slow load balancer still leads to a stopping pod loses no request', async (t) => {
  const host = 'secure.example.com';
  await portico.apply(
    tlsSecret('shop', 'secure', await (await testAuthority()).issue([host])),
    kingress('shop/secure', rule(host, path('blue')), { tls: { [host]: 'secure' } }),
  );
  await portico.ready('shop/secure');
  const [pod] = gateways(cluster);
  const { page } = await openPage(t, { hosts: { [host]: `${pod.address}:8443` }, ignoreHTTPSErrors: true });
  await page.goto(`https://${host}/`);

  // With these arguments the hook waits for load balancers until the test ends.
  await pod.exec(['bash', '-c', 'bash /etc/portico/bootstrap/drain.sh 600 600 &>/dev/null &']);
  await waitFor('/ready to fail', async () => (await askPod(pod, 9000, '/ready')).status === 503);
  const outcomes = await page.evaluate(async () => {
    const requests = [];
    for (let index = 0; index < 300; index++) {
      requests.push(fetch(`/${index}`).then(({ status }) => status, String));
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
    return Promise.all(requests);
  });
  t.deepEqual([...new Set(outcomes)], [200]);
});
