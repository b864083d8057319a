import { PRIVATE_SERVICE, wildcardOver } from '../../api/names.ts';
import { describeProblem } from '../../api/problem.ts';
import { defaultSecretOf, servedOn, settingsOn } from '../../envoy/config.ts';
import { SCHEME_SPELLINGS } from '../../envoy/headers.ts';
import type { Arrival, Check } from '../../features/policy-field.ts';
import { onLocalListener } from '../../model/policy.ts';
import { ANY_HOST, type Rule } from '../../model/rule.ts';
import { covers } from '../../pki/key-pair.ts';
import type { View } from '../../reconciler/view.ts';
import { POLICY_FIELDS } from '../../settings/policy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { HostView } from '../../table/host.ts';
import { type Answer, lookup, type Request } from '../../table/lookup.ts';
import { listenerName } from '../../translator/listener.ts';
import { type Inspection, policyReports } from '../inspection.ts';
import type { Explanation, RouteReport } from '../reports.ts';
import { certificateProblems, describeOwner, isAdvice, isDead } from '../wording.ts';
import { faultsBehind, missedEveryMount, nearestRoute, reasonsForMiss, whyNotLedBack, whyNotReady } from './miss.ts';
import { type AskedRequest, hostnameOf, type Question, readQuestion, wrongPortNote } from './question.ts';

type Routed = Omit<Explanation, 'url' | 'listener' | 'certificate'>;
type Forward = Extract<Answer, { outcome: 'forward' }>;

const NO_ROUTE = '404 from the gateway: no route';

/**
 * Follows a request from the handshake to the endpoints, and through the gateway's own redirects, which never form a
 * loop. `namespace` narrows the search for what was meant.
 */
export function explain(inspection: Inspection, question: Question, namespace?: string): Explanation {
  const request = readQuestion(question, inspection.view);
  const first = explainRequest(inspection, request, namespace);
  const next = first.served && first.location && afterRedirect(first.location, request, inspection.view);
  const explanation = next ? redirected(first, explain(inspection, next, namespace)) : first;
  const note = wrongPortNote(request, inspection.view);
  return note ? { ...explanation, wrongPort: true, reasons: [...explanation.reasons, note] } : explanation;
}

function redirected({ url, listener, outcome, location, ...first }: Explanation, next: Explanation): Explanation {
  const summary = next.served && !next.missedMounts ? first.summary : `${first.summary}; then ${next.summary}`;
  const reasons = [...new Set([...first.reasons, ...next.reasons])];
  return { ...next, url, listener, outcome, location, summary, reasons };
}

/** The client's next request. If a trusted proxy has the certificate, the gateway gets it from there in plain HTTP. */
function afterRedirect(location: string, request: AskedRequest, view: View): Question {
  const { listener, from, host, headers } = request;
  const { 'x-forwarded-proto': _, ...kept } = headers;
  const lines = Object.entries(kept).map(([name, value]) => `${name}: ${value}`);
  const trustsProxy = settingsOn(listener, view.inputs.settings)['trusted-hops-count'] > 0;
  const hasCertificate = certificateFor({ ...request, serverName: hostnameOf(host) }, view);
  if (!location.startsWith('https:') || !trustsProxy || hasCertificate) {
    return { url: location, headers: lines, listener, from };
  }
  return { url: location.replace('https:', 'http:'), headers: [...lines, 'X-Forwarded-Proto: https'], listener, from };
}

function explainRequest(inspection: Inspection, request: AskedRequest, namespace: string | undefined): Explanation {
  const { view } = inspection;
  const { scheme, host, target, serverName } = request;
  const asked = { url: `${scheme}://${host}${target}`, listener: listenerName(request.listener, scheme) };
  const routed = follow(inspection, request, namespace);
  if (scheme === 'http') return { ...asked, ...routed };

  const certificate = certificateFor(request, view);
  if (!certificate) {
    const fix =
      request.listener === 'local'
        ? "turn on Serving's cluster-local-domain-tls, set cluster-cert-secret in config-portico, or use http://"
        : 'give it one in config-portico (tls of a shared host, wildcard-certificates or certs-secret-name), or use http://';
    const { reasons, nearest } = routed;
    const summary = 'the TLS handshake fails';
    const why = isHidden(request, serverName, view)
      ? [hiddenReason(serverName)]
      : [`no certificate is served for ${serverName}; ${fix}`, ...reasons];
    return { ...asked, outcome: 'no certificate', served: false, summary, reasons: why, nearest };
  }
  const uncovered = covers(certificate.dnsNames, serverName) ? [] : [serverName];
  const problems = certificateProblems({ ...certificate, uncovered });
  const reasons = [...problems.map(describeProblem), ...routed.reasons];
  const refused = !problems.every(isAdvice) && {
    served: false,
    servedIfAdmitted: undefined,
    summary: `clients refuse the certificate; past that, ${routed.summary}`,
  };
  return { ...asked, certificate, ...routed, reasons, ...refused };
}

