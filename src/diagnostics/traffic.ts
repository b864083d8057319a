import { once } from 'node:events';
import { get, type IncomingMessage, type RequestOptions } from 'node:http';
import { createInterface } from 'node:readline';
import { byText } from '../api/manifest.ts';
import {
  DURATION_STAT,
  RATE_LIMITED_STAT,
  REQUESTS_STAT,
  STAT_PREFIX,
} from '../features/service-metrics/service-metrics.ts';
import type { Gateway } from '../status/probe.ts';
import type { ServiceTraffic, TrafficReport } from './reports.ts';

const STATUS_PORT = 9000;
const PATH = `/stats/prometheus?filter=${encodeURIComponent(`^${STAT_PREFIX}\\.`)}`;
const TIMEOUT_MS = 10_000;
const REQUESTS = `envoy_${STAT_PREFIX}_${REQUESTS_STAT}`;
const RATE_LIMITED = `envoy_${STAT_PREFIX}_${RATE_LIMITED_STAT}`;
const BUCKET = `envoy_${STAT_PREFIX}_${DURATION_STAT}_bucket`;

/** The counts of one Service since its series appeared. */
interface Counts {
  /** By status class, such as `2xx`. Those under `429` are among `4xx` too. */
  readonly requests: Map<string, number>;
  /** For each bucket's upper bound in milliseconds, the requests that took at most that long. */
  readonly buckets: Map<number, number>;
}

/** Counts by `namespace/service`. */
type Reading = Map<string, Counts>;

export interface MeterOptions {
  /** Where a gateway serves its statistics, if not on its pod's status port. */
  statsEndpoint?(gateway: Gateway): RequestOptions;
  /** The shortest time over which rates are taken. */
  readonly trafficWindowMs?: number;
}

/** Envoy brings its histograms up to date every five seconds, so a shorter window might show no latency. */
const WINDOW_MS = 6000;
/** So many rounds make a window, at most. */
const ROUNDS_IN_WINDOW = 3;
/** A reading that is this many windows old says nothing about the present. */
const WINDOWS_UNTIL_STALE = 10;

/** One reading of every gateway. A text says why a gateway gave none. */
interface Round {
  /** A `performance.now()`. */
  readonly at: number;
  readonly readings: ReadonlyMap<string, Reading | string>;
}

export const NO_TRAFFIC = { seconds: 0, gateways: [], missing: [], services: [] };

/** Measures traffic across all gateways. It reads them only while somebody asks, and all who ask share its readings. */
export class TrafficMeter {
  readonly #endpointOf: (gateway: Gateway) => RequestOptions;
  readonly #windowMs: number;
  /** The oldest comes first. */
  #rounds: Round[] = [];
  #latest: Promise<TrafficReport> | undefined;
  #nextRoundAt = 0;
  #expiry: NodeJS.Timeout | undefined;

  constructor({ statsEndpoint, trafficWindowMs = WINDOW_MS }: MeterOptions) {
    this.#endpointOf = statsEndpoint ?? (({ address }) => ({ host: address, port: STATUS_PORT }));
    this.#windowMs = trafficWindowMs;
  }

