import test from 'ava';
import { Collection } from '../../../src/model/collection.ts';
import { lookup } from '../../../src/table/lookup.ts';
import { noChanges, Table } from '../../../src/table/table.ts';
import { domainMapping, externalName, kingress, path, route, rule, service, settings } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

const CHALLENGE = '/.well-known/acme-challenge/token';
const NOWHERE = { address: '192.0.2.1', port: 80 };

/** The Route `shop/cart`, and then the Route `other/app` of a tenant who wants what is shop's. */
const twoTenants = (data = { 'shared-hosts': 'apps.example.com' }) =>
  routingTable(
    settings(data),
    service('shop/cart-1', NOWHERE),
    service('other/app-1', NOWHERE),
    route('shop/cart', 'cart-1'),
    route('other/app', 'app-1'),
  );

/** Serving adds such a path to a tenant's KIngress while its certificate is being issued. */
function withChallenge([mapping, placeholder]) {
  const [{ http }] = mapping.spec.rules;
  http.paths.unshift(path('app-1', { path: CHALLENGE }));
  return [mapping, placeholder];
}

for (const host of ['cart.shop.example.com', 'Cart.Shop.Example.com.']) {
  test(`a DomainMapping for ${host} takes neither that Route's host nor a challenge path on it`, (t) => {
    const table = twoTenants().apply(withChallenge(domainMapping(`other/${host}`, 'app')));
    t.is(table.owner('cart.shop.example.com'), 'shop/cart');
    t.is(table.owner('cart.shop.example.com', CHALLENGE), 'shop/cart');
    t.deepEqual(table.reasons(`other/${host}`), ['RouteConflict']);
    t.deepEqual(table.reasons('shop/cart'), []);
  });
}

for (const host of ['cart.shop', 'cart.shop.svc', 'cart.shop.svc.cluster.local']) {
  test(`a DomainMapping does not take the cluster-local name ${host}, even if it is older`, (t) => {
    const table = routingTable(service('other/app-1', NOWHERE), route('other/app', 'app-1'))
      .apply(withChallenge(domainMapping(`other/${host}`, 'app')))
      .apply(service('shop/cart-1', NOWHERE), route('shop/cart', 'cart-1'));
    t.is(table.owner(host, '/', 'local'), 'shop/cart');
    t.is(table.owner(host, CHALLENGE, 'local'), 'shop/cart');
    t.deepEqual(table.reasons('shop/cart'), []);
  });
}

test('a DomainMapping takes no part of a shared host', (t) => {
  const table = twoTenants().apply(withChallenge(domainMapping('other/apps.example.com', 'app')));
  t.deepEqual(table.reasons('other/apps.example.com'), ['RouteConflict']);
  t.is(table.owner('apps.example.com', '/'), undefined);
  t.is(table.owner('apps.example.com', CHALLENGE), undefined);
});

test("the root namespace of a shared host does not get another's mount", (t) => {
  const table = twoTenants({ 'shared-hosts': '[{host: apps.example.com, root-namespace: other}]' });
  table.apply(domainMapping('other/apps.example.com', 'app'));
  t.is(table.owner('apps.example.com', '/'), 'other/apps.example.com');
  t.is(table.owner('apps.example.com', '/shop/cart/x'), 'shop/cart');
});

test("a tag whose host comes out as another namespace's does not get it, with or without a header", (t) => {
  const tagged = route('other/app', 'app-1', { tags: { x: 'app-1' } });
  for (const each of tagged.spec.rules) if (each.visibility === 'ExternalIP') each.hosts = ['cart.shop.example.com'];
  const table = twoTenants().apply(tagged);
  t.false(table.verdict('other/app').served.some(({ host }) => host === 'cart.shop.example.com'));
  t.deepEqual(table.reasons('shop/cart'), []);
});

test("neither a Route nor its tag gets another's mount under a template without the namespace", (t) => {
  const table = twoTenants({ 'shared-hosts': '[{host: apps.example.com, path-template: "/{{.Name}}"}]' });
  table.apply(route('shop/new-app', 'cart-1'));
  table.apply(route('other/cart', 'app-1'), route('other/app', 'app-1', { tags: { new: 'app-1' } }));
  t.is(table.owner('apps.example.com', '/cart/'), 'shop/cart');
  t.is(table.owner('apps.example.com', '/new-app/'), 'shop/new-app');
  for (const id of ['other/cart', 'other/app']) t.deepEqual(table.reasons(id), ['RouteConflict']);
});

for (const value of ['.well-known', '..', 'shop/cart', '%2e%2e']) {
  test(`the annotation value ${value} makes no mount`, (t) => {
    const template = `'/{{index .Annotations "at"}}'`;
    const table = twoTenants({ 'shared-hosts': `[{host: apps.example.com, path-template: ${template}}]` });
    table.apply(route('other/app', 'app-1', { annotations: { at: value } }));
    t.deepEqual(table.verdict('other/app').mounts, []);
    t.is(table.owner('apps.example.com', CHALLENGE), undefined);
  });
}

