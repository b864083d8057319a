// What a policy means where its author has said nothing, and what the operator's require-policy closes.
import test from 'ava';
import { explain } from '../../../src/diagnostics/explain/explain.ts';
import { Inspection } from '../../../src/diagnostics/inspection.ts';
import { statusReport } from '../../../src/diagnostics/status.ts';
import { dispatcher, dispatcherMapping, dispatcherService, untilDispatcher } from '../../harness/dispatchers.ts';
import { eventually, scenarios } from '../../harness/gateway.ts';
import {
  domainMapping,
  kingress,
  namespace,
  path,
  route,
  rule,
  servicePolicy,
  servingObject,
  withPolicy,
} from '../../harness/objects.ts';
import { FROM_OFFICE, OFFICE_ONLY, untilPolicy } from '../../harness/policies.ts';
import { reservePorts } from '../../harness/ports.ts';

const scenario = scenarios(test, {
  backends: ['shop/cart-1', 'shop/solver', 'bank/vault-1'],
  base: { 'shared-hosts': 'apps.example.com' },
});

const CART = 'shop/cart-1';
const PUBLIC = ['http://cart.shop.example.com/', 'http://apps.example.com/shop/cart/', 'http://cart.test/'];
const LOCAL = 'http://cart.shop.svc.cluster.local/';
const ISTIO = 'istio.ingress.networking.knative.dev';

const cart = (options) => route('shop/cart', 'cart-1', { labels: withPolicy('own'), ...options });
const mapping = domainMapping('shop/cart.test', 'cart');
const distinct = async (answers) => [...new Set(await Promise.all(answers))];
const outsiders = (gateway, options) => distinct(PUBLIC.map((url) => gateway.reach(url, options)));
const pods = (gateway, urls = [LOCAL, ...PUBLIC], options = {}) =>
  distinct(urls.map((url) => gateway.reach(url, options, gateway.local)));
const noticesOf = ({ reconciler }) => statusReport(new Inspection(reconciler), '').notices;

scenario('pods are served while a policy that does not hold for them cannot be enforced', async (t, gateway) => {
  const [silentPort] = await reservePorts();
  const provider = { name: 'corp', issuer: `http://127.0.0.1:${silentPort}`, 'client-id': 'portico' };
  const providers = { 'identity-providers': JSON.stringify([provider]) };
  const authentication = { provider: 'corp', allow: [{ claim: 'groups', values: ['staff'] }] };
  await gateway.configure(providers);
  await gateway.apply(cart(), mapping, servicePolicy('shop/own', { authentication }));
  await gateway.until('shop/cart', 'False', /keys of the identity provider "corp" are not known yet/);
  t.deepEqual([await outsiders(gateway), await pods(gateway)], [[503], [CART]]);
  t.deepEqual(await outsiders(gateway, { headers: { 'x-portico-listener': 'local' } }), [503]);
  const explained = (url, listener) => explain(new Inspection(gateway.reconciler), { url, headers: [], listener });
  t.deepEqual(
    [explained(PUBLIC[0]).refusal, explained(PUBLIC[0], 'local').served, explained(LOCAL).served],
    [503, true, true],
  );

  await gateway.apply(servicePolicy('shop/own', { authentication, clusterLocal: true }));
  t.deepEqual([await outsiders(gateway), await pods(gateway)], [[503], [503]]);

  // The policies that do hold for pods still hold, and a Service that only pods call has no fault.
  await gateway.configure({ ...providers, 'enforced-policies': JSON.stringify([{ spec: { authentication } }]) });
  await gateway.apply(servicePolicy('shop/own', { ...OFFICE_ONLY, clusterLocal: true }));
  await gateway.apply(route('bank/vault', 'vault-1', { clusterLocal: true }));
  t.deepEqual([await outsiders(gateway, FROM_OFFICE), await pods(gateway)], [[503], [403]]);
  t.deepEqual(await pods(gateway, undefined, FROM_OFFICE), [CART]);
  await gateway.ready('bank/vault');
});

