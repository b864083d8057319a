// What a public host without a `tls` entry can be served with.
import { createHash } from 'node:crypto';
import type { Certificate } from '../objects/certificate.ts';
import { isTenant, type KIngress } from '../objects/kingress.ts';
import { covers, type KeyPair } from '../pki/key-pair.ts';
import { parseBoolean } from '../settings/boolean.ts';
import { isClusterLocalName } from './external-name.ts';
import { sharedHostNamed } from './plan.ts';
import { isChallenge, type Rule } from './rule.ts';
import type { TlsContest } from './tls-contest.ts';
import { wildcardOver } from './tls-entries.ts';
import type { Configuration, World } from './world.ts';

/** Serving's annotation, in its three spellings. */
const OPT_OUT = ['disable-external-domain-tls', 'disable-auto-tls', 'disableAutoTLS'].map(
  (name) => `networking.knative.dev/${name}`,
);

type View = Configuration & Pick<World, 'certificates' | 'secret'>;

/** The name of a Certificate that this controller asks for, and of its Secret. Stored in users' clusters. */
export function certificateName(dnsName: string): string {
  const readable = dnsName.replace('*', 'wildcard').replaceAll('.', '-').slice(0, 40).replace(/-+$/, '');
  return `portico-${readable}-${createHash('sha256').update(dnsName).digest('hex').slice(0, 8)}`;
}

export function isValidFor(pair: KeyPair | undefined, host: string): boolean {
  return pair !== undefined && covers(pair.dnsNames, host) && pair.notAfter.getTime() > Date.now();
}

/** Wildcards first. A tenant's serves only a host that is wholly that namespace's: its key would expose the others. */
export function certificatesFor(host: string, won: readonly Rule[], view: View): Certificate[] {
  const shared = sharedHostNamed(host, view) !== undefined;
  const rules = publicRules(won);
  if (!shared && rules.length === 0) return [];
  const isAllowed = ({ namespace }: Certificate) =>
    namespace === view.installation.systemNamespace || (!shared && rules.every((rule) => rule.namespace === namespace));
  return [...view.certificates(wildcardOver(host)), ...view.certificates(host)].filter(isAllowed);
}

export function defaultSecret({ settings, installation }: Configuration): string | undefined {
  const name = settings['certs-secret-name'];
  return name && `${settings['certs-secret-namespace'] ?? installation.systemNamespace}/${name}`;
}

/** The Secret of the default certificate, unless that is known not to be for this host. */
export function coveringDefault(host: string, view: View): string | undefined {
  const secret = defaultSecret(view);
  const state = secret ? view.secret(secret) : undefined;
  return state?.pending || covers(state?.pair?.dnsNames ?? [], host) ? secret : undefined;
}

/** Whether it falls to us to get a host a certificate. Shared hosts have a setting of their own for that. */
export function needsCertificate(
  { host, claims, won }: Pick<TlsContest, 'host' | 'claims' | 'won'>,
  configuration: Configuration,
): boolean {
  const { settings, network, installation } = configuration;
  if (settings['wildcard-certificates'] === 'off' || sharedHostNamed(host, configuration)) return false;
  // No issuer certifies an address or a single label.
  if (!/\.[a-z][^.]*$/.test(host) || isClusterLocalName(host, installation)) return false;
  const owners = new Set(publicRules(won).map(({ owner }) => owner));
  const serving = claims.filter(({ kingress }) => owners.has(kingress.id));
  const leftToUs = (kingress: KIngress) =>
    !(network.externalDomainTls && isTenant(kingress)) &&
    !OPT_OUT.some((key) => parseBoolean(kingress.annotations[key] ?? ''));
  return !serving.some(({ tls }) => tls) && serving.some(({ kingress }) => leftToUs(kingress));
}

function publicRules(won: readonly Rule[]): Rule[] {
  return won.filter((rule) => rule.visibility === 'ExternalIP' && !isChallenge(rule));
}
