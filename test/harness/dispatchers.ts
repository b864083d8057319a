// Builders for Dispatchers. An id is `namespace/name`.
import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { serviceFor } from '../../src/sources/dispatcher/address.ts';
import { expectCondition } from './conditions.ts';
import { domainMapping } from './objects.ts';
import { eventually } from './wait.ts';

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

/** The Service that the controller would make, for a test in which none leads. */
export function dispatcherService(id) {
  const [namespace, name] = id.split('/');
  return serviceFor({ namespace, name, uid: '' }, DEFAULT_INSTALLATION);
}

/** The id that a Dispatcher has as an owner of routes. */
export const ownerId = (id) => id.replace('/', '/dispatcher:');

/** Waits for a Dispatcher of a `startGateway` to have this Ready status, and a message that matches. */
export function untilDispatcher({ api }, id, wanted, message?) {
  return eventually(`Dispatcher ${id} to be Ready=${wanted}`, () =>
    expectCondition(api.get(`Dispatcher.portico.knative.dev ${id}`), wanted, message),
  );
}
