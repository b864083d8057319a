import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import { CERTIFICATES, EVENTS, pathOf, SECRETS } from '../../src/api/names.ts';
import { knativeCertificate, tlsSecret } from '../harness/certificates.ts';
import { startIssuer } from '../harness/issuer.ts';
import { namespace, route, service } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { site } from '../harness/tls-gateway.ts';
import { waitFor } from '../harness/wait.ts';

const APPS = 'apps.example.com';
const KSERVICES = { apiVersion: 'serving.knative.dev/v1', kind: 'Service', plural: 'services' };
const MIB = 1024 * 1024;
let portico: Awaited<ReturnType<typeof porticoCluster>>;
let issuer: Awaited<ReturnType<typeof startIssuer>>;
let ca: string;

test.before(async () => {
  portico = await porticoCluster({
    serving: {
      'config-network': { 'default-external-scheme': 'https', 'http-protocol': 'Redirected' },
      'config-autoscaler': { 'allow-zero-initial-scale': 'true', 'initial-scale': '0' },
    },
  });
  issuer = await startIssuer(portico);
  ca = issuer.authority.certificate;
  const selected = ['shop', 'bank', 'empty'].map((name) => namespace(name, { tls: 'wide' }));
  const backend = await portico.backend(undefined, 'web');
  await portico.apply(selected, service('bank/web', backend), service('park/web', backend));
});
test.after.always(() => {
  issuer?.stop();
  return portico?.stop();
});

const controller = () => portico.cluster.pods('knative-serving', 'net-portico-controller').find(({ ready }) => ready);

const untilRequested = (...dnsNames) =>
  waitFor(`Certificates for exactly ${dnsNames}`, async () => {
    const present = (await issuer.list()).flatMap(({ spec }) => spec.dnsNames).sort();
    if (isDeepStrictEqual(present, dnsNames.sort())) return true;
    throw new Error(`there are ${present}`);
  });

const untilPresented = (host, dnsName) =>
  waitFor(`${host} to present ${dnsName}`, async () => {
    const { certificate } = await portico.send(`https://${host}/`, { ca });
    return certificate.subjectAltName === `DNS:${dnsName}`;
  });

const untilEvent = (space, reason) =>
  waitFor(`the Event ${reason}`, async () => {
    const items = await portico.cluster.client.list(EVENTS, { namespace: space });
    return items.find((each) => each.reason === reason);
  });

test.serial("the shared host's certificate is issued by HTTP-01, and the challenge is withdrawn", async (t) => {
  const shared = [{ host: APPS, tls: { issue: true }, 'redirect-http': true }];
  await portico.cluster.configure({ 'shared-hosts': JSON.stringify(shared) });
  await untilPresented(APPS, APPS);
  const [url] = issuer.solved;
  await waitFor('the challenge to go', async () => (await portico.reach(url)) === 404);
  t.deepEqual(issuer.asked, [APPS]);
});

test.serial('under Serving, twenty new Services are served over HTTPS and ask for one wildcard', async (t) => {
  const { cluster } = portico;
  await cluster.configure({ 'wildcard-certificates': 'auto', 'wildcard-namespace-selector': 'tls=wide' });

  const names = Array.from({ length: 20 }, (_, index) => `app${index}`);
  const { apiVersion, kind } = KSERVICES;
  const spec = { template: { spec: { containers: [{ image: 'dev.local/hello' }] } } };
  await portico.apply(names.map((name) => ({ apiVersion, kind, metadata: { namespace: 'shop', name }, spec })));
  for (const name of names) await portico.until(`shop/${name}`, 'True', undefined, KSERVICES);

  for (const url of ['https://app7.shop.example.com/', `https://${APPS}/shop/app7/`]) {
    t.like(await portico.send(url, { ca }), { status: 200, json: { hello: 'world' } });
    t.is(await portico.reach(url.replace('https', 'http')), 301);
  }
  t.deepEqual(await cluster.client.list(CERTIFICATES, { namespace: 'shop' }), []);
  // The namespaces bank and empty are selected too, but have no public host.
  await untilRequested(APPS, '*.shop.example.com');
  t.deepEqual(issuer.asked, [APPS, '*.shop.example.com']);
  await cluster.kubectl(['delete', 'ksvc', '--all', '--namespace=shop', '--wait=false']);
});

