import { createServer } from 'node:http';
import test from 'ava';
import { serverNameVersion } from '../../../src/table/certificates/choice.ts';
import { serve, startBackend } from '../../harness/backend.ts';
import { knativeCertificate } from '../../harness/certificates.ts';
import { configMap, domainMapping, kingress, path, route, rule, service } from '../../harness/objects.ts';
import { AUTO, site, startTlsGateway } from '../../harness/tls-gateway.ts';
import { eventually } from '../../harness/wait.ts';

const APPS = 'apps.example.com';
const OURS = { 'portico.knative.dev/managed': 'true' };
const ISSUING = { status: 'False', reason: 'DoesNotExist', message: 'Issuing certificate as Secret does not exist' };
const ANY_NAME = { checkServerIdentity: () => undefined };

test.serial("a shared host serves the operator's Secret, redirects to it, and ignores a tenant's entry", async (t) => {
  const shared = (more) => ({ 'shared-hosts': JSON.stringify([{ host: APPS, 'root-namespace': 'bank', ...more }]) });
  const gateway = await startTlsGateway(t, { base: shared({ tls: { secret: 'apps' }, 'redirect-http': true }) });
  await gateway.apply(
    route('shop/cart', 'web'),
    route('bank/home', 'web'),
    domainMapping(`bank/${APPS}`, 'home', { tls: { [APPS]: 'mine' } }),
    await gateway.secret('bank/mine', APPS),
  );
  await gateway.until('shop/cart', 'Unknown', /no certificate yet: Secret "knative-serving\/apps" does not exist/);
  t.is(await gateway.presented(APPS), 'ECONNREFUSED');

  await gateway.apply(await gateway.secret('knative-serving/apps', APPS));
  await gateway.ready('shop/cart', `bank/${APPS}`);
  t.is(await gateway.presented(APPS), 'knative-serving/apps');
  t.like((await gateway.send(`https://${APPS}/shop/cart/x`, { ca: gateway.ca })).json, {
    backend: 'shop',
    url: '/x',
    headers: { 'x-forwarded-proto': 'https' },
  });
  t.like(await gateway.send(`http://${APPS}/shop/cart/x?q`), {
    status: 301,
    headers: { location: `https://${APPS}/shop/cart/x?q` },
  });
  t.is(await gateway.reach('http://cart.shop.example.com/'), 'shop');

  await gateway.configure(shared({ 'redirect-http': false }));
  await gateway.apply(route('shop/cart', 'web', { httpOption: 'Redirected' }));
  t.is(await gateway.reach(`http://${APPS}/shop/cart/`), 'shop');
  t.is(await gateway.presented(APPS), 'bank/mine', 'the operator has given none');
  await gateway.apply(await gateway.secret('knative-serving/fallback', '*.example.com'));
  await gateway.configure({ ...shared({}), 'certs-secret-name': 'fallback' });
  t.is(await gateway.presented(APPS), 'knative-serving/fallback');
  await gateway.apply(await gateway.issued('knative-serving/wide', '*.example.com'));
  t.is(await gateway.presented(APPS), 'knative-serving/wide');
});

