// Which ServicePolicy a path of a KIngress has. A policy binds to the Service, so a path has the policy that its KIngress
// names, and also that of each Knative Service whose revisions it leads to.
import { type KIngress, type PathSpec, type Spec, type SplitSpec, serviceNameOf } from '../../api/kingress.ts';
import { byText } from '../../api/manifest.ts';
import { POLICY_LABEL } from '../../api/names.ts';
import { type PolicyLabel, policyLabelOf } from '../../api/policy-label.ts';
import { type Problem, quote } from '../../api/problem.ts';
import type { Service } from '../../api/service.ts';
import { placeForLabel, type ServingKind, servingKey } from '../../api/serving.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { allOf, differentPolicies, policyProblem } from '../../model/policy.ts';
import { isChallenge, type ServedService } from '../../model/rule.ts';
import { isClusterLocal, labelSetsOf, originsOf, policyLabelOfKIngress } from '../knative-routes.ts';
import { isExempt, type MisplacedLabel, type PolicyChoice, servedService } from '../policies.ts';
import type { PlanningContext } from './plan.ts';

export type ChoiceContext = Pick<PlanningContext, 'kingress' | 'routes' | 'inputs'>;

export function choosePolicy(path: PathSpec, field: string, context: ChoiceContext): PolicyChoice {
  const choices = policiesNamedFor(path, field, context);
  const named = [];
  for (const choice of choices) {
    if ('problem' in choice) return choice;
    named.push(choice);
  }
  const [name, other] = new Set(named.map((choice) => choice.name));
  if (name === undefined) return undefined;
  if (other !== undefined) return { problem: differentPolicies(field, [name, other].map(quote)) };
  return { name, ofClusterLocalService: named.some((choice) => choice.ofClusterLocalService) };
}

/** What the KIngress and each Service behind the path name. */
export function policiesNamedFor(path: PathSpec, field: string, context: ChoiceContext) {
  const { kingress, inputs } = context;
  // A DomainMapping has the policy of its target.
  const own = kingress.origin === 'mapping' ? undefined : namedBy(kingress, inputs);
  const ofBackends = path.splits.flatMap((split, index) =>
    hasTraffic(split) ? policiesBehind(split, `${field}.splits[${index}].serviceName`, context) : [],
  );
  return [own, ...ofBackends].filter((choice) => choice !== undefined);
}

/** The policy labels on the other objects that a path is made from, or leads to. */
export function misplacedLabels(path: PathSpec, { kingress, inputs }: ChoiceContext): MisplacedLabel[] {
  const { id, namespace, origin } = kingress;
  const found: MisplacedLabel[] = [];
  const add = (label: PolicyLabel | undefined, place: string, more?: Partial<MisplacedLabel>) => {
    if (label) found.push({ name: label.name, place, ...more });
  };
  const labelOn = (kind: ServingKind, objectId: string) =>
    inputs.servingObjects.get(servingKey(kind, objectId))?.policy;
  const addPartsOf = (serviceId: string) => {
    const service = inputs.servingObjects.get(servingKey('Service', serviceId));
    const belongsOn = service && placeForLabel(service);
    add(service?.templatePolicy, `in spec.template of Service "${serviceId}"`, { belongsOn });
    // `kubectl label service` finds the placeholder, which has the Knative Service's name.
    const [placeholder] = inputs.labelledPlaceholders.get(serviceId).toSorted(byText((each) => each.id));
    add(placeholder?.policy, `on the Kubernetes Service "${placeholder?.id}"`, { belongsOn, mayBeOutdated: true });
    return service;
  };

  if (origin === 'mapping') add(labelOn('DomainMapping', id) ?? kingress.policy, `on DomainMapping "${id}"`);
  if (origin === 'route') addPartsOf(id);
  for (const backend of backendIdsOf(namespace, path.splits.filter(hasTraffic))) {
    const service = inputs.services.get(backend);
    // A placeholder's label closes its Route, and with it every path that leads there.
    if (!service || service.placeholderOf) continue;
    const { knativeService, configuration } = service;
    const owner = knativeService === undefined ? undefined : addPartsOf(`${namespace}/${knativeService}`);
    // A revision keeps the labels that it was made with, and a Configuration's follow its Service's after a moment.
    const more = { mayBeOutdated: owner !== undefined, belongsOn: owner && placeForLabel(owner) };
    const kind = isOfRevision(service) ? 'the revision' : 'the Kubernetes Service';
    add(labelOn('Revision', backend) ?? service.policy, `on ${kind} "${backend}"`, more);
    if (configuration === undefined) continue;
    const configurationId = `${namespace}/${configuration}`;
    add(labelOn('Configuration', configurationId), `on Configuration "${configurationId}"`, more);
  }
  add(labelOnNamespace(namespace, inputs), `on Namespace "${namespace}"`, { mayBeOutdated: true });
  return found;
}

