// Turns one KIngress into what it asks for. Whether it gets that is decided host by host, in arbitration.ts.
import { isTenant, type KIngress, ROUTE_LABEL } from '../objects/kingress.ts';
import type { RuleSpec } from '../objects/kingress-spec.ts';
import { distinct, type Problem, quote } from '../objects/problem.ts';
import { normalizeHost } from '../settings/hostname.ts';
import type { SharedHost } from '../settings/shared-hosts.ts';
import { type Action, resolveActions, unavailable } from './action.ts';
import { isClusterLocalName } from './external-name.ts';
import { History, survivingPart } from './history.ts';
import { exceededLimit } from './limits.ts';
import { placeMount, readMountOptions, type Target, tagOf } from './mount.ts';
import { withoutHidden } from './precedence.ts';
import { ANY_HOST, isChallenge, type Rule, sealRule } from './rule.ts';
import { readTlsEntries, type TlsEntry } from './tls-entries.ts';
import { invalid, readHost, readMatch } from './validation.ts';
import type { World } from './world.ts';

/** What one KIngress asks for on one host, or under one mount of it. */
export interface Claim {
  readonly kingress: KIngress;
  readonly host: string;
  readonly mount: string | undefined;
  /** In the KIngress's own order. */
  readonly rules: readonly Rule[];
  readonly tls: TlsEntry | undefined;
}

export interface Plan {
  readonly claims: readonly Claim[];
  readonly problems: readonly Problem[];
  /** Why an earlier generation still serves a path that has no fault. */
  readonly waiting?: string | undefined;
}

/** A gateway refused a generation. Each further refusal leaves less of the KIngress in the table. */
export interface Rejection {
  readonly message: string;
  readonly keeps: 'earlier generation' | 'keys' | 'nothing';
}

export interface Source {
  readonly kingress: KIngress;
  readonly earlier: readonly KIngress[];
  readonly rejection: Rejection | undefined;
}

export function rejectionProblem(message: string): Problem {
  const fix = "correct the value that it names, and report this as a gap in net-portico's validation";
  return { reason: 'GatewayRejected', field: 'spec', detail: `a gateway refused this KIngress: ${message}`, fix };
}

export function plan(source: Source, world: World): Plan {
  const { kingress, earlier, rejection } = source;
  const overLimit = exceededLimit(kingress.spec);
  const refusals = overLimit ? [overLimit] : kingress.malformed;
  if (refusals.length > 0) {
    const [previous, ...older] = earlier;
    const survivor = previous && { ...source, kingress: survivingPart(previous, kingress), earlier: older };
    return { claims: survivor ? planClaims(survivor, historyOf(survivor), world, []) : [], problems: refusals };
  }
  const problems = rejection ? [rejectionProblem(rejection.message)] : [];
  if (kingress.spec.rules.length === 0) problems.push(invalid('spec.rules', 'there is no rule', 'add one'));
  const history = historyOf(source);
  const claims = rejection?.keeps === 'nothing' ? [] : planClaims(source, history, world, problems);
  return { claims, waiting: history.waiting, problems: distinct(problems) };
}

function historyOf({ earlier, rejection }: Source): History {
  return new History(rejection?.keeps === 'keys' ? [] : earlier);
}

function planClaims(source: Source, history: History, world: World, problems: Problem[]): Claim[] {
  const { kingress } = source;
  const targets = targetsOf(kingress, world);
  const rulesByHost = new Map<string, readonly Rule[]>();
  const mounts = new Map<string, Claim>();

  for (const index of kingress.spec.rules.keys()) {
    const served = [...planRule(source, index, history, world, problems)];
    const target = targets.get(index);
    const mounted = target ? planMounts(kingress, target, served[0]?.[1] ?? [], world, problems) : [];
    for (const claim of mounted) mounts.set(claim.host + claim.mount, mounts.get(claim.host + claim.mount) ?? claim);
    const dropped = mounted.length > 0 && world.settings['per-service-hosts'] === 'drop';
    for (const [host, all] of served) {
      const rules = dropped ? all.filter(isChallenge) : all;
      if (rules.length > 0) rulesByHost.set(host, rulesByHost.get(host)?.concat(rules) ?? rules);
    }
  }

  const tlsFor = readTlsEntries(kingress, history, problems);
  // Some versions of Serving write a host's challenge after its catch-all.
  const ordered = (rules: readonly Rule[]) =>
    isTenant(kingress) && rules.some(isChallenge) ? rules.toSorted((a, b) => +isChallenge(b) - +isChallenge(a)) : rules;
  const hosts = [...rulesByHost].map(
    ([host, rules]): Claim => ({
      kingress,
      host,
      mount: undefined,
      rules: withoutHidden(ordered(rules)),
      tls: tlsFor(host),
    }),
  );
  return hosts.concat([...mounts.values()]);
}

