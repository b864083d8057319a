import { gunzipSync, gzipSync } from 'node:zlib';
import test from 'ava';
import { readIdentity, renewIdentity } from '../../../src/pki/identity.ts';
import * as pki from '../../../src/pki/issue.ts';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { guarded, signInConfigured } from '../../harness/guarded-gateway.ts';
import { configMap, kingress, path, route, rule, service, settings } from '../../harness/objects.ts';
import { clientSecret, NAVIGATION, startProvider } from '../../harness/provider.ts';
import { startTlsGateway, site as tlsSite } from '../../harness/tls-gateway.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

test.serial('a status records each key that it holds as ten characters of its SHA-256', async (t) => {
  const secret = tlsSecret('shop', 'cert', await (await testAuthority()).issue(['a.test']));
  const rules = [
    rule('a.test', path('a', { path: '/api', headers: { Tier: 'gold' } })),
    rule('a.shop', path('a'), 'ClusterLocal'),
  ];
  const gateway = await startGateway(t, {
    base: { 'shared-hosts': 'apps.example.com' },
    objects: [
      ...(await testServices(t, ['shop/a'])),
      secret,
      kingress('shop/manual', rules, { tls: { 'a.test': 'cert' } }),
      route('shop/cart', 'a'),
    ],
  });
  await gateway.ready('shop/manual', 'shop/cart');
  const held = (id) => gateway.object(id).status.annotations['portico.knative.dev/held'];
  const digests = {
    'a.test/api [tier: "gold"]': '5yv76o8ijI',
    'certificate of a.test': 'Yqeu8ifwDs',
    'a.shop/ (cluster-local)': 'c6rbmEPJxY',
  };
  t.is(held('shop/manual'), Object.values(digests).join(' '));
  t.true(held('shop/cart').split(' ').includes('4oVJC4tRYX'), 'mount apps.example.com/shop/cart/');
});

test.serial('the saved settings are the keys of config-portico, less its example', async (t) => {
  const { api } = await startGateway(t, { base: { _example: 'text', 'shared-hosts': 'apps.example.com' } });
  const saved = await eventually('the saved copy', () =>
    api.get('ConfigMap knative-serving/portico-last-good-settings'),
  );
  t.deepEqual(saved.data, { 'shared-hosts': 'apps.example.com' });
});

test.serial('a controller that starts with bad settings serves by the saved ones', async (t) => {
  const gateway = await startGateway(t, {
    objects: [
      ...(await testServices(t, ['shop/a'])),
      route('shop/cart', 'a'),
      settings({ 'shared-hosts': '- host: [' }),
      configMap('portico-last-good-settings', { 'shared-hosts': 'apps.example.com' }),
    ],
  });
  t.is(await gateway.reach('http://apps.example.com/shop/cart/'), 'shop/a');
});

test.serial('an identity that is stored under these keys is used, and nothing of it is issued again', async (t) => {
  const dnsNames = ['net-portico-controller.knative-serving.svc'];
  const made = await renewIdentity(pki, undefined, dnsNames);
  const keys = ['ca.crt', 'signer.crt', 'signer.key', 'controller.crt', 'controller.key', 'probe.crt', 'probe.key'];
  const stored = Object.fromEntries(keys.map((key) => [key, made[key]]));
  t.like(made, { 'successor.crt': '', 'successor.key': '' });
  t.is(await renewIdentity(pki, stored, dnsNames), stored);
  t.like(readIdentity(stored), { trust: stored['ca.crt'], controller: { chain: stored['controller.crt'] } });
});

/** Starts a new controller on what `write` has stored while none ran. */
async function restartOn(gateway, write) {
  gateway.api.detach(gateway.reconciler);
  gateway.reconciler.stop();
  await write();
  await gateway.restartController();
}

function storeStatus(gateway, id, status) {
  const { apiVersion, kind, metadata } = gateway.object(id);
  return gateway.api.writeStatus({ apiVersion, kind, ...metadata }, status);
}

