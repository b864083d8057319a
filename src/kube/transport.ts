import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { addAbortSignal } from 'node:stream';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { parseJson } from '../api/manifest.ts';
import type { Credentials } from './credentials.ts';

const REQUEST_TIMEOUT_MS = 15_000;
const CREDENTIALS_LIFETIME_MS = 10_000;

export interface Deadline {
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface RequestOptions extends Deadline {
  /** The body is sent as JSON. */
  readonly body?: unknown;
  readonly contentType?: string | undefined;
}

/** Reads the body of an answer that succeeded. If it stops early, the connection is closed. */
type Reader<T> = (chunks: AsyncIterable<string>, contentType: string) => Promise<T>;

/** The Status object with which the API server refuses a request, or ends a watch. */
export const statusSchema = z.object({
  code: z.number().catch(500),
  message: z.string().optional(),
  details: z.object({ causes: z.array(z.object({ reason: z.string().optional() })).nullish() }).nullish(),
});

/** Sends authenticated requests with a deadline, over one pool of connections that are kept open. */
export class Transport {
  readonly #credentials: Credentials;
  readonly #server: string;
  readonly #protocol: typeof http | typeof https;
  readonly #agent: http.Agent;
  #loaded: { options: Promise<https.RequestOptions>; at: number } | undefined;
  #closed = false;

  constructor(credentials: Credentials) {
    this.#credentials = credentials;
    this.#server = credentials.server.replace(/\/+$/, '');
    this.#protocol = credentials.server.startsWith('http:') ? http : https;
    this.#agent = new this.#protocol.Agent({ keepAlive: true, maxFreeSockets: 32 });
  }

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

  /** Resolves to what `read` makes of the answer, and fails only with an `ApiError`. The deadline covers the reading too. */
  async exchange<T>(method: string, path: string, options: RequestOptions, read: Reader<T>): Promise<T> {
    const { signal, timeoutMs = REQUEST_TIMEOUT_MS } = options;
    const label = `${method} ${path.split('?', 1)[0]}`;
    const ending = new AbortController();
    const cancel = () => ending.abort(new ApiError(0, `${label}: cancelled`));
    const timer = setTimeout(() => {
      // The fault that silenced this connection has probably broken the idle ones too, so they are not reused.
      for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
      ending.abort(new DeadlineError(label, timeoutMs));
    }, timeoutMs);
    signal?.addEventListener('abort', cancel);
    // A credential plugin takes no signal, and neither does a proxy that has yet to connect.
    const aborted = once(ending.signal, 'abort').then(() => Promise.reject(ending.signal.reason));

    const send = async (mayRetry: boolean): Promise<http.IncomingMessage> => {
      const access = await Promise.race([this.#access(), aborted]);
      if (this.#closed || signal?.aborted) cancel();
      ending.signal.throwIfAborted();
      const request = this.#request(method, path, options, { ...access, signal: ending.signal });
      const response = await Promise.race([responseTo(request), aborted]).catch((error) => {
        // The server may close an idle connection just as it is taken from the pool.
        if (!mayRetry || !request.reusedSocket) throw error;
      });
      if (!response) return send(false);
      if (response.statusCode !== 401 || !mayRetry) return response;
      await text(response);
      this.#loaded = undefined;
      return send(false);
    };

    try {
      const response = addAbortSignal(ending.signal, await send(true)).setEncoding('utf8');
      const status = response.statusCode ?? 0;
      if (status < 200 || status >= 300) throw refusalError(response, await text(response), `${label}: `);
      return await read(response, response.headers['content-type'] ?? '');
    } catch (error) {
      ending.signal.throwIfAborted();
      if (error instanceof ApiError) throw error;
      throw new ApiError(0, `${label}: ${describe(error)} (API server ${this.#server})`);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', cancel);
    }
  }

  #request(method: string, path: string, options: RequestOptions, access: https.RequestOptions): http.ClientRequest {
    const { contentType = 'application/json' } = options;
    const body = options.body === undefined ? undefined : JSON.stringify(options.body);
    const headers = {
      accept: 'application/json, */*',
      'user-agent': 'net-portico',
      ...(body && { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }),
      ...access.headers,
    };
    return this.#protocol.request(this.#server + path, { agent: this.#agent, ...access, method, headers }).end(body);
  }
}

/** The listener for errors stays, because a request also reports those that come after its response. */
function responseTo(request: http.ClientRequest): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => request.on('response', resolve).on('error', reject));
}

export function refusalError(response: http.IncomingMessage, body: string, prefix = ''): ApiError {
  const status = response.statusCode ?? 0;
  const { message = body.trim().slice(0, 200), details } = statusSchema.safeParse(parseJson(body)).data ?? {};
  const seconds = Number(response.headers['retry-after']);
  const retryAfterMs = seconds >= 0 ? seconds * 1000 : undefined;
  return new ApiError(status, `${prefix}${status} ${message || response.statusMessage}`, details, retryAfterMs);
}

/** A host with several addresses fails with an AggregateError, whose own message is empty. */
function describe(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(describe).join(', ');
  return error instanceof Error ? error.message : String(error);
}

/** A request that failed. `status` is the HTTP status, or 0 when no complete answer came. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly status: number;
  /** The machine-readable causes that the API server gave, such as `ResourceVersionTooLarge`. */
  readonly causes: readonly string[];
  readonly retryAfterMs: number | undefined;

  constructor(
    status: number,
    message: string,
    details?: z.infer<typeof statusSchema>['details'],
    retryAfterMs?: number,
  ) {
    super(message);
    this.status = status;
    this.causes = details?.causes?.flatMap(({ reason }) => reason ?? []) ?? [];
    this.retryAfterMs = retryAfterMs;
  }
}

export class DeadlineError extends ApiError {
  constructor(request: string, timeoutMs: number) {
    super(0, `${request}: the API server did not finish answering within ${timeoutMs / 1000} s`);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}
