import test from 'ava';
import { parseKIngress } from '../../../src/api/kingress.ts';
import { scenarios } from '../../harness/gateway.ts';
import { domainMapping, kingress, path, route, rule } from '../../harness/objects.ts';

const scenario = scenarios(test, { backends: ['red/a', 'red/b', 'blue/a', 'green/a'] });
const on = (id, ...paths) => kingress(id, rule('api.test', paths));

scenario('between KIngresses the longest path wins, then more header matches', async (t, gateway) => {
  await gateway.apply(
    on('red/root', path('a')),
    on('blue/v1', path('a', { path: '/v1' })),
    on('green/beta', path('a', { path: '/v1', headers: { beta: 'yes' } }), path('a', { headers: { alpha: 'yes' } })),
  );
  await gateway.ready('red/root', 'blue/v1', 'green/beta');
  t.is(await gateway.reach('http://api.test/'), 'red/a');
  t.is(await gateway.reach('http://api.test/v1/x'), 'blue/a');
  t.is(await gateway.reach('http://api.test/v1/x', { headers: { beta: 'yes' } }), 'green/a');
  t.is(await gateway.reach('http://api.test/v1/x', { headers: { alpha: 'yes' } }), 'blue/a');
  t.is(await gateway.reach('http://api.test/', { headers: { alpha: 'yes' } }), 'green/a');
});

scenario('a KIngress’s own order holds beside a neighbour', async (t, gateway) => {
  await gateway.apply(
    on('red/own', path('b', { headers: { beta: 'yes' } }), path('a', { path: '/api' })),
    on('blue/between', path('a', { path: '/a' })),
  );
  await gateway.ready('red/own', 'blue/between');
  const beta = { headers: { beta: 'yes' } };
  t.is(await gateway.reach('http://api.test/api', beta), 'red/b');
  t.is(await gateway.reach('http://api.test/api'), 'red/a');
  t.is(await gateway.reach('http://api.test/ab', beta), 'blue/a');
  const probe = await gateway.send('http://api.test/api', { headers: { beta: 'yes', 'k-network-hash': 'override' } });
  t.is(probe.json.headers['k-network-hash'], parseKIngress(gateway.object('red/own')).hash);
});

scenario('the loser of a key is told who holds it, serves its other keys, and takes over', async (t, gateway) => {
  const holder = on('red/first', path('a', { path: '/v1' }));
  await gateway.apply(holder, on('blue/second', path('a', { path: '/v1' }), path('a', { path: '/v2' })));
  t.like(await gateway.until('blue/second', 'False'), {
    reason: 'RouteConflict',
    message:
      'spec.rules[0].http.paths[0]: api.test/v1 is held by KIngress "red/first"; ' +
      'change one of the two; this one takes over when the holder goes',
  });
  t.is(await gateway.reach('http://api.test/v1'), 'red/a');
  t.is(await gateway.reach('http://api.test/v2'), 'blue/a');
  await gateway.remove(holder);
  await gateway.ready('blue/second');
  t.is(await gateway.reach('http://api.test/v1'), 'blue/a');
});

scenario('the holder keeps a key against an older KIngress, also across a restart', async (t, gateway) => {
  await gateway.apply(on('blue/older', path('a', { path: '/old' })), on('red/younger', path('a')));
  await gateway.ready('blue/older', 'red/younger');
  await gateway.apply(on('blue/older', path('a', { path: '' })));
  await gateway.until('blue/older', 'False', /held by KIngress "red\/younger"/);
  await gateway.restartController();
  t.is(await gateway.reach('http://api.test/'), 'red/a');
  t.is(gateway.condition('red/younger').status, 'True');
});

scenario('of equal age, namespace and name decide', async (t, gateway) => {
  const twins = ['red/a', 'blue/z', 'green/a'].map((id) => on(id, path('a')));
  for (const { metadata } of twins) metadata.creationTimestamp = '2026-01-01T00:00:00Z';
  await gateway.apply(twins);
  t.is(await gateway.reach('http://api.test/'), 'blue/a');
});

scenario('a host that a tenant names belongs to one namespace, challenge paths included', async (t, gateway) => {
  const challenge = '/.well-known/acme-challenge/token';
  const mapping = domainMapping('red/api.test', 'app');
  await gateway.apply(route('red/app', 'a'), mapping);
  await gateway.apply(
    on('blue/intruder', path('a', { path: challenge })),
    on('red/extra', path('b', { path: '/extra' })),
  );
  await gateway.until('blue/intruder', 'False', /belongs to one namespace, and is held by KIngress "red\/api.test"/);
  await gateway.ready('red/api.test', 'red/extra');
  t.is(await gateway.reach(`http://api.test${challenge}`), 'red/a');
  t.is(await gateway.reach('http://api.test/extra'), 'red/b');

  await gateway.remove(mapping[0]);
  await gateway.ready('blue/intruder');
  await gateway.apply(mapping);
  await gateway.until('red/api.test', 'False', /held by KIngress "blue\/intruder"/);
  t.is(await gateway.reach(`http://api.test${challenge}`), 'blue/a');
});

scenario(
  'on the cluster-local listener a ClusterLocal rule beats an older, longer ExternalIP one',
  async (t, gateway) => {
    await gateway.apply(kingress('blue/early', rule('app.red', path('a', { path: '/admin' }))));
    await gateway.apply(route('red/app', 'a'));
    await gateway.ready('red/app', 'blue/early');
    t.is(await gateway.reach('http://app.red/admin', {}, gateway.local), 'red/a');
    t.is(await gateway.reach('http://app.red/admin'), 'blue/a');
  },
);