/** An operator may well use such a label to select namespaces, and then it is not misplaced. */
function labelOnNamespace(namespace: string, { namespaces, settings }: Inputs): PolicyLabel | undefined {
  const labels = namespaces.get(namespace);
  if (!policyLabelOf({ labels })) return undefined;
  const selectors = [
    settings['require-policy'],
    ...settings['enforced-policies'].map((each) => each.namespaceSelector),
  ];
  const selectedBy = new Set(selectors.flatMap((selector) => selector?.requirements ?? []).map(({ key }) => key));
  return policyLabelOf({
    labels: Object.fromEntries(Object.entries(labels ?? {}).filter(([key]) => !selectedBy.has(key))),
  });
}

/**
 * Whether a path leads to the solver of an ACME challenge, which needs no login. A path that only looks like a challenge,
 * and leads to an application, has that application's policies.
 */
export function leadsToSolver(path: PathSpec, { kingress, routes, inputs }: ChoiceContext): boolean {
  const isApplication = (backend: string) =>
    applicationBackendsOf(kingress).has(backend) ||
    isOfRevision(inputs.services.get(backend)) ||
    routes.byBackend(backend).length > 0;
  return isChallenge(path) && !backendIdsOf(kingress.namespace, path.splits).some(isApplication);
}

const applicationBackends = new WeakMap<Spec, ReadonlySet<string>>();

/** The Kubernetes Services that get a KIngress's requests other than challenges. */
export function applicationBackendsOf({ namespace, spec }: KIngress): ReadonlySet<string> {
  const known = applicationBackends.get(spec);
  if (known) return known;
  const paths = spec.rules.flatMap(({ http }) => http?.paths ?? []).filter((path) => !isChallenge(path));
  const backends = new Set(paths.flatMap(({ splits }) => backendIdsOf(namespace, splits)));
  applicationBackends.set(spec, backends);
  return backends;
}

function namedBy(kingress: KIngress, inputs: Inputs): PolicyChoice {
  const label = policyLabelOfKIngress(kingress, inputs);
  return label && choiceOf(label, isClusterLocal(kingress, inputs));
}

function choiceOf({ name, mistake }: PolicyLabel, ofClusterLocalService: boolean): PolicyChoice {
  return mistake ? { name, problem: policyProblem(mistake.detail, mistake.fix) } : { name, ofClusterLocalService };
}

function policiesBehind(split: SplitSpec, field: string, context: ChoiceContext): PolicyChoice[] {
  const { kingress, inputs } = context;
  const { namespace, origin } = kingress;
  const backend = `${namespace}/${split.serviceName.trim()}`;
  const service = inputs.services.get(backend);
  // A placeholder's target brings its policies along when its rules are delegated to.
  if (!service || service.externalName !== undefined) return [];
  const { knativeService } = service;
  if (origin === 'route' && (knativeService ?? kingress.name) === kingress.name) return [];

  const owner = knativeService === undefined ? undefined : ownerOf(`${namespace}/${knativeService}`, context);
  const senders = origin === 'route' ? [] : routesOf(backend, context);
  const isRevision = isOfRevision(service) || (origin === 'mapping' && namesRevision(split));
  const isUnknown = knativeService === undefined ? senders.length === 0 : !owner;
  // Where no policy exists, none can be got around.
  if (isRevision && isUnknown && inputs.policiesByNamespace.get(namespace).length > 0) {
    return [{ problem: unknownTarget(field, backend) }];
  }

  const choices = senders.map((sender) => namedBy(sender, inputs));
  // Several Routes may lead to one revision, and a DomainMapping does not say which of them it maps.
  const isAmbiguous = origin === 'mapping' && !owner?.choice && choices.includes(undefined) && choices.some(Boolean);
  return isAmbiguous ? [{ problem: ambiguousTarget(field, backend) }] : [owner?.choice, ...choices];
}