function annotateStatus(gateway, id, annotations) {
  const { status } = gateway.object(id);
  return storeStatus(gateway, id, { ...status, annotations: { ...status?.annotations, ...annotations } });
}

/** None of these is a record of any format. */
const NO_RECORDS = ['', 'not JSON', 'null', '7', '[null]', '{"__proto__":{"a":1}}', '['.repeat(50_000)];
const cutShort = (text) => text.slice(0, -20);

const EARLIER = 'portico.knative.dev/earlier-generations';
/** The generation that `flip('blue', 'old', { appendHeaders: { mark: 'one' } })` describes. */
const EARLIER_RECORD =
  'H4sIAAAAAAAAA41Qy07DMBD8lzlb4DZpHr4jlQv0XuXgOFti4SSWvS1Flf8duZWgggunHc3sjmZ2f8Go4wgFUxO1w0pK2RZl0dJ6qDaVrDfNoelLakk3pq4Gvaa6WEmSfVX2cpBlY4r1oT9UBgLRk4G6gF2E2l8wLpEzgtGBH+isJ+/owSwTOoFIJhC/6ImgsLgB91T02mQ+jotH6gTC0dE/TE822t46y59QeDozhVm75x0ERmafs3nN480oIyg8am8hEOgjWKbtEhkK+YD0QCFe+1gKedJZm6y+5bgp5cLO8s0tUjhZQ3/Ci3sFCr070g+5WwJDNVLAUzA0M9RKSgHtPc3D9jtCyj/4TWLS4T0/byak1F13cs1Xz3aZc4uUui/GGh1i4QEAAA==';
const pack = (text) => gzipSync(text).toString('base64');
const unpack = (text) => gunzipSync(Buffer.from(text, 'base64')).toString();

const FLIP = 'http://cart.example.com/api';
const GOLD = { headers: { tier: 'gold' } };
const flip = (to, secret, more) =>
  kingress('shop/flip', rule('cart.example.com', path(to, { path: '/api', ...GOLD, ...more })), {
    tls: { 'cart.example.com': secret },
  });

/** The Service green has no endpoints, and the Secret new does not exist. */
async function beforeFlip(t) {
  const objects = [...(await testServices(t, ['shop/blue', 'bank/blue'])), service('shop/green', [])];
  const gateway = await startTlsGateway(t, { objects });
  await gateway.apply(await gateway.secret('shop/old', 'cart.example.com'));
  return gateway;
}

test.serial('a status records its earlier generations as JSON, packed with gzip and base64', async (t) => {
  const gateway = await beforeFlip(t);
  await gateway.apply(flip('blue', 'old', { appendHeaders: { mark: 'one' } }));
  await gateway.ready('shop/flip');
  await gateway.apply(flip('green', 'new'));
  await gateway.until('shop/flip', 'False');
  // Another zlib may pack the same text into other bytes.
  const written = gateway.object('shop/flip').status.annotations[EARLIER];
  t.deepEqual(JSON.parse(unpack(written)), JSON.parse(unpack(EARLIER_RECORD)));
});

test.serial('a controller serves a recorded generation that it never saw', async (t) => {
  const gateway = await beforeFlip(t);
  await restartOn(gateway, () => {
    gateway.api.apply(flip('green', 'new'));
    return annotateStatus(gateway, 'shop/flip', { [EARLIER]: EARLIER_RECORD });
  });
  t.like((await gateway.send(FLIP, GOLD)).json, { backend: 'shop/blue', headers: { mark: 'one' } });
  t.is(await gateway.presented('cart.example.com'), 'shop/old');
});

