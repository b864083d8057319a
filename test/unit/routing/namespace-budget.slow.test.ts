// The limits on what tenants build.
import test from 'ava';
import { describeProblem } from '../../../src/api/problem.ts';
import { assumedProviders } from '../../../src/cli/dev/offline.ts';
import { lengthOf } from '../../../src/envoy/wire.ts';
import { parseServicePolicy } from '../../../src/settings/policy.ts';
import { builtSize } from '../../../src/table/budgets.ts';
import { evenSplit, fanOut, largestPolicy, SHAPES, tenant, times } from '../../harness/largest-tenants.ts';
import { route, service, servicePolicy, settings, withPolicy } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

const BACKEND = { address: '192.0.2.1', port: 80 };
const SETTINGS = {
  'use-remote-address': 'true',
  'shared-hosts': 'apps.example.com',
  'identity-providers': '[{name: corp, issuer: "https://login.test", client-id: portico}]',
};
const LARGE = { labels: withPolicy('large') };

const tableOf = (...objects) =>
  routingTable(settings(SETTINGS), assumedProviders([settings(SETTINGS)]), tenant('shop', BACKEND), ...objects);
const bytesOf = ({ resources }) => lengthOf(resources.get('routes', 'routes').pieces);
const plansOf = ({ reconciler }) => [...reconciler.table.entries()].map(([id, { plan }]) => ({ id, ...plan }));
const isOverLimit = ({ reason }) => reason === 'LimitExceeded';
const refusedIn = (table) =>
  plansOf(table)
    .flatMap(({ id, problems }) => (problems.some(isOverLimit) ? id : []))
    .sort();
const aged = (manifest, age) => ({
  ...manifest,
  metadata: { ...manifest.metadata, creationTimestamp: `20${50 - age}-01-01T00:00:00Z` },
});

test('many objects that are each within the limits share a budget, which the oldest get', (t) => {
  const routes = times(30, (index) => aged(route(`shop/app${10 + index}`, 'main', LARGE), 30 - index));
  const table = tableOf(tenant('bank', BACKEND), routes, route('shop/small', 'plain'));
  const refused = refusedIn(table);
  t.true(refused.length > 0 && refused.length < 20);
  t.deepEqual(
    refused,
    routes.slice(-refused.length).map(({ metadata }) => `shop/${metadata.name}`),
  );
  t.regex(
    describeProblem(table.verdict('shop/app39').problems[0]),
    /^spec\.rules: .* the namespace "shop" would have more than the limit of 16777216 bytes/,
  );
  t.is(table.rule('apps.example.com', '/shop/app39/'), undefined);
  t.deepEqual([table.reasons('shop/small'), table.reasons('bank/first')], [[], []]);

  const backwards = tableOf(tenant('bank', BACKEND), route('shop/small', 'plain'));
  for (const each of routes.toReversed()) backwards.apply(each);
  t.deepEqual(refusedIn(backwards), refused);

  table.remove(routes[0]);
  t.deepEqual(refusedIn(table), refused.slice(1));
  table.apply(servicePolicy('shop/large', { compress: true }));
  t.deepEqual(refusedIn(table), []);
});

test('a generation that is over the budget leaves a small earlier one in service', (t) => {
  const table = tableOf(route('shop/app', 'rev0', { labels: withPolicy('shaped') }));
  table.apply(servicePolicy('shop/shaped', { responseHeaders: { set: { 'x-long': 'v'.repeat(4000) } } }));
  const tags = Object.fromEntries(times(450, (index) => [`t${index}`, 'rev1']));
  table.apply(route('shop/app', 'rev1', { labels: withPolicy('shaped'), httpOption: 'Redirected', tags }));
  t.deepEqual(refusedIn(table), ['shop/app']);
  t.like(table.rule('app.shop.example.com').action, {
    type: 'forward',
    splits: [{ backend: { target: { service: 'shop/rev0' } } }],
  });
});

test('what is counted is never less than what a gateway is sent', (t) => {
  const authorizer = { 'extauthz-host': 'auth.test:80', 'extauthz-protocol': 'grpc' };
  const http2 = times(10, (index) => service(`shop/rev${index}`, BACKEND, { name: 'http2' }));
  const small = (options) => [
    route('shop/app', evenSplit(10), { ...options, httpOption: 'Redirected', tags: { beta: 'rev1' } }),
    fanOut('shop/site', 'app', 2, { long: true, httpOption: 'Redirected' }),
  ];
  const forPods = servicePolicy('shop/pods', largestPolicy('pods'));
  const cases = [
    ...Object.entries(SHAPES).map(([name, shape]) => [name, shape('shop/app', {})]),
    ...['large', 'pods'].map((name) => [name, [forPods, small({ labels: withPolicy(name) })].flat(2)]),
    ['gRPC', [settings({ ...SETTINGS, ...authorizer }), http2, small(LARGE)].flat(2)],
  ];
  for (const [name, objects] of cases) {
    const table = tableOf().remove(route('shop/first', 'main')).apply(objects);
    const counted = plansOf(table).reduce((sum, { claims }) => sum + builtSize(claims), 0);
    t.true(counted > 16 * 1024, name);
    t.true(bytesOf(table) <= counted, `${name}: ${bytesOf(table)} bytes are counted as ${counted}`);
  }
});

test('at ten times a limit, the refusal names the field, and next to nothing is built', (t) => {
  for (const [name, shape] of Object.entries(SHAPES).filter(([each]) => each !== 'dispatcher of tags')) {
    const table = tableOf();
    const before = bytesOf(table);
    table.apply(shape('shop/app', {}, 10));
    const [problem] = plansOf(table).flatMap(({ problems }) => problems.filter(isOverLimit));
    t.regex(describeProblem(problem), /^spec\.rules\S*: .*limit of \d+/, name);
    t.true(bytesOf(table) - before < 32 * 1024, name);
  }
});

test("at ten times a policy's limit, the refusal names the field", (t) => {
  const [most, tenfold] = [1, 10].map((scale) => largestPolicy('shop', { scale }));
  const faultOf = (spec) => parseServicePolicy(servicePolicy('shop/large', spec)).fault;
  t.is(faultOf(most), undefined);
  const fields = `authentication.audiences authentication.allow authentication.publicPaths sourceRanges
    rateLimit.requests cors.allowOrigins cors.allowMethods cors.allowHeaders cors.exposeHeaders responseHeaders.set
    responseHeaders.remove`;
  for (const field of fields.split(/\s+/)) {
    const [outer, inner] = field.split('.');
    const value = inner ? { ...most[outer], [inner]: tenfold[outer][inner] } : tenfold[outer];
    t.is(faultOf({ ...most, [outer]: value })?.field, `spec.${field}`);
  }
});
