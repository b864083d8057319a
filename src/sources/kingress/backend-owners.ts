// Finds the Services whose revisions a path leads to.
//
// A DomainMapping's own labels must not decide whether it is authorized: it follows its target. In Serving's usual shape
// it delegates to the target's host, which takes care of that. With the feature domainmapping-direct-route-traffic it
// names the target's revisions itself, and the target has to be found from those.

import { type KIngress, serviceNameOf } from '../../api/kingress.ts';
import type { PathSpec } from '../../api/kingress-spec.ts';
import { byText } from '../../api/manifest.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { allOf } from '../../model/policy.ts';
import type { ServedService } from '../../model/rule.ts';
import { labelSetsOf, type RouteFinder } from '../knative-routes.ts';
import { isExempt, type PolicyChoice, servedService } from '../policies.ts';
import type { PlanningContext } from './plan.ts';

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

/**
 * A rate limit has one budget for all the ways into a Service. Another Route or a hand-written KIngress can name that
 * Service's revisions under a name of its own, so the budget goes by the revisions. A path that splits its requests
 * between Services keeps a budget of its own, as it is charged before the choice.
 */
export function withBudgetHolder(service: ServedService, path: PathSpec, context: PlanningContext): ServedService {
  if (allOf({ service }, 'rateLimit').length === 0) return service;
  const splits = path.splits.filter(({ percent }) => percent !== 0);
  const backends = backendIdsOf(service.namespace, [{ ...path, splits }]);
  const [holder, ...others] = new Set(backends.map((backend) => holderOf(backend, context)));
  const isAnother = holder !== undefined && holder !== service.name && others.length === 0;
  return isAnother ? { ...service, budgetHolder: holder } : service;
}

function holderOf(backend: string, { kingress, routes, inputs }: PlanningContext): string | undefined {
  const knativeService = inputs.services.get(backend)?.knativeService;
  if (knativeService !== undefined || kingress.origin === 'route') return knativeService;
  const [sender] = routesOf(backend, kingress.namespace, routes, inputs);
  return sender && serviceNameOf(sender);
}
