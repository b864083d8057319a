// What a rule's policies make of one request, as far as that can be told without checking a token or a session.
import { BlockList, isIPv6 } from 'node:net';
import { isPublicPath } from '../../features/authentication/schema.ts';
import type { AddressRange } from '../../features/source-ranges/source-ranges.ts';
import { onLocalListener, type Policy } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Request } from '../../table/lookup.ts';
import { policyReports } from '../policy-reports.ts';
import type { Explanation } from '../reports.ts';
import type { AskedRequest } from './question.ts';

export interface Arrival extends Pick<Request, 'listener' | 'headers'> {
  /** The client's address, in its usual spelling. */
  readonly from: string | undefined;
  /** The path and query that the application would see. */
  readonly path: string;
}

export interface Admission {
  /** The first answer that the gateway is certain to give in the application's stead. */
  readonly refusal: { readonly status: 401 | 403 | 503; readonly summary: string } | undefined;
  /** What has to be true for the request to pass. Each reads well after "if". */
  readonly conditions: readonly string[];
  readonly reasons: readonly string[];
}

/** What one field of one policy makes of the request. */
interface Check {
  readonly refusal?: Admission['refusal'];
  readonly condition?: string;
  readonly reason?: string;
}

export function admissionTo(rule: Rule, arrival: Arrival, settings: Settings): Admission {
  if (rule.service.closed) {
    const refusal = { status: 503, summary: '503 from the gateway: a policy cannot be enforced' } as const;
    return { refusal, conditions: [], reasons: [] };
  }
  const holding = (arrival.listener === 'local' ? onLocalListener(rule) : rule).service.policies ?? [];
  const passedOver = (rule.service.policies ?? []).filter((policy) => !holding.includes(policy));
  const checks: Check[] = [
    ...holding.map((policy) => checkAddress(policy, arrival)),
    ...holding.map((policy) => checkCredentials(policy, arrival, settings)),
    ...passedOver.map(({ origin }) => ({ reason: `${origin} does not hold for pods, as it lacks clusterLocal: true` })),
  ];
  return {
    refusal: checks.find(({ refusal }) => refusal)?.refusal,
    conditions: [...new Set(checks.flatMap(({ condition }) => condition ?? []))],
    reasons: checks.flatMap(({ reason }) => reason ?? []),
  };
}

function checkAddress({ sourceRanges, origin }: Policy, { from }: Arrival): Check {
  if (!sourceRanges) return {};
  if (from === undefined) {
    const reason = `${origin} answers 403 to an address outside its sourceRanges; check one with --from ADDRESS`;
    return { condition: "the client's address is admitted", reason };
  }
  if (liesIn(from, sourceRanges)) return {};
  return {
    refusal: { status: 403, summary: '403 from the gateway: the address is not admitted' },
    reason: `${from} is outside the sourceRanges of ${origin}; call from one of those, or add a range`,
  };
}

/** A BlockList would find an IPv4 address in an IPv6 range such as ::/0, which the gateway does not. */
function liesIn(client: string, ranges: readonly AddressRange[]): boolean {
  const family = isIPv6(client) ? 'ipv6' : 'ipv4';
  const list = new BlockList();
  for (const { address, prefixLength } of ranges) {
    if (isIPv6(address) === isIPv6(client)) list.addSubnet(address, prefixLength, family);
  }
  return list.check(client, family);
}

function checkCredentials({ authentication, origin }: Policy, arrival: Arrival, settings: Settings): Check {
  if (!authentication) return {};
  const { listener, headers, path } = arrival;
  if (isPublicPath(authentication, path)) return { reason: `${origin} demands no login on this public path` };
  if (/^bearer /i.test(headers.authorization ?? '')) return { condition: 'the token is valid and admitted' };

  const provider = settings['identity-providers'].find(({ name }) => name === authentication.provider);
  const signsIn = provider?.clientSecret !== undefined && listener !== 'local';
  if (signsIn && headers.cookie) return { condition: 'the cookies hold a session that is admitted' };
  const browsers = signsIn ? '; a browser that navigates is sent to sign in' : '';
  return {
    refusal: { status: 401, summary: `401 from the gateway: no token${browsers}` },
    reason: `${origin} demands a token of "${authentication.provider}"; send it as "Authorization: Bearer TOKEN"`,
  };
}

type Routed = Omit<Explanation, 'url' | 'listener' | 'certificate'>;

/** Adds to the explanation of a forwarded request what its policies make of it. */
export function underPolicies(
  forwarded: Routed,
  { listener, headers, from }: AskedRequest,
  { rule, target }: { readonly rule: Rule; readonly target: string },
  settings: Settings,
): Routed {
  if (!forwarded.route || !(rule.service.policies || rule.service.closed)) return forwarded;
  const holding = listener === 'local' ? onLocalListener(rule) : rule;
  const route = { ...forwarded.route, policies: policyReports(holding, settings, (items) => items.join(', ')) };
  const { refusal, conditions, reasons } = admissionTo(rule, { listener, headers, from, path: target }, settings);
  const explained = { ...forwarded, route, reasons: [...reasons, ...forwarded.reasons] };
  if (refusal) {
    return { ...explained, served: false, refusal: refusal.status, summary: refusal.summary, application: undefined };
  }
  if (conditions.length === 0) return explained;
  const summary = `${forwarded.summary}, if ${conditions.join(' and ')}`;
  return { ...explained, served: false, servedIfAdmitted: forwarded.served, conditions: [...conditions], summary };
}
