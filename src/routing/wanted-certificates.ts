// Which certificates to ask for.
import { type Certificate, hasFailed } from '../objects/certificate.ts';
import type { Labels } from '../objects/kingress.ts';
import { certificatesFor, coveringDefault, isValidFor, needsCertificate } from './certificates.ts';
import type { Host } from './host.ts';
import type { Facts, Router } from './router.ts';
import { wildcardOver } from './tls-entries.ts';
import { wildcards } from './wildcards.ts';

/** The DNS names that need a Certificate of ours, one each. */
export function wantedCertificates(router: Router, facts: Facts, namespaces: ReadonlyMap<string, Labels>): Set<string> {
  const { settings, installation } = facts;
  const wanted = new Set(settings['shared-hosts'].filter(({ tls }) => tls && 'issue' in tls).map(({ host }) => host));
  if (settings['wildcard-certificates'] === 'off') return wanted;

  for (const { dnsName, namespace } of wildcards(facts, namespaces)) {
    const isAnothers = (each: Certificate) =>
      !each.managed && [namespace, installation.systemNamespace].includes(each.namespace);
    if (!facts.certificates(dnsName).some(isAnothers)) wanted.add(dnsName);
  }
  for (const host of router.hosts.values()) if (needsItsOwn(host, wanted, facts)) wanted.add(host.name);
  return wanted;
}

function needsItsOwn({ name: host, claims, won }: Host, wanted: ReadonlySet<string>, facts: Facts): boolean {
  if (!needsCertificate({ host, claims, won }, facts) || coveringDefault(host, facts)) return false;
  const wildcard = wildcardOver(host);
  const usable = certificatesFor(host, won, facts);
  const own = usable.filter(({ dnsNames }) => !dnsNames.includes(wildcard));
  if (own.some(({ managed }) => !managed)) return false;

  const covering = usable.filter((each) => !own.includes(each) && (!each.managed || wanted.has(wildcard)));
  // A wildcard whose renewal failed still serves; asking for every host at once would use up the issuer's quota.
  if (covering.some(({ secret }) => isValidFor(facts.secret(secret).pair, host))) return false;
  const mayServe = (each: Certificate) => !hasFailed(each) || facts.secret(each.secret).pending;
  const coming = covering.length === 0 ? wanted.has(wildcard) : covering.some(mayServe);
  // One that the host already has is kept until the wildcard serves.
  return !coming || own.length > 0;
}
