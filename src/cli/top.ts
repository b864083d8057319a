// The command `top`: the traffic of each Service, live in a terminal, and otherwise once.
import { setTimeout as sleep } from 'node:timers/promises';
import { askAll, type Replica } from '../diagnostics/replicas.ts';
import { type ServiceTraffic, type TrafficReport, trafficSchema } from '../diagnostics/reports.ts';
import { describeGaps, describeShare, describeWindow, TRAFFIC_IS_OFF } from '../diagnostics/wording.ts';
import { noReplicaAnswered, pathOf, replicasOf } from './debug-client.ts';
import type { InspectOptions } from './inspect.ts';
import { columns, print, printable, stopOnSignal, warn } from './terminal.ts';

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
