import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket } from '../../harness/client.ts';
import { scenarios } from '../../harness/gateway.ts';
import { configMap, domainMapping, kingress, namespace, path, route, rule, service } from '../../harness/objects.ts';

const APPS = 'http://apps.example.com';
const urlOf = (gateway, id) => gateway.object(id).status.annotations['portico.knative.dev/url'];

/** Answers with the Location and cookies that the request asks for. */
function redirecting({ headers }, response) {
  if (headers.goto) response.setHeader('location', headers.goto);
  if (headers.bake) response.setHeader('set-cookie', JSON.parse(headers.bake));
  response.writeHead(302).end();
}

const scenario = scenarios(test, {
  backends: ['shop/cart-1', 'shop/cart-2', 'bank/vault-1', 'portal/home'],
  base: { 'shared-hosts': 'apps.example.com' },
});

scenario('a mount strips its prefix, ends at a segment, and adds the final slash', async (t, gateway) => {
  await gateway.apply(route('shop/cart', 'cart-1'));
  await gateway.ready('shop/cart');
  t.is(urlOf(gateway, 'shop/cart'), `${APPS}/shop/cart/`);
  t.is((await gateway.send(`${APPS}/shop/cart/x?q=/..`)).json.url, '/x?q=/..');
  t.is((await gateway.send('http://APPS.example.com.:8/shop/cart/')).json.headers.host, 'APPS.example.com.:8');
  t.is(await gateway.reach(`${APPS}/shop/cart2`), 404);
  t.is(await gateway.reach('http://cart.shop.example.com/'), 'shop/cart-1');
  t.like(await gateway.send(`${APPS}:30080/shop/cart?q`), {
    status: 308,
    headers: { location: `${APPS}:30080/shop/cart/?q` },
  });
  const socket = await openWebSocket(t, gateway.external, 'ws://apps.example.com/shop/cart/live');
  t.like(await socket.echo('hi'), { url: '/live', text: 'hi' });
});

scenario('a client cannot forge the forwarded headers, or the private ones', async (t, gateway) => {
  await gateway.apply(route('shop/cart', 'cart-1'));
  const headers = {
    'x-forwarded-prefix': '/bank',
    'x-forwarded-host': 'evil.test',
    'x-forwarded-proto': 'https',
    forwarded: 'host=evil.test',
    'x-portico-scheme': 'https',
    'x-portico-listener': 'local',
    'x-portico-shard': '3',
  };
  const { json, headers: answered } = await gateway.send(`${APPS}/shop/cart/`, { headers });
  t.like(json.headers, {
    'x-forwarded-prefix': '/shop/cart',
    'x-forwarded-host': 'apps.example.com',
    'x-forwarded-proto': 'http',
    forwarded: undefined,
    'x-portico-listener': undefined,
    'x-portico-scheme': undefined,
  });
  t.deepEqual(
    Object.keys(answered).filter((name) => name.startsWith('x-portico')),
    [],
  );
  t.is(await gateway.reach('http://cart.shop.svc/', { headers }), 404);
});

scenario('no spelling of a path crosses into another mount unnoticed', async (t, gateway) => {
  await gateway.apply(route('shop/cart', 'cart-1'), route('bank/vault', 'vault-1'));
  for (const up of ['../..', '%2e%2e/%2E%2E', '..\\..', '..;/..;']) {
    t.like(
      (await gateway.send(`${APPS}/shop/cart/${up}/bank/vault/x`)).json,
      { backend: 'bank/vault-1', url: '/x' },
      up,
    );
  }
  for (const tail of ['/..%2F..%2Fbank/vault/', '//bank/vault/', '/a%2Fb;k=v']) {
    t.like((await gateway.send(`${APPS}/shop/cart${tail}`)).json, { backend: 'shop/cart-1', url: tail });
  }
  t.is(await gateway.reach(`${APPS}/shop%2Fcart/`), 404);
});

scenario('a tag has its own mount, and its header works under the Service’s', async (t, gateway) => {
  await gateway.apply(route('shop/cart', 'cart-1', { tags: { canary: 'cart-2' } }));
  await gateway.ready('shop/cart');
  t.is(await gateway.reach(`${APPS}/shop/cart/`), 'shop/cart-1');
  t.is(await gateway.reach(`${APPS}/shop/canary-cart/`), 'shop/cart-2');
  t.is(await gateway.reach(`${APPS}/shop/cart/`, { headers: { 'knative-serving-tag': 'canary' } }), 'shop/cart-2');

  await gateway.configure({ 'shared-hosts': '- host: apps.example.com\n  path-template: /try/{{.Tag}}' });
  t.is(await gateway.reach(`${APPS}/try/canary/`), 'shop/cart-2');
  t.is(await gateway.reach(`${APPS}/shop/cart/`), 404);
});

