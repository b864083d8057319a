// What one path of a KIngress does with a request.
import { type KIngress, serviceNameOf } from '../objects/kingress.ts';
import type { PathSpec } from '../objects/kingress-spec.ts';
import type { Problem } from '../objects/problem.ts';
import { selects } from '../settings/selector.ts';
import { resolveBackend } from './backend.ts';
import { intersect } from './precedence.ts';
import { type Headers, isChallenge, type Match, mergeHeaders, type Rule, type Split } from './rule.ts';
import { checkPercentages, readHeaders, readHost } from './validation.ts';
import type { World } from './world.ts';

export type Action = Match &
  Pick<
    Rule,
    'splits' | 'rewriteHost' | 'service' | 'skipAuthorization' | 'authorizationLabels' | 'inlined' | 'probeHash'
  >;

export interface PathRef {
  readonly kingress: KIngress;
  readonly spec: PathSpec;
  readonly match: Match;
  readonly field: string;
}

const NO_BACKEND: Split = { backend: undefined, weight: 100, appendHeaders: [] };

/** Keeps a key, and answers 503. */
export function unavailable({ kingress, match }: PathRef, world: World): Action {
  const sendsLabels = world.settings['extauthz-host'] && world.settings['extauthz-protocol'] === 'grpc';
  return {
    ...match,
    splits: [NO_BACKEND],
    rewriteHost: undefined,
    service: serviceNameOf(kingress),
    skipAuthorization: isChallenge(match) || isExempt(kingress, world),
    ...(sendsLabels && { authorizationLabels: kingress.labels }),
    inlined: false,
    probeHash: kingress.hash,
  };
}

/** One action, or one for each rule of the host that a placeholder stands for. With problems, the best that is left. */
export function resolveActions(path: PathRef, world: World): { actions: Action[]; problems: Problem[] } {
  const { kingress, spec, field } = path;
  const problems: Problem[] = [];
  const base = unavailable(path, world);

  checkPercentages(spec, field, problems);
  const rewriteHost = spec.rewriteHost.trim() || undefined;
  const rewritten = rewriteHost && readHost(rewriteHost, `${field}.rewriteHost`, problems);
  const pathHeaders = readHeaders(Object.entries(spec.appendHeaders), `${field}.appendHeaders`, problems);
  const splitHeaders = spec.splits.map(({ appendHeaders }, index) =>
    readHeaders(Object.entries(appendHeaders), `${field}.splits[${index}].appendHeaders`, problems),
  );
  if (problems.length > 0) return { actions: [base], problems };

  const splits: Split[] = [];
  const throughGateway: Split[] = [];
  let targets: readonly Rule[] = [];
  let inlined = false;
  for (const [index, split] of spec.splits.entries()) {
    if (split.percent === 0) continue;
    const at = `${field}.splits[${index}]`;
    const share = { weight: split.percent, appendHeaders: mergeHeaders(pathHeaders, splitHeaders[index] ?? []) };
    let resolution = resolveBackend(split, at, kingress, world);
    if ('placeholderFor' in resolution) {
      inlined = true;
      const host = rewritten || resolution.placeholderFor;
      // Rules that are inlined themselves are no targets, so placeholders cannot form a loop.
      const found = world.rulesOf(host).filter((rule) => rule.namespace === kingress.namespace && !rule.inlined);
      if (found.length > 0 && (targets.length === 0 || targets[0] === found[0])) {
        targets = found;
        throughGateway.push({ backend: undefined, ...share });
        continue;
      }
      resolution = resolution.otherwise ?? { problem: noTarget(at, host, kingress.namespace, found.length > 0) };
    }
    if ('problem' in resolution) problems.push(resolution.problem);
    splits.push({ backend: 'backend' in resolution ? resolution.backend : undefined, ...share });
  }

  const action = { ...base, splits, rewriteHost, inlined };
  const actions = targets.flatMap((target) => inline(action, throughGateway, target) ?? []);
  return { actions: actions.length > 0 ? actions : [{ ...action, splits: [...splits, ...throughGateway] }], problems };
}

/** Does in one hop what a second pass through the gateway would do. */
function inline(outer: Action, throughGateway: readonly Split[], target: Rule): Action | undefined {
  const appended = new Map(throughGateway[0]?.appendHeaders);
  if (target.headers.some(([name, value]) => appended.has(name) && appended.get(name) !== value)) return undefined;
  const undecided: Headers = target.headers.filter(([name]) => !appended.has(name));
  const match = intersect(outer, { path: target.path, headers: undecided });
  if (!match) return undefined;

  const splits = [
    ...outer.splits.map((split) => ({ ...split, weight: split.weight * 100 })),
    ...throughGateway.flatMap((first) =>
      target.splits.map((second) => ({
        backend: second.backend,
        weight: first.weight * second.weight,
        appendHeaders: mergeHeaders(first.appendHeaders, second.appendHeaders),
      })),
    ),
  ];
  return {
    ...outer,
    ...match,
    splits,
    rewriteHost: target.rewriteHost ?? outer.rewriteHost,
    service: target.service,
    authorizationLabels: target.authorizationLabels && { ...outer.authorizationLabels, ...target.authorizationLabels },
    skipAuthorization: target.skipAuthorization && (outer.splits.length === 0 || outer.skipAuthorization),
  };
}

function noTarget(field: string, host: string, namespace: string, second: boolean): Problem {
  return {
    reason: 'BackendNotFound',
    field: `${field}.serviceName`,
    detail: second
      ? `the splits of one path lead through the gateway to a second host, "${host}"`
      : `this Service leads back to the gateway, where namespace "${namespace}" serves no host "${host}"`,
    fix: second ? 'name the backends directly' : 'wait for that target, or set rewriteHost to a host of this namespace',
  };
}

function isExempt({ namespace, labels }: KIngress, world: World): boolean {
  const byNamespace = world.settings['extauthz-exempt-namespace-selector'];
  const byService = world.settings['extauthz-exempt-service-selector'];
  if (!byNamespace && !byService) return false;
  return (
    (!byNamespace || selects(byNamespace, world.namespaceLabels(namespace))) &&
    (!byService || selects(byService, labels))
  );
}