test.serial('a damaged record of generations serves nothing, least of all from another namespace', async (t) => {
  const gateway = await beforeFlip(t);
  await gateway.apply(flip('green', 'new'));
  await gateway.until('shop/flip', 'False');
  const json = unpack(EARLIER_RECORD);
  const edits = [
    ['"hash":"c7', '"hash":"%\\n'],
    ['"rules":[', '"rules":[7,'],
    ['"mark":"one"', '"mark":"one\\r\\nother: two"'],
    ['"serviceNamespace":"shop"', '"serviceNamespace":"bank"'],
    ['"hosts":["cart.example.com"],"visibility"', '"hosts":["other.example.com"],"visibility"'],
  ];
  const texts = [...NO_RECORDS, json + ' '.repeat(17 * 1024 * 1024), ...edits.map((edit) => json.replace(...edit))];
  for (const [index, text] of ['not base64', json, cutShort(EARLIER_RECORD), ...texts.map(pack)].entries()) {
    await restartOn(gateway, () => annotateStatus(gateway, 'shop/flip', { [EARLIER]: text }));
    const answers = [await gateway.reach(FLIP, GOLD), await gateway.reach('http://other.example.com/api', GOLD)];
    t.deepEqual(answers, [503, 404], `record ${index}`);
  }
  await gateway.apply(flip('blue', 'old'));
  await gateway.ready('shop/flip');
  t.false(EARLIER in gateway.object('shop/flip').status.annotations);
});

const PROVEN = 'portico.knative.dev/proven-mounts';
const PROVEN_RECORD = 'dHLnprBJGT';
const SAVED_SETTINGS = 'portico-last-good-settings';
const SERVING = 'portico.knative.dev/serving-secrets';
const SERVING_RECORD =
  '{"apps.test":"knative-serving/old","certs-secret-name":"knative-serving/old","cluster-cert-secret":"knative-serving/old"}';

const naming = (secret) => ({
  'shared-hosts': `[{host: apps.test, tls: {secret: ${secret}}}]`,
  'certs-secret-name': secret,
  'cluster-cert-secret': secret,
});

/** The settings name `secret` for every certificate, and only the Secret old exists. */
async function mountedCart(t, secret, more = {}) {
  const objects = [...(await testServices(t, ['shop/blue'])), route('shop/cart', 'blue')];
  const gateway = await startTlsGateway(t, { base: { ...naming(secret), ...more }, objects });
  await gateway.apply(await gateway.secret('knative-serving/old', ['apps.test', 'other.test'], { label: 'old' }));
  return gateway;
}

test.serial('a status records its proven mounts as a digest, and any other text has them proven again', async (t) => {
  const gateway = await mountedCart(t, 'old');
  const recorded = () => gateway.object('shop/cart').status.annotations[PROVEN];
  await gateway.until('shop/cart', 'True', undefined, 'MountsReady');
  t.is(recorded(), PROVEN_RECORD);

  for (const text of ['', 'dHLnprBJGU', '{"a":1}']) {
    await restartOn(gateway, () => annotateStatus(gateway, 'shop/cart', { [PROVEN]: text }));
    await eventually('a new proof', () => recorded() === PROVEN_RECORD);
    t.like(gateway.condition('shop/cart'), { status: 'True' });
  }

  // Without endpoints no probe succeeds, so only a record can make the mounts count as proven.
  await restartOn(gateway, () => {
    for (const manifest of service('shop/blue', [])) gateway.api.apply(manifest);
  });
  t.regex(await gateway.reconciler.metrics.registry.metrics(), /_queue_depth{queue="probes"} 0$/m);
  t.like(gateway.condition('shop/cart', 'MountsReady'), { status: 'True' });
  await restartOn(gateway, () => annotateStatus(gateway, 'shop/cart', { [PROVEN]: 'damaged' }));
  t.like(await gateway.until('shop/cart', 'Unknown', undefined, 'MountsReady'), { reason: 'NotServed' });
});

