// Envoy refuses a whole filter for a key set that it cannot load. So each key is checked, and written out anew.
import { createPublicKey } from 'node:crypto';
import { z } from 'zod';
import type { Discovery } from '../../model/provider.ts';

const MAX_KEYS = 32;
const RSA_BITS = { min: 2048, max: 8192 };
const RSA_EXPONENT = 65_537n;

/** The algorithms that Envoy verifies, by curve or type of key. A shared secret is never among them. */
const ALGORITHMS = new Map([
  ['RSA', ['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512']],
  ['P-256', ['ES256']],
  ['P-384', ['ES384']],
  ['P-521', ['ES512']],
  ['Ed25519', ['EdDSA']],
]);

const part = z.string().max(2048).optional();
const signingKeySchema = z.object({
  kty: z.string(),
  use: z.literal('sig').optional(),
  kid: z
    .string()
    .regex(/^[ -~]{0,256}$/)
    .optional(),
  alg: z.string().optional(),
  crv: part,
  n: part,
  e: part,
  x: part,
  y: part,
});

type Key = Discovery['keys'][number];

/** The keys that can verify a token. They are sorted, so that a provider which shuffles them changes nothing. */
export function usableKeys(published: readonly unknown[]): Key[] {
  const keys = published
    .map(usableKey)
    .filter((key) => key !== undefined)
    .slice(0, MAX_KEYS);
  return keys.sort((a, b) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1));
}

function usableKey(published: unknown): Key | undefined {
  const jwk = signingKeySchema.safeParse(published).data;
  if (!jwk) return undefined;
  const { kid, alg } = jwk;
  const algorithms = ALGORITHMS.get(jwk.kty === 'RSA' ? jwk.kty : (jwk.crv ?? ''));
  if (!algorithms || (alg && !algorithms.includes(alg))) return undefined;
  try {
    const key = createPublicKey({ format: 'jwk', key: z.record(z.string(), z.string()).parse(jwk) });
    const { modulusLength = 0, publicExponent } = key.asymmetricKeyDetails ?? {};
    const isSoundRsa =
      modulusLength >= RSA_BITS.min && modulusLength <= RSA_BITS.max && publicExponent === RSA_EXPONENT;
    if (jwk.kty === 'RSA' && !isSoundRsa) return undefined;
    const parts = z.record(z.string(), z.string()).parse(key.export({ format: 'jwk' }));
    return { ...parts, ...(kid && { kid }), ...(alg && { alg }) };
  } catch {
    return undefined;
  }
}
