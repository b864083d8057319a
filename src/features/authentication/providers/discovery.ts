// OpenID Connect discovery: asks a provider for its endpoints and its keys.

import { createPublicKey } from 'node:crypto';
import { z } from 'zod';
import { parseJson } from '../../../api/manifest.ts';
import { quote } from '../../../config/refusal.ts';
import { DISCOVERY_PATH } from '../identity-providers.ts';
import type { Discovery } from './record.ts';

const TIMEOUT_MS = 5000;
const MAX_BYTES = 256 * 1024;

/**
 * These give the identity headers their claims, and the session its renewal. Keycloak renews without `offline_access`,
 * and with it gives a token that outlives the user's logout.
 */
function usualScopes(issuer: string): string[] {
  const isKeycloak = /\/realms\/[^/]+$/.test(issuer);
  return ['email', 'profile', 'groups', ...(isKeycloak ? [] : ['offline_access'])];
}

const endpoint = z
  .url({ protocol: /^https?$/ })
  .max(1024)
  .transform((url) => new URL(url).href.replace(/#.*/, ''))
  .pipe(z.string().regex(/^https?:\/\/([\w.-]+|\[[\da-f:]+\])(:[1-9]\d*)?\/[!-~]*$/));
const optionalEndpoint = endpoint.optional().catch(undefined);
const documentSchema = z.object({
  issuer: z.string().regex(/^[!-~]{1,1024}$/),
  jwks_uri: endpoint,
  authorization_endpoint: optionalEndpoint,
  token_endpoint: optionalEndpoint,
  userinfo_endpoint: optionalEndpoint,
  revocation_endpoint: optionalEndpoint,
  end_session_endpoint: optionalEndpoint,
  authorization_response_iss_parameter_supported: z.boolean().catch(false),
  scopes_supported: z.array(z.string()).catch(['email', 'profile']),
  token_endpoint_auth_methods_supported: z.array(z.string()).catch(['client_secret_basic']),
});
const keySetSchema = z.object({ keys: z.array(z.unknown()) });

/** It throws an error whose message is for the operator. Without any `authorities`, the system's roots count. */
export async function discover(
  { issuer, discoveryUrl }: { issuer: string; discoveryUrl?: string | undefined },
  authorities: readonly string[],
  signal: AbortSignal,
): Promise<Discovery> {
  const read = (url: string) => fetchJson(url, authorities, signal);
  const url = discoveryUrl ?? issuer + DISCOVERY_PATH;
  const document = documentSchema.safeParse(await read(url)).data;
  if (!document) throw new Error(`${url} is not a discovery document, with an issuer and a jwks_uri`);
  if (!URL.canParse(document.issuer) || new URL(document.issuer).href.replace(/\/+$/, '') !== issuer) {
    throw new Error(`${url} says that the issuer is ${quote(document.issuer)}`);
  }
  const { jwks_uri, authorization_endpoint: authorizationEndpoint, token_endpoint: tokenEndpoint } = document;
  const isSafe = (each: string | undefined) => each?.startsWith('https:') || (each && issuer.startsWith('http:'));
  const unencrypted = [jwks_uri, tokenEndpoint].find((each) => each && !isSafe(each));
  if (unencrypted) throw new Error(`${url} names ${unencrypted}, which is not encrypted`);

  const keys = keysIn(await read(jwks_uri), jwks_uri);
  if (!authorizationEndpoint || !tokenEndpoint) return { tokenIssuer: document.issuer, keys };
  const signIn = {
    authorizationEndpoint,
    tokenEndpoint,
    jwksUri: jwks_uri,
    ...(isSafe(document.userinfo_endpoint) && { userinfoEndpoint: document.userinfo_endpoint }),
    ...(isSafe(document.revocation_endpoint) && { revocationEndpoint: document.revocation_endpoint }),
    ...(document.end_session_endpoint && { endSessionEndpoint: document.end_session_endpoint }),
    namesIssuerInCallback: document.authorization_response_iss_parameter_supported,
    scopes: ['openid', ...usualScopes(issuer).filter((scope) => document.scopes_supported.includes(scope))],
    clientAuthentication: ['client_secret_basic', 'client_secret_post'].filter((method) =>
      document.token_endpoint_auth_methods_supported.includes(method),
    ),
  };
  return { tokenIssuer: document.issuer, keys, signIn };
}

/** The API server has the keys at a path of its own, whatever address its document gives for them. */
export async function discoverCluster(read: (path: string) => Promise<unknown>): Promise<Discovery> {
  const document = documentSchema.pick({ issuer: true }).safeParse(await read(DISCOVERY_PATH)).data;
  if (!document) throw new Error(`the API server names no issuer at ${DISCOVERY_PATH}`);
  return { tokenIssuer: document.issuer, keys: keysIn(await read('/openid/v1/jwks'), 'the API server') };
}

function keysIn(keySet: unknown, where: string): Discovery['keys'] {
  const published = keySetSchema.safeParse(keySet).data?.keys ?? [];
  // Reading a key takes time, so they are counted first.
  const signing = published.filter((key) => !(key instanceof Object && 'use' in key && key.use === 'enc'));
  if (signing.length > MAX_KEYS)
    throw new Error(`${where} has ${signing.length} signing keys, and the limit is ${MAX_KEYS}`);
  const keys = usableKeys(signing);
  if (keys.length === 0) throw new Error(`${where} has no signing key of RSA with 2048 bits or more, ECDSA or Ed25519`);
  return keys;
}

async function fetchJson(url: string, authorities: readonly string[], stopped: AbortSignal): Promise<unknown> {
  // A controller without providers never loads the library.
  const { Agent, request } = await import('undici');
  const agent = new Agent({
    maxResponseSize: MAX_BYTES,
    connect: authorities.length > 0 ? { ca: [...authorities] } : {},
  });
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const { statusCode, body } = await request(url, {
      dispatcher: agent,
      headers: { accept: 'application/json, */*', 'user-agent': 'net-portico' },
      signal: AbortSignal.any([stopped, timeout]),
    });
    const text = await body.text();
    if (statusCode !== 200) throw new Error(`the answer is ${statusCode}`);
    return parseJson(text);
  } catch (error) {
    const cause = error instanceof Error ? error.message || ('code' in error && error.code) : error;
    throw new Error(`${url} cannot be read: ${timeout.aborted ? `no answer within ${TIMEOUT_MS / 1000} s` : cause}`);
  } finally {
    await agent.destroy();
  }
}

// Envoy refuses a whole filter for a key set that it cannot load. So each key is checked, and written out anew.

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
  const keys = published.map(usableKey).filter((key) => key !== undefined);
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
    const parts = z.record(z.string(), z.string()).parse(key.export({ format: 'jwk' }));
    // Node takes an even modulus, and Envoy does not.
    const isOdd = (Buffer.from(parts.n ?? '', 'base64url').at(-1) ?? 0) % 2 === 1;
    if (jwk.kty === 'RSA' && !(isSoundRsa && isOdd)) return undefined;
    return { ...parts, ...(kid && { kid }), ...(alg && { alg }) };
  } catch {
    return undefined;
  }
}
