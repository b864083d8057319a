import { z } from 'zod';
import { conditionSchema } from './kingress-status.ts';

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
