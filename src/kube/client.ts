import http from 'node:http';
import https from 'node:https';
import { z } from 'zod';
import { type Manifest, manifestSchema } from '../objects/manifest.ts';
import { type ClusterChoice, findCredentials } from './credentials.ts';
import type { Credentials } from './kubeconfig.ts';
import { pathOf, type Resource } from './resources.ts';

const REQUEST_TIMEOUT_MS = 15_000;
const CREDENTIALS_LIFETIME_MS = 10_000;
const PAGE_SIZE = 500;

/** A request that failed. `status` is the HTTP status, or 0 when no complete answer came. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  constructor(status: number, message: string, retryAfterMs?: number) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

export class DeadlineError extends ApiError {
  constructor(request: string, timeoutMs: number) {
    super(0, `${request}: the API server did not finish answering within ${timeoutMs / 1000} s`);
  }
}

export interface Deadline {
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface RequestOptions extends Deadline {
  /** Sent as JSON. */
  readonly body?: unknown;
  readonly contentType?: string | undefined;
}

export interface Selection {
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
}

export interface Page {
  readonly items: Manifest[];
  readonly resourceVersion: string;
}

const pageSchema = z.object({
  metadata: z.object({ resourceVersion: z.string().default(''), continue: z.string().optional() }),
  items: z.array(z.custom<object>((item) => typeof item === 'object' && item !== null)).nullish(),
});
const failureSchema = z.object({ message: z.string() });

/** The Kubernetes API, over one pool of connections that are kept open. */
export class KubeClient {
  readonly #credentials: Credentials;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  #loaded: { options: Promise<https.RequestOptions>; at: number } | undefined;
  #closed = false;

  static async connect(choice: ClusterChoice = {}): Promise<KubeClient> {
    return new KubeClient(await findCredentials(choice));
  }

  constructor(credentials: Credentials) {
    this.#credentials = credentials;
    this.#transport = credentials.server.startsWith('http:') ? http : https;
    this.#agent = new this.#transport.Agent({ keepAlive: true, maxFreeSockets: 32 });
  }

  get server(): string {
    return this.#credentials.server.replace(/\/+$/, '');
  }

  async get(path: string, deadline?: Deadline): Promise<Manifest | undefined> {
    try {
      return manifestSchema.parse(await this.request('GET', path, deadline));
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return undefined;
      throw error;
    }
  }

  async create(path: string, body: object, deadline?: Deadline): Promise<Manifest> {
    return manifestSchema.parse(await this.request('POST', path, { ...deadline, body }));
  }

  async replace(path: string, body: object, deadline?: Deadline): Promise<Manifest> {
    return manifestSchema.parse(await this.request('PUT', path, { ...deadline, body }));
  }

  async patch(path: string, mergePatch: object, deadline?: Deadline): Promise<Manifest> {
    const options = { ...deadline, body: mergePatch, contentType: 'application/merge-patch+json' };
    return manifestSchema.parse(await this.request('PATCH', path, options));
  }

  /** An object that is already gone counts as deleted. */
  async delete(path: string, preconditions?: { uid?: string; resourceVersion?: string }): Promise<void> {
    try {
      await this.request('DELETE', path, { body: { apiVersion: 'v1', kind: 'DeleteOptions', preconditions } });
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    }
  }

  async list(resource: Resource, selection: Selection = {}): Promise<Manifest[]> {
    const items: Manifest[] = [];
    for await (const page of this.pages(resource, selection)) items.push(...page.items);
    return items;
  }

  /** One consistent snapshot. Throws 410 if the API server forgets it between two pages. The deadline is per page. */
  async *pages(resource: Resource, options: Selection & Deadline & { pageSize?: number }): AsyncGenerator<Page> {
    const { apiVersion, kind } = resource;
    const limit = String(options.pageSize ?? PAGE_SIZE);
    let token: string | undefined;
    do {
      const path = collectionPath(resource, options, { limit, continue: token });
      const { metadata, items } = pageSchema.parse(await this.request('GET', path, options));
      yield {
        items: (items ?? []).map((item) => manifestSchema.parse(Object.assign(item, { apiVersion, kind }))),
        resourceVersion: metadata.resourceVersion,
      };
      token = metadata.continue;
    } while (token);
  }

