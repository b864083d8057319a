// Chromium signs in at a real OpenID provider, through two gateway pods of the shipped manifests.
import test from 'ava';
import { openPage } from '../harness/browser.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { send } from '../harness/client.ts';
import { netPortico } from '../harness/command.ts';
import { guarded, SHARED } from '../harness/guarded-gateway.ts';
import { route, service, settings } from '../harness/objects.ts';
import { allReady, controllers, deletePod, gateways, listenerOf } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { CLIENT_SECRET, clientSecret, startProvider } from '../harness/provider.ts';
import { waitFor } from '../harness/wait.ts';

const CART = `${SHARED}/shop/cart/`;
const COOKIE = '__Host-Http-portico.corp.';
let portico;
let provider;
let app;
let ca;

test.before(async () => {
  portico = await porticoCluster();
  const address = portico.cluster.nodeAddress;
  const authority = await testAuthority();
  ca = authority.certificate;
  provider = await startProvider(undefined, { origins: [SHARED], address, tls: await authority.issue([address]) });
  app = await portico.backend(undefined, 'app');
  const providers = [
    provider.entry('corp', { 'client-secret': { secret: 'oidc' }, 'ca-secret': 'corp-ca' }),
    { name: 'cluster', issuer: 'kubernetes' },
  ];
  const allow = [{ claim: 'kubernetes.io.serviceaccount.name', values: ['checkout'] }];
  await portico.apply(
    clientSecret('oidc'),
    { ...clientSecret('corp-ca'), data: { 'ca.crt': btoa(ca) } },
    tlsSecret('knative-serving', 'apps', await authority.issue(['apps.example.com'])),
    settings({
      'shared-hosts': '[{host: apps.example.com, tls: {secret: apps}}]',
      'identity-providers': JSON.stringify(providers),
    }),
    service('shop/app', app),
    route('shop/open', 'app'),
    guarded('shop/cart', { provider: 'corp' }),
    guarded('shop/admin', { provider: 'corp', allow: [{ claim: 'groups', values: ['admins'] }] }),
    guarded('shop/api', { provider: 'cluster', audiences: ['api'], allow }, { spec: { clusterLocal: true } }),
    ['checkout', 'other'].map((name) => ({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace: 'shop', name },
    })),
  );
  await portico.ready('shop/open', 'shop/cart', 'shop/admin', 'shop/api');
  await untilEveryGateway(302, { accept: 'text/html' });
});
test.after.always(() => {
  for (const server of [provider, app]) server?.stop();
  return portico?.stop();
});

async function statusOnEachGateway(headers) {
  const ask = async (pod) => (await send(listenerOf(pod), CART, { ca, headers })).status;
  return Promise.all(gateways(portico.cluster).map(ask));
}

function untilEveryGateway(status, headers) {
  return waitFor(`every gateway to answer ${status}`, async () =>
    (await statusOnEachGateway(headers)).every((each) => each === status),
  );
}

