// The sign-in service: the OpenID client that gives browsers their sessions. Gateways call it only for the
// callback, for signing out, and for a session that is missing or due. protocol.ts describes those calls.
import { hash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { Counter, Registry } from 'prom-client';
import { type Manifest, parseJson, secretData } from '../../../../api/manifest.ts';
import { CONFIG_KEY, configSchema, type ProviderConfig } from '../config.ts';
import { PAGE_HEADERS, signedOutPage } from '../pages.ts';
import * as protocol from '../protocol.ts';
import { ACTIONS, type Answer, type Call, type Configured, type Provider, UNAVAILABLE } from './call.ts';
import { ProviderClient } from './client.ts';
import { Cookies, loadKeys, SessionTooLarge } from './cookies.ts';
import { EndedSessions } from './ended-sessions.ts';
import { beginSignIn, finishSignIn } from './flow.ts';
import { Peers } from './peers.ts';
import { Renewals } from './renewals.ts';
import { needingSignIn, omittedFrom, Sessions } from './sessions.ts';

/** This is more than a gateway lets a browser send by default. */
const MAX_HEADER_BYTES = 256 * 1024;
/** A user who signs out waits this long for the record to be saved, and for the provider to revoke a token. */
const SIGN_OUT_WAIT_MS = 3000;
const OUTCOMES = { grant: 'refused', client: 'failed', provider: 'failed' };
/** Envoy routes by what precedes a host's last colon, and a URL's parser might find another host in the rest. */
const PLAIN_URL = /^(https?:\/\/([\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?)(\/.*)$/is;

interface ServiceOptions {
  readonly log: Logger;
  /** Replaces the version of the record of ended sessions that it names, and throws on a conflict. */
  save(configMap: Manifest): Promise<unknown>;
  readonly now?: () => number;
}

export class SignInService {
  readonly server: Server;
  readonly registry = new Registry();
  readonly ended: EndedSessions;
  readonly peers: Peers;
  readonly #log: Logger;
  readonly #now: () => number;
  readonly #renewals: Renewals;
  readonly #sessions: Sessions;
  readonly #requests = new Counter({
    name: 'portico_sign_in_requests_total',
    help: 'Sign-ins that began, callbacks, renewals at the provider and sign-outs, by their outcome.',
    labelNames: ['provider', 'action', 'outcome'],
    registers: [this.registry],
  });
  readonly #calls = new Set<Promise<void>>();
  #configured: Configured | undefined;

  constructor({ log, save, now = Date.now }: ServiceOptions) {
    this.#log = log;
    this.#now = now;
    this.ended = new EndedSessions(save, now, log);
    this.#renewals = new Renewals(now);
    this.peers = new Peers(this.#renewals, () => this.#configured?.keys, log);
    this.#sessions = new Sessions(this.ended, this.#renewals, now);
    // The gateways close their idle connections themselves, so none is closed under a call.
    this.server = createServer({ maxHeaderSize: MAX_HEADER_BYTES, keepAliveTimeout: 0 }, async (request, response) => {
      if (request.url === protocol.RENEWALS_CALL && this.#hasPassword(request)) return this.peers.tell(response);
      const call = this.#respond(request, response);
      this.#calls.add(call);
      await call;
      this.#calls.delete(call);
    });
  }

  /** Takes no more calls, and resolves when those under way are answered. Until then, it hears and tells its peers. */
  async stop(): Promise<void> {
    const closed = once(this.server.close(), 'close');
    for (const call of this.#calls) await call;
    this.#renewals.close();
    this.peers.stop();
    await closed;
    this.ended.stop();
  }

  get whyNotReady(): string | undefined {
    return this.#configured && this.ended.isKnown ? undefined : 'waiting for the controller to configure sign-in';
  }

  /** Takes in the service's Secret. One that cannot be read changes nothing. */
  configure(secret: Manifest): void {
    const config = configSchema.safeParse(parseJson(secretData(secret)[CONFIG_KEY] ?? '')).data;
    if (!config) {
      this.#log.warn(`${CONFIG_KEY} cannot be read, so the configuration stays as it is`);
      return;
    }
    const providers = config.providers.map((each) => this.#providerOf(each));
    this.#configured = { keys: loadKeys(config.sessionKey, this.#now), signInOrigin: config.signInOrigin, providers };
    this.peers.followAll();
    this.#log.info({ providers: providers.map(({ name }) => name) }, 'configured');
  }

  #providerOf(config: ProviderConfig): Provider {
    const provider = config.name;
    // A series that is born with its first failure would not show as an increase.
    for (const action of ACTIONS) {
      for (const outcome of ['ok', 'refused', 'failed']) this.#requests.inc({ provider, action, outcome }, 0);
    }
    const report: Provider['report'] = (action, failure) => {
      this.#requests.inc({ provider, action, outcome: failure ? OUTCOMES[failure.of] : 'ok' });
      if (failure) this.#log[failure.of === 'grant' ? 'info' : 'warn']({ provider, action }, failure.message);
    };
    return { ...config, client: new ProviderClient(config), report };
  }

  #hasPassword({ headers }: IncomingMessage): boolean {
    const password = this.#configured?.keys.gatewayPassword;
    const digest = (value = '') => hash('sha256', value, 'buffer');
    return password !== undefined && timingSafeEqual(digest(headers.authorization), digest(password));
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const answer = await this.#serve(request).catch((error: Error) => {
      this.#log.error({ error: error.name }, 'a call failed');
      return UNAVAILABLE;
    });
    response.writeHead(answer.status, {
      'set-cookie': answer.cookies ?? [],
      ...(answer.refusal && { [protocol.REFUSAL_HEADER]: answer.refusal }),
      ...(answer.location && { location: answer.location }),
      ...(answer.page && PAGE_HEADERS),
      // A server that closes leaves a busy connection open, and would go on taking calls on it.
      ...(!this.server.listening && { connection: 'close' }),
    });
    response.end(answer.page ?? answer.text);
  }

  async #serve(request: IncomingMessage): Promise<Answer> {
    const header = (name: string) => request.headers[name]?.toString();
    const configured = this.#configured;
    if (!configured || !this.ended.isKnown) return UNAVAILABLE;
    if (!this.#hasPassword(request)) return { status: 403, text: 'only gateways may call this service\n' };
    const [, origin = '', host = '', path = ''] = PLAIN_URL.exec(header(protocol.URL_HEADER) ?? '') ?? [];
    if (!URL.canParse(origin)) return { status: 401, refusal: 'no_credentials' };

    const now = this.#now();
    const call: Call = {
      ...configured,
      origin: origin.toLowerCase(),
      path,
      isNavigation: header(protocol.NAVIGATION_HEADER) !== undefined,
      isOnAnyHost: header(protocol.ANY_HOST_HEADER) !== undefined,
      referer: header('referer'),
      cookies: new Cookies(header('cookie') ?? '', host.toLowerCase(), configured.keys, now),
      now,
    };
    const provider = call.providers.find(({ name }) => name === header(protocol.PROVIDER_HEADER));
    let answer = UNAVAILABLE;
    if (request.url === protocol.CALLBACK_CALL) answer = await finishSignIn(call, this.#sessions);
    if (request.url === protocol.SIGN_OUT_CALL) answer = await this.#signOut(call);
    if (request.url === protocol.SESSION_CALL && provider) {
      answer = await this.#findSession(call, provider, (await text(request)).split('\n').filter(Boolean));
    }
    return { ...answer, cookies: call.cookies.lines };
  }

  /** `names` are the claims that the route reads. */
  async #findSession(call: Call, provider: Provider, names: string[]): Promise<Answer> {
    const { cookies, isNavigation } = call;
    const sent = await cookies.session(provider);
    const signInAgain = (claims: string[]) => {
      if (sent) cookies.deleteOthers(`${protocol.COOKIE_MARK}${provider.name}.`);
      if (isNavigation) return beginSignIn(call, provider, claims);
      return { status: 401, refusal: sent ? 'stale_session' : 'no_credentials' };
    };
    const session = sent && (await this.#sessions.current(sent, provider, names));
    if (!session) return signInAgain([]);
    try {
      await cookies.renew(provider, session, { withTokens: session !== sent });
    } catch (error) {
      if (!(error instanceof SessionTooLarge)) throw error;
      // A sign-in without the claims that did not fit would succeed, and lead here again.
      return signInAgain(omittedFrom(sent, names));
    }
    const lacking = needingSignIn(session, names);
    if (lacking.length > 0 && isNavigation) {
      return beginSignIn(call, provider, [...Object.keys(session.claims), ...lacking]);
    }
    return call.now < session.tokenExpiresAt ? { status: 200, text: claimLines(session.claims, []) } : UNAVAILABLE;
  }

  /** Ends each session that the browser has on the host. */
  async #signOut({ cookies, origin, referer, isNavigation, providers }: Call): Promise<Answer> {
    const logoutPages: string[] = [];
    const endings: Promise<void>[] = [];
    for (const provider of providers) {
      const [session, idToken] = [await cookies.session(provider), await cookies.takeIdToken(provider)];
      if (session) endings.push(this.#sessions.end(session, provider));
      const page = (session || idToken) && (provider.logoutUrl ?? provider.client.logoutUrl(idToken));
      if (page) logoutPages.push(page);
    }
    cookies.deleteOthers(protocol.COOKIE_MARK);
    await Promise.race([Promise.all(endings), sleep(SIGN_OUT_WAIT_MS, undefined, { ref: false })]);
    // The address of a logout page holds the ID token, and a script could read where its request led.
    if (!isNavigation) return { status: 200, text: 'You are signed out.\n' };
    const [location] = logoutPages;
    if (location) return { status: 302, location };
    const isWayBack = referer?.startsWith(`${origin}/`) && !referer.startsWith(`${origin}/.portico/`);
    return { status: 200, page: signedOutPage(isWayBack && referer ? referer : '/') };
  }
}

/**
 * Envoy's Lua cannot read JSON. So each plain value has a line, with the keys that lead to it and then the value, all
 * percent-encoded and separated by spaces. The key of a list's item is `#` and its number.
 */
function claimLines(value: unknown, keys: readonly string[]): string {
  const encoded = (plain: unknown) => encodeURIComponent(Buffer.from(String(plain)).toString());
  if (value === null || value === undefined) return '';
  if (typeof value !== 'object') return `${[...keys, encoded(value)].join(' ')}\n`;
  const keyOf = (key: string) => (Array.isArray(value) ? `#${Number(key) + 1}` : encoded(key));
  return Object.entries(value)
    .map(([key, each]) => claimLines(each, [...keys, keyOf(key)]))
    .join('');
}
