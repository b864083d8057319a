import test from 'ava';
import { dispatcher, dispatcherMapping, dispatcherService } from '../../harness/dispatchers.ts';
import { startGateway, testServices } from '../../harness/gateway.ts';
import { domainMapping, externalName, route } from '../../harness/objects.ts';

const PUBLIC = [
  'http://cart.shop.example.com/',
  'http://apps.example.com/shop/cart/',
  'http://mapped.test/',
  'http://dispatched.test/',
];

const placeholderOfBeta = (labels) =>
  externalName('shop/beta-cart', 'portico-internal.portico-system.svc.cluster.local', {
    labels: { 'serving.knative.dev/route': 'cart', ...labels },
  });

test('a header chooses a cluster-local tag only on a cluster-local name', async (t) => {
  const cart = () => route('shop/cart', 'cart-1', { tags: { beta: 'cart-2', canary: 'cart-3' } });
  const gateway = await startGateway(t, {
    base: { 'shared-hosts': 'apps.example.com' },
    objects: [
      ...(await testServices(t, ['shop/cart-1', 'shop/cart-2', 'shop/cart-3'])),
      cart(),
      placeholderOfBeta({}),
      domainMapping('shop/mapped.test', 'cart'),
      dispatcher('shop/site', [{ path: '/', service: 'cart' }]),
      dispatcherService('shop/site'),
      dispatcherMapping('shop/dispatched.test', 'site'),
    ],
  });
  const asking = (tag) => ({ headers: { 'knative-serving-tag': tag } });
  const answers = async (tag) => [...new Set(await Promise.all(PUBLIC.map((url) => gateway.reach(url, asking(tag)))))];
  t.deepEqual(await answers('beta'), ['shop/cart-2']);

  // Serving removes the tag's public host, and leaves its header match on the Route's own.
  const written = cart();
  written.spec.rules = written.spec.rules.filter(({ hosts }) => hosts[0] !== 'beta-cart.shop.example.com');
  await gateway.apply(placeholderOfBeta({ 'networking.knative.dev/visibility': 'cluster-local' }), written);
  t.deepEqual(await answers('beta'), ['shop/cart-1']);
  t.deepEqual(await answers('canary'), ['shop/cart-3']);
  t.is(await gateway.reach('http://cart.shop.svc/', asking('beta'), gateway.local), 'shop/cart-2');
  await gateway.ready('shop/cart', 'shop/mapped.test', 'shop/dispatched.test');

  await gateway.apply(placeholderOfBeta({}));
  t.deepEqual(await answers('beta'), ['shop/cart-2']);
});