scenario('Location and cookie paths that leave the mount get its prefix, and nothing else does', async (t, gateway) => {
  const backend = await startBackend(t, 'login', { handle: redirecting });
  const untouched = { annotations: { 'portico.knative.dev/rewrite-responses': ' False' } };
  await gateway.apply(
    service('shop/login', backend),
    route('shop/app', 'login'),
    route('shop/raw', 'login', untouched),
    kingress('shop/status', rule('apps.example.com', path('login', { path: '/status' }))),
  );
  const location = async (url, goto) => (await gateway.send(url, { headers: { goto } })).headers.location;
  const moved = {
    '/login?next=/': '/shop/app/login?next=/',
    '/': '/shop/app/',
    '/shop/app2': '/shop/app/shop/app2',
    '/100%25': '/shop/app/100%25',
    [`${APPS}/login`]: `${APPS}/shop/app/login`,
    'https://APPS.example.com:443?q': 'https://APPS.example.com:443/shop/app/?q',
    '//apps.example.com/x': '//apps.example.com/shop/app/x',
  };
  for (const [from, to] of Object.entries(moved)) t.is(await location(`${APPS}/shop/app/`, from), to);
  for (const kept of [
    '/shop/app',
    '/shop/app/x',
    'next',
    '?q',
    '//other.test/x',
    `${APPS}:81/x`,
    `${APPS}.evil.test/`,
    'app://apps.example.com/x',
  ]) {
    t.is(await location(`${APPS}/shop/app/`, kept), kept);
  }
  const continued = { method: 'POST', body: 'form', headers: { goto: '/done', expect: '100-continue' } };
  t.is((await gateway.send(`${APPS}/shop/app/`, continued)).headers.location, '/shop/app/done');
  const forged = { headers: { goto: '/login', 'x-forwarded-prefix': '/bank' } };
  t.is((await gateway.send(`${APPS}/status`, forged)).headers.location, '/login', 'a rule outside any mount');
  t.is(await location(`${APPS}/shop/raw/`, '/login'), '/login');
  t.is(await location('http://app.shop.example.com/', '/login'), '/login');

  const bake = JSON.stringify(['a=1; Path=/; HttpOnly', 'path=/x; pAth = /api', 'c=3', 'd=4; Path=/shop/app/x']);
  t.deepEqual((await gateway.send(`${APPS}/shop/app/`, { headers: { bake } })).headers['set-cookie'], [
    'a=1; Path=/shop/app/; HttpOnly',
    'path=/x; pAth = /shop/app/api',
    'c=3; Path=/shop/app/',
    'd=4; Path=/shop/app/x',
  ]);
});

scenario('annotations keep the prefix or decline the mount, and a mistyped one is reported', async (t, gateway) => {
  const annotated = (key, value) =>
    route('shop/cart', 'cart-1', { annotations: { [`portico.knative.dev/${key}`]: value } });
  await gateway.apply(annotated('prefix', 'Keep '));
  t.is((await gateway.send(`${APPS}/shop/cart/x`)).json.url, '/shop/cart/x');
  await gateway.apply(annotated('mount', 'FALSE'));
  t.is(await gateway.reach(`${APPS}/shop/cart/`), 404);
  t.is(await gateway.reach('http://cart.shop.example.com/'), 'shop/cart-1');
  await gateway.apply(annotated('prefix', 'kep'));
  t.like(await gateway.until('shop/cart', 'False'), {
    reason: 'InvalidMount',
    message: 'metadata.annotations["portico.knative.dev/prefix"]: "kep" is not understood; write keep or strip',
  });
});

scenario('each shared host picks its own Services and paths, and follows namespace labels live', async (t, gateway) => {
  const labels = { project: 'forecasts' };
  await gateway.apply(
    configMap('config-domain', { 'example.com': '', 'corp.example.com': '' }),
    namespace('shop', { team: 'web' }),
    route('shop/cart', 'cart-1', { labels, tags: { canary: 'cart-2' } }),
    route('bank/vault', 'vault-1', { domain: 'corp.example.com' }),
  );
  await gateway.configure({
    'shared-hosts': `
        - { host: labelled.test, url: "http://labelled.test:30080", path-template: '/{{index .Labels "project"}}' }
        - { host: web.test, namespace-selector: { matchLabels: { team: web } } }
        - { host: public.test, domains: [example.com] }`,
  });
  await gateway.ready('shop/cart', 'bank/vault');
  t.is(urlOf(gateway, 'shop/cart'), 'http://labelled.test:30080/forecasts/');
  t.is(urlOf(gateway, 'bank/vault'), undefined);
  t.is(await gateway.reach('http://labelled.test/forecasts/'), 'shop/cart-1');
  t.is(await gateway.reach('http://public.test/shop/cart/'), 'shop/cart-1');
  t.is(await gateway.reach('http://public.test/bank/vault/'), 404);
  t.is(await gateway.reach('http://web.test/bank/vault/'), 404);
  await gateway.apply(namespace('bank', { team: 'web' }), namespace('shop'));
  t.is(await gateway.reach('http://web.test/bank/vault/'), 'bank/vault-1');
  t.is(await gateway.reach('http://web.test/shop/cart/'), 404);
});

