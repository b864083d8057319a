// Each Service's requests, errors and latency. They are asked for apart from the rest of the page, because the replica
// has to read every gateway for them, and one that hangs must not hold up the routes.
import type { RouteReport, ServiceTraffic, TrafficReport } from '../reports.ts';
import { counted, describeShare } from '../wording.ts';
import { type Content, element } from './elements.ts';
import { describeAge, repeatAfter } from './freshness.ts';
import { readTraffic } from './replica.ts';
import type { Column } from './tree.ts';

const REST_MS = 2000;
/** The requests that matched no rule have neither a namespace nor a name. */
const NO_ROUTE = '/';

export class Traffic {
  readonly #redraw: () => void;
  /** A text says why there is no report. */
  #report: TrafficReport | string = 'none have arrived yet';
  #byService = new Map<string, ServiceTraffic>();
  #measuredAt = 0;

  constructor(redraw: () => void) {
    this.#redraw = redraw;
  }

  async keepFresh(): Promise<void> {
    const report = await readTraffic().catch(({ message }: Error) => message);
    // A replica repeats its report until it has read the gateways again, which makes the figures no younger.
    if (JSON.stringify(report) !== JSON.stringify(this.#report)) {
      this.#report = report;
      this.#measuredAt = Date.now();
      this.#byService = new Map(this.services.map((each) => [`${each.namespace}/${each.service}`, each]));
      this.#redraw();
    }
    repeatAfter(REST_MS, () => this.keepFresh());
  }

  get services(): readonly ServiceTraffic[] {
    return typeof this.#report === 'string' ? [] : this.#report.services;
  }

  /** Without a gateway that has answered, a Service that is not listed is not known to be idle. */
  columns(): Column[] {
    if (typeof this.#report === 'string' || this.#report.gateways.length === 0) return [];
    const column = (heading: string, cell: (traffic: ServiceTraffic) => Content, idle: Content = '') => ({
      heading,
      cell: ({ service = '' }: RouteReport) => {
        const traffic = this.#byService.get(service);
        const content = traffic ? cell(traffic) : idle;
        return content && element('span', 'figure', content);
      },
    });
    return [
      column('Req/s', ({ requestsPerSecond }) => requestsPerSecond.toFixed(1), '0'),
      column('Errors', drawErrors),
      column('p50 / p95 / p99', ({ latencyMs: ms }) => (ms ? `${ms.p50} / ${ms.p95} / ${ms.p99} ms` : '')),
    ];
  }

  /** Says what the figures cover, or why there are none. */
  drawNotes(): Content[] {
    const report = this.#report;
    const note = (text: string) => element('p', 'quiet', text);
    if (typeof report === 'string') return [note(`No figures of traffic: ${report}.`)];
    if (report.state === 'off')
      return [note('To see the traffic here, set service-metrics: "true" in config-portico.')];
    if (report.state === 'measuring') return [note('Measuring the traffic…')];

    const missing = report.missing.map(({ pod, reason }) =>
      element('p', 'waiting', `The requests of the gateway ${pod} are not included: ${reason}.`),
    );
    if (report.gateways.length === 0) return [note('No figures of traffic: no gateway has given any.'), ...missing];
    const window = `${Math.round(report.seconds)} s on ${counted(report.gateways.length, 'gateway')}`;
    const age = describeAge(Date.now() - this.#measuredAt);
    const unrouted = this.#byService.get(NO_ROUTE)?.requestsPerSecond.toFixed(1);
    const misses = unrouted ? ` Another ${unrouted} requests a second match no route.` : '';
    return [
      note(`Figures are those of a route's whole Service, over ${window}, read ${age} ago.${misses}`),
      ...missing,
    ];
  }
}

function drawErrors({ requestsPerSecond, clientErrorsPerSecond, serverErrorsPerSecond }: ServiceTraffic): Content {
  if (clientErrorsPerSecond + serverErrorsPerSecond === 0) return 'none';
  const share = (perSecond: number, statusClass: string, className: string) =>
    perSecond > 0 ? element('li', className, `${describeShare(perSecond, requestsPerSecond)} ${statusClass}`) : '';
  return element('ul', '', share(serverErrorsPerSecond, '5xx', 'bad'), share(clientErrorsPerSecond, '4xx', ''));
}
