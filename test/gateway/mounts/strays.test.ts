// Requests that belong to a mount although their path lies outside it, and the mount's bare prefix.
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { eventually, scenarios } from '../../harness/gateway.ts';
import { domainMapping, kingress, path, route, rule } from '../../harness/objects.ts';

const APPS = 'http://apps.test';
const from = (page, more = {}) => ({
  ...more,
  headers: { referer: page.startsWith('/') ? APPS + page : page, ...more.headers },
});
const FROM_CART = from('/shop/cart/items?page=2');
const host = (fields) => ({ 'shared-hosts': `[{host: apps.test, root-namespace: shop, ${fields}}]` });
const cart = (annotations = {}, more = {}) => {
  const named = Object.entries(annotations).map(([name, value]) => [`portico.knative.dev/${name}`, value]);
  return route('shop/cart', 'cart-1', { annotations: Object.fromEntries(named), ...more });
};
const portal = [route('shop/portal', 'home'), domainMapping('shop/apps.test', 'portal')];

const scenario = scenarios(test, {
  backends: ['shop/cart-1', 'shop/cart-2', 'shop/home', 'bank/vault-1'],
  base: host(''),
});

/** The redirect's target, or the backend and the path that it saw, or else the status. */
async function outcome(gateway, target, options) {
  const { status, headers, json } = await gateway.send(APPS + target, options);
  if (headers.location) return `${status} ${headers.location}`;
  return json?.backend ? `${json.backend} ${json.url}` : status;
}

scenario('a stray is redirected into the mount of its page, and nothing else is', async (t, gateway) => {
  await gateway.apply(
    cart(),
    route('bank/vault', 'vault-1'),
    kingress('shop/docs', rule('apps.test', path('home', { path: '/docs' }))),
  );
  const { status, headers } = await gateway.send(`${APPS}/static/a%20b.js?v=%2F&w`, {
    ...FROM_CART,
    method: 'POST',
    body: 'x',
  });
  t.like(
    { status, ...headers },
    { status: 307, location: '/shop/cart/static/a%20b.js?v=%2F&w', 'cache-control': 'no-store' },
  );

  const strays = ['/', '/shop', '/shop/cart2/x', '/shop/cartoon.png', '/bank/absent/', '//evil.test/x'];
  for (const target of strays) t.is(await outcome(gateway, target, FROM_CART), `307 /shop/cart${target}`);
  t.is(await outcome(gateway, '/x', from('HTTPS://Apps.Test:443/bank/vault')), '307 /bank/vault/x');
  t.is(await outcome(gateway, '/bank/vault/x', FROM_CART), 'bank/vault-1 /x');
  t.is(await outcome(gateway, '/docs/x', FROM_CART), 'shop/home /docs/x');
  t.is(await outcome(gateway, '/shop/cart/x', FROM_CART), 'shop/cart-1 /x');

  const foreign = [
    'http://evil.test/shop/cart/',
    'http://apps.test.evil.test/shop/cart/',
    'http://apps.test@evil.test/shop/cart/',
    'http://apps.test:81/shop/cart/',
    'ftp://apps.test/shop/cart/',
    'http://evil.test/?http://apps.test/shop/cart/',
    'shop/cart',
  ];
  const noMount = [
    '/',
    '/shop/',
    '/shop/absent/',
    '/shop/cart2/',
    '/shop/cart;x/',
    '//shop/cart/',
    '/shop/../',
    '/docs/x/',
    '/%s/%1%',
    '/shop/cart%2F/',
    `/${'a'.repeat(30_000)}/b/`,
  ];
  for (const page of [...foreign, ...noMount]) t.is(await outcome(gateway, '/x', from(page)), 404, page.slice(0, 80));
  t.is(await outcome(gateway, '/x'), 404);
  t.is(await gateway.reach('http://cart.shop.example.com/x', FROM_CART), 'shop/cart-1');
});

