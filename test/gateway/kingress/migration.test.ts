import test from 'ava';
import { INGRESS_CLASS } from '../../../src/api/names.ts';
import { steadyLoad } from '../../harness/client.ts';
import { eventually } from '../../harness/gateway.ts';
import { domainMapping, route } from '../../harness/objects.ts';
import { startShop } from '../../harness/shop.ts';

const KOURIER = 'kourier.ingress.networking.knative.dev';
const FINALIZER = 'ingresses.networking.internal.knative.dev';
const SHADOW = { 'shadow-ingress-class': KOURIER };
const URLS = ['http://old.shop.example.com/', 'http://apps.example.com/shop/old/', 'http://www.shop.test/'];
const SERVED = URLS.map(() => 'cart-1');
const WITHDRAWN = URLS.map(() => 404);

/** A Route and its DomainMapping as Kourier leaves them: with its finalizer, and a placeholder for its gateway. */
function inherited(ingressClass) {
  const [mapping, placeholder] = domainMapping('shop/www.shop.test', 'old', { ingressClass });
  const ingresses = [route('shop/old', 'cart-1', { ingressClass }), mapping];
  for (const { metadata } of ingresses) metadata.finalizers = [FINALIZER, 'example.com/other'];
  placeholder.spec.externalName = 'kourier-internal.kourier-system.svc.cluster.local';
  return [...ingresses, placeholder];
}

const reachAll = (gateway) => Promise.all(URLS.map((url) => gateway.reach(url)));

test.serial(
  'KIngresses of the shadowed class are served for as long as the setting lasts, and never written to',
  async (t) => {
    const gateway = await startShop(
      t,
      {},
      { objects: [inherited(KOURIER), route('shop/third', 'cart-1', { ingressClass: 'third' })] },
    );
    const objects = () => ['shop/old', 'shop/www.shop.test'].map((id) => gateway.object(id));
    const before = objects();
    t.deepEqual(await reachAll(gateway), WITHDRAWN);

    await gateway.configure(SHADOW);
    t.deepEqual(await reachAll(gateway), SERVED);
    t.is(await gateway.reach('http://third.shop.example.com/'), 404);
    await gateway.restartController();
    t.deepEqual(await reachAll(gateway), SERVED);
    // Bad news is the slowest thing to be written.
    await gateway.apply(route('shop/broken', 'missing'));
    await gateway.until('shop/broken', 'False');
    t.deepEqual(objects(), before);

    await gateway.configure({});
    t.deepEqual(await reachAll(gateway), WITHDRAWN);
  },
);

test.serial("a change of class, there and back, drops no request, and takes only Kourier's finalizer", async (t) => {
  const gateway = await startShop(t, SHADOW, { objects: inherited(KOURIER) });
  const loads = URLS.map((url) => steadyLoad(() => gateway.send(url), { clients: 1 }));
  for (const { stop } of loads) t.teardown(stop);
  const loaded = (count = gateway.backend.requests.length + 10) =>
    eventually('some more requests', () => gateway.backend.requests.length > count);

  await gateway.apply(inherited(INGRESS_CLASS));
  await gateway.ready('shop/old', 'shop/www.shop.test');
  t.deepEqual(gateway.object('shop/old').metadata.finalizers, ['example.com/other']);
  await loaded();
  await gateway.apply(inherited(KOURIER));
  await loaded();
  t.true(gateway.object('shop/old').metadata.finalizers.includes(FINALIZER));
  for (const { stop } of loads) t.deepEqual((await stop()).failures, []);
});

test.serial('a KIngress that stops being ours is withdrawn', async (t) => {
  const gateway = await startShop(t, {}, { objects: inherited(INGRESS_CLASS) });
  t.deepEqual(await reachAll(gateway), SERVED);
  await gateway.apply(inherited(KOURIER));
  t.deepEqual(await reachAll(gateway), WITHDRAWN);
});
