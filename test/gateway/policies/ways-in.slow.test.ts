// A policy holds on every way into its Service. `sourceRanges` stands for all fields here, as it needs no other server.
import { connect as connectHttp2 } from 'node:http2';
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket, send, steadyLoad } from '../../harness/client.ts';
import { dispatcher, dispatcherMapping, dispatcherService } from '../../harness/dispatchers.ts';
import { eventually, sharedScenarios } from '../../harness/gateway.ts';
import {
  directDomainMapping,
  domainMapping,
  kingress,
  path,
  route,
  rule,
  service,
  servicePolicy,
  withPolicy,
} from '../../harness/objects.ts';
import { FROM_OFFICE, OFFICE_ONLY, OFFICE_RANGE, untilPolicy } from '../../harness/policies.ts';
import { http2Connection, http2Get } from '../../harness/raw-http.ts';
import { startTlsGateway } from '../../harness/tls-gateway.ts';

const APPS = 'http://apps.example.com';
const CHALLENGE = '/.well-known/acme-challenge/token';

const WAYS_IN = [
  'http://cart.shop.example.com/',
  'http://CART.shop.example.com.:80/',
  'http://canary-cart.shop.example.com/',
  `${APPS}/shop/cart/`,
  `${APPS}/shop/canary-cart/`,
  `${APPS}/shop/open/../cart/`,
  `${APPS}/shop/open/%2e%2e/cart/`,
  `${APPS}/.well-known/openid-configuration/shop/cart`,
  `${APPS}/.well-known/oauth-protected-resource/shop/cart/mcp`,
  'http://usual.example.org/',
  'http://direct.example.org/',
  'http://dispatched.example.org/cart/',
  'http://dispatched.example.org/open/../canary',
  'http://by-hand.example.org/',
  `http://by-hand.example.org${CHALLENGE}`,
  `http://cart.shop.example.com${CHALLENGE}/../../../`,
  // The host's own "/" rule is reached after the strays' stubs have let a request go.
  `${APPS}/elsewhere`,
  `${APPS}/.well-known/openid-configuration/no/mount`,
];
const FORGERIES = {
  'x-forwarded-for': FROM_OFFICE.localAddress,
  'x-portico-client-address': FROM_OFFICE.localAddress,
  'x-envoy-external-address': FROM_OFFICE.localAddress,
  'x-portico-listener': 'local',
  'x-portico-stubs': 'passed',
  'k-network-probe': 'probe',
  'k-network-hash': 'override',
};

const office = servicePolicy('shop/office', OFFICE_ONLY);

function cart(labels) {
  const annotations = { 'portico.knative.dev/strays': 'redirect' };
  const built = route('shop/cart', 'cart-1', { tags: { canary: 'cart-1' }, labels, annotations });
  const [challenge] = kingress('shop/any', rule('any', path('solver', { path: CHALLENGE }))).spec.rules[0].http.paths;
  built.spec.rules[1].http.paths = [challenge, ...built.spec.rules[1].http.paths];
  return built;
}

async function startShop(t, shards) {
  const backend = await startBackend(t, 'cart');
  const objects = [
    service('shop/cart-1', backend),
    service('shop/solver', await startBackend(t, 'solver')),
    cart({}),
    route('shop/open', 'web'),
    domainMapping('shop/usual.example.org', 'cart'),
    directDomainMapping('shop/direct.example.org', 'cart-1'),
    dispatcherService('shop/site'),
    dispatcher('shop/site', [
      { path: '/cart', service: 'cart', stripPrefix: true },
      { path: '/canary', service: 'cart', tag: 'canary' },
      { path: '/', service: 'open' },
    ]),
    dispatcherMapping('shop/dispatched.example.org', 'site'),
    kingress('shop/by-hand', [
      rule('by-hand.example.org', [path('cart-1', { path: CHALLENGE }), path('cart-1')]),
      rule('apps.example.com', path('cart-1')),
    ]),
  ];
  const base = { 'shared-hosts': '[apps.example.com]', 'route-shards': shards, 'certs-secret-name': 'default' };
  const gateway = await startTlsGateway(t, { base, objects });
  await gateway.apply(await gateway.secret('knative-serving/default', 'apps.example.com'));
  return { gateway, backend };
}

/** Asserts that each way in gives this answer, also where a Referer sends the request through a stub. */
async function assertEveryWay(t, gateway, expected, options = {}) {
  for (const url of WAYS_IN) {
    for (const more of [{}, { referer: `${APPS}/shop/open/` }]) {
      t.is(await gateway.reach(url, { ...options, headers: { ...options.headers, ...more } }), expected, url);
    }
  }
}

function pseudoHeaders(url) {
  const [, authority, target] = /^http:\/\/([^/]+)(.*)$/.exec(url);
  return { ':authority': authority, ':path': target };
}

// Each test applies the state that it needs.
const scenario = sharedScenarios(test, startShop);

