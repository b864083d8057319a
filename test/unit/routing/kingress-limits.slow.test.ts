import test from 'ava';
import { describeProblem } from '../../../src/api/problem.ts';
import { lengthOf } from '../../../src/envoy/wire.ts';
import { kingress, path, route, rule, service, settings } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const hosts = (count) => times(count, (index) => `h${index}.test`);
const paths = (count, options = {}) => times(count, (index) => path('app', { path: `/p${index}/`, ...options }));
const headers = (count, bytes) => Object.fromEntries(times(count, (index) => [`h${index}`, 'v'.repeat(bytes)]));
const splits = (count) => ({
  splits: times(count, (index) => ({ serviceName: 'app', servicePort: 80, percent: index < 100 ? 1 : 0 })),
});

const tableOf = (...objects) => routingTable(service('shop/app', { address: '192.0.2.1', port: 80 }), ...objects);
const big = (rules) => kingress('shop/big', rules);

/** For each limit, the rules of a KIngress of some size, and the greatest size that is within it. */
const LIMITS = {
  '2000 hosts': [(size) => rule(hosts(size), path('app')), 2000],
  '2000 paths': [(size) => rule('h.test', paths(size)), 2000],
  '10000 host and path pairs': [(size) => rule(hosts(size), paths(100)), 100],
  '10000 splits': [(size) => rule(hosts(size), splits(100)), 100],
  '1048576 header bytes': [(size) => rule(hosts(size), path('app', { appendHeaders: headers(1, 4094) })), 256],
  '1000 splits in one path': [(size) => rule('h.test', splits(size)), 1000],
  '64 headers': [(size) => rule('h.test', path('app', { appendHeaders: headers(size, 1) })), 64],
  '8000 bytes in one header': [(size) => rule('h.test', path('app', { appendHeaders: headers(1, size - 2) })), 8000],
  '1024 bytes': [(size) => rule('h.test', path('app', { path: '/'.padEnd(size, 'p') })), 1024],
};

for (const [limit, [rules, most]] of Object.entries(LIMITS)) {
  test(`the limit of ${limit} is exact, and its refusal names it`, (t) => {
    t.deepEqual(tableOf(big(rules(most))).reasons('shop/big'), []);
    const { problems } = tableOf(big(rules(most + 1))).verdict('shop/big');
    t.like(problems, [{ reason: 'LimitExceeded' }]);
    t.regex(describeProblem(problems[0]), new RegExp(`^spec\\.rules.*more than the limit of ${limit}`));
  });
}

test('a mounted Route with 300 tags and long names is within the limits', (t) => {
  const revision = 'r'.repeat(63);
  const tags = Object.fromEntries(times(300, (index) => [`${'t'.repeat(40)}${index}`, revision]));
  const space = 'n'.repeat(63);
  const table = routingTable(
    settings({ 'shared-hosts': 'apps.example.com' }),
    service(`${space}/${revision}`, { address: '192.0.2.1', port: 80 }),
    route(`${space}/cart`, revision, { tags }),
  );
  t.deepEqual(table.reasons(`${space}/cart`), []);
  t.is(table.verdict(`${space}/cart`).mounts.length, 301);
});

test('a generation past a limit leaves the earlier one in service, less the hosts that it drops', (t) => {
  const table = tableOf(big(rule(['h0.test', 'dropped.test'], path('app'))));
  table.apply(big(rule(hosts(2001), path('app'))));
  t.deepEqual(
    ['h0.test', 'h1.test', 'dropped.test'].map((host) => table.owner(host)),
    ['shop/big', undefined, undefined],
  );
});

test('one heavy rule cannot be multiplied by giving each of its hosts a rule of its own', (t) => {
  const heavy = rule(hosts(1000), path('app', { path: '/heavy', appendHeaders: headers(60, 7000) }));
  const table = tableOf(big([heavy, ...hosts(1000).map((host) => rule(host, path('app')))]));
  t.deepEqual(table.reasons('shop/big'), ['LimitExceeded']);
});

test('below the limits, what a gateway is sent grows in proportion', (t) => {
  const bytes = (rules) => lengthOf(tableOf(big(rules)).resources.get('routes', 'routes').pieces);
  const ownRules = (size) => hosts(size).map((host) => rule(host, path('app')));
  for (const rules of [LIMITS['2000 hosts'][0], LIMITS['2000 paths'][0], ownRules]) {
    t.true(bytes(rules(1000)) < 4.4 * bytes(rules(250)));
  }
});
