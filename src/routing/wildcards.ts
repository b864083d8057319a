// Which certificates to ask for.
import type { Certificate } from '../objects/certificate.ts';
import type { Labels } from '../objects/kingress.ts';
import { isHostname } from '../settings/hostname.ts';
import { selects } from '../settings/selector.ts';
import { parseTemplate, renderTemplate } from '../settings/template.ts';
import type { Host } from './host.ts';
import { sharedHostNamed } from './plan.ts';
import type { Facts, Router } from './router.ts';
import { isChallenge } from './rule.ts';
import { wildcardOver } from './tls-entries.ts';
import type { Configuration } from './world.ts';

const SYSTEM_NAMESPACE = /^(?:kube-|knative-|openshift-)|^(?:kourier-system|istio-system|cert-manager)$/;
/** Stands for whatever differs from one Service to the next. */
const VARIES = '\0';

type Shape = { readonly perNamespace: boolean; over(namespace: string, domain: string): string };

/** The widest wildcard that `domain-template` allows. A wildcard covers one label, so only the first may vary. */
export function wildcardShape(domainTemplate: string): Shape | { readonly problem: string } {
  const template = parseTemplate(domainTemplate);
  if ('problem' in template) return template;
  const over = (Namespace: string, Domain: string) =>
    wildcardOver(
      renderTemplate(template, ({ field }) =>
        field === 'Namespace' ? Namespace : field === 'Domain' ? Domain : VARIES,
      ),
    );
  const sample = over('a', 'example.com').toLowerCase();
  if (sample.includes(VARIES)) return { problem: 'a label other than its first differs from one Service to the next' };
  if (!sample.startsWith('*.') || sample === '*.com') return { problem: "its first label is part of the domain's" };
  return {
    perNamespace: sample !== over('b', 'example.com').toLowerCase(),
    over: (...names) => over(...names).toLowerCase(),
  };
}

/** The DNS names that need a Certificate of ours, one each. */
export function wantedCertificates(router: Router, facts: Facts, namespaces: ReadonlyMap<string, Labels>): Set<string> {
  const { settings, installation } = facts;
  const wanted = new Set(settings['shared-hosts'].filter(({ tls }) => tls && 'issue' in tls).map(({ host }) => host));
  if (settings['wildcard-certificates'] === 'off') return wanted;

  const usable = (dnsName: string, namespace: string) =>
    facts.certificates(dnsName).filter((each) => [namespace, installation.systemNamespace].includes(each.namespace));
  for (const { dnsName, namespace } of wildcards(facts, namespaces)) {
    if (usable(dnsName, namespace).every(({ managed }) => managed)) wanted.add(dnsName);
  }

  for (const host of router.hosts.values()) {
    const namespace = namespaceInNeed(host, facts);
    if (namespace === undefined) continue;
    const wildcard = wildcardOver(host.name);
    const covering = usable(wildcard, namespace).filter(({ managed }) => !managed || wanted.has(wildcard));
    const own = usable(host.name, namespace);
    // A wildcard whose renewal failed still serves; asking for every host at once would use up the issuer's quota.
    const serves = ({ secret }: Certificate) => (facts.secret(secret).pair?.notAfter.getTime() ?? 0) > Date.now();
    const coming = covering.length === 0 ? wanted.has(wildcard) : covering.some(({ state }) => state !== 'failed');
    if (covering.some(serves) || own.some(({ managed }) => !managed)) continue;
    if (!coming || own.length > 0) wanted.add(host.name);
  }
  return wanted;
}

function wildcards({ settings, network, installation }: Configuration, namespaces: ReadonlyMap<string, Labels>) {
  const shape = wildcardShape(network.domainTemplate);
  if ('problem' in shape) return [];
  const selector = settings['wildcard-namespace-selector'];
  const ours = [installation.systemNamespace, installation.gatewayNamespace];
  const picked = [...namespaces]
    .filter(
      ([name, labels]) =>
        !SYSTEM_NAMESPACE.test(name) && !ours.includes(name) && (!selector || selects(selector, labels)),
    )
    .map(([name]) => name);
  return (shape.perNamespace ? picked : [installation.systemNamespace])
    .flatMap((namespace) => network.domains.map((domain) => ({ namespace, dnsName: shape.over(namespace, domain) })))
    .filter(({ dnsName }) => isHostname(dnsName.slice('*.'.length)));
}

/** The namespace behind a public host that has no `tls` entry, and that an issuer could certify. */
function namespaceInNeed({ name, won, claims }: Host, configuration: Configuration): string | undefined {
  if (!/\.[a-z][^.]*$/.test(name) || sharedHostNamed(name, configuration)) return undefined;
  const served = won.filter((rule) => rule.visibility === 'ExternalIP' && !isChallenge(rule));
  const hasEntry = claims.some(({ tls, kingress }) => tls && served.some(({ owner }) => owner === kingress.id));
  return hasEntry ? undefined : served[0]?.namespace;
}