scenario('a policy that is missing or invalid closes every way in, and says why', async (t, { gateway }) => {
  await assertEveryWay(t, gateway, 'cart');
  await gateway.apply(cart(withPolicy('office')));
  await assertEveryWay(t, gateway, 503, FROM_OFFICE);
  t.is(await gateway.reach('http://cart.shop.svc.cluster.local/', {}, gateway.local), 503);
  t.is(await gateway.reach(`http://cart.shop.example.com${CHALLENGE}`), 'solver');
  t.is(await gateway.reach(`${APPS}/shop/open/`), 'shop');
  t.is(await gateway.reach('http://dispatched.example.org/'), 'shop');
  for (const name of ['cart', 'usual.example.org', 'direct.example.org', 'by-hand']) {
    const { reason } = await gateway.until(`shop/${name}`, 'False', /ServicePolicy "shop\/office" does not exist/);
    t.is(reason, 'InvalidPolicy');
  }

  await gateway.apply(servicePolicy('shop/office', { sourceRange: [OFFICE_RANGE] }));
  await assertEveryWay(t, gateway, 503, FROM_OFFICE);
  await gateway.until('shop/cart', 'False', /spec\.sourceRange: .* did you mean "sourceRanges"/);
  const { conditions, services } = await untilPolicy(gateway, 'shop/office', 'False');
  t.like({ ...conditions[0], services }, { reason: 'InvalidPolicy', services: undefined });
  const isOfPolicy = ({ subject }) => subject.kind === 'ServicePolicy';
  t.regex((await eventually('an Event', () => gateway.events.find(isOfPolicy))).message, /^spec\.sourceRange: /);

  await gateway.apply(office);
  await gateway.ready('shop/cart', 'shop/usual.example.org', 'shop/direct.example.org', 'shop/by-hand');
});

scenario('an address outside the ranges is refused on every way in', async (t, { gateway, backend }) => {
  await gateway.apply(office, cart(withPolicy('office')));
  await assertEveryWay(t, gateway, 'cart', FROM_OFFICE);
  t.false('x-portico-client-address' in backend.requests.at(-1).headers);
  await openWebSocket(t, gateway.external, 'ws://apps.example.com/shop/cart/', FROM_OFFICE);

  backend.requests.length = 0;
  await assertEveryWay(t, gateway, 403);
  await assertEveryWay(t, gateway, 403, { headers: FORGERIES });
  const session = http2Connection(t, gateway);
  for (const url of WAYS_IN) {
    t.is((await http2Get(session, pseudoHeaders(url))).status, 403, url);
    await t.throwsAsync(openWebSocket(t, gateway.external, url.replace('http', 'ws')), { message: /403/ }, url);
  }
  for (const servername of ['apps.example.com', 'open.shop.example.com', '']) {
    const options = { servername, rejectUnauthorized: false };
    const secure = connectHttp2(`https://127.0.0.1:${gateway.ports.https}`, options).on('error', () => {});
    t.teardown(() => secure.destroy());
    for (const url of WAYS_IN) t.is((await http2Get(secure, pseudoHeaders(url))).status, 403, url);
    for (const place of ['cart.shop.example.com/', 'apps.example.com/shop/cart/']) {
      t.is(await gateway.reach(`https://${place}`, options), 403);
      await t.throwsAsync(openWebSocket(t, gateway.external, `wss://${place}`, options), { message: /403/ });
    }
  }
  const stray = await gateway.send(`${APPS}/app.js`, { headers: { referer: `${APPS}/shop/cart/` } });
  t.is(await gateway.reach(APPS + stray.headers.location), 403);
  t.deepEqual(backend.requests, []);

  t.is(await gateway.reach(`http://cart.shop.example.com${CHALLENGE}`), 'solver');
  t.is(await gateway.reach(`${APPS}/shop/open/`), 'shop');
});

scenario('pods meet a policy only if it says clusterLocal', async (t, { gateway }) => {
  const fromPod = (options) =>
    Promise.all(
      ['http://cart.shop.svc.cluster.local/', `${APPS}/shop/cart/`, 'http://usual.example.org/'].map((url) =>
        gateway.reach(url, options, gateway.local),
      ),
    );
  await gateway.apply(office, cart(withPolicy('office')));
  t.deepEqual(await fromPod(), ['cart', 'cart', 'cart']);
  await gateway.apply(servicePolicy('shop/office', { ...OFFICE_ONLY, clusterLocal: true }));
  t.deepEqual(await fromPod({ headers: FORGERIES }), [403, 403, 403]);
  t.deepEqual(await fromPod(FROM_OFFICE), ['cart', 'cart', 'cart']);
});

scenario("a request must pass both the operator's policy and the tenant's", async (t, { gateway }) => {
  const lax = servicePolicy('shop/office', { sourceRanges: ['127.0.7.7', '127.0.8.0/24'], clusterLocal: false });
  await gateway.apply(lax, cart(withPolicy('office')));
  await gateway.configure({ 'enforced-policies': `- spec: {sourceRanges: [${OFFICE_RANGE}], clusterLocal: true}` });
  const from = (localAddress, listener) => gateway.reach(`${APPS}/shop/cart/`, { localAddress }, listener);
  t.deepEqual([await from('127.0.7.7'), await from('127.0.7.8'), await from('127.0.8.1')], ['cart', 403, 403]);
  t.deepEqual([await from('127.0.7.8', gateway.local), await from('127.0.8.1', gateway.local)], ['cart', 403]);
  t.is(await gateway.reach(`${APPS}/shop/open/`), 403);
  t.is(await gateway.reach(`http://cart.shop.example.com${CHALLENGE}`), 'solver');
  await gateway.configure({});
});

