// Finds the certificates that can serve a public host that has no `tls` entry.

import { createHash } from 'node:crypto';
import type { Certificate } from '../../api/certificate.ts';
import { byText } from '../../api/manifest.ts';
import { isClusterLocalName, wildcardOver } from '../../api/names.ts';
import type { SharedHost } from '../../features/mounts/shared-hosts.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { Claim } from '../../model/claim.ts';
import type { Rule } from '../../model/rule.ts';
import { isChallenge, isPublic } from '../../model/rules.ts';
import { covers, type KeyPair } from '../../pki/key-pair.ts';

/** One host, after its rules have been arbitrated. */
export interface ArbitratedHost {
  readonly name: string;
  readonly claims: readonly Claim[];
  /** The rules outside mounts that hold their keys. */
  readonly won: readonly Rule[];
}

/** The name of a Certificate that this controller asks for, and of its Secret. It is stored in users' clusters. */
export function certificateName(dnsName: string): string {
  const readable = dnsName.replace('*', 'wildcard').replaceAll('.', '-').slice(0, 40).replace(/-+$/, '');
  return `portico-${readable}-${createHash('sha256').update(dnsName).digest('hex').slice(0, 8)}`;
}

export function sharedHostSecret({ host, tls }: SharedHost, { installation }: Inputs): string | undefined {
  return tls && `${installation.systemNamespace}/${'secret' in tls ? tls.secret : certificateName(host)}`;
}

export function isValidFor(pair: KeyPair | undefined, host: string, { clock }: Inputs): boolean {
  return pair !== undefined && covers(pair.dnsNames, host) && !clock.hasPassed(pair.notAfter.getTime());
}

export function certificatesNamed(dnsName: string, inputs: Inputs): Certificate[] {
  return inputs.certificatesByName.get(dnsName).toSorted(byText(({ id }) => id));
}

/**
 * The Certificates that may serve a host, wildcards first. A tenant's Certificate serves only a host that is wholly
 * that namespace's, because the tenant has its key and could read the others' traffic.
 */
export function certificatesFor({ name, claims, won }: ArbitratedHost, inputs: Inputs): Certificate[] {
  const shared = inputs.sharedHost(name) !== undefined;
  const serving = publicClaims({ claims, won });
  if (!shared && serving.length === 0) return [];
  const isAllowed = ({ namespace }: Certificate) =>
    namespace === inputs.installation.systemNamespace ||
    (!shared && serving.every(({ owner }) => owner.namespace === namespace));
  return [...certificatesNamed(wildcardOver(name), inputs), ...certificatesNamed(name, inputs)].filter(isAllowed);
}

/** The Secret of the default certificate, as `namespace/name`. */
export function defaultSecret({ settings, installation }: Inputs): string | undefined {
  const name = settings['certs-secret-name'];
  return name && `${settings['certs-secret-namespace'] ?? installation.systemNamespace}/${name}`;
}

/** The Secret of the default certificate, unless that certificate is known not to be for this host. */
export function coveringDefault(host: string, inputs: Inputs): string | undefined {
  const secret = defaultSecret(inputs);
  const state = secret ? inputs.secret(secret) : undefined;
  return state?.pending || covers(state?.pair?.dnsNames ?? [], host) ? secret : undefined;
}

/** Whether net-portico has to get a certificate for a host. Shared hosts have a setting of their own for that. */
export function needsCertificate(host: ArbitratedHost, inputs: Inputs): boolean {
  if (inputs.settings['wildcard-certificates'] === 'off' || inputs.sharedHost(host.name)) return false;
  // No issuer certifies an address or a single label.
  if (!/\.[a-z][^.]*$/.test(host.name) || isClusterLocalName(host.name, inputs.installation)) return false;
  const serving = publicClaims(host);
  return !serving.some(({ tls }) => tls) && serving.some(({ wantsCertificate }) => wantsCertificate);
}

/** The claims that hold a public rule other than an ACME challenge. */
function publicClaims({ claims, won }: Omit<ArbitratedHost, 'name'>): Claim[] {
  const owners = new Set(won.filter((rule) => isPublic(rule) && !isChallenge(rule.match)).map(({ owner }) => owner));
  return claims.filter(({ owner }) => owners.has(owner.id));
}
