// What one path of a KIngress does with a request.

import { type PathSpec, type SplitSpec, serviceNameOf } from '../../api/kingress.ts';
import { DISABLE_HTTP2_ANNOTATION, INTERNAL_SERVICE } from '../../api/names.ts';
import { invalid, type Problem } from '../../api/problem.ts';
import { parseBoolean } from '../../config/scalars.ts';
import { delegate, delegatedSplitCount, delegationTargets } from '../../model/delegation.ts';
import { UNPROTECTED } from '../../model/policy.ts';
import {
  ANY_HOST,
  type Delegate,
  type DraftRule,
  type Headers,
  isChallenge,
  isPublic,
  type Match,
  mergeHeaders,
  type Rule,
  type ServedService,
  type Split,
} from '../../model/rule.ts';
import { type Resolution, resolveBackend } from '../backend.ts';
import { isLocalTarget, labelSetsOf } from '../knative-routes.ts';
import { Quota } from '../limits.ts';
import { taggedName } from '../mount.ts';
import { servedService, withLabelsAnswered, withRequiredPolicy } from '../policies.ts';
import { PATH_LIMITS, readHeaderMatches, readHeaders, readHost, readPath, tooMany } from '../validation.ts';
import type { PlanningContext } from './plan.ts';
import { choosePolicy, leadsToSolver, mappedService, misplacedLabels, withBudgetHolder } from './policy-choice.ts';

const DISABLE_HTTP2 = [DISABLE_HTTP2_ANNOTATION, 'kourier.knative.dev/disable-http2'];

/** One path of some generation of a KIngress. */
export interface Path {
  readonly spec: PathSpec;
  readonly match: Match;
  readonly field: string;
  readonly probeHash: string;
  /** Whether the path is on a host that is neither cluster-local nor private. */
  readonly isOnPublicHost: boolean;
}

export interface ResolvedPath {
  /** There is one rule, or one for each rule of the host that a placeholder stands for. */
  readonly rules: readonly DraftRule[];
  /** Where there are problems, the rules are the best that is left. */
  readonly problems: readonly Problem[];
}

/** What a path matches, or undefined if that cannot be told. */
export function readMatch(spec: PathSpec, visibility: Match['visibility'], field: string, problems: Problem[]) {
  const before = problems.length;
  const path = readPath(spec.path, `${field}.path`, problems);
  const exact = Object.entries(spec.headers).map(([name, match]) => [name, match.exact.trim()] as const);
  const headers = readHeaderMatches(exact, `${field}.headers`, problems);
  if (!path || problems.length > before) return undefined;
  return { visibility, pathType: 'prefix', path, headers } satisfies Match;
}

/** A rule that keeps the path's key, and answers 503. */
export function unavailable(path: Path, context: PlanningContext): DraftRule {
  const { field, match, probeHash } = path;
  return {
    owner: context.owner.id,
    field,
    match,
    redirectToHttps: false,
    mount: undefined,
    probeHash,
    service: serviceOf(path, context),
    action: { type: 'unavailable' },
    delegated: false,
  };
}

export function resolvePath(path: Path, context: PlanningContext): ResolvedPath {
  const { owner, inputs } = context;
  const { rules, problems } = resolveAction(path, context);
  if (leadsToSolver(path.spec, context) && !rules.some(({ delegated }) => delegated)) return { rules, problems };
  // Only now is it known which Services the path leads to, and so whether they have the policies that are expected.
  const labels = misplacedLabels(path.spec, context);
  const checked = rules
    .filter((rule) => !publishesLocalTag(rule, context))
    .map((rule) => {
      const answered = withLabelsAnswered(rule.service, labels, owner.id);
      const service = path.isOnPublicHost ? withRequiredPolicy(answered, owner.id, inputs) : answered;
      return service === rule.service ? rule : { ...rule, service };
    });
  return { rules: checked, problems };
}

