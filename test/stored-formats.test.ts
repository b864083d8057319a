// What one release leaves in a cluster, the next must read. These literals do not change.
import test from 'ava';
import { testAuthority, tlsSecret } from './support/certificates.ts';
import { eventually, startGateway, testServices } from './support/gateway.ts';
import { configMap, kingress, path, route, rule, settings } from './support/objects.ts';

test('a status records each key that it holds as ten characters of its SHA-256', async (t) => {
  const secret = tlsSecret('shop', 'cert', await (await testAuthority()).issue(['a.test']));
  const rules = [
    rule('a.test', path('a', { path: '/api', headers: { Tier: 'gold' } })),
    rule('a.shop', path('a'), 'ClusterLocal'),
  ];
  const gateway = await startGateway(t, {
    base: { 'shared-hosts': 'apps.example.com' },
    objects: [
      ...(await testServices(t, ['shop/a'])),
      secret,
      kingress('shop/manual', rules, { tls: { 'a.test': 'cert' } }),
      route('shop/cart', 'a'),
    ],
  });
  await gateway.ready('shop/manual', 'shop/cart');
  const held = (id) => gateway.object(id).status.annotations['portico.knative.dev/held'];
  const digests = {
    'a.test/api [tier: "gold"]': '5yv76o8ijI',
    'certificate of a.test': 'Yqeu8ifwDs',
    'a.shop/ (cluster-local)': 'c6rbmEPJxY',
  };
  t.is(held('shop/manual'), Object.values(digests).join(' '));
  t.true(held('shop/cart').split(' ').includes('4oVJC4tRYX'), 'mount apps.example.com/shop/cart/');
});

test('the saved settings are the keys of config-portico, less its example', async (t) => {
  const { api } = await startGateway(t, { base: { _example: 'text', 'shared-hosts': 'apps.example.com' } });
  const saved = await eventually('the saved copy', () =>
    api.get('ConfigMap knative-serving/portico-last-good-settings'),
  );
  t.deepEqual(saved.data, { 'shared-hosts': 'apps.example.com' });
});

test('a controller that starts with bad settings serves by the saved ones', async (t) => {
  const gateway = await startGateway(t, {
    objects: [
      ...(await testServices(t, ['shop/a'])),
      route('shop/cart', 'a'),
      settings({ 'shared-hosts': '- host: [' }),
      configMap('portico-last-good-settings', { 'shared-hosts': 'apps.example.com' }),
    ],
  });
  t.is(await gateway.reach('http://apps.example.com/shop/cart/'), 'shop/a');
});
