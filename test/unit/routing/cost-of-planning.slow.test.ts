// What is built of an object is limited as well as what is written in it, and no object multiplies its neighbours.
import { setImmediate as nextTurn } from 'node:timers/promises';
import test from 'ava';
import { describeProblem } from '../../../src/api/problem.ts';
import { lengthOf } from '../../../src/envoy/wire.ts';
import { eventually } from '../../harness/gateway.ts';
import { domainMapping, externalName, kingress, path, route, rule, service, settings } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const tags = (count) => Object.fromEntries(times(count, (index) => [`t${index}`, 'app']));
const apps = (count) => times(count, (index) => route(`shop/app-${index}`, 'app'));
const tableOf = (...objects) => routingTable(service('shop/app', { address: '192.0.2.1', port: 80 }), ...objects);
const sizeOf = (table) => lengthOf(table.resources.get('routes', 'routes').pieces);
const neighbour = route('shop/neighbour', 'app');

test('labels for an authorization server count once for each rule', (t) => {
  const labels = Object.fromEntries(times(1000, (index) => [`label-${index}`.padEnd(50, 'k'), 'v'.repeat(50)]));
  const table = tableOf(settings({ 'extauthz-host': 'auth.test:9000' }), neighbour);
  table.apply(
    route('shop/big', 'app', { tags: tags(300), labels: { team: 'web' } }),
    route('shop/few', 'app', { labels }),
  );
  t.deepEqual([...table.reasons('shop/big'), ...table.reasons('shop/few')], []);
  const before = sizeOf(table);
  table.apply(route('shop/big', 'app', { tags: tags(300), labels }));
  t.regex(describeProblem(table.verdict('shop/big').problems[0]), /limit of \d+ bytes of headers and of labels/);
  t.true(sizeOf(table) <= before);
  t.deepEqual(table.reasons('shop/neighbour'), []);
});

test('header matches that would be repeated for every path are refused, and the neighbour keeps its path', (t) => {
  const matches = times(500, (index) => path('app', { headers: { tier: `${index}` } }));
  const paths = times(500, (index) => path('app', { path: `/p${index}/` }));
  const table = tableOf(kingress('shop/big', rule('h.test', [...matches, ...paths])));
  t.deepEqual(table.reasons('shop/big'), []);
  const alone = sizeOf(table);
  table.apply(kingress('shop/small', rule('h.test', path('app', { path: '/small' }))));
  t.deepEqual([table.reasons('shop/big'), table.reasons('shop/small')], [['LimitExceeded'], []]);
  t.true(sizeOf(table) < 1.1 * alone);
  t.is(table.owner('h.test', '/small', 'external', { tier: '1' }), 'shop/small');
  t.is(table.rule('h.test', '/p7/', 'external', { tier: '3' }).field, 'spec.rules[0].http.paths[3]');
});

test("a shared host's root with many tags is not repeated in each mount", (t) => {
  const sharedHosts = settings({ 'shared-hosts': '[{host: apps.test, root-namespace: shop}]' });
  const table = tableOf(sharedHosts, apps(200), route('shop/portal', 'app', { tags: tags(20) }));
  const without = sizeOf(table);
  table.apply(domainMapping('shop/apps.test', 'portal'));
  t.true(sizeOf(table) < 1.5 * without);
  const owners = ['/shop/app-1/x', '/shop/app-1', '/shop/app-1x', '/'].map((each) => table.owner('apps.test', each));
  t.deepEqual(owners, ['shop/app-1', 'shop/app-1', 'shop/apps.test', 'shop/apps.test']);
});

const hostless = kingress(
  'shop/any',
  rule(
    [],
    times(100, (index) => path('app', { path: `/p${index}/` })),
  ),
);

test('paths without a host are not repeated for each Service', (t) => {
  const table = tableOf(apps(200));
  const without = sizeOf(table);
  table.apply(hostless);
  t.true(sizeOf(table) < 1.3 * without);
  t.deepEqual(table.reasons('shop/any'), []);
});

test('paths without a host are repeated on hosts without a catch-all only up to a limit', (t) => {
  const partial = (index) => kingress(`shop/h${index}`, rule(`h${index}.test`, path('app', { path: '/own' })));
  const table = tableOf(hostless, times(100, partial));
  t.is(table.owner('h1.test', '/p1/'), 'shop/any');
  table.apply(partial(100));
  t.deepEqual(table.reasons('shop/any'), ['LimitExceeded']);
  t.deepEqual([table.owner('h1.test', '/p1/'), table.owner('other.test', '/p1/')], [undefined, 'shop/any']);
  table.remove(partial(100));
  t.deepEqual(table.reasons('shop/any'), []);
  t.is(table.owner('h1.test', '/p1/'), 'shop/any');
});

