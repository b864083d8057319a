import http from 'node:http';
import https from 'node:https';
import { z } from 'zod';
import { parseJson } from '../api/manifest.ts';
import type { Credentials } from './credentials.ts';

const REQUEST_TIMEOUT_MS = 15_000;
const CREDENTIALS_LIFETIME_MS = 10_000;
/** Node would hand over megabytes of a busy watch at once, and reading them would delay the Lease's renewal by seconds. */
const CHARACTERS_PER_TURN = 128 * 1024;

export interface Deadline {
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface RequestOptions extends Deadline {
  /** The body is sent as JSON. */
  readonly body?: unknown;
  readonly contentType?: string | undefined;
}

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

  /** Resolves to the answer's content type, once all of its body has gone to `onChunk`. */
  exchange(method: string, path: string, options: RequestOptions, onChunk: (chunk: string) => void): Promise<string> {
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
      const lost = (error: Error) => fail(new ApiError(0, `${label}: ${describe(error)} (API server ${this.#server})`));
      const cancel = () => fail(new ApiError(0, `${label}: cancelled`));
      const timer = setTimeout(() => {
        // The fault that silenced this connection has probably broken the idle ones too, so they are not reused.
        for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
        fail(new DeadlineError(label, timeoutMs));
      }, timeoutMs);
      signal?.addEventListener('abort', cancel);

      const receive = (response: http.IncomingMessage, retry: (() => void) | undefined) => {
        const status = response.statusCode ?? 0;
        const succeeded = status >= 200 && status < 300;
        let refusal = '';
        response.setEncoding('utf8').on('error', lost);
        takeTurns(response);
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
            fail(refusalError(response, refusal, `${label}: `));
          }
        });
      };

      const send = async (retry?: () => void) => {
        const access = await this.#access();
        if (settled) return;
        if (this.#closed || signal?.aborted) return cancel();
        const target = { agent: this.#agent, ...access, method, headers: { ...headers, ...access.headers } };
        let answered = false;
        const attempt = this.#protocol.request(this.#server + path, target, (response) => {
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

function takeTurns(response: http.IncomingMessage): void {
  let taken = 0;
  response.on('data', (chunk: string) => {
    taken += chunk.length;
    if (taken < CHARACTERS_PER_TURN) return;
    taken = 0;
    response.pause();
    setImmediate(() => response.resume());
  });
}

export function refusalError(response: http.IncomingMessage, body: string, prefix = ''): ApiError {
  const status = response.statusCode ?? 0;
  const { message = body.trim().slice(0, 200), details } = statusSchema.safeParse(parseJson(body)).data ?? {};
  const seconds = Number(response.headers['retry-after']);
  const retryAfterMs = seconds >= 0 ? seconds * 1000 : undefined;
  return new ApiError(status, `${prefix}${status} ${message || response.statusMessage}`, details, retryAfterMs);
}

/** A host with several addresses fails with an AggregateError, whose own message is empty. */
function describe(error: Error): string {
  return error instanceof AggregateError ? error.errors.map(describe).join(', ') : error.message;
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
