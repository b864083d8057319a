// What /debug/traffic answers, and `top -o json` prints.
import { z } from 'zod';

const serviceTrafficSchema = z.object({
  /** Both are empty for the requests that matched no rule. */
  namespace: z.string(),
  service: z.string(),
  requestsPerSecond: z.number(),
  /** Answers with a status of 4xx. */
  clientErrorsPerSecond: z.number(),
  /** Answers with a status of 5xx. */
  serverErrorsPerSecond: z.number(),
  /** These are estimated from the histogram's buckets. They are absent where it has no request in the window. */
  latencyMs: z.object({ p50: z.number(), p95: z.number(), p99: z.number() }).optional(),
});
export type ServiceTraffic = z.infer<typeof serviceTrafficSchema>;

export const trafficSchema = z.object({
  /** Rates need two readings, so the state is `measuring` for the first seconds in which somebody asks. */
  state: z.enum(['off', 'measuring', 'measured']),
  /** The time between the two readings. */
  seconds: z.number(),
  /** The pods whose requests are included. */
  gateways: z.array(z.string()),
  /** The ready pods whose requests are not included. */
  missing: z.array(z.object({ pod: z.string(), reason: z.string() })),
  /** The busiest comes first. A Service without requests in the window is left out. */
  services: z.array(serviceTrafficSchema),
});
export type TrafficReport = z.infer<typeof trafficSchema>;
