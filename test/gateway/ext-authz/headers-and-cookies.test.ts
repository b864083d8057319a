// What passes between a client, an authorization server and an application, by the extauthz-* keys that name headers.
import test from 'ava';
import { parseSettings } from '../../../src/settings/settings.ts';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { openWebSocket } from '../../harness/client.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { eventually, sharedScenarios, testServices } from '../../harness/gateway.ts';
import { kingress, path, route, rule, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { http2Connection, http2Get, rawConnection } from '../../harness/raw-http.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

const APPS = 'http://apps.example.com';
const KEYS = {
  'shared-hosts': '- {host: apps.example.com, reserved-paths: [/oauth2]}',
  'extauthz-request-headers': 'Cookie, x-hint-*',
  'extauthz-upstream-headers': 'X-Auth-Request-Email x-claim-* authorization',
  'extauthz-client-headers': 'set-cookie',
  'extauthz-hidden-cookies': '_oauth2_proxy*, sid',
  'extauthz-exempt-service-selector': 'open',
};
const RENEWAL = ['_oauth2_proxy_0=new; Path=/', '_oauth2_proxy_1=new; Path=/'];
const LOGIN = { location: '/oauth2/start', 'set-cookie': ['_oauth2_proxy_csrf=1; Path=/', 'sid=; Path=/; Max-Age=0'] };
const APPROVAL = {
  'x-auth-request-email': 'ada@example.com',
  'x-claim-team': 'web',
  'x-other': '1',
  'set-cookie': RENEWAL,
};
const FORGED = {
  'x-auth-request-email': ['eve@example.com', 'mallory@example.com'],
  X_Auth_Request_Email: 'eve@example.com',
  'x.auth-request_email': 'eve@example.com',
  'x-claim-admin': 'eve',
  x_claim_team: 'eve',
};
const COOKIES = 'a=1; _oauth2_proxy=s;_OAUTH2_PROXY_0=s; sid=s; sid2=2; b=sid=3';

function decide({ headers }) {
  return headers.authorization === PASS.headers.authorization
    ? { status: 200, headers: APPROVAL }
    : { status: 302, headers: LOGIN };
}

/** Shows the headers that it gets, and sets the cookies that the query names. */
function showHeaders({ url, headers }, response) {
  response.setHeader('set-cookie', new URL(url, 'http://any').searchParams.getAll('set'));
  response.setHeader('content-type', 'application/json').end(JSON.stringify(headers));
}

const identityIn = (headers) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => /^[^:]*(auth|claim|other|cookie)/.test(name)));

const scenario = sharedScenarios(test, async (file, shards) => {
  const authorizer = await startAuthorizer(file, 'http', { decide });
  const objects = [
    route('shop/open', 'cart-1', { labels: { open: 'yes' } }),
    kingress('shop/api', rule('api.test', path('cart-1', { path: '/v1' }))),
    kingress('shop/part', rule('part.shop.example.com', path('cart-1', { path: '/v1' })), {
      labels: { 'serving.knative.dev/route': 'part' },
    }),
  ];
  const base = { ...authorizer.settings, ...KEYS, 'route-shards': shards };
  return { gateway: await startShop(file, base, { objects, handle: showHeaders }), checks: authorizer.checks };
});

scenario(
  "an application gets the server's headers, and neither the client's copies nor its cookies",
  async (t, { gateway, checks }) => {
    const headers = { ...PASS.headers, ...FORGED, cookie: COOKIES, 'x-hint-a': '1', 'x-unlisted': '1' };
    const cookie = 'a=1; sid2=2; b=sid=3';
    const expected = { 'x-auth-request-email': 'ada@example.com', 'x-claim-team': 'web', cookie };
    for (const url of [CART_HOST, `${CART_MOUNT}/`]) {
      t.deepEqual(identityIn((await gateway.send(url, { headers })).json), expected);
      t.deepEqual(identityIn(checks.at(-1).headers), { ...PASS.headers, cookie: COOKIES });
      t.like(checks.at(-1).headers, { 'x-hint-a': '1', 'x-unlisted': undefined });
    }
    const webSocket = await openWebSocket(t, gateway.external, 'ws://apps.example.com/shop/cart/', { headers });
    t.deepEqual(identityIn((await webSocket.echo('hi')).headers), expected);
    const overHttp2 = { ...headers, ':authority': 'cart.shop.example.com', cookie: COOKIES.split(/; ?/) };
    t.deepEqual(identityIn(JSON.parse((await http2Get(http2Connection(t, gateway), overHttp2)).body)), expected);

    const asked = checks.length;
    for (const url of ['http://open.shop.example.com/', `${APPS}/shop/open/`]) {
      t.deepEqual(identityIn((await gateway.send(url, { headers })).json), { cookie });
    }
    const connection = rawConnection(t, gateway);
    connection.write('GET / HTTP/1.1\r\nhost: open.shop.example.com\r\ncookie: a=1\r\ncookie: sid=s\r\n\r\n');
    await connection.until(/"cookie":"a=1"/);
    t.is(checks.length, asked);
  },
);

