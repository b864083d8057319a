export const FIGURES = {
  ready: 'KIngress created to Ready, ms',
  readyAfterDeletion: 'The same, right after a deletion, ms',
  burst: 'Created at once, until all are Ready, s',
  cpu: 'CPU per added Service, ms',
  gatewayCpu: 'Envoy CPU per added Service, ms',
  endpoint: 'EndpointSlice change to first request, ms',
  endpointWrite: 'Of that, the write to the API server, ms',
  memory: 'Memory of controller plus Envoy, MiB',
  controllerMemory: 'Memory of the controller, MiB',
  envoyMemory: 'Memory of Envoy, MiB',
  memoryAfterAdditions: 'Memory of Envoy after the additions, MiB',
  memoryPerAddition: 'Memory that Envoy keeps per addition, MiB',
  metricsMemory: 'Memory of service-metrics per Service, KiB',
  restart: 'Controller killed to next Ready, s',
  host: 'Envoy CPU per request, own host, µs',
  firstMount: 'Envoy CPU per request, first mount, µs',
  lastMount: 'Envoy CPU per request, last mount, µs',
  lastToFirst: 'Last mount against first',
};
export type Figure = keyof typeof FIGURES;
export type Samples = Partial<Record<Figure, number[]>>;

export interface Result {
  readonly figure: Figure;
  readonly size: number;
  readonly contender: string;
  readonly samples: number[];
}

/** The middle half of the quotients lies between the two quartiles. Single samples have none. */
export interface Ratio {
  readonly median: number;
  readonly quartiles?: readonly [number, number];
}

/** A contender, and the one that it is measured against. */
export type Comparison = readonly [contender: string, baseline: string];

export function median(samples: readonly number[]): number {
  return quantile(samples, 0.5);
}

function quantile(samples: readonly number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * share;
  const [below = Number.NaN, above = below] = sorted.slice(Math.floor(position));
  return below + (above - below) * (position % 1);
}

/** Every sample of a run. */
export class Results {
  readonly all: Result[] = [];

  add(contender: string, size: number, measured: Samples): void {
    for (const [figure, samples] of Object.entries(measured) as [Figure, number[]][]) {
      const known = this.find(figure, size, contender);
      if (known) known.samples.push(...samples);
      else this.all.push({ figure, size, contender, samples: [...samples] });
    }
  }

  find(figure: Figure, size: number, contender: string): Result | undefined {
    return this.all.find(
      (result) => result.figure === figure && result.size === size && result.contender === contender,
    );
  }

  /**
   * Samples taken at the same moment are compared pair by pair, so that the machine's drift cancels out. Otherwise each
   * sample is compared with every one of the baseline's.
   */
  ratio(figure: Figure, size: number, comparison: Comparison): Ratio | undefined {
    const [ours, theirs] = comparison.map((name) => this.find(figure, size, name)?.samples);
    if (!ours || !theirs) return undefined;
    const simultaneous = ['host', 'firstMount', 'lastMount'].includes(figure) && ours.length === theirs.length;
    const all = simultaneous ? quotients(ours, theirs) : ours.flatMap((each) => theirs.map((other) => each / other));
    return { median: median(all), ...(all.length > 1 && { quartiles: [quantile(all, 0.25), quantile(all, 0.75)] }) };
  }
}

export function quotients(dividends: readonly number[], divisors: readonly number[]): number[] {
  return divisors.slice(0, dividends.length).map((divisor, index) => (dividends[index] ?? Number.NaN) / divisor);
}
