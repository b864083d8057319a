// Decides between the `tls` entries that KIngresses have for one host.

import type { Visibility } from '../objects/kingress-spec.ts';
import { byText } from '../objects/order.ts';
import type { Loss, Records } from './arbitration.ts';
import type { Claim } from './plan.ts';
import { keyOf, type Rule } from './rule.ts';
import type { World } from './world.ts';

export interface Served {
  /** The Secret, as `namespace/name`. */
  readonly secret: string;
  readonly source: 'tls entry' | 'shared host' | 'certificate';
  /** The KIngress whose `tls` entry won. */
  readonly owner?: string;
  /** The operator's wildcard that it comes from. That may serve anybody, so a gateway need not know each host. */
  readonly wildcard?: string;
}

export interface TlsContest {
  readonly host: string;
  readonly claims: readonly Claim[];
  readonly won: readonly Rule[];
  readonly previous: Readonly<Record<Visibility, Served | undefined>> | undefined;
  readonly records: Records;
}

/** Its digest is stored in the winner's status. */
export function certificateKey(host: string, visibility: Visibility): string {
  return `certificate of ${keyOf(host, { visibility, path: '', headers: [] })}`;
}

/** The Secrets that KIngresses name for a host, best first. Only those who serve the host have a say. */
export function rankEntries(contest: TlsContest, visibility: Visibility, world: World, losses: Loss[]): Served[] {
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
    return { owner: kingress.id, tls, secret, rank, pair };
  });
  entries.sort(byText(({ rank }) => rank));

  const [winner, ...rivals] = entries.filter(({ pair }) => pair);
  for (const { owner, tls, secret, pair } of rivals) {
    // Namespaces that share a host can only name copies of its Secret.
    if (pair?.fingerprint256 === winner?.pair?.fingerprint256) continue;
    const detail = `${host} is served with the certificate of KIngress "${winner?.owner}", not Secret "${secret}"`;
    const fix = 'remove one of the two tls entries, or give both the same certificate';
    losses.push({ owner, problem: { reason: 'CertificateConflict', field: tls.field, detail, fix } });
  }
  const served = (owner: string, secret: string): Served => ({ secret, source: 'tls entry', owner });
  return [
    ...entries.map(({ owner, secret }) => served(owner, secret)),
    ...entries.flatMap(({ owner, tls }) => tls.secrets.slice(1).map((secret) => served(owner, secret))),
  ];
}
