// What the two webhooks answer. test/cluster/published-urls.test.ts has them under a real API server and Serving.
import { createServer } from 'node:http';
import test from 'ava';
import { INGRESS_CLASS } from '../../../src/api/names.ts';
import { admit } from '../../../src/controller/webhook.ts';
import { serve } from '../../harness/backend.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { send } from '../../harness/client.ts';
import { startGateway } from '../../harness/gateway.ts';
import { configMap, kingress, namespace, path, route, rule, settings } from '../../harness/objects.ts';

const RECORD = 'portico.knative.dev/replaced-urls';
const OWN_URL = 'http://cart.shop.example.com';
const MOUNT = 'http://apps.example.com/shop/cart/';
const canary = { tag: 'canary', revisionName: 'cart-2', percent: 0, url: 'http://canary-cart.shop.example.com' };
const TAGGED = { url: OWN_URL, traffic: [{ revisionName: 'cart-1', percent: 100 }, canary] };
const network = (more) => configMap('config-network', { 'ingress-class': INGRESS_CLASS, ...more });

let gateway;
let server;

test.before(async () => {
  gateway = await startGateway(undefined, { base: { 'shared-hosts': 'apps.example.com' } });
  server = await serve(
    undefined,
    createServer((request, response) => admit(request, response, gateway.reconciler)),
  );
});
test.beforeEach(() => Promise.all([gateway.apply(network()), gateway.configure({})]));
test.after.always(() => Promise.all([gateway?.stop(), server?.stop()]));

const post = (at, body) => send({ ...server, http: server.port }, `http://webhook${at}`, { method: 'POST', body });
const review = async (at, object) => (await post(at, JSON.stringify({ request: { uid: 'u', object } }))).json.response;

/** The status that the API server would store. */
async function admitted(status, metadata = {}) {
  const object = {
    apiVersion: 'serving.knative.dev/v1',
    kind: 'Route',
    metadata: { namespace: 'shop', name: 'cart', ...metadata },
    status,
  };
  const { patch } = await review('/routes', object);
  const stored = { ...status };
  for (const { op, path: pointer, value } of patch ? JSON.parse(atob(patch)) : []) {
    const field = pointer.replace('/status/', '');
    if (op === 'remove') delete stored[field];
    else stored[field] = value;
  }
  return stored;
}
const shownUrl = async (metadata) => (await admitted({ url: OWN_URL }, metadata)).url;

test.serial('a Route and its tags show their mounts, and the status records Serving’s URLs', async (t) => {
  const stored = await admitted({ ...TAGGED, annotations: { other: 'kept' } });
  t.deepEqual(stored, {
    url: MOUNT,
    traffic: [TAGGED.traffic[0], { ...canary, url: 'http://apps.example.com/shop/canary-cart/' }],
    annotations: {
      other: 'kept',
      'portico.knative.dev/replaced-urls':
        '{"http://apps.example.com/shop/cart/":"http://cart.shop.example.com","http://apps.example.com/shop/canary-cart/":"http://canary-cart.shop.example.com"}',
    },
  });
  t.deepEqual(await admitted(stored), stored);
  t.deepEqual(await admitted({ ...stored, ...TAGGED }), stored, 'Serving’s next write changes nothing');
});

test.serial('a record that is stored in a cluster restores Serving’s URLs', async (t) => {
  const stored = {
    url: 'https://old.test/cart/',
    annotations: { 'portico.knative.dev/replaced-urls': '{"https://old.test/cart/":"http://cart.shop.example.com"}' },
  };
  t.is((await admitted(stored)).url, MOUNT);
  for (const off of [{ 'publish-url': 'false' }, { 'shared-hosts': '' }]) {
    await gateway.configure(off);
    t.deepEqual(await admitted(stored), { url: OWN_URL });
  }
});

test.serial('a damaged record is replaced', async (t) => {
  for (const damaged of ['{', '[]', '{"a":1}']) {
    const { annotations } = await admitted({ url: OWN_URL, annotations: { [RECORD]: damaged } });
    t.deepEqual(JSON.parse(annotations[RECORD]), { [MOUNT]: OWN_URL });
  }
});

