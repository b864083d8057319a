// From two readings of each gateway to rates and latencies for each Service.
import { byText } from '../../objects/order.ts';
import { type Counts, countsOf, type Reading } from './reading.ts';
import type { ServiceTraffic } from './report.ts';

export function trafficBetween(gateways: readonly { before: Reading; after: Reading }[], seconds: number) {
  const gained: Reading = new Map();
  for (const { before, after } of gateways) {
    for (const [id, counts] of after) {
      const total = countsOf(gained, id);
      addGains(total.requests, before.get(id)?.requests, counts.requests);
      addGains(total.buckets, before.get(id)?.buckets, counts.buckets);
    }
  }
  return [...gained]
    .sort(byText(([id]) => id))
    .map(([id, counts]) => serviceTraffic(id, counts, seconds))
    .filter(({ requestsPerSecond }) => requestsPerSecond > 0)
    .sort((a, b) => b.requestsPerSecond - a.requestsPerSecond);
}

/** A count that has fallen belongs to a gateway that has restarted, and so has begun again at zero. */
function addGains<Key>(total: Map<Key, number>, before: Map<Key, number> | undefined, after: Map<Key, number>): void {
  const hasRestarted = [...after].some(([key, count]) => count < (before?.get(key) ?? 0));
  for (const [key, count] of after) {
    const earlier = hasRestarted ? 0 : (before?.get(key) ?? 0);
    total.set(key, (total.get(key) ?? 0) + count - earlier);
  }
}

function serviceTraffic(id: string, { requests, buckets }: Counts, seconds: number): ServiceTraffic {
  const [namespace = '', service = ''] = id.split('/');
  const perSecond = (count = 0) => Number((count / seconds).toPrecision(4));
  const ordered = [...buckets].sort(([a], [b]) => a - b);
  const isTimed = ordered.some(([, count]) => count > 0);
  return {
    namespace,
    service,
    requestsPerSecond: perSecond([...requests.values()].reduce((sum, count) => sum + count, 0)),
    clientErrorsPerSecond: perSecond(requests.get('4xx')),
    serverErrorsPerSecond: perSecond(requests.get('5xx')),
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
