import { execFile } from 'node:child_process';
import { createPrivateKey, generateKeyPairSync, X509Certificate } from 'node:crypto';
import { inspect, promisify } from 'node:util';
import test from 'ava';
import { findEnvoy } from '../../../src/cli/dev/envoy.ts';
import type { Issued } from '../../../src/pki/issue.ts';
import { checkKeyPair, covers, type KeyPair, readCertificates } from '../../../src/pki/key-pair.ts';
import { ecKey, type LeafOptions, rsaKey, testAuthority } from '../../harness/certificates.ts';

const envoy = await findEnvoy();
const authority = await testAuthority(await testAuthority());
const leaf = (options?: LeafOptions) => authority.issue(['Apps.example.com', '*.example.org'], options);
const extension = (oid: string, hex: string) => ({ extensions: [{ oid, der: Buffer.from(hex, 'hex') }] });
const ec = await leaf();
const rsa = await leaf({ key: rsaKey() });
const otherRsa = await leaf({ key: rsaKey() });

function accepted({ certificate, key }: Issued): KeyPair {
  const pair = checkKeyPair(certificate, key);
  if ('problem' in pair) throw new Error(pair.problem);
  return pair;
}

function keyAs({ key }: Issued, type: 'pkcs1' | 'sec1' | 'pkcs8', passphrase?: string): string {
  const cipher = passphrase && 'aes-256-cbc';
  return createPrivateKey(key).export({ format: 'pem', type, cipher, passphrase }).toString();
}

const jwkOf = ({ key }: Issued) => createPrivateKey(key).export({ format: 'jwk' });

function withParts(pair: Issued, parts: object): Issued {
  const key = createPrivateKey({ format: 'jwk', key: { ...jwkOf(pair), ...parts } });
  return { ...pair, key: key.export({ format: 'pem', type: 'pkcs8' }).toString() };
}

function withWrongSecretHalf(pair: Issued, other: Issued, part = 'd'): Issued {
  return withParts(pair, { [part]: jwkOf(other)[part] });
}

/** Adding a multiple of a prime to `qi` changes no signature. */
function withUnreducedCoefficient(pair: Issued): Issued {
  const [qi, p] = ['qi', 'p'].map((part) => BigInt(`0x${Buffer.from(jwkOf(pair)[part], 'base64url').toString('hex')}`));
  return withParts(pair, { qi: Buffer.from((qi + p).toString(16).padStart(258, '0'), 'hex').toString('base64url') });
}

function envoyLoads({ certificate, key }: Issued): Promise<boolean> {
  const tls = {
    '@type': 'type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext',
    common_tls_context: {
      tls_certificates: [{ certificate_chain: { inline_string: certificate }, private_key: { inline_string: key } }],
    },
  };
  const listener = {
    address: { socket_address: { address: '127.0.0.1', port_value: 0 } },
    filter_chains: [{ transport_socket: { name: 'tls', typed_config: tls } }],
  };
  const config = JSON.stringify({ static_resources: { listeners: [listener] } });
  return promisify(execFile)(envoy, ['--mode', 'validate', '--config-yaml', config]).then(
    () => true,
    () => false,
  );
}

const both = ({ certificate, key }: Issued, edit: (pem: string) => string) => ({
  certificate: edit(certificate),
  key: edit(key),
});
const cutShort = (pem: string) => pem.replace(/\n.{64}\n/, '\n');

const sound = {
  'RSA-2048': rsa,
  'P-256 with its chain': { ...ec, certificate: ec.certificate + authority.certificate },
  'P-384': await leaf({ key: ecKey('P-384') }),
  'P-521': await leaf({ key: ecKey('P-521') }),
  Ed25519: await leaf({ key: generateKeyPairSync('ed25519').privateKey }),
  'a common name alone': await authority.issue([], { commonName: 'apps.example.com' }),
  'a thousand names': await authority.issue(Array.from({ length: 1000 }, (_, n) => `h${n}.example.com`)),
  'an IP address alone': await authority.issue(['10.0.0.1']),
};

const unsound: Record<string, [Issued, RegExp]> = {
  junk: [{ ...ec, certificate: 'junk' }, /tls.crt holds no PEM certificate/],
  'a missing certificate': [{ ...ec, certificate: '' }, /tls.crt is missing/],
  'a missing key': [{ ...ec, key: '' }, /tls.key is missing/],
  'a swapped pair': [{ certificate: ec.key, key: ec.certificate }, /swapped/],
  'base64 twice': [both(ec, btoa), /base64-encoded twice/],
  'a damaged key': [{ ...ec, key: cutShort(ec.key) }, /key in tls.key is damaged/],
  'a damaged issuer': [{ ...ec, certificate: ec.certificate + cutShort(authority.certificate) }, /certificate 2/],
  'a chain in reverse': [{ ...ec, certificate: authority.certificate + ec.certificate }, /put that one first/],
  "another certificate's key": [{ ...ec, key: authority.key }, /does not match/],
  'a key of another type': [{ ...ec, key: rsa.key }, /does not match/],
  'an EC key with a wrong secret half': [withWrongSecretHalf(ec, authority), /damaged/],
  ...Object.fromEntries(
    ['d', 'p', 'q', 'dp', 'dq', 'qi'].map((part) => [
      `an RSA key with a wrong ${part}`,
      [withWrongSecretHalf(rsa, otherRsa, part), /damaged/],
    ]),
  ),
  'an RSA key whose qi is not reduced': [withUnreducedCoefficient(rsa), /damaged/],
  'an encrypted PKCS#8 key': [{ ...ec, key: keyAs(ec, 'pkcs8', 'secret') }, /encrypted/],
  'an encrypted PKCS#1 key': [{ ...rsa, key: keyAs(rsa, 'pkcs1', 'secret') }, /encrypted/],
  'RSA-1024': [await leaf({ key: rsaKey(1024) }), /only 1024 bits/],
  secp256k1: [await leaf({ key: ecKey('secp256k1') }), /unsupported curve secp256k1/],
  Ed448: [await leaf({ key: generateKeyPairSync('ed448').privateKey }), /unsupported type ed448/],
  'a certificate without a name': [await authority.issue([]), /neither a common name nor/],
  'an EC certificate that may not sign': [await leaf(extension('2.5.29.15', '03020308')), /digitalSignature/],
  'must-staple': [await leaf(extension('1.3.6.1.5.5.7.1.24', '3003020105')), /OCSP/],
};