scenario('policies come, change and go under load, and nothing slips through or fails', async (t, { gateway }) => {
  await gateway.apply(cart({}));
  await gateway.remove(office);
  const listenerUpdates = () => gateway.admin('/stats?filter=^listener_manager.listener_(added|modified|removed)$');
  const updatesBefore = await listenerUpdates();
  const socket = await openWebSocket(t, gateway.external, 'ws://apps.example.com/shop/cart/', FROM_OFFICE);
  const urls = [
    'http://vault.shop.example.com/',
    `${APPS}/shop/vault/`,
    `${APPS}/.well-known/openid-configuration/shop/vault`,
  ];
  const vault = route('shop/vault', 'solver', { labels: withPolicy('office') });
  await gateway.apply(vault);

  // The vault is closed or refuses throughout, whether its policy is the cluster's first, its last, or missing.
  const statuses = new Set();
  let turn = 0;
  const strangers = steadyLoad(async () => {
    statuses.add((await gateway.send(urls[turn++ % urls.length])).status);
    return { status: 200 };
  });
  const staff = steadyLoad(() => send(gateway.external, WAYS_IN[turn++ % WAYS_IN.length], FROM_OFFICE));
  const untilStrangersGet = (status) => {
    const seen = [...statuses].filter((each) => each !== 403 && each !== 503);
    t.deepEqual(seen, []);
    statuses.clear();
    return eventually(`a stranger to get ${status}`, () => statuses.has(status));
  };
  for (let round = 0; round < 3; round++) {
    await gateway.apply(office);
    await untilStrangersGet(403);
    await gateway.apply(cart(withPolicy('office')));
    await gateway.apply(servicePolicy('shop/office', { sourceRanges: [OFFICE_RANGE, `10.${round}.0.0/16`] }));
    await gateway.apply(cart({}));
    await gateway.remove(office);
    await untilStrangersGet(503);
  }
  t.deepEqual((await strangers.stop()).failures, []);
  t.deepEqual((await staff.stop()).failures, []);
  t.deepEqual(
    [...statuses].filter((each) => each !== 403 && each !== 503),
    [],
  );
  t.is((await socket.echo('still there')).backend, 'cart');
  t.is(await listenerUpdates(), updatesBefore);
});

scenario('a policy is Ready only once the gateway enforces it', async (t, { gateway }) => {
  await gateway.apply(office, cart({}), route('shop/vault', 'web'));
  await untilPolicy(gateway, 'shop/office', 'True', 0);
  // The policy is enforced although this Service has no endpoint to answer a probe.
  await gateway.apply(service('shop/down', []), route('shop/vault', 'down', { labels: withPolicy('office') }));
  await untilPolicy(gateway, 'shop/office', 'True', 1);
  t.is(await gateway.reach(`${APPS}/shop/vault/`), 403);

  // A label brings no new generation, of the KIngress or of the policy.
  gateway.cutOffXds();
  gateway.api.apply(cart(withPolicy('office')));
  await untilPolicy(gateway, 'shop/office', 'Unknown', 3, /is not served by gateway pod .* from an older rule/);
  t.is(await gateway.reach(`${APPS}/shop/cart/`), 'cart');
  await gateway.restartController();
  await untilPolicy(gateway, 'shop/office', 'True', 3);
  await assertEveryWay(t, gateway, 403);

  gateway.cutOffXds();
  gateway.api.apply(servicePolicy('shop/office', { sourceRanges: ['10.0.0.0/8'] }));
  await untilPolicy(gateway, 'shop/office', 'Unknown', 3, /from an older rule/);
  await gateway.restartController();
  const proven = await untilPolicy(gateway, 'shop/office', 'True', 3);
  await assertEveryWay(t, gateway, 403, FROM_OFFICE);

  await gateway.restartController();
  await eventually('the leader to have written everything', () => gateway.reconciler.backlog === 0);
  t.is(await untilPolicy(gateway, 'shop/office', 'True', 3), proven, 'a restart writes no status');
});

scenario('a gateway that starts refuses from its first answer on', async (t, { gateway }) => {
  await gateway.apply(office, cart(withPolicy('office')));
  const answers = new Set();
  let turn = 0;
  const strangers = steadyLoad(async () => {
    answers.add(await gateway.reach(WAYS_IN[turn++ % WAYS_IN.length]).catch(() => 'no answer'));
    return { status: 200 };
  });
  await gateway.restartEnvoy();
  await assertEveryWay(t, gateway, 403);
  await eventually('a refusal under load', () => answers.has(403));
  await strangers.stop();
  answers.delete('no answer');
  t.deepEqual([...answers], [403]);
});
