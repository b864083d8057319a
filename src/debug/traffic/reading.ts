// Reads one gateway's counts of requests by Service.
import { once } from 'node:events';
import { get, type IncomingMessage, type RequestOptions } from 'node:http';
import { createInterface } from 'node:readline';
import { DURATION_STAT, REQUESTS_STAT, STAT_PREFIX } from '../../envoy/features/service-metrics.ts';

const PATH = `/stats/prometheus?filter=${encodeURIComponent(`^${STAT_PREFIX}\\.`)}`;
const TIMEOUT_MS = 10_000;
const REQUESTS = `envoy_${STAT_PREFIX}_${REQUESTS_STAT}`;
const BUCKET = `envoy_${STAT_PREFIX}_${DURATION_STAT}_bucket`;

/** The counts of one Service since its series appeared. */
export interface Counts {
  /** By status class, such as `2xx`. */
  readonly requests: Map<string, number>;
  /** For each bucket's upper bound in milliseconds, the requests that took at most that long. */
  readonly buckets: Map<number, number>;
}

/** Counts by `namespace/service`. */
export type Reading = Map<string, Counts>;

export function countsOf(reading: Reading, id: string): Counts {
  const counts = reading.get(id) ?? { requests: new Map(), buckets: new Map() };
  reading.set(id, counts);
  return counts;
}

/** Thousands of Services make many megabytes, so the answer is read line by line, and xDS gets its turns meanwhile. */
export async function readGateway(endpoint: RequestOptions): Promise<Reading> {
  const request = get({ ...endpoint, path: PATH, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) });
  // An error before the answer rejects the wait for it, and a later one ends the loop over its lines.
  request.on('error', () => {});
  const [response]: IncomingMessage[] = await once(request, 'response');
  if (response?.statusCode !== 200) {
    request.destroy();
    throw new Error(`its statistics answered ${response?.statusCode}`);
  }
  const reading: Reading = new Map();
  for await (const line of createInterface({ input: response })) addLine(reading, line);
  return reading;
}

/** The labels' values are Kubernetes names, classes and numbers, so none of them has an escape. */
function addLine(reading: Reading, line: string): void {
  const [, name, labels = '', value] = /^(\w+)\{(.*)\} (\d+)$/.exec(line) ?? [];
  if (name !== REQUESTS && name !== BUCKET) return;
  const label = Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, text]) => [key, text]));
  const counts = countsOf(reading, `${label.namespace ?? ''}/${label.service ?? ''}`);
  if (name === REQUESTS) counts.requests.set(label.class, Number(value));
  else counts.buckets.set(label.le === '+Inf' ? Number.POSITIVE_INFINITY : Number(label.le), Number(value));
}
