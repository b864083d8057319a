// Chooses the certificate of one host, also where several owners name one.

import { hash } from 'node:crypto';
import type { Certificate } from '../../api/certificate.ts';
import { byText } from '../../api/manifest.ts';
import { isClusterLocalName, wildcardOver } from '../../api/names.ts';
import { gatewayRejected } from '../../api/problem.ts';
import type { SharedHost } from '../../features/mounts/shared-hosts.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { Claim, Loss } from '../../model/claim.ts';
import { certificateKey, type IsRecorded, ranked } from '../../model/keys.ts';
import { isChallenge, isPublic, type Rule, type Visibility } from '../../model/rule.ts';
import { covers, type KeyPair } from '../../pki/key-pair.ts';
import { DEFAULT_CERTIFICATE_KEYS } from '../../settings/gateway.ts';

/** One host, after its rules have been arbitrated. */
export interface ArbitratedHost {
  readonly name: string;
  readonly claims: readonly Claim[];
  /** The rules outside mounts that hold their keys. */
  readonly won: readonly Rule[];
}

interface HostToServe extends ArbitratedHost {
  /** What this process chose the last time. */
  readonly previous: Readonly<Record<Visibility, Served | undefined>> | undefined;
  readonly isRecorded: IsRecorded;
}

/** A certificate that a host is, or could be, served with. */
export interface Served {
  /** The Secret, as `namespace/name`. */
  readonly secret: string;
  readonly source: 'tls entry' | 'shared host' | 'certificate' | 'default';
  /** The owner whose `tls` entry names it. */
  readonly owner?: string;
  /**
   * The operator's wildcard name that the certificate comes from. It may serve any namespace, so a listener names the
   * wildcard once, and not each host under it.
   */
  readonly wildcard?: string;
}

/** Where a listener has no certificate here, its default certificate serves. */
export interface HostTls {
  readonly ExternalIP: Served | undefined;
  readonly ClusterLocal: Served | undefined;
  readonly losses: readonly Loss[];
  /** Why the host's routes cannot be called served yet. */
  readonly waiting: string | undefined;
}

/** The version under which the rejection of a server name is recorded. A new certificate is worth another try. */
export function serverNameVersion(secret: string, inputs: Inputs): string {
  return `${secret} ${inputs.secret(secret).pair?.fingerprint256}`;
}

export function chooseTls(host: HostToServe, inputs: Inputs): HostTls | undefined {
  const shared = inputs.sharedHost(host.name);
  const losses: Loss[] = [];
  let waiting: string | undefined;

  const isLoadable = (served: Served): boolean => {
    const rejection = inputs.rejection(`server-name ${served.wildcard ?? host.name}`);
    if (!rejection || rejection.version !== serverNameVersion(served.secret, inputs)) return true;
    const what = `Secret "${served.secret}" for ${host.name}`;
    if (!served.owner) waiting = `a gateway refused ${what}: ${rejection.message}`;
    else losses.push({ owner: served.owner, problem: gatewayRejected('spec.tls', what, rejection.message) });
    return false;
  };
  const choose = (visibility: Visibility, candidates: readonly Served[]): Served | undefined => {
    // Every candidate is read, so that all the Secrets that may be needed are fetched at once.
    const available = candidates.filter(({ secret }) => inputs.secret(secret).pair || inputs.secret(secret).pending);
    // The rejection of a candidate matters only if no better one serves.
    const best = available.find(isLoadable);
    if (!best || !inputs.secret(best.secret).pending) return best;
    waiting = `Secret "${best.secret}" is being read`;
    const present = host.previous?.[visibility];
    return present && inputs.secret(present.secret).pair ? present : undefined;
  };

  // The entries are ranked even where the operator's certificate may win, because a controller that starts must learn
  // of every Secret before it lists them.
  const entryLosses: Loss[] = [];
  const entries = shared?.tls ? [] : rankEntries(host, 'ExternalIP', inputs, entryLosses);
  const candidates = shared
    ? [...operatorsOwn(shared, host, inputs), ...entries]
    : [...entries, ...issued(host, inputs)];
  const ExternalIP = choose('ExternalIP', candidates);
  const entriesMatter = !shared || !ExternalIP || ExternalIP.source === 'tls entry';
  if (entriesMatter) losses.push(...entryLosses);
  const ClusterLocal = choose('ClusterLocal', rankEntries(host, 'ClusterLocal', inputs, losses));
  if (!ExternalIP) waiting ??= awaitedCertificate(host, shared, inputs);
  if (!ExternalIP && !ClusterLocal && !waiting && losses.length === 0) return undefined;
  return { ExternalIP, ClusterLocal, losses, waiting };
}

/** The operator's certificates for a shared host, best first. All of them come before any tenant's `tls` entry. */
function operatorsOwn(shared: SharedHost, host: HostToServe, inputs: Inputs): Served[] {
  const served = (...secrets: (string | undefined)[]) =>
    secrets.flatMap((secret): Served[] => (secret ? [{ secret, source: 'shared host' }] : []));
  if (!shared.tls) return [...issued(host, inputs), ...served(coveringDefault(shared.host, inputs))];
  // After a change of the setting, the Secret that served until then goes on serving until the new one is there.
  const earlier = inputs.lastServingSecrets.get(shared.host) ?? host.previous?.ExternalIP?.secret;
  return [...served(sharedHostSecret(shared, inputs)), ...issued(host, inputs), ...served(earlier)];
}

