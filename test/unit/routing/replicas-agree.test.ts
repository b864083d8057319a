// Replicas see the same events in different batches. A status settles a contest for all of them, but a Dispatcher or a
// shadowed KIngress has none that records what it holds.
import test from 'ava';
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
    'shared-hosts': JSON.stringify([{ host: 'apps.test', 'path-template': '/{{.Name}}' }]),
  }),
  ['red', 'blue'].flatMap((space) => service(`${space}/a`, { address: '10.0.0.1', port: 80 })),
  ['red', 'blue'].map((space) => tlsSecret(space, 'tls', issued)),
];

const on = (id, host, prefix, options) => kingress(id, rule(host, path('a', { path: prefix })), options);
const secured = { tls: { 'api.test': 'tls' } };
const [mapping, placeholder] = domainMapping('red/api.test', 'app', shadowed);
const toApp = (prefix) => ({ path: prefix, service: 'app' });

// In each case the older owner exists first, and asks for the contested thing only after the younger has.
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
