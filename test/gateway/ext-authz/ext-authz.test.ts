import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { startBackend } from '../../harness/backend.ts';
import { testAuthority } from '../../harness/certificates.ts';
import { openWebSocket, steadyLoad } from '../../harness/client.ts';
import { eventually, LAYOUTS } from '../../harness/gateway.ts';
import { domainMapping, kingress, namespace, path, route, rule, service } from '../../harness/objects.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

const subjectOf = ({ headers }) => [headers['x-portico-namespace'], headers['x-portico-service']].join('/');

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  for (const protocol of ['grpc', 'http']) {
    const scenario = (title, body, decide = undefined) =>
      test.serial(`${layout}, ${protocol}: ${title}`, async (t) => {
        const { checks, settings } = await startAuthorizer(t, protocol, { decide });
        await body(t, await startShop(t, { ...settings, 'route-shards': shards }), checks);
      });

    scenario('every client is checked, by Service and full path, and readiness is not', async (t, gateway, checks) => {
      await gateway.apply(domainMapping('shop/www.shop.test', 'cart'));
      await gateway.ready('shop/www.shop.test');
      t.deepEqual(checks, []);

      const headers = {
        'k-network-probe': 'probe',
        'k-network-hash': 'override',
        'user-agent': 'Knative-Ingress-Probe',
        'x-portico-namespace': 'bank',
        'x-portico-service': 'vault',
      };
      for (const url of [`${CART_HOST}/healthz`, `${CART_MOUNT}/`, 'http://www.shop.test/']) {
        t.is(await gateway.reach(url, { headers }), 401);
        t.is(await gateway.reach(url, PASS), 'cart-1');
      }
      t.is(await gateway.reach('http://cart.shop.svc/', { headers }, gateway.local), 401);
      t.deepEqual(checks.map(subjectOf), Array(7).fill('shop/cart'));

      await gateway.send('http://apps.example.com/bank/vault/%2e%2e/../shop/cart/x?q=1', PASS);
      t.like(checks.at(-1), { host: 'apps.example.com', path: '/shop/cart/x?q=1', client: 'kourier' });
      await gateway.send('http://apps.example.com/nobody/home/', { headers });
      t.false(checks.some((check) => /bank|vault/.test(subjectOf(check))));

      const live = 'ws://apps.example.com/shop/cart/';
      await t.throwsAsync(openWebSocket(t, gateway.external, live), { message: /401/ });
      t.like(await (await openWebSocket(t, gateway.external, live, PASS)).echo('hi'), { text: 'hi' });
    });

    const login = { location: '/login?next=1', 'set-cookie': 'state=1; Path=/' };
    scenario(
      "the server's own redirect and cookie get no prefix",
      async (t, gateway) => {
        const { status, headers } = await gateway.send(`${CART_MOUNT}/`);
        t.is(status, 302);
        t.is(headers.location, login.location);
        t.deepEqual(headers['set-cookie'], [login['set-cookie']]);
        const renewed = await gateway.send(`${CART_MOUNT}/`, PASS);
        t.deepEqual(renewed.headers['set-cookie'], protocol === 'grpc' ? ['session=2; Path=/'] : undefined);
      },
      ({ headers }) =>
        headers.authorization
          ? { status: 200, headers: { 'set-cookie': 'session=2; Path=/' } }
          : { status: 302, headers: login },
    );
  }

  test.serial(`${layout}: only the operator exempts a Service, and challenges and redirects are exempt`, async (t) => {
    const { settings } = await startAuthorizer(t, 'grpc');
    const labels = { public: 'true' };
    const gateway = await startShop(t, { ...settings, 'route-shards': shards }, { labels });
    const reach = (...urls) => Promise.all(urls.map((url) => gateway.reach(url)));
    const both = [CART_HOST, `${CART_MOUNT}/`];
    const byLabel = { 'extauthz-exempt-service-selector': 'public=true' };
    const byNamespace = { 'extauthz-exempt-namespace-selector': 'open' };
    t.deepEqual(await reach(...both, CART_MOUNT), [401, 401, 308]);

    await gateway.configure({ ...byLabel, ...byNamespace });
    t.deepEqual(await reach(...both), [401, 401]);
    await gateway.apply(namespace('shop', { open: 'yes' }));
    t.deepEqual(await reach(...both), ['cart-1', 'cart-1']);

    await gateway.apply(route('shop/cart', 'cart-1'), domainMapping('shop/www.shop.test', 'cart', { labels }));
    t.deepEqual(await reach(...both, 'http://www.shop.test/'), [401, 401, 401]);
    await gateway.configure(byNamespace);
    t.deepEqual(await reach(...both, 'http://www.shop.test/'), ['cart-1', 'cart-1', 'cart-1']);

    await gateway.configure({});
    const token = '/.well-known/acme-challenge/token';
    await gateway.apply(kingress('shop/acme', rule('acme.test', [path('cart-1', { path: token }), path('cart-1')])));
    t.deepEqual(await reach(`http://acme.test${token}`, `http://acme.test${token}/../../../admin`), ['cart-1', 401]);
  });

  test.serial(`${layout}: backend flips under load with a slow server lose nothing`, async (t) => {
    const { settings } = await startAuthorizer(t, 'grpc', { decide: () => sleep(40, { status: 200 }) });
    const gateway = await startShop(t, { ...settings, 'route-shards': shards });
    const load = steadyLoad(() => gateway.send(`${CART_MOUNT}/`), { clients: 8 });
    t.teardown(load.stop);
    let previous = service('shop/cart-1', gateway.backend);
    for (let revision = 2; revision < 12; revision++) {
      const name = `cart-${revision}`;
      const backend = await startBackend(t, name);
      const next = service(`shop/${name}`, backend);
      await gateway.apply(next, route('shop/cart', name));
      await gateway.ready('shop/cart');
      await gateway.remove(previous);
      await eventually(`a request to reach ${name}`, () => backend.requests.length > 0);
      previous = next;
    }
    t.deepEqual((await load.stop()).failures, []);
  });
}