  report(gateways: readonly Gateway[]): Promise<TrafficReport> {
    if (!this.#latest || performance.now() >= this.#nextRoundAt) this.#latest = this.#measure(gateways);
    return this.#latest;
  }

  async #measure(gateways: readonly Gateway[]): Promise<TrafficReport> {
    const at = performance.now();
    this.#nextRoundAt = Number.POSITIVE_INFINITY;
    clearTimeout(this.#expiry);
    const read = (gateway: Gateway) => readGateway(this.#endpointOf(gateway)).catch(({ message }: Error) => message);
    const readings = new Map(await Promise.all(gateways.map(async (each) => [each.pod, await read(each)] as const)));
    const present = { at, readings };

    // Where reading is slow, it is done less often, so that it takes at most a quarter of the time.
    const pauseMs = Math.max(this.#windowMs / ROUNDS_IN_WINDOW, 3 * (performance.now() - at));
    this.#nextRoundAt = performance.now() + pauseMs;
    this.#expiry = setTimeout(() => this.#rounds.splice(0), pauseMs + this.#windowMs * WINDOWS_UNTIL_STALE).unref();

    const start = this.#rounds.findLastIndex((round) => at - round.at >= this.#windowMs);
    const earlier = this.#rounds[start];
    this.#rounds = [...this.#rounds.slice(Math.max(start, 0)), present];
    return earlier ? compare(earlier, present) : { state: 'measuring', ...NO_TRAFFIC };
  }
}

function compare(earlier: Round, present: Round): TrafficReport {
  const compared: { pod: string; before: Reading; after: Reading }[] = [];
  const missing: TrafficReport['missing'] = [];
  for (const [pod, after] of present.readings) {
    const before = earlier.readings.get(pod);
    if (typeof after === 'string') missing.push({ pod, reason: after });
    else if (before instanceof Map) compared.push({ pod, before, after });
    else missing.push({ pod, reason: 'it has only just begun to answer' });
  }
  const seconds = Math.round(present.at - earlier.at) / 1000;
  const gateways = compared.map(({ pod }) => pod);
  return { state: 'measured', seconds, gateways, missing, services: trafficBetween(compared, seconds) };
}

/** Turns two readings of each gateway into rates and latencies for each Service. */
export function trafficBetween(gateways: readonly { before: Reading; after: Reading }[], seconds: number) {
  const deltas: Reading = new Map();
  for (const { before, after } of gateways) {
    for (const [id, counts] of after) {
      const total = countsOf(deltas, id);
      const earlier = before.get(id);
      // Each counter is a series of its own, while all the buckets of a histogram begin again together.
      const isNewHistogram = [...counts.buckets].some(([bound, count]) => count < (earlier?.buckets.get(bound) ?? 0));
      addDelta(total.requests, earlier?.requests, counts.requests);
      addDelta(total.buckets, isNewHistogram ? undefined : earlier?.buckets, counts.buckets);
    }
  }
  return [...deltas]
    .sort(byText(([id]) => id))
    .map(([id, counts]) => serviceTraffic(id, counts, seconds))
    .filter(({ requestsPerSecond }) => requestsPerSecond > 0)
    .sort((a, b) => b.requestsPerSecond - a.requestsPerSecond);
}

/** A count that has fallen has begun again at zero, because the gateway has restarted or has evicted the idle series. */
function addDelta<Key>(total: Map<Key, number>, before: Map<Key, number> | undefined, after: Map<Key, number>): void {
  for (const [key, count] of after) {
    const earlier = before?.get(key) ?? 0;
    total.set(key, (total.get(key) ?? 0) + (count < earlier ? count : count - earlier));
  }
}

function serviceTraffic(id: string, { requests, buckets }: Counts, seconds: number): ServiceTraffic {
  const [namespace = '', service = ''] = id.split('/');
  const perSecond = (count = 0) => Number((count / seconds).toPrecision(4));
  const ordered = [...buckets].sort(([a], [b]) => a - b);
  const total = [...requests].reduce((sum, [status, count]) => (status === '429' ? sum : sum + count), 0);
  const isTimed = ordered.some(([, count]) => count > 0);
  return {
    namespace,
    service,
    requestsPerSecond: perSecond(total),
    clientErrorsPerSecond: perSecond(requests.get('4xx')),
    serverErrorsPerSecond: perSecond(requests.get('5xx')),
    ...(requests.get('429') && { rateLimitedPerSecond: perSecond(requests.get('429')) }),
    ...(isTimed && {
      latencyMs: { p50: quantile(ordered, 0.5), p95: quantile(ordered, 0.95), p99: quantile(ordered, 0.99) },
    }),
  };
}

/** Like Prometheus's `histogram_quantile`, this takes requests to be spread evenly within a bucket. */
function quantile(buckets: readonly (readonly [bound: number, count: number])[], share: number): number {
  const rank = share * (buckets.at(-1)?.[1] ?? 0);
  const index = buckets.findIndex(([, count]) => count >= rank);
  const [lower, below] = buckets[index - 1] ?? [0, 0];
  const [upper, upTo] = buckets[index] ?? [0, 0];
  if (!Number.isFinite(upper)) return lower;
  return Number((lower + ((upper - lower) * (rank - below)) / (upTo - below)).toPrecision(3));
}

function countsOf(reading: Reading, id: string): Counts {
  const counts = reading.get(id) ?? { requests: new Map(), buckets: new Map() };
  reading.set(id, counts);
  return counts;
}

/** Thousands of Services make many megabytes, so the answer is read line by line, and xDS gets its turns meanwhile. */
async function readGateway(endpoint: RequestOptions): Promise<Reading> {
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
  if (name !== REQUESTS && name !== RATE_LIMITED && name !== BUCKET) return;
  const label = Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, text]) => [key, text]));
  const counts = countsOf(reading, `${label.namespace ?? ''}/${label.service ?? ''}`);
  if (name !== BUCKET) counts.requests.set(name === REQUESTS ? label.class : '429', Number(value));
  else counts.buckets.set(label.le === '+Inf' ? Number.POSITIVE_INFINITY : Number(label.le), Number(value));
}
