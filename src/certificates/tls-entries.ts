// Decides between the certificates that several owners name for one host.
import type { Inputs } from '../inputs/inputs.ts';
import type { Loss } from '../model/claim.ts';
import { certificateKey, type IsRecorded } from '../model/keys.ts';
import { byRank } from '../model/rank.ts';
import type { Visibility } from '../model/rule.ts';
import type { ArbitratedHost } from './candidates.ts';

/** A certificate that a host is, or could be, served with. */
export interface Served {
  /** The Secret, as `namespace/name`. */
  readonly secret: string;
  readonly source: 'tls entry' | 'shared host' | 'certificate';
  /** The owner whose `tls` entry names it. */
  readonly owner?: string;
  /**
   * The operator's wildcard name that the certificate comes from. It may serve any namespace, so a listener names the
   * wildcard once, and not each host under it.
   */
  readonly wildcard?: string;
}

export interface HostToServe extends ArbitratedHost {
  /** What this process chose the last time. */
  readonly previous: Readonly<Record<Visibility, Served | undefined>> | undefined;
  readonly isRecorded: IsRecorded;
}

/** The Secrets that owners name for a host, best first. Only an owner that holds a rule on the host has a say. */
export function rankEntries(host: HostToServe, visibility: Visibility, inputs: Inputs, losses: Loss[]): Served[] {
  const { name, claims, won, previous, isRecorded } = host;
  const entries = claims.flatMap(({ owner, tls }) => {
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
  entries.sort(byRank);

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