test.serial(
  'a Ready status without a record of its mounts, as the first release wrote it, stays Ready and gains one',
  async (t) => {
    const gateway = await mountedCart(t, 'old');
    await gateway.ready('shop/cart');
    const lastTransitionTime = '2026-01-01T00:00:00Z';
    const status = {
      observedGeneration: 1,
      conditions: ['LoadBalancerReady', 'NetworkConfigured', 'Ready'].map((type) => ({
        type,
        status: 'True',
        lastTransitionTime,
      })),
      annotations: {
        'portico.knative.dev/url': 'https://apps.test/shop/cart/',
        'portico.knative.dev/held': 'v7CvcAGk8x PUiK4euTTQ mNvCbCi7On euIIsp19pr rQL7FJFCBW Bnkt9jXyUG',
      },
      publicLoadBalancer: { ingress: [{ domainInternal: 'portico.portico-system.svc.cluster.local' }] },
      privateLoadBalancer: { ingress: [{ domainInternal: 'portico-internal.portico-system.svc.cluster.local' }] },
    };
    await restartOn(gateway, () => storeStatus(gateway, 'shop/cart', status));
    await gateway.until('shop/cart', 'True', undefined, 'MountsReady');
    t.like(gateway.condition('shop/cart'), { status: 'True', lastTransitionTime });
    t.deepEqual(gateway.object('shop/cart').status.annotations, { ...status.annotations, [PROVEN]: PROVEN_RECORD });
  },
);

function restartOnServingSecrets(gateway, data, text) {
  const saved = configMap(SAVED_SETTINGS, data);
  saved.metadata.annotations = { [SERVING]: text };
  return restartOn(gateway, () => gateway.api.apply(saved));
}

const presentedByAll = async (gateway) => [
  await gateway.presented('apps.test'),
  await gateway.presented('other.test'),
  await gateway.presented('other.test', {}, gateway.local),
];

test.serial('the saved settings record the Secret of each shared host and default certificate', async (t) => {
  const gateway = await mountedCart(t, 'old');
  const recorded = () => gateway.stored('ConfigMap', SAVED_SETTINGS)?.metadata.annotations?.[SERVING];
  t.is(await eventually('the record', recorded), SERVING_RECORD);
});

test.serial('a controller serves the recorded Secrets while those of the settings are missing', async (t) => {
  const gateway = await mountedCart(t, 'new');
  await restartOnServingSecrets(gateway, naming('new'), SERVING_RECORD);
  t.deepEqual(await presentedByAll(gateway), ['old', 'old', 'old']);
});

test.serial('a damaged record of Secrets serves none, and the settings beside it stay in force', async (t) => {
  const authorizer = await startAuthorizer(t, 'http');
  const gateway = await mountedCart(t, 'new', authorizer.settings);
  const data = { ...naming('new'), ...authorizer.settings };
  await eventually('the saved settings', () => gateway.stored('ConfigMap', SAVED_SETTINGS));
  await gateway.remove(settings({}));
  const wrongValues = ['7', '""', '"old"', '"/"'].map((value) =>
    SERVING_RECORD.replaceAll('"knative-serving/old"', value),
  );
  for (const [index, text] of [...NO_RECORDS, cutShort(SERVING_RECORD), ...wrongValues].entries()) {
    await restartOnServingSecrets(gateway, data, text);
    t.false((await presentedByAll(gateway)).includes('old'), `record ${index}`);
    const mount = 'http://apps.test/shop/cart/';
    t.deepEqual([await gateway.reach(mount), await gateway.reach(mount, PASS)], [401, 'shop/blue'], `record ${index}`);
  }
});

const SAVED_CERTIFICATES = 'portico-last-good-certificates';
/** The key is the first half of the SHA-256 of `shop/cert`. */
const savedCertificate = (text) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace: 'knative-serving', name: SAVED_CERTIFICATES },
  data: { '41ea69e4cb9e2fb30c6fe7a0ac08e4fd': btoa(text) },
});

