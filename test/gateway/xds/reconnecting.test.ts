// What a gateway was in the middle of when its stream ended, and a new controller cannot remember.
import test from 'ava';
import { eventually, LAYOUTS, startGateway, testServices } from '../../harness/gateway.ts';
import { namespace, route, servicePolicy, settings, withPolicy } from '../../harness/objects.ts';
import { FROM_OFFICE, OFFICE_ONLY } from '../../harness/policies.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

const CART = 'http://cart.shop.example.com/';

async function relayed(t, base = {}) {
  const relay = new XdsRelay();
  const objects = [
    [namespace('shop'), servicePolicy('shop/office', OFFICE_ONLY), route('shop/cart', 'blue')],
    await testServices(t, ['shop/blue']),
  ];
  const gateway = await startGateway(t, { base, objects, intercept: relay.intercept(t) });
  await gateway.ready('shop/cart');
  const stat = async (name) => Number((await gateway.admin(`/stats?filter=^${name}$`)).split(': ')[1]);
  return { relay, gateway, stat };
}

test('a changed cluster that still waits for its endpoints gets them after a reconnect', async (t) => {
  const { relay, gateway, stat } = await relayed(t);
  relay.dropped = ['endpoints'];
  gateway.api.apply(settings({ 'max-response-headers-kb': '77' }));
  await eventually('the cluster to warm', () => stat('cluster.svc.shop/blue_http.warming_state'));
  gateway.cutOffXds();
  relay.dropped = [];
  await gateway.restartController();
  t.is(await stat('cluster.svc.shop/blue_http.init_fetch_timeout'), 0);
  t.is(await gateway.reach(CART), 'shop/blue');
});

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: a Service that is closed because its gateway refuses routes stays closed in a reconnect`, async (t) => {
    const { relay, gateway } = await relayed(t, { 'route-shards': shards, 'use-remote-address': 'true' });
    relay.damage = { routes: { 'x-portico-scheme': 'x-portico-schem\n' } };
    gateway.api.apply(route('shop/cart', 'blue', { labels: withPolicy('office') }));
    await eventually('the Service to close', async () => (await gateway.reach(CART)) === 503);

    // The new controller gets as far as the routes, and hears nothing of them.
    gateway.cutOffXds();
    relay.dropped = ['routes'];
    const [former] = relay.streams;
    const restarted = gateway.restartController();
    await eventually('the routes', () =>
      [...relay.streams].some((each) => each !== former && each.responses.some(({ type }) => type === 'routes')),
    );
    t.is(await gateway.reach(CART), 503);

    relay.damage = {};
    relay.dropped = [];
    relay.disconnect();
    await restarted;
    await eventually('the Service to open', async () => (await gateway.reach(CART, FROM_OFFICE)) === 'shop/blue');
    t.is(await gateway.reach(CART), 403);
  });
}