const EC_PARAMETERS = '-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n';

for (const [how, [saved, original]] of Object.entries<[Issued, Issued]>({
  'with CRLF and a byte order mark': [both(ec, (pem) => `\uFEFF${pem.replaceAll('\n', '\r\n')}`), ec],
  'after text': [both(ec, (pem) => `Bag Attributes\n    friendlyName: apps\n${pem}`), ec],
  'indented and without a last newline': [both(ec, (pem) => pem.trim().replace(/^/gm, '  ')), ec],
  'as one file under both keys': [both(ec, () => ec.key + ec.certificate), ec],
  'as PKCS#1': [{ ...rsa, key: keyAs(rsa, 'pkcs1') }, rsa],
  'as SEC1 after its parameters': [{ ...ec, key: EC_PARAMETERS + keyAs(ec, 'sec1') }, ec],
})) {
  test(`a pair saved ${how} gives the same bytes as a tidy one`, (t) => {
    const { chain, key } = accepted(saved);
    t.deepEqual({ certificate: chain, key: key.reveal() }, original);
  });
}

for (const [what, pair] of Object.entries(sound)) {
  test(`${what} is accepted, and Envoy loads it`, async (t) => {
    const { chain, key } = accepted(pair);
    t.is(chain, pair.certificate);
    t.true(await envoyLoads({ certificate: chain, key: key.reveal() }));
  });
}

for (const [what, [pair, problem]] of Object.entries(unsound)) {
  test(`${what} is refused, as Envoy would, without quoting the key`, async (t) => {
    const verdict = JSON.stringify(checkKeyPair(pair.certificate, pair.key));
    t.regex(verdict, problem);
    t.notRegex(verdict, /[A-Za-z0-9+/]{24}/);
    t.false(await envoyLoads(pair));
  });
}

for (const [bytes, problem] of [
  [1800, /damaged/],
  [4096, /tls.key has \d+ bytes, and the limit is 5120/],
] as const) {
  test(`an RSA key with a prime of ${bytes} bytes is refused before it signs`, (t) => {
    const huge = Buffer.alloc(bytes, 0xab).toString('base64url');
    const { certificate, key } = withParts(rsa, { p: huge, dp: huge });
    t.regex(checkKeyPair(certificate, key).problem, problem);
  });
}

test('a key that is too long for any type but RSA is refused before OpenSSL computes with it', (t) => {
  const { privateKey } = generateKeyPairSync('dsa', { modulusLength: 1024, divisorLength: 160 });
  const der = privateKey.export({ format: 'der', type: 'pkcs8' });
  for (const label of ['PRIVATE KEY', 'RSA PRIVATE KEY', 'EC PRIVATE KEY']) {
    const padded = Buffer.concat([der, Buffer.alloc(1024)]).toString('base64');
    const key = `-----BEGIN ${label}-----\n${padded}\n-----END ${label}-----\n`;
    t.regex(checkKeyPair(rsa.certificate, key).problem, /tls.key has \d+ bytes, and the limit is 1024/);
  }
});

test('a chain that no common client would take is refused', (t) => {
  const copies = Math.floor((100 * 1024) / new X509Certificate(ec.certificate).raw.length);
  const leafAlone = new X509Certificate(ec.certificate).toString();
  t.truthy(checkKeyPair(leafAlone.repeat(copies), ec.key).chain);
  t.regex(
    checkKeyPair(leafAlone.repeat(copies + 1), ec.key).problem,
    /tls.crt have \d+ bytes, and the limit is 102400/,
  );
});

test("a pair tells its leaf's names, fingerprint and expiry", async (t) => {
  const pair = await leaf({ now: new Date('2030-01-01T00:00:00Z'), days: 2 });
  t.like(accepted(pair), {
    dnsNames: ['apps.example.com', '*.example.org'],
    fingerprint256: new X509Certificate(pair.certificate).fingerprint256,
  });
  t.is(accepted(pair).notAfter.toISOString(), '2030-01-03T00:00:00.000Z');
});

test('a key shows in no way of printing its pair', (t) => {
  const pair = accepted(ec);
  const printed = [JSON.stringify(pair), inspect(pair, { showHidden: true, customInspect: false }), `${pair.key}`];
  for (const text of printed) t.notRegex(text, /BEGIN PRIVATE KEY/);
});

test('a bundle yields its sound certificates and nothing else', (t) => {
  const bundle = `# roots\n${authority.certificate}${ec.key}${cutShort(rsa.certificate)}${ec.certificate}`;
  t.deepEqual(readCertificates(bundle), [authority.certificate, ec.certificate]);
});

test('a wildcard covers exactly one label, in any case', (t) => {
  const hosts = ['A.example.com.', 'a.b.example.com', 'example.com', 'aexample.com', 'apps.test', 'x.apps.test'];
  t.deepEqual(
    hosts.filter((host) => covers(['*.example.com', 'Apps.test'], host)),
    ['A.example.com.', 'apps.test'],
  );
});
