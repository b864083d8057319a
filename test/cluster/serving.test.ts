// Unmodified Knative Serving. The tests follow one Service through its life.
import test from 'ava';
import { SERVICE_POLICIES } from '../../src/api/names.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { openWebSocket, steadyLoad } from '../harness/client.ts';
import { netPortico } from '../harness/command.ts';
import { kingress, path, rule, servicePolicy, withPolicy } from '../harness/objects.ts';
import { answersWith } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { DOMAIN_MAPPINGS, ECHO_IMAGE, KNATIVE_SERVICES, knativeService, serviceReady } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

const MOUNT = 'http://apps.example.com/shop/cart/';
const OWN_HOST = 'http://cart.shop.example.com/';
let portico;

const guarded = () => knativeService('shop/guarded', { minScale: 0, labels: withPolicy('staff') });

async function deploy(id, options) {
  await portico.apply(knativeService(id, options));
  await serviceReady(portico, id);
}

test.before(async () => {
  portico = await porticoCluster({
    serving: {
      'config-network': { 'autocreate-cluster-domain-claims': 'true' },
      'config-features': { 'tag-header-based-routing': 'enabled' },
    },
    settings: { 'shared-hosts': 'apps.example.com', 'use-remote-address': 'true' },
    images: ECHO_IMAGE,
  });
  // They go idle while the other tests run.
  await portico.apply(knativeService('shop/idle', { minScale: 0 }), guarded());
});
test.after.always(() => portico?.stop());

test.serial('a Service is Ready, and answers on its own host, its cluster-local name and its mount', async (t) => {
  await deploy('shop/cart');
  t.is(await portico.reach(OWN_HOST), 'cart-v1');
  t.like((await portico.send(`${MOUNT}items?q`)).json, {
    backend: 'cart-v1',
    url: '/items?q',
    headers: { host: 'apps.example.com', 'x-forwarded-prefix': '/shop/cart' },
  });
  const name = 'cart.shop.svc.cluster.local';
  t.is(await waitFor(name, () => portico.reach(`http://${name}/`, {}, { address: name, http: 80 })), 'cart-v1');
  t.is(await portico.reach(`http://${name}/`), 404);
});

test.serial('a tag gets its own mount, and a 50/50 split splits', async (t) => {
  const traffic = [
    { revisionName: 'cart-v1', percent: 50 },
    { revisionName: 'cart-v2', percent: 50, tag: 'canary' },
  ];
  await deploy('shop/cart', { version: 'v2', traffic });
  const sample = async (count, url, options) => {
    const answers = [];
    while (answers.length < count) answers.push(await portico.reach(url, options));
    return answers;
  };
  t.deepEqual(new Set(await sample(20, 'http://apps.example.com/shop/canary-cart/')), new Set(['cart-v2']));
  t.deepEqual(new Set(await sample(20, MOUNT, { headers: { 'knative-serving-tag': 'canary' } })), new Set(['cart-v2']));

  const answers = await sample(300, MOUNT);
  t.deepEqual([...new Set(answers)].sort(), ['cart-v1', 'cart-v2']);
  // Over five standard deviations either way.
  const share = answers.filter((answer) => answer === 'cart-v1').length;
  t.true(share > 100 && share < 200, `${share} of 300`);
});

test.serial('a DomainMapping carries WebSockets, the scheme and the client’s address', async (t) => {
  const { certificate: ca, issue } = await testAuthority();
  const { apiVersion, kind } = DOMAIN_MAPPINGS;
  await portico.apply(tlsSecret('shop', 'cart-tls', await issue(['cart.test'])), {
    apiVersion,
    kind,
    metadata: { namespace: 'shop', name: 'cart.test' },
    spec: {
      ref: { apiVersion: 'serving.knative.dev/v1', kind: 'Service', name: 'cart' },
      tls: { secretName: 'cart-tls' },
    },
  });
  await portico.until('shop/cart.test', 'True', undefined, DOMAIN_MAPPINGS);

  const options = { ca, headers: { 'knative-serving-tag': 'canary' } };
  const socket = await openWebSocket(t, portico.external, 'wss://cart.test/live', options);
  for (const seen of [await socket.echo('hi'), (await portico.send('https://cart.test/live', options)).json]) {
    t.like(seen, { backend: 'cart-v2', url: '/live', headers: { host: 'cart.test', 'x-forwarded-proto': 'https' } });
    const hops = seen.headers['x-forwarded-for'].split(/, ?/);
    const gateways = portico.cluster.pods('portico-system').map(({ address }) => address);
    t.is(hops[0], portico.cluster.nodeAddress);
    t.is(hops.filter((hop) => gateways.includes(hop)).length, 1, `${hops}`);
  }
  const explained = await netPortico(['explain', 'https://cart.test/live', '--kubeconfig', portico.cluster.kubeconfig]);
  t.regex(explained.stdout, /Application sees +\/live with Host cart\.test\n/);
});