/** Serving takes its public host from a tag that is labelled cluster-local, but still lets a header choose that tag. */
function publishesLocalTag(rule: DraftRule, { inputs }: PlanningContext): boolean {
  const { namespace, name } = rule.service;
  const tag = rule.match.headers.find(([header]) => header === 'knative-serving-tag')?.[1];
  return tag !== undefined && isPublic(rule) && isLocalTarget(`${namespace}/${taggedName(name, tag, inputs)}`, inputs);
}

function resolveAction(path: Path, context: PlanningContext): ResolvedPath {
  const { spec, field } = path;
  const { kingress, inputs } = context;
  const { namespace } = kingress;
  const base = unavailable(path, context);
  const problems: Problem[] = [];

  checkPercentages(spec, field, problems);
  const rewriteHost = spec.rewriteHost.trim() || undefined;
  const targetHost = rewriteHost && readHost(rewriteHost, `${field}.rewriteHost`, problems);
  const pathHeaders = readHeaders(Object.entries(spec.appendHeaders), `${field}.appendHeaders`, problems);
  const splitHeaders = spec.splits.map(({ appendHeaders }, index) =>
    readHeaders(Object.entries(appendHeaders), `${field}.splits[${index}].appendHeaders`, problems),
  );
  if (problems.length > 0) return { rules: [base], problems };

  const allowsHttp2 = !DISABLE_HTTP2.some((key) => parseBoolean(kingress.annotations[key] ?? ''));
  // Serving names a revision's port 443 only under system-internal-tls, and for a moment after that is turned off.
  const encrypted = kingress.origin === 'route' || inputs.network.systemInternalTls;
  const splits: Split[] = [];
  const shares: Omit<Split, 'backend'>[] = [];
  let targets: readonly Rule[] = [];
  let delegated = false;
  for (const [index, split] of spec.splits.entries()) {
    if (split.percent === 0) continue;
    const at = `${field}.splits[${index}]`;
    const appendHeaders = mergeHeaders(revisionHeaders(split, context), pathHeaders, splitHeaders[index] ?? []);
    const share = { weight: split.percent, appendHeaders };
    let resolution = resolveBackend(split, { namespace, field: at, allowsHttp2, encrypted }, inputs);
    if ('placeholderFor' in resolution) {
      delegated = true;
      const host = targetHost || resolution.placeholderFor;
      const found = delegationTargets(context.rulesOf(host), namespace);
      const isSecondHost = found.length > 0 && targets.length > 0 && targets[0] !== found[0];
      if (found.length > 0 && !isSecondHost) {
        targets = found;
        shares.push(share);
        continue;
      }
      resolution = resolution.otherwise ?? {
        problem: isSecondHost ? secondHost(at, host) : noTarget(at, host, namespace),
      };
    }
    if (targetHost) resolution = unlessAroundPolicy(resolution, targetHost, at, context);
    if ('problem' in resolution) problems.push(resolution.problem);
    splits.push({ backend: 'backend' in resolution ? resolution.backend : undefined, ...share });
  }

  const rules = followPlaceholder({ ...base, action: { type: 'delegate', shares, splits, rewriteHost } }, targets);
  if (rules.length > 0) return { rules, problems };
  const all = [...splits, ...shares.map((share) => ({ backend: undefined, ...share }))];
  return { rules: [{ ...base, action: { type: 'forward', splits: all, rewriteHost }, delegated }], problems };
}

/**
 * A revision's Kubernetes Service may lead to Knative's activator, which serves all revisions. Without these headers it
 * chooses one by the Host, and so could bring a client to any, past its policy. Serving writes them itself.
 */
function revisionHeaders({ serviceName }: SplitSpec, { kingress: { namespace }, inputs }: PlanningContext): Headers {
  const revision = inputs.services.get(`${namespace}/${serviceName.trim()}`)?.revision;
  if (!revision) return [];
  return Object.entries({ 'knative-serving-namespace': namespace, 'knative-serving-revision': revision });
}

/** The KIngress's own quota is spent only once these rules exist, so another one ends the work as they are built. */
function followPlaceholder(outer: DraftRule<Delegate>, targets: readonly Rule[]): DraftRule[] {
  const quota = new Quota();
  return targets.flatMap((target) => {
    quota.allowSplits(delegatedSplitCount(outer.action, target));
    const rule = delegate(outer, target);
    if (rule) quota.spend(rule);
    return rule ?? [];
  });
}

