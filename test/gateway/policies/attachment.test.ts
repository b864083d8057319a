// Which policies a rule gets, and when it is closed instead. test/gateway/policies/ways-in.slow.test.ts shows what Envoy makes of that.
import test from 'ava';
import { describeProblem } from '../../../src/api/problem.ts';
import { renderOffline } from '../../../src/cli/dev/offline.ts';
import {
  configMap,
  directDomainMapping,
  domainMapping,
  externalName,
  kingress,
  namespace,
  path,
  revision,
  route,
  rule,
  service,
  servicePolicy,
  servingObject,
  settings as settingsAsWritten,
  withPolicy,
} from '../../harness/objects.ts';
import { OFFICE_ONLY } from '../../harness/policies.ts';
import { routingTable } from '../../harness/table.ts';

const SOMEWHERE = { address: '192.0.2.1', port: 80 };
const CART = 'cart.shop.example.com';
const OFFICE = ['ServicePolicy "shop/office"'];
const ENFORCED = ['enforced-policies[0]'];
const TRUE_ADDRESSES = { 'use-remote-address': 'true' };
const ENFORCING = { ...TRUE_ADDRESSES, 'enforced-policies': '- spec: {sourceRanges: [10.0.0.0/8]}' };

const settings = (data) => settingsAsWritten({ ...TRUE_ADDRESSES, ...data });
const policies = ['shop/office', 'shop/other', 'bank/theirs'].map((id) => servicePolicy(id, OFFICE_ONLY));
const cart = (to = 'cart-1', labels = withPolicy('office')) => route('shop/cart', to, { labels });
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const shop = (...objects) => shopWithoutSettings(settings({}), ...objects);

function shopWithoutSettings(...objects) {
  const backends = [revision('shop/cart-1', 'cart', SOMEWHERE), service('shop/web', SOMEWHERE)].flat();
  const table = routingTable(backends, policies, ...objects);
  return Object.assign(table, {
    /** The origins of a host's policies, or "closed". */
    protection(host, target = '/') {
      const { action, service: served } = table.rule(host, target);
      return action.type === 'unavailable' ? 'closed' : (served.policies ?? []).map(({ origin }) => origin);
    },
    message: (id) => table.verdict(id).problems.map(describeProblem).join('\n'),
  });
}

test('a label that is empty, mistyped, an annotation, or names a policy of another namespace closes', (t) => {
  const mistyped = [
    'portico.knative.dev/polcy',
    'portico.knative.io/policy',
    'protico.knative.dev/policy',
    'portico.knative.dev/servicePolicy',
    'net-portico.knative.dev/policy',
    'portico/policy',
  ];
  const mistakes = [
    [{ labels: withPolicy('') }, /the label is empty/],
    [{ labels: withPolicy('theirs') }, /"shop\/theirs" does not exist/],
    ...mistyped.map((key) => [{ labels: { [key]: 'office' } }, new RegExp(`spelt "${key}"`)]),
    [{ annotations: withPolicy('office') }, /make that a label/],
  ];
  for (const [metadata, message] of mistakes) {
    const table = shop(route('shop/cart', 'cart-1', metadata));
    t.deepEqual([table.protection(CART), table.reasons('shop/cart')], ['closed', ['InvalidPolicy']]);
    t.regex(table.message('shop/cart'), message);
  }
  t.deepEqual(
    shop(cart('cart-1', { 'portico.knative.dev/team': 'web', 'portico.example.com/policy': 'gold' })).protection(CART),
    [],
  );
});

test('an edit that makes a policy invalid closes its Services, and does not leave the version before', (t) => {
  const table = shop(cart());
  const nested = times(50, String).reduce((inner) => [inner], []);
  for (const spec of [
    { sourceRanges: null },
    { sourceRanges: nested },
    'office',
    { authentication: { provider: 'x' } },
  ]) {
    t.is(table.apply(servicePolicy('shop/office', spec)).protection(CART), 'closed');
    t.deepEqual(table.apply(policies).protection(CART), OFFICE);
  }
});

