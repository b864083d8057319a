// What is wrong with a Dispatcher stays its own, and is named with the fix.
import test from 'ava';
import { describeProblem } from '../../../src/api/problem.ts';
import { objectKey } from '../../../src/cli/dev/memory-api.ts';
import { renderOffline } from '../../../src/cli/dev/offline.ts';
import { routesText, statusText } from '../../../src/cli/listings.ts';
import { checkDispatchers } from '../../../src/diagnostics/doctor/fleet.ts';
import { explain } from '../../../src/diagnostics/explain/explain.ts';
import { mergeStatuses } from '../../../src/diagnostics/fleet.ts';
import { Inspection } from '../../../src/diagnostics/inspection.ts';
import { statusReport } from '../../../src/diagnostics/status.ts';
import { stepsOf } from '../../../src/diagnostics/wording.ts';
import { dispatcher, dispatcherMapping, ownerId, untilDispatcher } from '../../harness/dispatchers.ts';
import { eventually } from '../../harness/gateway.ts';
import { kingress, path, route, rule, service } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

const SITE = ownerId('shop/site');
const LOCAL = 'site.shop.svc.cluster.local';
const NOWHERE = { address: '192.0.2.1', port: 80 };
const ROOT = { path: '/', service: 'cart' };
const SHOP = [service('shop/cart-1', NOWHERE), route('shop/cart', 'cart-1', { tags: { canary: 'cart-1' } })];

const withRules = (...rules) => routingTable(SHOP, dispatcher('shop/site', rules));
const messages = (table) => table.verdict(SITE).problems.map(describeProblem).join('\n');

/** A table whose reconciler leads, and so writes statuses and creates Services. */
function leading(t, ...objects) {
  const table = routingTable(...objects);
  table.reconciler.followElection({ leading: true });
  t.teardown(() => table.reconciler.stop());
  return table;
}

