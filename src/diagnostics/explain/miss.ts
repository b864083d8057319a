// Explains why a URL does not reach what it was meant to reach. The table holds only what is served, so this file
// searches the KIngresses themselves.
import { distance } from 'fastest-levenshtein';
import type { Dispatcher } from '../../api/dispatcher.ts';
import { type KIngress, ROUTE_LABEL } from '../../api/kingress.ts';
import { INGRESS_CLASS, STRAYS_ANNOTATION } from '../../api/names.ts';
import { describeProblem, type Problem } from '../../api/problem.ts';
import { normalizeHost } from '../../config/scalars.ts';
import { renderTemplate } from '../../config/template.ts';
import type { SharedHost } from '../../features/mounts/shared-hosts.ts';
import { ANY_HOST, type Match, matchesPath, type Rule } from '../../model/rule.ts';
import { hostsOf } from '../../sources/dispatcher/address.ts';
import { readPaths } from '../../sources/dispatcher/paths.ts';
import { placeMount, type Target, targetsOf } from '../../sources/mount.ts';
import { lookup, type Request } from '../../table/lookup.ts';
import { verdictOn } from '../../table/verdict.ts';
import { SLIP_EDITS } from '../causes.ts';
import type { Inspection } from '../inspection.ts';
import type { RouteReport } from '../reports.ts';
import { describeOwner } from '../wording.ts';

const REASONS_SHOWN = 5;
const UNKNOWN = '\0';

interface Inquiry {
  readonly request: Request;
  readonly host: string;
  /** The request's path, normalised and without the query. */
  readonly path: string;
  readonly namespace: string | undefined;
  /**
   * The rule that matched, if any. It may not be the one that was meant, because a shared host's `/` rule gets every
   * request that misses the mounts.
   */
  readonly matched: Rule | undefined;
}

export function reasonsForMiss(inspection: Inspection, inquiry: Inquiry): string[] {
  const { kingresses, inputs } = inspection.view;
  const shared = inputs.sharedHost(inquiry.host);
  const reasons = new Set<string>();
  for (const { kingress } of kingresses.observed.all().values()) {
    if (reasons.size >= REASONS_SHOWN) break;
    if (inquiry.namespace && kingress.namespace !== inquiry.namespace) continue;
    if (kingress.id === inquiry.matched?.owner) continue;
    for (const reason of asWritten(inspection, kingress, inquiry)) reasons.add(reason);
    if (kingress.origin !== 'route') continue;
    const reason = shared
      ? asMount(inspection, kingress, shared, inquiry)
      : asPublicHost(inspection, kingress, inquiry);
    if (reason) reasons.add(reason);
  }
  return [...reasons, ...missedDispatchers(inspection, inquiry)];
}

/** Why a KIngress that names this host and path does not get the request. */
function* asWritten(
  inspection: Inspection,
  kingress: KIngress,
  { request, host, path, matched }: Inquiry,
): Iterable<string> {
  const subject = `KIngress "${kingress.id}"`;
  for (const { hosts, visibility, http } of kingress.spec.rules) {
    if (!hosts.some((each) => normalizeHost(each) === host)) continue;
    for (const spec of http?.paths ?? []) {
      const prefix = spec.path || '/';
      if (!path.startsWith(prefix) || prefix.length < (matched?.match.path.length ?? 0)) continue;
      const wanted = Object.entries(spec.headers ?? {}).map(([name, { exact }]) => [name, exact] as const);
      const lacking = lackingOf(wanted, request);
      const obstacle = obstacleOf(inspection, kingress);
      if (visibility === 'ClusterLocal' && request.listener !== 'local') {
        yield `${subject} serves ${host}${prefix} cluster-locally only; call it from a pod, or make the rule ExternalIP`;
      } else if (lacking) yield `${subject} serves ${host}${prefix} only with the header ${lacking}`;
      else if (obstacle) yield `${subject} asks for ${host}${prefix}, but ${obstacle}`;
      else if (!matched) yield* movedToMount(inspection, kingress);
    }
  }
}

/** The headers that a rule asks for and the request does not have, in words. */
function lackingOf(wanted: Match['headers'], { headers }: Request): string {
  const lacking = wanted.filter(([name, value]) => headers[name.toLowerCase()] !== value);
  return lacking.map(([name, value]) => `"${name}: ${value}"`).join(' and ');
}

function movedToMount({ view }: Inspection, { id }: KIngress): string[] {
  const { table, inputs } = view;
  const [url] =
    inputs.settings['per-service-hosts'] === 'drop' ? verdictOn(id, table, inputs).mounts.map(({ url }) => url) : [];
  return url ? [`per-service-hosts is "drop", so Service "${id}" has lost its own host; use ${url}`] : [];
}