/** The key pair is made anew, so that no private key is kept in the repository. */
async function renewal(t) {
  const gateway = await startTlsGateway(t, { objects: [tlsSite('shop/a', 'a.test', 'cert')] });
  const good = await gateway.secret('shop/cert', 'a.test', { label: 'good' });
  good.metadata.uid = 'uid-1';
  const [chain, key] = ['tls.crt', 'tls.key'].map((name) => JSON.stringify(atob(good.data[name])));
  return {
    gateway,
    good,
    broken: { ...good, data: { ...good.data, 'tls.key': btoa('not a key') } },
    record: `{"secret":"shop/cert","uid":"uid-1","chain":${chain},"key":${key},"authorities":[]}`,
  };
}

test.serial('a last good certificate is saved as JSON, under a digest of the name of its Secret', async (t) => {
  const { gateway, good, broken, record } = await renewal(t);
  await gateway.apply(good);
  await gateway.ready('shop/a');
  await gateway.apply(broken);
  const saved = await eventually('the copy', () => gateway.stored('Secret', SAVED_CERTIFICATES));
  t.deepEqual(saved.data, savedCertificate(record).data);
});

test.serial('a controller serves a saved certificate that it never saw', async (t) => {
  const { gateway, broken, record } = await renewal(t);
  await gateway.apply(broken);
  await restartOn(gateway, () => gateway.api.apply(savedCertificate(record)));
  t.is(await gateway.presented('a.test'), 'good');
  await gateway.ready('shop/a');
});

test.serial('a damaged copy of a certificate is neither served nor logged', async (t) => {
  const { gateway, good, broken, record } = await renewal(t);
  await gateway.apply(broken);
  const otherKey = (await gateway.authority.issue(['a.test'])).key;
  const edits = [{ uid: 'uid-2' }, { key: otherKey }, { key: undefined }, { chain: 'junk' }, { authorities: 7 }];
  const edited = edits.map((edit) => JSON.stringify({ ...JSON.parse(record), ...edit }));
  for (const [index, text] of [...NO_RECORDS, cutShort(record), ...edited].entries()) {
    await restartOn(gateway, () => gateway.api.apply(savedCertificate(text)));
    t.regex(await gateway.presented('a.test'), /^ECONN(REFUSED|RESET)$/, `record ${index}`);
  }
  await gateway.until('shop/a', 'False', /cannot be served/);
  t.false(JSON.stringify([gateway.logs, gateway.events]).includes(atob(good.data['tls.key']).split('\n')[2]));
  await gateway.apply(good);
  t.is(await gateway.presented('a.test'), 'good');
});

const REJECTIONS = 'portico-rejections';
const rejections = (text) => configMap(REJECTIONS, { 'rejections.json': text });
const rejectionRecord = (subject, version) =>
  `{"${subject}":{"version":"${version}","message":"no good","count":1,"at":1798230585356}}`;
const poisoned = kingress('shop/bad', rule('bad.test', path('web', { appendHeaders: { mark: 'POISON' } })));

/** The version of a KIngress is a digest of what it builds. A release that builds something else may try it again. */
function versionOf({ reconciler: { table } }, id) {
  const { source, owner } = table.entry(id);
  return source.versionOf(owner, table.rulesOf);
}

test.serial('a rejection is recorded as JSON by its subject, also over a damaged record', async (t) => {
  const gateway = await startTlsGateway(t, { objects: [rejections('{"cut')], intercept: new XdsRelay().intercept(t) });
  await gateway.apply(poisoned);
  await gateway.until('shop/bad', 'False');
  const recorded = () => gateway.stored('ConfigMap', REJECTIONS).data['rejections.json'];
  await eventually('the record', () => recorded() !== '{"cut');
  t.regex(recorded(), /^{"owner shop\/bad":{"version":"[\w-]{16}","message":".*%OISON.*","count":1,"at":\d{13}}}$/);
});

