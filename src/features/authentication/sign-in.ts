// Envoy's OAuth 2 filter signs browsers in, and keeps each session in encrypted cookies. One such filter serves one
// provider. A stage picks among them by a header, so that a new provider changes no listener.

import type { OperatorServer } from '../../envoy/cluster.ts';
import { headerInput, SCHEME_HEADER } from '../../envoy/headers.ts';
import { headerPresent } from '../../envoy/match.ts';
import { bySds } from '../../envoy/tls.ts';
import { exactly, extension, pack } from '../../envoy/wire.ts';
import {
  ExtensionWithMatcherPerRouteSchema,
  ExtensionWithMatcherSchema,
} from '../../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import {
  CompositeSchema,
  ExecuteFilterActionSchema,
} from '../../generated/envoy/extensions/filters/http/composite/v3/composite_pb.js';
import {
  CookieConfig_SameSite,
  OAuth2Config_AuthType,
  OAuth2Schema,
} from '../../generated/envoy/extensions/filters/http/oauth2/v3/oauth_pb.js';
import type { PrivateKey } from '../../pki/key-pair.ts';
import type { FilterSettings, HttpFilter } from '../feature.ts';
import { COOKIE_MARK, ID_TOKEN_HEADER, NO_REDIRECT_HEADER, STAGE_HEADER, STAGES } from './notes.ts';
import { CALLBACK_PATH, LOGOUT_PATH, type Provider } from './providers/provider.ts';

const ORIGIN = `%REQ(${SCHEME_HEADER})%://%REQ(:AUTHORITY)%`;
const TOKEN_TIMEOUT = { seconds: 5n };
/** A provider need not say how long its tokens last. */
const DEFAULT_LIFETIME = { seconds: 3600n };
/** The cookies must come along when the provider, which is another site, sends the browser back. */
const LAX = { sameSite: CookieConfig_SameSite.LAX };

export const stageName = (stage: number) => `portico.sign-in-${stage}`;
export const trustName = (provider: string) => `provider-trust-${provider}`;
const clusterName = (provider: string) => `provider-${provider}`;
const clientSecretName = (provider: string) => `client-secret-${provider}`;
const sessionKeyName = (provider: string) => `session-key-${provider}`;

/** The providers that browsers can sign in with now. */
function withSignIn(providers: readonly Provider[]) {
  return providers.flatMap(({ credentials, discovery: { signIn }, ...provider }) =>
    credentials && signIn ? { ...provider, ...credentials, ...signIn, scopes: provider.scopes ?? signIn.scopes } : [],
  );
}

type SignIn = ReturnType<typeof withSignIn>[number];

/** A stage does nothing until a route table gives it `stageSettings`. */
export function stageFilter(stage: number) {
  const extensionConfig = extension('composite', CompositeSchema, {});
  return extension(stageName(stage), ExtensionWithMatcherSchema, { extensionConfig, xdsMatcher: {} });
}

/** The OAuth 2 filters name secrets, so they cannot go out by ECDS. They are part of the route tables. */
export function stageSettings(providers: readonly Provider[]): FilterSettings {
  const actions = withSignIn(providers).map((provider) => {
    const value = extension('run', ExecuteFilterActionSchema, { typedConfig: oauthFilter(provider) });
    return [provider.name, { onMatch: { case: 'action', value } }] as const;
  });
  if (actions.length === 0) return {};
  const treeType = { case: 'exactMatchMap', value: { map: Object.fromEntries(actions) } } as const;
  return Object.fromEntries(
    STAGES.map((stage) => {
      const tree = { input: headerInput(STAGE_HEADER + stage), treeType };
      const xdsMatcher = { matcherType: { case: 'matcherTree', value: tree } } as const;
      return [stageName(stage), pack(ExtensionWithMatcherPerRouteSchema, { xdsMatcher })];
    }),
  );
}

export function oauthFilters(providers: readonly Provider[]): HttpFilter[] {
  return withSignIn(providers)
    .map(oauthFilter)
    .map(({ name, typedConfig }) => ({ name, configType: { case: 'typedConfig', value: typedConfig } }));
}

