import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { isHealthy } from '../diagnostics/fleet.ts';
import {
  explanationSchema,
  routesSchema,
  type ServiceTraffic,
  statusSchema,
  type TrafficReport,
  trafficSchema,
} from '../diagnostics/reports.ts';
import {
  complaintAboutLength,
  describeGaps,
  describeShare,
  describeWindow,
  isUnprotected,
  queryOf,
  TRAFFIC_IS_OFF,
} from '../diagnostics/wording.ts';
import type { InspectOptions } from './inspect.ts';
import { explanationText, routesText, statusText } from './listings.ts';
import {
  type Answers,
  askAll,
  askFleet,
  inquire,
  noReplicaAnswered,
  pathOf,
  type Replica,
  replicasOf,
} from './replicas.ts';
import { columns, print, printable, stopOnSignal, warn } from './terminal.ts';

/**
 * Returns the report with the most faults, and warns of each replica that gave another report or none. Replicas can
 * differ while a change is reaching them, or when only one of them has received a gateway's rejection.
 */
function worstOf<T>({ answers, failures }: Answers<T>, faults: (report: T) => number): T {
  const [worst, ...others] = answers.toSorted((a, b) => faults(b.report) - faults(a.report));
  if (!worst) throw new Error('no replica answered');
  for (const failure of failures) warn(failure);
  const fix = 'if that lasts, run net-portico status';
  for (const { replica } of others.filter(({ report }) => !isDeepStrictEqual(report, worst.report))) {
    warn(`this is the answer of ${worst.replica.name}, and ${replica.name} gives another; ${fix}`);
  }
  return worst.report;
}

export async function explain(
  url: string,
  options: InspectOptions & { header?: string[]; listener?: string; from?: string },
) {
  const question = { url, headers: options.header ?? [], listener: options.listener, from: options.from };
  const tooLong = complaintAboutLength(question);
  if (tooLong) throw new Error(tooLong);
  const answers = await inquire(options, pathOf('explain', options, queryOf(question)), explanationSchema);
  const explanation = worstOf(answers, ({ served, reasons }) => (served ? reasons.length : 1000));
  print(options.output, explanation, explanationText);
  process.exitCode = explanation.served ? 0 : 1;
}

export async function routes(options: InspectOptions & { external?: true; unprotected?: true }) {
  const answers = await inquire(options, pathOf('routes', options), routesSchema);
  const table = worstOf(answers, (report) => report.routes.filter(({ state }) => state === 'failed').length);
  if (options.unprotected && table.routes.some(({ exposure }) => !exposure)) {
    const fix = 'upgrade it, or read the policies in "net-portico routes --external"';
    throw new Error(`a controller of 0.2.0 answered, which cannot tell what is unprotected; ${fix}`);
  }
  const shown = table.routes
    .filter(({ visibility }) => !options.external || visibility === 'ExternalIP')
    .filter((route) => !options.unprotected || isUnprotected(route));
  const scope = options.namespace ? ` for namespace "${options.namespace}"` : '';
  if (shown.length === 0) warn(`no ${options.unprotected ? 'unprotected ' : ''}route is served${scope}`);
  print(options.output, { routes: shown }, (report) => routesText(report, options.unprotected));
}

export async function status(options: InspectOptions) {
  const { fleet } = await askFleet(() => inquire(options, pathOf('status', options), statusSchema));
  const healthy = isHealthy(fleet);
  print(options.output, { healthy, ...fleet }, statusText);
  process.exitCode = healthy ? 0 : 1;
}

// The command `top`: the traffic of each Service, live in a terminal, and otherwise once.

const REFRESH_MS = 2000;
const ALTERNATE_SCREEN = { enter: '\x1b[?1049h', leave: '\x1b[?1049l', clear: '\x1b[H\x1b[J' };

/** Every replica reads all gateways, so one is enough. It is kept while it answers, since rates take two readings. */
function trafficReader(options: InspectOptions): () => Promise<TrafficReport> {
  let chosen: Replica | undefined;
  return async () => {
    const failures: string[] = [];
    for (const replica of chosen ? [chosen] : await replicasOf(options)) {
      const asked = await askAll([replica], pathOf('traffic', options), trafficSchema);
      const [answer] = asked.answers;
      chosen = answer && replica;
      if (answer) return answer.report;
      failures.push(...asked.failures);
    }
    throw noReplicaAnswered(failures, options);
  };
}

export async function top(options: InspectOptions & { once?: true }): Promise<void> {
  const read = trafficReader(options);
  const isLive = process.stdout.isTTY && options.output === 'text' && !options.once;
  let report = await read();
  while (report.state === 'measuring' && !isLive) {
    await sleep(REFRESH_MS / 4);
    report = await read();
  }
  if (report.state === 'off') throw new Error(TRAFFIC_IS_OFF);
  if (isLive) return showLive(read, report);
  for (const line of describeGaps(report)) warn(line);
  print(options.output, report, trafficText);
  process.exitCode = report.missing.length > 0 ? 1 : 0;
}

async function showLive(read: () => Promise<TrafficReport>, first: TrafficReport): Promise<never> {
  const { stdout } = process;
  stdout.write(ALTERNATE_SCREEN.enter);
  stopOnSignal(async () => void stdout.write(ALTERNATE_SCREEN.leave));
  let text = liveText(first);
  for (;;) {
    const lines = `${new Date().toLocaleTimeString()}  ${printable(text)}`.split('\n').slice(0, stdout.rows);
    stdout.write(ALTERNATE_SCREEN.clear + lines.join('\n'));
    await sleep(REFRESH_MS);
    // Figures that may be old are not left on the screen.
    text = await read().then(liveText, ({ message }: Error) => `No figures: ${message}`);
  }
}

function liveText(report: TrafficReport): string {
  if (report.state === 'off') return `No figures: ${TRAFFIC_IS_OFF}`;
  if (report.state === 'measuring') return 'Measuring…';
  return [...describeGaps(report), trafficText(report)].join('\n');
}

function trafficText(report: TrafficReport): string {
  if (report.services.length === 0) return `${describeWindow(report)}: no requests`;
  const heading = ['NAMESPACE', 'SERVICE', 'REQ/S', '4XX', '5XX', 'P50', 'P95', 'P99'];
  return `${describeWindow(report)}\n\n${columns([heading, ...report.services.map(rowOf)])}`;
}

function rowOf(traffic: ServiceTraffic): string[] {
  const { namespace, service, requestsPerSecond, latencyMs } = traffic;
  const share = (perSecond: number) => describeShare(perSecond, requestsPerSecond);
  const latency = (milliseconds?: number) => (milliseconds === undefined ? '-' : `${milliseconds} ms`);
  return [
    namespace || '-',
    service || '(no route)',
    requestsPerSecond.toFixed(1),
    share(traffic.clientErrorsPerSecond),
    share(traffic.serverErrorsPerSecond),
    ...[latencyMs?.p50, latencyMs?.p95, latencyMs?.p99].map(latency),
  ];
}
