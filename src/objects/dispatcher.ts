import { z } from 'zod';
import { conditionSchema } from './kingress-status.ts';
import { idOf, type Manifest } from './manifest.ts';

const ruleSchema = z.object({
  path: z.string(),
  service: z.string(),
  tag: z.string().nullish(),
  stripPrefix: z.boolean().nullish(),
  headers: z.record(z.string(), z.object({ exact: z.string() })).nullish(),
});

export const dispatcherSpec = z.object({ rules: z.array(ruleSchema) });

const dispatcherSchema = z.object({ spec: dispatcherSpec });

const statusSchema = z.object({
  observedGeneration: z.number().optional(),
  address: z.object({ url: z.string().optional() }).optional(),
  conditions: z.array(conditionSchema).optional(),
});

export type DispatcherRule = z.infer<typeof ruleSchema>;
export type DispatcherStatus = z.infer<typeof statusSchema>;

/** What routing reads of a Dispatcher. The status is kept apart, so that writing it recomputes nothing. */
export interface Dispatcher {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly createdAt: string;
  readonly rules: readonly DispatcherRule[];
}

/** Throws on a shape that an API server would not have accepted. Planning judges the values. */
export function parseDispatcher(manifest: Manifest): Dispatcher {
  const { namespace = 'default', name, uid = '', generation = 1, creationTimestamp } = manifest.metadata;
  const { rules } = dispatcherSchema.parse(manifest).spec;
  return { id: idOf({ namespace, name }), namespace, name, uid, generation, createdAt: creationTimestamp ?? '', rules };
}

export function parseDispatcherStatus(input: unknown): DispatcherStatus {
  return statusSchema.safeParse(input ?? {}).data ?? {};
}
