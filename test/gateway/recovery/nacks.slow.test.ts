import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { eventually, LAYOUTS, startGateway } from '../../harness/gateway.ts';
import { domainMapping, kingress, path, route, rule, service } from '../../harness/objects.ts';
import { site, underLoad } from '../../harness/pods.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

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

test('a DomainMapping recovers when its rejected target is mended', async (t) => {
  const { gateway } = await relayed(t);
  const target = route('shop/app', 'green');
  for (const { http } of target.spec.rules) Object.assign(http.paths[0], POISONED);
  await gateway.apply(target, domainMapping('shop/app.test', 'app'));
  await gateway.until('shop/app', 'False', /refused/);
  await gateway.apply(route('shop/app', 'green'));
  await gateway.ready('shop/app', 'shop/app.test');
  t.is(await gateway.reach('http://app.test/'), 'green');
});

test('a rejection holds through a restart, and is tried again when its record is deleted', async (t) => {
  const { relay, gateway, loaded } = await relayed(t);
  await loaded(async () => {
    await gateway.apply(site('cart', 'green', POISONED));
    await gateway.until('shop/cart', 'False', /refused/);
    await gateway.skip(120_000);
    await gateway.restartController();
    t.is(await gateway.reach('http://cart.example.com/'), 'blue');
    t.deepEqual(gateway.reconciler.xds.gateways[0].syncStates().routes, { state: 'in sync' });
    relay.damage = {};
    await gateway.remove(gateway.stored('ConfigMap', 'portico-rejections'));
    await gateway.ready('shop/cart');
  });
  t.is(await gateway.reach('http://cart.example.com/'), 'green');
});

test("settings that only a follower's gateway rejects raise an Event, and are not the ones saved", async (t) => {
  const { relay, gateway } = await relayed(t, { 'shared-hosts': 'apps.example.com' });
  const saved = () => gateway.stored('ConfigMap', 'portico-last-good-settings')?.data;
  await eventually('the first copy', saved);
  gateway.leadFromElsewhere();
  relay.damage = { listeners: { POISON: '%OISON' } };
  await gateway.configure(logFormat('POISON'));
  t.regex((await gateway.event('InvalidSettings')).message, /refused these settings/);
  await gateway.apply(route('shop/app', 'green'));
  await gateway.ready('shop/app');
  await gateway.skip(120_000);
  await eventually('the good copy', () => !('service-access-log-template' in saved()));
  t.deepEqual(saved(), { 'shared-hosts': 'apps.example.com' });
});

async function withCertificate(gateway, name, authority) {
  const host = `${name}.test`;
  const secret = tlsSecret('shop', name, await authority.issue([host]));
  await gateway.apply(secret, kingress(`shop/${name}`, rule(host, path('blue')), { tls: { [host]: name } }));
}

test("a certificate that only a follower's gateway rejects raises an Event, and the previous one is saved", async (t) => {
  const { relay, gateway } = await relayed(t);
  const authority = await testAuthority();
  gateway.leadFromElsewhere();
  await withCertificate(gateway, 'safe', authority);
  await gateway.ready('shop/safe');
  const fingerprint = async () =>
    (await gateway.send('https://safe.test/', { ca: authority.certificate })).certificate.fingerprint256;
  const before = await fingerprint();
  const renewed = await authority.issue(['safe.test']);
  relay.damage = { secrets: { [renewed.key.trim()]: renewed.key.trim().replace('\nM', '\n!') } };
  await gateway.apply(tlsSecret('shop', 'safe', renewed));
  t.regex((await gateway.event('BrokenRenewal')).message, /was refused by a gateway/);
  await eventually('the copy', () => gateway.stored('Secret', 'portico-last-good-certificates'));
  await gateway.restartController();
  await gateway.restartEnvoy();
  t.is(await fingerprint(), before);
});

test('a rejected TLS listener is traced to its KIngress, and other new hosts become Ready', async (t) => {
  const { relay, gateway } = await relayed(t);
  const authority = await testAuthority();
  // Protobuf refuses a string that is not UTF-8.
  relay.damage = { listeners: { 'spoilt.test': '\xffpoilt.test' } };
  for (const name of ['before', 'spoilt', 'after']) await withCertificate(gateway, name, authority);
  t.like(await gateway.until('shop/spoilt', 'False', /Secret "shop\/spoilt" for spoilt\.test/), {
    reason: 'GatewayRejected',
  });
  await gateway.ready('shop/before', 'shop/after');
  t.is(await gateway.reach('https://after.test/', { ca: authority.certificate }), 'blue');
});
