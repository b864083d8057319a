import { Agent } from 'node:http';
import { connect } from 'node:net';
import test from 'ava';
import { routesText } from '../../../src/cli/listings.ts';
import { parseSettings } from '../../../src/settings/settings.ts';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { openWebSocket, send, steadyLoad } from '../../harness/client.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { eventually, sharedScenarios } from '../../harness/gateway.ts';
import { configMap, domainMapping, kingress, path, route, rule, settings } from '../../harness/objects.ts';
import { http2Connection, http2Get } from '../../harness/raw-http.ts';
import { routingTable } from '../../harness/table.ts';
import { startTlsGateway } from '../../harness/tls-gateway.ts';

const SHARED_HOSTS = '[apps.example.com, {host: staff.test, private: true}]';
const PRIVATE = { 'private-domains': 'corp.example.com', 'shared-hosts': SHARED_HOSTS };
const CART = 'cart.shop.example.com';
const VAULT = 'vault.bank.corp.example.com';
const CHALLENGE = '/.well-known/acme-challenge/token';

const cart = route('shop/cart', 'web');
const vault = (options = {}) =>
  route('bank/vault', 'web', { domain: 'corp.example.com', tags: { beta: 'web' }, ...options });
const reachAll = (gateway, urls, listener, options = {}) =>
  Promise.all(urls.map((url) => gateway.reach(url, options, listener)));
const listenersOf = async (gateway) => (await gateway.admin('/listeners')).match(/^private-\w+/gm)?.sort() ?? [];

const scenario = sharedScenarios(
  test,
  (file, shards) => startTlsGateway(file, { base: { 'route-shards': shards } }),
  (gateway) => Promise.all([gateway.configure(PRIVATE), gateway.apply(cart, vault())]),
);

scenario('a private host is served on the private and local listeners, and is 404 in public', async (t, gateway) => {
  const others = [
    domainMapping('bank/www.corp.example.com', 'vault'),
    kingress('bank/both', rule(['both.test', 'corp.example.com'], [path('web', { path: CHALLENGE }), path('web')])),
    kingress('shop/any', rule([], path('web'))),
  ];
  await gateway.apply(others);
  t.teardown(() => gateway.remove(others));
  await gateway.ready('bank/vault', 'bank/www.corp.example.com', 'bank/both');

  const hosts = [VAULT, `${VAULT}.`, `${VAULT.toUpperCase()}:8080`, `beta-${VAULT}`, 'www.corp.example.com'];
  const served = [
    ...hosts.map((host) => `http://${host}/`),
    `http://corp.example.com${CHALLENGE}`,
    'http://staff.test/bank/vault/',
    'http://Staff.Test.:80/bank/beta-vault/x',
    'http://staff.test/.well-known/openid-configuration/bank/vault',
  ];
  const unclaimed = ['http://nobody.corp.example.com/', 'http://a.b.CORP.example.com.:81/', 'http://staff.test/x'];
  const all = [...served, ...unclaimed, 'http://staff.test/bank/vault'];
  const inside = [...served.map(() => 'bank'), ...unclaimed.map(() => 'shop'), 308];
  t.deepEqual(await reachAll(gateway, all, gateway.private), inside);
  t.deepEqual(await reachAll(gateway, all, gateway.local), inside);

  const forged = {
    'x-portico-listener': 'private',
    'x-forwarded-host': CART,
    'k-network-probe': 'probe',
    'k-network-hash': 'override',
    referer: 'http://staff.test/bank/vault/',
  };
  for (const headers of [{}, forged]) {
    t.deepEqual(await reachAll(gateway, all, gateway.external, { headers }), Array(all.length).fill(404));
  }
  t.is(await gateway.reach(`http://${CART}/`, { path: `http://${VAULT}/` }), 404);
  t.like(await http2Get(http2Connection(t, gateway), { ':authority': VAULT, ':path': '/' }), { status: 404 });
  await t.throwsAsync(openWebSocket(t, gateway.external, `ws://${VAULT}/`), { message: /404/ });
  t.like(await (await openWebSocket(t, gateway.private, `ws://${VAULT}/`)).echo('hi'), { backend: 'bank' });

  const open = ['http://both.test/', `http://${CART}/`, 'http://notcorp.example.com/'];
  for (const listener of [gateway.external, gateway.private]) {
    t.deepEqual(await reachAll(gateway, open, listener), ['bank', 'shop', 'shop']);
  }
  const asPod = { headers: { 'x-portico-listener': 'local' } };
  t.is(await gateway.reach('http://vault.bank.svc/', asPod, gateway.private), 404);
});