test.serial('our challenges come before redirects, other rules and authorization, and then go', async (t) => {
  const denier = await serve(
    t,
    createServer((_, response) => response.writeHead(403).end()),
  );
  const gateway = await startTlsGateway(t, {
    objects: [service('knative-serving/solver', await startBackend(t, 'solver'), { port: 8089 })],
    base: {
      'shared-hosts': JSON.stringify([{ host: APPS, tls: { issue: true }, 'redirect-http': true }]),
      'extauthz-host': `${denier.address}:${denier.port}`,
      'extauthz-protocol': 'http',
    },
  });
  const token = '/.well-known/acme-challenge/tok3n';
  const url = `http://${APPS}${token}`;
  const id = 'knative-serving/portico-apps-example-com-b7267c32';
  const challenges = [url, `http://${APPS}/shop/`].map((each) => ({
    url: each,
    serviceName: 'solver',
    servicePort: 8089,
  }));
  await gateway.apply(
    route('shop/cart', 'web'),
    site('bank/root', APPS),
    site('bank/squatter', APPS, '', { prefix: token }),
  );
  t.is(await gateway.reach(url), 'bank');

  await gateway.apply(knativeCertificate(id, APPS, { labels: OURS, ready: ISSUING, challenges }));
  t.is(await gateway.reach(url), 'solver');
  t.is(await gateway.reach(`http://${APPS}/shop/`), 301, 'only a challenge path is routed');
  await gateway.until('shop/cart', 'Unknown', /is not issued: Issuing certificate/);

  await gateway.remove(site('bank/squatter', APPS));
  await gateway.apply(await gateway.issued(id, APPS, { labels: OURS }));
  await gateway.ready('shop/cart');
  t.is(await gateway.reach(url), 301);
  t.is(await gateway.reach(`https://${APPS}/shop/cart/`, { ca: gateway.ca }), 403);

  await gateway.apply(knativeCertificate('bank/forged', APPS, { labels: OURS, challenges }));
  t.is(await gateway.reach(url), 301, "a tenant's Certificate routes nothing");
});

test.serial('a name gets its own entry, else a wildcard of one label, else the default', async (t) => {
  const gateway = await startTlsGateway(t, { base: { 'certs-secret-name': 'all', 'certs-secret-namespace': 'ops' } });
  t.regex((await gateway.event('InvalidCertificate')).message, /certs-secret-name: Secret "ops\/all" does not exist/);
  const deep = 'a.b.c.d.e.f.g.h.example.com';
  const hosts = ['own.example.com', 'wild.example.com', 'cart.shop.example.com', deep, `x.${deep}`];
  const sites = hosts.map((host, index) => site(`shop/s${index}`, host, index === 0 && 'own'));
  await gateway.apply(
    await gateway.secret('ops/all', ['*.shop.example.com', '127.0.0.1']),
    await gateway.secret('shop/own', hosts[0]),
    await gateway.issued('knative-serving/wide', '*.example.com'),
    await gateway.issued('knative-serving/deep', deep.replace('a', '*')),
    await gateway.issued('knative-serving/deeper', `*.${deep}`),
    sites,
  );
  await gateway.ready(...sites.map(({ metadata }) => `shop/${metadata.name}`));
  t.deepEqual(await Promise.all(hosts.map((host) => gateway.presented(host))), [
    'shop/own',
    'knative-serving/wide',
    'ops/all',
    'knative-serving/deep',
    'knative-serving/deeper',
  ]);
  t.is(await gateway.presented('OWN.Example.com'), 'shop/own');
  t.is(await gateway.presented('WILD.Example.com'), 'knative-serving/wide');
  t.is(await gateway.presented('unknown.test', ANY_NAME), 'ops/all');
  const withoutSni = { ca: gateway.ca, servername: '' };
  t.is(await gateway.presented('own.example.com', withoutSni), 'ops/all');
  t.is(await gateway.reach('https://own.example.com/', withoutSni), 'shop');
});

test.serial('a refused wildcard holds up only the hosts that would be served with it', async (t) => {
  const gateway = await startTlsGateway(t);
  const wide = await gateway.issued('knative-serving/wide', '*.example.com');
  await gateway.apply(wide, site('shop/wild', 'wild.example.com'));
  await gateway.ready('shop/wild');
  const { inputs, table } = gateway.reconciler;
  const version = serverNameVersion(table.certificatesOf('wild.example.com').ExternalIP.secret, inputs);
  const record = { 'server-name *.example.com': { version, message: 'no', count: 1, at: Date.now() } };
  await gateway.apply(
    configMap('portico-rejections', { 'rejections.json': JSON.stringify(record) }),
    await gateway.secret('shop/own', 'own.example.com'),
    site('shop/own', 'own.example.com', 'own'),
    site('shop/new', 'new.example.com'),
  );
  await gateway.until('shop/new', 'Unknown', /a gateway refused Secret/);
  await gateway.ready('shop/own');
  t.is(await gateway.presented('own.example.com'), 'shop/own');
});

