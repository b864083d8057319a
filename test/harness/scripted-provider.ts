// An OpenID provider whose every answer a test can change, for what the real ones do that cannot run here.
import { createHash, randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { SignJWT } from 'jose';
import { serve } from './backend.ts';
import { ANYONE, CLIENT_ID, CLIENT_SECRET, LOGIN_PAGE, newKey } from './provider.ts';

/** Keycloak's are about this long. */
const REFRESH_TOKEN_CHARACTERS = 700;

const USUAL = {
  /** What follows the port in the issuer, and where the document is. */
  issuerPath: '',
  documentPath: undefined,
  /** Fields that replace those of the document. */
  document: {},
  /** What it publishes in place of its key. */
  keys: undefined,
  /** The user's claims in the ID token, and at UserInfo. */
  claims: (user) => ({ email: `${user}@example.com`, email_verified: true, groups: ['staff'] }),
  userInfo: (_user) => ({}),
  /** Whether a sign-in with these parameters gets a refresh token. */
  renews: (_asked) => true,
  /** A second use of a refresh token ends its session, as at Keycloak. */
  singleUse: true,
  /** A user's second sign-in ends the first. */
  oneSessionPerUser: false,
  /** Fields that replace those of the answer to a renewal. */
  renewal: {},
  /** Resolves to a status to fail a request with, or to nothing to let it go on. */
  intercept: async (_path, _form) => undefined,
};

/** `quirks` replace parts of USUAL, and can be changed later. `calls` lists what the client has asked for directly. */
export async function startScriptedProvider(t, quirks = {}) {
  const [codes, refreshTokens, accessTokens] = [new Map(), new Map(), new Map()];
  const server = createServer((request, response) => void answer(request, response));
  const origin = `http://127.0.0.1:${(await serve(t, server)).port}`;
  const provider = {
    ...USUAL,
    ...quirks,
    origin,
    issuer: origin + (quirks.issuerPath ?? ''),
    key: newKey(),
    /** It signs with this key instead, and does not publish it. */
    forgedKey: undefined,
    calls: [],
    sessions: [],
    issued: [],
    reset: () => Object.assign(provider, USUAL, quirks, { forgedKey: undefined, calls: [] }),
    entry: (name, more) => ({
      name,
      issuer: provider.issuer,
      'client-id': CLIENT_ID,
      'client-secret': { secret: 'oidc' },
      allow: ANYONE,
      ...more,
    }),
    token(claims) {
      const key = provider.forgedKey ?? provider.key;
      const iat = Math.floor(Date.now() / 1000);
      const jwt = new SignJWT({ iss: provider.issuer, aud: CLIENT_ID, iat, exp: iat + 3600, ...claims });
      return jwt.setProtectedHeader({ alg: key.alg, kid: key.kid }).sign(key);
    },
  };

  async function tokensOf(session, more) {
    const [access_token, refresh_token] = [randomUUID(), randomUUID().padEnd(REFRESH_TOKEN_CHARACTERS, 'x')];
    accessTokens.set(access_token, session);
    refreshTokens.set(refresh_token, { session, isSpent: false });
    const id_token = await provider.token({ sub: session.user, ...provider.claims(session.user), ...more });
    provider.issued.push(access_token, refresh_token, id_token);
    return { token_type: 'Bearer', expires_in: 3600, access_token, id_token, ...(session.renews && { refresh_token }) };
  }

  async function grant(form) {
    if (form.grant_type === 'refresh_token') {
      const known = refreshTokens.get(form.refresh_token);
      if (known?.isSpent && provider.singleUse) known.session.hasEnded = true;
      if (!known || known.session.hasEnded) return undefined;
      known.isSpent = true;
      return { ...(await tokensOf(known.session)), ...provider.renewal };
    }
    const asked = codes.get(form.code);
    codes.delete(form.code);
    const challenge = createHash('sha256').update(form.code_verifier).digest('base64url');
    if (asked?.code_challenge !== challenge || asked.redirect_uri !== form.redirect_uri) return undefined;
    for (const each of provider.sessions) each.hasEnded ||= provider.oneSessionPerUser && each.user === asked.user;
    const session = { user: asked.user, renews: provider.renews(asked), hasEnded: false };
    provider.sessions.push(session);
    return tokensOf(session, { nonce: asked.nonce });
  }

  async function answer(request, response) {
    const { pathname: path, search, searchParams } = new URL(request.url, origin);
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const json = (body, status = 200) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    // The controller checks the client secret with a code that it has made up.
    const isCheck = form.redirect_uri?.endsWith('.invalid/');
    if (['/token', '/userinfo', '/revoke'].includes(path) && !isCheck) provider.calls.push(form.grant_type ?? path);
    const failure = await provider.intercept(path, form);
    if (failure) return response.writeHead(failure).end();

    const usualPath = `${provider.issuerPath.replace(/\/$/, '')}/.well-known/openid-configuration`;
    if (path + search === (provider.documentPath ?? usualPath)) {
      return json({
        issuer: provider.issuer,
        authorization_endpoint: `${origin}/authorize`,
        token_endpoint: `${origin}/token`,
        userinfo_endpoint: `${origin}/userinfo`,
        revocation_endpoint: `${origin}/revoke`,
        end_session_endpoint: `${origin}/logout`,
        jwks_uri: `${origin}/keys`,
        scopes_supported: ['openid', 'email', 'profile', 'offline_access'],
        ...provider.document,
      });
    }
    if (path === '/keys') return json({ keys: provider.keys ?? [{ ...provider.key, d: undefined }] });
    if (path === '/authorize') {
      const asked = Object.fromEntries(searchParams);
      if (!asked.user) return response.setHeader('content-type', 'text/html').end(LOGIN_PAGE);
      const code = randomUUID();
      codes.set(code, asked);
      const location = `${asked.redirect_uri}?${new URLSearchParams({ code, state: asked.state })}`;
      return response.writeHead(302, { location }).end();
    }
    if (path === '/userinfo') {
      const { user } = accessTokens.get(request.headers.authorization.slice('Bearer '.length));
      return json({ sub: user, ...provider.userInfo(user) });
    }
    if (path === '/logout') return json(Object.fromEntries(searchParams));
    if (!['/token', '/revoke'].includes(path)) return response.writeHead(404).end();

    if (request.headers.authorization !== `Basic ${btoa(`${CLIENT_ID}:${CLIENT_SECRET}`)}`) {
      return json({ error: 'invalid_client' }, 401);
    }
    if (path === '/revoke') {
      refreshTokens.get(form.token).session.hasEnded = true;
      return response.end();
    }
    const tokens = await grant(form);
    return tokens ? json(tokens) : json({ error: 'invalid_grant' }, 400);
  }

  return provider;
}
