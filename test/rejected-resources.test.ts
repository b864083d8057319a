import test from 'ava';
import { startBackend } from './support/backend.ts';
import { testAuthority, tlsSecret } from './support/certificates.ts';
import { eventually, LAYOUTS, startGateway } from './support/gateway.ts';
import { kingress, path, route, rule, service } from './support/objects.ts';
import { site, underLoad } from './support/pods.ts';
import { XdsRelay } from './support/xds-relay.ts';

const POISONED = { appendHeaders: { mark: 'POISON' } };

async function relayed(t, base = {}) {
  const relay = new XdsRelay();
  const backends = await Promise.all(['blue', 'green'].map((name) => startBackend(t, name)));
  const objects = [backends.flatMap((backend) => service(`shop/${backend.name}`, backend)), site('cart', 'blue')];
  const gateway = await startGateway(t, { base, objects, lingerMs: 100, intercept: relay.intercept(t) });
  await gateway.ready('shop/cart');
  const loaded = (work) => underLoad(t, () => gateway.send('http://cart.example.com/'), work);
  return { relay, gateway, loaded };
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: two rejected KIngresses are found among many, and the others' changes flow`, async (t) => {
    const { gateway, loaded } = await relayed(t, { 'route-shards': shards, 'shared-hosts': 'apps.example.com' });
    const others = Array.from({ length: 20 }, (_, index) => `app${index}`);
    await loaded(async () => {
      const routes = others.map((name) => route(`shop/${name}`, 'green'));
      await gateway.apply(site('cart', 'green', POISONED), routes, site('new', 'green', POISONED));
      for (const id of ['shop/cart', 'shop/new']) {
        t.like(await gateway.until(id, 'False', /a gateway refused this KIngress: ./), { reason: 'GatewayRejected' });
      }
      await gateway.ready(...others.map((name) => `shop/${name}`));
      t.is(await gateway.reach('http://cart.example.com/'), 'blue');
      t.is(await gateway.reach('http://new.example.com/'), 503);
      await gateway.apply(site('cart', 'green'));
      await gateway.ready('shop/cart');
      t.is(await gateway.reach('http://cart.example.com/'), 'green');
    });
  });
}

test('no route goes out that names a rejected cluster', async (t) => {
  const { relay, gateway, loaded } = await relayed(t);
  // In protobuf, a connect timeout of 5 s becomes one of 0 s.
  relay.damage = { clusters: { '\x22\x02\x08\x05': '\x22\x02\x08\x00' } };
  await loaded(async () => {
    await gateway.apply(site('cart', 'green'), site('other', 'blue'));
    t.like(await gateway.until('shop/cart', 'False'), { reason: 'GatewayRejected' });
    await gateway.ready('shop/other');
  });
  const tables = [...relay.streams][0].responses.filter(({ type }) => type === 'routes');
  t.false(tables.some(({ resources }) => Buffer.from(resources[0].resource.value).includes('svc.shop/green')));
});

test('a renewed certificate that Envoy rejects leaves the previous one in service', async (t) => {
  const { relay, gateway } = await relayed(t);
  const authority = await testAuthority();
  const secret = tlsSecret('shop', 'cert', await authority.issue(['safe.test']));
  await gateway.apply(secret, kingress('shop/safe', rule('safe.test', path('blue')), { tls: { 'safe.test': 'cert' } }));
  await gateway.ready('shop/safe');
  const request = () => gateway.send('https://safe.test/', { ca: authority.certificate });
  const { certificate } = await request();
  const renewed = await authority.issue(['safe.test']);
  relay.damage = { secrets: { [renewed.key.trim()]: renewed.key.trim().replace('\nM', '\n!') } };
  await underLoad(t, request, async () => {
    await gateway.apply(tlsSecret('shop', 'cert', renewed));
    await eventually('the refusal', () => gateway.logs.some((line) => line.includes('a gateway refused')));
    await gateway.settled();
  });
  t.is((await request()).certificate.fingerprint256, certificate.fingerprint256);
  t.notRegex(JSON.stringify([gateway.logs, gateway.events, gateway.object('shop/safe')]), /PRIVATE KEY/);
});

const logFormat = (text) => ({ 'enable-service-access-logging': 'true', 'service-access-log-template': text });

test('settings that Envoy rejects give way to the ones before them', async (t) => {
  const { relay, gateway, loaded } = await relayed(t, { 'shared-hosts': 'apps.example.com' });
  relay.damage = { listeners: { POISON: '%OISON' } };
  await loaded(async () => {
    await gateway.configure({ ...logFormat('POISON'), 'shared-hosts': 'other.example.com' });
    await eventually('an Event', () => gateway.events.some(({ message }) => /refused these settings/.test(message)));
    await gateway.apply(route('shop/app', 'green'));
    await gateway.ready('shop/app');
  });
  t.is(await gateway.reach('http://apps.example.com/shop/app/'), 'green');
});

test('a rejected listener does not undo settings that a gateway had accepted', async (t) => {
  const { relay, gateway } = await relayed(t);
  await gateway.configure({ 'shared-hosts': 'apps.example.com' });
  relay.damage = { listeners: { DownstreamTlsContext: 'DownstreamTlsContexX' } };
  const secret = tlsSecret('shop', 'cert', await (await testAuthority()).issue(['safe.test']));
  await gateway.apply(secret, kingress('shop/safe', rule('safe.test', path('blue')), { tls: { 'safe.test': 'cert' } }));
  await eventually('the refusal', () => gateway.logs.some((line) => line.includes('a gateway refused')));
  await gateway.apply(route('shop/app', 'green'));
  await gateway.ready('shop/app');
  t.is(await gateway.reach('http://apps.example.com/shop/app/'), 'green');
});