/** What the Knative Service of a revision names. It is undefined while nothing is known of that Service. */
function ownerOf(id: string, { routes, inputs }: ChoiceContext): { choice: PolicyChoice } | undefined {
  const kingress = routes.byId(id);
  if (kingress) return { choice: namedBy(kingress, inputs) };
  const origins = originsOf(id, inputs);
  if (origins.length === 0) return undefined;
  // Without its KIngress, nothing shows that the Service is public.
  const label = origins.find(({ policy }) => policy)?.policy;
  return { choice: label && choiceOf(label, true) };
}

function isOfRevision(service: Service | undefined): boolean {
  return (service?.knativeService ?? service?.configuration) !== undefined;
}

function namesRevision({ appendHeaders }: SplitSpec): boolean {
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

function backendIdsOf(namespace: string, splits: readonly SplitSpec[]): string[] {
  return splits.map(({ serviceName }) => `${namespace}/${serviceName.trim()}`);
}

function hasTraffic({ percent }: SplitSpec): boolean {
  return percent !== 0;
}

/**
 * The Service that one path of a DomainMapping serves, as far as its backends tell. The mapping's own labels must not
 * decide whether it is authorized: it follows its target. In Serving's usual shape it delegates to the target's host,
 * which takes care of that. With the feature domainmapping-direct-route-traffic it names the target's revisions itself,
 * and the target has to be found from those.
 */
export function mappedService(path: PathSpec, policy: PolicyChoice, context: ChoiceContext): ServedService {
  const { kingress: mapping, inputs } = context;
  const { namespace } = mapping;
  const candidates = backendIdsOf(namespace, path.splits).map((backend) => routesOf(backend, context));
  const target = candidates.flat()[0];
  const name = serviceNameOf(target ?? mapping);
  const reportedLabels = { ...mapping.labels, ...target?.labels };
  const service = servedService({ namespace, name, ownLabels: [], reportedLabels, policy }, inputs);
  // Several Routes may lead to one revision. Any of them could be the target, so all of them have to be exempt.
  const allExempt = (found: readonly KIngress[]) =>
    found.length > 0 && found.every((route) => isExempt(namespace, labelSetsOf(route, inputs), inputs));
  return target && candidates.every(allExempt) ? { ...service, skipAuthorization: true } : service;
}

/**
 * Returns the Routes that a backend may belong to. During a rollout, a DomainMapping may still name a revision that its
 * Route no longer uses. The label on that revision's Service then identifies the Route.
 */
function routesOf(backend: string, { kingress, routes, inputs }: ChoiceContext): KIngress[] {
  const knativeService = inputs.services.get(backend)?.knativeService;
  const labelled = knativeService ? routes.byId(`${kingress.namespace}/${knativeService}`) : undefined;
  const sending = routes.byBackend(backend).toSorted(byText(({ id }) => id));
  return labelled && (sending.length === 0 || sending.includes(labelled)) ? [labelled, ...sending] : sending;
}

/**
 * A rate limit has one budget for all the ways into a Service. Another Route or a hand-written KIngress can name that
 * Service's revisions under a name of its own, so the budget goes by the revisions. A path that splits its requests
 * between Services keeps a budget of its own, as it is charged before the choice.
 */
export function withBudgetHolder(service: ServedService, path: PathSpec, context: ChoiceContext): ServedService {
  if (allOf({ service }, 'rateLimit').length === 0) return service;
  const backends = backendIdsOf(service.namespace, path.splits.filter(hasTraffic));
  const [holder, ...others] = new Set(backends.map((backend) => holderOf(backend, context)));
  const isAnother = holder !== undefined && holder !== service.name && others.length === 0;
  return isAnother ? { ...service, budgetHolder: holder } : service;
}

function holderOf(backend: string, context: ChoiceContext): string | undefined {
  const { kingress, inputs } = context;
  const knativeService = inputs.services.get(backend)?.knativeService;
  if (knativeService !== undefined || kingress.origin === 'route') return knativeService;
  const [sender] = routesOf(backend, context);
  return sender && serviceNameOf(sender);
}