test('a field that kubectl applied empty closes, until it is filled in by any means', (t) => {
  const applied = (text, spec) => {
    const policy = servicePolicy('shop/office', spec);
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': text };
    return shop(cart()).apply({ ...policy, metadata: { ...policy.metadata, annotations } });
  };
  const noClaims = applied('{"spec":{"authentication":{"allow":null}}}', { authentication: { provider: 'corp' } });
  t.regex(noClaims.message('shop/cart'), /spec.authentication.allow: was applied empty/);
  t.is(applied('{"spec":{"sourceRanges":null}}', {}).protection(CART), 'closed');
  for (const text of ['{"spec":{"sourceRanges":null,"cors":null}}', '{"spec":null}', 'null', 'not JSON']) {
    t.deepEqual(applied(text, OFFICE_ONLY).protection(CART), OFFICE, text);
  }
});

test("a DomainMapping's own label closes it, unless its target has that very policy", (t) => {
  const labelled = (name) => [
    domainMapping('shop/a.test', 'cart', { labels: withPolicy(name) }),
    directDomainMapping('shop/b.test', 'cart-1', { labels: withPolicy(name) }),
  ];
  const table = shop(cart(), ...labelled('office'));
  const protections = () => [CART, 'a.test', 'b.test'].map((host) => table.protection(host));
  t.deepEqual(protections(), [OFFICE, OFFICE, OFFICE]);
  table.apply(...labelled('other'));
  t.deepEqual(protections(), [OFFICE, 'closed', 'closed']);
  table.apply(cart('cart-1', {}));
  t.deepEqual(protections(), [[], 'closed', 'closed']);
  t.regex(table.message('shop/a.test'), /is on DomainMapping "shop\/a.test", .* metadata of the Service "shop\/cart"/);
});

test('what keeps clients out counts from the Service and the Route, before Serving has copied it', (t) => {
  const base = { 'shared-hosts': 'apps.test', 'extauthz-host': 'auth.test:9000' };
  const exempting = settings({ ...base, 'extauthz-exempt-service-selector': 'open,serving.knative.dev/route=cart' });
  const open = { open: 'yes' };
  for (const kind of ['Service', 'Route']) {
    const table = shop(exempting, cart('cart-1', open));
    const saying = (metadata) => table.apply(servingObject(kind, 'shop/cart', { labels: open, ...metadata }));
    t.like(saying({}).rule('apps.test', '/shop/cart/').service, { skipAuthorization: true, policies: undefined });
    t.deepEqual(saying({ labels: withPolicy('office') }).protection(CART), OFFICE);
    t.false(table.rule(CART).service.skipAuthorization);
    t.is(saying({ annotations: { 'portico.knative.dev/mount': 'false' } }).rule('apps.test', '/shop/cart/'), undefined);
    saying({ labels: { 'networking.knative.dev/visibility': 'cluster-local' } });
    t.deepEqual([table.rule(CART), table.rule('apps.test', '/shop/cart/')], [undefined, undefined]);
    t.truthy(table.rule('cart.shop.svc', '/', 'local'));
    t.deepEqual(saying({}).apply(cart()).protection(CART), OFFICE, 'a watch that is late takes no policy away');
  }
});

test("a revision's label from an earlier template does not close a Service that has a policy", (t) => {
  const old = revision('shop/cart-1', 'cart', SOMEWHERE, { labels: withPolicy('other') });
  const knative = (template) => servingObject('Service', 'shop/cart', { labels: withPolicy('office'), template });
  const table = shop(old, cart(), knative({ labels: withPolicy('office') }));
  t.deepEqual(table.protection(CART), OFFICE);
  t.is(table.apply(knative({ labels: withPolicy('other') })).protection(CART), 'closed');
  t.regex(table.message('shop/cart'), /"other" is in spec.template of Service "shop\/cart"/);
});

test("a Namespace's label closes its Services without a policy, unless the operator selects by it", (t) => {
  const table = shop(namespace('shop', withPolicy('office')), cart('cart-1', {}));
  t.is(table.protection(CART), 'closed');
  const entry = '- {namespace-selector: portico.knative.dev/policy=office, spec: {sourceRanges: [10.0.0.0/8]}}';
  t.deepEqual(table.apply(settings({ 'enforced-policies': entry })).protection(CART), ENFORCED);
});

