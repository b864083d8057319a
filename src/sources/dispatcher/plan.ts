// Turns a Dispatcher into claims. Each of its rules is replaced by the rules of its target, so a request passes the
// gateway once, and has the target's splits and policies. For example:
//
//   the Dispatcher:     /api -> cart                                 / -> storefront
//   cart's own rules:   / with Knative-Serving-Tag: beta -> cart-2   / -> 90% cart-1, 10% cart-2
//   the result:         /api with Knative-Serving-Tag: beta -> cart-2
//                       /api -> 90% cart-1, 10% cart-2
//                       / -> storefront-1
import type { Dispatcher } from '../../api/dispatcher.ts';
import type { KIngress } from '../../api/kingress.ts';
import { REWRITE_ANNOTATION, STRAYS_ANNOTATION } from '../../api/names.ts';
import { distinct, invalid, type Problem, quote } from '../../api/problem.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { Claim, Owner, Plan, RulesOf } from '../../model/claim.ts';
import { bySpecificity, withoutHidden } from '../../model/precedence.ts';
import { type DraftRule, finishRule, intersect, lacksBackend, type MountOptions, type Rule } from '../../model/rule.ts';
import type { RouteFinder } from '../knative-routes.ts';
import { OverLimit, Quota } from '../limits.ts';
import { readMountOptions, taggedName } from '../mount.ts';
import { servedService, withLabelsAnswered } from '../policies.ts';
import { fullHostOf, hostsOf, nameProblem, serviceProblem } from './address.ts';
import { type Path, readPaths } from './paths.ts';

const LABEL = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/;
/** A stripped prefix becomes part of cookies' names and paths. */
const STRIPPABLE = /^[A-Za-z0-9._~/-]+$/;

export interface Planning {
  readonly dispatcher: Dispatcher;
  readonly owner: Owner;
  readonly inputs: Inputs;
  readonly routes: RouteFinder;
  readonly rulesOf: RulesOf;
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
  const drafts = paths.sort(bySpecificity).flatMap((path) => [...path.ofTarget, unavailable(path, planning)]);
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

interface Target {
  readonly route: KIngress;
  /** There is one for each tag that a header can choose, and then one for the traffic split. */
  readonly rules: readonly Rule[];
}

/** Finds the Route that a rule of a Dispatcher names, and the rules by which that Route serves pods. */
function findTarget({ spec, field }: Path, planning: Planning): Target | { problem: Problem } {
  const { inputs, routes, rulesOf } = planning;
  const { namespace } = planning.dispatcher;
  const name = spec.service.trim();
  const tag = spec.tag?.trim();
  if (!LABEL.test(name)) {
    const fix = `write the bare, lower-case name of a Knative Service or Route in "${namespace}"; no other namespace can be reached`;
    return { problem: invalid(`${field}.service`, `${quote(name)} is not a name`, fix) };
  }
  const id = `${namespace}/${name}`;
  const route = routes.byId(id);
  if (!route) return notFound(`${field}.service`, ...whyNoRoute(id, inputs));

  const host = fullHostOf({ namespace, name: tag ? taggedName(name, tag, inputs) : name }, inputs.installation);
  // Only a Route's own rules are taken, and none that leads on to another host, so no chain of Dispatchers can loop. The
  // test of the path leaves out ACME challenges, which are exempt from authorization.
  const rules = rulesOf(host).filter(
    ({ owner, match, delegated }) => owner === route.id && match.path === '/' && !delegated,
  );
  if (rules.length > 0) return { route, rules };
  if (!tag) return notFound(`${field}.service`, `Service "${id}" is not served on ${host}`, 'see its status');
  const fix = 'add that tag to its spec.traffic, or correct the tag';
  return notFound(`${field}.tag`, `Service "${id}" has no tag ${quote(tag)}`, fix);
}

function whyNoRoute(id: string, inputs: Inputs): [detail: string, fix: string] {
  const service = inputs.services.get(id);
  if (service?.dispatcher) return [`"${id}" is a Dispatcher`, 'name a Knative Service or Route, or copy its rules'];
  if (service?.knativeService && !service.placeholderOf) {
    return [`"${id}" is a revision`, `give it a tag, and name the Service "${service.knativeService}" with that tag`];
  }
  if (service && !service.placeholderOf) return [`"${id}" is a Kubernetes Service`, 'name a Knative Service or Route'];
  const fix = 'create it and let it become Ready under this ingress class, or correct the name';
  return [`no Knative Service or Route "${id}" is served`, fix];
}

function notFound(field: string, detail: string, fix: string): { problem: Problem } {
  return { problem: { reason: 'BackendNotFound', field, detail: `${detail}, so this path answers 503`, fix } };
}

/** Why the prefix of a rule cannot be stripped. */
function stripProblem({ spec, match, field }: Path): Problem | undefined {
  if (!spec.stripPrefix || STRIPPABLE.test(match.path)) return undefined;
  const detail = `${quote(match.path)} cannot be stripped, so this path answers 503`;
  return invalid(`${field}.path`, detail, 'use letters, digits and "-_.~" in its segments, or remove stripPrefix');
}

/** A stripped prefix is a mount whose final slash is optional, and the target's annotations apply as on a shared host. */
function mountOf({ spec, match, field }: Path, route: KIngress, problems: Problem[]): MountOptions | undefined {
  if (!spec.stripPrefix || match.path === '/') return undefined;
  const annotations = Object.fromEntries(
    [STRAYS_ANNOTATION, REWRITE_ANNOTATION].map((key) => [key, route.annotations[key] ?? '']),
  );
  const faults: Problem[] = [];
  const mount = readMountOptions({ strays: 'redirect', finalSlash: 'optional' }, match.path, annotations, faults);
  for (const fault of faults) {
    const detail = `in ${fault.field} of Service "${route.id}", ${fault.detail}`;
    problems.push({ ...fault, field: `${field}.service`, detail });
  }
  return mount;
}
