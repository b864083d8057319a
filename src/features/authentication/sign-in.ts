// Envoy's OAuth 2 filter signs browsers in, and keeps each session in encrypted cookies. One such filter serves one
// provider. A stage picks among them by a header, so that a new provider changes no listener.

import { type OperatorServer, operatorCluster } from '../../envoy/cluster.ts';
import { SCHEME_HEADER } from '../../envoy/headers.ts';
import { connectionManager, router, unbound } from '../../envoy/http.ts';
import { headerPresent } from '../../envoy/match.ts';
import { byValue, compositeFilter, headerInput, runFilter } from '../../envoy/matcher.ts';
import { encode, type TypedResource } from '../../envoy/resources.ts';
import { bySds, genericSecret } from '../../envoy/tls.ts';
import { asPlugin, exactly, extension, pack } from '../../envoy/wire.ts';
import { ListenerSchema } from '../../generated/envoy/config/listener/v3/listener_pb.js';
import { ExtensionWithMatcherPerRouteSchema } from '../../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import {
  CookieConfig_SameSite,
  OAuth2Config_AuthType,
  OAuth2Schema,
} from '../../generated/envoy/extensions/filters/http/oauth2/v3/oauth_pb.js';
import { fixedFilter, type UpstreamFeature } from '../feature.ts';
import { COOKIE_MARK, ID_TOKEN_HEADER, NO_REDIRECT_HEADER, STAGE_COUNT, STAGE_HEADER } from './internal-headers.ts';
import { CALLBACK_PATH, LOGOUT_PATH, type Provider } from './providers/provider.ts';

const ORIGIN = `%REQ(${SCHEME_HEADER})%://%REQ(:AUTHORITY)%`;
const TOKEN_TIMEOUT = { seconds: 5n };
/** A provider need not say how long its tokens last. */
const DEFAULT_LIFETIME = { seconds: 3600n };
/** The cookies must come along when the provider, which is another site, sends the browser back. */
const LAX = { sameSite: CookieConfig_SameSite.LAX };

const trustName = (provider: string) => `provider-trust-${provider}`;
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

const STAGES = Array.from({ length: STAGE_COUNT }, (_, index) => index + 1);

/** The OAuth 2 filters name secrets, so they cannot go out by ECDS. A stage gets them from the route tables. */
export const SIGN_IN_STAGES = STAGES.map((stage) =>
  fixedFilter(compositeFilter(`portico.sign-in-${stage}`, {}), {
    scope: 'sign-in',
    table(_settings, providers) {
      const actions = withSignIn(providers).map((each) => [each.name, runFilter(oauthFilter(each))] as const);
      if (actions.length === 0) return undefined;
      const xdsMatcher = byValue(headerInput(STAGE_HEADER + stage), Object.fromEntries(actions));
      return pack(ExtensionWithMatcherPerRouteSchema, { xdsMatcher });
    },
  }),
);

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

/** Basic is OpenID's default. But providers disagree on whether to URL-encode its parts, as some characters show. */
function authTypeOf({ clientAuthentication, clientId, clientSecret }: SignIn): OAuth2Config_AuthType {
  const suitsBasic =
    clientAuthentication.includes('client_secret_basic') && !/[%+:]/.test(clientId + clientSecret.reveal());
  const usesBody = !suitsBasic && clientAuthentication.includes('client_secret_post');
  return usesBody ? OAuth2Config_AuthType.URL_ENCODED_BODY : OAuth2Config_AuthType.BASIC_AUTH;
}

/** The gateways call only a provider's token endpoint. */
function tokenServer({ name, tokenEndpoint, caSecret }: SignIn): OperatorServer {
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
}

/**
 * A route table does not wait for the secrets that its filters name, but a listener does, and all users of a secret
 * share one copy. This listener serves nobody, and has the same filters. So a new gateway is not ready before it has
 * their secrets, and keeps them while its tables are replaced.
 */
function secretsListener(providers: readonly SignIn[]): TypedResource {
  const name = 'secrets';
  const manager = connectionManager({
    statPrefix: name,
    routeSpecifier: { case: 'routeConfig', value: {} },
    httpFilters: [...providers.map(oauthFilter).map(asPlugin), router()],
  });
  return ['listeners', name, encode(ListenerSchema, { ...unbound(name, 3), filterChains: [{ filters: [manager] }] })];
}

export const TOKEN_ENDPOINTS: UpstreamFeature = {
  resources(config) {
    const providers = withSignIn(config.providers);
    const resources = providers.flatMap((provider) => [
      genericSecret(clientSecretName(provider.name), provider.clientSecret),
      genericSecret(sessionKeyName(provider.name), provider.sessionKey),
      operatorCluster(tokenServer(provider), config),
    ]);
    return providers.length > 0 ? [...resources, secretsListener(providers)] : [];
  },
  authorities: (settings) =>
    Object.fromEntries(
      settings['identity-providers'].flatMap(({ name, caSecret }) => (caSecret ? [[trustName(name), caSecret]] : [])),
    ),
};
