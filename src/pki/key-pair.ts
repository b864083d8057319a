// Envoy refuses a whole response for one Secret that it cannot load, and its TLS library is stricter than Node's.
// So this file refuses everything that Envoy is known to refuse. Its messages never quote a certificate or key.

import { createPrivateKey, type JsonWebKey, type KeyObject, sign, verify, X509Certificate } from 'node:crypto';
import { inspect } from 'node:util';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Certificate, id_ce_keyUsage, KeyUsage, Version } from '@peculiar/asn1-x509';

const REDACTED = '[redacted private key]';
const CURVES = new Set(['prime256v1', 'secp384r1', 'secp521r1']);
const KEY_FORMATS = new Map<string, 'pkcs8' | 'pkcs1' | 'sec1'>([
  ['PRIVATE KEY', 'pkcs8'],
  ['RSA PRIVATE KEY', 'pkcs1'],
  ['EC PRIVATE KEY', 'sec1'],
]);
const MIN_RSA_BITS = 2048;
const MAX_RSA_BITS = 8192;
/** The largest keys fit into these. OpenSSL computes with whatever numbers a key holds, for minutes if they are long. */
const MAX_KEY_BYTES = { rsa: 5120, other: 1024 };
/** The DER of an RSA key begins like this, in PKCS#1 or in PKCS#8. */
const RSA_KEY_HEX = /^3082.{4}02010[01](02|30..06092a864886f70d0101)/;
/** Clients that are built on OpenSSL or BoringSSL take no more, and reading a megabyte would take seconds. */
const MAX_CHAIN_BYTES = 100 * 1024;
const MAX_RSA_EXPONENT = 2n ** 33n;
const TLS_FEATURE = '1.3.6.1.5.5.7.1.24';
/** The TLS feature `status_request`, as the DER integer 5. */
const STATUS_REQUEST = Buffer.of(0x02, 0x01, 0x05);
const OBJECT_IDENTIFIER = 0x06;
const REISSUE = 'reissue it with an RSA key of 2048 bits or more, or an ECDSA key on P-256, P-384 or P-521';

/** Key material that stays out of logs, dumps and messages unless it is asked for by name. */
export class PrivateKey {
  readonly #pem: string;

  constructor(pem: string) {
    this.#pem = pem;
  }

  /** PKCS#8 PEM. */
  reveal(): string {
    return this.#pem;
  }

  toString(): string {
    return REDACTED;
  }

  toJSON(): string {
    return REDACTED;
  }

  [inspect.custom](): string {
    return REDACTED;
  }
}

export interface KeyPair {
  /** PEM, leaf first. */
  readonly chain: string;
  readonly key: PrivateKey;
  readonly fingerprint256: string;
  readonly dnsNames: string[];
  readonly notAfter: Date;
}

interface Problem {
  readonly problem: string;
}

export function checkKeyPair(certPem: string | undefined, keyPem: string | undefined): KeyPair | Problem {
  const chain = readChain(certPem);
  if ('problem' in chain) return chain;
  const key = readKey(keyPem);
  if ('problem' in key) return key;
  const [leaf] = chain;
  try {
    const fields = fieldsOf(leaf);
    const problem = mismatchProblem(chain, key) ?? leafProblem(leaf, fields) ?? damageProblem(leaf, key);
    if (problem) return { problem };
    // Envoy may refuse a key with explicit curve parameters or attributes. Converting it to JWK and back drops both.
    const plain = createPrivateKey({ format: 'jwk', key: key.export({ format: 'jwk' }) });
    return {
      chain: chain.join(''),
      key: new PrivateKey(plain.export({ format: 'pem', type: 'pkcs8' }).toString()),
      fingerprint256: leaf.fingerprint256,
      dnsNames: fields.dnsNames,
      notAfter: new Date(leaf.validTo),
    };
  } catch {
    return { problem: `the certificate in tls.crt has a malformed key or extension; ${REISSUE}` };
  }
}

/** The well-formed certificates of a bundle, each as PEM. */
export function readCertificates(pem: string): string[] {
  return certificateBlocks(pem).flatMap((block) => parseCertificate(block)?.toString() ?? []);
}

/** Whether a client would accept these names for the host. A wildcard stands for exactly one label. */
export function covers(dnsNames: readonly string[], host: string): boolean {
  const name = host.toLowerCase().replace(/\.$/, '');
  const wildcard = name.replace(/^[^.]+\./, '*.');
  return dnsNames.some((dnsName) => [name, wildcard].includes(dnsName.toLowerCase()));
}

function certificateBlocks(pem: string): PemBlock[] {
  return pemBlocks(pem).filter(({ label }) => label === 'CERTIFICATE');
}

