import type { Arrival, Check } from '../../features/policy-field.ts';
import { onLocalListener } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { POLICY_FIELDS } from '../../settings/policy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Answer } from '../../table/lookup.ts';
import { policyReports } from '../inspection.ts';
import type { Explanation } from '../reports.ts';
import type { AskedRequest } from './question.ts';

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

export type Routed = Omit<Explanation, 'url' | 'listener' | 'certificate'>;
export type Forward = Extract<Answer, { outcome: 'forward' }>;

/** Adds to the explanation of a forwarded request what its policies make of it. */
export function underPolicies(forwarded: Routed, request: AskedRequest, { rule, target }: Forward, settings: Settings) {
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