test("sourceRanges is closed to outsiders until the gateway can know a client's true address", (t) => {
  const exposed = (name, targetPort, spec) => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace: 'portico-system', name },
    spec: { type: 'LoadBalancer', externalTrafficPolicy: 'Cluster', ports: [{ port: 80, targetPort }], ...spec },
  });
  const PRIVATE = { 'private-domains': 'corp.test' };
  const UNSET = /set use-remote-address, enable-proxy-protocol or trusted-hops-count/;
  const HIDDEN = /Service "portico-system\/[a-z-]+" replaces a client's address.*externalTrafficPolicy to Local/;
  const cases = [
    [{}, exposed('portico', 8080, { externalTrafficPolicy: 'Local' }), UNSET],
    [TRUE_ADDRESSES, exposed('portico', 8080), HIDDEN],
    [TRUE_ADDRESSES, exposed('second', 'https', { type: 'NodePort' }), HIDDEN],
    [TRUE_ADDRESSES, exposed('portico', 8080, { type: 'ClusterIP', externalIPs: ['192.0.2.9'] }), HIDDEN],
    [{ ...TRUE_ADDRESSES, ...PRIVATE }, exposed('portico-private', 8082), HIDDEN],
    [{ ...PRIVATE, 'enable-proxy-protocol': 'true', 'private-proxy-protocol': 'false' }, [], UNSET],
    [TRUE_ADDRESSES, exposed('portico', 8080, { externalTrafficPolicy: 'Local' })],
    [TRUE_ADDRESSES, exposed('portico-private', 8082)],
    [{ 'enable-proxy-protocol': 'true' }, exposed('portico', 8080)],
    [{ 'trusted-hops-count': '1' }, exposed('portico', 8080)],
  ];
  for (const [data, balancer, message] of cases) {
    const table = shop(settingsAsWritten(data), balancer, cart());
    t.deepEqual(table.protection(CART), message ? 'closed' : OFFICE, JSON.stringify([data, balancer]));
    t.regex(table.message('shop/cart'), message ?? /^$/);
    t.is(table.rule(CART, '/', 'local').action.type, 'forward');
  }
});

test('authentication is closed until something says who is admitted, and holds for pods with their own tokens', (t) => {
  const STAFF = [{ claim: 'groups', values: ['staff'] }];
  const under = ({ provider, own, enforced, issuer = 'https://login.test' }) => {
    const providers = [{ name: 'corp', issuer, 'client-id': 'portico', allow: provider }];
    const entries = enforced ? [{ spec: { authentication: { provider: 'corp', ...enforced } } }] : [];
    const record = JSON.stringify({ issuer, discovery: { tokenIssuer: issuer, keys: [] } });
    return shop(
      settings({ 'identity-providers': JSON.stringify(providers), 'enforced-policies': JSON.stringify(entries) }),
      configMap('portico-identity-providers', { corp: record }),
      servicePolicy('shop/office', { authentication: { provider: 'corp', ...own } }),
      cart(),
    );
  };
  for (const table of [under({}), under({ own: { allow: STAFF }, enforced: {} })]) {
    t.is(table.protection(CART), 'closed');
    t.regex(table.message('shop/cart'), /authentication.allow: nothing says who is admitted.*\[\{anyone: true\}\]/);
  }
  t.deepEqual(under({ provider: STAFF }).protection(CART), OFFICE);
  t.deepEqual(under({ own: { allow: STAFF } }).protection(CART), OFFICE);
  t.deepEqual(under({ enforced: { allow: STAFF } }).protection(CART), [...ENFORCED, ...OFFICE]);

  const holdsForPods = (issuer) =>
    under({ provider: STAFF, enforced: {}, issuer })
      .rule(CART)
      .service.policies.map(({ clusterLocal }) => clusterLocal);
  t.deepEqual(holdsForPods('https://login.test'), [false, false]);
  t.deepEqual(holdsForPods('kubernetes'), [false, true]);
});

