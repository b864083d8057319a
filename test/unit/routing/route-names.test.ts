// During an upgrade, the leader of one release probes gateways that a replica of another release has configured. It
// knows a route by its name, so these names, which release 0.1.0 gives, do not change.
import test from 'ava';
import { renderOffline } from '../../../src/cli/dev/offline.ts';
import { checkUpgrade } from '../../../src/diagnostics/doctor/upgrade.ts';
import { finishRule } from '../../../src/model/rule.ts';
import { routeName } from '../../../src/translator/route-name.ts';
import { startGateway } from '../../harness/gateway.ts';
import { domainMapping, kingress, path, route, rule, service, servicePolicy, settings } from '../../harness/objects.ts';
import { knativeService } from '../../harness/serving.ts';
import { routingTable } from '../../harness/table.ts';

const tableWith = (data) =>
  routingTable(
    settings({ ...data, 'shared-hosts': 'apps.test' }),
    service('shop/a', []),
    route('shop/cart', { a: 90, absent: 10 }, { httpOption: 'Redirected' }),
    domainMapping('shop/cart.test', 'cart'),
    kingress('shop/odd', rule('odd.test', path({ a: 99 }, { path: '/x', headers: { tier: 'gold' } }))),
  );

function assertNames(t, data, expected) {
  const sent = Buffer.concat(tableWith(data).resources.get('routes', 'routes').pieces).toString('latin1');
  t.deepEqual(
    expected.filter((name) => !sent.includes(name)),
    [],
  );
}

test('routes have the names that earlier releases give them', (t) => {
  assertNames(t, {}, [
    'shop/cart.test/spec.rules[0].http.paths[0]#9faa7139481bdba9@',
    'shop/cart/spec.rules[0].http.paths[0]#34a5be2e195a9663@',
    'shop/cart/spec.rules[1].http.paths[0]#1e23074de350f917@',
    'shop/cart/spec.rules[1].http.paths[0]#e80c0458ec822306@',
    'shop/odd/spec.rules[0].http.paths[0]#8d1b0ed3d9906176@',
  ]);
  assertNames(t, { 'extauthz-host': 'auth.test:9000' }, [
    'shop/cart.test/spec.rules[0].http.paths[0]#732ae29106cdf8a7@',
    'shop/cart/spec.rules[0].http.paths[0]#f70888040aaa8b7d@',
    'shop/cart/spec.rules[1].http.paths[0]#b5f4b68c977124de@',
    'shop/cart/spec.rules[1].http.paths[0]#e78d67fa7d2d543d@',
    'shop/odd/spec.rules[0].http.paths[0]#695b136d43df5e28@',
  ]);
});

test("a field that a rule gains changes the rule's fingerprint, and not its route's name", (t) => {
  const mounted = tableWith({}).rule('apps.test', '/shop/cart/');
  const later = finishRule({
    ...mounted,
    extra: 1,
    service: { ...mounted.service, extra: 1 },
    mount: { ...mounted.mount, extra: 1 },
  });
  t.not(later.fingerprint, mounted.fingerprint);
  t.is(routeName(later, false), routeName(mounted, false));
});

/** 0.2.0 reads no Knative Service, so it serves what this release makes of the other objects. */
function preview(...unread) {
  const objects = [
    settings({ 'shared-hosts': 'apps.test', 'trusted-hops-count': '1' }),
    service('shop/a', []),
    route('shop/cart', 'a'),
    servicePolicy('shop/office', { sourceRanges: ['192.0.2.0/24'] }),
  ].flat();
  const inspect = (all) =>
    renderOffline({ manifests: all.map((manifest) => ({ manifest, source: '' })), errors: [] }).inspection;
  const findings = checkUpgrade(inspect(objects).routes(), inspect([...objects, ...unread]));
  return findings.map(({ level, message }) => `${level}: ${message}`).join('\n');
}

test('doctor names a Service whose label Serving has not passed on, and settings that would be refused', (t) => {
  const cart = (metadata) => knativeService('shop/cart', metadata);
  t.regex(preview(cart({})), /^ok: .* would close no Service$/);
  t.regex(
    preview(cart({ labels: { 'portico.knative.dev/policy': 'office' } })),
    /^error: .* shop\/cart would come under ServicePolicy "shop\/office".*$/,
  );
  t.regex(
    preview(cart({ annotations: { 'portico.knative.dev/mount': 'false' } })),
    /^error: .* shop\/cart would lose a mount.*$/,
  );
  t.regex(
    preview(cart({ labels: { 'networking.knative.dev/visibility': 'cluster-local' } })),
    /^error: .* shop\/cart would lose a host/m,
  );
  t.regex(
    preview(settings({ enforcedPolicies: '- spec: {sourceRanges: [192.0.2.0/24]}' })),
    /^error: .* would not take config-portico.*enforcedPolicies/,
  );
});

test('a gateway holds its listeners under versions that tell a replica of 0.2.0 to leave their sockets alone', async (t) => {
  const gateway = await startGateway(t, {});
  const { configs } = JSON.parse(await gateway.admin('/config_dump?resource=dynamic_listeners'));
  t.true(configs.length > 0);
  for (const { active_state } of configs) t.regex(active_state.version_info, /\+$/);
});