function oauthFilter(provider: SignIn) {
  const { name, endSessionEndpoint } = provider;
  const cookie = (word: string) => `${COOKIE_MARK}${name}.${word}`;
  const pathIs = (path: string) => ({ rule: { case: 'path', value: exactly(path) } }) as const;
  return extension('oauth2', OAuth2Schema, {
    config: {
      authorizationEndpoint: provider.authorizationEndpoint,
      tokenEndpoint: {
        uri: provider.tokenEndpoint,
        httpUpstreamType: { case: 'cluster', value: clusterName(name) },
        timeout: TOKEN_TIMEOUT,
      },
      // Providers refuse to return to an address that was not registered, so none is asked for.
      ...(endSessionEndpoint && {
        endSessionEndpoint,
        postLogoutRedirectUri: { config: { case: 'disabled', value: true } },
      }),
      credentials: {
        clientId: provider.clientId ?? '',
        tokenSecret: bySds(clientSecretName(name)),
        tokenFormation: { case: 'hmacSecret', value: bySds(sessionKeyName(name)) },
        cookieNames: {
          bearerToken: cookie('access'),
          oauthHmac: cookie('hmac'),
          oauthExpires: cookie('expires'),
          idToken: cookie('id'),
          refreshToken: cookie('refresh'),
          oauthNonce: cookie('nonce'),
          codeVerifier: cookie('verifier'),
        },
      },
      authType: authTypeOf(provider),
      authScopes: [...provider.scopes],
      redirectUri: ORIGIN + CALLBACK_PATH,
      originalRequestUri: ORIGIN,
      redirectPathMatcher: pathIs(CALLBACK_PATH),
      signoutPath: pathIs(LOGOUT_PATH),
      allowFailedMatcher: [headerPresent(NO_REDIRECT_HEADER)],
      preserveAuthorizationHeader: true,
      forwardIdToken: { header: ID_TOKEN_HEADER + name },
      defaultExpiresIn: DEFAULT_LIFETIME,
      // Nothing reads the access token.
      disableAccessTokenSetCookie: true,
      tokenCookieChunking: {},
      cookieConfigs: {
        oauthHmacCookieConfig: LAX,
        oauthExpiresCookieConfig: LAX,
        idTokenCookieConfig: LAX,
        refreshTokenCookieConfig: LAX,
        oauthNonceCookieConfig: LAX,
        codeVerifierCookieConfig: LAX,
      },
    },
  });
}

/** Basic is OpenID's default. But providers disagree on whether its parts are URL-encoded, which some characters show. */
function authTypeOf({ clientAuthentication, clientId, clientSecret }: SignIn): OAuth2Config_AuthType {
  const suitsBasic =
    clientAuthentication.includes('client_secret_basic') && !/[%+:]/.test(clientId + clientSecret.reveal());
  const usesBody = !suitsBasic && clientAuthentication.includes('client_secret_post');
  return usesBody ? OAuth2Config_AuthType.URL_ENCODED_BODY : OAuth2Config_AuthType.BASIC_AUTH;
}

/** The gateways call only the token endpoints. */
export function tokenServers(providers: readonly Provider[]): OperatorServer[] {
  return withSignIn(providers).map(({ name, tokenEndpoint, caSecret }) => {
    const { protocol, hostname, port } = new URL(tokenEndpoint);
    const isSecure = protocol === 'https:';
    return {
      cluster: clusterName(name),
      host: hostname.replace(/^\[|\]$/g, ''),
      port: Number(port) || (isSecure ? 443 : 80),
      http2: false,
      tls: isSecure ? { trust: caSecret && trustName(name) } : undefined,
      mayBeSlow: true,
    };
  });
}

export function signInSecrets(providers: readonly Provider[]): Record<string, PrivateKey> {
  return Object.fromEntries(
    withSignIn(providers).flatMap(({ name, clientSecret, sessionKey }) => [
      [clientSecretName(name), clientSecret],
      [sessionKeyName(name), sessionKey],
    ]),
  );
}