test.serial('a controller honours a recorded rejection of each kind of subject', async (t) => {
  const gateway = await startTlsGateway(t, { objects: [tlsSite('shop/a', 'a.test', 'cert')] });
  await gateway.apply(await gateway.secret('shop/cert', 'a.test'));
  await gateway.ready('shop/a');
  const { certificate } = await gateway.send('https://a.test/', { ca: gateway.ca });
  const restartOnRejection = (...entry) =>
    restartOn(gateway, () => gateway.api.apply(rejections(rejectionRecord(...entry))));

  await restartOnRejection('owner shop/a', versionOf(gateway, 'shop/a'));
  await gateway.until('shop/a', 'False', /a gateway refused this KIngress: no good/);
  t.is(await gateway.reach('http://a.test/'), 503);

  await restartOnRejection('secret shop/cert', gateway.api.get('Secret shop/cert').metadata.resourceVersion);
  await gateway.until('shop/a', 'False', /was refused by a gateway: no good/);

  await restartOnRejection('server-name a.test', `shop/cert ${certificate.fingerprint256}`);
  await gateway.until('shop/a', 'False', /a gateway refused Secret "shop\/cert" for a\.test: no good/);

  await restartOnRejection('settings', gateway.stored('ConfigMap', 'config-portico').metadata.resourceVersion);
  t.regex((await gateway.event('InvalidSettings')).message, /a gateway refused these settings: no good/);
});

test.serial('a damaged record of rejections refuses nothing, and no record turns authorization off', async (t) => {
  const authorizer = await startAuthorizer(t, 'http');
  const objects = [tlsSite('shop/a', 'a.test')];
  const gateway = await startTlsGateway(t, { base: authorizer.settings, objects });
  await eventually('the saved settings', () => gateway.stored('ConfigMap', SAVED_SETTINGS));
  const record = rejectionRecord('owner shop/a', versionOf(gateway, 'shop/a'));
  const texts = [
    ...NO_RECORDS,
    cutShort(record),
    record.replace('"count":1', '"count":"one"'),
    rejectionRecord('owner shop/a', 'another version'),
    rejectionRecord('a subject of a later release', '1'),
    rejectionRecord('settings', gateway.stored('ConfigMap', 'config-portico').metadata.resourceVersion),
  ];
  for (const [index, text] of texts.entries()) {
    await restartOn(gateway, () => gateway.api.apply(rejections(text)));
    const answers = [await gateway.reach('http://a.test/'), await gateway.reach('http://a.test/', PASS)];
    t.deepEqual(answers, [401, 'shop'], `record ${index}`);
  }
});

test.serial("a controller serves by a provider's record and a session key that it never saw", async (t) => {
  const corp = await startProvider(t);
  corp.down = true;
  const { issuer, key } = corp;
  const record = `{"issuer":"${issuer}","problem":"down","discovery":{"tokenIssuer":"${issuer}",
    "keys":[{"kty":"EC","crv":"P-256","x":"${key.x}","y":"${key.y}","kid":"${key.kid}"}],
    "signIn":{"authorizationEndpoint":"${issuer}/in","tokenEndpoint":"${issuer}/token",
    "endSessionEndpoint":"${issuer}/out","scopes":["openid"],"clientAuthentication":["client_secret_basic"]}}}`;
  const sessionKey = 'k'.repeat(43);
  const gateway = await startGateway(t, {
    base: { 'identity-providers': JSON.stringify([corp.entry('corp', { 'client-secret': { secret: 'oidc' } })]) },
    objects: [
      ...(await testServices(t, ['shop/app'])),
      guarded('shop/cart', { provider: 'corp' }),
      clientSecret('oidc'),
      { ...clientSecret('portico-session-key'), data: { 'session-key': btoa(sessionKey) } },
      configMap('portico-identity-providers', { corp: record }),
    ],
  });
  const url = 'http://cart.shop.example.com/';
  t.is(await gateway.reach(url, { headers: await corp.bearer() }), 'shop/app');
  await signInConfigured(gateway);
  t.true((await gateway.send(url, { headers: NAVIGATION })).headers.location.startsWith(`${issuer}/in?`));
  // Another derivation would sign every user out during an upgrade.
  t.is(gateway.reconciler.config.signIn.publicKey.x, 'lJrck43hVhTb4ofY-iJe9Am9iqeKNNeun51qqxDFMxs');
});
