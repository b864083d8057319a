// All that is said to one identity provider. The protocol is openid-client's, and the signatures are jose's.
import { randomUUID } from 'node:crypto';
import { compactVerify, createRemoteJWKSet, customFetch as customKeyFetch } from 'jose';
import * as oidc from 'openid-client';
import { Agent } from 'undici';
import type { ClientConfig } from '../config.ts';

/** A provider may spend a single-use refresh token on a request that we give up on, so this is long. */
const TIMEOUT_SECONDS = 30;
const MAX_BYTES = 256 * 1024;
/** A provider that gives no new ID token need not say how long its access token lasts either. */
const DEFAULT_LIFETIME_SECONDS = 3600;
/** Which of them counts is settled by the provider's keys. A shared secret is never among them. */
const ALGORITHMS = ['RS', 'PS', 'ES'].flatMap((family) => [256, 384, 512].map((bits) => family + bits));

export type Claims = Record<string, unknown>;
export type Tokens = oidc.TokenEndpointResponse & oidc.TokenEndpointResponseHelpers;

/** `grant` means that the provider has refused the user, the code or the refresh token. Anything else is not theirs. */
export interface Failure {
  readonly of: 'grant' | 'client' | 'provider';
  /** This never holds a token. */
  readonly message: string;
}

/** Anybody can make up a callback, so a fault in one is never the provider's or ours. */
class InvalidCallback extends Error {}

/** What the provider answered, if an error tells. One without an OAuth error code has the response as its cause. */
function answerIn(error: unknown): { code?: string; status?: number } {
  if (error instanceof oidc.ResponseBodyError) return { code: error.error, status: error.status };
  if (error instanceof oidc.AuthorizationResponseError) return { code: error.error };
  if (error instanceof oidc.WWWAuthenticateChallengeError) return { status: error.status };
  return error instanceof Error && error.cause instanceof Response ? { status: error.cause.status } : {};
}

export function failureOf(error: unknown): Failure {
  const { code, status } = answerIn(error);
  // Only a plain word is repeated, as a page shows it.
  const answered = `the provider answered "${/^[\w.-]{1,64}$/.test(code ?? '') ? code : 'error'}"`;
  if (error instanceof oidc.AuthorizationResponseError) return { of: 'grant', message: answered };
  if (error instanceof InvalidCallback)
    return { of: 'grant', message: 'its answer was not from the provider that it began with' };
  if (status === 401 || code === 'invalid_client') {
    return { of: 'client', message: 'the provider does not accept our client-id and client secret' };
  }
  const isRefusal = (status === 400 || status === 403) && code !== 'server_error' && code !== 'temporarily_unavailable';
  if (error instanceof oidc.ResponseBodyError && isRefusal) return { of: 'grant', message: answered };
  const messages = [];
  for (let cause = error; cause instanceof Error; cause = cause.cause) {
    // A parser's error quotes its input, which may be a token.
    if (!(cause instanceof SyntaxError)) messages.push(cause.message);
  }
  return { of: 'provider', message: messages.join(': ').slice(0, 300) };
}

/** Basic is OpenID's default. Providers disagree on whether its parts are URL-encoded, so few of them are put to the test. */
function clientAuthentication({
  clientAuthentication: methods,
  clientId,
  clientSecret,
}: ClientConfig): oidc.ClientAuth {
  const readsAlike = !/[%+:]|[^ -~]/.test(clientId + clientSecret);
  const prefersBasic = readsAlike && methods.includes('client_secret_basic');
  if (!prefersBasic && methods.includes('client_secret_post')) return oidc.ClientSecretPost(clientSecret);
  if (!readsAlike) return oidc.ClientSecretBasic(clientSecret);
  return (_server, _client, _body, headers) =>
    headers.set('authorization', `Basic ${btoa(`${clientId}:${clientSecret}`)}`);
}

type Send = (url: string, options: object) => Promise<Response>;

function configuration(config: ClientConfig, send: Send): oidc.Configuration {
  const server = {
    issuer: config.tokenIssuer,
    authorization_endpoint: config.authorizationEndpoint,
    token_endpoint: config.tokenEndpoint,
    ...(config.userinfoEndpoint && { userinfo_endpoint: config.userinfoEndpoint }),
    ...(config.revocationEndpoint && { revocation_endpoint: config.revocationEndpoint }),
    ...(config.endSessionEndpoint && { end_session_endpoint: config.endSessionEndpoint }),
    authorization_response_iss_parameter_supported: config.namesIssuerInCallback ?? false,
    id_token_signing_alg_values_supported: [...ALGORITHMS, 'EdDSA', 'Ed25519'],
  };
  const configured = new oidc.Configuration(server, config.clientId, {}, clientAuthentication(config));
  configured.timeout = TIMEOUT_SECONDS;
  configured[oidc.customFetch] = send;
  // The controller has refused any endpoint without TLS, unless the issuer has none.
  oidc.allowInsecureRequests(configured);
  return configured;
}