test('a DomainMapping that names a revision keeps its policy in a rollout, and is closed without its Route', (t) => {
  const table = shop(
    revision('shop/cart-2', 'cart', SOMEWHERE),
    cart('cart-2'),
    directDomainMapping('shop/b.test', 'cart-1'),
  );
  t.deepEqual(table.protection('b.test'), OFFICE);
  t.is(table.remove(cart()).protection('b.test'), 'closed');
  t.regex(table.message('shop/b.test'), /no Route .* is known for the revision "shop\/cart-1"/);
  t.deepEqual(table.remove(policies.slice(0, 2)).protection('b.test'), [], 'no policy is left to get around');
});

test('the revision of a Configuration without a Service is closed while no Route is known for it', (t) => {
  const [backend, slice] = revision('shop/job-1', 'job', SOMEWHERE);
  delete backend.metadata.labels['serving.knative.dev/service'];
  const job = route('shop/job', 'job-1', { labels: withPolicy('office') });
  const table = shop(backend, slice, kingress('shop/by-hand', rule('h.test', path('job-1'))));
  const protections = [table.protection('h.test'), table.apply(job).protection('h.test')];
  t.deepEqual([...protections, table.remove(job).protection('h.test')], ['closed', OFFICE, 'closed']);
});

test('a DomainMapping is closed while the Routes that it could map disagree', (t) => {
  const table = shop(cart('web'), directDomainMapping('shop/b.test', 'web'));
  const beside = (labels) => table.apply(route('shop/twin', 'web', { labels })).protection('b.test');
  t.deepEqual([beside({}), beside(withPolicy('other')), beside(withPolicy('office'))], ['closed', 'closed', OFFICE]);
});

test("whatever leads to a Service's revision has that Service's policy", (t) => {
  const [, placeholder] = domainMapping('shop/unused.test', 'cart');
  const byHand = (to, labels = {}) => kingress('shop/by-hand', rule('h.test', path(to)), { labels });
  const table = shop(cart(), placeholder, route('shop/borrower', 'cart-1'));
  t.deepEqual(table.protection('borrower.shop.example.com'), OFFICE);
  for (const to of ['cart-1', 'cart', { 'cart-1': 1, web: 99 }, { cart: 1, web: 99 }]) {
    t.deepEqual(table.apply(byHand(to)).protection('h.test'), OFFICE);
    t.is(table.apply(byHand(to, withPolicy('other'))).protection('h.test'), 'closed');
    t.regex(table.message('shop/by-hand'), /this path is under two policies/);
  }
  t.deepEqual(table.apply(byHand('web')).protection('h.test'), []);
});

test('a path that is partly delegated to an open Service has the policy of its direct share', (t) => {
  const [mapping, placeholder] = domainMapping('shop/a.test', 'open');
  const [only] = mapping.spec.rules[0].http.paths;
  only.splits = [only.splits[0], { ...only.splits[0], serviceName: 'cart-1' }].map((each) => ({
    ...each,
    percent: 50,
  }));
  t.deepEqual(shop(cart(), route('shop/open', 'web'), mapping, placeholder).protection('a.test'), OFFICE);
});

test('an earlier generation serves under the present label', (t) => {
  const table = shop(revision('shop/cart-2', 'cart', []), cart('cart-1', {}));
  const overLimit = cart();
  overLimit.spec.rules[0].hosts = times(20_000, (index) => `h${index}.shop.svc`);
  for (const next of [cart('cart-2'), cart('absent'), overLimit]) {
    table.apply(cart('cart-1', {})).apply(next);
    t.is(table.rule(CART).action.splits[0].backend.target.service, 'shop/cart-1');
    t.deepEqual(table.protection(CART), OFFICE);
    t.is(table.remove(policies[0]).protection(CART), 'closed');
    table.apply(policies);
  }
});

test('only a challenge that leads to no application is exempt', (t) => {
  const CHALLENGE = '/.well-known/acme-challenge/t';
  const table = shop(settings(ENFORCING), service('shop/solver', SOMEWHERE), cart('cart-1', {}));
  const challengeTo = (to) =>
    table
      .apply(kingress('shop/site', rule('h.test', [path(to, { path: CHALLENGE }), path('web')])))
      .protection('h.test', CHALLENGE);
  const exempt = [
    challengeTo('solver'),
    challengeTo('web'),
    challengeTo('cart-1'),
    challengeTo({ solver: 99, web: 1 }),
  ];
  t.deepEqual(exempt, [[], ENFORCED, ENFORCED, ENFORCED]);
});

