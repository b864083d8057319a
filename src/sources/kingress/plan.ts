// Plans a KIngress. When its present generation cannot be served at all, this decides what serves in its place.

import type { KIngress } from '../../api/kingress.ts';
import { groupBy } from '../../api/manifest.ts';
import { SETTINGS_NAME } from '../../api/names.ts';
import { distinct, internalError, invalid, type Problem } from '../../api/problem.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { Claim, Objection, Owner, Plan, RulesOf } from '../../model/claim.ts';
import { keyDigest, ruleKey } from '../../model/keys.ts';
import type { DraftRule } from '../../model/rule.ts';
import type { RouteFinder } from '../knative-routes.ts';
import { exceededLimit, MAX_PAIRS, OverLimit, Quota } from '../limits.ts';
import { planClaims } from './claims.ts';
import { type Generation, History, hostsOf, restrict } from './history.ts';
import { type Path, resolvePath, unavailable } from './path.ts';

/** What every step of planning one KIngress may read. */
export interface PlanningContext {
  readonly kingress: KIngress;
  readonly owner: Owner;
  readonly inputs: Inputs;
  readonly routes: RouteFinder;
  readonly rulesOf: RulesOf;
  readonly quota: Quota;
}

export type Planning = Omit<PlanningContext, 'quota'>;

interface KIngressPlan extends Plan {
  /** What has to be kept of the earlier generations. */
  readonly earlier: readonly Generation[];
}

const AUTHORIZATION_UNKNOWN: Problem = {
  reason: 'InvalidSettings',
  field: 'spec',
  detail: `${SETTINGS_NAME} asks for authorization but is invalid, and no earlier settings were saved, so nothing is served`,
  fix: `have the operator correct ${SETTINGS_NAME}`,
};

/** `earlier` is newest first. */
export function planKIngress(planning: Planning, earlier: readonly Generation[], objection?: Objection): KIngressPlan {
  const { kingress, inputs } = planning;
  const overLimit = exceededLimit(kingress.spec);
  if (overLimit) return planRefused(planning, earlier, [overLimit]);
  if (kingress.malformed.length > 0) return planRefused(planning, earlier, kingress.malformed);

  try {
    if (inputs.settingsHealth.live.authorizationUnknown) {
      return { claims: closedClaims(planning), problems: [AUTHORIZATION_UNKNOWN], earlier };
    }
    if (!objection) return planGeneration(planning, earlier);
    if (objection.problem.reason === 'LimitExceeded') return planRefused(planning, earlier, [objection.problem]);
    // After one rejection the earlier generations serve. After two, the keys answer 503. After three, nothing is
    // claimed.
    const { problem, count } = objection;
    if (count === 1) return planGeneration(planning, earlier, problem);
    return { claims: count === 2 ? closedClaims(planning) : [], problems: [problem], earlier: [] };
  } catch (error) {
    return planRefused(planning, earlier, [error instanceof OverLimit ? error.problem : internalError(error)]);
  }
}

/** With an `objection`, no path of the generation may serve. */
function planGeneration(planning: Planning, earlier: readonly Generation[], objection?: Problem): KIngressPlan {
  const context = { ...planning, quota: new Quota() };
  const history = new History(earlier, context);
  const problems = objection ? [objection] : [];
  if (planning.kingress.spec.rules.length === 0) problems.push(invalid('spec.rules', 'there is no rule', 'add one'));
  const resolve = (path: Path) =>
    objection ? { rules: [unavailable(path, context)], problems: [objection] } : resolvePath(path, context);
  const { claims, waiting } = planClaims({ ...context, history, problems, resolve });
  return { claims, waiting, problems: distinct(problems), earlier: history.stillNeeded() };
}

/** Plans a generation that is refused whole. The one before it serves on, or else the keys that it held answer 503. */
function planRefused(planning: Planning, earlier: readonly Generation[], problems: readonly Problem[]): KIngressPlan {
  const claims = attempt(() => survivingClaims(planning, earlier)) ?? attempt(() => heldClaims(planning)) ?? [];
  return { claims, problems, earlier };
}

/**
 * Returns undefined if planning throws. The cause of a refusal, such as the KIngress's labels, may break its fallback
 * too.
 */
function attempt(plan: () => readonly Claim[] | undefined): readonly Claim[] | undefined {
  try {
    return plan();
  } catch {
    return undefined;
  }
}

/** The claims of the previous generation, less the hosts and paths that the refused one no longer has. */
function survivingClaims(
  planning: Planning,
  [previous, ...older]: readonly Generation[],
): readonly Claim[] | undefined {
  const { kingress, inputs } = planning;
  if (!previous || inputs.settingsHealth.live.authorizationUnknown) return undefined;
  const written = kingress.spec.rules.flatMap((rule) => {
    const paths = new Set(rule.http?.paths.map(({ path }) => path));
    return hostsOf(rule).map((host) => ({ key: `${rule.visibility} ${host}`, paths }));
  });
  const byHost = groupBy(written, ({ key }) => key);
  // A malformed spec does not show which paths its author meant to remove, so all of the previous ones stay.
  const spec =
    kingress.malformed.length > 0
      ? previous.spec
      : restrict(previous.spec, ({ host, match, spec: { path } }) =>
          (byHost.get(`${match.visibility} ${host}`) ?? []).some(({ paths }) => paths.has(path)),
        );
  return planGeneration({ ...planning, kingress: { ...kingress, hash: previous.hash, spec } }, older).claims;
}

/** The keys that the status records as held, so that no rival takes them while the KIngress is being mended. */
function heldClaims(planning: Planning): Claim[] {
  const { kingress, inputs } = planning;
  const held = new Set(inputs.heldKeys.get(kingress.id)?.split(' '));
  if (held.size === 0) return [];
  const isHeld = (key: string) => held.has(keyDigest(key));
  // A Route keeps all its paths here, because its mounts are made from the rules of its own hosts, and it does not hold
  // those under `per-service-hosts: drop`. What it does not hold is filtered out below.
  let room = MAX_PAIRS;
  const spec = restrict(kingress.spec, ({ key }) => (kingress.origin === 'route' || isHeld(key)) && room-- > 0);
  return closedClaims({ ...planning, kingress: { ...kingress, spec } })
    .map((claim) => ({ ...claim, rules: claim.rules.filter(({ match }) => isHeld(ruleKey(claim.host, match))) }))
    .filter(({ rules }) => rules.length > 0);
}

/** The claims of a generation, with every rule answering 503. */
function closedClaims(planning: Planning): Claim[] {
  const context = { ...planning, quota: new Quota() };
  const resolve = (path: Path) => {
    const rule = unavailable(path, context);
    // The labels or the policies may be what a gateway refuses, and a rule that serves nobody needs neither.
    const bare: DraftRule = { ...rule, service: { ...rule.service, labels: undefined, policies: undefined } };
    return { rules: [bare], problems: [] };
  };
  return planClaims({ ...context, history: new History([], context), problems: [], resolve }).claims;
}