scenario("the server's cookies reach the client whole, and no application can set them", async (t, { gateway }) => {
  const planted = ['_oauth2_proxy=x', ' SID =x; Path=/', '=_oauth2_proxy=x', 'own=1; Path=/'];
  const query = new URLSearchParams(planted.map((line) => ['set', line]));
  const cookiesFrom = async (url, options) => (await gateway.send(`${url}?${query}`, options)).headers['set-cookie'];
  t.deepEqual(await cookiesFrom(`${CART_MOUNT}/`, PASS), ['own=1; Path=/shop/cart/', ...RENEWAL]);
  t.deepEqual(await cookiesFrom(`${CART_HOST}/`, PASS), ['own=1; Path=/', ...RENEWAL]);
  t.deepEqual(await cookiesFrom('http://open.shop.example.com/'), ['own=1; Path=/']);
  t.like(await gateway.send(`${CART_MOUNT}/`), { status: 302, headers: LOGIN });
});

scenario("a policy cannot set the server's cookies on the gateway's own answers", async (t, { gateway }) => {
  const labels = withPolicy('planter');
  const planter = route('shop/planter', 'planter-1', { labels, httpOption: 'Redirected' });
  await gateway.apply(planter, await testServices(t, ['shop/planter-1']));
  const cookiesWith = async (line) => {
    await gateway.apply(servicePolicy('shop/planter', { responseHeaders: { set: { 'Set-Cookie': line } } }));
    const { status, headers } = await gateway.send('http://planter.shop.example.com/');
    t.is(status, 301);
    return headers['set-cookie'];
  };
  for (const line of ['_oauth2_proxy_0=x; Domain=example.com', 'SID =x', '=sid=x']) {
    t.is(await cookiesWith(line), undefined, line);
  }
  t.deepEqual(await cookiesWith('sid2=x'), ['sid2=x']);
});

scenario('the server is asked about paths that have no route', async (t, { gateway, checks }) => {
  const fromMount = { referer: `${CART_MOUNT}/` };
  const misses = [
    `${APPS}/oauth2/callback`,
    `${APPS}/shop/part/v2`,
    `${APPS}/.well-known/openid-configuration/no/body`,
    'http://api.test/oauth2/callback',
    'http://cart.shop.svc/',
    'http://unknown.test/',
  ];
  for (const url of misses) {
    t.like(await gateway.send(url), { status: 302, headers: LOGIN }, url);
    t.like(checks.at(-1), { path: new URL(url).pathname, headers: { authorization: undefined } });
    t.falsy(checks.at(-1).headers['x-portico-service']);
    t.is((await gateway.send(url, PASS)).status, 404, url);
  }
  const debug = await openDebugPort(t, gateway);
  for (const [target, status, outcome] of [
    ['/oauth2/sign_out', 302, 'no route'],
    ['/oauth2?a=1', 302, 'no route'],
    ['/oauth2.js', 307, 'redirect'],
  ]) {
    t.is((await gateway.send(APPS + target, { headers: fromMount })).status, status);
    t.like(await debug.explain(APPS + target, { headers: fromMount }), { outcome });
  }
  t.regex((await debug.explain(`${APPS}/oauth2/callback`)).authorization, /^127.0.0.1:/);
});

