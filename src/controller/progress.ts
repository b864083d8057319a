// What replicas tell each other about their watches, and how two of them are compared.
import { z } from 'zod';

const watchSchema = z.object({ id: z.string(), seenUpTo: z.number(), newestChange: z.number(), failing: z.boolean() });

/** Replicas of different releases exchange this, so a field may be added only as an optional one. */
export const progressSchema = z.object({
  replica: z.string(),
  reachesApiServer: z.boolean(),
  /** The watches that the table is built from. */
  watches: z.array(watchSchema),
});

export type Progress = z.infer<typeof progressSchema>;
type Watch = z.infer<typeof watchSchema>;

/**
 * Whether a gateway loses nothing, and may gain something, by moving from the second replica to the first. This never
 * holds in both directions, so two replicas cannot send a gateway back and forth. If each knows more about another
 * kind, neither is ahead.
 */
export function isAhead(first: Progress, second: Progress): boolean {
  return knowsMoreOfSomeKind(first, second) && !knowsMoreOfSomeKind(second, first);
}

function knowsMoreOfSomeKind(first: Progress, second: Progress): boolean {
  return first.watches.some((watch) => {
    const counterpart = second.watches.find(({ id }) => id === watch.id);
    return counterpart !== undefined && knowsMore(watch, counterpart);
  });
}

function knowsMore(first: Watch, second: Watch): boolean {
  // Two working watches differ only by the events that are on their way.
  if (!first.failing && !second.failing) return false;
  // Versions count before failures, because a watch that seems to work may have stalled and not know it yet.
  if (first.newestChange > second.seenUpTo) return true;
  if (second.newestChange > first.seenUpTo) return false;
  return !first.failing;
}