export class ProviderClient {
  readonly #send: Send;
  readonly #config: ClientConfig;
  readonly #oidc: oidc.Configuration;
  readonly #keys: ReturnType<typeof createRemoteJWKSet> | undefined;

  constructor(config: ClientConfig) {
    const { authorities, jwksUri } = config;
    const dispatcher = new Agent({
      maxResponseSize: MAX_BYTES,
      connect: authorities.length > 0 ? { ca: authorities } : {},
    });
    this.#config = config;
    this.#send = (url, options) => fetch(url, Object.assign<RequestInit, object, object>({}, options, { dispatcher }));
    this.#oidc = configuration(config, this.#send);
    // Only the provider's own tokens are verified, so no stranger can have its keys fetched again and again.
    const options = { cooldownDuration: 0, [customKeyFetch]: this.#send };
    this.#keys = jwksUri ? createRemoteJWKSet(new URL(jwksUri), options) : undefined;
  }

  async authorizationUrl(parameters: Record<string, string>, codeVerifier: string): Promise<string> {
    const pkce = { code_challenge: await oidc.calculatePKCECodeChallenge(codeVerifier), code_challenge_method: 'S256' };
    return oidc.buildAuthorizationUrl(this.#oidc, { ...parameters, ...pkce }).href;
  }

  /** `callback` is the redirect URI, with the query that the provider gave it. */
  redeem(callback: URL, checks: { expectedState: string; expectedNonce: string; pkceCodeVerifier: string }) {
    let hasAsked = false;
    const watched = configuration(this.#config, (...request) => {
      hasAsked = true;
      return this.#send(...request);
    });
    return oidc.authorizationCodeGrant(watched, callback, checks).catch((error) => {
      throw hasAsked || error instanceof oidc.AuthorizationResponseError ? error : new InvalidCallback();
    });
  }

  refresh(refreshToken: string): Promise<Tokens> {
    return oidc.refreshTokenGrant(this.#oidc, refreshToken);
  }

  /**
   * The claims of the ID token, with those that UserInfo has `added`. A renewal may bring no ID token. What the `earlier`
   * one said then holds, unless UserInfo says otherwise.
   */
  async identify(tokens: Tokens, earlier: Claims = {}) {
    const ofToken = tokens.claims();
    if (tokens.id_token) {
      if (!this.#keys) throw new Error("the address of the provider's keys is not known yet");
      await compactVerify(tokens.id_token, this.#keys);
    }
    const userInfo = await this.#userInfo(tokens.access_token, String((ofToken ?? earlier).sub));
    const sources: Claims[] = ofToken ? [userInfo, ofToken] : [earlier, userInfo];
    const claims: Claims = Object.assign({}, ...sources);
    // email_verified vouches only for the address beside it.
    const vouching = sources.findLast((each) => each.email === claims.email && each.email_verified !== undefined);
    claims.email_verified = vouching?.email_verified;
    return {
      claims,
      added: Object.keys(userInfo).filter((name) => !(name in (ofToken ?? earlier))),
      lifetimeMs: 1000 * (ofToken ? ofToken.exp - Date.now() / 1000 : (tokens.expires_in ?? DEFAULT_LIFETIME_SECONDS)),
    };
  }

  async #userInfo(accessToken: string, subject: string): Promise<Claims> {
    if (!this.#config.userinfoEndpoint) return {};
    try {
      return await oidc.fetchUserInfo(this.#oidc, accessToken, subject);
    } catch (error) {
      // Some providers keep UserInfo from some clients. One that merely fails must not leave a user without groups.
      if ([400, 401, 403, 404].includes(answerIn(error).status ?? 0)) return {};
      throw error;
    }
  }

  async revoke(refreshToken: string): Promise<void> {
    if (!this.#config.revocationEndpoint) return;
    await oidc.tokenRevocation(this.#oidc, refreshToken, { token_type_hint: 'refresh_token' });
  }

  /** Providers refuse to return to an address that was not registered, so none is asked for. */
  logoutUrl(idToken: string | undefined): string | undefined {
    if (!this.#config.endSessionEndpoint) return undefined;
    return oidc.buildEndSessionUrl(this.#oidc, idToken ? { id_token_hint: idToken } : {}).href;
  }

  /** A provider checks the client before the grant. So its answer to a made-up code tells whether it knows us. */
  async checkClient(): Promise<Failure | undefined> {
    const grant = {
      code: randomUUID(),
      code_verifier: oidc.randomPKCECodeVerifier(),
      redirect_uri: 'https://check.invalid/',
    };
    return oidc.genericGrantRequest(this.#oidc, 'authorization_code', grant).then(() => undefined, failureOf);
  }
}
