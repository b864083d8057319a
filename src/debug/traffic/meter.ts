import type { RequestOptions } from 'node:http';
import type { Gateway } from '../../status/probe.ts';
import { trafficBetween } from './rates.ts';
import { type Reading, readGateway } from './reading.ts';
import type { TrafficReport } from './report.ts';

const STATUS_PORT = 9000;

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
  #forgetting: NodeJS.Timeout | undefined;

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
    clearTimeout(this.#forgetting);
    const read = (gateway: Gateway) => readGateway(this.#endpointOf(gateway)).catch(({ message }: Error) => message);
    const readings = new Map(await Promise.all(gateways.map(async (each) => [each.pod, await read(each)] as const)));
    const present = { at, readings };

    // Where reading is slow, it is done less often, so that it takes at most a quarter of the time.
    const pauseMs = Math.max(this.#windowMs / ROUNDS_IN_WINDOW, 3 * (performance.now() - at));
    this.#nextRoundAt = performance.now() + pauseMs;
    this.#forgetting = setTimeout(() => this.#rounds.splice(0), pauseMs + this.#windowMs * WINDOWS_UNTIL_STALE).unref();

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