test.serial('a client cannot choose the Host that the application sees', async (t) => {
  const { json } = await portico.send(OWN_HOST, { headers: { 'k-original-host': 'admin.test' } });
  t.is(json.headers.host, 'cart.shop.example.com');
});

test.serial('a header does not reach a cluster-local tag from outside', async (t) => {
  const label = (change) => portico.cluster.kubectl(['--namespace=shop', 'label', 'service', 'canary-cart', change]);
  const options = { headers: { 'knative-serving-tag': 'canary' } };
  await label('networking.knative.dev/visibility=cluster-local');
  // The split sends some requests to cart-v1, and the tag sends none.
  await waitFor('the split to answer', async () => (await portico.reach(OWN_HOST, options)) === 'cart-v1');
  t.is(await portico.reach('http://cart.shop.svc.cluster.local/', options, portico.local), 'cart-v2');
  await label('networking.knative.dev/visibility-');
  await answersWith(portico, 'http://apps.example.com/shop/canary-cart/', 'cart-v2');
});

test.serial('a rollout under load loses no request', async (t) => {
  const loads = [MOUNT, OWN_HOST, 'http://cart.test/'].map((url) =>
    steadyLoad(() => portico.send(url), { clients: 2, pauseMs: 20 }),
  );
  t.teardown(() => Promise.all(loads.map((load) => load.stop())));
  await deploy('shop/cart', { version: 'v3' });
  t.is(await portico.reach(MOUNT), 'cart-v3');
  await waitFor('the old revisions to scale down', () =>
    portico.cluster.pods('shop', 'cart-').every(({ name, terminating }) => terminating || name.startsWith('cart-v3')),
  );
  for (const { sent, failures } of await Promise.all(loads.map((load) => load.stop()))) {
    t.deepEqual(failures, []);
    t.true(sent > 20);
  }
  t.is(await portico.reach('http://apps.example.com/shop/canary-cart/'), 404);
});

test.serial('a Service scales to zero, and a request to its mount wakes it', async (t) => {
  await serviceReady(portico, 'shop/idle');
  const running = () => portico.cluster.pods('shop', 'idle-').filter(({ terminating }) => !terminating);
  await waitFor('no pod to run', () => running().length === 0);
  t.like((await portico.send('http://apps.example.com/shop/idle/wake')).json, { backend: 'idle-v1', url: '/wake' });
  t.is(running().length, 1);
});

