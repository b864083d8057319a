import { z } from 'zod';

export const conditionSchema = z.object({
  type: z.string(),
  status: z.string(),
  severity: z.string().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastTransitionTime: z.string().nullish(),
});

const loadBalancer = z.object({ ingress: z.array(z.object({ domainInternal: z.string().optional() })).optional() });

const status = z.object({
  observedGeneration: z.number().optional(),
  conditions: z.array(conditionSchema).optional(),
  annotations: z.record(z.string(), z.string()).optional(),
  publicLoadBalancer: loadBalancer.optional(),
  privateLoadBalancer: loadBalancer.optional(),
});

export type Condition = z.infer<typeof conditionSchema>;
export type KIngressStatus = z.infer<typeof status>;

export function parseStatus(input: unknown): KIngressStatus {
  return status.safeParse(input ?? {}).data ?? {};
}

export function readyCondition(of: { conditions?: readonly Condition[] | undefined }): Condition | undefined {
  return of.conditions?.find(({ type }) => type === 'Ready');
}

const statusSchema = z.object({
  observedGeneration: z.number().optional(),
  services: z.number().optional(),
  provenFor: z.string().optional(),
  conditions: z.array(conditionSchema).optional(),
});

export type PolicyStatus = z.infer<typeof statusSchema>;

export function parsePolicyStatus(input: unknown): PolicyStatus {
  return statusSchema.safeParse(input ?? {}).data ?? {};
}
