import { byText } from '../api/manifest.ts';
import { describeProblem, type Problem } from '../api/problem.ts';
import { type Condition, currentReady, isCurrent } from '../api/status.ts';
import { writeHostPort } from '../config/scalars.ts';
import { listenerGroupOf, portsOf } from '../envoy/config.ts';
import { liesUnder } from '../features/authentication/schema.ts';
import type { Explaining } from '../features/policy-field.ts';
import { closureOf, onLocalListener } from '../model/policy.ts';
import { isChallenge, isPublic, lacksBackend, type Rule, type Split, splitsOf } from '../model/rule.ts';
import type { View } from '../reconciler/view.ts';
import { POLICY_FIELDS, restrictsAccess } from '../settings/policy.ts';
import type { Settings } from '../settings/settings.ts';
import { originOf, usesHttps, type Verdict, verdictOn } from '../table/verdict.ts';
import { fixForWait, SOLVER_FIX, withFixForOperator } from './causes.ts';
import type { PolicyReport, ProblemReport, RouteReport, SplitReport, Trouble } from './reports.ts';
import { firstFew } from './wording.ts';

/** How an owner is doing. One that is not Ready has at least one problem, or is `pending` for one cause. */
interface Standing {
  readonly state: Trouble['state'];
  readonly problems: readonly Problem[];
}

/** A problem as the debug routes give it. */
export function problemReport(problem: Problem): ProblemReport {
  const { reason, field, detail, fix } = problem;
  return { reason, message: describeProblem(problem), detail: describeProblem({ reason, field, detail }), fix };
}

/** One reading of the table that programs the gateways. It is out of date after any `await`. */
export class Inspection {
  readonly view: View;
  readonly #probed: boolean;
  readonly #standings = new Map<string, Standing>();

  /** `render` passes `probed: false`, because it has no gateway for which a KIngress could wait. */
  constructor(view: View, { probed = true } = {}) {
    this.view = view;
    this.#probed = probed;
  }

  /** Each rule that holds its key, once: external hosts first, then by host and path. */
  *rules(): Iterable<[host: string, rule: Rule]> {
    const hosts = [...this.view.table.hosts().values()].sort(byText(({ name }) => name));
    for (const visibility of ['ExternalIP', 'ClusterLocal']) {
      for (const host of hosts) {
        const mounted = [...host.mountClaims()].flatMap((claim) => host.outcomeOf(claim).rules);
        const rules = [...host.ordered, ...mounted].filter((rule) => rule.match.visibility === visibility);
        rules.sort(byText(({ match }) => match.path));
        for (const rule of rules) yield [host.name, rule];
      }
    }
  }

  routes(namespace?: string): RouteReport[] {
    return [...this.rules()]
      .filter(([, rule]) => !namespace || rule.service.namespace === namespace)
      .map(([host, rule]) => this.route(host, rule));
  }

