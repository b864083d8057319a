// Whatever a controller remembers is recorded in the cluster, or ends within a minute. A restart stands for any replica
// that has not seen the same history.
import test from 'ava';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { kingress, path, rule, service } from '../../harness/objects.ts';
import { site, underLoad } from '../../harness/pods.ts';
import { startTlsGateway, site as tlsSite } from '../../harness/tls-gateway.ts';

const CART = 'http://cart.example.com/';
const TWO_MINUTES = 120_000;
const KOURIER = 'kourier.ingress.networking.knative.dev';

async function blueAndGreen(t, base = {}) {
  const [blue, green] = await testServices(t, ['shop/blue', 'shop/green']);
  const rival = await testServices(t, ['bank/vault']);
  return { green, gateway: await startGateway(t, { base, objects: [blue, ...rival] }) };
}

async function restartAll(gateway) {
  await gateway.restartController();
  await gateway.restartEnvoy();
}

const broken = (secret) => ({ ...secret, data: { ...secret.data, 'tls.key': btoa('not a key') } });
const savedCertificates = (gateway) =>
  Object.keys(gateway.stored('Secret', 'portico-last-good-certificates')?.data ?? {});

test('a broken renewal keeps its certificate through restarts, until the Secret is mended or deleted', async (t) => {
  const gateway = await startTlsGateway(t);
  const good = await gateway.secret('shop/cert', 'a.test', { label: 'first' });
  await gateway.apply(good, tlsSite('shop/a', 'a.test', 'cert'));
  await gateway.ready('shop/a');
  t.deepEqual(savedCertificates(gateway), []);

  await gateway.apply(broken(good));
  await eventually('the copy', () => savedCertificates(gateway).length === 1);
  await gateway.skip(TWO_MINUTES);
  await restartAll(gateway);
  t.is(await gateway.presented('a.test'), 'first');
  t.like(gateway.condition('shop/a'), { status: 'True' });

  await gateway.apply(await gateway.secret('shop/cert', 'a.test', { label: 'second' }));
  await eventually('the copy to go', () => savedCertificates(gateway).length === 0);
  await gateway.apply(broken(good));
  await eventually('the copy', () => savedCertificates(gateway).length === 1);
  await gateway.restartController();
  t.is(await gateway.presented('a.test'), 'second');

  await Promise.all([gateway.remove(good), gateway.apply(broken(good))]);
  await gateway.until('shop/a', 'False', /cannot be served/);
  await eventually('the copy to go', () => savedCertificates(gateway).length === 0);
});

test('a controller that starts before the copy is saved takes it up, also if the broken Secret has a CA', async (t) => {
  const gateway = await startTlsGateway(t);
  const good = await gateway.secret('knative-serving/cert', 'a.test', { label: 'first' });
  good.data['ca.crt'] = btoa(gateway.ca);
  await gateway.apply(good);
  await gateway.configure({ 'certs-secret-name': 'cert' });
  await gateway.apply(broken(good));
  const copy = await eventually('the copy', () => gateway.stored('Secret', 'portico-last-good-certificates'));
  gateway.reconciler.followElection({ leading: false });
  await gateway.remove(copy);
  await gateway.restartController();
  await gateway.apply(copy);
  t.is(await gateway.presented('a.test'), 'first');
});

test('a flip that waits for endpoints serves the earlier generation through restarts, for as long as it takes', async (t) => {
  const { gateway, green } = await blueAndGreen(t);
  await gateway.apply(site('cart', 'blue'));
  await gateway.ready('shop/cart');
  await gateway.apply(service('shop/green', []), site('cart', 'green'));
  await gateway.until('shop/cart', 'Unknown', /an earlier generation serves/);
  await gateway.skip(TWO_MINUTES);
  t.is(await gateway.reach(CART), 'shop/blue');
  await restartAll(gateway);
  t.is(await gateway.reach(CART), 'shop/blue');
  await gateway.apply(green);
  await gateway.ready('shop/cart');
  t.is(await gateway.reach(CART), 'shop/green');
  t.false('portico.knative.dev/earlier-generations' in gateway.object('shop/cart').status.annotations);
});

test("a KIngress's earlier Secret serves through restarts while its new one is missing", async (t) => {
  const gateway = await startTlsGateway(t);
  await gateway.apply(await gateway.secret('shop/old', 'a.test'), tlsSite('shop/a', 'a.test', 'old'));
  await gateway.ready('shop/a');
  await gateway.apply(tlsSite('shop/a', 'a.test', 'new'));
  await gateway.until('shop/a', 'False', /does not exist/);
  await restartAll(gateway);
  t.is(await gateway.presented('a.test'), 'shop/old');
});

const NEVER_READY = {
  shadowed: (to) => kingress('shop/cart', rule('cart.example.com', path(to)), { ingressClass: KOURIER }),
  'partly faulty': (to) => kingress('shop/cart', rule('cart.example.com', [path('absent', { path: '/x' }), path(to)])),
};

for (const [kind, cart] of Object.entries(NEVER_READY)) {
  test(`a ${kind} KIngress that has rolled on does not return to its earlier backend`, async (t) => {
    const { gateway, green } = await blueAndGreen(t, { 'shadow-ingress-class': KOURIER });
    await gateway.apply(cart('blue'));
    await gateway.apply(green, cart('green'));
    t.is(await gateway.reach(CART), 'shop/green');
    await gateway.apply(service('shop/green', []));
    t.is(await gateway.reach(CART), 503);
  });
}

