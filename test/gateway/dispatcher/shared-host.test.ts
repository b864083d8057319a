// A Dispatcher can serve a shared host's root, through a DomainMapping of its `root-namespace`.
import test from 'ava';
import { lookup } from '../../../src/table/lookup.ts';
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

scenario(
  'the gateway and the table lead requests back only to a prefix that has the form of a mount',
  async (t, gateway) => {
    const prefixes = { '/pay/now': 'led back', '/pay': 'missed', '/pay/caf%C3%A9': 'missed' };
    await gateway.apply(
      route('shop/pay', 'pay-1'),
      dispatcher(
        'shop/site',
        Object.keys(prefixes).map((path) => ({ path, service: 'pay', stripPrefix: true })),
      ),
      dispatcherMapping('shop/apps.test', 'site'),
    );
    await gateway.ready('shop/pay', 'shop/apps.test');
    for (const [prefix, expected] of Object.entries(prefixes)) {
      for (const [target, headers] of [
        ['/main.js', { referer: `http://apps.test${prefix}` }],
        [`/.well-known/openid-configuration${prefix}`, {}],
      ]) {
        const { status } = await gateway.send(`http://apps.test${target}`, { headers });
        const request = { listener: 'external', scheme: 'http', host: 'apps.test', target, headers };
        const { outcome } = lookup(gateway.reconciler.table, request);
        const missed = expected === 'missed';
        t.deepEqual([status === 404, outcome === 'no route'], [missed, missed], `${target} for ${prefix}`);
      }
    }
  },
);
