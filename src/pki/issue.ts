// The X.509 library is large, so the controller reaches this file only through identity.ts.

// The X.509 library requires this polyfill to be loaded before it.
import 'reflect-metadata';
import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const DAY_MS = 86_400_000;
const CLOCK_SKEW_MS = 3_600_000;
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const USAGES = { server: x509.ExtendedKeyUsage.serverAuth, client: x509.ExtendedKeyUsage.clientAuth };

/** A certificate and its PKCS#8 key, both as PEM. */
export interface Issued {
  readonly certificate: string;
  readonly key: string;
}

interface Validity {
  /** The default is 365. */
  readonly days?: number;
  readonly now?: Date;
}

export interface AuthorityRequest extends Validity {
  readonly commonName: string;
  /** With an issuer, the new authority is an intermediate one. */
  readonly issuer?: Issued;
}

export interface CertificateRequest extends Validity {
  /** These names may include IP addresses. */
  readonly dnsNames: readonly string[];
  readonly commonName?: string;
  /** The default is `server`. */
  readonly usages?: readonly (keyof typeof USAGES)[];
  /** The default is a new P-256 key. */
  readonly key?: KeyObject;
  readonly extensions?: readonly { oid: string; der: Uint8Array }[];
}

export function createAuthority({ commonName, issuer, ...validity }: AuthorityRequest): Promise<Issued> {
  return signed(issuer, [{ CN: [commonName] }], newKey(), validity, [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
  ]);
}

export function issueCertificate(authority: Issued, request: CertificateRequest): Promise<Issued> {
  const { dnsNames, commonName, usages = ['server'], key = newKey(), extensions = [] } = request;
  const names = dnsNames.map((value) => new x509.GeneralName(isIP(value) ? 'ip' : 'dns', value));
  const standard = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension(usages.map((usage) => USAGES[usage])),
    ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names.map((name) => name.toJSON()))] : []),
  ];
  return signed(authority, [commonName ? { CN: [commonName] } : { O: ['net-portico'] }], key, request, [
    ...standard.filter(({ type }) => !extensions.some(({ oid }) => oid === type)),
    ...extensions.map(({ oid, der }) => new x509.Extension(oid, false, new Uint8Array(der))),
  ]);
}

function newKey(): KeyObject {
  return generateKeyPairSync('ec', { namedCurve: ALGORITHM.namedCurve }).privateKey;
}

async function signed(
  issuer: Issued | undefined,
  subject: x509.JsonName,
  key: KeyObject,
  { days = 365, now = new Date() }: Validity,
  extensions: x509.Extension[],
): Promise<Issued> {
  const publicKey = new x509.PublicKey(new Uint8Array(createPublicKey(key).export({ format: 'der', type: 'spki' })));
  const parent = issuer && new x509.X509Certificate(issuer.certificate);
  const signer = (issuer ? createPrivateKey(issuer.key) : key).export({ format: 'der', type: 'pkcs8' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: parent?.subjectName ?? subject,
    notBefore: new Date(now.getTime() - CLOCK_SKEW_MS),
    notAfter: new Date(now.getTime() + days * DAY_MS),
    publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', signer, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    extensions: [
      ...extensions,
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(parent?.publicKey ?? publicKey),
    ],
  });
  return {
    certificate: `${certificate.toString('pem')}\n`,
    key: key.export({ format: 'pem', type: 'pkcs8' }).toString(),
  };
}
