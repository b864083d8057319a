// A rule's policies in words: what each field demands of a request, or does to it.
import { sharedAudiencesOf } from '../features/authentication/admission.ts';
import type { AllowEntry } from '../features/authentication/schema.ts';
import type { Cors } from '../features/cors/cors.ts';
import type { RateLimit } from '../features/rate-limit/rate-limit.ts';
import { type ResponseHeaders, responseHeadersOf } from '../features/response-headers/response-headers.ts';
import { describeRange } from '../features/source-ranges/source-ranges.ts';
import { firstOf, type Policy } from '../model/policy.ts';
import type { Rule } from '../model/rule.ts';
import type { Settings } from '../settings/settings.ts';
import type { PolicyReport } from './reports.ts';
import { counted } from './wording.ts';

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
  const { sourceRanges, cors, rateLimit, responseHeaders } = policy;
  const describeSwitch = (field: keyof typeof SWITCHES) => {
    if (policy[field] === undefined) return undefined;
    if (policy[field] !== firstOf(rule, field)) return OVERRULED;
    return policy[field] ? SWITCHES[field] : 'off';
  };
  const texts = {
    sourceRanges: sourceRanges && `an address in ${list(sourceRanges.map(describeRange))}`,
    cors: cors && (cors === firstOf(rule, 'cors') ? describeCors(cors, list) : OVERRULED),
    authentication: describeAuthentication(policy, settings, list),
    rateLimit: rateLimit && describeRateLimit(rateLimit),
    responseHeaders: responseHeaders && describeResponseHeaders(responseHeaders, responseHeadersOf(rule), list),
    compress: describeSwitch('compress'),
    grpcWeb: describeSwitch('grpcWeb'),
    stickyRevision: describeSwitch('stickyRevision'),
  };
  return Object.entries(texts).flatMap(([field, text]) => (text ? { field, text } : []));
}

function describeAuthentication({ authentication, admission }: Policy, settings: Settings, list: Listing) {
  if (!authentication || !admission) return undefined;
  const { provider, allow, publicPaths } = authentication;
  const signsIn = settings['identity-providers'].some(({ name, clientSecret }) => name === provider && clientSecret);
  const token = `a bearer token of "${provider}" for the audience ${list(admission.audiences)}`;
  const describeAllow = (entries: readonly AllowEntry[], origin?: string) => {
    const admitted = entries.map((entry) => describeEntry(entry, admission.trustEmail, list)).join(' or ');
    return admitted && `with ${admitted}${origin ? ` (by ${origin})` : ''}`;
  };
  const allows = [
    describeAllow(admission.providerAllow, 'the provider'),
    ...admission.enforcedAllows.map((enforced) => describeAllow(enforced.allow, enforced.origin)),
    describeAllow(allow),
  ];
  const demand = [
    signsIn ? `${token}, or a sign-in there` : token,
    allows.filter(Boolean).join(' and '),
    publicPaths.length > 0 ? `except on ${list(publicPaths)}` : '',
  ];
  const shared = sharedAudiencesOf(provider, settings);
  const received = admission.ownAudiences.filter((audience) => !shared.includes(audience));
  const receipt = received.length > 0 ? `receives only tokens for ${list(received)}` : 'does not receive the token';
  return `${demand.filter(Boolean).join(', ')}; the application ${receipt}`;
}

function describeEntry(entry: AllowEntry, trustEmail: boolean, list: Listing): string {
  const email = trustEmail ? 'email' : 'a verified email';
  if ('all' in entry) return `(${entry.all.map((each) => describeEntry(each, trustEmail, list)).join(' and ')})`;
  if ('emailDomain' in entry) return `${email} at ${entry.emailDomain}`;
  if ('anyone' in entry) return 'any account';
  return `${entry.claim === 'email' ? email : entry.claim} in [${list(entry.values)}]`;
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
