// A rule's policies in words: what each field demands of a request, or does to it.
import { firstOf, type Policy } from '../../model/policy.ts';
import { responseHeadersOf } from '../../model/response-headers.ts';
import type { Rule } from '../../model/rule.ts';
import type { AllowEntry, Authentication } from '../../settings/policy/authentication.ts';
import type { Cors } from '../../settings/policy/cors.ts';
import type { RateLimit } from '../../settings/policy/rate-limit.ts';
import type { ResponseHeaders } from '../../settings/policy/response-headers.ts';
import { describeRange } from '../../settings/policy/source-ranges.ts';
import type { Settings } from '../../settings/settings.ts';
import type { PolicyReport } from '../reports.ts';
import { counted } from '../wording.ts';

/** Writes out a list. A listing of all routes shortens it, and the explanation of one request does not. */
type Listing = (items: readonly string[]) => string;

const SWITCHES = {
  compress: 'responses are compressed',
  grpcWeb: 'gRPC-Web is translated into gRPC',
  stickyRevision: 'a browser stays on one revision of a split',
} as const;

const OVERRULED = 'no effect, as an enforced policy sets it first';

/** The reports come in the order of the rule's policies, and the demands in the order in which a request meets them. */
export function policyReports(rule: Rule, settings: Settings, list: Listing): PolicyReport[] | undefined {
  return rule.service.policies?.map((policy) => ({
    origin: policy.origin,
    enforced: policy.enforced,
    clusterLocal: policy.clusterLocal,
    demands: demandsOf(policy, rule, settings, list),
  }));
}

function demandsOf(policy: Policy, rule: Rule, settings: Settings, list: Listing): PolicyReport['demands'] {
  const { sourceRanges, cors, authentication, rateLimit, responseHeaders } = policy;
  const describeSwitch = (field: keyof typeof SWITCHES) => {
    if (policy[field] === undefined) return undefined;
    if (policy[field] !== firstOf(rule, field)) return OVERRULED;
    return policy[field] ? SWITCHES[field] : 'off';
  };
  const texts = {
    sourceRanges: sourceRanges && `an address in ${list(sourceRanges.map(describeRange))}`,
    cors: cors && (cors === firstOf(rule, 'cors') ? describeCors(cors, list) : OVERRULED),
    authentication: authentication && describeAuthentication(authentication, settings, list),
    rateLimit: rateLimit && describeRateLimit(rateLimit),
    responseHeaders: responseHeaders && describeResponseHeaders(responseHeaders, responseHeadersOf(rule), list),
    compress: describeSwitch('compress'),
    grpcWeb: describeSwitch('grpcWeb'),
    stickyRevision: describeSwitch('stickyRevision'),
  };
  return Object.entries(texts).flatMap(([field, text]) => (text ? { field, text } : []));
}

function describeAuthentication(authentication: Authentication, settings: Settings, list: Listing): string {
  const { provider, audiences, allow, publicPaths } = authentication;
  const { clientId = '', clientSecret } = settings['identity-providers'].find(({ name }) => name === provider) ?? {};
  const token = `a bearer token of "${provider}" for the audience ${list(audiences.length > 0 ? audiences : [clientId])}`;
  const claims = allow.map((entry) => describeEntry(entry, list));
  return [
    clientSecret ? `${token}, or a sign-in there` : token,
    claims.length > 0 ? `with ${claims.join(' or ')}` : '',
    publicPaths.length > 0 ? `except on ${list(publicPaths)}` : '',
  ]
    .filter(Boolean)
    .join(', ');
}

function describeEntry(entry: AllowEntry, list: Listing): string {
  if ('all' in entry) return `(${entry.all.map((each) => describeEntry(each, list)).join(' and ')})`;
  if ('emailDomain' in entry) return `an address at ${entry.emailDomain}`;
  return 'claim' in entry ? `${entry.claim} in [${list(entry.values)}]` : 'any account';
}

function describeCors({ allowOrigins, allowCredentials }: Cors, list: Listing): string {
  const origins = allowOrigins.includes('*') ? 'any origin' : list(allowOrigins);
  return `pages of ${origins} may call${allowCredentials ? ', with cookies' : ''}`;
}

function describeRateLimit({ requests, periodMs, by }: RateLimit): string {
  const whose = by === 'client' ? 'from each client' : 'from all clients together';
  return `at most ${counted(requests, 'request')} in ${describePeriod(periodMs)} ${whose}, on each gateway pod`;
}

function describePeriod(periodMs: number): string {
  if (periodMs % 3_600_000 === 0) return `${periodMs / 3_600_000}h`;
  return periodMs % 60_000 === 0 ? `${periodMs / 60_000}m` : `${periodMs / 1000}s`;
}

/** The values are left out, as one may be long. */
function describeResponseHeaders(written: ResponseHeaders, inForce: ResponseHeaders, list: Listing): string {
  const values = new Map(inForce.set);
  const set = written.set.filter(([name, value]) => values.get(name) === value).map(([name]) => name);
  const removed = written.remove.filter((name) => inForce.remove.includes(name));
  const others = [...written.set.map(([name]) => name), ...written.remove].filter(
    (name) => !set.includes(name) && !removed.includes(name),
  );
  return [
    set.length > 0 ? `sets ${list(set)}` : '',
    removed.length > 0 ? `removes ${list(removed)}` : '',
    others.length > 0 ? `has no effect on ${list(others)}, being overruled or reaching beyond the mount` : '',
  ]
    .filter(Boolean)
    .join('; ');
}