  route(host: string, rule: Rule): RouteReport {
    const { owner, field } = rule;
    const { path, visibility } = rule.match;
    // A rule that is unavailable is shown as one whose only backend is missing.
    const splits = rule.action.type === 'unavailable' ? [{ backend: undefined, weight: 100 }] : splitsOf(rule);
    const total = splits.reduce((sum, { weight }) => sum + weight, 0);
    const { settings } = this.view.inputs;
    const policies = policyReports(visibility === 'ClusterLocal' ? onLocalListener(rule) : rule, settings, firstFew);
    const closed = closureOf(rule);
    const isPrivate = listenerGroupOf(host, visibility, settings) === 'private';
    return {
      url: this.#origin(host, rule) + path,
      host,
      path,
      headers: Object.fromEntries(rule.match.headers),
      visibility,
      ...(isPrivate && { private: true }),
      mount: rule.mount?.prefix,
      owner,
      service: `${rule.service.namespace}/${rule.service.name}`,
      ...(rule.dispatched && { dispatcher: rule.dispatched }),
      field,
      // A DomainMapping stays Ready when a path of its Dispatcher fails.
      state: rule.dispatched && lacksBackend(rule) ? 'failed' : this.standing(owner).state,
      splits: splits.map((split) => this.#split(split, total)),
      ...(policies && { policies }),
      ...(closed && { closed: closed.detail }),
      ...exposureOf(rule, isPrivate, settings),
    };
  }

  /** A problem comes from the table, so it shows even while no replica can write a status. */
  standing(id: string): Standing {
    const standing = this.#standings.get(id) ?? this.#judge(id);
    this.#standings.set(id, standing);
    return standing;
  }

  troubles(namespace?: string): Trouble[] {
    return [...this.view.table.entries().values()]
      .filter(({ owner }) => !namespace || owner.namespace === namespace)
      .flatMap(({ owner }) => {
        const { state, problems } = this.standing(owner.id);
        const [first] = problems;
        if (!first) return [];
        const message = problems.map(describeProblem).join('\n');
        return { kingress: owner.id, state, ...problemReport(first), message };
      })
      .sort(byText(({ state, kingress }) => state + kingress));
  }

  #judge(id: string): Standing {
    const { table, inputs, kingresses, dispatchers } = this.view;
    const verdict = verdictOn(id, table, inputs);
    const problems = verdict.problems.map((problem) => withFixForOperator(problem, id, verdict, this.view));
    if (problems.length > 0) return { state: 'failed', problems };
    if (table.entry(id)?.owner.kind === 'Certificate' && verdict.waiting) {
      return { state: 'pending', problems: [{ reason: 'BackendNotFound', detail: verdict.waiting, fix: SOLVER_FIX }] };
    }
    const dispatcher = dispatchers.observed.all().get(id);
    if (this.#probed && dispatcher) return this.#byCondition(currentReady(dispatcher), verdict);
    if (!this.#probed || !kingresses.observed.all().has(id)) return { state: 'configured', problems };
    const observed = kingresses.ours(id);
    if (!observed) return { state: 'shadow', problems };
    return this.#byCondition(isCurrent(observed, inputs.installation) ? currentReady(observed) : undefined, verdict);
  }

  #byCondition(ready: Condition | undefined, verdict: Verdict): Standing {
    if (ready?.status === 'True') return { state: 'ready', problems: [] };
    const { reason = 'Uninitialized', message = 'this generation has no status yet' } = ready ?? {};
    if (ready?.status === 'False') return { state: 'failed', problems: [{ reason, detail: message }] };
    const fix = ready
      ? fixForWait(verdict, this.view)
      : "if it stays so, see whether a replica leads, and whether the leader's log says that it cannot write";
    return { state: 'pending', problems: [{ reason, detail: message, fix }] };
  }

  #origin(host: string, { match: { visibility } }: Rule): string {
    const { table, inputs } = this.view;
    if (visibility === 'ClusterLocal') return `http://${host}`;
    const shared = inputs.sharedHost(host);
    if (shared) return originOf(shared, table, inputs);
    // In `dev` no Service stands in front of the gateway's own ports.
    const scheme = usesHttps(host, table, inputs) ? 'https' : 'http';
    const ports = portsOf(listenerGroupOf(host, visibility, inputs.settings), this.view.config.ports);
    return `${scheme}://${host}${inputs.loopbackBackends ? `:${ports[scheme]}` : ''}`;
  }

  #split({ backend, weight }: Pick<Split, 'backend' | 'weight'>, total: number): SplitReport {
    const percent = Math.round((weight / (total || 1)) * 10_000) / 100;
    if (!backend) return { percent };
    const { target } = backend;
    if ('hostname' in target) return { backend: `${target.hostname}:${target.port}`, percent };
    const { inputs, config } = this.view;
    const endpoints = inputs.endpoints
      .of(target.service, target.portName, config.preferIpv6)
      .map(({ address, port }) => writeHostPort(address, port));
    return { backend: target.service, percent, endpoints };
  }
}

/** A rule's policies in words, in their own order. Each one's fields are in the order in which a request meets them. */
export function policyReports(rule: Rule, settings: Settings, list: Explaining['list']): PolicyReport[] | undefined {
  return rule.service.policies?.map((policy) => ({
    origin: policy.origin,
    id: policy.id,
    enforced: policy.enforced,
    clusterLocal: policy.clusterLocal,
    demands: POLICY_FIELDS.flatMap(({ name, explain }) => {
      const text = policy[name] !== undefined && explain(policy[name], { policy, rule, settings, list });
      return text ? { field: name, text } : [];
    }),
  }));
}

/** Whether a route lets in somebody from outside the cluster whom nothing has checked. */
function exposureOf(rule: Rule, isPrivate: boolean, settings: Settings): Pick<RouteReport, 'exposure' | 'publicPaths'> {
  const { closed, policies = [], skipAuthorization } = rule.service;
  const isServed = isPublic(rule) && rule.action.type === 'forward' && !closed && !isChallenge(rule.match);
  if (!isServed || (settings['extauthz-host'] && !skipAuthorization)) return { exposure: 'none' };

  const restricting = policies.filter(restrictsAccess);
  if (restricting.length > 0) {
    const lists = restricting.map(({ sourceRanges, authentication }) =>
      sourceRanges ? [] : (authentication?.publicPaths ?? []),
    );
    const publicPaths = [...new Set(lists.flat())].filter((path) => lists.every((list) => liesUnder(path, list)));
    return publicPaths.length > 0 ? { exposure: 'public-paths', publicPaths } : { exposure: 'none' };
  }
  if (isPrivate) return { exposure: 'private-host' };
  return { exposure: policies.some((policy) => policy.public) ? 'declared-public' : 'open' };
}
