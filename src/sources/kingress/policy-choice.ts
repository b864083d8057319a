// Which ServicePolicy a path of a KIngress has. A policy binds to the Service, so a path has the policy that its KIngress
// names, and also that of each Knative Service whose revisions it leads to.
import { distance } from 'fastest-levenshtein';
import { differentPolicies, policyProblem } from '../../model/policy.ts';
import { isChallenge } from '../../model/rules.ts';
import type { KIngress } from '../../objects/kingress.ts';
import type { PathSpec, Spec } from '../../objects/kingress-spec.ts';
import { POLICY_LABEL } from '../../objects/names.ts';
import { type Problem, quote } from '../../objects/problem.ts';
import type { PolicyChoice } from '../policies.ts';
import type { PlanningContext } from './context.ts';
import { backendIdsOf, routesOf } from './mapping-target.ts';

const NONE: PolicyChoice = { name: undefined };
const MAX_TYPING_MISTAKES = 3;
/** This matches such keys as `portico.knative.dev/service-policy` and `net-portico.knative.dev/policy`. */
const MISREMEMBERED_LABEL = /^(net-)?portico\.knative\.dev\/.*polic/i;

export function choosePolicy(path: PathSpec, field: string, context: PlanningContext): PolicyChoice {
  const { kingress } = context;
  // A DomainMapping's own labels neither add nor remove a policy.
  const own = kingress.origin === 'mapping' ? NONE : namedBy(kingress);
  const ofBackends = path.splits.flatMap((split, index) =>
    split.percent === 0 ? [] : policiesBehind(split, `${field}.splits[${index}].serviceName`, context),
  );

  const names = new Set<string>();
  for (const choice of [own, ...ofBackends]) {
    if ('problem' in choice) return choice;
    if (choice.name !== undefined) names.add(choice.name);
  }
  const [name, other] = names;
  return other === undefined ? { name } : { problem: differentPolicies(field, [...names].map(quote)) };
}

/**
 * Whether a path leads to the solver of an ACME challenge, which needs no login. A path that only looks like a challenge,
 * and leads to an application, has that application's policies.
 */
export function leadsToSolver(path: PathSpec, { kingress, routes, inputs }: PlanningContext): boolean {
  const isApplication = (backend: string) =>
    applicationBackendsOf(kingress).has(backend) ||
    inputs.services.get(backend)?.knativeService !== undefined ||
    routes.byBackend(backend).length > 0;
  return !backendIdsOf(kingress.namespace, [path]).some(isApplication);
}

const applicationBackends = new WeakMap<Spec, ReadonlySet<string>>();

/** The Kubernetes Services that get a KIngress's requests other than challenges. */
export function applicationBackendsOf({ namespace, spec }: KIngress): ReadonlySet<string> {
  const known = applicationBackends.get(spec);
  if (known) return known;
  const paths = spec.rules.flatMap(({ http }) => http?.paths ?? []).filter((path) => !isChallenge(path));
  const backends = new Set(backendIdsOf(namespace, paths));
  applicationBackends.set(spec, backends);
  return backends;
}

/** An author who has mistyped or misplaced the label believes the Service to be protected, so that closes it. */
function namedBy({ labels, annotations }: KIngress): PolicyChoice {
  const name = labels[POLICY_LABEL];
  if (name !== undefined) return { name };
  if (POLICY_LABEL in annotations) {
    return { problem: policyProblem('the policy is named by an annotation', 'make that a label') };
  }
  const mistyped = Object.keys(labels).find(resemblesPolicyLabel);
  if (!mistyped) return NONE;
  return { problem: policyProblem(`the label is spelt ${quote(mistyped)}`, 'correct or remove that label') };
}

function resemblesPolicyLabel(key: string): boolean {
  return MISREMEMBERED_LABEL.test(key) || distance(key.toLowerCase(), POLICY_LABEL) <= MAX_TYPING_MISTAKES;
}

function policiesBehind(split: PathSpec['splits'][number], field: string, context: PlanningContext): PolicyChoice[] {
  const { kingress, routes, inputs } = context;
  const { namespace, origin } = kingress;
  const backend = `${namespace}/${split.serviceName.trim()}`;
  const service = inputs.services.get(backend);
  // A placeholder's target brings its policies along when its rules are delegated to.
  if (!service || service.externalName !== undefined) return [];
  const { knativeService } = service;
  const ofOwner = knativeService === undefined ? undefined : routes.byId(`${namespace}/${knativeService}`);
  const senders = origin === 'route' ? [] : routesOf(backend, namespace, routes, inputs);

  const isRevision = knativeService !== undefined || (origin === 'mapping' && namesRevision(split));
  const isUnknown = knativeService === undefined ? senders.length === 0 : !ofOwner;
  if (isRevision && isUnknown && !(origin === 'route' && knativeService === kingress.name)) {
    // Where no policy exists, none can be got around.
    if (inputs.policiesByNamespace.get(namespace).length > 0) return [{ problem: unknownTarget(field, backend) }];
  }

  const owners = ofOwner ? namedBy(ofOwner) : NONE;
  const choices = senders.map(namedBy);
  // Several Routes may lead to one revision, and a DomainMapping does not say which of them it maps.
  const isAmbiguous = origin === 'mapping' && isNone(owners) && choices.some(isNone) && !choices.every(isNone);
  return isAmbiguous ? [{ problem: ambiguousTarget(field, backend) }] : [owners, ...choices];
}

function isNone(choice: PolicyChoice): boolean {
  return 'name' in choice && choice.name === undefined;
}

function namesRevision({ appendHeaders }: PathSpec['splits'][number]): boolean {
  return Object.keys(appendHeaders).some((name) => name.toLowerCase() === 'knative-serving-revision');
}

function unknownTarget(field: string, backend: string): Problem {
  const detail = `no Route of this ingress class is known for the revision "${backend}", so its policy is not known`;
  return { ...policyProblem(detail, 'wait for that Route, or give it this ingress class'), field };
}

function ambiguousTarget(field: string, backend: string): Problem {
  const detail = `Routes with and without a policy lead to "${backend}", and either kind could be the target`;
  return { ...policyProblem(detail, `give them all the same label ${POLICY_LABEL}`), field };
}