function planRule(source: Source, index: number, history: History, world: World, problems: Problem[]) {
  const { kingress, rejection } = source;
  const spec = kingress.spec.rules[index];
  const rulesByHost = new Map<string, readonly Rule[]>();
  if (!spec) return rulesByHost;
  const { visibility } = spec;
  for (const host of readRuleHosts(kingress, spec, `spec.rules[${index}]`, world, problems)) rulesByHost.set(host, []);
  const paths = spec.http?.paths ?? [];
  if (paths.length === 0) problems.push(invalid(`spec.rules[${index}].http.paths`, 'there is no path', 'add one'));

  for (const [position, pathSpec] of paths.entries()) {
    const field = `spec.rules[${index}].http.paths[${position}]`;
    const match = readMatch(pathSpec, field, problems);
    if (!match) continue;
    const path = { kingress, spec: pathSpec, match, field };
    const present = rejection ? { actions: [unavailable(path, world)], problems: [] } : resolveActions(path, world);
    problems.push(...present.problems);
    const broken = rejection !== undefined || present.problems.length > 0;

    const seal = (actions: readonly Action[], shared: SharedHost | undefined) =>
      actions.map((action) =>
        sealRule({
          ...action,
          owner: kingress.id,
          field,
          namespace: kingress.namespace,
          visibility,
          redirectToHttps: visibility === 'ExternalIP' && !isChallenge(match) && redirects(kingress, shared, world),
          attributed: readsAttribution(world),
          mount: undefined,
          addsSlash: false,
          rejected: rejection && { probeHash: kingress.hash, message: rejection.message },
        }),
      );
    // The hosts of a rule share its Rule objects, unless one of them has something of its own.
    const common = seal(present.actions, undefined);
    for (const [host, rules] of rulesByHost) {
      const fallback = broken
        ? history.actionsFor(host, visibility, path, world)
        : history.untilEndpoints(present.actions, { host, visibility, path }, world);
      const shared = sharedHostNamed(host, world);
      const added = fallback || shared ? seal(fallback ?? present.actions, shared) : common;
      rulesByHost.set(host, rules.length === 0 ? added : rules.concat(added));
    }
  }
  return rulesByHost;
}

function readRuleHosts(kingress: KIngress, spec: RuleSpec, field: string, world: World, problems: Problem[]): string[] {
  if (spec.hosts.length === 0) return [ANY_HOST];
  return spec.hosts.flatMap((typed, index) => {
    const at = `${field}.hosts[${index}]`;
    const host = readHost(typed, at, problems);
    if (!host || !isTenant(kingress)) return host ?? [];
    const shared = sharedHostNamed(host, world);
    if (shared && shared.rootNamespace !== kingress.namespace) {
      const fix = `use another host, or have the operator set its root-namespace to "${kingress.namespace}"`;
      problems.push({ reason: 'RouteConflict', field: at, detail: `${quote(host)} is a shared host`, fix });
      return [];
    }
    if (spec.visibility === 'ExternalIP' && isClusterLocalName(host, world.installation)) {
      problems.push(invalid(at, `${quote(host)} is a cluster-local name`, 'use a public host name'));
      return [];
    }
    return host;
  });
}

function planMounts(kingress: KIngress, target: Target, rules: readonly Rule[], world: World, problems: Problem[]) {
  const mountable = withoutHidden(rules.filter((rule) => !isChallenge(rule)));
  if (mountable.length === 0) return [];
  return world.settings['shared-hosts'].flatMap((shared): Claim[] => {
    const placement = placeMount(shared, target, world);
    if ('problem' in placement) problems.push(placement.problem);
    if (!('prefix' in placement)) return [];
    const mount = readMountOptions(placement.prefix, kingress.annotations, problems);
    const redirectToHttps = redirects(kingress, shared, world);
    const mounted = mountable.map((rule) =>
      sealRule({ ...rule, path: mount.prefix + rule.path, mount, redirectToHttps }),
    );
    return [{ kingress, host: shared.host, mount: mount.prefix, rules: mounted, tls: undefined }];
  });
}

/** A Route's public targets, by the index of their rule. Serving writes each after its cluster-local twin. */
export function targetsOf(kingress: KIngress, world: Pick<World, 'network' | 'namespaceLabels'>): Map<number, Target> {
  const targets = new Map<number, Target>();
  if (kingress.origin !== 'route') return targets;
  const { namespace, labels, annotations } = kingress;
  const route = labels[ROUTE_LABEL] || kingress.name;
  let name = route;
  for (const [index, { visibility, hosts }] of kingress.spec.rules.entries()) {
    const host = normalizeHost(hosts[0] ?? '');
    if (visibility === 'ClusterLocal') name = host.split('.')[0] ?? route;
    else targets.set(index, { namespace, route, name, tag: tagOf(name, route, world), host, labels, annotations });
  }
  return targets;
}

export function sharedHostNamed(host: string, { settings }: Pick<World, 'settings'>): SharedHost | undefined {
  return settings['shared-hosts'].find((shared) => shared.host === host);
}

function redirects({ spec }: KIngress, shared: SharedHost | undefined, { settings }: World): boolean {
  return settings['https-redirects'] === 'gateway' && (shared?.redirectHttp ?? spec.httpOption === 'Redirected');
}

function readsAttribution({ settings }: World): boolean {
  const logged = settings['access-log-format'] === 'json' || settings['service-access-log-template']?.includes('META');
  return logged === true || settings['extauthz-host'] !== undefined;
}
