import type { Inputs } from '../../inputs/inputs.ts';
import type { Owner } from '../../model/owner.ts';
import type { KIngress } from '../../objects/kingress.ts';
import type { RulesOf } from '../../table/source.ts';
import type { Budget } from './limits.ts';
import type { RouteFinder } from './mapping-target.ts';

/** What every step of planning one KIngress may read. */
export interface PlanningContext {
  readonly kingress: KIngress;
  readonly owner: Owner;
  readonly inputs: Inputs;
  readonly routes: RouteFinder;
  readonly rulesOf: RulesOf;
  readonly budget: Budget;
}
