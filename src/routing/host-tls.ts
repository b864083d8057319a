// Chooses the certificate of one host.
import { createHash } from 'node:crypto';
import type { Visibility } from '../objects/kingress-spec.ts';
import type { SharedHost } from '../settings/shared-hosts.ts';
import type { Loss, Records } from './arbitration.ts';
import { type Claim, sharedHostNamed } from './plan.ts';
import { keyOf, type Rule } from './rule.ts';
import { wildcardOver } from './tls-entries.ts';
import type { World } from './world.ts';

export interface Served {
  /** The Secret, as `namespace/name`. */
  readonly secret: string;
  readonly source: 'tls entry' | 'shared host' | 'certificate';
  /** The KIngress whose `tls` entry won. */
  readonly owner?: string;
}

/** Where a listener has no entry, its default certificate serves. */
export interface HostTls {
  readonly ExternalIP: Served | undefined;
  readonly ClusterLocal: Served | undefined;
  readonly losses: readonly Loss[];
  /** Why the host's routes cannot be called served yet. */
  readonly waiting: string | undefined;
}

export interface TlsContest {
  readonly host: string;
  readonly claims: readonly Claim[];
  readonly won: readonly Rule[];
  readonly previous: HostTls | undefined;
  readonly records: Records;
}

/** The name of a Certificate that this controller asks for, and of its Secret. Stored in users' clusters. */
export function certificateName(dnsName: string): string {
  const readable = dnsName.replace('*', 'wildcard').replaceAll('.', '-').slice(0, 40).replace(/-+$/, '');
  return `portico-${readable}-${createHash('sha256').update(dnsName).digest('hex').slice(0, 8)}`;
}

export function sharedHostSecret({ host, tls }: SharedHost, { installation }: Pick<World, 'installation'>) {
  return tls && `${installation.systemNamespace}/${'secret' in tls ? tls.secret : certificateName(host)}`;
}

export function certificateKey(host: string, visibility: Visibility): string {
  return `certificate of ${keyOf(host, { visibility, path: '', headers: [] })}`;
}

export function chooseTls(contest: TlsContest, world: World): HostTls | undefined {
  const { host, won, previous } = contest;
  const shared = sharedHostNamed(host, world);
  const operatorSecret = shared && sharedHostSecret(shared, world);
  const losses: Loss[] = [];
  let waiting: string | undefined;

  const choose = (visibility: Visibility, candidates: readonly Served[]): Served | undefined => {
    // Every candidate is read, so that all that may be needed are fetched at once.
    const states = candidates.map(({ secret }) => world.secret(secret));
    const first = states.findIndex(({ pair, pending }) => pair || pending);
    if (!states[first]?.pending) return candidates[first];
    waiting = `Secret "${candidates[first]?.secret}" is being read`;
    const present = previous?.[visibility];
    return present && world.secret(present.secret).pair ? present : undefined;
  };

  const external: Served[] = operatorSecret
    ? [{ secret: operatorSecret, source: 'shared host' }]
    : ownEntries(contest, 'ExternalIP', world, losses);
  const namespaces = new Set(won.filter(({ visibility }) => visibility === 'ExternalIP').map((rule) => rule.namespace));
  if (shared || namespaces.size > 0) {
    for (const { namespace, secret } of [...world.certificates(wildcardOver(host)), ...world.certificates(host)]) {
      const usable = namespace === world.installation.systemNamespace || (!shared && namespaces.has(namespace));
      if (usable) external.push({ secret, source: 'certificate' });
    }
  }

  const ExternalIP = choose('ExternalIP', external);
  const ClusterLocal = choose('ClusterLocal', ownEntries(contest, 'ClusterLocal', world, losses));
  if (operatorSecret && !ExternalIP) {
    waiting ??= `shared host ${host} has no certificate yet: Secret "${operatorSecret}" ${world.secret(operatorSecret).problem}`;
  }
  return ExternalIP || ClusterLocal || waiting || losses.length > 0
    ? { ExternalIP, ClusterLocal, losses, waiting }
    : undefined;
}

/** The Secrets that KIngresses name for a host, best first. Only those who serve the host have a say. */
function ownEntries(contest: TlsContest, visibility: Visibility, world: World, losses: Loss[]): Served[] {
  const { host, claims, won, previous, records } = contest;
  const entries = claims.flatMap(({ kingress, tls }) => {
    if (!tls || !won.some((rule) => rule.owner === kingress.id && rule.visibility === visibility)) return [];
    const [secret] = tls.secrets;
    const { pair, pending, problem } = world.secret(secret);
    if (!pair && !pending) {
      const detail = `Secret "${secret}" ${problem}`;
      const fix = 'store a certificate and its key in tls.crt and tls.key';
      const field = `${tls.field}.secretName`;
      losses.push({ owner: kingress.id, problem: { reason: 'InvalidCertificate', field, detail, fix } });
    }
    const recorded = claims.length > 1 && records(kingress.id, certificateKey(host, visibility));
    const rank = `${+!recorded}${+(previous?.[visibility]?.owner !== kingress.id)}${kingress.createdAt} ${kingress.id}`;
    return { owner: kingress.id, tls, secret, rank, good: pair !== undefined };
  });
  entries.sort((a, b) => (a.rank < b.rank ? -1 : 1));

  const [winner, ...rivals] = entries.filter(({ good }) => good);
  for (const { owner, tls, secret } of rivals) {
    if (secret === winner?.secret) continue;
    const detail = `${host} is served with the certificate of KIngress "${winner?.owner}", not Secret "${secret}"`;
    const fix = 'remove one of the two tls entries';
    losses.push({ owner, problem: { reason: 'CertificateConflict', field: tls.field, detail, fix } });
  }
  const served = (owner: string, secret: string): Served => ({ secret, source: 'tls entry', owner });
  return [
    ...entries.map(({ owner, secret }) => served(owner, secret)),
    ...entries.flatMap(({ owner, tls }) => tls.secrets.slice(1).map((secret) => served(owner, secret))),
  ];
}
