// A Dispatcher can serve a shared host's root, through a DomainMapping of its `root-namespace`.
import test from 'ava';
import { dispatcher, dispatcherMapping, untilDispatcher } from '../../harness/dispatchers.ts';
import { scenarios } from '../../harness/gateway.ts';
import { route } from '../../harness/objects.ts';

const scenario = scenarios(test, {
  backends: ['shop/cart-1', 'shop/pay-1'],
  base: { 'shared-hosts': '- {host: apps.test, root-namespace: shop}' },
});

scenario("a Dispatcher's paths below a mount of its namespace are served", async (t, gateway) => {
  await gateway.apply(
    route('shop/cart', 'cart-1'),
    route('shop/pay', 'pay-1', { clusterLocal: true }),
    dispatcher('shop/site', [
      { path: '/shop/cart/pay', service: 'pay' },
      { path: '/shop/cart/refund', service: 'pay', stripPrefix: true },
    ]),
    dispatcherMapping('shop/apps.test', 'site'),
  );
  await untilDispatcher(gateway, 'shop/site', 'True');
  await gateway.ready('shop/cart', 'shop/apps.test');
  for (const [target, backend, url] of [
    ['/shop/cart/pay', 'shop/pay-1', '/shop/cart/pay'],
    ['/shop/cart/pay/now', 'shop/pay-1', '/shop/cart/pay/now'],
    ['/shop/cart/refund/7', 'shop/pay-1', '/7'],
    ['/shop/cart/payday', 'shop/cart-1', '/payday'],
    ['/shop/cart/', 'shop/cart-1', '/'],
  ]) {
    t.like((await gateway.send(`http://apps.test${target}`)).json, { backend, url }, target);
  }
});
