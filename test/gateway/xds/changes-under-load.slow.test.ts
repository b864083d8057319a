import { Agent } from 'node:http';
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { site, underLoad } from '../../harness/pods.ts';

const CART = 'http://cart.example.com/';

test('a flip waits for an EndpointSlice that comes after its KIngress, and says so', async (t) => {
  const [blue, [green, greenSlice]] = await testServices(t, ['shop/blue', 'shop/green']);
  const gateway = await startGateway(t, { objects: [blue, site('cart', 'blue')] });
  await gateway.ready('shop/cart');
  await underLoad(
    t,
    () => gateway.send(CART),
    async () => {
      await gateway.apply(green, site('cart', 'green'));
      t.is(await gateway.reach(CART), 'shop/blue');
      await gateway.until('shop/cart', 'Unknown', /Service "shop\/green" has no endpoints/);
      await gateway.apply(greenSlice);
      await gateway.ready('shop/cart');
      t.is(await gateway.reach(CART), 'shop/green');
    },
  );
});

test('a connection from before authorization was turned off outlives the unused backends', async (t) => {
  const { settings } = await startAuthorizer(t, 'http');
  const objects = [...(await testServices(t, ['shop/blue', 'shop/green'])), site('cart', 'blue')];
  const gateway = await startGateway(t, { objects, lingerMs: 10 });
  await gateway.configure(settings);
  const agent = new Agent({ keepAlive: true });
  t.teardown(() => agent.destroy());
  await eventually('authorization', async () => (await gateway.reach(CART)) === 401);
  t.is(await gateway.reach(CART, { ...PASS, agent }), 'shop/blue');

  await gateway.configure({});
  await gateway.apply(site('cart', 'green'));
  await eventually('the old backend to go', async () => !(await gateway.admin('/clusters')).includes('shop/blue'));
  t.is(await gateway.reach(CART, { ...PASS, agent }), 'shop/green');
});