test.serial(
  "a gRPC server gets Kourier's context extensions, and a tenant's label replaces none of ours",
  async (t) => {
    const { checks, settings } = await startAuthorizer(t, 'grpc');
    const gateway = await startShop(t, settings, { labels: { team: 'web', visibility: 'ClusterLocal' } });
    const labels = { 'serving.knative.dev/service': 'other', brand: 'shop' };
    await gateway.apply(domainMapping('shop/www.shop.test', 'cart', { labels }));
    const context = { client: 'kourier', team: 'web', 'serving.knative.dev/service': 'cart', visibility: 'ExternalIP' };
    for (const url of [CART_HOST, `${CART_MOUNT}/`, 'http://www.shop.test/']) {
      await gateway.send(url);
      t.like(checks.at(-1), { context });
    }
    t.is(checks.at(-1).context.brand, 'shop');
    await gateway.sendLocal('http://cart.shop.svc/');
    t.like(checks.at(-1), { context: { ...context, visibility: 'ClusterLocal' } });
  },
);

test.serial(
  'the server sees the start of the body, in the form and under the prefix that the settings ask for',
  async (t) => {
    const [grpc, http] = [await startAuthorizer(t, 'grpc'), await startAuthorizer(t, 'http')];
    const gateway = await startShop(t, grpc.settings);
    const body = 'x'.repeat(10_000);
    const post = async (settings) => {
      await gateway.configure(settings);
      t.is((await gateway.send(`${CART_MOUNT}/pay`, { ...PASS, method: 'POST', body })).json.body, body);
    };
    await post({});
    t.is(grpc.checks.at(-1).body.length, 8192);
    await post({ 'extauthz-max-request-body-bytes': '4', 'extauthz-pack-as-bytes': 'true' });
    t.like(grpc.checks.at(-1), { body: undefined, rawBody: Buffer.from('xxxx') });
    await post({ 'extauthz-max-request-body-bytes': '0' });
    t.like(grpc.checks.at(-1), { body: undefined, rawBody: undefined });
    await post({ ...http.settings, 'extauthz-max-request-body-bytes': '2', 'extauthz-path-prefix': '/check' });
    t.like(http.checks.at(-1), { body: 'xx', path: '/check/shop/cart/pay' });
  },
);

test.serial('a connection that is open while the protocol changes is checked by the new server', async (t) => {
  const [grpc, http] = [await startAuthorizer(t, 'grpc'), await startAuthorizer(t, 'http')];
  const gateway = await startShop(t, grpc.settings);
  const options = { agent: new Agent({ keepAlive: true }), headers: { ...PASS.headers, cookie: 'a=1' } };
  t.teardown(() => options.agent.destroy());
  t.is(await gateway.reach(CART_HOST, options), 'cart-1');
  await gateway.configure(http.settings);
  await eventually('the new server', async () => (await gateway.send(CART_HOST, options)) && http.checks.length > 0);
  t.is(await gateway.reach(CART_HOST, options), 'cart-1');
  t.regex(await gateway.admin('/stats?filter=^http.external_http.downstream_cx_total'), /: 1\n$/);
  t.deepEqual([grpc.checks[0].headers.cookie, http.checks[0].headers.cookie], ['a=1', undefined]);
});

test.serial('a server that does not answer in time denies, unless the failure mode allows', async (t) => {
  const silent = { decide: () => new Promise(() => {}) };
  const gateway = await startShop(t);
  for (const protocol of ['grpc', 'http']) {
    const settings = { ...(await startAuthorizer(t, protocol, silent)).settings, 'extauthz-timeout': '50' };
    await gateway.configure(settings);
    t.is(await gateway.reach(CART_HOST), 403);
    await gateway.configure({ ...settings, 'extauthz-failure-mode-allow': 'true' });
    t.is(await gateway.reach(CART_HOST), 'cart-1');
  }
});

test.serial('an https server is asked only if its certificate has the right CA and name', async (t) => {
  const [authority, stranger] = [await testAuthority(), await testAuthority()];
  const caSecret = ({ certificate }) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: 'knative-serving', name: 'auth-ca' },
    data: { 'ca.crt': btoa(certificate) },
  });
  const serverFor = async (name) => startAuthorizer(t, 'https', { pair: await authority.issue([name]) });
  const [right, misnamed] = [await serverFor('localhost'), await serverFor('other.test')];
  const gateway = await startShop(t, { ...right.settings, 'extauthz-ca-secret': 'auth-ca' });
  t.is(await gateway.reach(CART_HOST, PASS), 403);
  t.regex((await gateway.event('InvalidCertificate')).message, /^extauthz-ca-secret/);
  t.regex(await gateway.admin('/stats?filter=init_fetch_timeout'), /^(.*: 0\n)+$/);

  await gateway.apply(caSecret(stranger));
  t.is(await gateway.reach(CART_HOST, PASS), 403);
  t.deepEqual(right.checks, []);
  await gateway.apply(caSecret(authority));
  await eventually('the new CA', async () => (await gateway.reach(CART_HOST, PASS)) === 'cart-1');
  t.is(await gateway.reach(CART_HOST), 401);

  await gateway.configure(misnamed.settings);
  t.is(await gateway.reach(CART_HOST, PASS), 403);
  t.deepEqual(misnamed.checks, []);
});
