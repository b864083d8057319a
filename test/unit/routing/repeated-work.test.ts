// A tenant's object may be large in two ways at once. Planning must not do the work for one of them once for each part
// of the other. These tests count how often the input is read.
import test from 'ava';
import { withoutHidden } from '../../../src/model/precedence.ts';
import { History } from '../../../src/sources/kingress/history.ts';
import { times } from '../../harness/largest-tenants.ts';
import { domainMapping, route, service, servingObject, settings } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

const tags = Object.fromEntries(times(100, (index) => [`t${index}`, 'app']));
const labels = Object.fromEntries(times(5000, (index) => [`label-${index}`.padEnd(60, 'k'), 'v'.repeat(60)]));
const app = service('shop/app', { address: '192.0.2.1', port: 80 });

/** Returns a function that tells how often this field has been read since. */
function countReads(object, field) {
  const value = object[field];
  let reads = 0;
  const get = () => {
    reads++;
    return value;
  };
  Object.defineProperty(object, field, { get, enumerable: true });
  return () => reads;
}

test("a Dispatcher's rules for one path, with each tag of their target, are not compared in pairs", (t) => {
  const ruleWith = (headers) => ({ match: { visibility: 'ClusterLocal', pathType: 'prefix', path: '/', headers } });
  const rules = times(64 * 30, (index) =>
    ruleWith(Object.entries({ a: 'same', tag: `t${index % 30}`, tier: `${Math.floor(index / 30)}` })),
  );
  const reads = countReads(rules[0].match, 'headers');
  const narrower = ruleWith(Object.entries({ a: 'same', more: '1', tag: 't7', tier: '9' }));
  const wider = ruleWith(Object.entries({ tag: 't7', tier: '9' }));
  const kept = withoutHidden([...rules, narrower, wider]);
  t.true(reads() < 10, `${reads()} reads`);
  t.deepEqual([kept.length, kept.includes(narrower), kept.includes(wider)], [rules.length + 1, false, true]);
});

test("a Service's labels are not copied for each of its tags", (t) => {
  const table = routingTable(
    settings({ 'extauthz-exempt-service-selector': 'public=true' }),
    app,
    servingObject('Service', 'shop/cart', { labels: { public: 'true', team: 'web' } }),
  );
  const reads = countReads(table.reconciler.inputs.servingObjects.peek('Service shop/cart').labels, 'team');
  table.apply(route('shop/cart', 'app', { tags, labels: { public: 'true' } }));
  t.true(table.rule('cart.shop.example.com').service.skipAuthorization);
  t.true(reads() < 10, `${reads()} reads`);
});

test("a DomainMapping's labels are copied to its target's rules only until they are over the limit", (t) => {
  const cart = route('shop/cart', 'app', { tags, labels: { team: 'web' } });
  const [mapping, placeholder] = domainMapping('shop/a.test', 'cart', { labels });
  const table = routingTable(settings({ 'extauthz-host': 'auth.test:9000' }), app, cart, placeholder);
  const reads = countReads(table.rule('cart.shop.example.com').service.labels, 'team');
  table.apply(mapping);
  t.deepEqual(table.reasons('shop/a.test'), ['LimitExceeded']);
  t.true(reads() < 50, `${reads()} reads`);
});

test('the tls entries of an earlier generation are not searched for each host', (t) => {
  const tls = times(100, (index) => ({ hosts: [`h${index}.test`], secretName: `old-${index}` }));
  const reads = countReads(tls[0], 'hosts');
  const context = { kingress: { namespace: 'shop' }, inputs: routingTable().reconciler.inputs };
  const history = new History([{ hash: '', spec: { tls, rules: [] } }], context);
  t.deepEqual(
    times(100, (index) => history.standInSecrets([`h${index}.test`, '*.test'], 'new')),
    times(100, (index) => [`old-${index}`]),
  );
  t.true(reads() < 10, `${reads()} reads`);
});

test("a new generation does not list its Service's pods for each of its hosts", (t) => {
  const table = routingTable(app, route('shop/cart', 'app'));
  const reads = countReads(table.reconciler.inputs.endpoints.slices.peek('shop/app').endpoints[0], 'address');
  table.apply(route('shop/cart', 'app', { tags }));
  t.true(reads() < 10, `${reads()} reads`);
});