test('an ExternalName with rewriteHost leads to no host that has a policy', (t) => {
  const through = (name) => [
    externalName('bank/door', name),
    kingress('bank/door', rule('door.test', path('door', { rewriteHost: 'cart.shop.svc.cluster.local' }))),
  ];
  const table = shop(settings({ 'allow-external-names': 'true' }), cart());
  const backend = () => table.rule('door.test').action.splits[0].backend?.target;
  for (const name of [
    'portico-internal.portico-system.svc.cluster.local',
    'cart.shop.svc.cluster.local',
    'alias.test',
  ]) {
    table.apply(through(name));
    t.is(backend(), undefined, name);
  }
  t.regex(table.message('bank/door'), /could lead around the policy/);
  table.apply(cart('cart-1', {}));
  t.like(backend(), { hostname: 'alias.test' });
});

test('an ExternalName with rewriteHost leads to no shared host whose mounts may have a policy', (t) => {
  const base = { 'allow-external-names': 'true', 'shared-hosts': 'apps.test' };
  const door = kingress('bank/door', rule('door.test', path('door', { rewriteHost: 'apps.test' })));
  const table = shop(settings(base), cart(), externalName('bank/door', 'alias.test'), door);
  const backend = () => table.rule('door.test').action.splits[0].backend?.target;
  t.is(backend(), undefined);
  t.regex(table.message('bank/door'), /could lead around the policy/);
  table.apply(cart('cart-1', {})).remove(policies);
  t.like(backend(), { hostname: 'alias.test' });

  const inShop = 'kubernetes.io/metadata.name=shop';
  const enforced = JSON.stringify([{ 'namespace-selector': inShop, spec: OFFICE_ONLY }]);
  for (const protecting of [{ 'enforced-policies': enforced }, { 'require-policy': inShop }]) {
    table.apply(namespace('shop'), namespace('bank'), settings({ ...base, ...protecting }));
    t.is(backend(), undefined);
  }
});

test('an ExternalName with rewriteHost leads to no rule without hosts that has a policy', (t) => {
  const [door] = domainMapping('bank/door.test', 'door');
  const anyHost = (labels) => kingress('shop/any', rule([], path('web')), { labels });
  const table = shop(settings({ 'allow-external-names': 'true' }), externalName('bank/door', 'alias.test'), door);
  const backend = () => table.rule('door.test').action.splits[0].backend?.target.hostname;
  table.apply(anyHost({}));
  t.is(backend(), 'alias.test');
  table.apply(anyHost(withPolicy('office')));
  t.is(backend(), undefined);
  t.regex(table.message('bank/door.test'), /could lead around the policy .* of a rule without hosts/);

  const own = (at) => kingress('bank/own', rule('door.bank.svc.cluster.local', path('web', { path: at })));
  table.apply(own('/api'));
  t.is(backend(), undefined);
  table.apply(own('/'));
  t.is(backend(), 'alias.test', 'the host leaves no request to the rule without hosts');
});

test('require-policy spares a Service that has dropped its public host for private mounts', (t) => {
  const inside = { host: 'inside.test', private: true };
  const requiring = (own, ...shared) =>
    settings({ 'require-policy': '{}', 'per-service-hosts': own, 'shared-hosts': JSON.stringify(shared) });
  const table = shop(requiring('drop', inside), cart('cart-1', {}));
  const outcome = () => [table.rule(inside.host, '/shop/cart/', 'private').action.type, ...table.reasons('shop/cart')];
  t.deepEqual([outcome(), table.rule(CART)], [['forward'], undefined]);

  table.apply(requiring('drop', inside, { host: 'apps.test' }));
  t.deepEqual([outcome(), table.protection('apps.test', '/shop/cart/')], [['unavailable', 'InvalidPolicy'], 'closed']);
  table.apply(requiring('keep', inside));
  t.deepEqual([outcome(), table.protection(CART)], [['unavailable', 'InvalidPolicy'], 'closed']);

  const lookalike = cart('cart-1', {});
  lookalike.spec.rules[1].http.paths.unshift(path('cart-1', { path: '/.well-known/acme-challenge/token' }));
  table.apply(requiring('drop', inside), lookalike);
  t.is(table.protection(CART, '/.well-known/acme-challenge/token'), 'closed');
});

