// The statuses that net-portico writes, and the conditions that they have in common.
import { z } from 'zod';
import type { Manifest } from './manifest.ts';
import { gatewayHostname, INTERNAL_SERVICE, type Installation } from './names.ts';
import { describeProblem, type Problem } from './problem.ts';

export const conditionSchema = z.object({
  type: z.string(),
  status: z.string(),
  severity: z.string().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastTransitionTime: z.string().nullish(),
});

const common = z.object({ observedGeneration: z.number().optional(), conditions: z.array(conditionSchema).optional() });
const loadBalancer = z.object({ ingress: z.array(z.object({ domainInternal: z.string().optional() })).optional() });

// A status that cannot be read counts as empty, and is written again.
export const kingressStatus = common
  .extend({
    annotations: z.record(z.string(), z.string()).optional(),
    publicLoadBalancer: loadBalancer.optional(),
    privateLoadBalancer: loadBalancer.optional(),
  })
  .catch({});
export const dispatcherStatus = common
  .extend({ address: z.object({ url: z.string().optional() }).optional() })
  .catch({});
export const policyStatus = common
  .extend({ services: z.number().optional(), provenFor: z.string().optional() })
  .catch({});

export type Condition = z.infer<typeof conditionSchema>;
export type ConditionState = Pick<Condition, 'status' | 'reason' | 'message'>;
export type Status = z.infer<typeof common>;
export type KIngressStatus = z.infer<typeof kingressStatus>;
export type DispatcherStatus = z.infer<typeof dispatcherStatus>;
export type PolicyStatus = z.infer<typeof policyStatus>;

/** The object that an Event is about. */
export interface Subject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid?: string;
}

/** One version of an object. */
export interface Versioned extends Subject {
  readonly resourceVersion: string;
}

/** An object as it was last seen. What routing reads of it is kept apart, so that writing a status replans nothing. */
export interface Observed<S extends Status = Status> {
  readonly subject: Versioned;
  readonly generation: number;
  readonly status: S;
  /** When this generation was first seen, as a `performance.now()`. */
  readonly seenAt: number;
}

export function observe<S extends Status>(manifest: Manifest, status: S, known: Observed | undefined): Observed<S> {
  const { apiVersion, kind, metadata } = manifest;
  const { namespace = 'default', name, uid = '', resourceVersion = '', generation = 1 } = metadata;
  const seenAt = known?.subject.uid === uid && known.generation === generation ? known.seenAt : performance.now();
  return { subject: { apiVersion, kind, namespace, name, uid, resourceVersion }, generation, status, seenAt };
}

export function readyCondition({ conditions }: Status): Condition | undefined {
  return conditions?.find(({ type }) => type === 'Ready');
}

/** The Ready condition, if the status is about the present generation. */
export function currentReady({ status, generation }: Observed): Condition | undefined {
  return status.observedGeneration === generation ? readyCondition(status) : undefined;
}

/** Whether this plugin wrote a KIngress's status, and for the present generation. Another plugin's Ready proves nothing. */
export function isCurrent({ status, generation }: Observed<KIngressStatus>, installation: Installation): boolean {
  const gateway = status.privateLoadBalancer?.ingress?.[0]?.domainInternal;
  return status.observedGeneration === generation && gateway === gatewayHostname(INTERNAL_SERVICE, installation);
}

export function isReady(observed: Observed<KIngressStatus>, installation: Installation): boolean {
  return readyCondition(observed.status)?.status === 'True' && isCurrent(observed, installation);
}

export const TRUE: ConditionState = { status: 'True' };

export function unknown(reason: string, message: string): ConditionState {
  return { status: 'Unknown', reason, message };
}

const PROBLEMS_SHOWN = 5;

export function refusal(problems: readonly Problem[]): ConditionState {
  const lines = problems.slice(0, PROBLEMS_SHOWN).map(describeProblem);
  if (problems.length > PROBLEMS_SHOWN) lines.push(`and ${problems.length - PROBLEMS_SHOWN} more`);
  return { status: 'False', reason: problems[0]?.reason, message: lines.join('\n') };
}

/** A condition keeps its time while its status stays the same. */
export function conditionOf(type: string, state: ConditionState, previous: Status): Condition {
  const before = previous.conditions?.find((each) => each.type === type && each.status === state.status);
  const lastTransitionTime = before?.lastTransitionTime ?? new Date().toISOString().replace(/\.\d+/, '');
  return { type, ...state, lastTransitionTime };
}
