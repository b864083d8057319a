import { isIPv6 } from 'node:net';
import { readyCondition } from '../objects/kingress-status.ts';
import { byText } from '../objects/order.ts';
import { describeProblem } from '../objects/problem.ts';
import { isCurrent } from '../readiness/status.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';
import { mountUrl } from '../routing/mount.ts';
import { sharedHostNamed } from '../routing/plan.ts';
import { inPrecedence } from '../routing/precedence.ts';
import type { Rule, Split } from '../routing/rule.ts';
import { usesHttps, verdictOn } from '../routing/verdict.ts';
import { fixForWait, lacksSolver, withFixForOperator } from './causes.ts';
import type { RouteReport, SplitReport, Trouble } from './reports.ts';

export type Standing = Omit<Trouble, 'kingress'>;

/** One reading of the table that programs the gateways. It is out of date after any `await`. */
export class Table {
  readonly reconciler: Reconciler;
  readonly #probed: boolean;
  readonly #standings = new Map<string, Standing>();

  /** `render` passes `probed: false`, because it has no gateway for which a KIngress could wait. */
  constructor(reconciler: Reconciler, { probed = true } = {}) {
    reconciler.flush();
    this.reconciler = reconciler;
    this.#probed = probed;
  }

  /** Each rule that holds its key, once: external hosts first, then by host and path. */
  *rules(): Iterable<[host: string, rule: Rule]> {
    const hosts = [...this.reconciler.inputs.router.hosts.values()].sort(byText(({ name }) => name));
    for (const visibility of ['ExternalIP', 'ClusterLocal']) {
      for (const host of hosts) {
        const mounted = [...host.mountClaims()].flatMap((claim) => host.outcomeOf(claim).rules);
        const rules = [...inPrecedence(host.won), ...mounted].filter((rule) => rule.visibility === visibility);
        rules.sort(byText(({ path }) => path));
        for (const rule of rules) yield [host.name, rule];
      }
    }
  }

  routes(namespace?: string): RouteReport[] {
    return [...this.rules()]
      .filter(([, rule]) => !namespace || rule.namespace === namespace)
      .map(([host, rule]) => this.route(host, rule));
  }

  route(host: string, rule: Rule): RouteReport {
    const { path, visibility, owner, field, splits } = rule;
    const total = splits.reduce((sum, { weight }) => sum + weight, 0);
    return {
      url: this.#origin(host, rule) + path,
      host,
      path,
      headers: Object.fromEntries(rule.headers),
      visibility,
      mount: rule.mount?.prefix,
      owner,
      field,
      state: this.standing(owner).state,
      splits: splits.map((split) => this.#split(split, total)),
    };
  }

  /** A problem comes from the table, so it shows even while no replica can write a status. */
  standing(id: string): Standing {
    const standing = this.#standings.get(id) ?? this.#judge(id);
    this.#standings.set(id, standing);
    return standing;
  }

  troubles(namespace?: string): Trouble[] {
    return [...this.reconciler.inputs.router.entries.values()]
      .filter(({ kingress }) => !namespace || kingress.namespace === namespace)
      .map(({ kingress }) => ({ kingress: kingress.id, ...this.standing(kingress.id) }))
      .filter(({ state }) => state === 'failed' || state === 'pending')
      .sort(byText(({ state, kingress }) => state + kingress));
  }

  #judge(id: string): Standing {
    const { router, facts, kingresses } = this.reconciler.inputs;
    const verdict = verdictOn(id, router, facts);
    const problems = verdict.problems.map((problem) => withFixForOperator(problem, verdict));
    const [first] = problems;
    if (first) {
      // The challenge of a Certificate of ours is routed without a stored KIngress, and its solver comes and goes.
      const awaitsSolver = !kingresses.all.has(id) && problems.every((problem) => lacksSolver(problem, verdict));
      return {
        state: awaitsSolver ? 'pending' : 'failed',
        reason: first.reason,
        message: problems.map(describeProblem).join('\n'),
        detail: `${first.field}: ${first.detail}`,
        fix: first.fix,
      };
    }
    if (!this.#probed || !kingresses.all.has(id)) return { state: 'configured', reason: '', message: '' };
    const observed = kingresses.ours(id);
    if (!observed) return { state: 'shadow', reason: '', message: '' };

    const { status, kingress } = observed;
    const ready = isCurrent(status, kingress, facts.installation) ? readyCondition(status) : undefined;
    if (!ready) {
      const fix = "if it stays so, see whether a replica leads, and whether the leader's log says that it cannot write";
      return { state: 'pending', reason: 'Uninitialized', message: 'this generation has no status yet', fix };
    }
    const { reason = '', message = '' } = ready;
    if (ready.status === 'True') return { state: 'ready', reason, message };
    if (ready.status === 'False') return { state: 'failed', reason, message };
    return { state: 'pending', reason, message, fix: fixForWait(verdict, this.reconciler) };
  }

  #origin(host: string, { visibility }: Rule): string {
    const { router, facts } = this.reconciler.inputs;
    if (visibility === 'ClusterLocal') return `http://${host}`;
    const secure = usesHttps(host, router, facts);
    const shared = sharedHostNamed(host, facts);
    if (shared) return mountUrl(shared, '', secure).slice(0, -1);
    // In `dev` no Service stands in front of the gateway's own ports.
    const scheme = secure ? 'https' : 'http';
    return `${scheme}://${host}${facts.loopbackBackends ? `:${this.reconciler.config.ports[scheme]}` : ''}`;
  }

  #split({ backend, weight }: Split, total: number): SplitReport {
    const percent = Math.round((weight / (total || 1)) * 10_000) / 100;
    if (!backend) return { percent };
    const { target } = backend;
    if ('hostname' in target) return { backend: `${target.hostname}:${target.port}`, percent };
    const { inputs, config } = this.reconciler;
    const endpoints = inputs.endpoints
      .of(target.service, target.portName, config.preferIpv6)
      .map(({ address, port }) => `${isIPv6(address) ? `[${address}]` : address}:${port}`);
    return { backend: target.service, percent, endpoints };
  }
}
