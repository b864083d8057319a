// Every request of `check` goes through this client, which sends only GET and HEAD, and only to one origin.
import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { request } from 'undici';

/** A Service that wakes from zero may need most of this time for its first answer. */
const CHECK_TIMEOUT_MS = 120_000;
/** A body that is still coming after this time is judged by its beginning. */
const BODY_TIMEOUT_MS = 10_000;
const MAX_BODY_BYTES = 8 * 2 ** 20;
const MAX_TOTAL_BYTES = 32 * 2 ** 20;
const MAX_REDIRECTS = 8;
/** Some servers keep their scripts only in gzip, and fail a client that does not ask for that. */
const LIKE_A_BROWSER = { accept: 'text/html,*/*;q=0.8', 'accept-encoding': 'gzip', 'user-agent': 'net-portico-check' };

export interface Answer {
  readonly url: URL;
  readonly status: number;
  readonly type: string;
  readonly referrerPolicy: string;
  readonly securityPolicy: string;
  /** Where a redirect leads. */
  readonly location: URL | undefined;
  readonly body: string;
}

export function isUnder(prefix: string, path: string): boolean {
  return `${path}/`.startsWith(`${prefix}/`);
}

export class Client {
  readonly #origin: string;
  readonly #server: string;
  readonly #userHeaders: Record<string, string>;
  readonly #cookies = new Map<string, string>();
  readonly #deadline = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  #bytesLeft = MAX_TOTAL_BYTES;
  /** Whether a body was longer or slower than the limits allow. */
  hasCutBody = false;

  /** `origin` is the site's, and `server` is the one that every request is sent to. */
  constructor(origin: string, server: string, userHeaders: Record<string, string>) {
    this.#server = server;
    this.#origin = origin;
    this.#userHeaders = userHeaders;
  }

  /** Asks without the user's headers and cookies, because another team's application may answer. */
  probe(path: string, referer?: URL): Promise<Answer> {
    return this.#send('HEAD', path, referer ? { referer: this.#origin + referer.pathname } : {});
  }

  /** Asks as the user, for a path that lies in the application's mount. */
  get(path: string): Promise<Answer> {
    const cookie = [this.#userHeaders.cookie ?? [], ...this.#cookies.values()].flat().join('; ');
    return this.#send('GET', path, { ...this.#userHeaders, ...(cookie && { cookie }) });
  }

  /**
   * Follows redirects for as long as they stay in the mount. It returns undefined if they never end. With `twice`, each
   * path has the prefix twice. The gateway removes one, so the application sees what it would under `prefix: keep`.
   */
  async open(url: URL, prefix: string, { twice = false } = {}): Promise<Answer | undefined> {
    let next = url;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const answer = await this.get((twice ? prefix : '') + next.pathname + next.search);
      if (answer.location?.origin !== this.#origin || !isUnder(prefix, answer.location.pathname)) return answer;
      next = answer.location;
    }
    return undefined;
  }

  async #send(method: 'GET' | 'HEAD', path: string, own: Record<string, string>): Promise<Answer> {
    // A path that begins with two slashes would name another host if it were resolved against the origin.
    const url = new URL(this.#origin + path);
    const sent = { host: url.host, ...LIKE_A_BROWSER, ...own };
    const options = { method, headers: sent, signal: this.#deadline, reset: true };
    const { statusCode, headers, body } = await request(this.#server + path, options).catch(
      (error: NodeJS.ErrnoException) => {
        throw new Error(`no answer from ${this.#server}: ${error.message || error.code}`);
      },
    );
    const header = (name: string) => [headers[name] ?? []].flat();
    for (const [pair = ''] of header('set-cookie').map((cookie) => cookie.split(';', 1))) {
      if (method === 'GET') this.#cookies.set(pair.split('=', 1).join(), pair);
    }
    const [location] = statusCode >= 300 && statusCode < 400 ? header('location') : [];
    const type = header('content-type').join().toLowerCase();
    const isZipped = method === 'GET' && header('content-encoding').join() === 'gzip';
    return {
      url,
      status: statusCode,
      type,
      referrerPolicy: header('referrer-policy').join(),
      securityPolicy: header('content-security-policy').join(),
      location: (location && URL.parse(location, url.href)) || undefined,
      body: await this.#read(isZipped ? pipeline(body, createGunzip(), () => {}) : body, type),
    };
  }

  async #read(body: Readable, type: string): Promise<string> {
    const chunks: Buffer[] = [];
    const limit = Math.min(MAX_BODY_BYTES, this.#bytesLeft);
    let length = 0;
    const timer = setTimeout(() => body.destroy(), BODY_TIMEOUT_MS);
    try {
      for await (const chunk of body) {
        chunks.push(chunk);
        length += chunk.length;
        if (length > limit) body.destroy();
        // A stream of events never ends, and only its first event tells a client where to go.
        else if (type.includes('event-stream') && /\n\r?\n$/.test(String(chunk))) break;
      }
    } catch {
      this.hasCutBody = true;
    }
    clearTimeout(timer);
    this.#bytesLeft -= length;
    return Buffer.concat(chunks).toString();
  }
}
