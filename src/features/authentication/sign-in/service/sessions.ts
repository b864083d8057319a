// The life of a session: what it keeps of a provider's claims, how it is renewed, and how it ends.
import { randomBytes } from 'node:crypto';
import type { Provider } from './call.ts';
import { type Claims, failureOf, type Tokens } from './client.ts';
import type { Session } from './cookies.ts';
import type { EndedSessions } from './ended-sessions.ts';
import type { Outcome, Renewal, Renewals } from './renewals.ts';

/** The identity headers are made of these, and a refusal names the account by them. */
const ALWAYS_KEPT = ['sub', 'email', 'email_verified', 'groups', 'preferred_username'];
/** One tenant's policy must not swell every session, so a larger claim is fetched only for a route that reads it. */
const SMALL_CLAIM_CHARACTERS = 1000;
/** A provider's clock may be behind ours, and a session that is due at once would never settle. */
const MIN_LIFETIME_MS = 2000;

const randomId = () => randomBytes(16).toString('base64url');

/** A dot in what a policy names may lead into an object, which is then kept whole. */
function isNamed(claim: string, names: readonly string[]): boolean {
  return names.some((name) => name === claim || name.startsWith(`${claim}.`));
}

/** The claims among `names` that the provider has, and the session does not. */
export function omittedFrom({ omitted }: Session, names: readonly string[]): string[] {
  return omitted.split('\n').filter((claim) => isNamed(claim, names));
}

/** The claims among `names` that the session lacks, and that no renewal brings. */
export function needingSignIn(session: Session, names: readonly string[]): string[] {
  if (!session.refresh) return omittedFrom(session, names);
  return (session.lost ?? '').split('\n').filter((claim) => claim && isNamed(claim, names));
}

/** The names of the claims that the provider had for `earlier`, and that are neither kept nor omitted `now`. */
function lostSince(earlier: Session, now: Pick<Session, 'claims' | 'omitted'>): string {
  const present = new Set(['', ...Object.keys(now.claims), ...now.omitted.split('\n')]);
  const lacking = `${earlier.omitted}\n${earlier.lost ?? ''}`.split('\n');
  return lacking.filter((claim) => !present.has(claim)).join('\n');
}

/** The claims in `names` are kept whatever their size. */
async function identityIn(provider: Provider, tokens: Tokens, names: readonly string[], now: number, earlier?: Claims) {
  const { claims, added, lifetimeMs } = await provider.client.identify(tokens, earlier);
  const isKept = (claim: string) =>
    isNamed(claim, [...ALWAYS_KEPT, ...names]) ||
    (isNamed(claim, provider.claims) && JSON.stringify(claims[claim]).length <= SMALL_CLAIM_CHARACTERS);
  return {
    claims: Object.fromEntries(Object.entries(claims).filter(([claim]) => isKept(claim))),
    omitted: Object.keys(claims)
      .filter((claim) => !isKept(claim))
      .join('\n'),
    added: added.filter(isKept).join('\n'),
    tokenExpiresAt: now + Math.round(Math.max(lifetimeMs, MIN_LIFETIME_MS)),
    idToken: tokens.id_token,
  };
}

export async function newSession(provider: Provider, tokens: Tokens, names: string[], now: number): Promise<Session> {
  const id = randomId();
  return {
    id,
    issuer: provider.sessionIssuer,
    beganAt: now,
    endsAt: now + provider.maxSessionAgeMs,
    refresh: tokens.refresh_token ? { id, generation: randomId(), token: tokens.refresh_token } : undefined,
    ...(await identityIn(provider, tokens, names, now)),
  };
}

type Refresh = NonNullable<Session['refresh']>;

export class Sessions {
  readonly #ended: EndedSessions;
  readonly #now: () => number;
  readonly #renewals: Renewals;

  constructor(ended: EndedSessions, renewals: Renewals, now: () => number) {
    this.#renewals = renewals;
    this.#ended = ended;
    this.#now = now;
  }

  /** A `max-session-age` that has been lowered holds for the sessions from before too. */
  hasEnded(session: Session, { maxSessionAgeMs }: Provider): boolean {
    return this.#now() >= Math.min(session.endsAt, session.beganAt + maxSessionAgeMs) || this.#ended.has(session);
  }

  /**
   * Returns the session as it is now, or undefined if it has ended. The provider is asked if its token has expired, or
   * if the session lacks one of the claims in `names`. While the provider fails, the token stays expired.
   */
  async current(sent: Session, provider: Provider, names: readonly string[]): Promise<Session | undefined> {
    if (this.hasEnded(sent, provider)) return undefined;
    const isDue = (session: Session) => this.#now() >= session.tokenExpiresAt || omittedFrom(session, names).length > 0;
    const session = await this.#newest(sent, (each, refresh) => {
      if (!isDue(each)) return undefined;
      return this.#renewals.begin(refresh.generation, () => this.#askProvider(each, refresh, provider, names));
    });
    // The user may have signed out meanwhile.
    if (!session || this.hasEnded(session, provider)) return undefined;
    return session.refresh || this.#now() < session.tokenExpiresAt ? session : undefined;
  }

  /** The session ends at once. This resolves when the end is saved, and the newest refresh token is revoked. */
  async end(sent: Session, provider: Provider): Promise<void> {
    if (this.hasEnded(sent, provider)) return;
    const saved = this.#ended.add(sent);
    try {
      const token = (await this.#newest(sent, () => undefined))?.refresh?.token;
      if (token) await provider.client.revoke(token);
      provider.report('sign_out');
    } catch (error) {
      provider.report('sign_out', failureOf(error));
    }
    await saved;
  }

  /** Follows the renewals that a session has had since its cookies were set, and then any that `renew` begins. */
  async #newest(sent: Session, renew: (session: Session, refresh: Refresh) => Renewal | undefined) {
    let session = sent;
    while (session.refresh) {
      const renewal = this.#renewals.find(session.refresh.generation) ?? renew(session, session.refresh);
      if (!renewal) break;
      const outcome = await this.#renewals.outcomeOf(renewal);
      if (outcome === 'refused') return undefined;
      if (outcome !== 'unanswered') session = outcome;
      // A result that has only just come is as new as the provider can make it.
      if (!renewal.outcome) break;
    }
    return session;
  }

  async #askProvider(
    session: Session,
    refresh: Refresh,
    provider: Provider,
    names: readonly string[],
  ): Promise<Outcome> {
    let renewed: Session | undefined;
    try {
      const tokens = await provider.client.refresh(refresh.token);
      // The old token may be spent now, so the new one is kept even if what follows fails.
      renewed = {
        ...session,
        refresh: { ...refresh, generation: randomId(), token: tokens.refresh_token ?? refresh.token },
      };
      const kept = [...Object.keys(session.claims), ...names];
      const ofIdToken = Object.entries(session.claims).filter(([claim]) => !session.added.split('\n').includes(claim));
      const identity = await identityIn(provider, tokens, kept, this.#now(), Object.fromEntries(ofIdToken));
      const isSameUser = identity.claims.sub === session.claims.sub;
      provider.report('renew', isSameUser ? undefined : { of: 'grant', message: 'the provider named another user' });
      const lost = tokens.id_token ? undefined : lostSince(session, identity);
      return isSameUser ? { ...renewed, ...identity, lost } : 'refused';
    } catch (error) {
      const failure = failureOf(error);
      provider.report('renew', failure);
      return failure.of === 'grant' ? 'refused' : (renewed ?? 'unanswered');
    }
  }
}
