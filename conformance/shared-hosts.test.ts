// What Knative's suite does not ask. These tests use only the API server and the gateways' public ports.
import { createServer } from 'node:http';
import test from 'ava';
import { DISPATCHERS, SERVICE_POLICIES } from '../src/api/names.ts';
import { serve } from '../test/harness/backend.ts';
import { openWebSocket } from '../test/harness/client.ts';
import { dispatcher, dispatcherMapping } from '../test/harness/dispatchers.ts';
import { LAYOUTS } from '../test/harness/gateway.ts';
import { framed, GREET, startGreeter } from '../test/harness/grpc.ts';
import {
  domainMapping,
  kingress,
  path,
  route,
  rule,
  service,
  servicePolicy,
  withPolicy,
} from '../test/harness/objects.ts';
import { answersWith, everyGateway } from '../test/harness/pods.ts';
import { porticoCluster } from '../test/harness/portico-cluster.ts';

const APPS = 'apps.example.com';
let portico;
let present;

async function stop() {
  for (const backend of present?.backends ?? []) backend.stop();
  await portico?.stop();
}
test.after.always(stop);

/** Each layout gets a cluster of its own. */
async function use(layout) {
  if (present?.layout === layout) return;
  await stop();
  portico = await porticoCluster({
    settings: { 'shared-hosts': APPS, 'use-remote-address': 'true', 'route-shards': LAYOUTS[layout] },
  });
  const ids = ['shop/cart-1', 'shop/cart-2', 'bank/vault-1', 'portal/home'];
  const backends = await Promise.all(ids.map((id) => portico.backend(undefined, id)));
  present = { layout, backends };
  await portico.apply(backends.map((backend) => service(backend.name, backend)));
}

async function deploy(t, ...objects) {
  t.teardown(() => portico.remove(...objects));
  await portico.apply(...objects);
}

const manual = (id, host, paths) => kingress(id, rule(host, paths));
/** Asked right after Ready, with no retry: Ready must mean that every pod serves. */
const reach = (url, options) => everyGateway(portico, url, options);

