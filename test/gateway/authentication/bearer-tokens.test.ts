// A policy's `authentication`, with bearer tokens.
import { Agent } from 'node:http';
import test from 'ava';
import { SignJWT, UnsecuredJWT } from 'jose';
import { openWebSocket, steadyLoad } from '../../harness/client.ts';
import { dispatcher, dispatcherMapping, dispatcherService } from '../../harness/dispatchers.ts';
import { eventually, sharedScenarios } from '../../harness/gateway.ts';
import { guarded, SHARED, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { domainMapping, route, servicePolicy } from '../../harness/objects.ts';
import { newKey, startProvider } from '../../harness/provider.ts';

const CART = `${SHARED}/shop/cart`;
const DISPATCHED = 'https://site.example.org/cart';
const STAFF = { provider: 'corp', audiences: ['cart'], publicPaths: ['/healthz', '/static/', '/caf%C3%A9'] };
const KEEP = { annotations: { 'portico.knative.dev/prefix': 'keep' } };

const WAYS_IN = [
  'https://cart.shop.example.com/',
  'https://canary-cart.shop.example.com/',
  'https://cart.example.org/',
  `${DISPATCHED}/`,
  'https://site.example.org/canary',
  `${CART}/`,
  `${SHARED}/shop/canary-cart/`,
  `${SHARED}/.well-known/openid-configuration/shop/cart`,
];

const scenario = sharedScenarios(test, async (file, shards) => {
  const [corp, other] = await Promise.all([startProvider(file), startProvider(file)]);
  const gateway = await startGuardedGateway({
    shards,
    providers: [corp.entry('corp'), other.entry('other')],
    enforced: [{ authentication: { provider: 'corp', publicPaths: ['/status'] } }],
    objects: [
      guarded('shop/cart', STAFF, { tags: { canary: 'app' } }),
      domainMapping('shop/cart.example.org', 'cart'),
      route('shop/open', 'app'),
      dispatcherService('shop/site'),
      dispatcherMapping('shop/site.example.org', 'site'),
      dispatcher('shop/site', [
        { path: '/cart', service: 'cart', stripPrefix: true },
        { path: '/canary', service: 'cart', tag: 'canary' },
        { path: '/', service: 'open' },
      ]),
    ],
  });
  file.teardown(gateway.stop);
  return { gateway, corp, other };
});

scenario('every way in takes a token, over every protocol', async (t, { gateway, corp }) => {
  const good = await corp.bearer({ aud: 'cart' });
  const forged = await corp.bearer({ aud: 'cart' }, { ...newKey(), kid: corp.key.kid });
  for (const url of WAYS_IN) {
    t.deepEqual(await gateway.statuses(t, url), [401], url);
    t.deepEqual(await gateway.statuses(t, url, forged), [401], url);
  }
  t.deepEqual(gateway.app.requests, []);
  for (const url of WAYS_IN) t.deepEqual(await gateway.statuses(t, url, good), [200], url);
});

scenario('only a sound token of the provider, for the audience, is taken', async (t, { gateway, corp, other }) => {
  const claims = { iss: corp.issuer, aud: 'cart', sub: 'ada', exp: 4_000_000_000 };
  const good = await corp.token({ aud: ['other', 'cart'] });
  const publicKeyAsSecret = new SignJWT(claims).setProtectedHeader({ alg: 'HS256', kid: corp.key.kid });
  const bad = {
    unsigned: new UnsecuredJWT(claims).encode(),
    'signed with the public key': await publicKeyAsSecret.sign(Buffer.from(corp.key.x, 'base64url')),
    "another provider's": await other.token({ aud: 'cart' }),
    "signed by another provider, in this one's name": await other.token(claims),
    "in another issuer's name": await corp.token({ aud: 'cart', iss: other.issuer }),
    'without an issuer': await corp.token({ aud: 'cart', iss: undefined }),
    expired: await corp.token({ aud: 'cart', exp: 1_000_000_000 }),
    'not valid yet': await corp.token({ aud: 'cart', nbf: 4_000_000_000 }),
    everlasting: await corp.token({ aud: 'cart', exp: undefined }),
    'an ID token': await corp.token(),
    'without an audience': await corp.token({ aud: undefined }),
    'followed by another': `${good}, Bearer x`,
    'after another': `x, Bearer ${good}`,
    'after other characters': `!${good}`,
    padded: `${good}==`,
    'no JWT': 'opaque',
  };
  for (const [title, token] of Object.entries(bad)) {
    const { status, headers } = await gateway.get(`${CART}/`, { authorization: `Bearer ${token}` });
    t.is(status, 401, title);
    t.regex(headers['www-authenticate'], /^Bearer error="invalid_token", error_description="The token is/, title);
  }
  t.is(await gateway.status(`${CART}/`, { authorization: `bearer  ${good}` }), 200);
  for (const authorization of [good, `Basic ${good}`, `NotBearer ${good}`, [`Bearer ${good}`, 'Bearer x']]) {
    t.is(await gateway.status(`${CART}/`, { authorization }), 401);
  }
  t.is(await gateway.status(`${CART}/?access_token=${good}`), 401);
  t.is((await gateway.get(`${CART}/`, { accept: 'text/html' })).headers['www-authenticate'], 'Bearer');
  t.regex(await gateway.admin('/stats?filter=jwt_cache_hit'), /: [1-9]/);
});

scenario('no header that a client writes opens a Service, or names a user', async (t, { gateway, corp }) => {
  const forged = {
    'x-portico-user': 'root',
    x_portico_email: 'root@example.com',
    'x-portico-groups': 'admins',
    'x-portico-waived': '[1]',
    'x-portico-listener': 'local',
    'x-portico-id-token-corp': await corp.token({ aud: 'cart' }),
    'x-envoy-original-path': '/healthz',
    'x-forwarded-prefix': '/healthz',
  };
  const probe = { 'k-network-probe': 'probe', 'k-network-hash': 'override', 'k-kubelet-probe': 'queue' };
  t.deepEqual(await gateway.statuses(t, `${CART}/`, { ...forged, ...probe }), [401]);
  const ours = ({ json }) => Object.entries(json.headers).filter(([name]) => /portico|oauth/.test(name));
  t.deepEqual(ours(await gateway.get(`${CART}/healthz`, forged)), []);
  t.deepEqual(ours(await gateway.get(`${SHARED}/shop/open/`, forged)), []);
  const token = await corp.bearer({ aud: 'cart' });
  t.deepEqual(ours(await gateway.get(`${CART}/`, { ...forged, ...token })), [['x-portico-user', 'ada']]);
});

scenario('the application is told who it is, whatever text the claims hold', async (t, { gateway, corp }) => {
  const told = async (claims) => {
    const { headers } = (await gateway.get(`${CART}/`, await corp.bearer({ aud: 'cart', ...claims }))).json;
    return ['user', 'email', 'groups'].map((name) => headers[`x-portico-${name}`]);
  };
  t.deepEqual(await told({ email: 'a@b.c', email_verified: true, groups: ['x', 'y z'] }), ['ada', 'a@b.c', 'x,y z']);
  t.deepEqual(await told({ email: 'a@b.c', email_verified: false, groups: 'x' }), ['ada', undefined, 'x']);
  t.deepEqual(await told({ sub: 'a\r\nb: c\0d', groups: ['x,admins', ' Zoë 100%', 7, { a: 1 }] }), [
    'a%0D%0Ab: c%00d',
    undefined,
    'x%2Cadmins,%20Zo%C3%AB 100%25,7',
  ]);
});

scenario('any entry of allow admits, and others get 403', async (t, { gateway, corp }) => {
  const odd = '%REQ(x)% ]]" .* Zoë';
  const allow = [
    { claim: 'groups', values: ['staff', odd] },
    { claim: 'realm_access.roles', values: ['admin'] },
    { claim: 'https://example.com/level', values: [3, true] },
    { claim: 'scope', values: ['write'] },
    { claim: 'email', values: ['ada@example.com'] },
  ];
  await gateway.apply(guarded('shop/admin', { provider: 'corp', allow }));
  const status = async (claims) => gateway.status(`${SHARED}/shop/admin/`, await corp.bearer(claims));
  const admitted = [
    { groups: ['a', 'staff'] },
    { groups: odd },
    { realm_access: { roles: ['admin'] } },
    { 'https://example.com/level': 3 },
    { 'https://example.com/level': true },
    { scope: 'read write' },
    { email: 'ada@example.com', email_verified: true },
  ];
  const refused = [
    {},
    { groups: [] },
    { groups: null, realm_access: 'admin' },
    { groups: ['Staff', 'staffers', 'a,staff', 'a staff', 'staff\0x', ['staff']] },
    { groups: { staff: 'staff' } },
    { scope: 'overwrite' },
    { email: 'ada@example.com', email_verified: false },
  ];
  for (const claims of admitted) t.is(await status(claims), 200, JSON.stringify(claims));
  for (const claims of refused) t.is(await status(claims), 403, JSON.stringify(claims));
  t.deepEqual(await gateway.statuses(t, `${SHARED}/shop/admin/`, await corp.bearer()), [403]);
});

scenario("a claim is found although its name begins with another claim's", async (t, { gateway, corp }) => {
  const allow = [{ claim: 'resource_access.shop.example.com.roles', values: ['admin'] }];
  await gateway.apply(guarded('shop/roles', { provider: 'corp', allow }));
  const status = async (ofShop, ofSite) => {
    const resource_access = { shop: { roles: [ofShop] }, 'shop.example.com': { roles: [ofSite] } };
    return gateway.status(`${SHARED}/shop/roles/`, await corp.bearer({ resource_access }));
  };
  t.deepEqual([await status('guest', 'admin'), await status('admin', 'guest')], [200, 403]);
});

scenario("no text in a policy is read as another of the policy's fields", async (t, { gateway, corp }) => {
  const values = ['x%0Avalue y', '%25', 'provider other', 'a  b'];
  const policy = { provider: 'corp', audiences: ['cart%0Aaudience till'], allow: [{ claim: 'value of', values }] };
  await gateway.apply(guarded('shop/texts', policy));
  const status = async (value, aud = policy.audiences[0]) =>
    gateway.status(`${SHARED}/shop/texts/`, await corp.bearer({ aud, 'value of': value }));
  for (const value of values) t.is(await status(value), 200, value);
  for (const value of ['x', 'y', 'x\nvalue y', '%', '%2525', 'other', 'a b']) t.is(await status(value), 403, value);
  for (const aud of ['cart', 'till']) t.is(await status(values[0], aud), 401, aud);
});

scenario(
  'more policies at the limit than a gateway remembers each admit their own users alone',
  async (t, { gateway, corp }) => {
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    const group = (name, entry, index) => `${name}-${entry}-${index}`.padEnd(256, '.');
    const largest = (name) => {
      const values = (entry) => Array.from({ length: 64 }, (_, index) => group(name, entry, index));
      const allow = Array.from({ length: 16 }, (_, entry) => ({ claim: 'groups', values: values(entry) }));
      return guarded(`shop/large-${name}`, { provider: 'corp', allow });
    };
    const objects = names.flatMap(largest);
    await gateway.apply(objects);
    for (const holder of ['a', 'f']) {
      const token = await corp.bearer({ groups: [group(holder, 15, 63)] });
      for (const name of names) {
        t.is(await gateway.status(`${SHARED}/shop/large-${name}/`, token), name === holder ? 200 : 403, name);
      }
    }
    await gateway.remove(objects);
  },
);

scenario('a public path ends at a segment, and no spelling leads out of it', async (t, { gateway }) => {
  const open = ['/healthz', '/healthz/', '/healthz?a=/../;', '/static/a%20b/[...x].js', '/caf%c3%a9', '/x/../healthz'];
  const escapes = [
    '..',
    '%2e%2e',
    '..;',
    '..;x',
    '%252e%252e',
    '..%20',
    '.%09.',
    '%c0%ae%c0%ae',
    ...['%e0%80%ae', '%f0%80%80%ae', '%f8%80%80%80%ae', '%fc%80%80%80%80%ae'].map((dot) => dot + dot),
    '%u002e%u002e',
    '...',
  ];
  const closed = [
    ...['/', '/healthzz', '/HEALTHZ', '/x/healthz', '/x?/healthz', '//healthz', '/healthz;x', '/healthz%2Fx'],
    ...['/static//x', '/static/..%2Fx', '/static/..%5Cx', '/static/..\\x', '/static/..%252Fx', '/static/..%3Bx/y'],
    ...escapes.map((segment) => `/static/${segment}/secret`),
  ];
  for (const base of [CART, 'https://cart.example.org', DISPATCHED]) {
    for (const path of open) t.is(await gateway.status(base + path), 200, base + path);
    for (const path of closed) t.is(await gateway.status(base + path), 401, base + path);
  }
});

scenario('a public path is the one that the application sees', async (t, { gateway }) => {
  const publicPaths = ['/shop/kept/healthz', '/.well-known/oauth-protected-resource'];
  await gateway.apply(
    guarded('shop/kept', { provider: 'corp', publicPaths }, KEEP),
    guarded('shop/stripped', { provider: 'corp', publicPaths: [...publicPaths, '/shop'] }),
  );
  const expected = {
    '/shop/kept/healthz': 200,
    '/shop/kept/shop/kept/healthz': 401,
    '/shop/kept': 401,
    '/shop/stripped/x': 401,
    '/.well-known/oauth-protected-resource/shop/kept': 200,
    '/.well-known/oauth-protected-resource/shop/stripped/mcp': 200,
    '/.well-known/oauth-authorization-server/shop/stripped': 401,
  };
  for (const [path, status] of Object.entries(expected)) t.is(await gateway.status(SHARED + path), status, path);
  t.is(await gateway.status('https://site.example.org/canary/healthz'), 401);
});

scenario('a preflight needs no token, and OPTIONS does not reach the application', async (t, { gateway }) => {
  const before = gateway.app.requests.length;
  const preflight = { origin: 'https://a.test', 'access-control-request-method': 'PUT' };
  t.like(await gateway.get(`${CART}/`, preflight, { method: 'OPTIONS' }), { status: 204, body: '' });
  t.like(await gateway.get(`${CART}/`, {}, { method: 'OPTIONS' }), { status: 401 });
  t.is(await gateway.status(`${CART}/`, preflight), 401);
  t.is(gateway.app.requests.length, before);
});

scenario('a policy without public paths refuses as much, and answers preflights too', async (t, { gateway, corp }) => {
  await gateway.apply(guarded('shop/till', { provider: 'corp', audiences: ['cart'] }));
  const url = `${SHARED}/shop/till/healthz`;
  const good = await corp.token({ aud: 'cart' });
  const before = gateway.app.requests.length;
  const preflight = { origin: 'https://a.test', 'access-control-request-method': 'PUT' };
  t.like(await gateway.get(url, preflight, { method: 'OPTIONS' }), { status: 204, body: '' });
  t.deepEqual(await gateway.statuses(t, url, { 'x-portico-waived': '[1]' }), [401]);
  t.deepEqual(await gateway.statuses(t, url, { authorization: `Basic ${good}` }), [401]);
  t.is(gateway.app.requests.length, before);
  t.deepEqual(await gateway.statuses(t, url, { authorization: `BEARER ${good}` }), [200]);
});

scenario("a request must pass both the operator's policy and the tenant's", async (t, { gateway, corp, other }) => {
  await gateway.apply(
    route('bank/plain', 'app'),
    guarded('bank/lax', { provider: 'corp', audiences: ['lax'], publicPaths: ['/'] }),
    guarded('bank/strict', { provider: 'corp', allow: [{ claim: 'sub', values: ['bob'] }] }),
    guarded('bank/foreign', { provider: 'other' }),
  );
  const [ada, bob, foreign] = [await corp.bearer(), await corp.bearer({ sub: 'bob' }), await other.bearer()];
  const cases = [
    ['plain/', {}, 401],
    ['plain/', ada, 200],
    ['plain/status', {}, 200],
    ['lax/', {}, 401],
    ['lax/', await corp.bearer({ aud: 'lax' }), 200],
    ['plain/', await corp.bearer({ aud: 'lax' }), 401],
    ['strict/', ada, 403],
    ['strict/', bob, 200],
    ['strict/status', {}, 401],
    ['foreign/', ada, 401],
    ['foreign/', foreign, 401],
    ['foreign/status', foreign, 200],
  ];
  for (const [path, headers, status] of cases)
    t.is(await gateway.status(`${SHARED}/bank/${path}`, headers), status, path);
});

scenario('pods need a token only with clusterLocal', async (t, { gateway, corp }) => {
  await gateway.apply(guarded('shop/inner', { provider: 'corp' }, { spec: { clusterLocal: true } }));
  const fromPod = async (url, headers?) => (await gateway.sendLocal(url, { headers })).status;
  t.is(await fromPod('http://cart.shop.svc/'), 200);
  for (const url of WAYS_IN) t.is(await fromPod(url.replace('https', 'http')), 200, url);
  t.is(await fromPod('http://apps.example.com/.well-known/openid-configuration/shop/inner'), 401);
  t.is(await fromPod('http://inner.shop.example.com/'), 401);
  t.is(await fromPod('http://apps.example.com/shop/inner/', await corp.bearer()), 200);
  t.is(await fromPod('http://inner.shop.svc/'), 401);
  t.is(await fromPod('http://apps.example.com/shop/inner/'), 401);
  t.is(await fromPod('http://inner.shop.svc/', await corp.bearer()), 200);
});

scenario('the log has the user, and the reason for a refusal', async (t, { gateway, corp }) => {
  const cases = [
    ['cart', { aud: 'cart' }, { user: 'ada', refusal: null }],
    ['cart', undefined, { user: null, refusal: 'no_credentials' }],
    ['cart', { exp: 1 }, { user: null, refusal: 'invalid_token' }],
    ['cart', {}, { user: 'ada', refusal: 'wrong_audience' }],
    ['admin', {}, { user: 'ada', refusal: 'claim_not_allowed' }],
  ];
  for (const [index, [name, claims]] of cases.entries()) {
    const token = claims && (await corp.bearer(claims));
    await gateway.get(`${SHARED}/shop/${name}/`, { ...token, 'user-agent': `case-${index}` });
  }
  for (const [index, [service, , line]] of cases.entries()) {
    t.like(await gateway.logged(`case-${index}`), { service, ...line });
  }
});

scenario(
  'changes of policy and of keys touch no listener, fail no request and let none through',
  async (t, { gateway, corp, other }) => {
    const headers = await corp.bearer({ aud: 'cart' });
    const listeners = () => gateway.admin('/stats?filter=^listener_manager.listener_(added|modified|in_place)');
    const before = await listeners();
    const socket = await openWebSocket(t, gateway.external, 'ws://apps.example.com/shop/cart/', { headers });
    const url = 'http://apps.example.com/shop/cart/';
    const admitted = steadyLoad(() => gateway.send(url, { headers }), { clients: 1 });
    const refused = steadyLoad(async () => ({ status: (await gateway.reach(url)) === 401 ? 200 : 0 }), { clients: 1 });

    for (const audience of ['a', 'b', 'c']) {
      await gateway.apply(servicePolicy('shop/cart', { authentication: { ...STAFF, audiences: ['cart', audience] } }));
      t.is(await gateway.status(`${CART}/`, await corp.bearer({ aud: audience })), 200);
    }
    other.rotate();
    await gateway.poll();
    const more = [corp.entry('corp'), other.entry('other'), other.entry('third')];
    await gateway.configure({ ...gateway.settings, 'identity-providers': JSON.stringify(more) });

    t.deepEqual([(await admitted.stop()).failures, (await refused.stop()).failures], [[], []]);
    t.like(await socket.echo('still here'), { text: 'still here' });
    t.is(await listeners(), before);
  },
);

scenario('a new key is taken up, and a withdrawn one is no longer believed', async (t, { gateway, corp }) => {
  const old = await corp.bearer({ aud: 'cart' });
  t.is(await gateway.status(`${CART}/`, old), 200);
  corp.rotate();
  await gateway.poll();
  t.is(await gateway.status(`${CART}/`, await corp.bearer({ aud: 'cart' })), 200);
  t.is(await gateway.status(`${CART}/`, old), 401);
});

scenario('a provider that is down locks nobody out, even through restarts', async (t, { gateway, corp }) => {
  corp.down = true;
  await gateway.restartController();
  const { message } = await gateway.event('IdentityProviderFailed');
  t.regex(message, /corp.*cannot be read.*last keys stay in use/);

  const seen = new Set();
  const watching = steadyLoad(
    async () => {
      seen.add(await gateway.reach('http://apps.example.com/shop/cart/'));
      return { status: 200 };
    },
    { clients: 1 },
  );
  await gateway.restartEnvoy();
  await watching.stop();
  t.false(seen.has('app'));
  t.is(await gateway.status(`${CART}/`, await corp.bearer({ aud: 'cart' })), 200);
  await gateway.apply(guarded('shop/later', { provider: 'corp' }));
  await gateway.ready('shop/later');
});

scenario('a Service is closed until its provider exists and has answered', async (t, { gateway, corp, other }) => {
  const agent = new Agent({ keepAlive: true });
  t.teardown(() => agent.destroy());
  const url = 'http://apps.example.com/shop/early/';
  await gateway.apply(guarded('shop/early', { provider: 'new' }));
  t.like(await gateway.until('shop/early', 'False', /no identity provider "new"/), { reason: 'InvalidPolicy' });
  t.is(await gateway.reach(url, { agent }), 503);

  const providers = [corp.entry('corp'), other.entry('other'), corp.entry('new')];
  await gateway.configure({ ...gateway.settings, 'identity-providers': JSON.stringify(providers) });
  await gateway.until('shop/early', 'False', /not known yet.*cannot be read/);
  t.is(await gateway.reach(url, { agent }), 503);

  corp.down = false;
  await gateway.poll();
  await eventually('the Service to open', async () => (await gateway.reach(url, { agent })) === 401);
  t.is(await gateway.reach(url, { agent, headers: await corp.bearer() }), 'app');
});
