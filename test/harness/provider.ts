// A real OpenID provider, and a client that keeps cookies and follows redirects as a browser does.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { SignJWT } from 'jose';
import Provider from 'oidc-provider';
import { serve } from './backend.ts';
import { send } from './client.ts';

export const CLIENT_ID = 'portico';
export const CLIENT_SECRET = 'the-client-secret-of-the-tests';

export const ANYONE = [{ anyone: true }];

const USERS = {
  ada: { email: 'ada@example.com', email_verified: true, groups: ['staff', 'admins'] },
  bob: { email: 'bob@example.com', email_verified: true, groups: ['guests'] },
  // Her ID token does not fit into one cookie.
  eve: { groups: ['staff', ...Array.from({ length: 200 }, (_, index) => `department-number-${index}`)] },
};

const LOGIN_PAGE = '<form><input name="user"><button>Sign in</button></form>';
const HOUR = 3600;

export function newKey() {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return { ...privateKey.export({ format: 'jwk' }), kid: randomUUID(), alg: 'ES256', use: 'sig' };
}

export function clientSecret(name, value = CLIENT_SECRET) {
  const metadata = { namespace: 'knative-serving', name };
  return { apiVersion: 'v1', kind: 'Secret', metadata, data: { 'client-secret': btoa(value) } };
}

/**
 * `origins` are those that browsers may be sent back to. With `tls`, a certificate and its key, it speaks HTTPS under the
 * name `host`. `grants` lists each grant that its token endpoint has served.
 */
export async function startProvider(t, options = {}) {
  const { origins = ['https://unused.test'], callbackPath = '/.portico/callback', address, host, tls } = options;
  const redirectUris = origins.map((origin) => origin + callbackPath);
  let answer;
  const handle = (request, response) => (provider.down ? request.socket.destroy() : answer(request, response));
  const server = tls ? createTlsServer({ cert: tls.certificate, key: tls.key }, handle) : createServer(handle);
  const listening = await serve(t, server, address);
  const provider = {
    ...listening,
    issuer: `${tls ? 'https' : 'http'}://${host ?? listening.address}:${listening.port}`,
    down: false,
    grants: [],
    key: undefined,
    /** From now on it signs with a new key, and publishes no other. */
    rotate() {
      provider.key = newKey();
      answer = application(provider, redirectUris);
    },
    /** An entry of `identity-providers`. */
    entry: (name, more) => ({ name, issuer: provider.issuer, 'client-id': CLIENT_ID, allow: ANYONE, ...more }),
    /** A bearer token. A claim that is undefined is left out. */
    token(claims = {}, key = provider.key) {
      const usual = { iss: provider.issuer, aud: CLIENT_ID, sub: 'ada', exp: Math.floor(Date.now() / 1000) + HOUR };
      return new SignJWT({ ...usual, ...claims }).setProtectedHeader({ alg: key.alg, kid: key.kid }).sign(key);
    },
    bearer: async (claims, key) => ({ authorization: `Bearer ${await provider.token(claims, key)}` }),
  };
  provider.rotate();
  return provider;
}

function application({ issuer, key, grants }, redirectUris) {
  const oidc = new Provider(issuer, {
    jwks: { keys: [key] },
    clients: [
      {
        client_id: CLIENT_ID,
        client_secret: CLIENT_SECRET,
        redirect_uris: redirectUris,
        grant_types: ['authorization_code', 'refresh_token'],
        id_token_signed_response_alg: 'ES256',
      },
    ],
    pkce: { required: () => true },
    claims: { openid: ['sub'], email: ['email', 'email_verified'], groups: ['groups'] },
    conformIdTokenClaims: false,
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...USERS[sub] }) }),
    issueRefreshToken: () => true,
    cookies: { keys: ['for the tests'] },
    ttl: { AccessToken: HOUR, IdToken: HOUR, RefreshToken: HOUR, Grant: HOUR, Interaction: HOUR, Session: HOUR },
    renderError(context, error) {
      context.body = error;
    },
    features: {
      devInteractions: { enabled: false },
      rpInitiatedLogout: {
        logoutSource(context, form) {
          context.body = `<html>${form}<button form="op.logoutForm" name="logout" value="yes">Sign out</button></html>`;
        },
        postLogoutSuccessSource(context) {
          context.body = '<html>Signed out</html>';
        },
      },
    },
  });
  oidc.on('grant.success', ({ oidc: { params } }) => grants.push(params.grant_type));
  const callback = oidc.callback();

  return async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, issuer);
    if (!pathname.startsWith('/interaction/')) return callback(request, response);
    const accountId = searchParams.get('user');
    if (!accountId) return response.setHeader('content-type', 'text/html').end(LOGIN_PAGE);
    const grant = new oidc.Grant({ accountId, clientId: CLIENT_ID });
    grant.addOIDCScope('openid email groups');
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    await oidc.interactionFinished(request, response, result);
  };
}

export const NAVIGATION = { 'sec-fetch-mode': 'navigate', accept: 'text/html' };

/** A user of the gateway, who fills in any provider's login page. `cookies(host)` is the jar of one host. */
export function visitor(gateway, user) {
  const jars = new Map();
  const self = {
    cookies: (host) => jars.get(host) ?? jars.set(host, new Map()).get(host),
    cookie: (host) => [...self.cookies(host)].map((pair) => pair.join('=')).join('; '),
    /** Sends one request, with the host's cookies. */
    async send(url, { headers, ...options } = {}) {
      const { host, hostname, port } = new URL(url);
      const target = port ? { address: hostname, http: Number(port) } : gateway.external;
      const cookie = [headers?.cookie, self.cookie(host)].filter(Boolean).join('; ');
      const answer = await send(target, url, { ca: gateway.ca, ...options, headers: { ...headers, cookie } });
      for (const line of answer.headers['set-cookie'] ?? []) {
        const [, name, value] = /^([^=]*)=([^;]*)/.exec(line);
        if (/Max-Age=0|1970/i.test(line)) self.cookies(host).delete(name);
        else self.cookies(host).set(name, value);
      }
      return answer;
    },
    /** Follows redirects, but none that matches `stopAt`. The answer has the last `url`. */
    async navigate(start, stopAt?) {
      let url = start;
      for (let hops = 0; hops < 20; hops++) {
        if (stopAt?.test(url)) return { url };
        const answer = await self.send(url, { headers: NAVIGATION });
        if (answer.body === LOGIN_PAGE) url += `?user=${user}`;
        else if (answer.headers.location) url = new URL(answer.headers.location, url).href;
        else return { ...answer, url };
      }
      throw new Error(`too many redirects, to ${url}`);
    },
  };
  return self;
}
