import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { RESOURCE_TYPES, type ResourceType } from '../envoy/resources.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';
import { explain } from './explain/explain.ts';
import { BadQuestion } from './explain/question.ts';
import { Inspection } from './inspection.ts';
import { HTML, POLICY, STYLES } from './page/document.ts';
import type { ProblemReport, TrafficReport } from './reports.ts';
import { gatewayReports, type ReplicaHealth, statusReport } from './status.ts';
import { type MeterOptions, NO_TRAFFIC, TrafficMeter } from './traffic.ts';
import { questionIn } from './wording.ts';

const SCRIPT = /^\/debug\/(page\/[a-z-]+|wording)\.js$/;
const ALIASES: Readonly<Record<string, ResourceType>> = {
  cds: 'clusters',
  eds: 'endpoints',
  sds: 'secrets',
  ecds: 'filters',
  lds: 'listeners',
  srds: 'scopes',
  rds: 'routes',
};

export interface RoutesOptions extends MeterOptions {
  readonly reconciler: Reconciler;
  readonly replica: string;
  /** `dev` has no watches, and leaves this out. */
  health?(): ReplicaHealth;
  /** What is wrong with the files that `dev` reads. */
  fileNotices?(): readonly ProblemReport[];
}

export class DebugRoutes {
  readonly #options: RoutesOptions;
  readonly #meter: TrafficMeter;
  /** Names the present table, so that an open page costs little while nothing changes. */
  #etag: string | undefined;

  constructor(options: RoutesOptions) {
    this.#options = options;
    this.#meter = new TrafficMeter(options);
    options.reconciler.on('pass', () => {
      this.#etag = undefined;
    });
  }

  /** It answers the request, or else returns the refusal for the server to send. */
  async answer(request: IncomingMessage, response: ServerResponse) {
    const { pathname, searchParams } = URL.parse(`http://localhost${request.url}`) ?? new URL('http://localhost/?');
    response.setHeader('cache-control', 'no-store');
    try {
      const answered =
        (await this.#report(pathname, searchParams, request, response)) ?? (await page(pathname, response));
      const error = 'try /debug/, or below it xds, gateways, routes, status, traffic, metrics or explain?url=';
      return answered ? undefined : { status: 404, error };
    } catch (error) {
      if (error instanceof BadQuestion) return { status: 400, error: error.message };
      throw error;
    }
  }

  async #report(path: string, query: URLSearchParams, request: IncomingMessage, response: ServerResponse) {
    const { reconciler } = this.#options;
    const inspection = new Inspection(await reconciler.view());
    const namespace = query.get('namespace')?.trim() || undefined;
    const started = performance.now();
    const json = (body: object) => {
      const text = `${JSON.stringify(body)}\n`;
      // The page paces itself by this figure, which leaves out the time that a request spent travelling or waiting.
      response.setHeader('server-timing', `work;dur=${Math.round(performance.now() - started)}`);
      return response.setHeader('content-type', 'application/json').end(text);
    };
    switch (path) {
      case '/debug/gateways':
        return json({ gateways: gatewayReports(reconciler) });
      case '/debug/status': {
        const { replica, health, fileNotices } = this.#options;
        const report = statusReport(inspection, replica, namespace, health?.());
        return json({ ...report, notices: [...(fileNotices?.() ?? []), ...report.notices] });
      }
      case '/debug/routes':
        this.#etag ??= `"${randomUUID()}"`;
        response.setHeader('etag', this.#etag);
        if (request.headers['if-none-match'] === this.#etag) return response.writeHead(304).end();
        return json({ routes: inspection.routes(namespace) });
      case '/debug/explain':
        return json(explain(inspection, questionIn(query), namespace));
      case '/debug/traffic':
        return json(await this.#traffic(namespace));
      case '/debug/xds':
        return this.#xds(query, response);
      case '/debug/metrics': {
        const { registry } = reconciler.metrics;
        return response.setHeader('content-type', registry.contentType).end(await registry.metrics());
      }
      default:
        return undefined;
    }
  }

  async #traffic(namespace: string | undefined): Promise<TrafficReport> {
    const { config, gateways } = this.#options.reconciler;
    if (!config.settings['service-metrics']) return { state: 'off', ...NO_TRAFFIC };
    const report = await this.#meter.report(gateways);
    return { ...report, services: report.services.filter((each) => !namespace || each.namespace === namespace) };
  }

  async #xds(query: URLSearchParams, response: ServerResponse) {
    const types = query.getAll('type').flatMap((list) => list.split(',').filter(Boolean).map(typeNamed));
    const { redactedJson } = await import('./envoy-json.ts');
    const { resources } = (await this.#options.reconciler.view()).translator;
    const snapshot = RESOURCE_TYPES.filter((type) => types.length === 0 || types.includes(type)).map((type) => {
      const names = resources.names(type).filter((name) => name.includes(query.get('name') ?? ''));
      return { type, found: names.sort().flatMap((name) => resources.get(type, name) ?? []) };
    });

    // Each resource is decoded only when the client can take it, so a slow client does not fill the controller's memory.
    async function* chunks() {
      for (const [index, { type, found }] of snapshot.entries()) {
        yield `${index === 0 ? '{' : ','}"${type}":[`;
        for (const [position, resource] of found.entries()) {
          const entry = { name: resource.name, version: resource.version, resource: redactedJson(type, resource) };
          yield `${position === 0 ? '' : ','}\n${JSON.stringify(entry)}`;
          // Decoding a large cluster's resources takes seconds, and gateways must not wait for that.
          await nextTurn();
        }
        yield ']';
      }
      yield '}\n';
    }
    response.setHeader('content-type', 'application/json');
    await pipeline(chunks, response).catch((error: NodeJS.ErrnoException) => {
      // A client may leave before the end.
      if (error.code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error;
    });
    return response;
  }
}

function typeNamed(typed: string): ResourceType {
  const name = typed.trim().toLowerCase();
  const type = RESOURCE_TYPES.find((each) => [name, `${name}s`, ALIASES[name]].includes(each));
  if (!type) throw new BadQuestion(`there is no type ${JSON.stringify(typed)}; name ${RESOURCE_TYPES.join(', ')}`);
  return type;
}

async function page(path: string, response: ServerResponse): Promise<ServerResponse | undefined> {
  const send = (type: string, body: string) =>
    response.writeHead(200, { 'content-type': `${type}; charset=utf-8`, 'content-security-policy': POLICY }).end(body);
  if (path === '/' || path === '/debug') return response.writeHead(302, { location: '/debug/' }).end();
  if (path === '/debug/') return send('text/html', HTML);
  if (path === '/debug/page.css') return send('text/css', STYLES);
  const name = SCRIPT.exec(path)?.[1];
  const script = name && (await readFile(new URL(`${name}.js`, import.meta.url), 'utf8').catch(() => undefined));
  return script ? send('text/javascript', script) : undefined;
}
