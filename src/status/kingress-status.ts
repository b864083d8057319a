// The status of a KIngress, as Knative expects it and as we record things in it.

import type { KIngress } from '../api/kingress.ts';
import {
  EARLIER_ANNOTATION,
  gatewayHostname,
  HELD_ANNOTATION,
  INTERNAL_SERVICE,
  type Installation,
  PRIVATE_SERVICE,
  PROVEN_MOUNTS_ANNOTATION,
  PUBLIC_SERVICE,
  URL_ANNOTATION,
} from '../api/names.ts';
import { describeProblem, type Problem } from '../api/problem.ts';
import { type Condition, type KIngressStatus, readyCondition } from '../api/status.ts';
import { isPrivateHost, type Privacy } from '../features/private-hosts/private-hosts.ts';
import { keyDigest } from '../model/keys.ts';
import { isPublic } from '../model/rules.ts';
import type { Verdict } from '../table/verdict.ts';

export const MOUNTS_READY = 'MountsReady';
/** These annotations come and go. A merge patch has to name each one that it removes. */
export const OPTIONAL_ANNOTATIONS = [URL_ANNOTATION, EARLIER_ANNOTATION, PROVEN_MOUNTS_ANNOTATION];

const PROBLEMS_SHOWN = 5;

export type ConditionState = Pick<Condition, 'status' | 'reason' | 'message'>;

export const TRUE: ConditionState = { status: 'True' };

export function unknown(reason: string, message: string): ConditionState {
  return { status: 'Unknown', reason, message };
}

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
  /** Whether the gateways serve the present generation. */
  readonly served: ConditionState;
  /** Whether the gateways serve its mounts, and a digest of those. It is undefined for a KIngress without mounts. */
  readonly mounts: { readonly state: ConditionState; readonly digest: string } | undefined;
  /** The record of the earlier generations that are still needed. */
  readonly earlier: string | undefined;
  readonly previous: KIngressStatus;
  readonly installation: Installation;
  readonly privacy: Privacy;
}

export function buildStatus(findings: Findings): KIngressStatus {
  const { kingress, verdict, served, mounts, earlier, previous, installation } = findings;
  const { problems } = verdict;
  const configured = problems.length > 0 ? refusal(problems) : TRUE;
  const condition = (type: string, state: ConditionState) => conditionOf(type, state, previous.conditions);
  const others = Object.entries(previous.annotations ?? {}).filter(([key]) => !OPTIONAL_ANNOTATIONS.includes(key));
  const url = verdict.mounts[0]?.url;
  return {
    observedGeneration: kingress.generation,
    conditions: [
      condition('LoadBalancerReady', served),
      // In Knative, a condition with the severity Info does not count towards Ready.
      ...(mounts ? [{ ...condition(MOUNTS_READY, mounts.state), severity: 'Info' }] : []),
      condition('NetworkConfigured', configured),
      condition('Ready', problems.length > 0 ? configured : served),
    ],
    annotations: {
      ...Object.fromEntries(others),
      [HELD_ANNOTATION]: [...new Set(verdict.held.map(keyDigest))].join(' '),
      ...(url && { [URL_ANNOTATION]: url }),
      ...(earlier && { [EARLIER_ANNOTATION]: earlier }),
      ...(mounts?.state.status === 'True' && { [PROVEN_MOUNTS_ANNOTATION]: mounts.digest }),
    },
    publicLoadBalancer: { ingress: [{ domainInternal: gatewayHostname(outerService(findings), installation) }] },
    privateLoadBalancer: { ingress: [{ domainInternal: gatewayHostname(INTERNAL_SERVICE, installation) }] },
  };
}

/**
 * The Service by which clients outside the cluster reach a KIngress. Knative calls that its public load balancer, and
 * means the cluster-local one by private.
 */
function outerService({ verdict, privacy }: Findings): string {
  const outer = verdict.served.filter(({ rule }) => isPublic(rule));
  return outer.length > 0 && outer.every(({ host }) => isPrivateHost(host, privacy)) ? PRIVATE_SERVICE : PUBLIC_SERVICE;
}

/** A condition keeps its time while its status stays the same. */
export function conditionOf(type: string, state: ConditionState, previous: readonly Condition[] = []): Condition {
  const before = previous.find((each) => each.type === type && each.status === state.status);
  const lastTransitionTime = before?.lastTransitionTime ?? new Date().toISOString().replace(/\.\d+/, '');
  return { type, ...state, lastTransitionTime };
}

export function refusal(problems: readonly Problem[]): ConditionState {
  const lines = problems.slice(0, PROBLEMS_SHOWN).map(describeProblem);
  if (problems.length > PROBLEMS_SHOWN) lines.push(`and ${problems.length - PROBLEMS_SHOWN} more`);
  return { status: 'False', reason: problems[0]?.reason, message: lines.join('\n') };
}
