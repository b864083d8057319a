import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { LAYOUTS, type Layout, VARIANTS, type Variant } from './contender.ts';

const USUAL_MEASURES = ['memory', 'ready', 'deletion', 'endpoint', 'requests', 'restart'] as const;
/** The last two come last because they leave the gateway with more memory than it had. */
const MEASURES = [...USUAL_MEASURES, 'metrics', 'additions'] as const;
const MAX_SIZE = 10_000;

export interface Options {
  readonly sizes: number[];
  readonly layouts: Layout[];
  readonly variants: Variant[];
  readonly certificates: boolean;
  readonly measures: (typeof MEASURES)[number][];
  readonly samples: number;
  readonly additions: number;
  readonly rounds: number;
  readonly seconds: number;
  readonly concurrency: number;
  readonly peerController?: string;
  readonly peerManifests?: string;
  readonly peerClass?: string;
  readonly peerMaxSize: number;
  readonly json?: string;
  readonly chart?: string;
}

export function parseOptions(): Options {
  const layouts = Object.keys(LAYOUTS);
  const program = new Command('npm run bench --')
    .description('Measures net-portico, and optionally another ingress plugin, from outside on the local cluster.')
    .option('--sizes <counts>', `numbers of Services, up to ${MAX_SIZE}`, sizes, [0, 1000])
    .option('--layouts <names>', 'route layouts, or "none" for the peer alone', someOf(layouts), layouts)
    .option('--variants <names>', `more contenders for each layout, of ${VARIANTS}`, someOf(VARIANTS), [])
    .option('--certificates', "give each Service's own host a certificate of its own", false)
    .option('--measures <names>', `what to measure besides growth, of ${MEASURES}`, someOf(MEASURES), [
      ...USUAL_MEASURES,
    ])
    .option('--samples <count>', 'samples of each latency', integer(1, 1000), 15)
    .option('--additions <count>', 'Services that the measure "additions" adds', integer(1, 1000), 200)
    .option('--rounds <count>', 'rounds of load on each kind of route', integer(1, 100), 15)
    .option('--seconds <count>', 'length of one round of load', integer(1, 600), 1)
    .option('--concurrency <count>', "every Envoy's worker threads", integer(1, 256), 1)
    .option('--peer-controller <file>', "the peer's controller program", existingPath)
    .option('--peer-manifests <folder>', "the peer's manifests", existingPath)
    .option('--peer-class <class>', "the peer's ingress class")
    .option('--peer-max-size <count>', 'leave the peer out of larger sizes', integer(0, MAX_SIZE), 3000)
    .option('--json <file>', 'also write every sample to this file')
    .option('--chart <file>', 'also draw time to Ready and memory as an SVG')
    .parse();
  const options = program.opts<Options>();
  const given = [options.peerController, options.peerManifests, options.peerClass].filter(Boolean).length;
  if (given % 3 !== 0) program.error('error: a peer needs all of --peer-controller, --peer-manifests and --peer-class');
  if (given === 0 && options.layouts.length === 0) program.error('error: no layout and no peer to measure');
  return options;
}

function integer(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give whole numbers from ${min} to ${max}.`);
  };
}

function sizes(text: string): number[] {
  return [...new Set(text.split(',').map(integer(0, MAX_SIZE)))].sort((a, b) => a - b);
}

function someOf(known: readonly string[]): (text: string) => string[] {
  return (text) => {
    const names = text === 'none' ? [] : text.split(',');
    if (names.every((name) => known.includes(name))) return known.filter((name) => names.includes(name));
    throw new InvalidArgumentError(`Choose from ${known.join(',')}.`);
  };
}

function existingPath(path: string): string {
  if (existsSync(path)) return resolve(path);
  throw new InvalidArgumentError('It does not exist.');
}