scenario('the policy of a cluster-local Service holds for pods, on every way in', async (t, gateway) => {
  const byHand = kingress('shop/by-hand', rule('by-hand.test', path('cart-1')));
  const urls = [LOCAL, 'http://cart.test/', 'http://by-hand.test/'];
  await gateway.apply(cart({ clusterLocal: true }), mapping, byHand, servicePolicy('shop/own', OFFICE_ONLY));
  t.deepEqual([await pods(gateway, urls), await pods(gateway, urls, FROM_OFFICE)], [[403], [CART]]);

  await gateway.apply(servicePolicy('shop/own', { ...OFFICE_ONLY, clusterLocal: false }));
  t.deepEqual(await pods(gateway, urls), [CART]);
  await gateway.apply(cart(), servicePolicy('shop/own', OFFICE_ONLY));
  t.deepEqual(await pods(gateway, urls), [CART], 'a public Service');

  await gateway.apply(cart({ clusterLocal: true, labels: {} }));
  await gateway.configure({ 'enforced-policies': JSON.stringify([{ spec: OFFICE_ONLY }]) });
  t.deepEqual([await pods(gateway, urls), await gateway.reach('http://cart.test/')], [[CART], 403]);
});

scenario('require-policy closes each public way into a Service that has no protection', async (t, gateway) => {
  const CHALLENGE = '/.well-known/acme-challenge/token';
  const site = [dispatcher('shop/site', [{ path: '/', service: 'cart' }]), dispatcherService('shop/site')];
  const solver = kingress('shop/solver', rule('new.test', path('solver', { path: CHALLENGE })));
  await gateway.apply(cart({ labels: {} }), mapping, site, dispatcherMapping('shop/site.test', 'site'), solver);
  await gateway.apply(route('bank/vault', 'vault-1'), namespace('bank'));
  const everyWay = async (options) => [
    ...new Set([...(await outsiders(gateway, options)), await gateway.reach('http://site.test/', options)]),
  ];
  t.deepEqual(await everyWay(), [CART]);

  await gateway.configure({ 'require-policy': 'tier=internal' });
  await gateway.until('shop/cart', 'False', /Namespace "shop" is not known/);
  t.deepEqual(await everyWay(), [503]);
  await gateway.apply(namespace('shop', { tier: 'internal' }));
  for (const id of ['shop/cart', 'shop/cart.test', 'shop/site.test']) {
    await gateway.until(id, 'False', /require-policy demands a policy .*"shop\/cart".* "public: true"/);
  }
  await untilDispatcher(gateway, 'shop/site', 'True');
  t.deepEqual([await everyWay(), await pods(gateway)], [[503], [CART]]);
  t.is(await gateway.reach(`http://new.test${CHALLENGE}`), 'shop/solver');
  t.is(await gateway.reach('http://vault.bank.example.com/'), 'bank/vault-1');

  const under = async (spec) => {
    await gateway.apply(cart(), servicePolicy('shop/own', spec));
    return everyWay();
  };
  t.deepEqual(await under({ compress: true, rateLimit: { requests: 99, per: '1s' } }), [503]);
  t.deepEqual(await under({ public: false }), [503]);
  t.deepEqual(await under({ public: true, ...OFFICE_ONLY }), [503]);
  t.deepEqual(await under(OFFICE_ONLY), [403]);
  t.deepEqual(await under({ public: true }), [CART]);
  await gateway.ready('shop/cart', 'shop/cart.test', 'shop/site.test');

  await gateway.configure({ 'require-policy': '{}', 'enforced-policies': JSON.stringify([{ spec: OFFICE_ONLY }]) });
  t.deepEqual(await everyWay(), [403], 'a team cannot lift an enforced policy');
  t.is(await gateway.reach('http://vault.bank.example.com/', FROM_OFFICE), 'bank/vault-1');

  // Neither a private host nor a cluster-local Service is public, but a DomainMapping can make them so.
  await gateway.configure({ 'require-policy': '{}', 'private-domains': 'bank.example.com' });
  await gateway.apply(cart({ labels: {}, clusterLocal: true }));
  await gateway.ready('shop/cart', 'bank/vault');
  t.is(await gateway.reach('http://vault.bank.example.com/', {}, gateway.private), 'bank/vault-1');
  t.deepEqual([await gateway.reach('http://cart.test/'), await pods(gateway, [LOCAL])], [503, [CART]]);
});

