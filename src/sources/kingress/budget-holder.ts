// A rate limit has one budget for all the ways into a Service. Another Route or a hand-written KIngress can name that
// Service's revisions under a name of its own, so the budget goes by the revisions.
import { allOf } from '../../model/policy.ts';
import type { ServedService } from '../../model/rule.ts';
import { serviceNameOf } from '../../objects/kingress.ts';
import type { PathSpec } from '../../objects/kingress-spec.ts';
import type { PlanningContext } from './context.ts';
import { backendIdsOf, routesOf } from './mapping-target.ts';

/** A path that splits its requests between Services keeps a budget of its own, as it is charged before the choice. */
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