test("an ExternalName for our own gateway does not lead to another namespace's Service", (t) => {
  const hop = path('hop', { rewriteHost: 'cart.shop.svc.cluster.local' });
  const table = twoTenants({ 'allow-external-names': 'true' }).apply(
    externalName('other/hop', 'portico-internal.portico-system.svc.cluster.local'),
    kingress('other/hop', rule('hop.test', hop)),
  );
  t.deepEqual(table.reasons('other/hop'), ['BackendNotFound']);
  t.notRegex(JSON.stringify(table.verdict('other/hop').served), /shop\/cart-1/);
});

function externalClusters(name) {
  const table = routingTable(
    settings({ 'allow-external-names': 'true' }),
    externalName('shop/out', name),
    kingress('shop/out', rule('out.test', path('out'))),
  );
  const clusters = table.resources.names('clusters').filter((cluster) => cluster.startsWith('dns.'));
  return { reasons: table.reasons('shop/out'), clusters: clusters.length };
}

test('an ExternalName that spells a loopback or link-local address is refused, and makes no cluster', (t) => {
  const names = `localhost LOCALHOST. app.localhost ip6-localhost 127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0 0.0.0.0
    169.254.1.1 0xa9fe0101 ::1 [::1] fe80::1 127.0.0.1.nip.io app-169-254-1-1.nip.io 7f000001.nip.io 0--1.sslip.io
    fe80--1.sslip.io 0--ffff-7f00-1.sslip.io`;
  for (const name of names.split(/\s+/)) {
    t.deepEqual(externalClusters(name), { reasons: ['BackendNotAllowed'], clusters: 0 }, name);
  }
});

test('an ExternalName that only resembles such an address is allowed', (t) => {
  for (const name of ['example.com', 'localhost.example.com', 'app-7f3c91ab.example.com', '192.0.2.127', 'v127.test']) {
    t.deepEqual(externalClusters(name), { reasons: [], clusters: 1 }, name);
  }
});

const BY_LABELS = `'/{{index .Labels "a"}}/{{index .Labels "b"}}/{{index .Labels "c"}}'`;
const CALLBACK = '/auth/oidc/callback/';
const squatter = route('other/app', 'app-1', { labels: { a: 'auth', b: 'oidc', c: 'callback' } });
const login = (at) => kingress('shop/login', rule('apps.example.com', path('cart-1', { path: at })));

for (const at of [CALLBACK, '/auth/oidc/callback', `${CALLBACK}done`, '/auth/', '/auth']) {
  test(`a mount made of labels takes no request from the operator's ${at}, until that goes`, (t) => {
    const table = twoTenants({ 'shared-hosts': `[{host: apps.example.com, path-template: ${BY_LABELS}}]` });
    table.apply(login(at)).apply(squatter);
    t.is(table.owner('apps.example.com', `${CALLBACK}done`), 'shop/login');
    t.deepEqual([table.reasons('shop/login'), table.reasons('other/app')], [[], ['RouteConflict']]);
    table.remove(login(at));
    t.is(table.owner('apps.example.com', CALLBACK), 'other/app');
  });
}

test("a mount made of labels is not kept out by the host's root, or by a path that only begins alike", (t) => {
  const table = twoTenants({ 'shared-hosts': `[{host: apps.example.com, path-template: ${BY_LABELS}}]` });
  table.apply(kingress('shop/login', rule('apps.example.com', [path('cart-1', { path: '/au' }), path('cart-1')])));
  t.is(table.apply(squatter).owner('apps.example.com', CALLBACK), 'other/app');
});

test("a mount under its own namespace evicts another namespace's older rule", (t) => {
  const table = twoTenants().apply(login('/other/new/x')).apply(route('other/new', 'app-1'));
  t.is(table.owner('apps.example.com', '/other/new/x'), 'other/new');
  t.deepEqual(table.reasons('shop/login'), ['RouteConflict']);
});

test('the table keeps a tenant of any source off shared hosts and cluster-local names', (t) => {
  const { reconciler, rule: ruleAt } = routingTable(
    settings({ 'shared-hosts': 'apps.test' }),
    kingress('shop/model', rule('model.test', path('absent'))),
  );
  const hosts = ['apps.test', 'vault.bank.svc.cluster.local', 'own.test'];
  const owner = { kind: 'Alias', id: 'shop/alias:a', namespace: 'shop', name: 'a', createdAt: '', trust: 'tenant' };
  const rules = [{ ...ruleAt('model.test'), owner: owner.id }];
  const careless = {
    owners: new Collection(),
    plan: () => ({ claims: hosts.map((host) => ({ owner, host, rules })), problems: [] }),
  };
  const table = new Table(reconciler.inputs, [careless]);
  careless.owners.set(owner.id, owner);
  Array.from(table.update(noChanges()));
  t.deepEqual(
    hosts.map(
      (host) => lookup(table, { listener: 'external', scheme: 'http', host, target: '/', headers: {} }).outcome,
    ),
    ['no route', 'no route', 'forward'],
  );
  t.deepEqual(
    table.entry(owner.id).plan.problems.map(({ detail }) => detail),
    ['"apps.test" is a shared host', '"vault.bank.svc.cluster.local" is a cluster-local name'],
  );
});
