// The periods here are so long that no budget regains a request while a test runs.
import test from 'ava';
import { openWebSocket } from '../../harness/client.ts';
import { eventually } from '../../harness/gateway.ts';
import { directDomainMapping, kingress, path, route, rule, service, servicePolicy } from '../../harness/objects.ts';
import { APPS, shaped, trafficScenarios, waysInto, withEveryWayIn } from '../../harness/shaped-traffic.ts';

const scenario = trafficScenarios(test, { rateLimit: { requests: 3, per: '24h' } });
const limit = (requests, more) => ({ rateLimit: { requests, per: '24h', ...more } });
const from = (last) => ({ localAddress: `127.0.9.${last}` });

async function statuses(gateway, url, count, options) {
  const seen = [];
  for (let index = 0; index < count; index++) seen.push((await gateway.send(url, options)).status);
  return seen;
}

scenario('all the ways into a Service draw on one budget, and a refusal wakes nothing', async (t, { gateway, app }) => {
  const tls = { 'one.shop.example.com': 'one', 'beta-one.shop.example.com': 'beta' };
  await gateway.apply(
    await gateway.secret('shop/one', 'one.shop.example.com'),
    await gateway.secret('shop/beta', 'beta-one.shop.example.com'),
    withEveryWayIn('shop/one', { ...limit(9), clusterLocal: true }, 'app', { tags: { beta: 'app' }, tls }),
  );
  await gateway.ready('shop/one', 'shop/one.test');
  const ways = [
    ...waysInto('shop/one').map((url) => () => gateway.send(url)),
    ...Object.keys(tls).map((host) => () => gateway.send(`https://${host}/`, { ca: gateway.ca })),
    () => gateway.send(`${APPS}/.well-known/openid-configuration/shop/one`),
    () => gateway.sendLocal('http://one.shop.svc.cluster.local/'),
    () => gateway.send('http://one.test/', { method: 'POST', body: Buffer.alloc(3 << 20) }),
  ];
  for (const send of ways) t.is((await send()).status, 200);
  const served = app.requests.length;
  for (const send of ways.slice(0, -1)) t.is((await send()).status, 429);
  await t.throwsAsync(openWebSocket(t, gateway.external, 'ws://one.test/'), { message: /429/ });
  t.is(app.requests.length, served);
  t.is(await gateway.reach(`${APPS}/shop/plain/`), 200);
});

scenario("whatever names a Service's revision draws on that Service's budget", async (t, { gateway, app }) => {
  const [revision, endpoints] = service('shop/till-1', app);
  revision.metadata.labels = { 'serving.knative.dev/service': 'till' };
  await gateway.apply(
    [revision, endpoints],
    shaped('shop/till', limit(4), 'till-1'),
    route('shop/alias', 'till-1'),
    kingress('shop/by-hand', rule('by-hand.test', path('till-1'))),
    directDomainMapping('shop/direct.test', 'till-1'),
  );
  const urls = ['http://till.test/', `${APPS}/shop/alias/`, 'http://by-hand.test/', 'http://direct.test/'];
  for (const expected of [200, 429]) {
    for (const url of urls) t.is(await gateway.reach(url), expected, url);
  }
});

scenario('no deployment, policy, setting or restart of the controller refills a budget', async (t, { gateway }) => {
  const [url] = waysInto('shop/kept');
  await gateway.apply(shaped('shop/kept', limit(1)));
  t.deepEqual(await statuses(gateway, url, 2), [200, 429]);
  const changes = [
    () => gateway.apply(route('shop/neighbour', 'app'), shaped('shop/other', limit(7, { per: '7m' }))),
    () => gateway.apply(shaped('shop/kept', { ...limit(1), compress: true }, 'app', { tags: { next: 'app' } })),
    () => gateway.configure({ 'stream-idle-timeout': '1h' }),
    () => gateway.restartController(),
  ];
  for (const change of changes) {
    await change();
    t.is(await gateway.reach(url), 429);
  }
  await gateway.apply(servicePolicy('shop/kept', limit(2)));
  t.deepEqual(await statuses(gateway, url, 3), [200, 200, 429]);
});

