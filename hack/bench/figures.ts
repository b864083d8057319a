export const FIGURES = {
  ready: 'KIngress created to Ready, ms',
  readyAfterDeletion: 'The same, right after a deletion, ms',
  burst: 'Created at once, until all are Ready, s',
  cpu: 'CPU per added Service, ms',
  endpoint: 'EndpointSlice change to first request, ms',
  memory: 'Memory of controller plus Envoy, MiB',
  controllerMemory: 'Memory of the controller, MiB',
  envoyMemory: 'Memory of Envoy, MiB',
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

export function median(samples: readonly number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const at = (index: number) => sorted[index] ?? Number.NaN;
  return (at(Math.floor((sorted.length - 1) / 2)) + at(Math.floor(sorted.length / 2))) / 2;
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

  /** Samples taken at the same moment are compared pair by pair, so that the machine's drift cancels out. */
  ratioToPeer({ figure, size, contender, samples }: Result): number | undefined {
    const peer = contender === 'peer' ? undefined : this.find(figure, size, 'peer')?.samples;
    if (!peer) return undefined;
    const simultaneous = ['host', 'firstMount', 'lastMount'].includes(figure) && peer.length === samples.length;
    return simultaneous ? median(quotients(samples, peer)) : median(samples) / median(peer);
  }
}

export function quotients(dividends: readonly number[], divisors: readonly number[]): number[] {
  return divisors.slice(0, dividends.length).map((divisor, index) => (dividends[index] ?? Number.NaN) / divisor);
}
