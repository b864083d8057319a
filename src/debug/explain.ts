import { listenerName } from '../envoy/listener.ts';
import { covers } from '../pki/key-pair.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';
import type { Host } from '../routing/host.ts';
import { type Answer, lookup, type Request } from '../routing/lookup.ts';
import { ANY_HOST, type Rule } from '../routing/rule.ts';
import { wildcardOver } from '../routing/tls-entries.ts';
import type { Settings } from '../settings/settings.ts';
import { nearestRoute, reasonsForMiss } from './miss.ts';
import { type AskedRequest, hostnameOf, type Question, readQuestion } from './question.ts';
import type { Explanation, RouteReport } from './reports.ts';
import type { Table } from './table.ts';
import { certificateFaults, isDead } from './wording.ts';

type Routed = Omit<Explanation, 'url' | 'listener' | 'certificate'>;

/** Follows a request from the handshake to the endpoints. `namespace` narrows the search for what was meant. */
export function explain(table: Table, question: Question, namespace?: string): Explanation {
  const { reconciler } = table;
  const request = readQuestion(question, reconciler);
  const { scheme, host, target, serverName } = request;
  const asked = { url: `${scheme}://${host}${target}`, listener: listenerName(request.listener, scheme) };
  const routed = follow(table, request, namespace);
  if (scheme === 'http') return { ...asked, ...routed };

  const certificate = certificateFor(request, reconciler);
  if (!certificate) {
    const fix =
      request.listener === 'local'
        ? "turn on Serving's cluster-local-domain-tls, set cluster-cert-secret in config-portico, or use http://"
        : 'give it one in config-portico (tls of a shared host, wildcard-certificates or certs-secret-name), or use http://';
    const { reasons, nearest } = routed;
    const summary = 'the TLS handshake fails';
    const why = [`no certificate is served for ${serverName}; ${fix}`, ...reasons];
    return { ...asked, outcome: 'no certificate', served: false, summary, reasons: why, nearest };
  }
  const uncovered = covers(certificate.dnsNames, serverName) ? [] : [serverName];
  const faults = certificateFaults({ ...certificate, uncovered });
  const reasons = [...faults.map(({ message, fix }) => `${message}; ${fix}`), ...routed.reasons];
  const refused = faults.some(({ fatal }) => fatal) && {
    served: false,
    summary: `clients refuse the certificate; past that, ${routed.summary}`,
  };
  return { ...asked, certificate, ...routed, reasons, ...refused };
}

function certificateFor({ serverName, listener }: AskedRequest, { inputs, config }: Reconciler) {
  const servedFor = (host: Host | undefined) => host?.tls?.[listener === 'local' ? 'ClusterLocal' : 'ExternalIP'];
  // The operator's wildcard, once in service, also answers for the names under it that have no route.
  const wildcard = wildcardOver(serverName);
  const chosen =
    servedFor(inputs.router.hosts.get(serverName)) ??
    [...inputs.router.hosts.values()].map(servedFor).find((served) => served && served.wildcard === wildcard);
  const secret = chosen?.secret ?? config.defaultSecrets[listener];
  const pair = secret && inputs.facts.secrets.peek(secret)?.pair;
  if (!secret || !pair) return undefined;
  return {
    secret,
    source: chosen?.source ?? 'default',
    dnsNames: pair.dnsNames,
    notAfter: pair.notAfter.toISOString(),
  };
}

function follow(table: Table, request: AskedRequest, namespace: string | undefined): Routed {
  const { router, facts } = table.reconciler.inputs;
  const answer = lookup(router, asBelieved(request, facts.settings));
  if (answer.outcome === 'bad request') {
    const reasons = ['the gateway refuses a path that holds %00; remove it'];
    return { outcome: answer.outcome, served: false, summary: '400 from the gateway', reasons };
  }
  const host = hostnameOf(request.host);
  const miss = { request, host, path: answer.path, namespace, matched: 'rule' in answer ? answer.rule : undefined };
  if (answer.outcome === 'no route') {
    const found = reasonsForMiss(table, miss);
    const known = router.hosts.get(host)?.isEmpty === false;
    const plain = known ? `no rule of ${host} matches the path ${answer.path}` : `no KIngress is served on ${host}`;
    return {
      outcome: answer.outcome,
      served: false,
      summary: '404 from the gateway: no route',
      reasons: found.length > 0 ? found : [plain],
      nearest: nearestRoute(table, miss),
    };
  }

  const { rule } = answer;
  const route = table.route(router.hosts.get(ANY_HOST)?.won.includes(rule) ? ANY_HOST : host, rule);
  const { message } = table.standing(rule.owner);
  const reasons = [
    ...(message ? message.split('\n').map((line) => `KIngress "${rule.owner}" is not Ready: ${line}`) : []),
    ...reasonsForMiss(table, miss),
  ];
  if (answer.outcome === 'forward')
    return { ...forwarded(table, request, answer, route, reasons), nearest: nearestRoute(table, miss) };
  const { outcome, status, location } = answer;
  return { outcome, served: true, summary: `${status} redirect to ${location}`, route, location, reasons };
}

/** What the gateway makes of a client's `X-Forwarded-Proto`. */
function asBelieved(request: AskedRequest, settings: Settings): Request {
  const claim = request.headers['x-forwarded-proto'];
  if (claim !== 'http' && claim !== 'https') return request;
  const trustsProxy = settings['trusted-hops-count'] > 0;
  const overwritten = !trustsProxy && (settings['use-remote-address'] || settings['enable-proxy-protocol']);
  return {
    ...request,
    scheme: trustsProxy && request.listener === 'external' ? claim : request.scheme,
    claimedScheme: overwritten ? undefined : claim,
  };
}

function forwarded(
  table: Table,
  request: AskedRequest,
  { rule, target }: Extract<Answer, { outcome: 'forward' }>,
  route: RouteReport,
  reasons: readonly string[],
): Routed {
  const dead = route.splits.filter(isDead);
  const failing = dead.reduce((sum, { percent }) => sum + percent, 0);
  const idle = dead.flatMap(({ backend }) =>
    backend ? `Service "${backend}" has no ready endpoint; check its pods, and Serving's activator` : [],
  );
  return {
    outcome: 'forward',
    served: dead.length === 0,
    summary:
      dead.length === 0
        ? `forwarded by KIngress "${rule.owner}"`
        : `503 from the gateway${failing < 100 ? ` for ${failing}% of requests` : ''}: no endpoint`,
    route,
    authorization: authorizer(table, rule),
    application: { host: rule.rewriteHost ?? request.host, path: target, prefix: rule.mount?.prefix },
    reasons: [...idle, ...reasons],
  };
}

function authorizer({ reconciler }: Table, { skipAuthorization }: Rule): string | undefined {
  const server = reconciler.inputs.facts.settings['extauthz-host'];
  return server && !skipAuthorization ? `${server.host}:${server.port}` : undefined;
}