/** OpenSSL passes over a wrong version, date or length of a key, for which Envoy refuses the whole chain or bundle. */
function parseCertificate({ der }: PemBlock): X509Certificate | undefined {
  try {
    const certificate = new X509Certificate(der);
    const { version, extensions, subjectPublicKeyInfo } = AsnConvert.parse(certificate.raw, Certificate).tbsCertificate;
    // The byte in front of a key says how many of its bits are padding.
    const hasWholeKey = der[der.indexOf(Buffer.from(subjectPublicKeyInfo.subjectPublicKey)) - 1] === 0;
    const hasVersion = version === Version.v3 || (!extensions && (version === Version.v1 || version === Version.v2));
    const hasDates = [certificate.validFrom, certificate.validTo].every((date) => !Number.isNaN(Date.parse(date)));
    return hasVersion && hasDates && hasWholeKey ? certificate : undefined;
  } catch {
    return undefined;
  }
}

function readChain(pem: string | undefined): [X509Certificate, ...X509Certificate[]] | Problem {
  if (!pem?.trim()) return { problem: 'tls.crt is missing or empty; put the PEM certificate chain there' };
  const blocks = certificateBlocks(pem);
  const bytes = blocks.reduce((sum, { der }) => sum + der.length, 0);
  if (bytes > MAX_CHAIN_BYTES) {
    const fix = "keep only the host's certificate and its issuers";
    return { problem: `the certificates in tls.crt have ${bytes} bytes, and the limit is ${MAX_CHAIN_BYTES}; ${fix}` };
  }
  const chain: X509Certificate[] = [];
  for (const block of blocks) {
    const certificate = parseCertificate(block);
    if (!certificate) {
      return { problem: `certificate ${chain.length + 1} in tls.crt is damaged or cut short; copy it in again` };
    }
    chain.push(certificate);
  }
  const [leaf, ...issuers] = chain;
  if (leaf) return [leaf, ...issuers];
  const hint = pem.includes('PRIVATE KEY-----')
    ? 'it holds a key, so tls.crt and tls.key may be swapped'
    : hintFor(pem);
  return { problem: `tls.crt holds no PEM certificate; ${hint}` };
}

function readKey(pem: string | undefined): KeyObject | Problem {
  if (!pem?.trim()) return { problem: "tls.key is missing or empty; put the certificate's PEM private key there" };
  const block = pemBlocks(pem).find(({ label }) => label.endsWith('PRIVATE KEY'));
  if (!block) return { problem: `tls.key holds no PEM private key; ${hintFor(pem)}` };
  if (block.encrypted) {
    return { problem: 'tls.key is encrypted; remove its passphrase with `openssl pkey -in tls.key -out plain.key`' };
  }
  const type = KEY_FORMATS.get(block.label);
  if (!type) return { problem: 'tls.key is in a format that TLS does not use; give a PKCS#8, PKCS#1 or SEC1 key' };
  const limit = MAX_KEY_BYTES[RSA_KEY_HEX.test(block.der.toString('hex', 0, 32)) ? 'rsa' : 'other'];
  if (block.der.length > limit) {
    const fix = `use an ECDSA key, or an RSA key of at most ${MAX_RSA_BITS} bits`;
    return { problem: `the key in tls.key has ${block.der.length} bytes, and the limit is ${limit}; ${fix}` };
  }
  try {
    return createPrivateKey({ key: block.der, format: 'der', type });
  } catch {
    return { problem: 'the key in tls.key is damaged or cut short; copy it in again' };
  }
}

function hintFor(text: string): string {
  return text.trimStart().startsWith(btoa('-----BEGIN').slice(0, 12))
    ? 'it is base64-encoded twice, so decode it once'
    : 'convert DER or PKCS#12 to PEM with openssl';
}

function mismatchProblem(chain: X509Certificate[], key: KeyObject): string | undefined {
  const position = chain.findIndex((certificate) => certificate.checkPrivateKey(key));
  if (position < 0) return 'tls.key does not match the certificate in tls.crt; use the key that it was issued for';
  if (position === 0) return undefined;
  return `tls.key matches certificate ${position + 1} in tls.crt; put that one first, then its issuers`;
}

function leafProblem(leaf: X509Certificate, fields: CertificateFields): string | undefined {
  const { asymmetricKeyType: type, asymmetricKeyDetails: details } = leaf.publicKey;
  const { modulusLength: bits = 0, publicExponent = 0n, namedCurve = 'unknown' } = details ?? {};
  if (type === 'rsa') {
    if (bits < MIN_RSA_BITS) return `the certificate has an RSA key of only ${bits} bits; ${REISSUE}`;
    if (bits > MAX_RSA_BITS) return `the certificate has an RSA key of ${bits} bits; use at most ${MAX_RSA_BITS}`;
    if (publicExponent >= MAX_RSA_EXPONENT) return "the certificate's RSA exponent is too large; use 65537";
  } else if (type === 'ec') {
    if (!CURVES.has(namedCurve)) return `the certificate has a key on the unsupported curve ${namedCurve}; ${REISSUE}`;
    if (!fields.namesItsCurve) return 'the certificate spells out its curve; reissue it with a named curve';
    if (!fields.maySign) {
      return "the certificate's key usage lacks digitalSignature; reissue it as a server certificate";
    }
  } else if (type !== 'ed25519') {
    return `the certificate has a key of the unsupported type ${type}; ${REISSUE}`;
  }
  if (!leaf.subjectAltName && !leaf.toLegacyObject().subject?.CN) {
    return 'the certificate has neither a common name nor a subject alternative name; reissue it for its host names';
  }
  if (fields.mustStaple) return 'the certificate demands OCSP stapling; reissue it without the must-staple extension';
  return undefined;
}

