import test from 'ava';
import { trafficBetween } from '../../../src/diagnostics/traffic.ts';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket } from '../../harness/client.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { eventually, LAYOUTS, startGateway } from '../../harness/gateway.ts';
import { domainMapping, route, service, servicePolicy, withPolicy } from '../../harness/objects.ts';

const MOUNT = 'http://apps.example.com/shop/cart';

/** Answers with the status that the path names, if it names one. */
const handle = ({ url }, response) => response.writeHead(Number(/\d{3}/.exec(url)?.[0] ?? 200)).end();

async function series(gateway, name) {
  const lines = (await gateway.admin('/stats/prometheus')).split('\n');
  const found = lines.filter((line) => line.startsWith(`envoy_portico_${name}{`));
  return Object.fromEntries(
    found.map((line) => /\{(.*)\} (.*)/.exec(line)).map(([, labels, n]) => [labels, Number(n)]),
  );
}

const labels = (name, statusClass) =>
  `namespace="${name && 'shop'}",service="${name}"${statusClass ? `,class="${statusClass}"` : ''}`;

/** Envoy counts a request after it has answered it. */
async function hasSeries(t, gateway, name, expected) {
  const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);
  await eventually(name, async () => sum(await series(gateway, name)) >= sum(expected)).catch(() => {});
  t.deepEqual(await series(gateway, name), expected);
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: every way into a Service counts for it, and so do the gateway's own answers`, async (t) => {
    const backend = await startBackend(t, 'app', { handle });
    const gateway = await startGateway(t, {
      base: { 'shared-hosts': 'apps.example.com', 'route-shards': shards },
      statsFlushSeconds: 0.05,
      objects: [
        service('shop/app', backend),
        route('shop/cart', 'app', { tags: { beta: 'app' } }),
        domainMapping('shop/cart.example.org', 'cart'),
        route('shop/broken', 'absent'),
        servicePolicy('shop/office', { sourceRanges: ['192.0.2.0/24'] }),
        route('shop/guarded', 'app', { labels: withPolicy('office') }),
      ],
    });
    await gateway.send(`${MOUNT}/`);
    t.notRegex(await gateway.admin('/stats/prometheus'), /envoy_portico_/);

    await gateway.configure({ 'service-metrics': 'true' });
    await gateway.ready('shop/cart', 'shop/cart.example.org', 'shop/guarded');
    for (const host of ['cart.shop.example.com', 'beta-cart.shop.example.com', 'cart.example.org']) {
      await gateway.send(`http://${host}/`);
    }
    await gateway.sendLocal('http://cart.shop.svc.cluster.local/');
    await gateway.send('http://apps.example.com/.well-known/openid-configuration/shop/cart');
    for (const path of ['/', '/404', '/500', '']) await gateway.send(MOUNT + path);
    await gateway.send('http://apps.example.com/app.js', { headers: { referer: `${MOUNT}/` } });
    await gateway.send('http://broken.shop.example.com/');
    await gateway.send('http://apps.example.com/shop/guarded/');
    const grpc = { method: 'POST', headers: { 'content-type': 'application/grpc' } };
    await gateway.send('http://guarded.shop.example.com/Shop/Buy', grpc);
    await gateway.send('http://broken.shop.example.com/Shop/Buy', grpc);
    await gateway.send('http://nobody.example.com/', { headers: { 'x-portico-service': 'cart' } });
    (await openWebSocket(t, gateway.external, 'ws://cart.shop.example.com/')).close();

    await hasSeries(t, gateway, 'requests_total', {
      [labels('cart', '1xx')]: 1,
      [labels('cart', '2xx')]: 6,
      [labels('cart', '3xx')]: 2,
      [labels('cart', '4xx')]: 1,
      [labels('cart', '5xx')]: 1,
      [labels('broken', '5xx')]: 2,
      [labels('guarded', '4xx')]: 2,
      [labels('', '4xx')]: 1,
    });
    await hasSeries(t, gateway, 'request_duration_milliseconds_count', {
      [labels('cart')]: 10,
      [labels('broken')]: 2,
      [labels('guarded')]: 2,
      [labels('')]: 1,
    });
  });
}

