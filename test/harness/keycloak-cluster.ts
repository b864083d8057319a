// The shipped manifests on the local cluster, with a real Keycloak and Services behind it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { openPage } from './browser.ts';
import { testAuthority, tlsSecret } from './certificates.ts';
import { send } from './client.ts';
import { lifetime } from './gateway.ts';
import { guarded, SHARED } from './guarded-gateway.ts';
import { PASSWORD, RECIPE, startKeycloak } from './keycloak.ts';
import { route, service } from './objects.ts';
import { allReady, gateways, listenerOf } from './pods.ts';
import { porticoCluster } from './portico-cluster.ts';
import { clientSecret, NAVIGATION, visitor } from './provider.ts';
import { waitFor } from './wait.ts';

/** Its realm, `corp`, has Keycloak's defaults, so no token of it expires during a test. */
export const CART = `${SHARED}/shop/cart/`;
/** Its realm, `brief`, has tokens of a few seconds, and ends a session whose refresh token is used twice. */
export const LIVE = `${SHARED}/shop/live/`;
/** It takes the sessions of `corp`, and the tokens of the recipe's program. */
export const ORDERS = `${SHARED}/shop/orders/`;
export const OPEN = `${SHARED}/shop/open/`;
export const LOGOUT = `${SHARED}/.portico/logout`;

const TOKEN_SECONDS = 5;
const BRIEF = { accessTokenLifespan: TOKEN_SECONDS, revokeRefreshToken: true, refreshTokenMaxReuse: 0 };

/** Returns once every token that the realm `brief` has issued so far has expired. */
export const tokensExpire = () => sleep((TOKEN_SECONDS + 2) * 1000);

export async function keycloakCluster() {
  const scope = lifetime();
  const authority = await testAuthority();
  const ca = authority.certificate;
  let starting;
  const portico = await porticoCluster({
    prepare(cluster) {
      scope.teardown(() => cluster.stop());
      starting = startKeycloak(scope, { address: cluster.nodeAddress, authority });
    },
  });
  const { cluster } = portico;
  const hosts = { '*.example.com': portico.external.address, [cluster.nodeAddress]: cluster.nodeAddress };
  const chromium = (await openPage(scope, { hosts })).page.context().browser();
  const keycloak = await starting;
  const corp = await realmOfRecipe(keycloak, 'corp');
  const brief = await realmOfRecipe(keycloak, 'brief', BRIEF);
  const app = await portico.backend(scope, 'app');
  await portico.apply(
    [corp.secret, brief.secret, { ...clientSecret('keycloak-ca'), data: { 'ca.crt': btoa(ca) } }],
    tlsSecret('knative-serving', 'default', await authority.issue(['*.example.com', '*.shop.example.com'])),
    service('shop/app', app),
    route('shop/open', 'app'),
    guarded('shop/cart', { provider: 'corp' }),
    guarded('shop/orders', { provider: 'corp', audiences: ['cart'] }),
    guarded('shop/live', { provider: 'brief' }),
  );

  const site = {
    portico,
    cluster,
    keycloak,
    corp,
    brief,
    app,
    ca,
    stop: scope.stop,
    signInPods: () => cluster.pods('knative-serving', 'portico-sign-in').filter((pod) => !pod.terminating),

    /** Writes the settings, with these providers. */
    configure: (providers = [corp.entry, brief.entry], more = {}) =>
      cluster.configure({
        'shared-hosts': 'apps.example.com',
        'certs-secret-name': 'default',
        'identity-providers': JSON.stringify(providers),
        ...more,
      }),

    /** Sends the request to each gateway pod. */
    sendToEach: (url, headers, options?) =>
      Promise.all(gateways(cluster).map((pod) => send(listenerOf(pod), url, { ca, headers, ...options }))),
    statuses: async (url, headers?) => (await site.sendToEach(url, headers)).map(({ status }) => status),
    untilStatus: (expected, url, headers?) =>
      waitFor(`each gateway to answer ${url} with ${expected}`, async () => {
        const statuses = await site.statuses(url, headers);
        if (statuses.join() !== `${expected},${expected}`) throw new Error(`they answer ${statuses}`);
        return true;
      }),
    /** Waits until both gateways send a browser from each of these URLs to Keycloak. */
    async untilSignInWorks(...urls) {
      await allReady('pods of the sign-in service', site.signInPods);
      for (const url of urls) await site.untilStatus(302, url, NAVIGATION);
    },

    /** A page of Chromium, in a profile of its own. */
    async browser(t) {
      const profile = await chromium.newContext({ ignoreHTTPSErrors: true });
      t.teardown(() => profile.close());
      profile.setDefaultTimeout(90_000);
      return profile.newPage();
    },

    /** Signs in without Chromium. The result is a `visitor`, which stops at a redirect that matches `stopAt`. */
    async visit(username, url, stopAt?) {
      const user = visitor({ external: portico.external, ca });
      const [, action] = /<form id="kc-form-login".*? action="(.*?)"/s.exec((await user.navigate(url)).body);
      const { headers } = await user.send(action.replaceAll('&amp;', '&'), {
        method: 'POST',
        headers: { 'content-type': 'application/x-www-form-urlencoded' },
        body: `${new URLSearchParams({ username, password: PASSWORD })}`,
      });
      return Object.assign(user, { last: await user.navigate(headers.location, stopAt) });
    },

    /** The lines, in the log of any pod that has run, that hold a JWT, a code or a client secret. */
    leaks() {
      const files = readdirSync(cluster.logFolder).filter((name) => name.includes('portico'));
      const lines = files.flatMap((name) => readFileSync(join(cluster.logFolder, name), 'utf8').split('\n'));
      const secrets = [corp, brief].map(({ client }) => client.secret);
      const leaking = (line) =>
        /eyJ[\w-]{10,}\.|[?&]code=/.test(line) || secrets.some((secret) => line.includes(secret));
      return { files, lines: lines.filter(leaking) };
    },
  };
  return site;
}