test.serial('a user signs in, stays signed in through renewal, rotation and restarts, and signs out', async (t) => {
  const hosts = { 'apps.example.com': portico.external.address, [provider.address]: provider.address };
  const { page } = await openPage(t, { hosts, ignoreHTTPSErrors: true });
  const context = page.context();
  const sessionCookies = async () => (await context.cookies(SHARED)).filter(({ name }) => name.startsWith(COOKIE));
  const visit = async (url) => (await (await page.goto(url)).json()).headers;
  const fetched = (url) =>
    page.evaluate(async (target) => {
      const response = await fetch(target);
      return response.ok ? (await response.json()).headers['x-portico-user'] : response.status;
    }, url);

  await page.goto(`${SHARED}/shop/open/`);
  t.is(await fetched(CART), 401);
  await page.goto(`${CART}items?q=1`);
  await page.fill('input', 'eve');
  await page.click('button');
  await page.waitForURL(`${CART}items?q=1`);
  t.like(await visit(CART), { 'x-portico-user': 'eve', cookie: undefined });
  t.is(await fetched(`${SHARED}/shop/admin/`), 403);
  t.false((await sessionCookies()).some(({ name }) => /nonce|verifier/.test(name)));

  const echoed = await page.evaluate(
    (url) =>
      new Promise((resolve, reject) => {
        const socket = new WebSocket(url);
        socket.onopen = () => socket.send('hello');
        socket.onmessage = ({ data }) => resolve(JSON.parse(data));
        socket.onerror = reject;
      }),
    CART.replace('https', 'wss'),
  );
  t.like(echoed, { text: 'hello', headers: { 'x-portico-user': 'eve', cookie: undefined } });

  t.like(await visit(`${SHARED}/shop/open/`), { 'x-portico-user': undefined, cookie: undefined });
  t.is(await page.evaluate(() => document.cookie), '');

  // A browser drops these three when the tokens expire.
  await context.clearCookies({ name: /\.(hmac|expires|id)/ });
  t.is(await fetched(CART), 'eve');
  t.deepEqual(provider.grants, ['authorization_code', 'refresh_token']);

  provider.rotate();
  await untilEveryGateway(200, await provider.bearer());
  t.is(await fetched(CART), 'eve');

  provider.down = true;
  const { cluster } = portico;
  await Promise.all(controllers(cluster).map((pod) => deletePod(cluster, pod)));
  const before = gateways(cluster);
  await Promise.all(before.map((pod) => deletePod(cluster, pod)));
  await waitFor('new gateways', () => gateways(cluster).filter((pod) => !before.includes(pod)).length === 2);
  await allReady('the gateways', () => gateways(cluster));
  const cookie = (await sessionCookies()).map(({ name, value }) => `${name}=${value}`).join('; ');
  t.deepEqual(await statusOnEachGateway({ cookie }), [200, 200]);
  t.deepEqual(await statusOnEachGateway({}), [401, 401]);
  provider.down = false;

  // The browser would use its connection to an old gateway for as long as that one runs.
  await waitFor('the old gateways to go', () => cluster.pods('portico-system').length === 2);
  await waitFor('the Service to lead to the new gateways', () => portico.send(CART, { ca }));
  t.like(await visit(CART), { 'x-portico-user': 'eve' });
  await page.goto(`${SHARED}/.portico/logout`);
  await page.click('button');
  await page.getByText('Signed out').waitFor();
  t.deepEqual(await sessionCookies(), []);
  await page.goto(CART);
  t.true(await page.isVisible('input'));
});

test.serial('a service-account token of the audience is taken, also from pods', async (t) => {
  const status = async (account, audience, listener, url) => {
    const token = await portico.cluster.kubectl(['-n', 'shop', 'create', 'token', account, '--audience', audience]);
    const { json, status } = await send(listener, url, { headers: { authorization: `Bearer ${token.trim()}` } });
    return json?.headers?.['x-portico-user'] ?? status;
  };
  for (const way of [
    [portico.external, 'http://api.shop.example.com/'],
    [portico.local, 'http://api.shop.svc.cluster.local/'],
  ]) {
    t.is(await status('checkout', 'api', ...way), 'system:serviceaccount:shop:checkout');
    t.is(await status('checkout', 'elsewhere', ...way), 401);
    t.is(await status('other', 'api', ...way), 403);
  }
});

test.serial('doctor checks each provider, and prints the redirect URIs', async (t) => {
  const report = await waitFor('both providers to answer', async () => {
    const { stdout } = await netPortico(['doctor', '--kubeconfig', portico.cluster.kubeconfig]);
    if (/corp: \S+ answers/.test(stdout)) return stdout;
    throw new Error(stdout);
  });
  t.regex(report, /cluster: kubernetes answers, with 1 key/);
  t.regex(report, /redirect URIs: https:\/\/apps\.example\.com\/\.portico\/callback, https:\/\/admin\.shop/);
  t.false(report.includes(CLIENT_SECRET));
});
