// The authorization code flow. The service remembers nothing of a sign-in that is under way: all of it is sealed in
// the `state`, and a cookie shows that the browser which comes back is the one that left.
import { hash, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { failedPage } from '../pages.ts';
import { CALLBACK_PATH, COOKIE_MARK } from '../protocol.ts';
import type { Answer, Call, Provider } from './call.ts';
import { type Failure, failureOf } from './client.ts';
import { SessionTooLarge } from './cookies.ts';
import { newSession, type Sessions } from './sessions.ts';

const BROWSER_COOKIE = `${COOKIE_MARK}browser`;
/** A user has this long at the provider. A later callback begins again. */
const FLOW_MS = 3_600_000;
/** After this, a callback no longer knows where the user wanted to go. */
const STATE_MS = 7 * 86_400_000;
/** Providers limit the length of an address, and the path travels in the state. */
const MAX_PATH_CHARACTERS = 2000;

const flowSchema = z.object({
  provider: z.string(),
  /** The address to return to. */
  origin: z.string(),
  path: z.string(),
  /** This is `origin`, or that of `sign-in-host`. */
  callbackOrigin: z.string(),
  /** The claims that the session is to keep, besides those of the provider's configuration. */
  claims: z.array(z.string()),
  beganAt: z.number(),
  isRetry: z.boolean(),
  browser: z.string(),
  verifier: z.string(),
  nonce: z.string(),
});

type Flow = z.infer<typeof flowSchema>;

const random = (bytes: number) => randomBytes(bytes).toString('base64url');
const digest = (text: string) => hash('sha256', text, 'base64url').slice(0, 22);

/**
 * A stranger can begin a sign-in with any scheme, any port, and under a rule without hosts any host. None is handed on to
 * such an address, as its code would let that stranger in as whoever finishes it at the provider.
 */
export function beginSignIn(call: Call, provider: Provider, claims: string[]) {
  const { origin, isOnAnyHost, signInOrigin } = call;
  const path = [call.path, call.path.replace(/\?.*/s, '')].find((each) => each.length <= MAX_PATH_CHARACTERS) ?? '/';
  const [own, common] = [new URL(origin), new URL(signInOrigin ?? origin)];
  const mayHandOn = !isOnAnyHost && own.protocol === common.protocol && own.port === common.port;
  const callbackOrigin = (mayHandOn && signInOrigin) || origin;
  return sendToProvider(call, provider, { origin, path, callbackOrigin, claims, isRetry: false });
}

async function sendToProvider(
  { cookies, keys, now }: Call,
  provider: Provider,
  wish: Pick<Flow, 'origin' | 'path' | 'callbackOrigin' | 'claims' | 'isRetry'>,
): Promise<Answer> {
  // Several tabs may be signing in at once, so they share the cookie.
  const browser = cookies.get(BROWSER_COOKIE)?.slice(0, 22) || random(16);
  cookies.set(BROWSER_COOKIE, browser, now + FLOW_MS);
  const secrets = { browser: digest(browser), verifier: random(32), nonce: random(16) };
  const flow: Flow = { ...wish, ...secrets, provider: provider.sessionIssuer, beganAt: now };
  const parameters = {
    ...provider.authorizationParameters,
    redirect_uri: flow.callbackOrigin + CALLBACK_PATH,
    scope: provider.scopes.join(' '),
    nonce: flow.nonce,
    state: await keys.seal('state', flow, now + STATE_MS),
  };
  provider.report('begin');
  const location = await provider.client.authorizationUrl(parameters, flow.verifier);
  return { status: 302, refusal: 'no_credentials', location };
}

export async function finishSignIn(call: Call, sessions: Sessions): Promise<Answer> {
  const { search, searchParams, hostname } = new URL(call.origin + call.path);
  const state = searchParams.get('state') ?? '';
  const flow = await call.keys.open('state', state, flowSchema);
  const provider = call.providers.find(({ sessionIssuer }) => sessionIssuer === flow?.provider);
  const isAt = (origin: string) => new URL(origin).hostname === hostname;
  if (!flow || !provider || !(isAt(flow.origin) || isAt(flow.callbackOrigin))) {
    return failed('This address does not belong to a sign-in of this site, or to one that began long ago.', '/');
  }
  // This is sign-in-host. The code is of no use without the cookie, which the browser has on the host where it began.
  if (!isAt(flow.origin)) return { status: 302, location: flow.origin + CALLBACK_PATH + search };

  const back: Answer = { status: 302, location: flow.origin + flow.path };
  // Another tab was quicker, or the user has gone back. A provider may end a session whose code is used twice.
  const present = await call.cookies.session(provider);
  if (present && present.beganAt >= flow.beganAt && !sessions.hasEnded(present, provider)) return back;

  const failure = await redeem(call, provider, flow, state, search);
  provider.report('callback', failure);
  if (!failure) return back;
  // A user who has said no is not asked again.
  if (!flow.isRetry && searchParams.get('error') !== 'access_denied') {
    return sendToProvider(call, provider, { ...flow, isRetry: true });
  }
  return failed(CAUSES[failure.of](failure.message), flow.origin + flow.path);
}

const CAUSES: Record<Failure['of'], (message: string) => string> = {
  grant: (message) => `The sign-in was not accepted, as ${message}.`,
  client: (message) => `This site is not set up right, as ${message}. Please tell its operator.`,
  // The message may name addresses inside the cluster, so it goes only to the log.
  provider: () => 'Your identity provider could not be reached, or its answer was not valid.',
};

function failed(cause: string, href: string): Answer {
  return { status: 401, refusal: 'sign_in_failed', page: failedPage(cause, href) };
}

/** Sets the cookies of a new session, or returns why there is none. */
async function redeem({ cookies, now }: Call, provider: Provider, flow: Flow, state: string, search: string) {
  const refused = (message: string): Failure => ({ of: 'grant', message });
  if (now > flow.beganAt + FLOW_MS) return refused('it took more than an hour');
  if (digest(cookies.get(BROWSER_COOKIE) ?? '') !== flow.browser) {
    return refused('it began in another browser, or this one does not keep cookies');
  }
  try {
    const checks = { expectedState: state, expectedNonce: flow.nonce, pkceCodeVerifier: flow.verifier };
    const tokens = await provider.client.redeem(new URL(flow.callbackOrigin + CALLBACK_PATH + search), checks);
    await cookies.begin(provider, await newSession(provider, tokens, flow.claims, now));
    return undefined;
  } catch (error) {
    if (error instanceof SessionTooLarge) return refused('your account has more groups than a session can hold');
    return failureOf(error);
  }
}