test('an enforced policy follows the labels of a Namespace, and closes one that is not known', (t) => {
  const enforced = '- {namespace-selector: "tier!=public", spec: {sourceRanges: [10.0.0.0/8]}}';
  const table = shop(settings({ 'enforced-policies': enforced }), cart());
  t.is(table.protection(CART), 'closed');
  t.regex(table.message('shop/cart'), /Namespace "shop" is not known/);
  t.deepEqual(table.apply(namespace('shop')).protection(CART), [...ENFORCED, ...OFFICE]);
  t.deepEqual(table.apply(namespace('shop', { tier: 'public' })).protection(CART), OFFICE);
  const byName = settings({
    'enforced-policies': enforced.replace('tier!=public', 'kubernetes.io/metadata.name=shop'),
  });
  t.deepEqual(table.apply(byName).protection(CART), [...ENFORCED, ...OFFICE]);
});

test('settings that are invalid or missing never drop an enforced policy', (t) => {
  const broken = { 'route-shards': 'many' };
  const open = cart('cart-1', {});
  for (const key of ['enforced-policies', 'identity-providers']) {
    const table = shopWithoutSettings(settings({ [key]: '- mistyped' }), open);
    t.deepEqual([table.protection(CART), table.reasons('shop/cart')], ['closed', ['InvalidSettings']]);
  }
  t.deepEqual(shopWithoutSettings(settings({ ...broken, 'enforced-policies': '[]' }), open).protection(CART), []);

  const saved = configMap('portico-last-good-settings', ENFORCING);
  t.deepEqual(shopWithoutSettings(saved, open).protection(CART), ENFORCED);
  t.deepEqual(shopWithoutSettings(saved, settings(broken), open).protection(CART), ENFORCED);
  t.deepEqual(shopWithoutSettings(settings(ENFORCING), open).remove(settings({})).protection(CART), ENFORCED);
});

test('a change of policy plans its own Services again, and no others', (t) => {
  const others = times(50, (index) =>
    route(`shop/app-${index}`, 'web', { labels: index % 2 ? withPolicy('other') : {} }),
  );
  const table = shop(cart(), others);
  const touched = new Set();
  table.reconciler.on('pass', (changes) => {
    for (const id of changes.touched) touched.add(id);
  });
  table.apply(servicePolicy('shop/office', { compress: true }), servicePolicy('shop/new', {})).remove(policies[0]);
  t.deepEqual([...touched], ['shop/cart']);
});

test('a large policy on a Service with many tags is over the limit, and closes that Service alone', (t) => {
  const sourceRanges = times(256, (index) => `2001:db8:${index}::/48`);
  const tags = Object.fromEntries(times(400, (index) => [`t${index}`, 'cart-1']));
  const cors = { allowOrigins: times(64, (index) => `https://${`${'a'.repeat(60)}.`.repeat(3)}shop-${index}.example`) };
  const table = shop(servicePolicy('shop/office', { sourceRanges, cors }), route('shop/open', 'web'), cart());
  t.deepEqual(table.reasons('shop/cart'), []);
  table.apply(route('shop/wide', 'cart-1', { tags, labels: withPolicy('office') }));
  t.deepEqual([table.reasons('shop/wide'), table.reasons('shop/open')], [['LimitExceeded'], []]);
  t.is(table.rule('wide.shop.example.com'), undefined);
});

test('render finds a misplaced or mistyped label on a Knative Service that is given alone', (t) => {
  const problemsWith = (metadata) => {
    const manifests = [policies[0], servingObject('Service', 'shop/cart', metadata)];
    return renderOffline({ errors: [], manifests: manifests.map((manifest) => ({ manifest, source: 'a:1' })) })
      .problems;
  };
  const labels = withPolicy('office');
  t.regex(
    problemsWith({ template: { labels } }).join(),
    /^a:1: Service "shop\/cart" would be closed, .* spec.template/,
  );
  t.regex(problemsWith({ annotations: labels }).join(), /would be closed, .*; make that a label$/);
  t.deepEqual([problemsWith({ labels }), problemsWith({ labels, template: { labels } })], [[], []]);
});