/** Matching a key to its certificate compares only the public half. A signature shows that the private half is sound. */
function damageProblem(leaf: X509Certificate, key: KeyObject): string | undefined {
  const damaged = 'the key in tls.key is damaged, or has more than two primes; copy it in again or replace it';
  const jwk = key.export({ format: 'jwk' });
  if (jwk.kty === 'RSA' && !rsaPartsAgree(jwk)) return damaged;
  const digest = key.asymmetricKeyType === 'ed25519' ? null : 'sha256';
  try {
    const signature = sign(digest, leaf.raw, { format: 'jwk', key: jwk });
    return verify(digest, leaf.raw, leaf.publicKey, signature) ? undefined : damaged;
  } catch {
    return damaged;
  }
}

/**
 * An RSA key holds its secret twice, as `d` and as the primes with their exponents. OpenSSL signs with whichever works,
 * but Envoy demands that both are right.
 */
function rsaPartsAgree(jwk: JsonWebKey): boolean {
  const integer = (part = '') => BigInt(`0x0${Buffer.from(part, 'base64url').toString('hex')}`);
  const [n, e, d, p, q] = [integer(jwk.n), integer(jwk.e), integer(jwk.d), integer(jwk.p), integer(jwk.q)];
  const isInverse = (inverse: bigint, of: bigint, modulus: bigint) =>
    inverse < modulus && (inverse * of) % modulus === 1n;
  const isExponent = (exponent: bigint, prime: bigint) =>
    isInverse(exponent, e, prime - 1n) && d % (prime - 1n) === exponent;
  return (
    p * q === n && isExponent(integer(jwk.dp), p) && isExponent(integer(jwk.dq), q) && isInverse(integer(jwk.qi), q, p)
  );
}

interface PemBlock {
  readonly label: string;
  /** This is empty if the block's END line is missing. */
  readonly der: Buffer;
  readonly encrypted: boolean;
}

/** Finds the PEM blocks in a text. It tolerates other text around them, indentation and any line ending. */
function pemBlocks(text: string): PemBlock[] {
  return text
    .split('-----BEGIN ')
    .slice(1)
    .flatMap((part) => {
      const label = /^([A-Z0-9 ]{1,40})-----/.exec(part)?.[1];
      if (!label) return [];
      const end = part.indexOf(`-----END ${label}-----`);
      const body = end < 0 ? '' : part.slice(`${label}-----`.length, end);
      const encrypted = label.startsWith('ENCRYPTED') || body.includes('Proc-Type:');
      return [{ label, der: Buffer.from(body, 'base64'), encrypted }];
    });
}

/** The fields that decide whether Envoy loads a certificate, and that node:crypto does not show. */
interface CertificateFields {
  readonly dnsNames: string[];
  readonly namesItsCurve: boolean;
  readonly maySign: boolean;
  readonly mustStaple: boolean;
}

/** Throws if the certificate is malformed. It uses only the X.509 library's schemas, which take half its memory. */
function fieldsOf({ raw, subjectAltName = '' }: X509Certificate): CertificateFields {
  const { extensions, subjectPublicKeyInfo } = AsnConvert.parse(raw, Certificate).tbsCertificate;
  const extension = (id: string) => extensions?.find(({ extnID }) => extnID === id)?.extnValue.buffer;
  const bytes = (buffer: ArrayBuffer | null | undefined) => Buffer.from(buffer ?? new ArrayBuffer(0));
  const usage = extension(id_ce_keyUsage);
  if (usage && !isPaddedWithZeros(bytes(usage))) throw new Error('the key usage is not DER');
  return {
    // Node escapes a comma inside a name, so one name cannot pass for two.
    dnsNames: subjectAltName
      .split(', ')
      .filter((name) => name.startsWith('DNS:'))
      .map((name) => name.slice('DNS:'.length).toLowerCase()),
    namesItsCurve: bytes(subjectPublicKeyInfo.algorithm.parameters)[0] === OBJECT_IDENTIFIER,
    maySign: !usage || AsnConvert.parse(usage, KeyUsage).toJSON().includes('digitalSignature'),
    mustStaple: bytes(extension(TLS_FEATURE)).includes(STATUS_REQUEST),
  };
}

/** After its tag and length, a BIT STRING says how many bits of its last byte are padding. */
function isPaddedWithZeros(bitString: Buffer): boolean {
  const [, , padding = 0] = bitString;
  return (bitString.at(-1) ?? 0) % 2 ** padding === 0;
}
