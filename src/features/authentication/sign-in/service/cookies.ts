// A session is kept in the browser alone. This file turns it into cookies and back, and seals what else the browser
// carries for us. Each value names its host, so that none is of use on another.
import { createPublicKey } from 'node:crypto';
import { compactVerify, EncryptJWT, type JWTPayload, jwtDecrypt, SignJWT } from 'jose';
import { z } from 'zod';
import { parseJson } from '../../../../api/manifest.ts';
import type { ProviderConfig } from '../config.ts';
import { deriveKeys, SIGNATURE_ALGORITHM } from '../keys.ts';
import { CLAIMS_COOKIE, COOKIE_MARK, ID_COOKIE, LOGOUT_PATH, PART, REFRESH_COOKIE } from '../protocol.ts';

/** The gateway takes a session for this long at most, and then has the service look at it again. */
const CHECK_INTERVAL_MS = 5 * 60_000;
/** Browsers keep 4,096 bytes of a cookie's name and value. */
const PART_CHARACTERS = 3900;
/** Proxies in front of the gateway limit a request's headers too. */
const MAX_SESSION_CHARACTERS = 36_000;
/** A longer ID token would make an address of the logout page that common servers refuse. */
const MAX_HINT_PARTS = 2;
/** A client can send any number of cookies under our names. */
const MAX_DELETIONS = 32;

/** What the gateway reads of a session, besides `exp`. */
const payloadSchema = z.object({
  iss: z.string(),
  aud: z.string(),
  id: z.string(),
  claims: z.record(z.string(), z.unknown()),
});
/**
 * What only the service reads. It is signed in the JWT's header, because Envoy copies the payload for every request.
 * The times are those of `Date.now()`.
 */
const notesSchema = z.object({
  beganAt: z.number(),
  endsAt: z.number(),
  /** When the provider has to be asked again. */
  tokenExpiresAt: z.number(),
  /** The names of the provider's other claims, on a line each. No policy read them when the session got its claims. */
  omitted: z.string(),
  /** The names of the claims that only UserInfo had, likewise. */
  added: z.string(),
  /** The names that were omitted until a renewal brought no ID token, likewise. Only a sign-in brings those claims. */
  lost: z.string().optional(),
});
/** Each renewal gives another `generation`, whether or not the provider replaces the token. */
const refreshSchema = z.object({ id: z.string(), generation: z.string(), token: z.string() });

export const sessionSchema = notesSchema.extend({
  id: z.string(),
  claims: z.record(z.string(), z.unknown()),
  issuer: z.string(),
  refresh: refreshSchema.optional(),
  /** A session has its ID token only when it comes from the provider. */
  idToken: z.string().optional(),
});

export type Session = z.infer<typeof sessionSchema>;

export class SessionTooLarge extends Error {}

export function loadKeys(sessionKey: string, now: () => number) {
  const { encryption, ...keys } = deriveKeys(sessionKey);
  return {
    ...keys,
    verifying: createPublicKey(keys.signing),

    /** Encrypts a value that can be opened only for the same purpose, and only until `expiresAt`. */
    seal(purpose: string, value: JWTPayload, expiresAt: number): Promise<string> {
      const jwt = new EncryptJWT(value).setProtectedHeader({ alg: 'dir', enc: 'A256GCM' });
      return jwt.setAudience(purpose).setExpirationTime(new Date(expiresAt)).encrypt(encryption);
    },

    async open<T>(purpose: string, sealed: string | undefined, schema: z.ZodType<T>): Promise<T | undefined> {
      const options = { audience: purpose, currentDate: new Date(now()), keyManagementAlgorithms: ['dir'] };
      const opened = await jwtDecrypt(sealed ?? '', encryption, options).catch(() => undefined);
      return schema.safeParse(opened?.payload).data;
    },
  };
}

export type Keys = ReturnType<typeof loadKeys>;

/** The cookies of one request to `host`, and the `lines` of Set-Cookie for its answer. */
export class Cookies {
  readonly lines: string[] = [];
  readonly #received: ReadonlyMap<string, string>;
  readonly #host: string;
  readonly #keys: Keys;
  readonly #now: number;

  constructor(header: string, host: string, keys: Keys, now: number) {
    const pairs = header.split(';').map((pair) => /^\s*([\w.-]+)=([\w.-]*)\s*$/.exec(pair));
    this.#received = new Map(pairs.flatMap((pair) => (pair ? [[pair[1] ?? '', pair[2] ?? '']] : [])));
    this.#host = host;
    this.#keys = keys;
    this.#now = now;
  }

