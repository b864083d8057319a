import { generateKeyPairSync, type KeyObject } from 'node:crypto';
import { type CertificateRequest, createAuthority, type Issued, issueCertificate } from '../../src/pki/issue.ts';

export type LeafOptions = Omit<CertificateRequest, 'dnsNames'>;

interface TestAuthority extends Issued {
  issue(dnsNames: string[], options?: LeafOptions): Promise<Issued>;
}

let authorities = 0;

/** A new authority, self-signed unless it is given a parent. Clients trust its `certificate`. */
export async function testAuthority(issuer?: Issued): Promise<TestAuthority> {
  const authority = await createAuthority({ commonName: `Test CA ${++authorities}`, issuer });
  return { ...authority, issue: (dnsNames, options) => issueCertificate(authority, { dnsNames, ...options }) };
}

export function rsaKey(modulusLength = 2048): KeyObject {
  return generateKeyPairSync('rsa', { modulusLength }).privateKey;
}

export function ecKey(namedCurve: string): KeyObject {
  return generateKeyPairSync('ec', { namedCurve }).privateKey;
}

export function tlsSecret(namespace: string, name: string, { certificate, key }: Issued) {
  const base64 = (text: string) => Buffer.from(text).toString('base64');
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace, name },
    type: 'kubernetes.io/tls',
    data: { 'tls.crt': base64(certificate), 'tls.key': base64(key) },
  };
}

/** A Knative Certificate that fills the Secret of the same name. `ready` is its Ready condition. */
export function knativeCertificate(
  id: string,
  dnsName: string,
  { labels = {}, ready = { status: 'True' }, challenges = [] } = {},
) {
  const [namespace, name] = id.split('/');
  return {
    apiVersion: 'networking.internal.knative.dev/v1alpha1',
    kind: 'Certificate',
    metadata: { namespace, name, labels },
    spec: { dnsNames: [dnsName], secretName: name },
    status: { conditions: [{ type: 'Ready', ...ready }], http01Challenges: challenges },
  };
}
