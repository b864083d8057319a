// The wildcards that `wildcard-certificates: auto` stands for.
import type { Inputs } from '../inputs/inputs.ts';
import { isHostname } from '../settings/hostname.ts';
import { selects } from '../settings/selector.ts';
import { parseTemplate, renderTemplate } from '../settings/template.ts';
import { wildcardOver } from './candidates.ts';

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