  get(name: string): string | undefined {
    const parts: string[] = [];
    for (let number = 1; this.#received.has(name + PART + number); number++) {
      parts.push(this.#received.get(name + PART + number) ?? '');
    }
    return parts.join('') || this.#received.get(name);
  }

  /** The cookie must come along when the provider, which is another site, sends the browser back. So it is Lax. */
  set(name: string, value: string, expiresAt: number, path = '/'): void {
    const seconds = Math.max(0, Math.ceil((expiresAt - this.#now) / 1000));
    this.lines.push(`${name}=${value}; Path=${path}; Max-Age=${seconds}; Secure; HttpOnly; SameSite=Lax`);
  }

  /** Deletes the cookies whose names begin like this, but for those that this answer sets. */
  deleteOthers(prefix: string): void {
    const isSet = (name: string) => this.lines.some((line) => line.startsWith(`${name}=`));
    const names = [...this.#received.keys()].filter((name) => name.startsWith(prefix) && !isSet(name));
    for (const name of names.slice(0, MAX_DELETIONS)) this.set(name, '', 0);
  }

  /** Returns the session that we once signed for this browser, even if it is due or has ended. */
  async session({ name, sessionIssuer: issuer }: ProviderConfig): Promise<Session | undefined> {
    const base = COOKIE_MARK + name;
    const options = { algorithms: [SIGNATURE_ALGORITHM] };
    const jws = await compactVerify(this.get(base + CLAIMS_COOKIE) ?? '', this.#keys.verifying, options).catch(
      () => {},
    );
    const id = this.get(base + ID_COOKIE) ?? '';
    const signed = jws && payloadSchema.safeParse(parseJson(Buffer.from(jws.payload).toString())).data;
    if (signed?.iss !== issuer || signed.aud !== this.#host || signed.id !== id) return undefined;
    const refresh = await this.#keys.open(`refresh ${id}`, this.get(base + REFRESH_COOKIE), refreshSchema);
    const notes = notesSchema.safeParse(jws?.protectedHeader).data;
    return notes && { ...notes, id, claims: signed.claims, issuer, refresh };
  }

  /** Sets the cookies of a session that has just begun, and deletes what is left of any earlier one. */
  async begin(provider: ProviderConfig, session: Session): Promise<void> {
    await this.renew(provider, session);
    this.set(COOKIE_MARK + provider.name + ID_COOKIE, session.id, session.endsAt);
    this.deleteOthers(`${COOKIE_MARK}${provider.name}.`);
  }

  /** Sets the claims anew. The tokens are set only if they are news, so that a slow answer cannot bring back old ones. */
  async renew(provider: ProviderConfig, session: Session, { withTokens = true } = {}): Promise<void> {
    const { id, endsAt, tokenExpiresAt, refresh, idToken } = session;
    const claims = await new SignJWT({ id, claims: session.claims })
      .setProtectedHeader({ ...notesSchema.parse(session), alg: SIGNATURE_ALGORITHM })
      .setIssuer(session.issuer)
      .setAudience(this.#host)
      .setExpirationTime(new Date(Math.min(this.#now + CHECK_INTERVAL_MS, tokenExpiresAt, endsAt)))
      .sign(this.#keys.signing);
    const sealed = withTokens && refresh ? await this.#keys.seal(`refresh ${id}`, refresh, endsAt) : '';
    if (claims.length + sealed.length > MAX_SESSION_CHARACTERS) throw new SessionTooLarge();

    this.#setInParts(COOKIE_MARK + provider.name + CLAIMS_COOKIE, claims, endsAt);
    if (sealed) this.#setInParts(COOKIE_MARK + provider.name + REFRESH_COOKIE, sealed, endsAt);
    if (withTokens && idToken) {
      this.#setHint(provider, await this.#keys.seal(this.#hintPurpose(provider), { idToken }, endsAt), endsAt);
    }
  }

  /** Returns the ID token that the provider's logout page wants as a hint, and deletes its cookies. */
  async takeIdToken(provider: ProviderConfig): Promise<string | undefined> {
    const sealed = this.get(hintCookie(provider));
    if (sealed) this.#setHint(provider, '', 0);
    return (await this.#keys.open(this.#hintPurpose(provider), sealed, z.object({ idToken: z.string() })))?.idToken;
  }

  /** Only a sign-out shows which parts the browser has, so each is either set or deleted. */
  #setHint(provider: ProviderConfig, sealed: string, expiresAt: number): void {
    const parts = sealed.length <= MAX_HINT_PARTS * PART_CHARACTERS ? partsOf(sealed) : [];
    for (let number = 1; number <= MAX_HINT_PARTS; number++) {
      const part = parts[number - 1] ?? '';
      this.set(hintCookie(provider) + PART + number, part, part ? expiresAt : 0, LOGOUT_PATH);
    }
  }

  #hintPurpose({ sessionIssuer }: ProviderConfig): string {
    return `hint ${sessionIssuer} ${this.#host}`;
  }

  #setInParts(name: string, value: string, expiresAt: number): void {
    const parts = partsOf(value);
    for (const [index, part] of parts.entries()) {
      this.set(parts.length === 1 ? name : name + PART + (index + 1), part, expiresAt);
    }
    this.deleteOthers(name);
  }
}

function partsOf(value: string): string[] {
  return value.match(new RegExp(`.{1,${PART_CHARACTERS}}`, 'g')) ?? [];
}

/** Only a sign-out needs the ID token, so its cookies have that path. The prefix `__Host-` would not allow one. */
function hintCookie({ name }: ProviderConfig): string {
  return `__Secure-portico.${name}.hint`;
}