function asMount(inspection: Inspection, kingress: KIngress, shared: SharedHost, { path, matched }: Inquiry) {
  const { inputs } = inspection.view;
  const targets = [...targetsOf(kingress, inputs).values()];
  const candidates = targets.length > 0 ? targets : [clusterLocalTarget(kingress)];
  const target = candidates.find((each) => isMeant(each, shared, path, matched));
  if (!target) return undefined;
  const subject = `Service "${target.namespace}/${target.route}" is not mounted on ${shared.host}`;
  if (targets.length === 0) return `${subject}: ${whyClusterLocal(inspection)}`;
  const placement = placeMount(shared, target, inputs);
  if ('skipped' in placement) return `${subject}: ${placement.skipped}`;
  if ('problem' in placement) return `${subject}: ${describeProblem(placement.problem)}`;
  const obstacle = obstacleOf(inspection, kingress);
  return obstacle && `${subject}: ${obstacle}`;
}

/**
 * Whether a path lies under the mount that a target would have. Where the path template needs a value that the target
 * lacks, such as a label, any segment matches.
 */
function isMeant(target: Target, { pathTemplate }: SharedHost, path: string, matched: Rule | undefined): boolean {
  const wanted = renderTemplate(pathTemplate, (field) => {
    if ('key' in field) return (field.field === 'Labels' ? target.labels : target.annotations)[field.key] || UNKNOWN;
    return { Name: target.name, Namespace: target.namespace, Tag: target.tag, Domain: '' }[field.field] || UNKNOWN;
  }).split('/');
  const segments = path.split('/', wanted.length);
  if (!wanted.every((each, index) => each === segments[index] || (each.includes(UNKNOWN) && segments[index])))
    return false;
  // Every Service that lacks the value would match, so in that case the path must also contain this Service's name.
  return !wanted.join().includes(UNKNOWN) || (!matched?.mount && segments.includes(target.name));
}

function clusterLocalTarget({ namespace, name, labels, annotations }: KIngress): Target {
  const route = labels[ROUTE_LABEL] || name;
  return { namespace, route, name: route, tag: '', host: '', labels, annotations };
}

/** Explains the miss if the host looks like the public host of a Service that is cluster-local. */
function asPublicHost(inspection: Inspection, kingress: KIngress, { host, request, matched }: Inquiry) {
  const { name, namespace } = clusterLocalTarget(kingress);
  const resembles = ['.', '-'].some((joint) => host.startsWith(`${name}${joint}${namespace}.`));
  if (matched || !resembles || request.listener === 'local' || host.includes('.svc')) return undefined;
  if (kingress.spec.rules.some(({ visibility }) => visibility === 'ExternalIP')) return undefined;
  return `Service "${namespace}/${name}" has no public host: ${whyClusterLocal(inspection)}`;
}

function whyClusterLocal({ view: { inputs } }: Inspection): string {
  return inputs.hasServing && inputs.network.domains.length === 0
    ? 'it is cluster-local, as every Service is until config-domain names a domain; add one, such as example.com: ""'
    : 'it is cluster-local; remove its label networking.knative.dev/visibility, or give it a domain in config-domain';
}

function obstacleOf(inspection: Inspection, { id }: KIngress): string | undefined {
  const { table, kingresses } = inspection.view;
  if (table.entry(id)) {
    const { state, problems } = inspection.standing(id);
    return state === 'failed' ? `it is not Ready: ${problems.map(describeProblem).join(' | ')}` : undefined;
  }
  const observed = kingresses.observed.all().get(id);
  if (observed?.deleting) return 'it is being deleted';
  const fix = `set ingress-class in config-network, or its annotation networking.knative.dev/ingress.class, to ${INGRESS_CLASS}`;
  return `its ingress class is ${observed?.ingressClass ?? 'not set'}; ${fix}`;
}

const RUN_CHECK = 'to learn what the application needs, run net-portico check URL on one of its pages';

/**
 * Why a request that may have left its mount is not redirected into it. `refusal` is the gateway's own reason, where
 * it cannot tell which mount that is.
 */
export function whyNotLedBack({ view }: Inspection, { request, matched }: Inquiry, refusal?: string): string[] {
  const { referer } = request.headers;
  if (refusal) {
    const lack = referer ? 'its Referer is not a page of a mount on this host' : 'it has no Referer';
    return [`if this request has left its mount, it cannot be led back, as ${lack} (${refusal}); ${RUN_CHECK}`];
  }
  const page = URL.parse(referer ?? '');
  const answer = page?.host === request.host.toLowerCase() && lookup(view.table, { ...request, target: page.pathname });
  const mount = answer && 'rule' in answer && answer.rule.mount;
  if (!mount || mount.prefix === matched?.mount?.prefix) return [];
  let why = matched ? `the rule for ${matched.match.path} takes it` : 'no stray is redirected for this path';
  if (mount.strays === 'off') why = 'that mount has strays off';
  else if (matched?.match.path === '/') why += `, unless the Service is annotated ${STRAYS_ANNOTATION}: redirect`;
  return [
    `this request has left the mount ${mount.prefix}/ of its Referer, and is not led back, as ${why}; ${RUN_CHECK}`,
  ];
}

