// Gateways and the API server learn of a new authority some time after it is stored. So a successor is trusted long
// before it signs, and the authority that it replaces stays trusted until it expires.

import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { AuthorityRequest, CertificateRequest, Issued } from './issue.ts';
import { checkKeyPair, type KeyPair, readCertificates } from './key-pair.ts';

export const PROBE_SERVER_NAME = 'probe.portico.invalid';

const DAY_MS = 86_400_000;
const AUTHORITY_DAYS = 3650;
const SUCCESSOR_DUE_DAYS = 3 * 365;
const SUCCESSOR_WAIT_DAYS = 180;
const LEAF_DAYS = 365;
const LEAF_DUE_DAYS = 120;

export interface Identity {
  /** The PEM bundle of authorities. */
  readonly trust: string;
  /** Serves xDS and the webhooks, and is the client certificate of probes. */
  readonly controller: KeyPair;
  /** For the gateways' probe listener. It is no client certificate, so no gateway can pass for the controller. */
  readonly probe: KeyPair;
}

export interface Issuer {
  createAuthority(request: AuthorityRequest): Promise<Issued>;
  issueCertificate(authority: Issued, request: CertificateRequest): Promise<Issued>;
}

type SecretData = Record<string, string>;
type Role = 'signer' | 'successor' | 'controller' | 'probe';

export function readIdentity(data: SecretData | undefined): Identity | undefined {
  const trust = readCertificates(data?.['ca.crt'] ?? '').join('');
  const controller = data && pairOf(data, 'controller');
  const probe = data && pairOf(data, 'probe');
  return trust && controller && probe ? { trust, controller, probe } : undefined;
}

/** The data that the identity's Secret should hold now: `stored` itself when nothing is due. Mends what is damaged. */
export async function renewIdentity(
  issuer: Issuer,
  stored: SecretData | undefined,
  dnsNames: string[],
  now = new Date(),
): Promise<SecretData> {
  const daysLeft = (pem: string) => (Date.parse(new X509Certificate(pem).validTo) - now.getTime()) / DAY_MS;
  const kept = (role: Role) => {
    const pair = stored && pairOf(stored, role);
    return pair && daysLeft(pair.chain) > 0 ? { certificate: pair.chain, key: pair.key.reveal() } : undefined;
  };
  const newAuthority = () =>
    issuer.createAuthority({ commonName: `net-portico CA ${now.toISOString()}`, days: AUTHORITY_DAYS, now });

  let successor: Issued | undefined = kept('successor');
  let current: Issued | undefined = kept('signer');
  if (successor) {
    const waited = AUTHORITY_DAYS - daysLeft(successor.certificate);
    // After a long shutdown the signer may not last the whole wait; then half of what it has left must do.
    if (!current || waited >= Math.min(SUCCESSOR_WAIT_DAYS, daysLeft(current.certificate))) {
      [current, successor] = [successor, undefined];
    }
  }
  const signer = current ?? (await newAuthority());
  if (daysLeft(signer.certificate) < SUCCESSOR_DUE_DAYS) successor ??= await newAuthority();

  const leaf = async (role: Role, names: string[], usages: ('server' | 'client')[]): Promise<Issued> => {
    const pair = kept(role);
    const serves =
      pair &&
      daysLeft(pair.certificate) > LEAF_DUE_DAYS &&
      namesExactly(pair.certificate, names) &&
      new X509Certificate(pair.certificate).verify(new X509Certificate(signer.certificate).publicKey);
    if (serves) return pair;
    return issuer.issueCertificate(signer, {
      commonName: `net-portico ${role}`,
      dnsNames: names,
      usages,
      days: LEAF_DAYS,
      now,
    });
  };

  const authorities = readCertificates([stored?.['ca.crt'], signer.certificate, successor?.certificate].join('\n'));
  const data = {
    'ca.crt': [...new Set(authorities)].filter((pem) => daysLeft(pem) > 0).join(''),
    ...entriesOf('signer', signer),
    ...entriesOf('successor', successor),
    ...entriesOf('controller', await leaf('controller', dnsNames, ['server', 'client'])),
    ...entriesOf('probe', await leaf('probe', [PROBE_SERVER_NAME], ['server'])),
  };
  return stored && Object.entries(data).every(([key, value]) => (stored[key] ?? '') === value) ? stored : data;
}

function pairOf(data: SecretData, role: Role): KeyPair | undefined {
  const pair = checkKeyPair(data[`${role}.crt`], data[`${role}.key`]);
  return 'problem' in pair ? undefined : pair;
}

/** A role that is vacant keeps its keys, empty, so that a merge patch clears it too. */
function entriesOf(role: Role, issued: Issued | undefined): SecretData {
  return { [`${role}.crt`]: issued?.certificate ?? '', [`${role}.key`]: issued?.key ?? '' };
}

function namesExactly(pem: string, names: string[]): boolean {
  const certificate = new X509Certificate(pem);
  return (
    certificate.subjectAltName?.split(', ').length === names.length &&
    names.every((name) => (isIP(name) ? certificate.checkIP(name) : certificate.checkHost(name)))
  );
}