test.serial("a tenant's Certificate or Secret never serves a host of another namespace", async (t) => {
  const gateway = await startTlsGateway(t, { base: { 'shared-hosts': APPS } });
  await gateway.apply(
    await gateway.issued('shop/grab', '*.example.com', { labels: OURS }),
    site('shop/own', 'shop.example.com'),
    site('bank/own', 'bank.example.com'),
    site('shop/half', 'both.example.com', '', { prefix: '/shop' }),
    site('bank/half', 'both.example.com', '', { prefix: '/bank' }),
    route('shop/cart', 'web'),
    site('shop/listing', 'other.test', '', { tls: { 'bank.example.com': 'grab', '*.example.com': 'grab' } }),
  );
  t.is(await gateway.presented('shop.example.com'), 'shop/grab');
  for (const host of ['bank.example.com', 'both.example.com', APPS])
    t.is(await gateway.presented(host), 'ECONNRESET', host);

  const borrower = site('bank/own', 'bank.example.com', 'grab');
  borrower.spec.tls[0].secretNamespace = 'shop';
  await gateway.apply(borrower);
  await gateway.until('bank/own', 'False', /spec.tls\[0\].secretNamespace: "shop" is not this KIngress's namespace/);
  t.is(await gateway.presented('bank.example.com'), 'ECONNRESET');
});

test.serial('a wildcard that has expired, is for other names or is internal gives way', async (t) => {
  const gateway = await startTlsGateway(t);
  const host = 'cart.example.com';
  const internal = { 'networking.knative.dev/certificate-type': 'system-internal' };
  await gateway.apply(
    await gateway.issued('knative-serving/a-internal', '*.example.com', { labels: internal }),
    knativeCertificate('knative-serving/b-mislabelled', '*.example.com'),
    await gateway.secret('knative-serving/b-mislabelled', '*.example.org'),
    await gateway.issued('knative-serving/c-wide', '*.example.com', { days: 1, now: new Date('2020-01-01') }),
    site('shop/cart', host),
  );
  t.is(await gateway.presented(host), 'CERT_HAS_EXPIRED');
  await gateway.apply(await gateway.issued('knative-serving/exact', host));
  t.is(await gateway.presented(host), 'knative-serving/exact');
  await gateway.apply(await gateway.secret('knative-serving/c-wide', '*.example.com'));
  t.is(await gateway.presented(host), 'knative-serving/c-wide');
});

test.serial('a host that only redirects is not Ready until our certificate serves it', async (t) => {
  const gateway = await startTlsGateway(t, {
    base: AUTO,
    objects: [configMap('config-domain', { 'example.com': '' })],
  });
  const [id, wildcard] = ['knative-serving/shop', '*.shop.example.com'];
  await gateway.apply(
    knativeCertificate(id, wildcard, { labels: OURS, ready: ISSUING }),
    route('shop/cart', 'web', { httpOption: 'Redirected' }),
    route('shop/plain', 'web', { httpOption: 'Enabled' }),
  );
  await gateway.ready('shop/plain');
  await gateway.until(
    'shop/cart',
    'Unknown',
    /cart.shop.example.com redirects to HTTPS.*"knative-serving\/shop" is not issued/,
  );
  t.deepEqual(gateway.events, []);

  await gateway.apply(await gateway.issued(id, wildcard, { labels: OURS }));
  await gateway.ready('shop/cart');
  t.is(await gateway.reach('https://cart.shop.example.com/', { ca: gateway.ca }), 'shop');
});

test.serial('Redirected spares challenges and the cluster-local side, even while the Secret is missing', async (t) => {
  const gateway = await startTlsGateway(t);
  const token = '/.well-known/acme-challenge/tok3n';
  const rules = [
    rule('cart.test', [path('web', { path: token }), path('web')]),
    rule('cart.shop', path('web'), 'ClusterLocal'),
  ];
  await gateway.apply(kingress('shop/cart', rules, { httpOption: 'Redirected' }));
  await gateway.ready('shop/cart');
  await gateway.apply(kingress('shop/cart', rules, { httpOption: 'Redirected', tls: { 'cart.test': 'later' } }));
  await gateway.until('shop/cart', 'False', /Secret "shop\/later" does not exist/);

  t.is(await gateway.reach(`http://cart.test${token}`), 'shop');
  t.like(await gateway.send('http://cart.test/a?b'), { status: 301, headers: { location: 'https://cart.test/a?b' } });
  t.is(await gateway.reach('http://cart.test/', { headers: { 'x-forwarded-proto': 'https' } }), 301);
  t.is(await gateway.reach('http://cart.shop/', {}, gateway.local), 'shop');

  await gateway.apply(await gateway.secret('shop/later', 'cart.test'));
  await gateway.ready('shop/cart');
  t.is(await gateway.reach('https://cart.test/', { ca: gateway.ca }), 'shop');
});

test.serial("a Certificate that is not yet reissued for its new wildcard takes no other host's name", async (t) => {
  const gateway = await startTlsGateway(t, { base: { 'certs-secret-name': 'all' } });
  const widened = knativeCertificate('knative-serving/widened', 'a.example.com', { ready: ISSUING });
  widened.spec.dnsNames.push('*.example.com');
  await gateway.apply(
    await gateway.secret('knative-serving/all', '*.example.com'),
    await gateway.secret('knative-serving/widened', 'a.example.com'),
    widened,
    site('shop/a', 'a.example.com'),
    site('bank/b', 'b.example.com'),
  );
  t.is(await gateway.presented('a.example.com'), 'knative-serving/widened');
  t.is(await gateway.presented('b.example.com'), 'knative-serving/all');
});

test.serial('an expired Certificate gives way to a default certificate that is valid for the host', async (t) => {
  const gateway = await startTlsGateway(t, { base: { 'certs-secret-name': 'all', 'shared-hosts': APPS } });
  await gateway.apply(
    await gateway.secret('knative-serving/all', ['a.example.com', APPS]),
    await gateway.issued('knative-serving/wide', '*.example.com', { days: 1, now: new Date('2020-01-01') }),
    site('shop/a', 'a.example.com'),
    site('bank/b', 'b.example.com'),
  );
  t.deepEqual(await Promise.all(['a.example.com', APPS, 'b.example.com'].map((host) => gateway.presented(host))), [
    'knative-serving/all',
    'knative-serving/all',
    'CERT_HAS_EXPIRED',
  ]);
});

test.serial('the earlier default certificate covers its hosts until the one that is named next exists', async (t) => {
  const base = { ...AUTO, 'shared-hosts': JSON.stringify([{ host: APPS, 'root-namespace': 'bank' }]) };
  const gateway = await startTlsGateway(t, { base: { ...base, 'certs-secret-name': 'old' } });
  await gateway.apply(
    await gateway.secret('knative-serving/old', '*.example.com'),
    await gateway.secret('bank/mine', APPS),
    site('bank/root', APPS, 'mine'),
  );
  await eventually('the record', () => gateway.reconciler.inputs.lastServingSecrets.peek('certs-secret-name'));
  await gateway.configure({ 'certs-secret-name': 'new' });
  t.is(await gateway.presented(APPS), 'knative-serving/old');
  await gateway.apply(site('shop/cart', 'cart.example.com', '', { httpOption: 'Redirected' }));
  await gateway.ready('shop/cart');
});