scenario('the lists change on an open connection, and pods can be spared the server', async (t, { gateway }) => {
  const session = http2Connection(t, gateway);
  const request = { ':authority': 'open.shop.example.com', 'x-user': 'eve', cookie: 'a=1; sid=s' };
  const seen = async () => JSON.parse((await http2Get(session, request)).body);
  t.like(await seen(), { 'x-user': 'eve', cookie: 'a=1' });
  await gateway.configure({ 'extauthz-upstream-headers': 'x-user', 'extauthz-hidden-cookies': 'a' });
  await eventually('the new lists', async () => {
    const headers = await seen();
    return !headers['x-user'] && headers.cookie === 'sid=s';
  });

  t.is((await gateway.sendLocal('http://cart.shop.svc/')).status, 302);
  await gateway.configure({ 'extauthz-listeners': 'external', 'private-domains': 'api.test' });
  const asPod = () => gateway.sendLocal('http://cart.shop.svc/', { headers: { ...FORGED, cookie: 'sid=s' } });
  await eventually('the new listener', async () => (await asPod()).status === 200);
  t.deepEqual(identityIn((await asPod()).json), {});
  t.is(await gateway.reach(CART_HOST, { headers: { 'x-portico-listener': 'local' } }), 302);
  t.is(await gateway.reach('http://api.test/v1', {}, gateway.private), 302);
  for (const url of ['http://api.test/v1', 'http://unknown.api.test/']) t.is(await gateway.reach(url), 404);
  t.like(await seen(), { 'x-user': 'eve' }, 'the external listener is still the same');
  const debug = await openDebugPort(t, gateway);
  t.is((await debug.explain('http://cart.shop.svc/', { listener: 'local' })).authorization, undefined);
});

scenario(
  'forged headers and hidden cookies are dropped with a gRPC server, and with a failed one',
  async (t, { gateway }) => {
    const grpc = await startAuthorizer(t, 'grpc', { decide: () => ({ status: 200 }) });
    const seen = async () =>
      identityIn((await gateway.send(CART_HOST, { headers: { ...FORGED, cookie: 'a=1; sid=s' } })).json);
    await gateway.configure(grpc.settings);
    await eventually('the new server', async () => (await gateway.send('http://unknown.test/')).status === 404);
    t.deepEqual(await seen(), { cookie: 'a=1' });
    t.deepEqual(
      grpc.checks.map(({ host }) => host),
      ['unknown.test', 'cart.shop.example.com'],
    );
    t.deepEqual(identityIn(grpc.checks[1].headers), { cookie: 'a=1; sid=s' });

    const broken = await startAuthorizer(t, 'http', { decide: () => ({ status: 500 }) });
    await gateway.configure({ ...broken.settings, 'extauthz-failure-mode-allow': 'true' });
    await eventually('the failure', async () => (await gateway.send(CART_HOST)) && broken.checks.length > 0);
    t.deepEqual(await seen(), { cookie: 'a=1' });
  },
);

test('lists of names are read as people write them, and a harmful one is refused', (t) => {
  const server = { 'extauthz-host': 'auth:4180', 'extauthz-protocol': 'http' };
  const read = (key, text, more = {}) => parseSettings({ ...server, ...more, [key]: text });
  const expected = [
    { name: 'x-user', isPrefix: false },
    { name: 'x-claim-', isPrefix: true },
  ];
  for (const text of ['X-User,x-claim-*', '[x-user, "x-claim-*"]', '- x-user # who\r\n- x-claim-*\r\n- X-User']) {
    t.deepEqual(read('extauthz-upstream-headers', text).settings?.['extauthz-upstream-headers'], expected, text);
  }
  for (const text of ['*', 'x-*', 'Host', 'content_length', 'x-portico-user', ':path', 'a*b', 'a"]', '%a%']) {
    t.regex(read('extauthz-upstream-headers', text).errors.join(), /^extauthz-upstream-headers: /, text);
  }
  t.regex(read('extauthz-request-headers', 'cookie').warnings.join(), /name them in extauthz-hidden-cookies/);
  t.regex(read('extauthz-client-headers', 'a', { 'extauthz-protocol': 'grpc' }).warnings.join(), /has no effect/);
});
