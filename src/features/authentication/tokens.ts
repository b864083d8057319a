// Envoy's JWT filter verifies bearer tokens and sessions. It refuses nothing, and records the claims
// of each sound token for the access check. Audiences are checked there, so that no tenant's policy changes this
// filter.

import { inlineText, pack } from '../../envoy/wire.ts';
import {
  JwtAuthenticationSchema,
  PerRouteConfigSchema,
} from '../../generated/envoy/extensions/filters/http/jwt_authn/v3/config_pb.js';
import { allOf } from '../../model/policy.ts';
import type { Filter } from '../feature.ts';
import type { Provider } from './providers/provider.ts';
import type { SignIn } from './sign-in/gateway.ts';
import { sessionIssuer } from './sign-in/keys.ts';
import { CLAIMS_COOKIE, COOKIE_MARK } from './sign-in/protocol.ts';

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
  config(_settings, { providers, signIn }) {
    const verifiers = providers.map((provider) => [provider.name, verifiersOf(provider, signIn)] as const);
    const all = verifiers.flatMap(([, each]) => each);
    const requirements = [...verifiers, [EVERY_PROVIDER, all] as const].map(([name, each]) => [name, tryEach(each)]);
    return pack(JwtAuthenticationSchema, {
      providers: Object.fromEntries(all.map((verifier) => [verifier.payloadInMetadata, verifier])),
      requirementMap: Object.fromEntries(requirements),
    });
  },
  route(rule) {
    const [first, other] = new Set(allOf(rule, 'authentication').map(({ provider }) => provider));
    if (first === undefined) return undefined;
    const value = other === undefined ? first : EVERY_PROVIDER;
    return pack(PerRouteConfigSchema, { requirementSpecifier: { case: 'requirementName', value } });
  },
};

/** A verifier has the name under which it records claims. */
function verifier(name: string, issuer: string, keys: readonly object[]) {
  return {
    issuer,
    requireExpiration: true,
    jwksSourceSpecifier: { case: 'localJwks', value: inlineText(JSON.stringify({ keys })) } as const,
    forward: true,
    payloadInMetadata: name,
    jwtCacheConfig: CACHE,
  };
}

function verifiersOf(provider: Provider, signIn: SignIn | undefined) {
  const { name, discovery, signsIn } = provider;
  const bearer = {
    ...verifier(`bearer:${name}`, discovery.tokenIssuer, discovery.keys),
    fromHeaders: [AFTER_THE_SCHEME],
  };
  const session = signIn && {
    ...verifier(`session:${name}`, sessionIssuer(provider), [signIn.publicKey]),
    fromCookies: [COOKIE_MARK + name + CLAIMS_COOKIE],
    // Zero would mean Envoy's default of a minute.
    clockSkewSeconds: 1,
  };
  // Envoy refuses an empty set of keys, which is what `render` knows of a provider.
  return [...(discovery.keys.length > 0 ? [bearer] : []), ...(session && signsIn ? [session] : [])];
}

/** Envoy's own `allow_missing_or_failed` would go without the cache, and file a token by its issuer alone. */
function tryEach(verifiers: readonly { payloadInMetadata: string }[]) {
  const attempts = verifiers.map(({ payloadInMetadata: value }) => {
    const requirements = [{ requiresType: { case: 'providerName', value } as const }, NOTHING];
    return { requiresType: { case: 'requiresAny', value: { requirements } } } as const;
  });
  // Envoy wants two requirements at least.
  if (attempts.length < 2) return attempts[0] ?? NOTHING;
  return { requiresType: { case: 'requiresAll', value: { requirements: attempts } } } as const;
}
