// Which policies hold for a Service, or why it is closed. Whatever is missing, invalid or not known yet closes it.

import type { Labels } from '../api/manifest.ts';
import { SETTINGS_NAME } from '../api/names.ts';
import { describeProblem, type Problem, quote } from '../api/problem.ts';
import { describeSelector, type Selector, selects } from '../config/selector.ts';
import { resolveAuthentication } from '../features/authentication/admission.ts';
import { KUBERNETES_ISSUER } from '../features/authentication/identity-providers.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { type Closure, closedBy, type Policy, type Protection, policyProblem, UNPROTECTED } from '../model/policy.ts';
import type { ServedService } from '../model/rule.ts';
import { LISTED_FIELDS, type PolicySpec, restrictsAccess, type ServicePolicy } from '../settings/policy.ts';

/** The ServicePolicy that a rule is to have, if any, or why that cannot be told. */
export type PolicyChoice =
  | { readonly name: string; readonly ofClusterLocalService: boolean }
  | { readonly name?: string; readonly problem: Problem }
  | undefined;

/** A policy label on an object that does not decide a Service's policy. Its author expects that policy to hold. */
export interface MisplacedLabel {
  readonly name: string;
  /** Where the label is, such as `on Dispatcher "shop/site"`. */
  readonly place: string;
  /** Where it belongs. Without this, it belongs on the Service that the rule serves. */
  readonly belongsOn?: string | undefined;
  /** Whether the label may be left from an earlier choice, so that any policy of the Service's own answers it. */
  readonly mayBeOutdated?: boolean;
}

function protectionOf(namespace: string, choice: PolicyChoice, inputs: Inputs): Protection {
  const enforced = enforcedPolicies(namespace, inputs);
  const all = [...enforced, ...ownPolicy(namespace, choice, inputs)];
  if (all.length === 0) return UNPROTECTED;
  const closures = all.flatMap(({ closed }) => closed ?? []);
  const complete = closures.find(({ sparesPods }) => !sparesPods);
  if (complete) return closedBy(complete);
  const policies = all.flatMap(({ policy }) => policy ?? []);
  return { policies: resolveAuthentication(policies, inputs.settings['identity-providers']), closed: closures[0] };
}

/** Why a ServicePolicy cannot be enforced. */
export function faultOf(policy: ServicePolicy, inputs: Inputs): Problem | undefined {
  return 'fault' in policy ? policy.fault : obstacleTo(policy.spec, enforcedSpecs(policy.namespace, inputs), inputs);
}

export function originOfPolicy(id: string): string {
  return `ServicePolicy "${id}"`;
}

export function originOfEnforced(index: number): string {
  return `enforced-policies[${index}]`;
}

/** It is undefined while the labels of the Namespace are needed, and not known. */
export function selectsNamespace(selector: Selector | undefined, name: string, inputs: Inputs): boolean | undefined {
  if (!selector || selector.requirements.length === 0) return true;
  const labels = inputs.namespaces.get(name);
  return labels && selects(selector, labels);
}

/** Closes a Service that lacks the policy which a misplaced label asks for. `owner` is the one that reports it. */
export function withLabelsAnswered(service: ServedService, labels: readonly MisplacedLabel[], owner: string) {
  if (labels.length === 0 || (service.closed && !service.closed.sparesPods)) return service;
  const own = service.policies?.find(({ enforced }) => !enforced);
  const originOf = ({ name }: MisplacedLabel) => originOfPolicy(`${service.namespace}/${name}`);
  const unanswered = labels.find((label) => !own || (own.origin !== originOf(label) && !label.mayBeOutdated));
  if (!unanswered) return service;
  const { name, place, belongsOn = `the Service "${service.namespace}/${service.name}"` } = unanswered;
  const problem = policyProblem(
    `the label for the policy ${quote(name)} is ${place}, where it protects nothing`,
    `put it into the metadata of ${belongsOn}, or remove it`,
  );
  return { ...service, ...closedBy({ ...problem, owner, unanswered: originOf(unanswered) }) };
}