scenario(
  "the host's root keeps a stray unless the page's Service asks for it, and both can be turned off",
  async (t, gateway) => {
    await gateway.apply(
      cart(),
      route('bank/vault', 'vault-1'),
      portal,
      kingress('shop/docs', rule('apps.test', path('home', { path: '/docs' }))),
    );
    t.is(await outcome(gateway, '/x', FROM_CART), 'shop/home /x');
    await gateway.apply(cart({ strays: 'redirect', 'rewrite-responses': 'false' }));
    t.is(await outcome(gateway, '/x', FROM_CART), '307 /shop/cart/x');
    t.is(await outcome(gateway, '/docs/x', FROM_CART), 'shop/home /docs/x');
    const { json } = await gateway.send(`${APPS}/x`, from('/bank/vault/'));
    t.like(json, { backend: 'shop/home', url: '/x' });
    t.deepEqual(
      Object.keys(json.headers).filter((name) => name.startsWith('x-portico')),
      [],
    );

    await gateway.configure(host('strays: off'));
    t.is(await outcome(gateway, '/x', FROM_CART), 'shop/home /x');
    await gateway.remove(portal);
    t.is(await outcome(gateway, '/x', FROM_CART), 404);
    await Promise.all([gateway.configure({}), gateway.apply(cart({ strays: 'off' }))]);
    t.deepEqual(
      [await outcome(gateway, '/x', FROM_CART), await outcome(gateway, '/x', from('/bank/vault/'))],
      [404, '307 /bank/vault/x'],
    );
  },
);

scenario(
  'neither a stray nor a well-known path gets around authorization, or borrows an exemption',
  async (t, gateway) => {
    const { settings, checks } = await startAuthorizer(t, 'http');
    const exempt = { labels: { open: 'yes' }, annotations: { 'portico.knative.dev/strays': 'redirect' } };
    await gateway.configure({ ...settings, 'extauthz-exempt-service-selector': 'open=yes' });
    await gateway.apply(cart(), route('bank/vault', 'vault-1', exempt), portal);
    t.is(await outcome(gateway, '/x', from('/bank/vault/')), '307 /bank/vault/x');
    t.is(await outcome(gateway, '/static/x', from('/bank/vault/')), '307 /bank/vault/static/x');
    for (const page of ['/shop/cart/', '/shop/absent/']) t.is(await outcome(gateway, '/x', from(page)), 401);
    t.is(
      await outcome(gateway, '/x', from('/bank/vault/', { headers: { 'x-portico-stubs': 'passed' } })),
      '307 /bank/vault/x',
    );
    t.like(checks.at(-1), { path: '/x', headers: { 'x-portico-service': 'portal' } });

    const document = '/.well-known/openid-configuration';
    t.is(await outcome(gateway, `${document}/shop/cart`), 401);
    t.like(checks.at(-1), { path: `/shop/cart${document}`, headers: { 'x-portico-service': 'cart' } });
    t.is(await outcome(gateway, `${document}/shop/cart`, PASS), `shop/cart-1 ${document}`);
    t.is(await outcome(gateway, `${document}/bank/vault`), `bank/vault-1 ${document}`);
    for (const rest of ['/bank/vault/../../shop/cart', '/bank/vault2', '/bank/absent'])
      t.is(await outcome(gateway, document + rest), 401);
  },
);

scenario(
  'an inserted well-known path is served by its mount, where the application has that document',
  async (t, gateway) => {
    const [resource, server, openid] = [
      'oauth-protected-resource',
      'oauth-authorization-server',
      'openid-configuration',
    ].map((name) => `/.well-known/${name}`);
    await gateway.apply(cart(), portal);
    const stripped = {
      [`${resource}/shop/cart/mcp?q=1`]: `shop/cart-1 ${resource}/shop/cart/mcp?q=1`,
      [`${server}/shop/cart`]: `shop/cart-1 ${server}`,
      [`${server}/shop/cart/`]: `shop/cart-1 ${server}`,
      [`${server}/shop/cart/tenant`]: `shop/cart-1 ${server}/tenant`,
      [`${openid}/shop/cart/realms/a?q`]: `shop/cart-1 /realms/a${openid}?q`,
      [`${openid}/shop/cart2`]: `shop/home ${openid}/shop/cart2`,
      [openid]: `shop/home ${openid}`,
    };
    for (const [target, expected] of Object.entries(stripped)) t.is(await outcome(gateway, target), expected);
    await gateway.apply(cart({ prefix: 'keep' }));
    t.is(await outcome(gateway, `${resource}/shop/cart/mcp`), `shop/cart-1 ${resource}/shop/cart/mcp`);
    t.is(await outcome(gateway, `${openid}/shop/cart`), `shop/cart-1 /shop/cart${openid}`);
  },
);

scenario(
  'a rule that is written for a well-known path keeps it, whichever rules come before it',
  async (t, gateway) => {
    const document = '/.well-known/openid-configuration/shop/cart';
    const paths = [path('home', { path: '/docs' }), path('cart-2', { path: document }), path('home')];
    await gateway.apply(cart(), kingress('shop/portal', rule('apps.test', paths)));
    t.is(await outcome(gateway, document), `shop/cart-2 ${document}`);
    const server = '/.well-known/oauth-authorization-server';
    t.is(await outcome(gateway, `${server}/shop/cart`), `shop/cart-1 ${server}`);
  },
);