scenario('a private Service is mounted on private hosts only, and its status says so', async (t, gateway) => {
  const mounts = ['bank/vault', 'bank/beta-vault', 'shop/cart'];
  const on = (host) =>
    reachAll(
      gateway,
      mounts.map((mount) => `http://${host}/${mount}/`),
      gateway.private,
    );
  t.deepEqual(await on('apps.example.com'), [404, 404, 'shop']);
  t.deepEqual(await on('staff.test'), ['bank', 'bank', 'shop']);
  const stray = { headers: { referer: 'http://staff.test/bank/vault/' } };
  t.is(await gateway.reach('http://staff.test/app.js', stray, gateway.private), 307);
  t.is(await gateway.reach('http://staff.test/app.js', stray), 404);

  await gateway.ready('bank/vault', 'shop/cart');
  const shown = ['bank/vault', 'shop/cart'].map((id) => {
    const { annotations, publicLoadBalancer } = gateway.object(id).status;
    return [annotations['portico.knative.dev/url'], publicLoadBalancer.ingress[0].domainInternal];
  });
  t.deepEqual(shown, [
    ['http://staff.test/bank/vault/', 'portico-private.portico-system.svc.cluster.local'],
    ['http://apps.example.com/shop/cart/', 'portico.portico-system.svc.cluster.local'],
  ]);
});

scenario('the public side neither presents a private certificate nor redirects to it', async (t, gateway) => {
  await gateway.apply(
    await gateway.secret('bank/vault', VAULT),
    await gateway.secret('shop/cart', CART),
    vault({ tls: { [VAULT]: 'vault' }, httpOption: 'Redirected' }),
    route('shop/cart', 'web', { tls: { [CART]: 'cart' } }),
  );
  await gateway.ready('bank/vault', 'shop/cart');
  t.is(await gateway.presented(VAULT, {}, gateway.private), 'bank/vault');
  t.is(await gateway.presented(CART, {}, gateway.private), 'shop/cart');
  t.is(await gateway.presented(VAULT), 'ECONNRESET');
  const underPublicName = { ca: gateway.ca, servername: CART };
  t.is(await gateway.reach(`https://${VAULT}/`, underPublicName), 404);
  t.is(await gateway.reach(`https://${VAULT}/`, underPublicName, gateway.private), 'bank');
  t.is(await gateway.reach(`http://${VAULT}/`, {}, gateway.private), 301);
  t.is(await gateway.reach(`http://${VAULT}/`), 404);
  t.deepEqual(await listenersOf(gateway), ['private-http', 'private-https']);

  await gateway.configure({});
  await gateway.untilPresented(VAULT, 'bank/vault');
  t.deepEqual(await listenersOf(gateway), []);
  await gateway.configure(PRIVATE);
  await gateway.untilPresented(VAULT, 'ECONNRESET');
});

scenario('a host turns private on open connections too, and the others lose nothing', async (t, gateway) => {
  await gateway.configure({ 'shared-hosts': 'apps.example.com' });
  const options = { agent: new Agent({ keepAlive: true, maxSockets: 1 }) };
  t.teardown(() => options.agent.destroy());
  const urls = [`http://${VAULT}/`, 'http://apps.example.com/bank/vault/'];
  const webSocket = await openWebSocket(t, gateway.external, `ws://${CART}/`);
  const listenerVersion = () => gateway.reconciler.translator.resources.get('listeners', 'external-http').version;
  const before = listenerVersion();
  t.deepEqual(await reachAll(gateway, urls, gateway.external, options), ['bank', 'bank']);

  const load = steadyLoad(() => gateway.send('http://apps.example.com/shop/cart/'));
  t.teardown(load.stop);
  await gateway.configure(PRIVATE);
  await eventually('the change', async () => (await gateway.reach(urls[0], options)) === 404);
  t.deepEqual(await reachAll(gateway, urls, gateway.external, options), [404, 404]);
  t.is(await gateway.reach(urls[0], {}, gateway.private), 'bank');
  t.deepEqual((await load.stop()).failures, []);
  t.like(await webSocket.echo('hi'), { backend: 'shop' });
  t.is(listenerVersion(), before);
});

scenario('policies and authorization hold behind a private load balancer of its own kind', async (t, gateway) => {
  const authorizer = await startAuthorizer(t, 'grpc');
  const guarded = {
    ...PRIVATE,
    ...authorizer.settings,
    'enforced-policies': '- spec: {sourceRanges: [192.0.2.0/24]}',
    'trusted-hops-count': '1',
    'use-remote-address': 'true',
  };
  const inRange = { 'x-forwarded-for': '192.0.2.7' };
  const reach = (headers, more = {}) => gateway.reach(`http://${VAULT}/`, { headers, ...more }, gateway.private);
  await gateway.configure(guarded);
  await eventually('the new listener', async () => (await reach(inRange)) === 401);
  t.is(await reach(PASS.headers), 403);
  t.is(await reach({ ...inRange, ...PASS.headers }), 'bank');
  t.is(await gateway.reach(`http://${VAULT}/`, { headers: inRange }), 404);

  await gateway.configure({ ...guarded, 'private-trusted-hops-count': '0', 'private-proxy-protocol': 'true' });
  const from = (address) => ({
    agent: undefined,
    createConnection({ host, port }) {
      const socket = connect(port, host);
      socket.write(`PROXY TCP4 ${address} 192.0.2.1 40000 ${port}\r\n`);
      return socket;
    },
  });
  await eventually('PROXY protocol', async () => (await reach(PASS.headers, from('192.0.2.7'))) === 'bank');
  t.is(await reach({ ...inRange, ...PASS.headers }, from('198.51.100.1')), 403);
  await t.throwsAsync(send(gateway.private, `http://${VAULT}/`, PASS));
  t.is(await gateway.reach(`http://${CART}/`, { headers: { ...inRange, ...PASS.headers } }), 'shop');
});