/** Closes a public rule's Service to outsiders if `require-policy` selects its namespace, and it has no protection. */
export function withRequiredPolicy(service: ServedService, owner: string, inputs: Inputs): ServedService {
  const selector = inputs.settings['require-policy'];
  if (!selector || service.closed || service.policies?.some((each) => each.public || restrictsAccess(each))) {
    return service;
  }
  const isSelected = selectsNamespace(selector, service.namespace, inputs);
  if (isSelected === false) return service;
  const problem = isSelected
    ? policyProblem(
        `the operator's require-policy demands a policy of the public Service "${service.namespace}/${service.name}"`,
        'give it one with authentication or sourceRanges, or with "public: true" if it is meant for everybody',
      )
    : unknownNamespace('require-policy', selector, service.namespace);
  return { ...service, closed: { ...problem, owner, sparesPods: true } };
}

/** A policy that closes a Service to outsiders alone is still among its policies. */
interface Found {
  readonly policy?: Policy;
  readonly closed?: Closure;
}

export function enforcedSpecs(namespace: string, inputs: Inputs): PolicySpec[] {
  return inputs.settings['enforced-policies']
    .filter(({ namespaceSelector }) => selectsNamespace(namespaceSelector, namespace, inputs))
    .map(({ spec }) => spec);
}

function enforcedPolicies(namespace: string, inputs: Inputs): Found[] {
  return inputs.settings['enforced-policies'].flatMap(({ namespaceSelector: selector, spec }, index): Found[] => {
    const isSelected = selectsNamespace(selector, namespace, inputs);
    if (isSelected === false) return [];
    const origin = originOfEnforced(index);
    const policy = { ...spec, clusterLocal: spec.clusterLocal ?? false, enforced: true, origin };
    if (selector && !isSelected) return [blocked(policy, unknownNamespace(origin, selector, namespace))];
    const obstacle = obstacleTo(spec, [], inputs);
    if (!obstacle) return [{ policy }];
    const detail = `${origin} cannot be enforced (${describeProblem(obstacle)})`;
    const problem = policyProblem(detail, `have the operator correct ${SETTINGS_NAME}`);
    return [blocked(policy, { ...problem, field: 'metadata.namespace' }, obstacle.sparesPods)];
  });
}

function ownPolicy(namespace: string, choice: PolicyChoice, inputs: Inputs): Found[] {
  if (!choice) return [];
  if ('problem' in choice) return [{ closed: choice.problem }];
  if (choice.name === '') {
    return [{ closed: policyProblem('the label is empty', 'name a ServicePolicy, or remove the label') }];
  }

  const id = `${namespace}/${choice.name}`;
  const origin = originOfPolicy(id);
  const written = inputs.policies.get(id);
  if (!written) {
    const fix = 'create it, or correct the label. If the cluster does not know the kind, have the operator add its CRD';
    return [{ closed: policyProblem(`${origin} does not exist`, fix) }];
  }
  const unenforceable = (fault: Problem) =>
    policyProblem(`${origin} cannot be enforced (${describeProblem(fault)})`, 'see that policy');
  if ('fault' in written) return [{ closed: unenforceable(written.fault) }];

  const { spec } = written;
  // Only pods call a cluster-local Service, and only pods have service-account tokens, so such a policy is meant for them.
  const clusterLocal = spec.clusterLocal ?? (choice.ofClusterLocalService || takesServiceAccounts(spec, inputs));
  const policy = { ...spec, clusterLocal, enforced: false, origin, id };
  const obstacle = obstacleTo(spec, enforcedSpecs(namespace, inputs), inputs);
  return [obstacle ? blocked(policy, unenforceable(obstacle), obstacle.sparesPods) : { policy }];
}