function isHidden({ listener }: Request, host: string, { table }: View): boolean {
  return listener === 'external' && table.isPrivate(host);
}

function hiddenReason(host: string): string {
  return `${host} is a private host, so the external listener does not serve it; reach it through the Service ${PRIVATE_SERVICE}`;
}

function certificateFor({ serverName, listener }: AskedRequest, { inputs, table, config }: View) {
  const servedFor = (host: HostView | undefined) => host && servedOn(listener, host.name, host.tls, inputs.settings);
  // If a listener has the operator's wildcard, it also presents that for names under it that have no route.
  const wildcard = wildcardOver(serverName);
  const chosen =
    servedFor(table.hosts().get(serverName)) ??
    [...table.hosts().values()].map(servedFor).find((served) => served && served.wildcard === wildcard);
  const secret = chosen?.secret ?? defaultSecretOf(listener, config);
  const pair = secret && inputs.secrets.get(secret)?.pair;
  if (!secret || !pair) return undefined;
  const { dnsNames, notAfter } = pair;
  return { secret, source: chosen?.source ?? 'default', dnsNames, notAfter: notAfter.toISOString() };
}

function follow(inspection: Inspection, request: AskedRequest, namespace: string | undefined): Routed {
  const { table, inputs } = inspection.view;
  const answer = lookup(table, asBelieved(request, settingsOn(request.listener, inputs.settings)));
  if (answer.outcome === 'bad request') {
    const reasons = ['the gateway refuses a path that holds %00; remove it'];
    return { outcome: answer.outcome, served: false, summary: '400 from the gateway', reasons };
  }
  const host = hostnameOf(request.host);
  if (isHidden(request, host, inspection.view)) {
    return { outcome: 'no route', served: false, summary: NO_ROUTE, reasons: [hiddenReason(host)] };
  }
  const miss = { request, host, path: answer.path, namespace, matched: 'rule' in answer ? answer.rule : undefined };
  if (answer.outcome === 'no route') {
    const found = reasonsForMiss(inspection, miss);
    const known = table.host(host)?.isEmpty === false;
    const plain = known ? `no rule of ${host} matches the path ${answer.path}` : `no KIngress is served on ${host}`;
    return {
      outcome: answer.outcome,
      served: false,
      summary: NO_ROUTE,
      authorization: authorizer(inspection, request),
      reasons: found.length > 0 ? found : [plain, ...whyNotLedBack(inspection, miss, answer.refusal)],
      nearest: nearestRoute(inspection, miss),
    };
  }

  const { rule } = answer;
  const route = inspection.route(table.host(ANY_HOST)?.won.includes(rule) ? ANY_HOST : host, rule);
  const reasons = [
    ...whyNotReady(rule.owner, inspection.standing(rule.owner).problems),
    ...faultsBehind(inspection, rule),
    ...reasonsForMiss(inspection, miss),
  ];
  if (answer.outcome === 'forward') {
    const admitted = underPolicies(forwarded(inspection, request, answer, route), request, answer, inputs.settings);
    const all = [...admitted.reasons, ...reasons, ...whyNotLedBack(inspection, miss)];
    const routed = { ...admitted, reasons: all, nearest: nearestRoute(inspection, miss) };
    if (!missedEveryMount(inspection, miss)) return routed;
    const summary = `missed every mount, and fell to the rule for /: ${routed.summary}`;
    return { ...routed, summary, missedMounts: true };
  }
  const { outcome, status } = answer;
  const isStray = status === 307;
  const location = isStray ? `${request.scheme}://${request.host}${answer.location}` : answer.location;
  if (isStray) {
    const costs = 'a base path would spare the application this round trip';
    reasons.unshift(`this is a stray of the page under ${rule.mount?.prefix}/ that its Referer names; ${costs}`);
  }
  if (status === 301) reasons.push('a request other than GET or HEAD gets 308 instead, so that it keeps its method');
  return { outcome, served: true, summary: `${status} redirect to ${location}`, route, location, reasons };
}

/** What the gateway makes of a client's `X-Forwarded-Proto`. */
function asBelieved(request: AskedRequest, settings: Settings): Request {
  const typed = request.headers['x-forwarded-proto'] ?? '';
  const hasProxy = settings['trusted-hops-count'] > 0;
  if (hasProxy && request.listener !== 'local') {
    const scheme = (['https', 'http'] as const).find((each) => SCHEME_SPELLINGS[each].test(typed));
    return { ...request, scheme: scheme ?? request.scheme };
  }
  const claim = typed.toLowerCase();
  const isOverwritten = !hasProxy && (settings['use-remote-address'] || settings['enable-proxy-protocol']);
  return !isOverwritten && (claim === 'http' || claim === 'https') ? { ...request, claimedScheme: claim } : request;
}