scenario(
  'the bare prefix reaches an application that keeps it, or whose final slash is optional',
  async (t, gateway) => {
    const navigations = [{ 'sec-fetch-mode': 'navigate' }, { accept: 'text/html,*/*' }];
    const tagged = { headers: { 'knative-serving-tag': 'next' } };
    await gateway.apply(cart({ prefix: 'keep' }));
    t.is(await outcome(gateway, '/shop/cart?q', { headers: navigations[0] }), 'shop/cart-1 /shop/cart?q');

    await Promise.all([
      gateway.configure(host('final-slash: optional')),
      gateway.apply(cart({}, { tags: { next: 'cart-2' } })),
    ]);
    await gateway.ready('shop/cart');
    t.is(gateway.object('shop/cart').status.annotations['portico.knative.dev/url'], `${APPS}/shop/cart`);
    t.is(await outcome(gateway, '/shop/cart?q'), 'shop/cart-1 /?q');
    t.is(await outcome(gateway, '/shop/cart', tagged), 'shop/cart-2 /');
    t.is(
      await outcome(gateway, '/shop/cart', { headers: { 'sec-fetch-mode': 'cors', accept: 'text/html' } }),
      'shop/cart-1 /',
    );
    for (const headers of navigations)
      t.is(await outcome(gateway, '/shop/cart?q', { headers }), `308 ${APPS}/shop/cart/?q`);
    t.is(await outcome(gateway, '/shop/cart/v1/x'), 'shop/cart-1 /v1/x');
  },
);

scenario('no cache keeps an answer that depends on the request or on an annotation', async (t, gateway) => {
  await gateway.apply(cart());
  const noStore = { 'cache-control': 'no-store' };
  t.like(await gateway.send(`${APPS}/shop/cart`), { status: 308, headers: noStore, body: '' });
  const asGrpcWeb = { headers: { 'content-type': 'application/grpc-web' } };
  t.like(await gateway.send(`${APPS}/static/app.js`, asGrpcWeb), { status: 404, headers: noStore });
});

scenario(
  'explain, the log, a counter and doctor show strays, and a reserved path takes no mount',
  async (t, gateway) => {
    const logged = { 'enable-service-access-logging': 'true', 'access-log-format': 'json' };
    await gateway.configure({ ...logged, ...host('reserved-paths: []') });
    await gateway.apply(cart(), route('api/users', 'absent'));
    const debug = await openDebugPort(t, gateway);
    const explanation = await debug.explain(`${APPS}/app.js`, FROM_CART);
    t.like(explanation, {
      served: true,
      summary: `307 redirect to ${APPS}/shop/cart/app.js`,
      route: { owner: 'shop/cart' },
    });
    t.regex(explanation.reasons[0], /^this is a stray of the page under \/shop\/cart\//);

    await gateway.send(`${APPS}/app.js`, FROM_CART);
    const line = await eventually('the log', () =>
      gateway.accessLog.split('\n').find((each) => each.includes('/app.js')),
    );
    t.like(JSON.parse(line), { status: 307, path: '/app.js', stray: '/shop/cart', namespace: 'shop', service: 'cart' });
    t.regex(
      await gateway.admin('/stats/prometheus'),
      /^envoy_http_lua_strays\{envoy_http_conn_manager_prefix="external_http"\} 1$/m,
    );

    const unusable = { '/none': {}, '/origin': from('/'), '/foreign': from('http://other.test/shop/cart/') };
    for (const [target, options] of Object.entries(unusable)) {
      await gateway.send(APPS + target, options);
      const logLine = await eventually('the log', () =>
        gateway.accessLog.split('\n').find((each) => each.includes(`"${target}"`)),
      );
      t.like(JSON.parse(logLine), { status: 404, refusal: 'no_usable_referer' });
    }

    const notices = async () => (await debug.get('/debug/status')).json.notices.map(({ message }) => message);
    t.regex((await notices()).join(), /has the mount \/api\/users\/, .* add \/api to the host's reserved-paths/);
    await gateway.configure(logged);
    await gateway.until('api/users', 'False', /its mount apps\.test\/api\/users\/ overlaps the reserved path \/api/);
    t.deepEqual(await notices(), []);
    t.is(await outcome(gateway, '/api/users/1', FROM_CART), '307 /shop/cart/api/users/1');
  },
);