scenario.onOneTable(
  'the debug routes show which hosts are private, and a public name of a private Service',
  async (t, gateway) => {
    const mapping = domainMapping('bank/www.bank.test', 'vault');
    await gateway.apply(mapping);
    t.teardown(() => gateway.remove(mapping));
    await eventually('the new listener', async () => (await gateway.reach('http://www.bank.test/')) === 'bank');

    const debug = await openDebugPort(t, gateway);
    t.like(await debug.explain(VAULT), { listener: 'private-http', served: true, route: { private: true } });
    for (const url of [`http://${VAULT}/`, `https://${VAULT}/`]) {
      const { served, reasons } = await debug.explain(url, { listener: 'external' });
      t.false(served);
      t.regex(reasons[0], /is a private host.*portico-private/);
    }
    t.regex((await debug.explain('apps.example.com/bank/vault/')).reasons[0], /mounted on private hosts only/);
    const listing = routesText((await debug.get('/debug/routes')).json);
    t.regex(listing, /staff.test\/shop\/cart\/ +private /);
    t.regex(listing, /apps.example.com\/shop\/cart\/ +external /);
    const { notices } = (await debug.get('/debug/status')).json;
    t.like(notices, [{ reason: 'PrivateServiceInPublic' }]);
    t.regex(notices[0].message, /"bank\/vault".* www.bank.test;/);
  },
);

test('private-domains is read as people write it', (t) => {
  const spellings = [
    'corp.test, b.test',
    '*.Corp.Test. .b.test corp.test',
    '- corp.test # staff\r\n- "*.b.test"\r\n',
    '[*.corp.test, b.test]',
    '"corp.test"\n"b.test"\n',
  ];
  for (const text of spellings) {
    t.deepEqual(
      parseSettings({ 'private-domains': text }).settings?.['private-domains'],
      ['corp.test', 'b.test'],
      text,
    );
  }
  t.regex(
    parseSettings({ 'private-domains': 'https://corp.test' }).errors[0],
    /^private-domains.*leave out the scheme/,
  );
  t.regex(parseSettings({ 'private-domain': 'corp.test' }).errors[0], /write private-domains/);
  const contradiction = { 'private-domains': 'corp.test', 'shared-hosts': '- {host: a.corp.test, private: false}' };
  t.regex(parseSettings(contradiction).warnings[0], /so it is private/);
});

test('settings that are invalid or gone make no private host public', (t) => {
  const objects = [cart, vault(), kingress('bank/root', rule('staff.test', path('web')))];
  const saved = (data) => configMap('portico-last-good-settings', data);
  const broken = { ...PRIVATE, 'route-shards': 'many' };
  const inPublic = (table) => [VAULT, 'staff.test', CART].map((host) => table.owner(host));
  const hidden = [undefined, undefined, 'shop/cart'];

  t.deepEqual(inPublic(routingTable(objects, settings({}))), ['bank/vault', 'bank/root', 'shop/cart']);
  t.deepEqual(inPublic(routingTable(objects, settings(broken), saved({}))), hidden);
  t.deepEqual(inPublic(routingTable(objects, settings(broken), saved({ 'shared-hosts': 'staff.test' }))), hidden);
  t.deepEqual(inPublic(routingTable(objects, saved(PRIVATE))), hidden);
  t.deepEqual(inPublic(routingTable(objects, saved({ privateDomains: 'corp.example.com staff.test' }))), hidden);
  t.deepEqual(inPublic(routingTable(objects, settings(PRIVATE)).apply(settings({ 'private-domains': '!' }))), hidden);

  const unreadable = [
    { 'private-domains': 'corp.example.com/' },
    { privateDomains: 'corp.example.com/' },
    { 'shared-hosts': '- {host: staff.test, private: maybe}' },
  ];
  for (const data of unreadable) {
    const table = routingTable(objects, settings(data));
    t.deepEqual(table.reasons('bank/vault'), ['InvalidSettings']);
    t.is(table.rule(VAULT).action.type, 'unavailable');
  }
});