test('a gRPC call whose handler has failed is a 5xx, and an answer without a gRPC status is none', async (t) => {
  const answerAsNamed = ({ url }, response) => {
    const [, place, status] = url.split('/');
    if (place === 'headers') response.setHeader('grpc-status', status);
    if (place === 'trailers') response.addTrailers({ 'grpc-status': status });
    response.end('message');
  };
  const backend = await startBackend(t, 'app', { h2c: true, handle: answerAsNamed });
  const gateway = await startGateway(t, {
    base: { 'service-metrics': 'true' },
    statsFlushSeconds: 0.05,
    objects: [service('shop/app', backend, { name: 'http2' }), route('shop/cart', 'app')],
  });
  for (const path of ['headers/2', 'trailers/2', 'trailers/13', 'trailers/5', 'trailers/0', 'nowhere']) {
    const call = { method: 'POST', headers: { 'content-type': 'application/grpc' } };
    await gateway.send(`http://cart.shop.example.com/${path}`, call);
  }
  const counts = { [labels('cart', '2xx')]: 2, [labels('cart', '4xx')]: 1, [labels('cart', '5xx')]: 3 };
  await hasSeries(t, gateway, 'requests_total', counts);
});

test("a deleted Service's series go, while those of a Service in use count on", async (t) => {
  const backend = await startBackend(t, 'app');
  const gateway = await startGateway(t, {
    base: { 'service-metrics': 'true' },
    statsFlushSeconds: 0.1,
    statsEvictionSeconds: 2,
    objects: [service('shop/app', backend), route('shop/cart', 'app'), route('shop/old', 'app')],
  });
  await eventually('its series', async () => {
    await gateway.send('http://old.shop.example.com/');
    return labels('old') in (await series(gateway, 'request_duration_milliseconds_count'));
  });
  await gateway.remove(route('shop/old', 'app'));
  await eventually('its series to go', async () => {
    await gateway.send('http://cart.shop.example.com/');
    return !(await gateway.admin('/stats/prometheus?filter=portico')).includes('service="old"');
  });
  t.deepEqual(Object.keys(await series(gateway, 'requests_total')), [labels('cart', '2xx')]);

  const statsEndpoint = () => ({ socketPath: `${gateway.adminSocket}.absent` });
  const { get } = await openDebugPort(t, gateway, { trafficWindowMs: 100, statsEndpoint });
  const report = await eventually('a measurement', async () => {
    const { json } = await get('/debug/traffic');
    return json.state === 'measured' && json;
  });
  t.like(report, { gateways: [], services: [] });
  t.regex(report.missing[0].reason, /ENOENT/, 'a gateway that cannot be read is named, not taken to be idle');
});

test('rates add up across gateways, one of which has restarted', (t) => {
  const reading = (ok, failed, quick) => {
    const requests = new Map(Object.entries({ '2xx': ok, '5xx': failed }));
    const buckets = new Map([
      [10, quick],
      [110, ok + failed],
      [Number.POSITIVE_INFINITY, ok + failed],
    ]);
    return new Map([['shop/cart', { requests, buckets }]]);
  };
  const steady = { before: reading(1000, 50, 900), after: reading(1060, 60, 940) };
  const restarted = { before: reading(500, 0, 500), after: reading(20, 10, 10) };
  t.deepEqual(trafficBetween([steady, restarted], 10), [
    {
      namespace: 'shop',
      service: 'cart',
      requestsPerSecond: 10,
      clientErrorsPerSecond: 0,
      serverErrorsPerSecond: 2,
      latencyMs: { p50: 10, p95: 100, p99: 108 },
    },
  ]);
});

test('a counter that was evicted and has begun again leaves the rates of the others as they are', (t) => {
  const reading = (counts) =>
    new Map([['shop/cart', { requests: new Map(Object.entries(counts)), buckets: new Map() }]]);
  const gateway = { before: reading({ '2xx': 1_000_000, '5xx': 7 }), after: reading({ '2xx': 1_000_099, '5xx': 1 }) };
  t.like(trafficBetween([gateway], 10), [{ requestsPerSecond: 10, serverErrorsPerSecond: 0.1 }]);
});
