// Replicas see the same events in different batches, and must still serve the same.
import test from 'ava';
import { offlineReconciler } from '../../../src/cli/dev/offline.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { dispatcher, dispatcherService } from '../../harness/dispatchers.ts';
import { eventually } from '../../harness/gateway.ts';
import { domainMapping, kingress, path, route, rule, service, settings } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

const SHADOWED = 'kourier.ingress.networking.knative.dev';
const shadowed = { annotations: { 'networking.knative.dev/ingress.class': SHADOWED } };
const unmounted = { annotations: { ...shadowed.annotations, 'portico.knative.dev/mount': 'false' } };
const issued = await (await testAuthority()).issue(['api.test']);
const STANDING = [
  settings({
    'shadow-ingress-class': SHADOWED,
    'shared-hosts': JSON.stringify([
      { host: 'apps.test', 'path-template': '/{{.Name}}' },
      {
        host: 'models.test',
        'path-template': '/{{index .Labels "model"}}',
        precedence: { label: 'component', values: ['predictor'] },
      },
    ]),
  }),
  ['red', 'blue'].flatMap((space) => service(`${space}/a`, { address: '10.0.0.1', port: 80 })),
  ['red', 'blue'].map((space) => tlsSecret(space, 'tls', issued)),
];

const on = (id, host, prefix, options) => kingress(id, rule(host, path('a', { path: prefix })), options);
const secured = { tls: { 'api.test': 'tls' } };
const [mapping, placeholder] = domainMapping('red/api.test', 'app', shadowed);
const predictor = (id, model) => route(id, 'a', { labels: { model, component: 'predictor' } });
const toApp = (prefix) => ({ path: prefix, service: 'app' });

// A status settles a contest for all replicas. But none records what a Dispatcher or a shadowed KIngress holds, nor a
// mount under `precedence` whose holder has not been Ready. In each case here, such an owner exists first, and asks for
// the contested thing only after a younger one has.
const CONTESTS = {
  'a path': {
    before: on('red/older', 'other.test', '/', shadowed),
    younger: on('blue/younger', 'api.test', '/'),
    after: on('red/older', 'api.test', '/', shadowed),
    winner: (table) => table.owner('api.test', '/'),
  },
  "a tenant's host": {
    before: [route('red/app', 'a'), placeholder, { ...mapping, spec: { ...mapping.spec, rules: [] } }],
    younger: on('blue/younger', 'api.test', '/x'),
    after: mapping,
    winner: (table) => table.owner('api.test', '/x'),
  },
  'a mount': {
    before: route('red/cart', 'a', unmounted),
    younger: route('blue/cart', 'a'),
    after: route('red/cart', 'a', shadowed),
    winner: (table) => table.owner('apps.test', '/cart/'),
  },
  'a mount under precedence': {
    before: predictor('red/older', 'rose'),
    younger: predictor('blue/younger', 'iris'),
    after: predictor('red/older', 'iris'),
    winner: (table) => table.owner('models.test', '/iris/'),
  },
  'a path in a mount': {
    before: on('red/older', 'other.test', '/', shadowed),
    younger: route('blue/cart', 'a'),
    after: on('red/older', 'apps.test', '/cart/pay', shadowed),
    winner: (table) => table.owner('apps.test', '/cart/pay'),
  },
  'a certificate': {
    before: on('red/older', 'api.test', '/red', shadowed),
    younger: on('blue/younger', 'api.test', '/blue', secured),
    after: on('red/older', 'api.test', '/red', { ...shadowed, ...secured }),
    winner: ({ reconciler }) => reconciler.table.certificatesOf('api.test').ExternalIP.owner,
  },
  "a Dispatcher's path": {
    before: [route('red/app', 'a'), dispatcherService('red/site'), dispatcher('red/site', [toApp('/other')])],
    younger: kingress('red/younger', rule('site.red', path('a', { path: '/' }), 'ClusterLocal')),
    after: dispatcher('red/site', [toApp('/')]),
    winner: (table) => table.owner('site.red', '/', 'local'),
  },
};

async function replicaAfter(t, ...batches) {
  const table = routingTable(STANDING);
  t.teardown(() => table.reconciler.stop());
  for (const batch of batches) {
    table.apply(batch);
    await eventually('the Secrets', () => !table.apply().reconciler.secrets.loading);
  }
  return table;
}

for (const [what, { before, younger, after, winner }] of Object.entries(CONTESTS)) {
  test(`replicas give ${what} to the same owner, although the older rival records nothing`, async (t) => {
    const stepwise = await replicaAfter(t, before, younger, after);
    const batched = await replicaAfter(t, before, [younger, after]);
    t.regex(winner(batched), /^red\/(?!younger)/);
    t.is(winner(stepwise), winner(batched));
  });
}

const PROTECTING = settings({ 'require-policy': '{}' });
for (const [what, spoil] of Object.entries({
  'a bad edit': (table) => table.apply(settings({ 'route-shards': 'many' })),
  'a deletion': (table) => table.remove(PROTECTING),
})) {
  test(`settings are the last good ones, even if ${what} follows them in the same batch`, async (t) => {
    const table = await replicaAfter(t, route('red/app', 'a'));
    t.deepEqual(table.reasons('red/app'), []);
    table.api.apply(PROTECTING);
    t.deepEqual(spoil(table).reasons('red/app'), ['InvalidPolicy']);
  });
}

test('a follower saves the last good settings if the leader started too late to see them', async (t) => {
  const follower = routingTable(PROTECTING).apply(settings({ 'route-shards': 'many' }));
  const leader = offlineReconciler(follower.api);
  for (const reconciler of [follower.reconciler, leader]) t.teardown(() => reconciler.stop());
  follower.api.attach(leader);
  leader.followElection({ leading: true });
  t.is(leader.settings.state.data, undefined);
  t.deepEqual(await eventually('the leader to learn of them', () => leader.settings.state.data), PROTECTING.data);
});
