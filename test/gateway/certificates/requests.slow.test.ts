import test from 'ava';
import { describeProblem } from '../../../src/api/problem.ts';
import { MemoryApi, objectKey } from '../../../src/cli/dev/memory-api.ts';
import { offlineReconciler } from '../../../src/cli/dev/offline.ts';
import { certificateChanges, certificateFor } from '../../../src/controller/certificate-requests.ts';
import { notices } from '../../../src/reconciler/notices.ts';
import { wantedCertificates } from '../../../src/table/certificates/wanted.ts';
import { knativeCertificate, testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { configMap, domainMapping, namespace, route, settings } from '../../harness/objects.ts';
import { AUTO, site } from '../../harness/tls-gateway.ts';

const OURS = { 'portico.knative.dev/managed': 'true' };
const SHOP = '*.shop.example.com';
const CART = 'cart.shop.example.com';
const authority = await testAuthority();

const minutesAgo = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();
const ours = (dnsName, ready, name = 'wide') =>
  knativeCertificate(`knative-serving/${name}`, dnsName, { labels: OURS, ready });
const secret = async (name, dnsName, options) =>
  tlsSecret('knative-serving', name, await authority.issue([dnsName], options));

/** What a controller that starts on these objects asks for and reports. It never leads, so it probes nothing. */
function consider(objects, { portico = AUTO, network = {}, domains = ['example.com'], deleted = [] } = {}) {
  const api = new MemoryApi();
  const configuration = [
    settings(portico),
    configMap('config-network', network),
    configMap('config-domain', Object.fromEntries(domains.map((domain) => [domain, '']))),
  ];
  for (const manifest of [...configuration, namespace('shop'), ...objects.flat(2)]) api.apply(manifest);
  const reconciler = offlineReconciler(api);
  api.attach(reconciler);
  for (const name of deleted) api.delete(objectKey(configMap(name, {})));
  reconciler.flush();
  const changes = certificateChanges(reconciler);
  const { table, inputs } = reconciler;
  const wanted = [...wantedCertificates(() => table.hosts().values(), inputs)].sort();
  const reported = notices(reconciler).map((notice) => `${notice.reason}: ${describeProblem(notice)}`);
  reconciler.stop();
  return { wanted, changes, inputs, reported: reported.join('\n') };
}

test('the name and labels of a Certificate, which are stored in clusters, stay as they are', (t) => {
  const { inputs } = consider([]);
  t.deepEqual(certificateFor('*.shop.example.com', inputs), {
    apiVersion: 'networking.internal.knative.dev/v1alpha1',
    kind: 'Certificate',
    metadata: {
      namespace: 'knative-serving',
      name: 'portico-wildcard-shop-example-com-87b948a1',
      labels: { 'portico.knative.dev/managed': 'true', 'networking.knative.dev/certificate-type': 'external-domain' },
      annotations: { 'networking.knative.dev/certificate.class': 'cert-manager.certificate.networking.knative.dev' },
    },
    spec: {
      dnsNames: ['*.shop.example.com'],
      secretName: 'portico-wildcard-shop-example-com-87b948a1',
      domain: 'example.com',
    },
  });
  const nameOf = (dnsName) => certificateFor(dnsName, inputs).metadata.name;
  t.is(
    nameOf('a-very-long-name-of-a-service.some-team.example.com'),
    'portico-a-very-long-name-of-a-service-some-team-c1b67b47',
  );
  t.not(nameOf('a-b.example.com'), nameOf('a.b.example.com'));
});

test("a host whose Certificate would have the name of another host's does not take that one over", (t) => {
  const [held, twin] = ['108076.example.org', '26771.example.net'].map(
    (end) => `the-storefront-of-one-team-with-a-long-name.${end}`,
  );
  const { inputs } = consider([]);
  const { name } = certificateFor(held, inputs).metadata;
  t.is(certificateFor(twin, inputs).metadata.name, name);

  const rival = site('bank/rival', twin);
  t.deepEqual(consider([rival, site('shop/holder', held), ours(held, undefined, name)]).wanted, [held]);
  const portico = { ...AUTO, 'shared-hosts': `[{host: ${held}, tls: {issue: true}}]` };
  t.deepEqual(consider([rival, ours(twin, undefined, name)], { portico }).wanted, [held]);
});

test('a thousand Services on a shared host ask for its one certificate', (t) => {
  const routes = Array.from({ length: 1000 }, (_, index) => route(`team${index % 50}/app${index}`, 'web'));
  const portico = { 'shared-hosts': '[{host: apps.example.com, tls: {issue: true}}]' };
  t.deepEqual(consider(routes, { portico }).wanted, ['apps.example.com']);
});

test('the widest wildcard that the template allows is asked for, in each domain', (t) => {
  const network = { 'domain-template': '{{.Name}}-{{.Namespace}}.{{.Domain}}' };
  const { wanted } = consider([site('shop/cart', 'cart-shop.example.com')], {
    network,
    domains: ['example.com', 'example.org'],
  });
  t.deepEqual(wanted, ['*.example.com', '*.example.org']);
});

test('the default template gives one to each selected namespace but the system ones, and other hosts their own', (t) => {
  const names = ['bank', 'kube-system', 'knative-serving', 'portico-system', 'cert-manager'];
  const objects = [
    names.map((name) => namespace(name, { env: 'prod' })),
    route('shop/cart', 'web'),
    route('bank/vault', 'web'),
  ];
  t.deepEqual(consider(objects).wanted, ['*.bank.example.com', SHOP]);
  t.deepEqual(consider(objects, { portico: { ...AUTO, 'wildcard-namespace-selector': 'env=prod' } }).wanted, [
    '*.bank.example.com',
    CART,
  ]);
});

test('a template that no wildcard fits is reported, and each host gets its own', (t) => {
  const network = { 'domain-template': '{{.Namespace}}.{{.Name}}.{{.Domain}}' };
  const { wanted, reported } = consider([site('shop/cart', 'shop.cart.example.com')], { network });
  t.deepEqual(wanted, ['shop.cart.example.com']);
  t.regex(reported, /^NoWildcardFits: .*\{\{.Namespace\}\}.\{\{.Name\}\}.\{\{.Domain\}\}/);
});

test('nothing is asked for a host that has a certificate, declines one or cannot have one', async (t) => {
  const declining = { annotations: { 'networking.knative.dev/disable-external-domain-tls': 'true' } };
  const objects = [
    namespace('bank'),
    site('bank/entry', 'entry.test', 'its-own'),
    site('bank/unfit', ['localhost', '10.0.0.1', 'a.bank.svc.cluster.local']),
    site('bank/covered', 'covered.default.test'),
    await secret('all', '*.default.test'),
    route('bank/private', 'web', { clusterLocal: true }),
    route('bank/declines', 'web', declining),
    domainMapping('bank/mapped.test', 'private'),
  ];
  t.deepEqual(consider(objects, { portico: { ...AUTO, 'certs-secret-name': 'all' } }).wanted, ['mapped.test']);
});

test('while Serving asks for a certificate per Route, we do not ask for a second, and say so', (t) => {
  const { wanted, reported } = consider([route('bank/vault', 'web')], {
    network: { 'external-domain-tls': 'Enabled' },
  });
  t.deepEqual(wanted, []);
  t.regex(reported, /^CertificatePerRoute: /);
});

for (const [state, ready, fallsBack] of [
  ['is being issued', { status: 'False', reason: 'DoesNotExist', lastTransitionTime: minutesAgo(10) }, false],
  ['has just been taken up', { status: 'Unknown', lastTransitionTime: minutesAgo(0) }, false],
  [
    'has been issuing for too long',
    { status: 'False', reason: 'DoesNotExist', lastTransitionTime: minutesAgo(16) },
    true,
  ],
  ['has been pending for too long', { status: 'Unknown', reason: 'Pending', lastTransitionTime: minutesAgo(16) }, true],
  ['was refused', { status: 'False', reason: 'issuerRef not set', lastTransitionTime: minutesAgo(0) }, true],
]) {
  test(`a host ${fallsBack ? 'falls back from' : 'waits for'} a wildcard that ${state}`, (t) => {
    const { wanted, reported } = consider([route('shop/cart', 'web'), ours(SHOP, ready)]);
    t.deepEqual(wanted, fallsBack ? [SHOP, CART] : [SHOP]);
    t.regex(reported, fallsBack ? /^CertificateFailed: Certificate "knative-serving\/wide"/ : /^$/);
  });
}

test('a wildcard that no issuer takes up is reported, and no host falls back', (t) => {
  const { status, ...unattended } = ours(SHOP);
  unattended.metadata.creationTimestamp = minutesAgo(60);
  const { wanted, reported } = consider([route('shop/cart', 'web'), unattended]);
  t.deepEqual(wanted, [SHOP]);
  t.regex(reported, /has no issuer .* set namespace-wildcard-cert-selector/);
});

test('a wildcard whose renewal failed stands until it expires', async (t) => {
  const objects = [route('shop/cart', 'web'), ours(SHOP, { status: 'False', reason: 'Expired' })];
  t.deepEqual(consider([objects, await secret('wide', SHOP)]).wanted, [SHOP]);
  t.deepEqual(consider([objects, await secret('wide', SHOP, { days: 1, now: new Date(0) })]).wanted, [SHOP, CART]);
});

test("a host keeps its own certificate until the wildcard's Secret serves", async (t) => {
  const objects = [route('shop/cart', 'web'), ours(SHOP), ours(CART, undefined, 'cart')];
  t.deepEqual(consider(objects).wanted, [SHOP, CART]);
  t.deepEqual(consider([objects, await secret('wide', SHOP)]).wanted, [SHOP]);
});

test("a tenant's Certificate stands in for its own namespace's wildcard only, whatever its labels", (t) => {
  const failed = { labels: OURS, ready: { status: 'False', reason: 'Refused' } };
  const objects = [
    namespace('bank'),
    knativeCertificate('shop/a', SHOP),
    knativeCertificate('shop/b', '*.bank.example.com', failed),
  ];
  const { wanted, reported } = consider([objects, route('shop/cart', 'web'), route('bank/vault', 'web')]);
  t.deepEqual(wanted, ['*.bank.example.com']);
  t.is(reported, '');
});

test('no wildcard is asked for a namespace without a public host, and one that exists is kept', (t) => {
  t.deepEqual(consider([namespace('bank'), route('bank/private', 'web', { clusterLocal: true })]).wanted, []);
  t.deepEqual(consider([ours(SHOP)]).wanted, [SHOP]);
  const portico = { ...AUTO, 'shared-hosts': 'apps.test', 'per-service-hosts': 'drop' };
  for (const network of [{}, { 'domain-template': '{{.Name}}-{{.Namespace}}.{{.Domain}}' }]) {
    t.deepEqual(consider([route('shop/cart', 'web')], { portico, network }).wanted, []);
  }
});

for (const name of ['config-portico', 'config-network', 'config-domain']) {
  test(`while ${name} is missing, no Certificate is deleted, changed or ordered in another's place`, (t) => {
    const network = { 'domain-template': '{{.Name}}-{{.Namespace}}.{{.Domain}}', 'certificate-class': 'own' };
    const { inputs } = consider([], { network });
    const objects = [site('shop/cart', 'cart-shop.example.com'), certificateFor('*.example.com', inputs)];
    t.deepEqual(consider(objects, { network, deleted: [name] }).changes, { create: [], repair: [], remove: [] });
    t.like(consider(objects, { network, portico: {} }).changes.remove, [{ dnsNames: ['*.example.com'] }]);
  });
}

for (const [dnsName, host] of [
  [SHOP, CART],
  ['mapped.test', 'mapped.test'],
]) {
  test(`our Certificate for ${dnsName} stays until another's for the same name has been issued`, async (t) => {
    const theirs = knativeCertificate('knative-serving/theirs', dnsName, { ready: { status: 'Unknown' } });
    const objects = [site('shop/cart', host), theirs];
    t.deepEqual(consider(objects).wanted, []);
    objects.push(ours(dnsName), await secret('wide', dnsName));
    t.deepEqual(consider(objects).wanted, [dnsName]);
    t.deepEqual(consider([objects, await secret('theirs', dnsName)]).wanted, []);
  });
}

test('no Certificate is deleted while a new default certificate is being read', (t) => {
  const { inputs } = consider([]);
  const api = new MemoryApi();
  api.fetchSecret = () => new Promise(() => {});
  const objects = [settings(AUTO), configMap('config-network', {}), configMap('config-domain', {}), namespace('shop')];
  for (const each of [...objects, site('shop/cart', 'cart.test'), certificateFor('cart.test', inputs)]) api.apply(each);
  const reconciler = offlineReconciler(api);
  t.teardown(() => reconciler.stop());
  api.attach(reconciler);
  api.apply(settings({ ...AUTO, 'certs-secret-name': 'all' }));
  reconciler.flush();
  t.deepEqual(certificateChanges(reconciler).remove, []);
});
