// Chooses the certificate of one host.
import type { Certificate } from '../objects/certificate.ts';
import type { Visibility } from '../objects/kingress-spec.ts';
import { covers } from '../pki/key-pair.ts';
import type { SharedHost } from '../settings/shared-hosts.ts';
import type { Loss } from './arbitration.ts';
import { certificateName, certificatesFor, coveringDefault, isValidFor, needsCertificate } from './certificates.ts';
import { sharedHostNamed } from './plan.ts';
import { rankEntries, type Served, type TlsContest } from './tls-contest.ts';
import { wildcardOver } from './tls-entries.ts';
import type { World } from './world.ts';

/** Where a listener has no entry, its default certificate serves. */
export interface HostTls {
  readonly ExternalIP: Served | undefined;
  readonly ClusterLocal: Served | undefined;
  readonly losses: readonly Loss[];
  /** Why the host's routes cannot be called served yet. */
  readonly waiting: string | undefined;
}

export function sharedHostSecret({ host, tls }: SharedHost, { installation }: Pick<World, 'installation'>) {
  return tls && `${installation.systemNamespace}/${'secret' in tls ? tls.secret : certificateName(host)}`;
}

export function chooseTls(contest: TlsContest, world: World): HostTls | undefined {
  const { host, previous } = contest;
  const shared = sharedHostNamed(host, world);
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

  // Ranked even where the operator's may win: a controller that starts must learn of every Secret before it lists them.
  const contested: Loss[] = [];
  const entries = shared?.tls ? [] : rankEntries(contest, 'ExternalIP', world, contested);
  const candidates = shared
    ? [...operatorsOwn(shared, contest, world), ...entries]
    : [...entries, ...issued(contest, world)];
  const ExternalIP = choose('ExternalIP', candidates);
  const overruled = shared && ExternalIP && ExternalIP.source !== 'tls entry';
  if (!overruled) losses.push(...contested);
  const ClusterLocal = choose('ClusterLocal', rankEntries(contest, 'ClusterLocal', world, losses));
  if (!ExternalIP) waiting ??= awaitedCertificate(contest, shared, world);
  return ExternalIP || ClusterLocal || waiting || losses.length > 0
    ? { ExternalIP, ClusterLocal, losses, waiting }
    : undefined;
}

/** On a shared host, each of these comes before any tenant's `tls` entry. */
function operatorsOwn(shared: SharedHost, contest: TlsContest, world: World): Served[] {
  const served = (secret: string | undefined): Served[] => (secret ? [{ secret, source: 'shared host' }] : []);
  const named = served(sharedHostSecret(shared, world));
  return [...named, ...issued(contest, world), ...served(shared.tls ? undefined : coveringDefault(shared.host, world))];
}

/** The Secrets of Certificates: wildcards first, and those that have expired last. */
function issued({ host, won }: TlsContest, world: World): Served[] {
  const certificates = certificatesFor(host, won, world).filter(({ secret }) => {
    const { pair } = world.secret(secret);
    return !pair || covers(pair.dnsNames, host);
  });
  const expired = ({ secret }: Certificate) => {
    const { pair } = world.secret(secret);
    return Number(pair !== undefined && !isValidFor(pair, host));
  };
  const wildcard = wildcardOver(host);
  return certificates
    .sort((a, b) => expired(a) - expired(b))
    .map(({ secret, namespace, dnsNames }) => ({
      secret,
      source: 'certificate',
      ...(namespace === world.installation.systemNamespace && dnsNames.includes(wildcard) && { wildcard }),
    }));
}

/** A host without a certificate is not served if the operator gave it one, or if all that plain HTTP does is redirect. */
function awaitedCertificate(contest: TlsContest, shared: SharedHost | undefined, world: World): string | undefined {
  const { host, won } = contest;
  const progress = (certificates: readonly Certificate[]) =>
    certificates.map(({ id, message }) => `Certificate "${id}" is not issued${message && `: ${message}`}`).join('; ') ||
    'a Certificate is being asked for';

  if (shared?.tls) {
    const secret = sharedHostSecret(shared, world) ?? '';
    const asked = world.certificates(host).filter((each) => each.secret === secret && each.state !== 'ready');
    const why = asked.length > 0 ? progress(asked) : `Secret "${secret}" ${world.secret(secret).problem}`;
    return `shared host ${host} has no certificate yet: ${why}`;
  }
  const redirects = won.some(({ redirectToHttps }) => redirectToHttps);
  if (!redirects || !needsCertificate(contest, world) || coveringDefault(host, world)) return undefined;
  return `${host} redirects to HTTPS, and has no certificate yet: ${progress(certificatesFor(host, won, world))}`;
}