  /** The answer, parsed if it is JSON and as text otherwise. */
  async request(method: string, path: string, options: RequestOptions = {}): Promise<unknown> {
    let text = '';
    const contentType = await this.#exchange(method, path, options, (chunk) => {
      text += chunk;
    });
    return parseJson(text) ?? (contentType.includes('json') ? malformed(method, path) : text);
  }

  /** Hands over each line of a streamed answer, until it ends. What `onLine` throws ends it too. */
  async stream(path: string, deadline: Deadline, onLine: (line: string) => void): Promise<void> {
    let partial = '';
    await this.#exchange('GET', path, deadline, (chunk) => {
      let start = 0;
      for (let end = chunk.indexOf('\n'); end >= 0; end = chunk.indexOf('\n', start)) {
        const line = partial + chunk.slice(start, end);
        partial = '';
        start = end + 1;
        if (line) onLine(line);
      }
      partial += chunk.slice(start);
    });
  }

  /** Fails the requests in flight, and all later ones. */
  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }

  #access(): Promise<https.RequestOptions> {
    if (!this.#loaded || performance.now() - this.#loaded.at > CREDENTIALS_LIFETIME_MS) {
      const options = this.#credentials.load();
      this.#loaded = { options, at: performance.now() };
      options.catch(() => {
        this.#loaded = undefined;
      });
    }
    return this.#loaded.options;
  }

  /** Resolves to the answer's content type, once all of its body has gone to `onChunk`. */
  #exchange(method: string, path: string, options: RequestOptions, onChunk: (chunk: string) => void): Promise<string> {
    const { signal, timeoutMs = REQUEST_TIMEOUT_MS, contentType = 'application/json' } = options;
    const label = `${method} ${path.split('?', 1)[0]}`;
    const body = options.body === undefined ? undefined : JSON.stringify(options.body);
    const headers = {
      accept: 'application/json, */*',
      'user-agent': 'net-portico',
      ...(body && { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }),
    };

    return new Promise((resolve, reject) => {
      let request: http.ClientRequest | undefined;
      let settled = false;
      const settle = () => {
        settled = true;
        clearTimeout(timer);
        signal?.removeEventListener('abort', cancel);
      };
      const fail = (error: unknown) => {
        if (settled) return;
        settle();
        request?.destroy();
        reject(error);
      };
      const lost = (error: Error) => fail(new ApiError(0, `${label}: ${describe(error)} (API server ${this.server})`));
      const cancel = () => fail(new ApiError(0, `${label}: cancelled`));
      const timer = setTimeout(() => {
        // Whatever swallowed this connection has probably swallowed the idle ones.
        for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
        fail(new DeadlineError(label, timeoutMs));
      }, timeoutMs);
      signal?.addEventListener('abort', cancel);

      const receive = (response: http.IncomingMessage, retry: (() => void) | undefined) => {
        const status = response.statusCode ?? 0;
        const succeeded = status >= 200 && status < 300;
        let refusal = '';
        response.setEncoding('utf8').on('error', lost);
        response.on('data', (chunk: string) => {
          try {
            if (!succeeded) refusal += chunk;
            else if (!settled) onChunk(chunk);
          } catch (error) {
            fail(error);
          }
        });
        response.on('end', () => {
          if (succeeded) {
            settle();
            resolve(response.headers['content-type'] ?? '');
          } else if (status === 401 && retry) {
            this.#loaded = undefined;
            retry();
          } else {
            request = undefined;
            fail(refusalError(label, response, refusal));
          }
        });
      };

      const send = async (retry?: () => void) => {
        const access = await this.#access();
        if (settled) return;
        if (this.#closed || signal?.aborted) return cancel();
        const target = { agent: this.#agent, ...access, method, headers: { ...headers, ...access.headers } };
        let answered = false;
        const attempt = this.#transport.request(this.server + path, target, (response) => {
          answered = true;
          receive(response, retry);
        });
        // The server may close an idle connection just as it is taken from the pool.
        attempt.on('error', (error) => (retry && attempt.reusedSocket && !answered ? retry() : lost(error)));
        attempt.end(body);
        request = attempt;
      };
      send(() => send().catch(lost)).catch(lost);
    });
  }
}

export function collectionPath(
  resource: Resource,
  { namespace, labelSelector, fieldSelector }: Selection,
  parameters: Record<string, string | undefined>,
): string {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries({ labelSelector, fieldSelector, ...parameters })) {
    if (value) query.set(key, value);
  }
  return `${pathOf(resource, { namespace })}?${query}`;
}

/** `undefined` for anything else: the parser's own error quotes its input, which may be a Secret. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function malformed(method: string, path: string): never {
  throw new ApiError(0, `${method} ${path}: the answer is not valid JSON`);
}

function refusalError(label: string, response: http.IncomingMessage, body: string): ApiError {
  const status = response.statusCode ?? 0;
  const reason = failureSchema.safeParse(parseJson(body)).data?.message ?? body.trim().slice(0, 200);
  const seconds = Number(response.headers['retry-after']);
  const message = `${label}: ${status} ${reason || response.statusMessage}`;
  return new ApiError(status, message, seconds >= 0 ? seconds * 1000 : undefined);
}

/** A host with several addresses fails with an AggregateError, whose own message is empty. */
function describe(error: Error): string {
  return error instanceof AggregateError ? error.errors.map(describe).join(', ') : error.message;
}
