import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { DEFAULT_INSTALLATION } from '../../../src/api/names.ts';
import { IdentityKeeper } from '../../../src/controller/identity-keeper.ts';
import { type Identity, PROBE_SERVER_NAME, readIdentity, renewIdentity } from '../../../src/pki/identity.ts';
import * as x509 from '../../../src/pki/issue.ts';
import { type KeyPair, readCertificates } from '../../../src/pki/key-pair.ts';
import { scriptedApi } from '../../harness/scripted-api.ts';

const NAMES = ['net-portico-controller.knative-serving.svc'];
const SERVER_AUTH = '1.3.6.1.5.5.7.3.1';
const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';
const day = (number: number) => new Date(Date.UTC(2030, 0, 1 + number));
const first = await renewIdentity(x509, undefined, NAMES, day(0));

function identityOf(data: Record<string, string>): Identity {
  const identity = readIdentity(data);
  if (!identity) throw new Error('the identity is unreadable');
  return identity;
}

function trusts({ trust }: Identity, { chain, notAfter }: KeyPair, at: Date): boolean {
  const leaf = new X509Certificate(chain);
  const authorities = readCertificates(trust).map((pem) => new X509Certificate(pem));
  return (
    at < notAfter && authorities.some(({ publicKey, validTo }) => leaf.verify(publicKey) && at < new Date(validTo))
  );
}

test('only the controller gets a client certificate', (t) => {
  const { controller, probe } = identityOf(first);
  t.deepEqual([controller.dnsNames, probe.dnsNames], [NAMES, [PROBE_SERVER_NAME]]);
  t.deepEqual(new X509Certificate(controller.chain).keyUsage, [SERVER_AUTH, CLIENT_AUTH]);
  t.deepEqual(new X509Certificate(probe.chain).keyUsage, [SERVER_AUTH]);
});

test('nothing is written while nothing is due', async (t) => {
  t.is(await renewIdentity(x509, first, NAMES, day(200)), first);
});

test('over twenty years, peers that are two months behind trust the controller, and it trusts them', async (t) => {
  let data = first;
  const signers = new Set<string | undefined>();
  for (let number = 60; number < 20 * 365; number += 60) {
    const before = identityOf(data);
    data = await renewIdentity(x509, data, NAMES, day(number));
    const after = identityOf(data);
    t.true(trusts(before, after.controller, day(number)), `day ${number}`);
    t.true(trusts(after, before.probe, day(number)), `day ${number}`);
    t.true(readCertificates(after.trust).length <= 2);
    signers.add(data['signer.crt']);
  }
  t.is(signers.size, 3);
});

test('a new name renews the certificate that needs it, and nothing else', async (t) => {
  const names = [...NAMES, 'localhost', '127.0.0.1'];
  const renamed = await renewIdentity(x509, first, names, day(1));
  t.deepEqual(
    Object.keys(first).filter((key) => first[key] !== renamed[key]),
    ['controller.crt', 'controller.key'],
  );
  t.is(await renewIdentity(x509, renamed, names, day(2)), renamed);
});

test('any one damaged entry is mended', async (t) => {
  for (const key of Object.keys(first)) {
    const mended = identityOf(await renewIdentity(x509, { ...first, [key]: 'junk' }, NAMES, day(1)));
    t.true(trusts(mended, mended.controller, day(1)) && trusts(mended, mended.probe, day(1)), key);
  }
});

test('an identity that expired while the cluster was off is replaced', async (t) => {
  const identity = identityOf(await renewIdentity(x509, first, NAMES, day(5000)));
  t.true(trusts(identity, identity.controller, day(5000)));
});

test('an empty Secret is no identity', (t) => {
  t.is(readIdentity({}), undefined);
});

test('a replica that starts on a damaged Secret mends the entry, and keeps the authority', async (t) => {
  const { client, calls } = await scriptedApi(t, ({ reply, body }) => reply(200, JSON.parse(body)));
  const sound = await renewIdentity(x509, undefined, NAMES);
  const metadata = { namespace: 'knative-serving', name: 'net-portico-identity', resourceVersion: '7' };
  let job;
  const startJob = (options) => {
    job = options;
    return { request() {} };
  };
  const reconciler = { leading: true, inputs: { installation: DEFAULT_INSTALLATION }, startJob };
  const damaged = { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { ...sound, 'probe.key': 'junk' } };
  const add = ({ resource, onPut }) => ({ start: async () => resource.kind === 'Secret' && onPut(damaged) });
  await new IdentityKeeper({ client, reconciler, watches: { add } }, () => {}).start();

  await job.plan()();
  const { data } = JSON.parse(calls[0].body);
  t.is(atob(data['ca.crt']), sound['ca.crt']);
  t.regex(atob(data['probe.key']), /PRIVATE KEY/);
});
