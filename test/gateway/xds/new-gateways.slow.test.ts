import test from 'ava';
import { eventually, LAYOUTS, startGateway, testServices } from '../../harness/gateway.ts';
import { site } from '../../harness/pods.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

const CART = 'http://cart.example.com/';

/** Each spoils what the settings and the gateway itself put into a resource, so no remedy can help. */
const DAMAGE = {
  'route table': { routes: { 'x-portico-scheme': 'x-portico-schem\n' } },
  'traffic listener': { listeners: { external_http: '\xffxternal_http' } },
  'probe listener': { listeners: { '%ROUTE_NAME%': '%ROUTE_NAMX%' } },
};

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: a new gateway that refuses a part of its configuration is not ready until it has it all`, async (t) => {
    const relay = new XdsRelay();
    const objects = [await testServices(t, ['shop/blue']), site('cart', 'blue')].flat();
    const gateway = await startGateway(t, { base: { 'route-shards': shards }, objects, intercept: relay.intercept(t) });
    for (const [what, damage] of Object.entries(DAMAGE)) {
      relay.damage = damage;
      const [former] = gateway.reconciler.xds.gateways;
      const started = gateway.restartEnvoy();
      await eventually(`the refusal of a ${what}`, () => {
        const [stream] = gateway.reconciler.xds.gateways;
        const states = Object.values(stream?.syncStates() ?? {}).map(({ state }) => state);
        return stream !== former && states.includes('rejected') && stream.syncStates().routes && !stream.busy;
      });
      t.is((await gateway.admin('/ready')).trim(), 'INITIALIZING', what);
      relay.damage = {};
      await gateway.restartController();
      await started;
      t.is(await gateway.reach(CART), 'shop/blue');
    }
  });
}

test('a new gateway turns ready once the KIngress that spoils its first table has been found', async (t) => {
  const spoilt = site('bad', 'blue', { appendHeaders: { mark: 'POISON' } });
  const objects = [await testServices(t, ['shop/blue']), site('cart', 'blue'), spoilt].flat();
  const gateway = await startGateway(t, { objects, intercept: new XdsRelay().intercept(t) });
  t.is(await gateway.reach(CART), 'shop/blue');
  t.like(await gateway.until('shop/bad', 'False'), { reason: 'GatewayRejected' });
});
