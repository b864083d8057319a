// How the CLI and the page put a report into words. Browsers load this file too, so it imports only types.
import type { Problem } from '../api/problem.ts';
import type { Question } from './explain/question.ts';
import type {
  CertificateReport,
  Explanation,
  FailingWatch,
  GatewayReport,
  PolicyReport,
  RouteReport,
  SplitReport,
  TrafficReport,
} from './reports.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
/** ACME clients renew 30 days ahead, so with this little left a renewal has been failing for a while. */
const NEAR_EXPIRY_DAYS = 21;
const NAMES_SHOWN = 3;
/** A question travels in a request's query, and Node refuses a request whose head is over 16 KiB. */
const MAX_QUESTION_LENGTH = 8000;

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString('en')} ${count === 1 ? one : many}`;
}

export function firstFew(names: readonly string[], most = NAMES_SHOWN): string {
  const shown = names.slice(0, most).join(', ');
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}

export function describeShare(part: number, whole: number): string {
  return `${Number(((100 * part) / whole).toPrecision(2))}%`;
}

export function describeDuration(durationMs: number): string {
  if (durationMs >= 2 * DAY_MS) return counted(Math.round(durationMs / DAY_MS), 'day');
  if (durationMs >= 2 * HOUR_MS) return counted(Math.round(durationMs / HOUR_MS), 'hour');
  if (durationMs >= MINUTE_MS) return counted(Math.round(durationMs / MINUTE_MS), 'minute');
  return 'less than a minute';
}

/** The parameters of `/debug/explain`. */
export function queryOf({ url, headers, listener = '', from = '' }: Question): URLSearchParams {
  const fields = [['url', url], ...headers.map((line) => ['header', line]), ['listener', listener], ['from', from]];
  return new URLSearchParams(fields.filter(([, value]) => value));
}

export function questionIn(query: URLSearchParams): Required<Question> {
  const field = (name: string) => query.get(name) ?? '';
  return { url: field('url'), headers: query.getAll('header'), listener: field('listener'), from: field('from') };
}

/** The CLI and the page check this before they ask, because a replica could not even read a much longer question. */
export function complaintAboutLength({ url, headers }: Question) {
  const { length } = new URLSearchParams([url, ...headers].map((text) => ['header', text])).toString();
  if (length <= MAX_QUESTION_LENGTH) return undefined;
  const limit = counted(MAX_QUESTION_LENGTH, 'character');
  return `the URL and the headers are too long to explain; shorten them to ${limit}, counted after percent-encoding`;
}

/** The `namespace/name` of an owner that is a Dispatcher. Its id as an owner is `namespace/dispatcher:name`. */
export function dispatcherName(owner: string): string | undefined {
  return owner.includes('/dispatcher:') ? owner.replace('/dispatcher:', '/') : undefined;
}

export function describeOwner(owner: string): string {
  const name = dispatcherName(owner);
  return name ? `Dispatcher "${name}"` : `KIngress "${owner}"`;
}

export function describeWatch({ kind, since, error }: FailingWatch): string {
  return `watch of ${kind} has been failing since ${since.replace(/\.\d+/, '')}: ${error}`;
}

/** The first listener that serves a route. */
export function listenerOf(route: RouteReport): 'external' | 'private' | 'local' {
  if (route.visibility === 'ClusterLocal') return 'local';
  return route.private ? 'private' : 'external';
}

export function isDead({ backend, endpoints, percent }: SplitReport): boolean {
  return percent > 0 && (backend === undefined || endpoints?.length === 0);
}

export function describeSplit({ backend, percent, endpoints }: SplitReport): string {
  if (backend === undefined) return `${percent}% to a missing backend`;
  return `${percent}% ${backend} (${endpoints ? counted(endpoints.length, 'endpoint') : 'by DNS'})`;
}

export function describeHeaders({ headers }: RouteReport): string {
  return Object.entries(headers)
    .map(([name, value]) => ` [${name}: ${value}]`)
    .join('');
}

export function describePolicy({ origin, enforced, clusterLocal }: PolicyReport): string {
  return `${origin}${enforced ? ' of config-portico' : ''}${clusterLocal ? ', also for pods' : ''}`;
}

/** The short names of a route's policies, such as `enforced-policies[0], shop/staff`. It is empty without any. */
export function policyNames({ policies = [], closed }: RouteReport): string {
  if (closed) return 'closed';
  return policies.map(({ origin, id }) => id ?? origin).join(', ');
}

export function isUnprotected({ exposure }: RouteReport): boolean {
  return exposure !== 'none';
}

/** Whom a route serves without any check. */
export function describeExposure({ exposure, publicPaths = [] }: RouteReport): string {
  const texts = {
    none: 'nobody',
    open: 'everybody',
    'declared-public': 'everybody, by public: true',
    'private-host': 'the private network',
    'public-paths': `only on ${firstFew(publicPaths)}`,
  };
  return exposure ? texts[exposure] : 'unknown';
}

export function describeSync({ types }: GatewayReport): string {
  const having = (wanted: string) => Object.keys(types).filter((type) => types[type]?.state === wanted);
  const behind = ['rejected', 'pending'].filter((state) => having(state).length > 0);
  return behind.map((state) => `${state}: ${having(state).join(', ')}`).join('; ') || 'in sync';
}

export function rejectionsOf({ pod, types }: GatewayReport): string[] {
  return Object.entries(types).flatMap(([type, { rejected = {} }]) =>
    Object.entries(rejected).map(([name, message]) => `${pod} refused "${name}" of its ${type}: ${message}`),
  );
}

export const TRAFFIC_IS_OFF =
  'the gateways count nothing for each Service; set service-metrics: "true" in config-portico';

export function describeWindow({ seconds, gateways }: TrafficReport): string {
  return `The last ${Math.round(seconds)} s on ${counted(gateways.length, 'gateway')}`;
}

export function describeGaps({ missing }: TrafficReport): string[] {
  return missing.map(({ pod, reason }) => `the requests of the gateway ${pod} are not included: ${reason}`);
}

/**
 * For the reason of each notice, the check of `doctor` that shows it, and whether it is only advice: everything is
 * served, but something is wasteful or probably a mistake.
 */
const NOTICES: Readonly<Record<string, { check: string; isAdvice?: true }>> = {
  IgnoredSetting: { check: 'settings', isAdvice: true },
  IgnoredAnnotation: { check: 'settings', isAdvice: true },
  MountTakesStrays: { check: 'mounts', isAdvice: true },
  PrivateServiceInPublic: { check: 'private hosts', isAdvice: true },
  InvalidCertificate: { check: 'certificates' },
  CertificateFailed: { check: 'certificates' },
  BrokenRenewal: { check: 'certificates' },
  CertificateExpiring: { check: 'certificates', isAdvice: true },
  NoWildcardFits: { check: 'certificates', isAdvice: true },
  CertificatePerRoute: { check: 'certificates', isAdvice: true },
  IdentityProviderFailed: { check: 'identity providers' },
  InvalidPolicy: { check: 'policies' },
  MisplacedLabel: { check: 'policies' },
  OtherIngressClass: { check: 'policies' },
  ClusterLocalExposed: { check: 'policies' },
  NotEnforced: { check: 'policies', isAdvice: true },
  UnusedPolicy: { check: 'policies', isAdvice: true },
};

export function isAdvice({ reason }: { reason: string }): boolean {
  return NOTICES[reason]?.isAdvice ?? false;
}

export function checkOf({ reason }: { reason: string }): string {
  return NOTICES[reason]?.check ?? 'settings';
}

/** Clients refuse the certificate now, unless the problem is only advice. */
export function certificateProblems({ secret, notAfter, dnsNames, uncovered }: Omit<CertificateReport, 'hosts'>) {
  const problems: (Problem & { fix: string })[] = [];
  const subject = `the certificate in Secret "${secret}"`;
  const leftMs = Date.parse(notAfter) - Date.now();
  if (leftMs < NEAR_EXPIRY_DAYS * DAY_MS) {
    const when = leftMs < 0 ? 'expired' : `expires in ${describeDuration(leftMs)},`;
    problems.push({
      reason: leftMs < 0 ? 'InvalidCertificate' : 'CertificateExpiring',
      detail: `${subject} ${when} on ${notAfter.slice(0, 10)}`,
      fix: 'renew it, or find out why its issuer does not',
    });
  }
  if (uncovered.length > 0) {
    problems.push({
      reason: 'InvalidCertificate',
      detail: `${subject} does not cover ${firstFew(uncovered)} (it names ${firstFew(dnsNames) || 'no host'})`,
      fix: 'reissue it with these names, or give them a certificate of their own',
    });
  }
  return problems;
}

/** The steps of a request, as labels with their text. */
export function stepsOf(explanation: Explanation): [label: string, text: string][] {
  const { listener, location, certificate, route, authorization, application, reasons, nearest } = explanation;
  const steps: [string, string][] = [['Listener', listener]];
  if (location) steps.push(['Redirect', location]);
  if (certificate) {
    const { secret, source, dnsNames, notAfter } = certificate;
    steps.push(['Certificate', `${secret} (${source}), for ${firstFew(dnsNames)}, until ${notAfter.slice(0, 10)}`]);
  }
  if (route) {
    const { owner, dispatcher, mount } = route;
    const note = dispatcher ? ' (a stripped prefix)' : ' (a mount)';
    steps.push(['Rule', `${route.host}${route.path}${describeHeaders(route)}${mount ? note : ''}`]);
    if (owner !== dispatcher?.owner) steps.push(['KIngress', `${owner}, ${route.field} (${route.state})`]);
    if (dispatcher) steps.push(['Dispatcher', `${dispatcherName(dispatcher.owner)}, ${dispatcher.field}`]);
  }
  for (const policy of route?.policies ?? []) {
    steps.push(['Policy', describePolicy(policy)]);
    for (const { field, text } of policy.demands) steps.push([`  ${field}`, text]);
  }
  if (authorization) steps.push(['Authorization', `asked of ${authorization} first`]);
  if (application) {
    const { path, host, prefix } = application;
    steps.push(['Application sees', `${path} with Host ${host}${prefix ? ` and X-Forwarded-Prefix ${prefix}` : ''}`]);
    for (const split of route?.splits ?? []) {
      steps.push(['Split', `${describeSplit(split)} ${firstFew(split.endpoints ?? [])}`.trimEnd()]);
    }
  }
  for (const reason of reasons) steps.push([explanation.served ? 'Note' : 'Why', reason]);
  if (nearest) steps.push(['Nearest route', `${nearest.url}${describeHeaders(nearest)} (${nearest.owner})`]);
  return steps;
}
