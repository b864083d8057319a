// A DomainMapping's own labels must not decide whether it is authorized: it follows its target. In Serving's usual shape
// it delegates to the target's host, which takes care of that. With the feature domainmapping-direct-route-traffic it
// names the target's revisions itself, and the target has to be found from those.
import type { Inputs } from '../../inputs/inputs.ts';
import type { ServedService } from '../../model/rule.ts';
import { type KIngress, serviceNameOf } from '../../objects/kingress.ts';
import type { PathSpec } from '../../objects/kingress-spec.ts';
import { byText } from '../../objects/order.ts';
import type { PolicyChoice } from '../policies.ts';
import { isExempt, servedService } from '../served-service.ts';
import { labelSetsOf } from './route-metadata.ts';

/** Finds the KIngresses of Routes. */
export interface RouteFinder {
  byId(id: string): KIngress | undefined;
  /** The Routes that send a Kubernetes Service other requests than ACME challenges. */
  byBackend(service: string): readonly KIngress[];
}

export function backendIdsOf(namespace: string, paths: readonly PathSpec[]): string[] {
  return paths.flatMap(({ splits }) => splits.map(({ serviceName }) => `${namespace}/${serviceName.trim()}`));
}

/** The Service that one path of a DomainMapping serves, as far as its backends tell. */
export function mappedService(
  path: PathSpec,
  policy: PolicyChoice,
  { kingress: mapping, routes, inputs }: { kingress: KIngress; routes: RouteFinder; inputs: Inputs },
): ServedService {
  const { namespace } = mapping;
  const candidates = backendIdsOf(namespace, [path]).map((backend) => routesOf(backend, namespace, routes, inputs));
  const target = candidates.flat()[0];
  const service = servedService(
    {
      namespace,
      name: target ? serviceNameOf(target) : mapping.name,
      ownLabels: [],
      reportedLabels: { ...mapping.labels, ...target?.labels },
      policy,
    },
    inputs,
  );
  // Several Routes may lead to one revision. Any of them could be the target, so all of them have to be exempt.
  const allExempt = (found: readonly KIngress[]) =>
    found.length > 0 && found.every((route) => isExempt(namespace, labelSetsOf(route, inputs), inputs));
  return target && candidates.every(allExempt) ? { ...service, skipAuthorization: true } : service;
}

/**
 * Returns the Routes that a backend may belong to. During a rollout, a DomainMapping may still name a revision that its
 * Route no longer uses. The label on that revision's Service then identifies the Route.
 */
export function routesOf(backend: string, namespace: string, routes: RouteFinder, inputs: Inputs): KIngress[] {
  const knativeService = inputs.services.get(backend)?.knativeService;
  const labelled = knativeService ? routes.byId(`${namespace}/${knativeService}`) : undefined;
  const sending = routes.byBackend(backend).toSorted(byText(({ id }) => id));
  return labelled && (sending.length === 0 || sending.includes(labelled)) ? [labelled, ...sending] : sending;
}