test.serial('a tag that a gradual rollout lists twice shows its mount both times', async (t) => {
  const { traffic } = await admitted({ url: OWN_URL, traffic: [canary, { ...canary, revisionName: 'cart-3' }] });
  t.deepEqual(
    traffic.map(({ url }) => url),
    Array(2).fill('http://apps.example.com/shop/canary-cart/'),
  );
});

test.serial('only public, mounted Routes of our class are changed', async (t) => {
  const ofClass = (name) => ({ annotations: { 'networking.knative.dev/ingress.class': name } });
  t.is(await shownUrl(ofClass('kourier.ingress.networking.knative.dev')), OWN_URL);
  t.is(await shownUrl({ annotations: { 'portico.knative.dev/mount': 'false' } }), OWN_URL);
  for (const status of [undefined, {}, { url: 'http://cart.shop.svc.cluster.local' }]) {
    t.deepEqual(await admitted(status), { ...status });
  }
  await gateway.apply(network({ 'ingress-class': 'kourier.ingress.networking.knative.dev' }));
  t.is(await shownUrl(), OWN_URL);
  t.is(await shownUrl(ofClass(INGRESS_CLASS)), MOUNT);
});

test.serial('a tag’s URL follows tag-template, as its mount does', async (t) => {
  await gateway.apply(network({ 'tag-template': '{{.Name}}-{{.Tag}}' }));
  t.is((await admitted(TAGGED)).traffic[1].url, 'http://apps.example.com/shop/cart-canary/');
});

test.serial('the scheme is https with a certificate, or where Serving is told that TLS ends in front', async (t) => {
  const secure = 'https://apps.example.com/shop/cart/';
  const { issue } = await testAuthority();
  await gateway.apply(tlsSecret('knative-serving', 'apps', await issue(['apps.example.com'])));
  await gateway.configure({ 'shared-hosts': '- { host: apps.example.com, tls: { secret: apps } }' });
  t.is(await shownUrl(), secure);
  await gateway.configure({});
  t.is(await shownUrl(), MOUNT);
  await gateway.apply(network({ 'default-external-scheme': 'https' }));
  t.is(await shownUrl(), secure);
});

test.serial('a path that another Route holds is withheld, and the next shared host is shown', async (t) => {
  const holder = route('outlet/cart', 'cart-1');
  t.teardown(() => gateway.remove(holder));
  const flat = `- { host: flat.test, path-template: '/{{.Name}}' }`;
  await gateway.apply(holder, namespace('shop', { team: 'web' }));
  await gateway.configure({ 'shared-hosts': flat });
  t.is(await shownUrl(), OWN_URL);
  t.is(await shownUrl({ namespace: 'outlet' }), 'http://flat.test/cart/');
  await gateway.configure({
    'shared-hosts': `${flat}\n- { host: apps.example.com, namespace-selector: { matchLabels: { team: web } } }`,
  });
  t.is(await shownUrl(), MOUNT);
});

test.serial('a hand-written rule at the mount withholds it only where that rule would keep the path', async (t) => {
  for (const [space, expected] of Object.entries({ shop: OWN_URL, portal: MOUNT })) {
    const manual = kingress(`${space}/manual`, rule('apps.example.com', path('home', { path: '/shop/cart/' })));
    await gateway.apply(manual);
    t.is(await shownUrl(), expected);
    await gateway.remove(manual);
  }
});

test.serial('bad settings are refused by key, and other ConfigMaps pass', async (t) => {
  const bad = { 'route-shards': 'many', 'publish-url': 'perhaps' };
  const { allowed, status } = await review('/settings', settings(bad));
  t.false(allowed);
  t.regex(status.message, /route-shards/);
  t.regex(status.message, /publish-url/);
  t.true((await review('/settings', settings(undefined))).allowed);
  t.true((await review('/settings', configMap('config-network', bad))).allowed);
});

test.serial('what is no AdmissionReview gets an error', async (t) => {
  t.is((await post('/routes', '{')).status, 400);
  t.is((await post('/settings', '{"request":{}}')).status, 400);
  t.is((await post('/other', '{}')).status, 404);
});
