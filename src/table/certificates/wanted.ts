// Decides which certificates to ask for, the wildcards of `wildcard-certificates: auto` among them. Each one spends some
// of the issuer's quota.

import type { Certificate } from '../../api/certificate.ts';
import { groupBy } from '../../api/manifest.ts';
import { wildcardOver } from '../../api/names.ts';
import { isHostname } from '../../config/scalars.ts';
import { selects } from '../../config/selector.ts';
import { parseTemplate, renderTemplate } from '../../config/template.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import {
  type ArbitratedHost,
  certificateName,
  certificatesFor,
  certificatesNamed,
  coveringDefault,
  isValidFor,
  needsCertificate,
} from './choice.ts';

export function hasFailed({ state, overdueAt }: Certificate, { clock }: Inputs): boolean {
  return state === 'failed' || (state === 'pending' && clock.hasPassed(overdueAt));
}

/** The DNS names that need a Certificate of ours, one each. */
export function wantedCertificates(hosts: () => Iterable<ArbitratedHost>, inputs: Inputs): Set<string> {
  const { settings, installation } = inputs;
  const wanted = new Set(settings['shared-hosts'].filter(({ tls }) => tls && 'issue' in tls).map(({ host }) => host));
  if (settings['wildcard-certificates'] === 'off') return wanted;

  const needy = [...hosts()].filter((host) => needsCertificate(host, inputs) && !coveringDefault(host.name, inputs));
  const sharedWithoutTls = settings['shared-hosts'].filter(({ tls }) => !tls).map(({ host }) => host);
  const useful = new Set([...needy.map(({ name }) => name), ...sharedWithoutTls].map(wildcardOver));
  for (const { dnsName, namespace } of wildcards(inputs)) {
    const existing = certificatesNamed(dnsName, inputs).filter((each) =>
      [namespace, installation.systemNamespace].includes(each.namespace),
    );
    if (isLeftToAnother(existing, dnsName, inputs)) continue;
    // An existing wildcard is kept even if no host uses it. Otherwise it would be issued again whenever a namespace
    // lost its last Service and gained a new one. A wildcard for the whole cluster is requested before its first host.
    const clusterWide = namespace === installation.systemNamespace && settings['per-service-hosts'] === 'keep';
    if (useful.has(dnsName) || clusterWide || existing.some(({ managed }) => managed)) wanted.add(dnsName);
  }

  // A Certificate's name has so short a hash that a tenant can find a host with the same one. The name then goes to the
  // operator's host or wildcard, and otherwise to the host that has it already.
  const own = needy.filter((host) => needsItsOwn(host, wanted, inputs)).map(({ name }) => name);
  const holders = own.filter((name) => certificatesNamed(name, inputs).some(({ managed }) => managed));
  return new Set([...groupBy([...wanted, ...holders, ...own], certificateName).values()].map(([first]) => first));
}

/** Somebody else's Certificate spares a request. It replaces one of ours only once it can serve in its place. */
function isLeftToAnother(certificates: readonly Certificate[], dnsName: string, inputs: Inputs): boolean {
  const hasOurs = certificates.some(({ managed }) => managed);
  return certificates.some(
    ({ managed, secret }) => !managed && (!hasOurs || isValidFor(inputs.secret(secret).pair, dnsName, inputs)),
  );
}

function needsItsOwn(host: ArbitratedHost, wanted: ReadonlySet<string>, inputs: Inputs): boolean {
  const wildcard = wildcardOver(host.name);
  const usable = certificatesFor(host, inputs);
  const own = usable.filter(({ dnsNames }) => !dnsNames.includes(wildcard));
  if (isLeftToAnother(own, host.name, inputs)) return false;
  // A Namespace that has not been seen yet may turn out to be selected for a wildcard.
  const unseen = host.claims.map(({ owner }) => owner.namespace).filter((name) => !inputs.namespaces.get(name));
  if (own.length === 0 && unseen.some((name) => wildcard.includes(name))) return false;

  const covering = usable.filter((each) => !own.includes(each) && (!each.managed || wanted.has(wildcard)));
  // A wildcard whose renewal failed still serves. Asking for every host at once would use up the issuer's quota.
  if (covering.some(({ secret }) => isValidFor(inputs.secret(secret).pair, host.name, inputs))) return false;
  const mayServe = (each: Certificate) => !hasFailed(each, inputs) || inputs.secret(each.secret).pending;
  const coming = covering.length === 0 ? wanted.has(wildcard) : covering.some(mayServe);
  // A Certificate that the host already has is kept until the wildcard serves.
  return !coming || own.length > 0;
}

const SYSTEM_NAMESPACE = /^(?:kube-|knative-|openshift-)|^(?:kourier-system|istio-system|cert-manager)$/;
/** This character stands for whatever differs from one Service to the next. */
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

/**
 * The wildcards that may be requested. Each comes with the namespace in which somebody else's Certificate for the same
 * name would make the request unnecessary.
 */
export function wildcards({ settings, network, installation, namespaces }: Inputs) {
  const shape = wildcardShape(network.domainTemplate);
  if ('problem' in shape) return [];
  const selector = settings['wildcard-namespace-selector'];
  const ours = [installation.systemNamespace, installation.gatewayNamespace];
  const picked = [...namespaces.all()]
    .filter(
      ([name, labels]) =>
        !SYSTEM_NAMESPACE.test(name) && !ours.includes(name) && (!selector || selects(selector, labels)),
    )
    .map(([name]) => name);
  return (shape.perNamespace ? picked : [installation.systemNamespace])
    .flatMap((namespace) => network.domains.map((domain) => ({ namespace, dnsName: shape.over(namespace, domain) })))
    .filter(({ dnsName }) => isHostname(dnsName.slice('*.'.length)));
}
