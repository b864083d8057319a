import { createHash } from 'node:crypto';
import { z } from 'zod';
import { parseJson } from '../api/manifest.ts';
import { pathOf, TOKEN_REVIEWS } from '../api/names.ts';
import type { KubeClient } from './client.ts';

const REVIEW_LIFETIME_MS = 60_000;
const UNKNOWN_EXPIRY_MS = 3_600_000;
const REVIEW_TIMEOUT_MS = 5000;
const RENEWAL_TIMEOUT_MS = 2000;
const MAX_TOKEN_LENGTH = 16_384;
const MAX_REMEMBERED = 4096;
const POD_NAME = 'authentication.kubernetes.io/pod-name';

interface GatewayAccount {
  readonly namespace: string;
  readonly serviceAccount: string;
  readonly audience: string;
}

interface GatewayPeer {
  readonly pod: string | undefined;
}

const reviewSchema = z.object({
  status: z.object({
    authenticated: z.boolean().optional(),
    audiences: z.array(z.string()).nullish(),
    user: z
      .object({ username: z.string().optional(), extra: z.record(z.string(), z.array(z.string())).nullish() })
      .optional(),
  }),
});
const claimsSchema = z.object({ sub: z.string().optional(), exp: z.number().optional() });

/** A token bucket that limits how many reviews may fail. A review that succeeds is refunded. */
class TokenBucket {
  readonly #burst: number;
  readonly #perMs: number;
  #spent = 0;
  #at = performance.now();

  constructor(burst: number, perSecond: number) {
    this.#burst = burst;
    this.#perMs = perSecond / 1000;
  }

  take(): boolean {
    const now = performance.now();
    this.#spent = Math.max(0, this.#spent - (now - this.#at) * this.#perMs);
    this.#at = now;
    if (this.#spent + 1 > this.#burst) return false;
    this.#spent++;
    return true;
  }

  refund(): void {
    this.#spent--;
  }
}

/**
 * Tells whether a token is the gateway's. Resolves to `undefined` for a refusal, and throws if no review was possible.
 * Given the client's address, one client's bad tokens cannot use up the reviews that a new gateway needs.
 */
export function gatewayAuthenticator(
  client: KubeClient,
  { namespace, serviceAccount, audience }: GatewayAccount,
  now: () => number = Date.now,
): (token: string, address?: string) => Promise<GatewayPeer | undefined> {
  const username = `system:serviceaccount:${namespace}:${serviceAccount}`;
  // Accepted and refused tokens have separate caches, so that a flood of refused tokens cannot evict the gateways' tokens.
  const accepted = new Map<string, { peer: GatewayPeer; reviewedAt: number; expiresAt: number }>();
  const refusedAt = new Map<string, number>();
  const pending = new Map<string, Promise<GatewayPeer | undefined>>();
  const everyone = new TokenBucket(100, 20);
  const byAddress = new Map<string, TokenBucket>();

  async function review(token: string, timeoutMs: number): Promise<GatewayPeer | undefined> {
    const { apiVersion, kind } = TOKEN_REVIEWS;
    const body = { apiVersion, kind, spec: { token, audiences: [audience] } };
    const { status } = reviewSchema.parse(await client.request('POST', pathOf(TOKEN_REVIEWS), { body, timeoutMs }));
    // An authenticator that ignores audiences also says "authenticated", for a token that was meant for someone else.
    const ours = status.authenticated && status.audiences?.includes(audience) && status.user?.username === username;
    return ours ? { pod: status.user?.extra?.[POD_NAME]?.[0] } : undefined;
  }

  async function reviewNewToken(token: string, address: string | undefined): Promise<GatewayPeer | undefined> {
    const buckets = [everyone];
    if (address) buckets.unshift(remember(byAddress, address, byAddress.get(address) ?? new TokenBucket(10, 1)));
    for (const bucket of buckets) {
      if (!bucket.take()) throw new Error('too many tokens have failed review just now; try again shortly');
    }
    const peer = await review(token, REVIEW_TIMEOUT_MS);
    if (peer) for (const bucket of buckets) bucket.refund();
    return peer;
  }

  return async (token, address) => {
    if (!token || token.length > MAX_TOKEN_LENGTH) return undefined;
    // The claims are not verified yet, so they serve only to refuse a token or to limit how long it is cached.
    const { sub = username, exp } = claimsOf(token);
    const expiresAt = exp === undefined ? now() + UNKNOWN_EXPIRY_MS : exp * 1000;
    if (sub !== username) return undefined;

    const hash = createHash('sha256').update(token).digest('base64');
    const remembered = accepted.get(hash);
    const known = remembered && now() < remembered.expiresAt ? remembered : undefined;
    if (known && now() - known.reviewedAt < REVIEW_LIFETIME_MS) return known.peer;
    // Refusals are kept briefly, since an API server also refuses a good token while its own caches lag.
    if (now() - (refusedAt.get(hash) ?? Number.NEGATIVE_INFINITY) < RENEWAL_TIMEOUT_MS) return undefined;

    const outcome =
      pending.get(hash) ??
      (known ? review(token, RENEWAL_TIMEOUT_MS) : reviewNewToken(token, address))
        .then((peer) => {
          accepted.delete(hash);
          if (peer) remember(accepted, hash, { peer, reviewedAt: now(), expiresAt });
          else remember(refusedAt, hash, now());
          return peer;
        })
        .finally(() => pending.delete(hash));
    pending.set(hash, outcome);
    return known ? outcome.catch(() => known.peer) : outcome;
  };
}

function claimsOf(token: string): z.infer<typeof claimsSchema> {
  const payload = Buffer.from(token.split('.', 2)[1] ?? '', 'base64url').toString();
  return claimsSchema.safeParse(parseJson(payload)).data ?? {};
}

function remember<T>(entries: Map<string, T>, key: string, value: T): T {
  entries.delete(key);
  entries.set(key, value);
  for (const oldest of entries.keys()) {
    if (entries.size <= MAX_REMEMBERED) break;
    entries.delete(oldest);
  }
  return value;
}