/** The Secrets of Certificates. Wildcards come first, and expired ones last, behind a valid default certificate. */
function issued(host: HostToServe, inputs: Inputs): Served[] {
  const current: Served[] = [];
  const expired: Served[] = [];
  const wildcard = wildcardOver(host.name);
  for (const { secret, namespace, dnsNames } of certificatesFor(host, inputs)) {
    const { pair } = inputs.secret(secret);
    if (pair && !covers(pair.dnsNames, host.name)) continue;
    // A Certificate's spec is ahead of its Secret until it has been reissued, so both must have the wildcard.
    const isWildcard = dnsNames.includes(wildcard) && (!pair || pair.dnsNames.includes(wildcard));
    const isOperators = namespace === inputs.installation.systemNamespace && isWildcard;
    const group = pair && !isValidFor(pair, host.name, inputs) ? expired : current;
    group.push({ secret, source: 'certificate', ...(isOperators && { wildcard }) });
  }
  const secret = expired.length > 0 && coveringDefault(host.name, inputs);
  if (secret && isValidFor(inputs.secret(secret).pair, host.name, inputs)) current.push({ secret, source: 'default' });
  return [...current, ...expired];
}

/**
 * Says which certificate a host is waiting for, if it cannot be Ready without one. That is so for a shared host with
 * `tls` in its settings, and for a host that redirects HTTP to HTTPS and gets its certificate from net-portico.
 */
function awaitedCertificate(host: HostToServe, shared: SharedHost | undefined, inputs: Inputs): string | undefined {
  const { name, won } = host;
  if (shared?.tls) {
    const secret = sharedHostSecret(shared, inputs) ?? '';
    const asked = certificatesNamed(name, inputs).filter((each) => each.secret === secret && each.state !== 'ready');
    const why = asked.length > 0 ? describeProgress(asked) : `Secret "${secret}" ${inputs.secret(secret).problem}`;
    return `shared host ${name} has no certificate yet: ${why}`;
  }
  const redirects = won.some(({ redirectToHttps }) => redirectToHttps);
  if (!redirects || !needsCertificate(host, inputs) || coveringDefault(name, inputs)) return undefined;
  return `${name} redirects to HTTPS, and has no certificate yet: ${describeProgress(certificatesFor(host, inputs))}`;
}

function describeProgress(certificates: readonly Certificate[]): string {
  if (certificates.length === 0) return 'a Certificate is being asked for';
  return certificates
    .map(({ id, message }) => `Certificate "${id}" is not issued${message && `: ${message}`}`)
    .join('; ');
}

/** The Secrets that owners name for a host, best first. Only an owner that holds a rule on the host has a say. */
function rankEntries(host: HostToServe, visibility: Visibility, inputs: Inputs, losses: Loss[]): Served[] {
  const { name, claims, won, previous, isRecorded } = host;
  const claimants = claims.flatMap(({ owner, tls }) => {
    if (!tls || !won.some((rule) => rule.owner === owner.id && rule.match.visibility === visibility)) return [];
    const [secret] = tls.secrets;
    const { pair, pending, problem } = inputs.secret(secret);
    if (!pair && !pending) {
      const detail = `Secret "${secret}" ${problem}`;
      const fix = 'store a certificate and its key in tls.crt and tls.key';
      const field = `${tls.field}.secretName`;
      losses.push({ owner: owner.id, problem: { reason: 'InvalidCertificate', field, detail, fix } });
    }
    const recorded = claims.length > 1 && isRecorded(owner.id, certificateKey(name, visibility));
    return { owner, tls, secret, pair, recorded, holding: previous?.[visibility]?.owner === owner.id };
  });
  const entries = ranked(claimants);

  const [winner, ...rivals] = entries.filter(({ pair }) => pair);
  for (const { owner, tls, secret, pair } of rivals) {
    // Namespaces that share a host can only name copies of its Secret, so copies are no conflict.
    if (!winner || pair?.fingerprint256 === winner.pair?.fingerprint256) continue;
    const holder = `${winner.owner.kind} "${winner.owner.id}"`;
    const detail = `${name} is served with the certificate of ${holder}, not Secret "${secret}"`;
    const fix = 'remove one of the two tls entries, or give both the same certificate';
    losses.push({ owner: owner.id, problem: { reason: 'CertificateConflict', field: tls.field, detail, fix } });
  }
  const served = (owner: string, secret: string): Served => ({ secret, source: 'tls entry', owner });
  return [
    ...entries.map(({ owner, secret }) => served(owner.id, secret)),
    ...entries.flatMap(({ owner, tls }) => tls.secrets.slice(1).map((secret) => served(owner.id, secret))),
  ];
}

/** The name of a Certificate that this controller asks for, and of its Secret. It is stored in users' clusters. */
export function certificateName(dnsName: string): string {
  const readable = dnsName.replace('*', 'wildcard').replaceAll('.', '-').slice(0, 40).replace(/-+$/, '');
  return `portico-${readable}-${hash('sha256', dnsName).slice(0, 8)}`;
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
export function certificatesFor(host: ArbitratedHost, inputs: Inputs): Certificate[] {
  const { name } = host;
  const shared = inputs.sharedHost(name) !== undefined;
  const serving = publicClaims(host);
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
  const named = defaultSecret(inputs);
  if (!named) return undefined;
  // After a change of the setting, the Secret that served until then goes on serving until the new one is there.
  const { pair, pending } = inputs.secret(named);
  const secret = pair || pending ? named : inputs.lastServingSecrets.get(DEFAULT_CERTIFICATE_KEYS.external);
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
function publicClaims({ claims, won }: ArbitratedHost): Claim[] {
  const owners = new Set(won.filter((rule) => isPublic(rule) && !isChallenge(rule.match)).map(({ owner }) => owner));
  return claims.filter(({ owner }) => owners.has(owner.id));
}
