// What a client sees of a Dispatcher, on its DomainMapping's domain and at its cluster-local address.
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket, steadyLoad } from '../../harness/client.ts';
import { dispatcher, dispatcherMapping, untilDispatcher } from '../../harness/dispatchers.ts';
import { sharedScenarios, startGateway, testServices } from '../../harness/gateway.ts';
import { route, service, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { FROM_OFFICE, OFFICE_ONLY } from '../../harness/policies.ts';

const SITE = 'http://shop.test';
const LOCAL = 'http://site.shop.svc.cluster.local';
const annotated = (key, value) => ({ annotations: { [`portico.knative.dev/${key}`]: value } });

/** It answers with the headers that the request names, as JSON, in `reply`. */
function replying({ headers }, response) {
  response.writeHead(200, JSON.parse(headers.reply ?? '{}')).end(headers.cookie);
}

async function start(file, shards) {
  const objects = [
    ...(await testServices(file, ['shop/cart-1', 'shop/cart-2', 'shop/front-1', 'shop/wishes-1', 'bank/vault-1'])),
    service('shop/app-1', await startBackend(file, 'app', { handle: replying })),
    route('shop/cart', 'cart-1', { tags: { canary: 'cart-2' } }),
    route('shop/front', 'front-1', { clusterLocal: true }),
    route('shop/wishes', 'wishes-1', annotated('strays', 'redirect')),
    route('shop/quiet', 'wishes-1', annotated('strays', 'off')),
    route('shop/app', 'app-1'),
    route('shop/raw', 'app-1', annotated('rewrite-responses', 'false')),
    route('bank/vault', 'vault-1'),
    dispatcherMapping('shop/shop.test', 'site'),
  ];
  // There is no shared host, so nothing that one would turn on is there by chance.
  return startGateway(file, { base: { 'route-shards': shards, 'use-remote-address': 'true' }, objects });
}

const scenario = sharedScenarios(test, start);

/** Each test begins by giving the Dispatcher `shop/site` its own rules. */
function withRules(title, rules, body) {
  scenario(title, async (t, gateway) => {
    await gateway.apply(dispatcher('shop/site', rules));
    await untilDispatcher(gateway, 'shop/site', 'True');
    await gateway.ready('shop/shop.test');
    await gateway.settled();
    await body(t, gateway);
  });
}

const ROOT = { path: '/', service: 'front' };
const stripped = (path, name, more) => ({ path, service: name, stripPrefix: true, ...more });

withRules(
  'the longest path wins, whatever the order, and a path ends at a segment',
  [
    ROOT,
    { path: '/api', service: 'cart' },
    { path: '/api/v2/', service: 'wishes' },
    { path: '/café', service: 'cart' },
  ],
  async (t, gateway) => {
    const expected = {
      '/': 'shop/front-1',
      '/api': 'shop/cart-1',
      '/api?q=/v2': 'shop/cart-1',
      '/api/': 'shop/cart-1',
      '/apiary': 'shop/front-1',
      '/API': 'shop/front-1',
      '/caf%C3%A9/menu': 'shop/cart-1',
      '/api/v2': 'shop/wishes-1',
      '/api/v2/x': 'shop/wishes-1',
      '/api/v22': 'shop/cart-1',
      '/api/../x': 'shop/front-1',
      '/x/../api/v2': 'shop/wishes-1',
    };
    for (const [path, backend] of Object.entries(expected)) {
      t.is(await gateway.reach(SITE + path), backend, path);
      t.is(await gateway.reach(LOCAL + path, {}, gateway.local), backend, path);
    }
    const { url, headers } = (await gateway.send(`${SITE}/api/items?q`)).json;
    t.is(url, '/api/items?q');
    t.like(headers, { host: 'shop.test', 'knative-serving-revision': 'cart-1', 'x-forwarded-prefix': undefined });
    t.notRegex(headers['x-forwarded-for'], /,/, 'it passed the gateway once');

    t.is(await gateway.reach('http://site.shop/api', {}, gateway.local), 'shop/cart-1');
    t.is(await gateway.reach(`${LOCAL}/api`), 404, 'the cluster-local address is not public');
  },
);

withRules(
  'headers narrow a rule, and a tag is chosen by the rule or by the client',
  [
    { path: '/api', service: 'cart' },
    { path: '/api', service: 'wishes', headers: { Tier: 'gold' } },
    { path: '/api', service: 'front', headers: { tier: 'gold', region: '100% eu' } },
    { path: '/beta', service: 'cart', tag: 'canary' },
    { path: '/', service: 'front', headers: { tier: 'gold' } },
  ],
  async (t, gateway) => {
    const reach = (path, headers) => gateway.reach(SITE + path, { headers });
    t.is(await reach('/api', { tier: 'silver' }), 'shop/cart-1');
    t.is(await reach('/api', { tier: 'gold' }), 'shop/wishes-1');
    t.is(await reach('/api', { tier: 'gold', region: '100% eu' }), 'shop/front-1');
    t.is(await reach('/api', { 'knative-serving-tag': 'canary' }), 'shop/cart-2');
    t.is(await reach('/api', { 'knative-serving-tag': 'canary', tier: 'gold' }), 'shop/wishes-1');
    t.is(await reach('/beta', { tier: 'gold' }), 'shop/cart-2');
    t.is((await gateway.send(`${SITE}/beta`)).json.headers['knative-serving-tag'], 'canary');
    t.is(await reach('/other', { tier: 'gold' }), 'shop/front-1');
    t.is(await reach('/other'), 404);
  },
);

withRules('a stripped prefix is told to the application', [ROOT, stripped('/api/v1', 'cart')], async (t, gateway) => {
  const forged = { 'x-forwarded-prefix': '/x', 'x-forwarded-host': 'x.test', forwarded: 'host=x.test' };
  for (const [path, url] of Object.entries({ '/items?q': '/items?q', '/': '/', '': '/', '?q': '/?q', '//x': '//x' })) {
    t.like((await gateway.send(`${SITE}/api/v1${path}`, { headers: forged })).json, {
      url,
      headers: { 'x-forwarded-prefix': '/api/v1', 'x-forwarded-host': 'shop.test', forwarded: undefined },
    });
  }
  t.is(await gateway.reach(`${SITE}/api/v11`), 'shop/front-1');
  t.is((await gateway.sendLocal(`${LOCAL}/api/v1/items`)).json.url, '/items');

  const navigation = await gateway.send(`${SITE}/api/v1?q`, { headers: { 'sec-fetch-mode': 'navigate' } });
  t.like(navigation, { status: 308, headers: { location: `${SITE}/api/v1/?q` } });
  const socket = await openWebSocket(t, gateway.external, 'ws://shop.test/api/v1/live');
  t.like(await socket.echo('hi'), { backend: 'shop/cart-1', url: '/live', text: 'hi' });
});

withRules(
  'under a stripped prefix, URLs and cookies in responses are put right',
  [{ path: '/', service: 'app' }, stripped('/api', 'app'), stripped('/raw', 'raw'), { path: '/kept', service: 'app' }],
  async (t, gateway) => {
    const through = async (path, reply) =>
      (await gateway.send(SITE + path, { headers: { reply: JSON.stringify(reply) } })).headers;
    const reply = { location: '/login', 'set-cookie': 'id=1; Path=/' };
    t.like(await through('/api/x', reply), { location: '/api/login', 'set-cookie': ['id=1; Path=/api'] });
    t.is((await through('/api/x', { location: `${SITE}/login` })).location, `${SITE}/api/login`);
    t.is((await through('/api/x', { location: 'http://other.test/login' })).location, 'http://other.test/login');
    for (const path of ['/x', '/kept/x', '/raw/x']) {
      t.like(await through(path, reply), { location: '/login', 'set-cookie': ['id=1; Path=/'] }, path);
    }

    const [stored] = (await through('/api/x', { 'set-cookie': '__Host-id=1; Path=/; Secure; HttpOnly' }))['set-cookie'];
    const headers = { cookie: `${stored.split(';')[0]}; theme=dark` };
    t.is((await gateway.send(`${SITE}/api/x`, { headers })).body, '__Host-id=1; theme=dark');
    t.is((await gateway.send(`${SITE}/x`, { headers })).body, 'theme=dark');
  },
);

const MOUNTED = [
  stripped('/cart', 'cart'),
  { path: '/cart/v2', service: 'front' },
  stripped('/lists/wishes', 'wishes'),
  stripped('/quiet', 'quiet'),
  stripped('/gold', 'cart', { headers: { tier: 'gold' } }),
];

/** Where a request from a page is redirected to, or else who answers it. */
async function fromPage(gateway, page, path, headers) {
  const referer = page.startsWith('/') ? SITE + page : page;
  const answer = await gateway.send(SITE + path, { headers: { referer, ...headers } });
  return answer.status === 307 ? answer.headers.location : (answer.json?.backend ?? answer.status);
}

withRules('a stray that no rule matches is redirected under its page’s prefix', MOUNTED, async (t, gateway) => {
  t.is(await fromPage(gateway, '/cart/page?q', '/app.js?v=1'), '/cart/app.js?v=1');
  t.is(await fromPage(gateway, '/cart', '/'), '/cart/');
  t.is(await fromPage(gateway, '/lists/wishes/', '/app.js'), '/lists/wishes/app.js');
  t.is(await fromPage(gateway, '/gold/', '/app.js', { tier: 'gold' }), '/gold/app.js');
  t.is(await fromPage(gateway, '/cart/', '/quiet/x'), 'shop/wishes-1', 'a page may call its neighbour');
  t.is(await fromPage(gateway, '/cart/', '/v2/x'), 404, 'the redirect would lead to another Service');
  for (const page of ['/quiet/', '/cart2/', '/cart/v2/', '/gold/', '/', 'http://other.test/cart/']) {
    t.is(await fromPage(gateway, page, '/app.js'), 404, page);
  }
  const headers = { referer: `${LOCAL}/cart/` };
  t.like(await gateway.sendLocal(`${LOCAL}/x`, { headers }), { status: 307, headers: { 'cache-control': 'no-store' } });
  t.is(await gateway.reach(`${LOCAL}/x`, { headers }), 404);
});

withRules('beside a "/" rule, strays are redirected only by annotation', [ROOT, ...MOUNTED], async (t, gateway) => {
  t.is(await fromPage(gateway, '/cart/', '/app.js'), 'shop/front-1');
  t.is(await fromPage(gateway, '/lists/wishes/', '/app.js'), '/lists/wishes/app.js');
  t.is(await fromPage(gateway, '/lists/wishes/', '/lists/wishes/app.js'), 'shop/wishes-1');
  t.is(await fromPage(gateway, '/lists/wishes/', '/cart/x'), 'shop/cart-1');
  t.is(await fromPage(gateway, '/', '/app.js'), 'shop/front-1');
});

withRules('a missing target fails its own path only, until it comes', [ROOT], async (t, gateway) => {
  const late = route('shop/late', 'cart-2');
  const newDomain = dispatcherMapping('shop/new.test', 'site');
  t.teardown(() => gateway.remove(late, newDomain));
  const faulty = [
    stripped('/late', 'late'),
    { path: '/tag', service: 'cart', tag: 'none' },
    { path: '/bank', service: 'vault' },
    { path: '/loop', service: 'site' },
  ];
  await gateway.apply(dispatcher('shop/site', [ROOT, ...faulty]), newDomain);
  const { reason } = await untilDispatcher(gateway, 'shop/site', 'False', /rules\[1\].service: .*"shop\/late"/);
  t.is(reason, 'BackendNotFound');
  await gateway.ready('shop/new.test');
  for (const { path } of faulty) {
    t.deepEqual([await gateway.reach(SITE + path), await gateway.reach(`${SITE}${path}/x`)], [503, 503], path);
  }
  t.is(await gateway.reach(`${SITE}/later`), 'shop/front-1');

  await gateway.apply(dispatcher('shop/site', [ROOT, faulty[0]]), late);
  await untilDispatcher(gateway, 'shop/site', 'True');
  t.is(await gateway.reach(`${SITE}/late/x`), 'shop/cart-2');
});

withRules('each path has the policy of its target, and is closed with it', [ROOT], async (t, gateway) => {
  const policy = servicePolicy('shop/office', { sourceRanges: ['192.0.2.0/24'] });
  const guarded = route('shop/admin', 'app-1', { labels: withPolicy('office'), tags: { old: 'app-1' } });
  const labelled = dispatcherMapping('shop/labelled.test', 'site', { labels: withPolicy('office') });
  t.teardown(() => gateway.remove(policy, guarded, labelled));
  const rules = [stripped('/a', 'admin'), { path: '/b', service: 'admin', tag: 'old' }, ROOT];
  await gateway.apply(guarded, labelled, dispatcher('shop/site', rules));
  const answers = (origin, listener) =>
    Promise.all(['/a', '/a/x', '/b', '/'].map((path) => gateway.reach(origin + path, {}, listener)));

  const { reason } = await untilDispatcher(gateway, 'shop/site', 'False', /"shop\/office" does not exist/);
  t.is(reason, 'InvalidPolicy');
  t.deepEqual(await answers(SITE), [503, 503, 503, 'shop/front-1']);

  await gateway.apply(policy);
  await untilDispatcher(gateway, 'shop/site', 'True');
  t.deepEqual(await answers(SITE), [403, 403, 403, 'shop/front-1']);
  t.deepEqual(await answers('http://labelled.test'), [403, 403, 403, 503], 'only the last target lacks its policy');
  await gateway.until('shop/labelled.test', 'False', /put it into the metadata of the Service "shop\/front"/);
  t.deepEqual(await answers(LOCAL, gateway.local), [200, 200, 200, 'shop/front-1']);

  await gateway.apply(servicePolicy('shop/office', { ...policy.spec, clusterLocal: true }));
  t.deepEqual(await answers(LOCAL, gateway.local), [403, 403, 403, 'shop/front-1']);
});

withRules(
  'a policy that the operator enforces holds on each path',
  [ROOT, stripped('/api', 'cart')],
  async (t, gateway) => {
    t.teardown(() => gateway.configure({}));
    await gateway.configure({ 'enforced-policies': JSON.stringify([{ spec: OFFICE_ONLY }]) });
    for (const path of ['/', '/api', '/api/x']) t.is(await gateway.reach(SITE + path), 403, path);
    t.is(await gateway.reach(`${SITE}/api/x`, FROM_OFFICE), 'shop/cart-1');
  },
);

withRules(
  'a target has one budget with its own host, and its cookie stays in the prefix',
  [ROOT],
  async (t, gateway) => {
    const added = [
      servicePolicy('shop/scarce', { rateLimit: { requests: 3, per: '1h' }, stickyRevision: true }),
      route('shop/scarce', { 'cart-1': 50, 'cart-2': 50 }, { labels: withPolicy('scarce') }),
    ];
    t.teardown(() => gateway.remove(added));
    await gateway.apply(
      added,
      dispatcher('shop/site', [ROOT, stripped('/a', 'scarce'), { path: '/b', service: 'scarce' }]),
    );
    const waysIn = [`${SITE}/a/x`, `${SITE}/b`, 'http://scarce.shop.example.com/'];
    const answers = [];
    for (const url of [...waysIn, ...waysIn]) answers.push(await gateway.send(url));
    t.deepEqual(
      answers.map(({ status }) => status),
      [200, 200, 200, 429, 429, 429],
    );
    t.regex(answers[0].headers['set-cookie'][0], /^portico-revision-.*; Path=\/a(;|$)/);
    t.is(await gateway.reach(SITE), 'shop/front-1');
  },
);

withRules('edits and rollouts lose no request, and touch no listener', [ROOT], async (t, gateway) => {
  const listenerUpdates = () => gateway.admin('/stats?filter=^listener_manager.listener_(added|modified|removed)$');
  const updatesBefore = await listenerUpdates();
  t.teardown(() => gateway.apply(route('shop/front', 'front-1', { clusterLocal: true })));
  const headers = { referer: `${SITE}/` };
  const loads = ['/', '/api/x'].map((path) => steadyLoad(() => gateway.send(SITE + path, { headers }), { clients: 1 }));
  const edits = [[stripped('/api', 'wishes')], [], [{ path: '/api', service: 'cart', tag: 'canary' }]];
  for (const [round, rules] of [...edits, ...edits].entries()) {
    const rollout = route('shop/front', { 'front-1': round * 10, 'cart-2': 100 - round * 10 }, { clusterLocal: true });
    await gateway.apply(dispatcher('shop/site', [ROOT, ...rules]), rollout);
    await untilDispatcher(gateway, 'shop/site', 'True');
  }
  for (const { sent, failures } of await Promise.all(loads.map((load) => load.stop()))) {
    t.deepEqual(failures, []);
    t.true(sent > 0);
  }
  const reached = await Promise.all(Array.from({ length: 40 }, () => gateway.reach(SITE)));
  t.deepEqual([...new Set(reached)].sort(), ['shop/cart-2', 'shop/front-1']);
  t.is(await listenerUpdates(), updatesBefore);
});

const LONG = `/${'é'.repeat(160)}/(a+b).c`;

withRules(
  'the case of a percent-escape never matters, and that of a letter does',
  [
    { path: '/café/menu', service: 'cart' },
    { path: '/th%c3%a9', service: 'front' },
    { path: LONG, service: 'front' },
    stripped('/wishes', 'wishes'),
  ],
  async (t, gateway) => {
    const long = encodeURI(LONG).toLowerCase();
    t.is(await gateway.reach(SITE + long), 'shop/front-1');
    for (const other of ['/CAF%C3%A9/menu', '/caf%c3%a9/Menu/menu', '/caf%c3%a9/menus', long.replace('a+b', 'A+b')]) {
      t.is(await gateway.reach(SITE + other), 404, other);
    }
    const fromPage = { headers: { referer: `${SITE}/wishes/` } };
    for (const letter of ['%C3%A9', '%c3%a9', '%C3%a9']) {
      const url = `/caf${letter}/menu/${letter}?q`;
      t.like((await gateway.send(SITE + url, fromPage)).json, { backend: 'shop/cart-1', url });
      t.is(await gateway.reach(`${SITE}/th${letter}`), 'shop/front-1');
    }

    await gateway.apply(
      servicePolicy('shop/office', OFFICE_ONLY),
      route('shop/closed', 'cart-1', { labels: withPolicy('office') }),
    );
    await gateway.apply(dispatcher('shop/site', [ROOT, { path: '/café', service: 'closed' }]));
    await untilDispatcher(gateway, 'shop/site', 'True');
    for (const path of ['/caf%C3%A9', '/caf%c3%a9', '/caf%c3%A9/x']) t.is(await gateway.reach(SITE + path), 403, path);
  },
);

withRules('Ready waits until every path is served', [ROOT], async (t, gateway) => {
  const slow = [route('shop/slow', 'slow-1'), service('shop/slow-1', [])];
  t.teardown(() => gateway.remove(slow));
  await gateway.apply(slow, dispatcher('shop/site', [ROOT, stripped('/slow', 'slow')]));
  await untilDispatcher(gateway, 'shop/site', 'Unknown', /\/slow is not served by gateway pod .*503/);
  await gateway.apply(service('shop/slow-1', await startBackend(t, 'slow')));
  await untilDispatcher(gateway, 'shop/site', 'True');
  t.is(await gateway.reach(`${SITE}/slow`), 'slow');
});

withRules('each path is authorized as its target', [ROOT, stripped('/api', 'cart')], async (t, gateway) => {
  const { checks, settings } = await startAuthorizer(t, 'grpc');
  const open = { labels: { public: 'true' } };
  const added = [route('shop/open', 'wishes-1', open), dispatcherMapping('shop/open.test', 'site', open)];
  t.teardown(() => Promise.all([gateway.remove(added), gateway.configure({})]));
  await gateway.configure({ ...settings, 'extauthz-exempt-service-selector': 'public=true' });
  await gateway.apply(added, dispatcher('shop/site', [{ path: '/', service: 'open' }, stripped('/api', 'cart')]));

  for (const [origin, listener] of [[SITE], ['http://open.test'], [LOCAL, gateway.local]]) {
    t.is(await gateway.reach(origin, {}, listener), 'shop/wishes-1');
    for (const path of ['/api', '/x/../api/y']) t.is(await gateway.reach(origin + path, {}, listener), 401);
    t.is(await gateway.reach(`${origin}/api/x`, PASS, listener), 'shop/cart-1');
  }
  t.deepEqual(new Set(checks.map(({ headers }) => headers['x-portico-service'])), new Set(['cart']));
});
