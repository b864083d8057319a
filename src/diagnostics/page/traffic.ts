// Each Service's requests, errors and latency. They are asked for apart from the rest of the page, because the replica
// has to read every gateway for them, and one that hangs must not hold up the routes.
import type { ServiceTraffic, TrafficReport } from '../reports.ts';
import { describeGaps, describeShare, describeWindow, TRAFFIC_IS_OFF } from '../wording.ts';
import { button, type Content, element, row, table } from './elements.ts';
import type { Reader } from './reader.ts';
import { describeAge, readTraffic, repeatAfter } from './replica.ts';
import type { Columns } from './tree.ts';

const REST_MS = 2000;
const BUSIEST_AT_FIRST = 5;
/** A busy Service nearly always has a few requests that fail. From this share on they are a problem. */
const FAILING_SHARE = 0.05;

/** A Service's errors by status. Those with a `reason` fail a client that has done nothing wrong. */
function errorsOf(traffic: ServiceTraffic) {
  const { requestsPerSecond, serverErrorsPerSecond, clientErrorsPerSecond, rateLimitedPerSecond = 0 } = traffic;
  return [
    { status: '5xx', rate: serverErrorsPerSecond, reason: 'ServerErrors', fix: 'read its logs' },
    { status: '429', rate: rateLimitedPerSecond, reason: 'RateLimited', fix: 'see its rateLimit, or else its logs' },
    { status: '4xx', rate: clientErrorsPerSecond - rateLimitedPerSecond },
  ].flatMap((errors) => (errors.rate > 0 ? { ...errors, share: describeShare(errors.rate, requestsPerSecond) } : []));
}

function drawErrors(traffic: ServiceTraffic): Content {
  const items = errorsOf(traffic).map(({ status, share, reason }) =>
    element('li', reason ? 'bad' : '', `${share} ${status}`),
  );
  return items.length > 0 ? element('ul', '', ...items) : 'none';
}

const FIGURES: readonly { heading: string; draw(traffic: ServiceTraffic): Content; whenIdle?: string }[] = [
  { heading: 'Req/s', draw: ({ requestsPerSecond }) => requestsPerSecond.toFixed(1), whenIdle: '0' },
  { heading: 'Errors', draw: drawErrors },
  { heading: 'p50 / p95 / p99', draw: ({ latencyMs: ms }) => (ms ? `${ms.p50} / ${ms.p95} / ${ms.p99} ms` : '') },
];

const figure = (content: Content) => content && element('span', 'figure', content);

export class Traffic {
  readonly #redraw: () => void;
  /** A text says why there is no report. */
  #report: TrafficReport | string = 'none have arrived yet';
  /** The busiest comes first. The requests that matched no rule are not among them. */
  #byService = new Map<string | undefined, ServiceTraffic>();
  #measuredAt = 0;

  constructor(redraw: () => void) {
    this.#redraw = redraw;
  }

  async keepFresh(): Promise<void> {
    const report = await readTraffic().catch(({ message }: Error) => message);
    // A replica repeats its report until it has read the gateways again, which makes the figures no younger.
    if (JSON.stringify(report) !== JSON.stringify(this.#report)) {
      const services = typeof report === 'string' ? [] : report.services.filter(({ service }) => service);
      this.#report = report;
      this.#measuredAt = Date.now();
      this.#byService = new Map(services.map((each) => [`${each.namespace}/${each.service}`, each]));
      this.#redraw();
    }
    repeatAfter(REST_MS, () => this.keepFresh());
  }

  /** Without a gateway that has answered, a Service that is not listed is not known to be idle. */
  get isMeasured(): boolean {
    return typeof this.#report !== 'string' && this.#report.gateways.length > 0;
  }

  /** The ways in which a Service fails too many requests. Its route may be in order all the same. */
  failuresOf(service: string | undefined) {
    const traffic = this.#byService.get(service);
    if (!traffic) return [];
    return errorsOf(traffic)
      .filter(({ reason, rate }) => reason && rate >= FAILING_SHARE * traffic.requestsPerSecond)
      .map((errors) => ({ ...errors, service, detail: `${errors.share} of its requests get ${errors.status}` }));
  }

  /** The Service that fails the most requests comes first. */
  failures() {
    return [...this.#byService.keys()].flatMap((service) => this.failuresOf(service)).sort((a, b) => b.rate - a.rate);
  }

  columns(): Columns {
    const columns: Columns = {};
    for (const { heading, draw, whenIdle = '' } of this.isMeasured ? FIGURES : []) {
      columns[heading] = ({ service }) => {
        const traffic = this.#byService.get(service);
        return figure(traffic ? draw(traffic) : whenIdle);
      };
    }
    return columns;
  }

  /** Lists the busiest Services, and says what the figures cover or why there are none. */
  draw(reader: Reader, onPick: (service: string) => void): Content[] {
    const report = this.#report;
    const note = (text: string) => element('p', 'quiet', text);
    if (typeof report === 'string') return [note(`No figures: ${report}.`)];
    if (report.state === 'off') return [note(`No figures: ${TRAFFIC_IS_OFF}.`)];
    if (report.state === 'measuring') return [note('Measuring…')];
    const gaps = describeGaps(report).map((gap) => element('p', 'waiting', `Incomplete: ${gap}.`));
    if (!this.isMeasured) return [note('No figures: no gateway has given any.'), ...gaps];

    const headings = ['Service', ...FIGURES.map(({ heading }) => heading)];
    const { shown, more = '' } = reader.someOf('busiest', [...this.#byService], BUSIEST_AT_FIRST);
    const rows = shown.map(([service = '', traffic]) => {
      const name = button(service, 'path', service, () => onPick(service));
      return row(service, headings, [name, ...FIGURES.map(({ draw }) => figure(draw(traffic)))]);
    });
    const unrouted = report.services.find(({ service }) => !service)?.requestsPerSecond.toFixed(1);
    const misses = unrouted ? ` Another ${unrouted} requests a second match no route.` : '';
    const scope = `${describeWindow(report)}, read ${describeAge(Date.now() - this.#measuredAt)} ago.${misses}`;
    return [rows.length > 0 ? table(headings, rows) : 'No Service has had a request.', more, note(scope), ...gaps];
  }
}
