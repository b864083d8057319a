import { onLocalListener } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import type { Settings } from '../../settings/settings.ts';
import type { AskedRequest } from '../question.ts';
import type { Explanation } from '../reports.ts';
import { admissionTo } from './admission.ts';
import { policyReports } from './demands.ts';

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
