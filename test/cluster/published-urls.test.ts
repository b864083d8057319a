import test from 'ava';
import { IDENTITY_NAME, MUTATING_WEBHOOKS, pathOf, ROUTES, SECRETS } from '../../src/api/names.ts';
import { renewIdentity } from '../../src/pki/identity.ts';
import * as x509 from '../../src/pki/issue.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { send } from '../harness/client.ts';
import { settings } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { ECHO_IMAGE, knativeService, serviceReady, showsUrl } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

const ROUTE_WEBHOOK = pathOf(MUTATING_WEBHOOKS, { name: 'routes.webhook.portico.knative.dev' });
const APPS = 'apps.example.com';
const mountOf = (id) => `http://${APPS}/${id}/`;
const ownUrlOf = (id) => `http://${id.split('/').reverse().join('.')}.example.com`;
/** It has a Route with a URL, and never a Ready revision or a KIngress. */
const pending = (id, options) => knativeService(id, { image: 'unpublished', ...options });
let portico;
let cluster;

const shows = (id, url) => showsUrl(portico, id, url);

/** The writes to Routes' statuses so far, those that changed nothing included. */
async function statusWrites() {
  const metrics = await cluster.kubectl(['get', '--raw=/metrics']);
  const counters = metrics.match(/^apiserver_request_total\{.*resource="routes".*subresource="status".*$/gm);
  return counters.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** A loop shows as time passes, and nothing marks its absence. */
async function writesInAWhile() {
  const before = await statusWrites();
  await new Promise((resolve) => setTimeout(resolve, 2000));
  return (await statusWrites()) - before;
}

function aimWebhookAt(path) {
  const patch = [{ op: 'replace', path: '/webhooks/0/clientConfig/service/path', value: path }];
  return cluster.client.request('PATCH', ROUTE_WEBHOOK, {
    body: patch,
    contentType: 'application/json-patch+json',
  });
}

test.before(async () => {
  portico = await porticoCluster({ serving: true, settings: { 'shared-hosts': APPS }, images: ECHO_IMAGE });
  ({ cluster } = portico);
});
test.after.always(() => portico?.stop());

test.serial('kubectl get ksvc shows the mount, for tags too, and then the writes stop', async (t) => {
  await portico.apply(knativeService('shop/cart', { traffic: [{ latestRevision: true, percent: 100, tag: 'new' }] }));
  await serviceReady(portico, 'shop/cart');
  const { traffic, address } = await shows('shop/cart', mountOf('shop/cart'));
  t.regex(await cluster.kubectl(['get', 'ksvc', '-n', 'shop']), /cart +http:\/\/apps.example.com\/shop\/cart\/ /);
  t.is(traffic[0].url, mountOf('shop/new-cart'));
  t.is(await portico.reach(traffic[0].url), 'cart-v1');
  t.is(address.url, 'http://cart.shop.svc.cluster.local');
  t.deepEqual((await portico.object('shop/cart')).spec.rules[1].hosts, ['cart.shop.example.com']);
  await waitFor('the writes to stop', async () => (await writesInAWhile()) === 0, { timeoutMs: 20_000 });
});

test.serial('a Route of another class keeps its URL until it becomes ours', async (t) => {
  const annotations = { 'networking.knative.dev/ingress.class': 'kourier.ingress.networking.knative.dev' };
  await portico.apply(pending('shop/other', { annotations }));
  await shows('shop/other', ownUrlOf('shop/other'));
  t.is((await portico.object('shop/other', ROUTES)).status.annotations, undefined);
  await cluster.kubectl(['annotate', 'ksvc/other', '--namespace=shop', 'networking.knative.dev/ingress.class-']);
  await shows('shop/other', mountOf('shop/other'));
});

test.serial('the URL turns https when the host gets a certificate', async (t) => {
  const { certificate: ca, issue } = await testAuthority();
  await portico.apply(tlsSecret('knative-serving', 'apps', await issue([APPS])));
  await cluster.configure({ 'shared-hosts': `- { host: ${APPS}, tls: { secret: apps } }` });
  const { url, traffic } = await shows('shop/cart', `https://${APPS}/shop/cart/`);
  t.is(traffic[0].url, `https://${APPS}/shop/new-cart/`);
  t.is(await waitFor('the certificate', () => portico.reach(url, { ca })), 'cart-v1');
});

test.serial('turning the setting or the shared host off restores Serving’s URLs', async (t) => {
  for (const off of [{ 'publish-url': 'false' }, { 'shared-hosts': null }]) {
    await cluster.configure({ 'shared-hosts': APPS, 'publish-url': null });
    await shows('shop/cart', mountOf('shop/cart'));
    await cluster.configure(off);
    const { traffic } = await shows('shop/cart', ownUrlOf('shop/cart'));
    t.is(traffic[0].url, ownUrlOf('shop/new-cart'));
    t.is((await portico.object('shop/cart', ROUTES)).status.annotations, undefined);
    await shows('shop/other', ownUrlOf('shop/other'));
  }
});

test.serial('a path is withheld once another Service takes it, and shown again when that one goes', async (t) => {
  await cluster.configure({ 'shared-hosts': `- { host: ${APPS}, path-template: '/{{.Name}}' }` });
  await shows('shop/other', mountOf('other'));
  const rival = knativeService('outlet/other');
  await portico.apply(rival);
  await serviceReady(portico, 'outlet/other');
  await shows('outlet/other', mountOf('other'));
  await shows('shop/other', ownUrlOf('shop/other'));
  await portico.remove(rival);
  await t.notThrowsAsync(shows('shop/other', mountOf('other')));
});

test.serial('kubectl apply refuses bad settings, and says what to write', async (t) => {
  const apply = (data) => cluster.kubectl(['apply', '--filename=-'], JSON.stringify(settings(data)));
  await t.throwsAsync(apply({ 'shared-hosts': `- { host: ${APPS}, path-template: '/{{.Nmae}}' }` }), {
    message: /shared-hosts.*Nmae.*\.Name/s,
  });
  await apply({ 'shared-hosts': APPS });
  await shows('shop/cart', mountOf('shop/cart'));
});

test.serial('a webhook that fails while the controller runs causes no stall and no write loop', async (t) => {
  await aimWebhookAt('/nowhere');
  // The API server takes a moment to use the new configuration.
  await waitFor('the webhook to fail', async () => {
    const at = pathOf(ROUTES, { namespace: 'shop', name: 'cart', subresource: 'status' });
    const { status } = await cluster.client.patch(`${at}?dryRun=All`, { status: { url: ownUrlOf('shop/cart') } });
    return status.url === ownUrlOf('shop/cart');
  });
  await portico.apply(knativeService('shop/late'));
  await serviceReady(portico, 'shop/late');
  t.is(await portico.reach(mountOf('shop/late')), 'late-v1');

  const version = async () => (await portico.object('shop/late', ROUTES)).metadata.resourceVersion;
  const before = await version();
  const writes = await writesInAWhile();
  t.is(await version(), before);
  t.true(writes < 10, `${writes} writes`);

  await aimWebhookAt('/routes');
  await shows('shop/late', mountOf('shop/late'));
});

test.serial('Serving carries on with the controller gone, and URLs are put right when it is back', async (t) => {
  const scale = (replicas) =>
    cluster.kubectl(['scale', '-n', 'knative-serving', 'deployment/net-portico-controller', `--replicas=${replicas}`]);
  await scale(0);
  await waitFor('the controller to stop', () => cluster.pods('knative-serving', 'net-portico').length === 0);
  await portico.apply(pending('shop/meanwhile'));
  await shows('shop/meanwhile', ownUrlOf('shop/meanwhile'));
  await scale(1);
  await t.notThrowsAsync(shows('shop/meanwhile', mountOf('shop/meanwhile')));
});

test.serial('the webhooks follow a change of the controller’s certificate and CA', async (t) => {
  const name = 'net-portico-controller.knative-serving.svc';
  const identity = await renewIdentity(x509, undefined, [name, `${name}.cluster.local`]);
  await cluster.client.patch(pathOf(SECRETS, { namespace: 'knative-serving', name: IDENTITY_NAME }), {
    stringData: identity,
  });
  const [{ address }] = cluster.pods('knative-serving', 'net-portico');
  await waitFor('the new certificate', () =>
    send({ address, https: 8443 }, `https://${name}/`, { ca: identity['ca.crt'] }),
  );
  await waitFor('the new CA', async () => {
    const { webhooks } = await cluster.client.get(ROUTE_WEBHOOK);
    return atob(webhooks[0].clientConfig.caBundle) === identity['ca.crt'];
  });
  await portico.apply(pending('shop/renewed'));
  await t.notThrowsAsync(shows('shop/renewed', mountOf('shop/renewed')));
});
