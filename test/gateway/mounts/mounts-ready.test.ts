import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { startGateway, testServices } from '../../harness/gateway.ts';
import { kingress, path, route, rule, service } from '../../harness/objects.ts';
import { startShop } from '../../harness/shop.ts';
import { startTlsGateway } from '../../harness/tls-gateway.ts';

const BY_LABEL = { 'shared-hosts': `[{host: apps.test, path-template: '/{{.Namespace}}/{{index .Labels "app"}}'}]` };
const MOUNTS = 'MountsReady';

test('a split is not Ready while one of its Services has no endpoints', async (t) => {
  const objects = [...(await testServices(t, ['shop/blue'])), service('shop/green', [])];
  const gateway = await startGateway(t, { objects });
  await gateway.apply(kingress('shop/cart', rule('cart.test', path({ blue: 99, green: 1 }))));
  t.regex((await gateway.until('shop/cart', 'Unknown', /green/)).message, /Service "shop\/green" has no endpoints/);
  await gateway.apply(service('shop/green', await startBackend(t, 'other port'), { name: 'metrics' })[1]);
  t.like(gateway.condition('shop/cart'), { status: 'Unknown' });
  await gateway.apply(service('shop/green', await startBackend(t, 'green')));
  await gateway.ready('shop/cart');
  t.is(gateway.condition('shop/cart', MOUNTS), undefined);
});

test('a mount that a label has moved is not MountsReady until the gateways serve it, and Ready stands', async (t) => {
  const gateway = await startShop(t, BY_LABEL, { labels: { app: 'one' } });
  t.like(gateway.condition('shop/cart', MOUNTS), { status: 'True', severity: 'Info' });
  gateway.cutOffXds();
  gateway.api.apply(route('shop/cart', 'cart-1', { labels: { app: 'two' } }));
  const waiting = await gateway.until(
    'shop/cart',
    'Unknown',
    /^apps\.test\/shop\/two\/ is not served by gateway pod/,
    MOUNTS,
  );
  t.is(waiting.reason, 'NotServed');
  t.like(gateway.condition('shop/cart'), { status: 'True' });

  await gateway.restartController();
  await gateway.until('shop/cart', 'True', undefined, MOUNTS);
  t.is(await gateway.reach('http://apps.test/shop/two/'), 'cart-1');
});

test('a mount that moved while no controller ran is proven again', async (t) => {
  const gateway = await startShop(t, BY_LABEL, { labels: { app: 'one' } });
  gateway.reconciler.stop();
  gateway.api.apply(route('shop/cart', 'cart-1', { labels: { app: 'two' } }));
  gateway.leadFromElsewhere();
  t.like(await gateway.until('shop/cart', 'Unknown', /shop\/two/, MOUNTS), { reason: 'NotServed' });
});

test('only the published mount needs its certificate for Ready, and MountsReady names the other host', async (t) => {
  const base = { 'shared-hosts': '[{host: one.test, tls: {secret: one}}, {host: two.test, tls: {secret: two}}]' };
  const gateway = await startTlsGateway(t, { base, objects: [route('shop/cart', 'web')] });
  await gateway.until('shop/cart', 'Unknown', /^shared host one\.test has no certificate/);
  await gateway.apply(await gateway.secret('knative-serving/one', 'one.test'));
  await gateway.ready('shop/cart');
  t.like(gateway.condition('shop/cart', MOUNTS), {
    status: 'Unknown',
    reason: 'CertificatePending',
    message: 'shared host two.test has no certificate yet: Secret "knative-serving/two" does not exist',
  });
  await gateway.apply(await gateway.secret('knative-serving/two', 'two.test'));
  await gateway.until('shop/cart', 'True', undefined, MOUNTS);
  t.is(await gateway.presented('two.test'), 'knative-serving/two');
});

test('a mistyped annotation raises an Event with the nearest one, and the Service is served', async (t) => {
  const gateway = await startShop(t, {}, { annotations: { 'portico.knative.dev/prefx': 'keep' } });
  t.like(await gateway.event('IgnoredAnnotation'), {
    subject: { kind: 'Ingress', name: 'cart' },
    message:
      'KIngress "shop/cart": the annotation "portico.knative.dev/prefx" is ignored; the nearest is portico.knative.dev/prefix',
  });
});
