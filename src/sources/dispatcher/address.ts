// A Dispatcher's cluster-local name. As for a Route, an ExternalName Service makes that name lead to the gateway. The API
// server admits one Service for each name, which decides between a Dispatcher and whatever else wants it.

import type { Dispatcher } from '../../api/dispatcher.ts';
import type { Manifest } from '../../api/manifest.ts';
import {
  DISPATCHER_LABEL,
  gatewayHostname,
  INTERNAL_SERVICE,
  type Installation,
  PORTICO_API,
} from '../../api/names.ts';
import { invalid, type Problem, quote } from '../../api/problem.ts';
import { normalizeHost } from '../../config/scalars.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { namesOurGateway } from '../backend.ts';
import type { RouteFinder } from '../knative-routes.ts';

const SERVICE_NAME = /^[a-z](?:[a-z0-9-]{0,61}[a-z0-9])?$/;

type Named = Pick<Dispatcher, 'namespace' | 'name'>;

export function fullHostOf({ namespace, name }: Named, { clusterDomain }: Installation): string {
  return `${name}.${namespace}.svc.${clusterDomain}`;
}

/** The names by which a pod's resolver finds the Service. */
export function hostsOf(dispatcher: Named, installation: Installation): string[] {
  const short = `${dispatcher.name}.${dispatcher.namespace}`;
  return [short, `${short}.svc`, fullHostOf(dispatcher, installation)];
}

/** The Service is stored in users' clusters, and the controller has no right to change it afterwards. */
export function serviceFor({ namespace, name, uid }: Named & { uid: string }, installation: Installation): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: {
      namespace,
      name,
      labels: { [DISPATCHER_LABEL]: name },
      ownerReferences: [{ apiVersion: PORTICO_API, kind: 'Dispatcher', name, uid, controller: true }],
    },
    spec: {
      type: 'ExternalName',
      externalName: gatewayHostname(INTERNAL_SERVICE, installation),
      ports: [{ name: 'http2', port: 80, appProtocol: 'kubernetes.io/h2c' }],
    },
  };
}

/** Why a Dispatcher cannot have its name. It then has neither routes nor an address. */
export function nameProblem({ id, name }: Dispatcher, routes: RouteFinder, inputs: Inputs): Problem | undefined {
  const field = 'metadata.name';
  if (!SERVICE_NAME.test(name)) {
    const fix = 'use up to 63 lower-case letters, digits and "-", and begin with a letter';
    return invalid(field, `${quote(name)} cannot name a Kubernetes Service`, fix);
  }
  const taken = (holder: string): Problem => ({
    reason: 'RouteConflict',
    field,
    detail: `the name is taken by ${holder} "${id}"`,
    fix: 'give the Dispatcher another name; it takes this one when the holder goes',
  });
  const service = inputs.services.get(id);
  // Serving copies a Route's labels to its Services, so our label on one of those means nothing.
  if (service?.placeholderOf || routes.byId(id)) return taken('the Knative Service, Route or tag');
  return service && service.dispatcher !== name ? taken('the Kubernetes Service') : undefined;
}

/** Somebody has edited the Dispatcher's own Service. */
export function serviceProblem({ id }: Dispatcher, inputs: Inputs): Problem | undefined {
  const service = inputs.services.get(id);
  if (!service || namesOurGateway(normalizeHost(service.externalName ?? ''), inputs.installation)) return undefined;
  const detail = `its Service "${id}" no longer leads to the gateway`;
  return { reason: 'RouteConflict', field: 'metadata.name', detail, fix: 'delete that Service, and it is made anew' };
}