test.serial('a Service is closed until its policy comes, and a refused request does not wake it', async (t) => {
  const { apiVersion, kind } = DOMAIN_MAPPINGS;
  const ref = { apiVersion: KNATIVE_SERVICES.apiVersion, kind: 'Service', name: 'guarded' };
  const urls = ['http://apps.example.com/shop/guarded/', 'http://guarded.shop.example.com/', 'http://guarded.test/'];
  const closed = await portico.until('shop/guarded', 'False', /"shop\/staff" does not exist/, KNATIVE_SERVICES);
  t.is(closed.reason, 'InvalidPolicy');
  await answersWith(portico, urls[0], 503);

  const mapping = { apiVersion, kind, metadata: { namespace: 'shop', name: 'guarded.test' }, spec: { ref } };
  await portico.apply(servicePolicy('shop/staff', { sourceRanges: ['192.0.2.0/24'] }), mapping);
  await serviceReady(portico, 'shop/guarded');
  await portico.until('shop/guarded.test', 'True', undefined, DOMAIN_MAPPINGS);

  // These requests never pause, so a Service that saw them would not scale to zero, or would wake again.
  const running = () => portico.cluster.pods('shop', 'guarded-').filter(({ terminating }) => !terminating);
  let turn = 0;
  const strangers = steadyLoad(() => portico.send(urls[turn++ % urls.length]), { clients: 1, pauseMs: 50 });
  t.teardown(() => strangers.stop());
  await waitFor('no pod to run', () => running().length === 0);
  // The policy's own probes pass the gateway too.
  await portico.apply(servicePolicy('shop/staff', { sourceRanges: ['198.51.100.0/24'] }));
  await portico.until('shop/staff', 'True', undefined, SERVICE_POLICIES);
  const turnAtZero = turn;
  await waitFor('more refusals', () => turn > turnAtZero + 30);
  const { sent, failures } = await strangers.stop();
  t.is(failures.filter((failure) => failure.startsWith('403 ')).length, sent);
  t.deepEqual(running(), []);

  await portico.apply(servicePolicy('shop/staff', { sourceRanges: [portico.cluster.nodeAddress] }));
  await portico.until('shop/staff', 'True', undefined, SERVICE_POLICIES);
  t.is(await portico.reach('http://guarded.test/'), 'guarded-v1');
  t.is(running().length, 1);
});

test.serial('a client cannot have the activator choose a protected revision', async (t) => {
  // The Kubernetes Service of a revision leads to the activator, and this mapping's rule names no revision to it.
  const { apiVersion, kind } = DOMAIN_MAPPINGS;
  const ref = { apiVersion: 'v1', kind: 'Service', name: 'idle-v1' };
  await portico.apply({ apiVersion, kind, metadata: { namespace: 'shop', name: 'door.test' }, spec: { ref } });
  await portico.until('shop/door.test', 'True', undefined, DOMAIN_MAPPINGS);
  const headers = { 'knative-serving-namespace': 'shop', 'knative-serving-revision': 'guarded-v1' };
  t.is(await portico.reach('http://door.test/', { headers }), 'idle-v1');

  // Where no header names a revision, the activator goes by the Host, which a rule without hosts leaves to the client.
  const anyHost = kingress('shop/any-host', rule([], path('idle-v1')));
  await portico.apply(anyHost);
  await portico.ready('shop/any-host');
  t.is(await portico.reach('http://guarded-v1.shop.svc.cluster.local/'), 'idle-v1');
  await portico.remove(anyHost);
});

test.serial('labelling a Service that runs protects it, with no new revision', async (t) => {
  const label = (change) => portico.cluster.kubectl(['--namespace=shop', 'label', 'ksvc', 'cart', change]);
  await portico.apply(servicePolicy('shop/partners', { sourceRanges: ['192.0.2.0/24'] }));
  await label('portico.knative.dev/policy=partners');
  for (const url of [MOUNT, OWN_HOST]) await answersWith(portico, url, 403);
  await label('portico.knative.dev/policy-');
  await answersWith(portico, MOUNT, 'cart-v3');
  t.is((await portico.object('shop/cart', KNATIVE_SERVICES)).status.latestCreatedRevisionName, 'cart-v3');
});

test.serial('deleting a Service frees its path for the next in line', async (t) => {
  await portico.cluster.configure({ 'shared-hosts': `- { host: apps.example.com, path-template: '/{{.Name}}' }` });
  await answersWith(portico, 'http://apps.example.com/cart/', 'cart-v3');
  await portico.apply(knativeService('outlet/cart', { version: 'outlet' }));
  t.is((await portico.until('outlet/cart', 'False', /held by KIngress "shop\/cart"/)).reason, 'RouteConflict');

  await portico.remove(knativeService('shop/cart'));
  await serviceReady(portico, 'outlet/cart');
  t.is(await portico.reach('http://apps.example.com/cart/'), 'cart-outlet');
  t.is(await portico.reach(OWN_HOST), 404);
  await portico.remove(knativeService('outlet/cart'));
  await answersWith(portico, 'http://apps.example.com/cart/', 404);
});
