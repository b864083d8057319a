// With shards, a request's filters are chosen before its route is known.
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { dispatcher, dispatcherMapping, untilDispatcher } from '../../harness/dispatchers.ts';
import { startGateway } from '../../harness/gateway.ts';
import { route, service } from '../../harness/objects.ts';

const redirecting = (_, response) => response.writeHead(200, { location: '/login' }).end();

async function start(t) {
  const objects = [
    service('shop/app', await startBackend(t, 'app', { handle: redirecting })),
    route('shop/cart', 'app'),
  ];
  return startGateway(t, { base: { 'route-shards': '8', 'shared-hosts': 'apps.example.com' }, objects });
}

/** Whether a request to the Service's own host passes the filter that rewrites a mount's responses. */
async function ownHostMeetsMountFilter(gateway) {
  const runs = () => gateway.admin('/stats?filter=external_http.*filter_delegation_success');
  const before = await runs();
  const { headers } = await gateway.send('http://cart.shop.example.com/');
  if (headers.location !== '/login') throw new Error(`the location is ${headers.location}`);
  return (await runs()) !== before;
}

test.serial('a mount has its filters however the shared host is spelled', async (t) => {
  const gateway = await start(t);
  for (const host of ['apps.example.com', 'APPS.Example.com', 'apps.example.com.', 'apps.example.com:8080']) {
    const get = (path, headers) => gateway.send(`http://apps.example.com${path}`, { headers: { host, ...headers } });
    t.is((await get('/shop/cart/')).headers.location, '/shop/cart/login', host);
    t.is((await get('/app.js', { referer: `http://${host}/shop/cart/` })).headers.location, '/shop/cart/app.js', host);
  }
});

test.serial("other hosts meet a mount's filters only while a Dispatcher strips a prefix", async (t) => {
  const gateway = await start(t);
  const setRule = async (rule) => {
    await gateway.apply(dispatcherMapping('shop/site.test', 'site'), dispatcher('shop/site', [rule]));
    await untilDispatcher(gateway, 'shop/site', 'True');
    await gateway.ready('shop/site.test');
    await gateway.settled();
  };
  t.false(await ownHostMeetsMountFilter(gateway));

  await setRule({ path: '/cart', service: 'cart', stripPrefix: true });
  t.is((await gateway.send('http://site.test/cart/')).headers.location, '/cart/login');
  t.true(await ownHostMeetsMountFilter(gateway));

  await setRule({ path: '/cart', service: 'cart' });
  t.false(await ownHostMeetsMountFilter(gateway));
});
