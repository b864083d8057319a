import type { KIngress } from '../objects/kingress.ts';
import { type Condition, type KIngressStatus, readyCondition } from '../objects/kingress-status.ts';
import {
  gatewayHostname,
  HELD_ANNOTATION,
  INTERNAL_SERVICE,
  type Installation,
  PUBLIC_SERVICE,
  URL_ANNOTATION,
} from '../objects/names.ts';
import { describeProblem, type Problem } from '../objects/problem.ts';
import { rejectionProblem } from '../routing/plan.ts';
import { keyDigest } from '../routing/rule.ts';
import type { Verdict } from '../routing/verdict.ts';
import type { Progress } from './readiness.ts';

const PROBLEMS_SHOWN = 5;

type State = Omit<Condition, 'type'>;

/** Whether this plugin wrote a status, and for the present generation. Another plugin's Ready proves nothing. */
export function isCurrent(status: KIngressStatus, { generation }: KIngress, installation: Installation): boolean {
  const gateway = status.privateLoadBalancer?.ingress?.[0]?.domainInternal;
  return status.observedGeneration === generation && gateway === gatewayHostname(INTERNAL_SERVICE, installation);
}

export function isReady(status: KIngressStatus, kingress: KIngress, installation: Installation): boolean {
  return readyCondition(status)?.status === 'True' && isCurrent(status, kingress, installation);
}

export interface Findings {
  readonly kingress: KIngress;
  readonly verdict: Verdict;
  readonly progress: Progress;
  readonly previous: KIngressStatus;
  readonly installation: Installation;
}

export function buildStatus({ kingress, verdict, progress, previous, installation }: Findings): KIngressStatus {
  const problems = progress.state === 'rejected' ? [rejectionProblem(progress.message)] : verdict.problems;
  const configured = problems.length > 0 ? refusal(problems) : { status: 'True' };
  const served =
    progress.state === 'proven' && problems.length === 0
      ? { status: 'True' }
      : {
          status: 'Unknown',
          reason: 'Uninitialized',
          message: (progress.state === 'waiting' && progress.message) || 'waiting for the gateways to serve it',
        };
  const condition = (type: string, state: State): Condition => {
    const before = previous.conditions?.find((each) => each.type === type && each.status === state.status);
    const lastTransitionTime = before?.lastTransitionTime ?? new Date().toISOString().replace(/\.\d+/, '');
    return { type, ...state, lastTransitionTime };
  };
  const { [URL_ANNOTATION]: _, ...others } = previous.annotations ?? {};
  const [url] = verdict.urls;
  return {
    observedGeneration: kingress.generation,
    conditions: [
      condition('LoadBalancerReady', served),
      condition('NetworkConfigured', configured),
      condition('Ready', problems.length > 0 ? configured : served),
    ],
    annotations: {
      ...others,
      [HELD_ANNOTATION]: [...new Set(verdict.held.map(keyDigest))].join(' '),
      ...(url && { [URL_ANNOTATION]: url }),
    },
    publicLoadBalancer: { ingress: [{ domainInternal: gatewayHostname(PUBLIC_SERVICE, installation) }] },
    privateLoadBalancer: { ingress: [{ domainInternal: gatewayHostname(INTERNAL_SERVICE, installation) }] },
  };
}

function refusal(problems: readonly Problem[]): State {
  const lines = problems.slice(0, PROBLEMS_SHOWN).map(describeProblem);
  if (problems.length > PROBLEMS_SHOWN) lines.push(`and ${problems.length - PROBLEMS_SHOWN} more`);
  return { status: 'False', reason: problems[0]?.reason, message: lines.join('\n') };
}