scenario("a Dispatcher's short name gives 404 to pods, and never another tenant's domain", async (t, gateway) => {
  const theirs = [route('bank/vault', 'vault-1'), ...domainMapping('bank/site.shop', 'vault')];
  await gateway.apply(cart({ labels: {} }), theirs);
  t.deepEqual(await pods(gateway, ['http://site.shop/other']), ['bank/vault-1']);

  await gateway.apply(dispatcher('shop/site', [{ path: '/api', service: 'cart' }]));
  await untilDispatcher(gateway, 'shop/site', 'True');
  await gateway.settled();
  t.deepEqual(await pods(gateway, ['http://site.shop/api', 'http://site.shop/other']), [CART, 404]);
  t.is(await gateway.reach('http://site.shop/api'), 'bank/vault-1');
  await gateway.ready('bank/site.shop');
});

scenario(
  'a KIngress of another class is named, for a policy and for what the operator enforces',
  async (t, gateway) => {
    const guards = {
      'enforced-policies': JSON.stringify([{ spec: { compress: true } }, { spec: OFFICE_ONLY }]),
      'require-policy': '{}',
      'private-domains': 'bank.example.com',
    };
    await gateway.configure(guards);
    await gateway.apply(cart({ ingressClass: ISTIO }), servicePolicy('shop/own', OFFICE_ONLY));
    await gateway.apply(route('bank/vault', 'vault-1', { ingressClass: ISTIO }));
    await gateway.apply(route('bank/inner', 'vault-1', { ingressClass: ISTIO, clusterLocal: true }));
    const { conditions } = await untilPolicy(gateway, 'shop/own', 'False', 0, /"shop\/cart" \(class istio/);
    t.is(conditions[0].reason, 'OtherIngressClass');
    const named = () =>
      noticesOf(gateway)
        .filter(({ reason }) => reason === 'OtherIngressClass')
        .map(({ detail }) => [detail.split(': ')[0], ...detail.match(/(?<=")\w+\/\w+(?=" \()/g)]);
    t.deepEqual(named(), [
      ['enforced-policies[1]', 'bank/vault', 'shop/cart'],
      ['private-domains', 'bank/vault'],
      ['require-policy', 'bank/vault', 'shop/cart'],
      ['ServicePolicy "shop/own"', 'shop/cart'],
    ]);
    await eventually('an Event', () =>
      gateway.events.find(({ message }) => message.startsWith('enforced-policies[1]: ')),
    );

    await gateway.apply(cart(), route('bank/vault', 'vault-1'));
    await untilPolicy(gateway, 'shop/own', 'True', 1);
    t.deepEqual(named(), []);
  },
);

scenario('losing a policy raises an Event, whose advice names the owner of the Service', async (t, gateway) => {
  const ownerReferences = [{ kind: 'InferenceService', name: 'iris', controller: true }];
  const managed = (labels) => servingObject('Service', 'shop/cart', { labels, ownerReferences });
  const byHand = (labels) => kingress('bank/by-hand', rule('by-hand.test', path('vault-1')), { labels });
  const bareRoute = (labels) => servingObject('Route', 'bank/bare', { labels });
  await gateway.configure({ 'require-policy': 'tier=internal' });
  await gateway.apply(managed({}), cart({ labels: {} }), servicePolicy('shop/own', OFFICE_ONLY));
  await gateway.apply(
    byHand(withPolicy('theirs')),
    bareRoute(withPolicy('theirs')),
    namespace('bank', { tier: 'internal' }),
  );

  // The label comes and goes within one pass.
  await gateway.apply(managed(withPolicy('own')), managed({}), byHand({}), bareRoute({}), namespace('bank'));
  await gateway.apply(bareRoute(withPolicy('theirs')));
  await gateway.remove(bareRoute({}));
  const events = gateway.events.filter(({ reason }) => reason === 'PolicyRemoved');
  t.deepEqual(
    events.map(({ type, subject }) => `${type} ${subject.kind} ${subject.name}`),
    ['Warning Service cart', 'Warning Ingress by-hand', 'Warning Route bare', 'Warning Namespace bank'],
  );
  const ADVICE = /InferenceService "iris", which replaces the labels of Service "shop\/cart"/;
  t.regex(events[0].message, ADVICE);
  t.regex(noticesOf(gateway).find(({ reason }) => reason === 'UnusedPolicy').fix, ADVICE);
});