/** Whether a request to a shared host is served only because the rule for `/` takes whatever the mounts leave. */
export function missedEveryMount({ view }: Inspection, { host, path, matched }: Inquiry): boolean {
  return matched?.match.path === '/' && path !== '/' && view.inputs.sharedHost(host) !== undefined;
}

/**
 * Returns the route that the URL misses by a small typing mistake, or else a mount of its host that has a segment in
 * common with its path. Other hosts count only if the URL's own has no rule. If some rule has matched the request,
 * only longer paths count.
 */
export function nearestRoute(inspection: Inspection, inquiry: Inquiry): RouteReport | undefined {
  const { request, host, path, namespace, matched } = inquiry;
  const isKnownHost = inspection.view.table.host(host)?.isEmpty === false;
  const segments = new Set(path.toLowerCase().split('/').filter(Boolean));
  let best: { host: string; rule: Rule; edits: number } | undefined;
  for (const [name, rule] of matched?.mount ? [] : inspection.rules()) {
    if (namespace && rule.service.namespace !== namespace) continue;
    if (rule.match.visibility === 'ClusterLocal' && request.listener !== 'local') continue;
    if ((matched || isKnownHost) && name !== host) continue;
    if (matched && rule.match.path.length <= matched.match.path.length) continue;
    const wanted = rule.match.path.replace(/\/$/, '');
    const pathEdits = distance(wanted, path.split('/', wanted.split('/').length).join('/'));
    const edits = pathEdits + (name === ANY_HOST ? 0 : distance(name, host));
    const isSlip = edits <= SLIP_EDITS && pathEdits <= wanted.length / 4;
    const isRelated = name === host && rule.mount?.prefix.split('/').some((segment) => segments.has(segment));
    if (!isSlip && !isRelated) continue;
    // Of two routes at the same distance, the one with the longer path is the better guess.
    if (!best || edits < best.edits || (edits === best.edits && rule.match.path.length > best.rule.match.path.length)) {
      best = { host: name, rule, edits };
    }
  }
  return best && inspection.route(best.host, best.rule);
}

/** A DomainMapping is Ready although a path of its Dispatcher fails, so this returns what is wrong with that path. */
export function faultsBehind(inspection: Inspection, { dispatched, owner }: Rule): string[] {
  return dispatched && dispatched.owner !== owner ? faultsOf(inspection, dispatched.owner, dispatched.field) : [];
}

/** Why a request does not reach a rule of the Dispatcher that has its host, as its own name or by a DomainMapping. */
function missedDispatchers(inspection: Inspection, inquiry: Inquiry): string[] {
  const { dispatchers, inputs, table } = inspection.view;
  const { request, host, matched } = inquiry;
  const onHost = new Set(table.host(host)?.won.map(({ dispatched }) => dispatched?.owner));
  return [...dispatchers.observed.all()].flatMap(([id, { dispatcher }]) => {
    const isOwnName = hostsOf(dispatcher, inputs.installation).includes(host);
    if (!isOwnName && !onHost.has(id)) return [];
    if (isOwnName && request.listener !== 'local') {
      return `${describeOwner(id)} serves ${host} cluster-locally only; call it from a pod, or give it a DomainMapping`;
    }
    return [...lackingHeaders(id, dispatcher, inquiry), ...(matched?.dispatched ? [] : faultsOf(inspection, id))];
  });
}

function faultsOf(inspection: Inspection, id: string, field = ''): string[] {
  const { state, problems } = inspection.standing(id);
  const relevant = problems.filter((each) => state === 'failed' && (each.field ?? '').startsWith(field));
  return whyNotReady(id, relevant);
}

export function whyNotReady(owner: string, problems: readonly Problem[]): string[] {
  return problems.map((problem) => `${describeOwner(owner)} is not Ready: ${describeProblem(problem)}`);
}

/** The rules that would have got the request, had it had their headers. */
function lackingHeaders(id: string, { rules }: Dispatcher, { request, host, path, matched }: Inquiry): string[] {
  return readPaths(rules, []).flatMap(({ match }) => {
    if (!matchesPath(match, path) || match.path.length < (matched?.match.path.length ?? 0)) return [];
    const wanted = lackingOf(match.headers, request);
    return wanted ? `${describeOwner(id)} has a rule for ${host}${match.path} that needs the header ${wanted}` : [];
  });
}