test('splits that multiply through a placeholder are counted as built', (t) => {
  const hundred = (serviceName, more) => ({
    ...more,
    splits: times(100, () => ({ serviceName, servicePort: 80, percent: 1 })),
  });
  const table = tableOf(
    neighbour,
    kingress('shop/target', rule('target.test', hundred('app'))),
    externalName('shop/hop', 'portico-internal.portico-system.svc.cluster.local'),
    kingress(
      'shop/big',
      rule(
        'big.test',
        times(14, (index) => hundred('hop', { path: `/p${index}/`, rewriteHost: 'target.test' })),
      ),
    ),
  );
  t.deepEqual(
    ['big', 'target', 'neighbour'].map((name) => table.reasons(`shop/${name}`)),
    [['LimitExceeded'], [], []],
  );
});

test("an exception while planning is that object's problem alone, and ends with its cause", (t) => {
  const table = tableOf(neighbour);
  const { services } = table.reconciler.inputs;
  const get = services.get.bind(services);
  services.get = (id) => {
    const found = get(id);
    if (id === 'shop/cursed' && !found) throw new RangeError('Maximum call stack size exceeded');
    return found;
  };
  table.apply(route('shop/cart', 'cursed'), route('shop/new', 'app'));
  t.deepEqual([table.reasons('shop/cart'), table.reasons('shop/new')], [['InternalError'], []]);
  table.apply(service('shop/cursed', []));
  t.deepEqual(table.reasons('shop/cart'), []);
});

test('a setting replans only what reads it', (t) => {
  const table = tableOf(
    apps(20),
    externalName('shop/out', 'out.test'),
    kingress('shop/out', rule('a.test', path('out'))),
  );
  const touched = [];
  table.reconciler.on('pass', (changes) => touched.push(...changes.touched));
  table.apply(settings({ 'log-level': 'debug' }));
  t.deepEqual(touched, []);
  table.apply(settings({ 'allow-external-names': 'true' }));
  t.deepEqual(touched, ['shop/out']);
});

test.serial('a long pass lets the event loop turn, and publishes endpoints meanwhile', async (t) => {
  const table = tableOf(apps(3000));
  const endpoints = () => table.resources.get('endpoints', 'svc.shop/app:http').version;
  const before = endpoints();
  let passes = 0;
  table.reconciler.on('pass', () => passes++);
  table.api.apply(settings({ 'shared-hosts': 'a.test, b.test, c.test' }));
  await nextTurn();
  for (const manifest of service('shop/app', { address: '192.0.2.2', port: 80 })) table.api.apply(manifest);
  await nextTurn();
  t.deepEqual({ passes, changed: endpoints() !== before }, { passes: 0, changed: true });
  await table.reconciler.view();
  t.is(table.owner('c.test', '/shop/app-2999/'), 'shop/app-2999');
});

test('a new leader sees to a KIngress that is waiting before those that were Ready, and then to all of them', async (t) => {
  const waiting = route('shop/waiting', 'app');
  waiting.metadata.finalizers = ['ingresses.networking.internal.knative.dev'];
  const all = apps(200);
  const { api, reconciler } = tableOf(all.slice(0, 100), waiting, all.slice(100));
  t.teardown(() => reconciler.stop());
  reconciler.followElection({ leading: false });
  // These statuses lack the annotations, so each one is written again when it is reviewed.
  const status = {
    observedGeneration: 1,
    conditions: [{ type: 'Ready', status: 'True' }],
    privateLoadBalancer: { ingress: [{ domainInternal: 'portico-internal.portico-system.svc.cluster.local' }] },
  };
  for (const { metadata } of all) {
    await api.writeStatus(reconciler.kingresses.ours(`shop/${metadata.name}`).subject, status);
  }
  reconciler.flush();

  const written = [];
  api.writeStatus = api.writeFinalizers = async ({ name }) => void written.push(name);
  reconciler.followElection({ leading: true });
  await eventually('every KIngress to be written', () => new Set(written).size === all.length + 1);
  t.true(written.indexOf('waiting') < 50, `it came after ${written.indexOf('waiting')} others`);
});