const manyHeaders = Object.fromEntries(Array.from({ length: 17 }, (_, index) => [`h${index}`, 'x']));
const LEFT_OUT = [
  [{ path: 'api' }, /path: "api" does not start with "\/"/],
  [{ path: ' ' }, /path: " " is empty/],
  [{ path: '/api/*' }, /has a wildcard; write a literal prefix/],
  [{ path: '/api?v=1' }, /has a character that no request path has/],
  [{ path: '/users/:id' }, /has a parameter; write only the prefix/],
  [{ path: '/users/{id}' }, /has a parameter/],
  [{ path: '/a\u200b' }, /has a character that no request path has/],
  [{ path: '/a/../b' }, /has a dot segment/],
  [{ path: '/a//b' }, /has an empty segment/],
  [{ path: `/${'a'.repeat(1024)}` }, /limit of 1024 bytes/],
  [{ path: '/.well-known/acme-challenge' }, /is kept for the DomainMapping's ACME challenges/],
  [{ path: '/.portico/callback' }, /is kept for signing in/],
  [{ path: ' / ' }, /matches the same requests as spec.rules\[0\]/],
  [{ headers: { Host: 'a.test' } }, /Host cannot be matched/],
  [{ headers: { 'x-portico-listener': 'local' } }, /the gateway manages x-portico-listener/],
  [{ headers: { 'a b': '1' } }, /is not a header name/],
  [{ headers: { a: '1\n2' } }, /has a line break/],
  [{ headers: { A: '1', a: '2' } }, /is named twice/],
  [{ headers: { a: 'x'.repeat(1025) } }, /limit of 1024 characters/],
  [{ headers: manyHeaders }, /limit of 16 headers/],
];

test('a rule whose match is at fault is named and left out, and the others serve', (t) => {
  const table = routingTable(SHOP);
  for (const [fields, message] of LEFT_OUT) {
    table.apply(dispatcher('shop/site', [ROOT, { path: '/api', service: 'cart', ...fields }]));
    t.regex(messages(table), /^spec.rules\[1\]/);
    t.regex(messages(table), message);
    t.deepEqual(new Set(table.verdict(SITE).served.map((each) => each.rule.field)), new Set(['spec.rules[0]']));
  }
});

const UNAVAILABLE = [
  [{ service: 'crat' }, /service: no Knative Service or Route "shop\/crat" is served/],
  [{ service: 'cart.shop' }, /no other namespace can be reached/],
  [{ service: 'cart-1' }, /"shop\/cart-1" is a Kubernetes Service/],
  [{ service: 'cart-2' }, /"shop\/cart-2" is a revision.*name the Service "cart" with that tag/],
  [{ service: 'canary-cart' }, /no Knative Service or Route "shop\/canary-cart"/],
  [{ service: 'site' }, /no Knative Service or Route "shop\/site"/],
  [{ tag: 'beta' }, /tag: Service "shop\/cart" has no tag "beta"/],
  [{ path: '/a;b', stripPrefix: true }, /"\/a;b" cannot be stripped/],
];

test('a rule that cannot be served is named, and keeps its path', (t) => {
  const [revision] = service('shop/cart-2', NOWHERE);
  revision.metadata.labels = { 'serving.knative.dev/service': 'cart' };
  const table = routingTable(SHOP, revision);
  for (const [fields, message] of UNAVAILABLE) {
    const faulty = { path: '/api', service: 'cart', ...fields };
    table.apply(dispatcher('shop/site', [ROOT, faulty]));
    t.regex(messages(table), message);
    t.is(table.rule(LOCAL, `${faulty.path}/x`, 'local').action.type, 'unavailable');
    t.is(table.rule(LOCAL, '/', 'local').action.type, 'forward');
  }
});

test('spaces, a final slash and the case of a header name make no difference', (t) => {
  const typed = withRules({
    path: ' /api/ ',
    service: 'cart ',
    tag: '',
    stripPrefix: 'yes',
    headers: { ' Tier': 'gold ' },
  });
  const clean = withRules({ path: '/api', service: 'cart', stripPrefix: true, headers: { tier: 'gold' } });
  t.is(messages(typed), '');
  t.deepEqual(typed.verdict(SITE).served, clean.verdict(SITE).served);
});

test('64 rules are served, and more are refused, as are targets with too many splits', (t) => {
  const rules = (count, name) => Array.from({ length: count }, (_, index) => ({ path: `/p${index}`, service: name }));
  t.is(messages(withRules(...rules(64, 'cart'))), '');
  t.regex(messages(withRules(...rules(65, 'cart'))), /limit of 64 rules/);

  const revisions = Array.from({ length: 100 }, (_, index) => `wide-${index}`);
  const split = Object.fromEntries(revisions.map((name) => [name, 1]));
  const table = routingTable(
    revisions.map((name) => service(`shop/${name}`, NOWHERE)),
    route('shop/wide', split, { tags: { a: split, b: split, c: split }, clusterLocal: true }),
    dispatcher('shop/site', rules(64, 'wide')),
  );
  t.deepEqual(table.reasons(SITE), ['LimitExceeded']);
  const actions = ['/p0', '/p63'].map((at) => table.rule(LOCAL, at, 'local').action.type);
  t.deepEqual(actions, ['forward', 'unavailable']);
});

test('a Route that leads back to the Dispatcher makes no loop, and nor does another Dispatcher', async (t) => {
  const rules = [ROOT, { path: '/back', service: 'back' }, { path: '/other', service: 'other' }];
  const other = dispatcher('shop/other', [{ path: '/', service: 'site' }]);
  const table = leading(t, SHOP, route('shop/back', 'site'), other, dispatcher('shop/site', rules));
  await untilDispatcher(table, 'shop/site', 'False', /"shop\/other" is a Dispatcher/);
  for (const at of ['/back', '/other']) t.is(table.rule(LOCAL, at, 'local').action.type, 'unavailable');
});

test('a Dispatcher that no gateway has served yet is shown as pending', async (t) => {
  const table = leading(t, SHOP, dispatcher('shop/site', [ROOT]));
  await untilDispatcher(table, 'shop/site', 'Unknown');
  const standing = new Inspection(await table.reconciler.view()).standing(SITE);
  t.like(standing, { state: 'pending', problems: [{ reason: 'Uninitialized' }] });
});

test("a tag's name does not lead to another Route, and a rule does not take its target's challenge", (t) => {
  const challenged = route('shop/cart', 'cart-1');
  challenged.spec.rules[0].http.paths.unshift(path('solver', { path: '/.well-known/acme-challenge/t' }));
  const table = withRules(ROOT, { path: '/x', service: 'cart', tag: 'x' }).apply(
    challenged,
    route('shop/x-cart', 'cart-1'),
  );
  t.is(table.rule(LOCAL, '/x', 'local').action.type, 'unavailable');
  t.is(table.rule(LOCAL, '/.well-known/acme-challenge/t', 'local').match.path, '/');
});

test('a Dispatcher leaves a name to the Service that has it, and takes it when that goes', async (t) => {
  const [holder] = service('shop/site', NOWHERE);
  const table = leading(t, SHOP, holder, dispatcher('shop/site', [ROOT]));
  const stored = () => table.api.get(objectKey(dispatcher('shop/site', [])));
  await untilDispatcher(table, 'shop/site', 'False', /metadata.name: the name is taken by the Kubernetes Service/);
  t.is(stored().status.address, undefined);
  t.is(table.owner(LOCAL, '/', 'local'), undefined);
  t.deepEqual(table.api.get(objectKey(holder)).spec, holder.spec);

  table.remove(holder);
  await eventually('an address', () => stored().status.address);
  t.is(stored().status.address.url, `http://${LOCAL}`);
  t.is(table.owner(LOCAL, '/', 'local'), SITE);

  const own = table.api.get(objectKey(holder));
  table.apply({ ...own, spec: { ...own.spec, externalName: 'example.com' } });
  await untilDispatcher(table, 'shop/site', 'False', /no longer leads to the gateway; delete that Service/);
});

test('the Service of a Dispatcher, which no later release can change, keeps its form', async (t) => {
  const table = leading(t, dispatcher('shop/site', [ROOT]));
  t.like(await eventually('its Service', () => table.api.get('Service shop/site')), {
    metadata: { labels: { 'portico.knative.dev/dispatcher': 'site' } },
    spec: { type: 'ExternalName', externalName: 'portico-internal.portico-system.svc.cluster.local' },
  });
});

test('a Dispatcher takes no path from the Route that has its name, even if it is older', (t) => {
  const table = withRules({ path: '/api', service: 'cart' }).apply(route('shop/site', 'cart-1'));
  t.is(table.owner(LOCAL, '/api', 'local'), 'shop/site');
  t.deepEqual([table.reasons(SITE), table.reasons('shop/site')], [['RouteConflict'], []]);
});

test('a KIngress that delegates only a part of a domain gets only that part of the Dispatcher', async (t) => {
  const hop = (at) => path('site', { path: at, rewriteHost: LOCAL });
  const partial = kingress('shop/part', rule('part.test', [hop('/api/v1'), hop('/apiary')]));
  const table = leading(t, SHOP, partial, dispatcher('shop/site', [{ ...ROOT, path: '/api', stripPrefix: true }]));
  await eventually('the rule', () => table.rule('part.test', '/api/v1/x')?.mount);
  t.is(table.rule('part.test', '/api/v2'), undefined);
  t.is(table.rule('part.test', '/apiary').action.splits[0].backend, undefined);
});

const sourced = (...objects) => ({
  manifests: objects.flat(2).map((manifest) => ({ manifest, source: 'site.yaml:1' })),
  errors: [],
});

test('render serves a DomainMapping to a Dispatcher, and names what an API server would refuse', (t) => {
  const render = (rules) =>
    renderOffline(sourced(SHOP, dispatcher('shop/site', rules), dispatcherMapping('shop/shop.test', 'site')));
  const good = render([ROOT]);
  t.deepEqual(good.problems, []);
  t.true(
    good.inspection.routes().some(({ url, dispatcher: made }) => url === 'http://shop.test/' && made.owner === SITE),
  );
  t.regex(render([{ ...ROOT, namespace: 'bank' }]).problems[0], /has the unknown field spec.rules\[0\].namespace/);
  t.regex(render([{ ...ROOT, stripPrefix: '/api' }]).problems[0], /spec.rules\[0\].stripPrefix: must be true or false/);
  t.regex(render([{ service: 'cart' }]).problems[0], /spec.rules\[0\].path: is missing, and must be a prefix/);
  t.regex(render([{ ...ROOT, headers: { tier: ['gold'] } }]).problems[0], /headers.tier: must be \{exact: VALUE\}/);
  t.regex(render([{ ...ROOT, tag: 'beta' }]).problems[0], /^site.yaml:1: Dispatcher "shop\/site": spec.rules\[0\].tag/);
});

test("render checks a team's Dispatcher against its Knative Services, without their KIngresses", (t) => {
  const knative = (name, spec) => ({
    apiVersion: 'serving.knative.dev/v1',
    kind: 'Service',
    metadata: { namespace: 'shop', name },
    spec,
  });
  const cart = knative('cart', { traffic: [{ percent: 100 }, { tag: 'canary' }] });
  const faults = (rules, objects, options) =>
    renderOffline(sourced(dispatcher('shop/site', rules), objects), options).problems.join('\n');
  const beta = { path: '/beta', service: 'cart', tag: 'canary' };

  t.is(faults([ROOT, beta], [cart]), '');
  t.regex(faults([ROOT], [cart, knative('site')]), /the name is taken by the Knative Service/);
  t.regex(
    faults(
      [
        { ...ROOT, service: 'crat' },
        { ...beta, tag: 'beta' },
      ],
      [cart],
    ),
    /\[0\].*"shop\/crat".*\n.*no tag "beta"/,
  );
  t.is(faults([ROOT, beta], [], { assumeServices: true }), '');
  t.regex(faults([{ ...ROOT, service: 'cart-1' }], SHOP, { assumeServices: true }), /is a Kubernetes Service/);
  for (const given of [[cart], SHOP]) {
    t.regex(faults([{ ...beta, tag: 'beta' }], given, { assumeServices: true }), /has no tag "beta"/);
  }
});

test('explain, routes, status and doctor name the Dispatcher behind a domain', async (t) => {
  const rules = [
    { ...ROOT, path: '/api', stripPrefix: true },
    { path: '/gone', service: 'gone' },
    { ...ROOT, path: '/vip', headers: { tier: 'gold' } },
    { ...ROOT, path: 'typo' },
  ];
  const table = leading(t, SHOP, dispatcher('shop/site', rules), dispatcherMapping('shop/shop.test', 'site'));
  await untilDispatcher(table, 'shop/site', 'False');
  const inspection = new Inspection(await table.reconciler.view());
  const steps = (url, listener) =>
    stepsOf(explain(inspection, { url, headers: [], listener }))
      .map((step) => step.join(': '))
      .join('\n');

  t.regex(
    steps('http://shop.test/api/x'),
    /^Dispatcher: shop\/site, spec.rules\[0\].*\nApplication sees: \/x with Host shop.test/m,
  );
  t.notRegex(steps('http://shop.test/api/x'), /shop\/gone/);
  t.regex(steps('http://shop.test/gone'), /^Why: Dispatcher "shop\/site" is not Ready: spec.rules\[1\].service/m);
  t.regex(
    steps(`http://${LOCAL}/api`, 'external'),
    /cluster-locally only; call it from a pod, or give it a DomainMapping/,
  );

  t.regex(steps('http://shop.test/vip'), /has a rule for shop.test\/vip that needs the header "tier: gold"/);
  t.regex(steps('http://shop.test/typo'), /^Why: Dispatcher "shop\/site" is not Ready: spec.rules\[3\].path/m);
  t.regex(
    routesText({ routes: inspection.routes() }),
    /^http:\/\/shop.test\/gone +external +shop\/shop.test via shop\/dispatcher:site +failed /m,
  );

  const report = statusReport(inspection, 'replica');
  const fleet = mergeStatuses({ answers: [{ replica: 'replica', report }], failures: [] });
  t.regex(statusText(fleet), /^DISPATCHER NOT READY .*\nshop\/site +InvalidSpec /m);
  const [finding] = checkDispatchers(fleet);
  t.like(finding, { check: 'Dispatchers', level: 'error' });
  t.regex(finding.message, /^shop\/site: spec.rules\[3\].path/);
});
