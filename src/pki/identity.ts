// Gateways and the API server learn of a new authority some time after it is stored. So a successor is trusted long
// before it signs, and the authority that it replaces stays trusted until it expires.

import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { Worker } from 'node:worker_threads';
import type { AuthorityRequest, CertificateRequest, Issued } from './issue.ts';
import type { Order } from './issue-worker.ts';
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
  /** The controller serves xDS and the webhooks with this pair, and presents it as a client when it probes. */
  readonly controller: KeyPair;
  /** The gateways' probe listener serves this pair. It is not valid for clients, so no gateway can pose as the controller. */
  readonly probe: KeyPair;
}

interface Issuer {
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

/**
 * Returns the data that the identity's Secret should hold now, with whatever is due or damaged issued anew.
 * If nothing is, the result is the very object `stored`.
 */
export async function renewIdentity(
  issuer: Issuer,
  stored: SecretData | undefined,
  dnsNames: string[],
  now = new Date(),
): Promise<SecretData> {
  const daysLeft = (pem: string) => (Date.parse(new X509Certificate(pem).validTo) - now.getTime()) / DAY_MS;
  const kept = (role: Role) => {
    const pair = stored && pairOf(stored, role);
    if (!pair || daysLeft(pair.chain) <= 0) return undefined;
    return { certificate: pair.chain, key: pair.key.reveal() };
  };
  const newAuthority = () =>
    issuer.createAuthority({ commonName: `net-portico CA ${now.toISOString()}`, days: AUTHORITY_DAYS, now });

  let successor: Issued | undefined = kept('successor');
  let current: Issued | undefined = kept('signer');
  if (successor) {
    const waited = AUTHORITY_DAYS - daysLeft(successor.certificate);
    // After a long shutdown, the signer may expire before the usual wait is over. The successor then takes over
    // halfway between its own creation and that expiry.
    if (!current || waited >= Math.min(SUCCESSOR_WAIT_DAYS, daysLeft(current.certificate))) {
      current = successor;
      successor = undefined;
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
  if (stored && Object.entries(data).every(([key, value]) => (stored[key] ?? '') === value)) return stored;
  return data;
}

function pairOf(data: SecretData, role: Role): KeyPair | undefined {
  const pair = checkKeyPair(data[`${role}.crt`], data[`${role}.key`]);
  return 'problem' in pair ? undefined : pair;
}

/** A role without a certificate gets empty entries, because a merge patch leaves alone an entry that it omits. */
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

// Node never unloads a module. The X.509 library is large and is needed once in months, so it gets a thread that ends.

async function inWorker(workerData: Order): Promise<Issued> {
  const [issued] = await once(new Worker(new URL('./issue-worker.js', import.meta.url), { workerData }), 'message');
  return issued;
}

export const WORKER_ISSUER: Issuer = {
  createAuthority: (authority) => inWorker({ authority }),
  issueCertificate: (signer, leaf) => inWorker({ signer, leaf }),
};