async function realmOfRecipe(keycloak, name, settings?) {
  const realm = await keycloak.createRealm(name, settings);
  const staff = await realm.admin('POST', '/groups', { name: 'staff' });
  const client = await realm.addClient(RECIPE.client);
  await realm.addClient({ ...RECIPE.program, clientId: 'terminal', secret: PASSWORD, directAccessGrantsEnabled: true });
  const asTerminal = { grant_type: 'password', client_id: 'terminal', client_secret: PASSWORD, password: PASSWORD };
  const secret = clientSecret(`${name}-oidc`, client.secret);
  const own = { name, issuer: realm.issuer, 'client-secret': { secret: `${name}-oidc` }, 'ca-secret': 'keycloak-ca' };
  return {
    ...realm,
    staff,
    client,
    secret,
    entry: { ...RECIPE.entry, ...own },
    /** A user's access token for ORDERS. */
    tokenOf: (username) => realm.token({ ...asTerminal, username }),
    addUser: (username, groups = ['/staff']) => realm.addUser(username, groups),
  };
}

/** Fills in Keycloak's login page, and resolves to the answer at which the redirects end. */
export async function logIn(page, username) {
  await page.fill('#username', username);
  await page.fill('#password', PASSWORD);
  const [answer] = await Promise.all([page.waitForNavigation(), page.click('#kc-login')]);
  return answer;
}

/** Opens the URL and signs in. It resolves to what the application saw. */
export async function signIn(page, username, url) {
  await page.goto(url);
  return (await logIn(page, username)).json();
}

/** A copy of the browser's cookies on the shared host, as request headers. */
export async function cookiesOf(page) {
  const cookies = await page.context().cookies(SHARED);
  return { cookie: cookies.map(({ name, value }) => `${name}=${value}`).join('; ') };
}

/** Fetches from a script of the page. It resolves to the user whom the application saw, or else to the status. */
export function fetchedUser(page, url, options = {}) {
  return page.evaluate(
    async ([target, init]) => {
      const response = await fetch(target, init);
      return response.ok ? (await response.json()).headers['x-portico-user'] : response.status;
    },
    [url, options],
  );
}

/** Has a script of the page fetch the URL again and again. The result stops that, and resolves to the distinct statuses. */
export async function startPolling(page, url) {
  await page.evaluate((target) => {
    window.statuses = new Set();
    window.polling = (async () => {
      for (let round = 0; round < 2000 && !window.stopped; round++) {
        const answers = await Promise.allSettled([fetch(`${target}a`), fetch(`${target}b`), fetch(`${target}c`)]);
        for (const { value, reason } of answers) window.statuses.add(value?.status ?? String(reason));
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
    })();
  }, url);
  return () =>
    page.evaluate(async () => {
      window.stopped = true;
      await window.polling;
      return [...window.statuses];
    });
}