function forwarded(inspection: Inspection, request: Request, { rule, target }: Forward, route: RouteReport): Routed {
  const dead = route.splits.filter(isDead);
  const failing = dead.reduce((sum, { percent }) => sum + percent, 0);
  const failure = `503 from the gateway${failing < 100 ? ` for ${failing}% of requests` : ''}: no endpoint`;
  const idle = dead.flatMap(({ backend }) =>
    backend ? `Service "${backend}" has no ready endpoint; check its pods, and Serving's activator` : [],
  );
  return {
    outcome: 'forward',
    served: dead.length === 0,
    summary: dead.length === 0 ? `forwarded by ${describeOwner(rule.owner)}` : failure,
    route,
    authorization: rule.service.skipAuthorization ? undefined : authorizer(inspection, request),
    application: { host: hostSeen(rule, inspection.view) || request.host, path: target, prefix: rule.mount?.prefix },
    reasons: idle,
  };
}

/** Serving's queue-proxy, which stands before each revision but not in `dev`, makes `K-Original-Host` the Host again. */
function hostSeen({ action }: Rule, { inputs }: View): string | undefined {
  if (action.type !== 'forward') return undefined;
  const appended = new Map(action.splits[0]?.appendHeaders);
  const hasQueueProxy = appended.has('knative-serving-revision') && !inputs.loopbackBackends;
  return (hasQueueProxy && appended.get('k-original-host')) || action.rewriteHost;
}

function authorizer({ view }: Inspection, { listener }: Request): string | undefined {
  const { 'extauthz-host': server, 'extauthz-listeners': listeners } = view.inputs.settings;
  const isAsked = server && (listener !== 'local' || listeners === 'all');
  return isAsked ? `${server.host}:${server.port}` : undefined;
}

const LACKS_CORS =
  "under authentication the gateway answers preflights, and allows nothing, whatever the application's own CORS says; to let another origin call, add cors to the policy";

/** The first refusal that is certain, the conditions for passing, and the reasons, from the checks of all policies. */
export function admissionTo(rule: Rule, arrival: Arrival, settings: Settings) {
  if (rule.service.closed) {
    const refusal = { status: 503, summary: '503 from the gateway: a policy cannot be enforced' } as const;
    return { refusal, conditions: [], reasons: [] };
  }
  const holding = (arrival.listener === 'local' ? onLocalListener(rule) : rule).service.policies ?? [];
  const passedOver = (rule.service.policies ?? []).filter((policy) => !holding.includes(policy));
  const checks: Check[] = [
    ...POLICY_FIELDS.flatMap(({ name, guard }) =>
      holding.flatMap(
        ({ [name]: value, origin }) => (value !== undefined && guard?.check(value, origin, arrival, settings)) || [],
      ),
    ),
    ...passedOver.map(({ origin }) => ({ reason: `${origin} does not hold for pods, as it lacks clusterLocal: true` })),
  ];
  const has = (field: 'authentication' | 'cors') => holding.some((policy) => policy[field]);
  if (arrival.headers.origin && has('authentication') && !has('cors')) checks.push({ reason: LACKS_CORS });
  return {
    refusal: checks.find(({ refusal }) => refusal)?.refusal,
    conditions: [...new Set(checks.flatMap(({ condition }) => condition ?? []))],
    reasons: checks.flatMap(({ reason }) => reason ?? []),
  };
}

/** Adds to the explanation of a forwarded request what its policies make of it. */
function underPolicies(forwarded: Routed, request: AskedRequest, { rule, target }: Forward, settings: Settings) {
  if (!forwarded.route || !(rule.service.policies || rule.service.closed)) return forwarded;
  const holding = request.listener === 'local' ? onLocalListener(rule) : rule;
  const route = { ...forwarded.route, policies: policyReports(holding, settings, (items) => items.join(', ')) };
  const { refusal, conditions, reasons } = admissionTo(rule, { ...request, path: target }, settings);
  const explained = { ...forwarded, route, reasons: [...reasons, ...forwarded.reasons] };
  if (refusal) {
    return { ...explained, served: false, refusal: refusal.status, summary: refusal.summary, application: undefined };
  }
  if (conditions.length === 0) return explained;
  const summary = `${forwarded.summary}, if ${conditions.join(' and ')}`;
  return { ...explained, served: false, servedIfAdmitted: forwarded.served, conditions, summary };
}
