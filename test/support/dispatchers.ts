// Builders for Dispatchers. An id is `namespace/name`.
import { domainMapping } from './objects.ts';

/** `rules` are as in the spec, except that a header's value may be given as plain text. */
export function dispatcher(id, rules) {
  const [namespace, name] = id.split('/');
  const exact = ([header, value]) => [header, typeof value === 'string' ? { exact: value } : value];
  const spelled = rules.map((rule) =>
    rule.headers ? { ...rule, headers: Object.fromEntries(Object.entries(rule.headers).map(exact)) } : rule,
  );
  const metadata = { namespace, name };
  return { apiVersion: 'portico.knative.dev/v1alpha1', kind: 'Dispatcher', metadata, spec: { rules: spelled } };
}

/** The KIngress of a DomainMapping that is named for its host. The controller makes the Service that it names. */
export function dispatcherMapping(id, name, options) {
  return domainMapping(id, name, options)[0];
}

/** The id that a Dispatcher has as an owner of routes. */
export const ownerId = (id) => id.replace('/', '/dispatcher:');