test("a shadowed KIngress's earlier generation, which cannot be recorded, ends after a minute", async (t) => {
  const { gateway } = await blueAndGreen(t, { 'shadow-ingress-class': KOURIER });
  await gateway.apply(NEVER_READY.shadowed('blue'));
  await gateway.apply(NEVER_READY.shadowed('absent'));
  await gateway.skip(30_000);
  t.is(await gateway.reach(CART), 'shop/blue');
  await gateway.skip(32_000);
  t.is(await gateway.reach(CART), 503);
});

const hosts = Array.from({ length: 2000 }, (_, index) => `h${index}.test`);
const REFUSED = {
  'over a limit': kingress('shop/cart', rule([...hosts, 'cart.example.com'], path('blue'))),
  malformed: kingress('shop/cart', rule('cart.example.com', path('blue'), 'Everybody')),
};

for (const [kind, refused] of Object.entries(REFUSED)) {
  test(`a generation that is ${kind} keeps its keys from a rival, even if no controller saw the one before`, async (t) => {
    const { gateway } = await blueAndGreen(t);
    await gateway.apply(site('cart', 'blue'));
    await gateway.ready('shop/cart');
    await gateway.apply(kingress('bank/rival', rule('cart.example.com', path('vault'))));
    await gateway.until('bank/rival', 'False');

    gateway.reconciler.stop();
    gateway.api.apply(refused);
    await gateway.restartController();
    await gateway.until('shop/cart', 'False');
    await gateway.restartController();
    t.is(await gateway.reach(CART), 503);
    t.is(await gateway.reach('http://h1.test/'), 404);

    await gateway.apply(site('cart', 'blue'));
    await gateway.ready('shop/cart');
    t.is(await gateway.reach(CART), 'shop/blue');
  });
}

test('the generation before a refused one serves on through restarts', async (t) => {
  const { gateway } = await blueAndGreen(t);
  await gateway.apply(site('cart', 'blue'));
  await gateway.ready('shop/cart');
  await gateway.apply(REFUSED['over a limit']);
  await gateway.until('shop/cart', 'False', /limit/);
  await restartAll(gateway);
  t.is(await gateway.reach(CART), 'shop/blue');
});

test('a certificate that expires gives way at its time, although nothing else changes', async (t) => {
  const gateway = await startTlsGateway(t);
  await gateway.apply(await gateway.issued('knative-serving/exact', 'a.shop.test'), tlsSite('shop/a', 'a.shop.test'));
  const aboutToExpire = { days: 1, now: new Date(Date.now() - 86_400_000 + 4000) };
  await gateway.apply(await gateway.issued('knative-serving/wide', '*.shop.test', aboutToExpire));
  const presented = () => gateway.presented('a.shop.test', { rejectUnauthorized: false });
  await eventually('the valid certificate', async () => (await presented()) === 'knative-serving/exact');
  await gateway.apply(await gateway.secret('knative-serving/wide', '*.shop.test', { days: 1 }));
  t.is(await presented(), 'knative-serving/wide');
  await gateway.skip(86_400_000 + TWO_MINUTES);
  t.is(await presented(), 'knative-serving/exact');
});

const CERTIFICATE_CHANGES = {
  'a shared host that is to be issued one': [
    { 'shared-hosts': '[{host: apps.test, tls: {secret: old}}]' },
    { 'shared-hosts': '[{host: apps.test, tls: {issue: true}}]' },
    'portico-apps-test-85bbcf6d',
  ],
  'a shared host that names another Secret': [
    { 'shared-hosts': '[{host: apps.test, tls: {secret: old}}]' },
    { 'shared-hosts': '[{host: apps.test, tls: {secret: new}}]' },
    'new',
  ],
  'a default that names another Secret': [{ 'certs-secret-name': 'old' }, { 'certs-secret-name': 'new' }, 'new'],
};

for (const [change, [before, after, secret]] of Object.entries(CERTIFICATE_CHANGES)) {
  test(`the certificate of ${change} serves until the new one is there`, async (t) => {
    const gateway = await startTlsGateway(t, { objects: [tlsSite('shop/a', 'apps.test')] });
    await gateway.apply(await gateway.secret('knative-serving/old', 'apps.test', { label: 'old' }));
    await gateway.configure(before);
    const saved = () => gateway.stored('ConfigMap', 'portico-last-good-settings');
    await eventually('the record', () => saved()?.metadata.annotations);
    await underLoad(
      t,
      () => gateway.send('https://apps.test/', { ca: gateway.ca }),
      async () => {
        await gateway.configure(after);
        await eventually(
          'the new settings to be saved',
          () => Object.values(saved().data)[0] === Object.values(after)[0],
        );
        await gateway.restartController();
        t.is(await gateway.presented('apps.test'), 'old');
        await gateway.apply(await gateway.secret(`knative-serving/${secret}`, 'apps.test', { label: 'new' }));
        await gateway.untilPresented('apps.test', 'new');
      },
    );
  });
}
