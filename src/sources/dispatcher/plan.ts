// Turns a Dispatcher into claims. Each of its rules is replaced by the rules of its target, so a request passes the
// gateway once, and has the target's splits and policies. For example:
//
//   the Dispatcher:     /api -> cart                                 / -> storefront
//   cart's own rules:   / with Knative-Serving-Tag: beta -> cart-2   / -> 90% cart-1, 10% cart-2
//   the result:         /api with Knative-Serving-Tag: beta -> cart-2
//                       /api -> 90% cart-1, 10% cart-2
//                       / -> storefront-1

import type { Dispatcher } from '../../api/dispatcher.ts';
import { distinct, type Problem } from '../../api/problem.ts';
import type { Claim, Owner, Plan } from '../../model/claim.ts';
import { withoutHidden } from '../../model/precedence.ts';
import type { DraftRule } from '../../model/rule.ts';
import { finishRule, intersect, lacksBackend } from '../../model/rules.ts';
import { OverLimit, Quota } from '../limits.ts';
import { servedService, withLabelsAnswered } from '../policies.ts';
import { hostsOf, nameProblem, serviceProblem } from './address.ts';
import { byPrecedence, type Path, readPaths } from './paths.ts';
import { findTarget, mountOf, stripProblem, type TargetContext } from './target.ts';

export interface Planning extends TargetContext {
  readonly dispatcher: Dispatcher;
  readonly owner: Owner;
}

/** With an `objection`, every path answers 503. */
export function planDispatcher(planning: Planning, objection?: Problem): Plan {
  const { dispatcher, owner, inputs, routes } = planning;
  const nameless = nameProblem(dispatcher, routes, inputs);
  if (nameless) return { claims: [], problems: [nameless] };

  const problems = [objection, serviceProblem(dispatcher, inputs)].filter((problem) => problem !== undefined);
  const quota = new Quota();
  const paths = readPaths(dispatcher.rules, problems).map((path) => ({
    ...path,
    ofTarget: objection ? [] : targetRules(path, planning, quota, problems),
  }));
  // What a target does not take must not fall through to a shorter path. Usually the target's last rule hides the 503.
  const drafts = paths.sort(byPrecedence).flatMap((path) => [...path.ofTarget, unavailable(path, planning)]);
  const rules = withoutHidden(drafts.map(finishRule));
  const claims = hostsOf(dispatcher, inputs.installation).map(
    (host): Claim => ({ owner, host, mount: undefined, rules, tls: undefined, wantsCertificate: false }),
  );
  return { claims: rules.length > 0 ? claims : [], problems: distinct(problems) };
}

function placementOf({ field, match }: Path, { owner }: Planning) {
  const dispatched = { owner: owner.id, field };
  return { ...dispatched, match, redirectToHttps: false, probeHash: '0', dispatched };
}

function unavailable(path: Path, planning: Planning): DraftRule {
  const { namespace, name } = planning.dispatcher;
  return {
    ...placementOf(path, planning),
    mount: undefined,
    service: servedService({ namespace, name, ownLabels: [], reportedLabels: {} }, planning.inputs),
    action: { type: 'unavailable' },
    delegated: false,
  };
}

/** Every field that is not the placement comes from the target, so what holds for a Service holds on this way into it. */
function targetRules(path: Path, planning: Planning, quota: Quota, problems: Problem[]): DraftRule[] {
  const unstrippable = stripProblem(path);
  const target = unstrippable ? { problem: unstrippable } : findTarget(path, planning);
  if ('problem' in target) {
    problems.push(target.problem);
    return [];
  }

  const mount = mountOf(path, target.route, problems);
  const { id, policy } = planning.dispatcher;
  const labels = policy ? [{ name: policy.name, place: `on Dispatcher "${id}"` }] : [];
  const rules = target.rules.flatMap((rule) => {
    const match = intersect(path.match, rule.match);
    const service = withLabelsAnswered(rule.service, labels, planning.owner.id);
    return match ? { ...rule, ...placementOf(path, planning), match, mount, service } : [];
  });
  try {
    for (const rule of rules) quota.spend(rule);
  } catch (error) {
    if (!(error instanceof OverLimit)) throw error;
    problems.push({ ...error.problem, field: path.field });
    return [];
  }
  const failing = rules.find((rule) => rule.service.closed || lacksBackend(rule));
  if (failing) problems.push(failingTarget(path, target.route.id, failing));
  return rules;
}

function failingTarget({ field }: Path, id: string, { service: { closed } }: DraftRule): Problem {
  return {
    reason: closed?.reason ?? 'BackendNotFound',
    field: `${field}.service`,
    detail: closed
      ? `this way into Service "${id}" is closed: ${closed.detail}`
      : `Service "${id}" answers some requests with 503`,
    fix: closed?.fix ?? 'see its status',
  };
}
