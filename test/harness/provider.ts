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
  // Her session does not fit into one cookie.
  eve: { groups: ['staff', ...Array.from({ length: 200 }, (_, index) => `department-number-${index}`)] },
};

export const LOGIN_PAGE = '<form><input name="user"><button>Sign in</button></form>';
const HOUR = 3600;
const FORTNIGHT = 14 * 24 * HOUR;

export function newKey() {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return { ...privateKey.export({ format: 'jwk' }), kid: randomUUID(), alg: 'ES256', use: 'sig' };
}

export function clientSecret(name, value = CLIENT_SECRET) {
  const metadata = { namespace: 'knative-serving', name };
  return { apiVersion: 'v1', kind: 'Secret', metadata, data: { 'client-secret': btoa(value) } };
}

/**
 * It has oidc-provider's defaults: claims come from UserInfo alone, and a refresh token only with `prompt=consent`.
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
    claims: { openid: ['sub'], email: ['email', 'email_verified'], groups: ['groups'] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...USERS[sub] }) }),
    cookies: { keys: ['for the tests'] },
    // These are its own lifetimes. It prints a notice for each that is not written.
    ttl: {
      AccessToken: HOUR,
      IdToken: HOUR,
      Interaction: HOUR,
      RefreshToken: FORTNIGHT,
      Grant: FORTNIGHT,
      Session: FORTNIGHT,
    },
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
    grant.addOIDCScope('openid email groups offline_access');
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    await oidc.interactionFinished(request, response, result);
  };
}

export const NAVIGATION = { 'sec-fetch-mode': 'navigate', accept: 'text/html' };

/** A user of the gateway, who fills in any provider's login page. `cookies(host)` is the jar of one host. */
export function visitor(gateway, user) {
  const jars = new Map();
  const paths = new Map();
  const self = {
    cookies: (host) => jars.get(host) ?? jars.set(host, new Map()).get(host),
    /** The Cookie header for a path of the host. */
    cookie: (host, path = '/') =>
      [...self.cookies(host)]
        .filter(([name]) => path.startsWith(paths.get(name) ?? '/'))
        .map((pair) => pair.join('='))
        .join('; '),
    /** Sends one request, with the host's cookies. */
    async send(url, { headers, ...options } = {}) {
      const { host, hostname, port, pathname } = new URL(url);
      const target = port ? { address: hostname, http: Number(port), https: Number(port) } : gateway.external;
      const cookie = [headers?.cookie, self.cookie(host, pathname)].filter(Boolean).join('; ');
      const limits = { ca: gateway.ca, maxHeaderSize: 256 * 1024 };
      const answer = await send(target, url, { ...limits, ...options, headers: { ...headers, cookie } });
      for (const line of answer.headers['set-cookie'] ?? []) {
        const [, name, value] = /^([^=]*)=([^;]*)/.exec(line);
        if (name.startsWith('__Secure-')) paths.set(name, /Path=([^;]*)/.exec(line)?.[1]);
        if (/Max-Age=0|expires=[^;]*1970/i.test(line)) self.cookies(host).delete(name);
        else if (name.length + value.length <= 4096) self.cookies(host).set(name, value);
      }
      return answer;
    },
    /** Follows redirects, but none that matches `stopAt`. The answer has the last `url`. */
    async navigate(start, stopAt?) {
      let url = start;
      for (let hops = 0; hops < 20; hops++) {
        if (stopAt?.test(url)) return { url };
        const answer = await self.send(url, { headers: NAVIGATION });
        if (answer.body === LOGIN_PAGE) url += `${url.includes('?') ? '&' : '?'}user=${user}`;
        else if (answer.headers.location) url = new URL(answer.headers.location, url).href;
        else return { ...answer, url };
      }
      throw new Error(`too many redirects, to ${url}`);
    },
  };
  return self;
}