/** A provider that is not configured might be the cluster's own. */
function takesServiceAccounts({ authentication }: PolicySpec, { settings }: Inputs): boolean {
  if (!authentication) return false;
  const provider = settings['identity-providers'].find(({ name }) => name === authentication.provider);
  return !provider || provider.issuer === KUBERNETES_ISSUER;
}

function blocked(policy: Policy, problem: Problem, worksForPods = false): Found {
  return { policy, closed: { ...problem, blocked: policy.origin, sparesPods: worksForPods || !policy.clusterLocal } };
}

function unknownNamespace(origin: string, selector: Selector, namespace: string): Problem {
  const detail = `${origin} selects by ${describeSelector(selector)}, and Namespace "${namespace}" is not known`;
  const problem = policyProblem(detail, 'create the Namespace, or wait until the controller has seen it');
  return { ...problem, field: 'metadata.namespace' };
}

interface ServiceIdentity {
  readonly namespace: string;
  readonly name: string;
  /** Each version of its labels that is known. All of them have to exempt it from authorization. */
  readonly ownLabels: readonly Labels[];
  /** The labels that an authorization server is told of. */
  readonly reportedLabels: Labels;
  readonly policy?: PolicyChoice;
}

export function servedService(identity: ServiceIdentity, inputs: Inputs): ServedService {
  const { settings } = inputs;
  const reportsLabels = settings['extauthz-host'] !== undefined && settings['extauthz-protocol'] === 'grpc';
  const skipAuthorization = isExempt(identity.namespace, identity.ownLabels, inputs);
  const protection = protectionOf(identity.namespace, identity.policy, inputs);
  return {
    namespace: identity.namespace,
    name: identity.name,
    skipAuthorization,
    labels: reportsLabels ? identity.reportedLabels : undefined,
    ...(skipAuthorization ? protection : withRefusedAuthorization(protection, inputs)),
  };
}

/** Closes a Service wherever an authorization server would be asked, if a gateway has refused the settings for that. */
function withRefusedAuthorization(protection: Protection, { settings, settingsHealth }: Inputs): Protection {
  if (!settingsHealth.live.authorizationRefused) return protection;
  const problem = {
    reason: 'InvalidSettings',
    field: 'spec',
    detail: `${SETTINGS_NAME} asks for authorization, but a gateway has refused it, so requests get 503`,
    fix: `have the operator correct ${SETTINGS_NAME}`,
  };
  if (settings['extauthz-listeners'] === 'all') return closedBy(problem);
  return { ...protection, closed: protection.closed ?? { ...problem, sparesPods: true } };
}

/** Labels that are not known satisfy no selector, not even one such as `tier!=secure`. */
export function isExempt(namespace: string, labelSets: readonly Labels[], { settings, namespaces }: Inputs): boolean {
  const byNamespace = settings['extauthz-exempt-namespace-selector'];
  const byService = settings['extauthz-exempt-service-selector'];
  if (!byNamespace && !byService) return false;
  if (byService && !(labelSets.length > 0 && labelSets.every((labels) => selects(byService, labels)))) return false;
  if (!byNamespace) return true;
  const namespaceLabels = namespaces.get(namespace);
  return namespaceLabels !== undefined && selects(byNamespace, namespaceLabels);
}

/**
 * Why a valid policy cannot be enforced, as when it names an identity provider that is not configured. `enforced` are
 * the operator's policies whose `allow` may serve for this one.
 */
export function obstacleTo(spec: PolicySpec, enforced: readonly PolicySpec[], inputs: Inputs) {
  const obstacles = LISTED_FIELDS.flatMap(
    ({ name, guard }) => (spec[name] !== undefined && guard?.obstacle(spec[name], inputs, enforced)) || [],
  );
  const gravest = obstacles.find(({ sparesPods }) => !sparesPods) ?? obstacles[0];
  return gravest && { ...gravest, field: `spec.${gravest.field}` };
}