function serviceOf({ spec, match, field }: Path, context: PlanningContext): ServedService {
  const { kingress, inputs } = context;
  const { namespace, labels, origin } = kingress;
  const policy = choosePolicy(spec, field, context);
  const ownLabels = labelSetsOf(kingress, inputs);
  const identity = { namespace, name: serviceNameOf(kingress), ownLabels, reportedLabels: labels, policy };
  const service = origin === 'mapping' ? mappedService(spec, policy, context) : servedService(identity, inputs);
  if (!isChallenge(match)) return withBudgetHolder(service, spec, context);
  return { ...service, skipAuthorization: true, ...(leadsToSolver(spec, context) && UNPROTECTED) };
}

/**
 * An ExternalName may resolve to the cluster-local listener, where most policies do not hold. Together with
 * `rewriteHost`, it would bring the public to any host there.
 */
function unlessAroundPolicy(resolution: Resolution, host: string, field: string, context: PlanningContext): Resolution {
  const isExternalName = 'backend' in resolution && 'hostname' in resolution.backend.target;
  if (!isExternalName || !mayHavePolicy(host, context)) return resolution;
  const problem: Problem = {
    reason: 'BackendNotAllowed',
    field: `${field}.serviceName`,
    detail: `with rewriteHost "${host}", this ExternalName could lead around the policy of that host, or of a rule without hosts`,
    fix: `in that host's own namespace, use an ExternalName for the gateway's Service ${INTERNAL_SERVICE}, or have the operator give that rule hosts`,
  };
  return { problem };
}

/** A plan cannot read a shared host's mounts, so any policy of the cluster counts as theirs. */
function mayHavePolicy(host: string, { owner, inputs, rulesOf }: PlanningContext): boolean {
  if (!inputs.sharedHost(host)) {
    const named = rulesOf(host);
    const takesAll = named.some(({ match }) => match.path === '/' && match.headers.length === 0);
    const reached = takesAll ? named : [...named, ...rulesOf(ANY_HOST)];
    return reached.some((rule) => rule.owner !== owner.id && (rule.service.policies || rule.service.closed));
  }
  const { policyCensus, settings } = inputs;
  return policyCensus.live.anyExists || settings['enforced-policies'].length > 0 || Boolean(settings['require-policy']);
}

function checkPercentages({ splits }: PathSpec, field: string, problems: Problem[]): void {
  const odd = splits.findIndex(({ percent }) => !Number.isInteger(percent) || percent < 0 || percent > 100);
  const total = splits.reduce((sum, { percent }) => sum + percent, 0);
  if (splits.length === 0) {
    problems.push(invalid(`${field}.splits`, 'there is no split', 'name at least one Service'));
  } else if (splits.length > PATH_LIMITS.splits) {
    problems.push(tooMany(`${field}.splits`, PATH_LIMITS.splits, 'splits in one path'));
  } else if (odd >= 0) {
    const detail = `${splits[odd]?.percent} is not a percentage`;
    problems.push(invalid(`${field}.splits[${odd}].percent`, detail, 'use a whole number from 0 to 100'));
  } else if (total !== 100) {
    problems.push(invalid(`${field}.splits`, `the percentages add up to ${total}`, 'make them add up to 100'));
  }
}

function noTarget(field: string, host: string, namespace: string): Problem {
  return {
    reason: 'BackendNotFound',
    field: `${field}.serviceName`,
    detail: `this Service leads back to the gateway, where namespace "${namespace}" serves no host "${host}"`,
    fix: 'wait for that target, or set rewriteHost to a host of this namespace',
  };
}

function secondHost(field: string, host: string): Problem {
  return {
    reason: 'BackendNotFound',
    field: `${field}.serviceName`,
    detail: `the splits of one path lead through the gateway to a second host, "${host}"`,
    fix: 'name the backends directly',
  };
}
