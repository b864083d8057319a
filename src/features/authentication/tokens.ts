// Envoy's JWT filter verifies bearer tokens and the ID tokens of sessions. It refuses nothing, and records the claims
// of each sound token for the access check. Audiences are checked there, so that no tenant's policy changes this
// filter.

import { inlineText, pack } from '../../envoy/wire.ts';
import {
  JwtAuthenticationSchema,
  PerRouteConfigSchema,
} from '../../generated/envoy/extensions/filters/http/jwt_authn/v3/config_pb.js';
import { allOf } from '../../model/policy.ts';
import type { Filter } from '../feature.ts';
import { ID_TOKEN_HEADER } from './internal-headers.ts';
import type { Provider } from './providers/provider.ts';

/** The requirement for routes with several providers. No provider can have this name. */
const EVERY_PROVIDER = '*';
/** Each of Envoy's workers remembers this many tokens of each provider, and checks their signatures only once. */
const CACHE = { jwtCacheSize: 1000, jwtMaxTokenSize: 16_384 };
/**
 * Envoy takes what follows the first space, as it cannot match the word Bearer in every letter case. The access check
 * reads the rest of the header.
 */
const AFTER_THE_SCHEME = { name: 'authorization', valuePrefix: ' ' };
/** A requirement of no type is always met. */
const NOTHING = {};

export const VERIFY_TOKENS: Filter = {
  name: 'portico.tokens',
  scope: 'provider',
  config(_settings, providers) {
    const requirements = providers.map((provider) => [provider.name, tryEach([provider])] as const);
    return pack(JwtAuthenticationSchema, {
      providers: Object.fromEntries(providers.flatMap(verifiersOf)),
      requirementMap: Object.fromEntries([...requirements, [EVERY_PROVIDER, tryEach(providers)]]),
    });
  },
  route(rule) {
    const [first, other] = new Set(allOf(rule, 'authentication').map(({ provider }) => provider));
    if (first === undefined) return undefined;
    const value = other === undefined ? first : EVERY_PROVIDER;
    return pack(PerRouteConfigSchema, { requirementSpecifier: { case: 'requirementName', value } });
  },
};

function verifiersOf({ name, clientId, clientSecret, discovery }: Provider) {
  // Envoy refuses an empty set of keys, which is what `render` knows of a provider.
  if (discovery.keys.length === 0) return [];
  const verifier = (kind: 'bearer' | 'session', header: { name: string }, audiences: string[]) => {
    const settings = {
      issuer: discovery.tokenIssuer,
      audiences,
      requireExpiration: true,
      jwksSourceSpecifier: { case: 'localJwks', value: inlineText(JSON.stringify({ keys: discovery.keys })) } as const,
      fromHeaders: [header],
      forward: true,
      payloadInMetadata: `${kind}:${name}`,
      jwtCacheConfig: CACHE,
    };
    return [`${kind}:${name}`, settings] as const;
  };
  const bearer = verifier('bearer', AFTER_THE_SCHEME, []);
  return clientId && clientSecret
    ? [bearer, verifier('session', { name: ID_TOKEN_HEADER + name }, [clientId])]
    : [bearer];
}

/** Envoy's own `allow_missing_or_failed` would go without the cache, and file a token by its issuer alone. */
function tryEach(providers: readonly Provider[]) {
  const attempts = providers.flatMap(verifiersOf).map(([value]) => {
    const requirements = [{ requiresType: { case: 'providerName', value } as const }, NOTHING];
    return { requiresType: { case: 'requiresAny', value: { requirements } } } as const;
  });
  // Envoy wants two requirements at least.
  if (attempts.length < 2) return attempts[0] ?? NOTHING;
  return { requiresType: { case: 'requiresAll', value: { requirements: attempts } } } as const;
}