test.serial('a host gets its own certificate only once its wildcard is overdue, and until that serves', async (t) => {
  const [wildcard, host] = ['*.bank.example.com', 'vault.bank.example.com'];
  const standing = [APPS, '*.shop.example.com', wildcard];
  issuer.stalled.add(wildcard);
  await portico.apply(route('bank/vault', 'web', { httpOption: 'Redirected' }));
  await waitFor('the wildcard to be in progress', () => issuer.asked.includes(wildcard));

  // No wildcard covers the second host, so its Certificate shows that the first has been considered.
  await portico.apply(site('bank/www', 'www.bank.test'));
  await untilPresented('www.bank.test', 'www.bank.test');
  await portico.until('bank/vault', 'Unknown', /redirects to HTTPS, and has no certificate yet/);
  t.false(issuer.asked.includes(host));

  const certificate = (await issuer.list()).find(({ spec }) => spec.dnsNames.includes(wildcard));
  const lastTransitionTime = new Date(Date.now() - 15 * 60_000 + 3000).toISOString();
  await issuer.report(certificate, { ...certificate.status.conditions[0], lastTransitionTime });
  await portico.ready('bank/vault');
  await untilPresented(host, host);
  t.regex(
    (await untilEvent('knative-serving', 'CertificateFailed')).message,
    /\*.bank.example.com was not issued within 15 minutes/,
  );

  issuer.stalled.clear();
  await untilPresented(host, wildcard);
  await portico.remove(site('bank/www', 'www.bank.test'));
  await untilRequested(...standing);
});

test.serial("Serving's namespace wildcard is used and left alone, while ours are repaired and deleted", async (t) => {
  const { cluster } = portico;
  const wildcard = '*.park.example.com';
  const { status, ...theirs } = knativeCertificate('park/park.example.com', wildcard);
  await portico.apply(theirs, tlsSecret('park', 'park.example.com', await issuer.authority.issue([wildcard])));
  await portico.apply(route('park/ride', 'web'));
  await untilPresented('ride.park.example.com', wildcard);
  await portico.apply(namespace('park', { tls: 'wide' }));

  await cluster.configure({ 'certificate-class': 'other' }, 'config-network');
  await waitFor('the new class', async () =>
    (await issuer.list()).every(
      ({ metadata }) => metadata.annotations['networking.knative.dev/certificate.class'] === 'other',
    ),
  );
  const operators = knativeCertificate('knative-serving/operators', '*.operator.test');
  await portico.apply({ ...theirs, metadata: operators.metadata, spec: operators.spec });
  await cluster.configure({ 'wildcard-certificates': 'off', 'shared-hosts': null });
  await untilRequested('*.operator.test');
  t.false(issuer.asked.some((dnsName) => dnsName.endsWith('.park.example.com')));
  t.truthy(await portico.object('park/park.example.com', CERTIFICATES));
});

test.serial('Secrets that no route uses take no memory, and one that is used is followed', async (t) => {
  const { client } = portico.cluster;
  const host = 'own.park.test';
  const first = await issuer.authority.issue([host]);
  await portico.apply(tlsSecret('park', 'own', first));
  await portico.apply(site('park/own', host, 'own'));
  await portico.ready('park/own');

  const pod = controller();
  const resident = async () =>
    1024 * Number(/VmRSS:\s*(\d+)/.exec(await readFile(`/proc/${pod.pid()}/status`, 'utf8'))[1]);
  const before = await resident();
  const ballast = { ...first, certificate: randomBytes(MIB / 8).toString('hex') };
  for (let index = 0; index < 400; index++) {
    await client.create(pathOf(SECRETS, { namespace: 'park' }), tlsSecret('park', `unused-${index}`, ballast));
  }
  // The watch delivers in order, so this renewal comes after all of them.
  await portico.apply(tlsSecret('park', 'own', await issuer.authority.issue(['*.park.test'])));
  await untilPresented(host, '*.park.test');
  const grownMib = ((await resident()) - before) / MIB;
  t.log(`grew by ${grownMib.toFixed(0)} MiB`);
  t.true(grownMib < 80, `grew by ${grownMib} MiB for 100 MiB of Secrets`);

  await portico.apply(tlsSecret('park', 'own', { ...first, certificate: 'junk' }));
  const event = await untilEvent('park', 'BrokenRenewal');
  await untilPresented(host, '*.park.test');
  t.false(`${event.message}${await pod.logs()}`.includes(first.key.split('\n')[2]));
});