scenario('a refusal says when to come back, and then the request passes', async (t, { gateway }) => {
  await gateway.apply(shaped('shop/slow', limit(2, { per: '7h' })), shaped('shop/quick', limit(1, { per: '1s' })));
  t.deepEqual(await statuses(gateway, 'http://slow.test/', 2), [200, 200]);
  const { status, headers, json } = await gateway.send('http://slow.test/');
  t.like({ status, json }, { status: 429, json: { status: 429, reason: 'Too many requests. Try again later.' } });
  t.regex((await gateway.send('http://slow.test/', { headers: { accept: 'text/html' } })).body, /<p>Too many requests/);
  const seconds = Number(headers['retry-after']);
  t.true(seconds > 3.4 * 3600 && seconds <= 3.5 * 3600, `Retry-After is ${seconds}`);

  const grpc = await gateway.send('http://slow.test/a.B/C', { headers: { 'content-type': 'application/grpc' } });
  t.like(grpc, { status: 200, headers: { 'grpc-status': '8' } });
  t.regex(grpc.headers['grpc-message'], /^Too many requests.* Request ID: /);

  const until = (wanted) =>
    eventually(`a ${wanted}`, async () => (await gateway.reach('http://quick.test/')) === wanted);
  await until(429);
  await until(200);
});

scenario('by client, each address has a budget, and no header gives a client another', async (t, { gateway }) => {
  await gateway.apply(shaped('shop/each', limit(2, { by: 'client' })), shaped('shop/also', limit(2, { by: 'client' })));
  t.deepEqual(await statuses(gateway, 'http://each.test/', 3, from(1)), [200, 200, 429]);
  const headers = {
    'x-forwarded-for': '192.0.2.1',
    'x-portico-user': 'ada',
    'x-portico-client-address': '192.0.2.1',
  };
  t.is(await gateway.reach(`${APPS}/shop/each/`, { ...from(1), headers }), 429);
  t.is(await gateway.reach('http://each.test/', from(2)), 200);
  t.is(await gateway.reach('http://also.test/', from(1)), 200);
  t.is((await gateway.sendLocal('http://each.test/', from(1))).status, 200);
});

scenario("the operator's limit and the tenant's both count, for each Service on its own", async (t, { gateway }) => {
  await gateway.apply(
    shaped('bank/loose', limit(100)),
    shaped('bank/same', limit(3)),
    shaped('bank/tight', limit(1, { by: 'client' })),
  );
  t.deepEqual(await statuses(gateway, 'http://loose.test/', 4), [200, 200, 200, 429]);
  t.deepEqual(await statuses(gateway, 'http://same.test/', 4), [200, 200, 200, 429]);
  // The first client's refused requests take nothing from the Service's budget.
  t.deepEqual(await statuses(gateway, 'http://tight.test/', 4, from(1)), [200, 429, 429, 429]);
  const others = [];
  for (const client of [2, 3, 4]) others.push(await gateway.reach('http://tight.test/', from(client)));
  t.deepEqual(others, [200, 200, 429]);
});

scenario('a request that one limit refuses takes nothing from another', async (t, { gateway }) => {
  await gateway.apply(shaped('bank/hasty', limit(1)));
  t.deepEqual(await statuses(gateway, 'http://hasty.test/', 5), [200, 429, 429, 429, 429]);
  await gateway.apply(servicePolicy('bank/hasty', limit(100)));
  t.deepEqual(await statuses(gateway, 'http://hasty.test/', 3), [200, 200, 429]);
});

scenario('a request that two limits refuse is told the longer wait', async (t, { gateway }) => {
  await gateway.apply(shaped('bank/both', limit(3, { per: '3h', by: 'client' })));
  t.deepEqual(await statuses(gateway, 'http://both.test/', 3), [200, 200, 200]);
  const seconds = Number((await gateway.send('http://both.test/')).headers['retry-after']);
  t.true(seconds > 7.9 * 3600, `Retry-After is ${seconds}`);
});

scenario(
  'requests that arrive together pass up to the limit, also on a pod that is stopping',
  async (t, { gateway }) => {
    await gateway.apply(shaped('shop/rush', limit(30)));
    await gateway.admin('/healthcheck/fail', 'POST');
    t.teardown(() => gateway.admin('/healthcheck/ok', 'POST'));
    const seen = await Promise.all(Array.from({ length: 50 }, () => gateway.reach('http://rush.test/')));
    t.deepEqual(seen.sort(), [...Array(30).fill(200), ...Array(20).fill(429)]);
  },
);
