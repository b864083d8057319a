// A controller drafts its table while the KIngresses are still being listed. The order of that list must decide nothing.
import test from 'ava';
import { MemoryApi } from '../../../src/cli/dev/memory-api.ts';
import { offlineReconciler } from '../../../src/cli/dev/offline.ts';
import { backendsOf } from '../../../src/model/rule.ts';
import { draftingNewestFirst } from '../../harness/drafts.ts';
import { eventually } from '../../harness/gateway.ts';
import {
  domainMapping,
  externalName,
  kingress,
  path,
  route,
  rule,
  service,
  servicePolicy,
  settings,
  withPolicy,
} from '../../harness/objects.ts';
import { ruleFor } from '../../harness/table.ts';

const BACKENDS = ['red/a', 'blue/a'].flatMap((id) => service(id, { address: '10.0.0.1', port: 80 }));
const MOUNTED_BY_NAME = settings({
  'shared-hosts': JSON.stringify([{ host: 'apps.test', 'path-template': '/{{.Name}}' }]),
});

/** The objects are given oldest first, and none has a status yet. */
function startedOn(t, ...objects) {
  const api = new MemoryApi();
  for (const manifest of [BACKENDS, ...objects].flat()) api.apply(manifest);
  return start(t, api);
}

function start(t, api) {
  const reconciler = draftingNewestFirst(offlineReconciler(api));
  t.teardown(() => reconciler.stop());
  api.attach(reconciler);
  t.deepEqual(reconciler.settings.state.errors, []);
  return { api, reconciler, ownerOf: (host, target) => ruleFor(reconciler, host, target)?.owner };
}

const on = (id, host, prefix = '/') => kingress(id, rule(host, path('a', { path: prefix })));

test('the older KIngress gets a contested path', (t) => {
  const { ownerOf } = startedOn(t, on('red/older', 'api.test'), on('blue/younger', 'api.test'));
  t.is(ownerOf('api.test', '/'), 'red/older');
});

test("the older tenant's namespace gets a contested host", (t) => {
  const mapped = (space) => [route(`${space}/app`, 'a'), ...domainMapping(`${space}/api.test`, 'app')];
  t.is(startedOn(t, mapped('red'), mapped('blue')).ownerOf('api.test', '/'), 'red/api.test');
});

test('the older Route gets a contested mount', (t) => {
  const { ownerOf } = startedOn(t, MOUNTED_BY_NAME, route('red/cart', 'a'), route('blue/cart', 'a'));
  t.is(ownerOf('apps.test', '/cart/'), 'red/cart');
});

test("an older rule keeps another namespace's mount away", (t) => {
  const { ownerOf } = startedOn(t, MOUNTED_BY_NAME, on('red/older', 'apps.test', '/cart/pay'), route('blue/cart', 'a'));
  t.is(ownerOf('apps.test', '/cart/pay'), 'red/older');
  t.is(ownerOf('apps.test', '/cart/'), undefined);
});

test('after the start, the holder keeps a path against an older KIngress', (t) => {
  const { api, reconciler, ownerOf } = startedOn(t, on('red/older', 'other.test'), on('blue/younger', 'api.test'));
  api.apply(on('red/older', 'api.test'));
  reconciler.flush();
  t.is(ownerOf('api.test', '/'), 'blue/younger');
});

test('an earlier generation serves on, although a draft had no need of it', async (t) => {
  const guarded = route('blue/vault', 'a', { labels: withPolicy('office') });
  const { api, reconciler: leader } = startedOn(
    t,
    settings({ 'allow-external-names': 'true', 'use-remote-address': 'true' }),
    servicePolicy('blue/office', { sourceRanges: ['192.0.2.0/24'] }),
    guarded,
    externalName('red/elsewhere', 'elsewhere.test'),
    on('red/api', 'api.test'),
  );
  // This generation is refused only because of the Route with the policy, which the list brings later.
  api.apply(kingress('red/api', rule('api.test', path('elsewhere', { rewriteHost: 'vault.blue.example.com' }))));
  leader.followElection({ leading: true });
  const status = () => api.get('Ingress.networking.internal.knative.dev red/api').status;
  await eventually('the record', () => status()?.annotations?.['portico.knative.dev/earlier-generations']);
  t.regex(status().conditions.at(-1).message, /could lead around the policy/);
  const served = backendsOf([ruleFor(start(t, api).reconciler, 'api.test', '/')]);
  t.like(served, [{ target: { service: 'red/a' } }]);
});