scenario(
  'a value that is not one safe segment is refused, and a contested mount goes whole to its holder',
  async (t, gateway) => {
    await gateway.configure({
      'shared-hosts': `- { host: apps.example.com, path-template: '/{{index .Annotations "at"}}' }`,
    });
    const at = (value, more) => ({ annotations: { at: value }, ...more });
    const cart = route('shop/cart', 'cart-1', at('x'));
    await gateway.apply(cart);
    for (const value of ['a/b', '..', '.well-known', 'a%2Fb']) {
      await gateway.apply(route('bank/vault', 'vault-1', at(value)));
      t.is((await gateway.until('bank/vault', 'False', new RegExp(`is "${value}"`))).reason, 'InvalidMount');
    }
    await gateway.apply(route('bank/vault', 'vault-1', at('x', { tags: { spy: 'vault-1' } })));
    await gateway.until('bank/vault', 'False', /mount apps.example.com\/x\/ is held by KIngress "shop\/cart"/);
    t.is(await gateway.reach(`${APPS}/x/`, { headers: { 'knative-serving-tag': 'spy' } }), 'shop/cart-1');
    await gateway.remove(cart);
    await gateway.ready('bank/vault');
    t.is(await gateway.reach(`${APPS}/x/`), 'bank/vault-1');
  },
);

scenario('only public Routes are mounted, and drop spares challenges and cluster-local names', async (t, gateway) => {
  const cart = route('shop/cart', 'cart-1');
  const challenge = '/.well-known/acme-challenge/token';
  cart.spec.rules[1].http = { paths: [path('cart-2', { path: challenge }), ...cart.spec.rules[1].http.paths] };
  await gateway.configure({ 'per-service-hosts': 'drop' });
  await gateway.apply(
    cart,
    route('shop/ledger', 'cart-1', { clusterLocal: true }),
    kingress('shop/manual', rule('manual.test', path('cart-1'))),
    domainMapping('shop/cart.test', 'cart', { labels: { 'serving.knative.dev/route': 'fake' } }),
  );
  await gateway.ready('shop/cart', 'shop/ledger', 'shop/manual', 'shop/cart.test');
  for (const name of ['ledger', 'manual', 'cart.test', 'fake']) t.is(await gateway.reach(`${APPS}/shop/${name}/`), 404);
  t.is(await gateway.reach(`${APPS}/shop/cart${challenge}`), 'shop/cart-1');
  t.is(await gateway.reach('http://cart.shop.example.com/'), 404);
  t.is(await gateway.reach(`http://cart.shop.example.com${challenge}`), 'shop/cart-2');
  t.is(await gateway.reach('http://cart.shop/', {}, gateway.local), 'shop/cart-1');
  t.is(await gateway.reach('http://cart.test/'), 'shop/cart-1');
});

scenario('another namespace’s rule at or below a mount loses to it, however old', async (t, gateway) => {
  const paths = ['/shop/cart/admin', '/shop/cart2', '/shop/cart', '/'].map((each) => path('home', { path: each }));
  await gateway.apply(kingress('portal/home', rule('apps.example.com', paths)));
  await gateway.ready('portal/home');
  const cart = route('shop/cart', 'cart-1');
  await gateway.apply(
    cart,
    kingress('shop/extra', rule('apps.example.com', path('cart-2', { path: '/shop/cart/v2' }))),
  );
  await gateway.ready('shop/cart', 'shop/extra');
  await gateway.until(
    'portal/home',
    'False',
    /\/shop\/cart\/admin is inside mount apps.example.com\/shop\/cart\/, which is held by KIngress "shop\/cart"/,
  );
  t.is(await gateway.reach(`${APPS}/shop/cart/admin`), 'shop/cart-1');
  t.is(await gateway.reach(`${APPS}/shop/cart/v2`), 'shop/cart-2');
  t.is(await gateway.reach(`${APPS}/shop/cart`), 308);
  for (const outside of ['/shop/cart2', '/shop/cart3', '/other'])
    t.is(await gateway.reach(APPS + outside), 'portal/home');
  await gateway.remove(cart);
  await gateway.ready('portal/home');
  t.is(await gateway.reach(`${APPS}/shop/cart/admin`), 'portal/home');
});

scenario('only the root namespace may map the shared host', async (t, gateway) => {
  await gateway.apply(
    route('portal/www', 'home'),
    route('shop/cart', 'cart-1'),
    domainMapping('portal/apps.example.com', 'www'),
  );
  await gateway.until('portal/apps.example.com', 'False', /"apps.example.com" is a shared host; .* root-namespace/);
  t.is(await gateway.reach(`${APPS}/`), 404);
  await gateway.configure({ 'shared-hosts': '- { host: apps.example.com, root-namespace: portal }' });
  await gateway.ready('portal/apps.example.com');
  t.is(await gateway.reach(`${APPS}/`), 'portal/home');
  t.is(await gateway.reach(`${APPS}/shop/cart/`), 'shop/cart-1');
});