for (const layout of Object.keys(LAYOUTS)) {
  const scenario = (title, body) =>
    test.serial(`${layout}: ${title}`, async (t) => {
      await use(layout);
      await body(t);
    });

  scenario('Routes of two namespaces are mounted on the shared host, and cluster-local ones are not', async (t) => {
    await deploy(
      t,
      route('shop/cart', 'cart-1', { tags: { canary: 'cart-2' } }),
      route('bank/vault', 'vault-1'),
      route('bank/ledger', 'vault-1', { clusterLocal: true }),
    );
    await portico.ready('shop/cart', 'bank/vault', 'bank/ledger');
    const expected = {
      '/shop/cart/': 'shop/cart-1',
      '/shop/canary-cart/': 'shop/cart-2',
      '/bank/vault/': 'bank/vault-1',
      '/shop/cart/../../bank/vault/': 'bank/vault-1',
      '/shop/cart/..%2F..%2Fbank/vault/': 'shop/cart-1',
      '/shop/cart': 308,
      '/shop/cart2': 404,
      '/bank/ledger/': 404,
    };
    for (const [at, answer] of Object.entries(expected)) t.is(await reach(`http://${APPS}${at}`), answer, at);
    const socket = await openWebSocket(t, portico.external, `ws://${APPS}/shop/cart/live?q`);
    t.like(await socket.echo('hi'), { url: '/live?q', headers: { host: APPS, 'x-forwarded-prefix': '/shop/cart' } });
    const { status } = await portico.object('shop/cart');
    t.is(status.annotations['portico.knative.dev/url'], `http://${APPS}/shop/cart/`);
  });

  scenario('KIngresses share a host: the longest path wins, then more header matches', async (t) => {
    await deploy(
      t,
      manual('portal/root', 'site.test', path('home')),
      manual('shop/api', 'site.test', path('cart-1', { path: '/api' })),
      manual('bank/beta', 'site.test', path('vault-1', { path: '/api', headers: { beta: 'yes' } })),
      manual('shop/api-v2', 'site.test', path('cart-2', { path: '/api/v2' })),
    );
    await portico.ready('portal/root', 'shop/api', 'bank/beta', 'shop/api-v2');
    const beta = { headers: { beta: 'yes' } };
    t.is(await reach('http://site.test/', beta), 'portal/home');
    t.is(await reach('http://site.test/api/v1'), 'shop/cart-1');
    t.is(await reach('http://site.test/api/v1', beta), 'bank/vault-1');
    t.is(await reach('http://site.test/api/v2', beta), 'shop/cart-2');
    await portico.remove(manual('shop/api-v2', 'site.test', []));
    await answersWith(portico, 'http://site.test/api/v2', 'shop/cart-1');
  });

  scenario('the holder of a key keeps it against an older KIngress and a restart, until it goes', async (t) => {
    const own = path('vault-1', { path: '/own' });
    await deploy(t, manual('bank/older', 'contested.test', own));
    const holder = manual('shop/holder', 'contested.test', path('cart-1', { path: '/key' }));
    await deploy(t, holder);
    await portico.ready('bank/older', 'shop/holder');
    await portico.apply(manual('bank/older', 'contested.test', [own, path('vault-1', { path: '/key' })]));
    const lost = await portico.until('bank/older', 'False', /contested.test\/key is held by KIngress "shop\/holder"/);
    t.is(lost.reason, 'RouteConflict');

    await portico.cluster.kubectl(['delete', 'pods', '-n', 'knative-serving', '-l', 'app=net-portico-controller']);
    // Once this is Ready, the new controllers have configured every gateway.
    await deploy(t, manual('portal/witness', 'contested.test', path('home', { path: '/witness' })));
    await portico.ready('portal/witness');
    t.is(await reach('http://contested.test/key'), 'shop/cart-1');
    t.is(await reach('http://contested.test/own'), 'bank/vault-1');

    await portico.remove(holder);
    await portico.ready('bank/older');
    t.is(await reach('http://contested.test/key'), 'bank/vault-1');
  });

  scenario('a tenant’s host and mount admit no other namespace', async (t) => {
    await deploy(t, manual('bank/below', APPS, path('vault-1', { path: '/shop/till/pay' })));
    await portico.ready('bank/below');
    await deploy(t, route('shop/till', 'cart-1'), domainMapping('shop/till.test', 'till'));
    await portico.ready('shop/till', 'shop/till.test');
    await deploy(t, manual('bank/beside', 'till.test', path('vault-1', { path: '/pay' })));
    for (const id of ['bank/below', 'bank/beside']) t.is((await portico.until(id, 'False')).reason, 'RouteConflict');
    t.is(await reach(`http://${APPS}/shop/till/pay`), 'shop/cart-1');
    t.is(await reach('http://till.test/pay'), 'shop/cart-1');
  });

  scenario('a Dispatcher serves each path of a domain, and a missing target fails only its own', async (t) => {
    const rules = [
      { path: '/', service: 'front' },
      { path: '/api', service: 'orders', stripPrefix: true },
      { path: '/beta', service: 'orders', tag: 'canary' },
    ];
    await deploy(
      t,
      route('shop/front', 'cart-2', { clusterLocal: true }),
      route('shop/orders', 'cart-1', { tags: { canary: 'cart-2' } }),
      route('bank/safe', 'vault-1'),
      dispatcher('shop/store', rules),
      dispatcherMapping('shop/store.test', 'store'),
    );
    await portico.until('shop/store', 'True', undefined, DISPATCHERS);
    const { status } = await portico.object('shop/store', DISPATCHERS);
    await portico.ready('shop/store.test');
    const expected = { '/': 'shop/cart-2', '/api': 'shop/cart-1', '/apiary': 'shop/cart-2', '/beta/x': 'shop/cart-2' };
    for (const [at, answer] of Object.entries(expected)) t.is(await reach(`http://store.test${at}`), answer, at);
    t.like((await portico.send('http://store.test/api/items?q')).json, {
      url: '/items?q',
      headers: { host: 'store.test', 'x-forwarded-prefix': '/api' },
    });
    t.is(await portico.reach(`${status.address.url}/api/items`, {}, portico.local), 'shop/cart-1');
    t.is(await reach(`${status.address.url}/api/items`), 404);

    await portico.apply(dispatcher('shop/store', [...rules, { path: '/safe', service: 'safe' }]));
    const { reason } = await portico.until('shop/store', 'False', /rules\[3\].service.*"shop\/safe"/, DISPATCHERS);
    t.is(reason, 'BackendNotFound');
    await answersWith(portico, 'http://store.test/safe', 503);
    t.is(await reach('http://store.test/api/items'), 'shop/cart-1');
  });

  scenario('a policy answers preflights, shapes responses, keeps a revision and limits each pod', async (t) => {
    const origin = 'https://shop.example';
    const labels = withPolicy('shaped');
    const textServer = createServer((_, response) =>
      response.setHeader('content-type', 'text/plain').end('a'.repeat(200)),
    );
    const spec = {
      cors: { allowOrigins: [origin] },
      rateLimit: { requests: 3, per: '24h' },
      responseHeaders: { set: { 'X-Share': '100%' } },
      compress: true,
      grpcWeb: true,
      stickyRevision: true,
    };
    await deploy(
      t,
      servicePolicy('shop/shaped', spec),
      service('shop/text-1', await serve(t, textServer, portico.cluster.nodeAddress)),
      service('shop/greet-1', await startGreeter(t, portico.cluster.nodeAddress), { name: 'http2' }),
      route('shop/text', 'text-1', { labels }),
      route('shop/greet', 'greet-1', { labels }),
      route('shop/split', { 'cart-1': 50, 'cart-2': 50 }, { labels }),
    );
    await portico.ready('shop/text', 'shop/greet', 'shop/split');

    const preflight = { method: 'OPTIONS', headers: { origin, 'access-control-request-method': 'GET' } };
    t.is(await reach(`http://${APPS}/shop/text/`, preflight), 204);
    t.like(
      (await portico.send(`http://${APPS}/shop/text/`, { headers: { origin, 'accept-encoding': 'gzip' } })).headers,
      {
        'access-control-allow-origin': origin,
        'content-encoding': 'gzip',
        'x-share': '100%',
      },
    );
    const call = { method: 'POST', headers: { 'content-type': 'application/grpc-web' }, body: framed('ada') };
    t.regex((await portico.send(`http://${APPS}/shop/greet${GREET}`, call)).body, /hello ada.*grpc-status:0/s);

    // The first request takes one of the three from one pod's budget.
    const url = `http://${APPS}/shop/split/`;
    const { json, headers } = await portico.send(url);
    const returning = { headers: { cookie: headers['set-cookie'][0].split(';')[0] } };
    t.deepEqual([await reach(url, returning), await reach(url, returning)], [json.backend, json.backend]);
    t.deepEqual([await reach(url, returning)].flat().sort(), [429, json.backend]);
    t.is(await reach('http://split.shop.example.com/'), 429);
    t.like((await portico.send(url)).json, { status: 429, reason: 'Too many requests. Try again later.' });
  });

  scenario('a rule without hosts answers where no other rule does', async (t) => {
    const fallback = manual('portal/fallback', [], path('home'));
    await deploy(t, fallback, manual('shop/part', 'part.test', path('cart-1', { path: '/part' })));
    await portico.ready('portal/fallback', 'shop/part');
    t.is(await reach('http://part.test/part'), 'shop/cart-1');
    for (const url of ['http://part.test/rest', 'http://unknown.test/', `http://${APPS}/no/mount/`]) {
      await answersWith(portico, url, 'portal/home');
    }
  });

  scenario('Ready waits for every path, and a neighbour’s catch-all proves nothing', async (t) => {
    await deploy(
      t,
      service('shop/slow', []),
      manual('portal/everything', 'paths.test', path('home')),
      manual('shop/two', 'paths.test', [path('cart-1', { path: '/up' }), path('slow', { path: '/down' })]),
    );
    await portico.ready('portal/everything');
    await portico.until('shop/two', 'Unknown', /paths.test\/down is not served by gateway pod portico-gateway-.*503/);
    await answersWith(portico, 'http://paths.test/up', 'shop/cart-1');

    await portico.apply(service('shop/slow', await portico.backend(t, 'slow')));
    await portico.ready('shop/two');
    t.is(await reach('http://paths.test/down'), 'slow');
  });

  scenario('any answer from the backend proves a path, unless it carries another hash', async (t) => {
    let headers = { 'k-network-hash': 'of-another-generation' };
    const server = createServer((_, response) => response.writeHead(418, headers).end());
    const backend = await serve(t, server, portico.cluster.nodeAddress);
    await deploy(t, service('shop/teapot', backend), manual('shop/teapot', 'teapot.test', path('teapot')));
    await portico.until('shop/teapot', 'Unknown', /418 from the backend, with another hash/);
    headers = {};
    await portico.ready('shop/teapot');
    t.is(await reach('http://teapot.test/'), 418);
  });

  scenario('a missing backend fails only its own path, which keeps its key', async (t) => {
    await deploy(
      t,
      manual('portal/rest', 'missing.test', path('home')),
      manual('shop/half', 'missing.test', [path('cart-1', { path: '/here' }), path('absent', { path: '/gone' })]),
    );
    const { reason } = await portico.until('shop/half', 'False', /paths\[1\].*"shop\/absent" does not exist/);
    t.is(reason, 'BackendNotFound');
    await portico.ready('portal/rest');
    await answersWith(portico, 'http://missing.test/here', 'shop/cart-1');
    t.is(await reach('http://missing.test/gone'), 503);
  });

  scenario('a policy holds on every way in, and a Service is closed while it is missing', async (t) => {
    const ways = ['http://books.shop.example.com/', `http://${APPS}/shop/books/`, 'http://books.test/'];
    const answers = () => Promise.all(ways.map((url) => reach(url, { headers: { 'x-forwarded-for': '192.0.2.7' } })));
    const fromPod = () => portico.reach('http://books.shop.svc.cluster.local/', {}, portico.local);
    const enforce = async (spec) => {
      await portico.apply(servicePolicy('shop/office', spec));
      await portico.until('shop/office', 'True', undefined, SERVICE_POLICIES);
    };
    const books = route('shop/books', 'cart-1', { labels: withPolicy('office') });
    await deploy(t, books, domainMapping('shop/books.test', 'books'));
    t.is((await portico.until('shop/books', 'False', /"shop\/office" does not exist/)).reason, 'InvalidPolicy');
    for (const url of ways) await answersWith(portico, url, 503);

    await enforce({ sourceRanges: ['192.0.2.0/24'] });
    t.deepEqual(await answers(), [403, 403, 403]);
    t.is(await fromPod(), 'shop/cart-1');
    await enforce({ sourceRanges: ['192.0.2.0/24'], clusterLocal: true });
    t.is(await fromPod(), 403);
    await enforce({ sourceRanges: [portico.cluster.nodeAddress] });
    t.deepEqual(await answers(), ['shop/cart-1', 'shop/cart-1', 'shop/cart-1']);

    await portico.remove(servicePolicy('shop/office', {}));
    for (const url of ways) await answersWith(portico, url, 503);
  });

  scenario('an enforced policy holds in the namespaces that it selects, whatever their own policies say', async (t) => {
    await deploy(
      t,
      servicePolicy('bank/anybody', { sourceRanges: ['0.0.0.0/0'] }),
      route('bank/teller', 'vault-1', { labels: withPolicy('anybody') }),
      route('bank/loans', 'vault-1'),
      route('shop/window', 'cart-1'),
    );
    await portico.ready('bank/teller', 'bank/loans', 'shop/window');
    t.is(await reach(`http://${APPS}/bank/teller/`), 'bank/vault-1');

    const enforced = '- {namespace-selector: kubernetes.io/metadata.name=bank, spec: {sourceRanges: [192.0.2.0/24]}}';
    await portico.cluster.configure({ 'enforced-policies': enforced });
    for (const name of ['teller', 'loans']) await answersWith(portico, `http://${APPS}/bank/${name}/`, 403);
    t.is(await reach(`http://${APPS}/shop/window/`), 'shop/cart-1');
    await portico.cluster.configure({ 'enforced-policies': null });
    await answersWith(portico, `http://${APPS}/bank/loans/`, 'bank/vault-1');
  });
}
