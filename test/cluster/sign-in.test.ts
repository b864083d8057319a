// Chromium signs in at a real Keycloak, through two gateways and two pods of the sign-in service.
import { randomBytes, randomUUID } from 'node:crypto';
import test from 'ava';
import { send } from '../harness/client.ts';
import { netPortico } from '../harness/command.ts';
import { guarded, SHARED } from '../harness/guarded-gateway.ts';
import { RECIPE } from '../harness/keycloak.ts';
import {
  CART,
  cookiesOf,
  fetchedUser,
  keycloakCluster,
  LIVE,
  LOGOUT,
  logIn,
  OPEN,
  ORDERS,
  signIn,
  startPolling,
  tokensExpire,
} from '../harness/keycloak-cluster.ts';
import { route, service, withPolicy } from '../harness/objects.ts';
import { NAVIGATION, visitor } from '../harness/provider.ts';
import { waitFor } from '../harness/wait.ts';

const ADMIN = `${SHARED}/shop/admin/`;
const FEED = `${SHARED}/shop/feed/`;
const SLOW = `${SHARED}/shop/slow/`;
/** Browsers count this host as the same site as the shared one, so its requests carry the session's cookies. */
const SIBLING = 'https://open.shop.example.com';
let site;
let corp;
let brief;
let providers;
/** The answers that the application at SLOW has not given yet. */
const held = [];

test.before(async () => {
  site = await keycloakCluster();
  ({ corp, brief } = site);
  const slow = await site.portico.backend(undefined, 'slow', { handle: (_, response) => held.push(response) });
  const checkout = [{ claim: 'kubernetes.io.serviceaccount.name', values: ['checkout'] }];
  await site.portico.apply(
    service('shop/slow', slow),
    route('shop/slow', 'slow', { labels: withPolicy('live') }),
    guarded('shop/admin', { provider: 'corp', allow: [{ claim: 'groups', values: ['/admins'] }] }),
    guarded('shop/feed', { provider: 'corp' }, { spec: { cors: { allowOrigins: [SIBLING], allowCredentials: true } } }),
    guarded('shop/api', { provider: 'cluster', audiences: ['api'], allow: checkout }),
  );
  providers = [corp.entry, brief.entry, { name: 'cluster', issuer: 'kubernetes' }];
  await site.configure(providers);
  await site.untilSignInWorks(CART, LIVE, ADMIN, FEED, ORDERS, SLOW);
});
test.after.always(() => site?.stop());

/** Makes a new user of the realm, who signs in at the URL in a new Chromium. */
async function newcomer(t, realm, url, groups?) {
  const name = `user-${randomUUID().slice(0, 8)}`;
  const id = await realm.addUser(name, groups);
  const page = await site.browser(t);
  return { name, id, page, seen: await signIn(page, name, url) };
}

const mapper = (protocolMapper, config) => ({ name: randomUUID(), protocol: 'openid-connect', protocolMapper, config });
const atKeycloak = (page) => page.url().startsWith(site.keycloak.origin);
const postsOf = (id) =>
  site.app.requests.filter(({ method, headers }) => method === 'POST' && headers['x-portico-user'] === id);

/** Resolves to what the application saw, or to `refused`. */
function openSocket(page, url) {
  return page.evaluate(
    (target) =>
      new Promise((resolve) => {
        const socket = new WebSocket(target);
        socket.onopen = () => socket.send('hello');
        socket.onmessage = ({ data }) => resolve(JSON.parse(data));
        socket.onerror = () => resolve('refused');
      }),
    url.replace('https', 'wss'),
  );
}

async function postForm(page, action) {
  await page.setContent(`<form method="post" action="${action}"><input name="text" value="a-long-letter"><button>`);
  const [answer] = await Promise.all([page.waitForNavigation(), page.click('button')]);
  return answer;
}

test.serial('by the recipe, a user signs in once for all mounts, and no application sees the session', async (t) => {
  const id = await corp.addUser('ada');
  const page = await site.browser(t);
  await page.goto(OPEN);
  t.is(await fetchedUser(page, CART), 401);

  const identity = { 'x-portico-user': id, 'x-portico-email': 'ada@example.com', 'x-portico-groups': '/staff' };
  const headers = { ...identity, cookie: undefined, authorization: undefined };
  t.like(await signIn(page, 'ada', `${CART}items?q=1`), { url: '/items?q=1', headers });
  t.is(page.url(), `${CART}items?q=1`);
  t.is(await fetchedUser(page, ORDERS), id);
  t.like(await openSocket(page, CART), { text: 'hello', headers });
  t.deepEqual(await site.statuses(CART, await cookiesOf(page)), [200, 200]);

  t.like(await (await page.goto(OPEN)).json(), { headers: { 'x-portico-user': undefined, cookie: undefined } });
  t.is(await page.evaluate(() => document.cookie), '');
  t.deepEqual([corp.events('CODE_TO_TOKEN', id), corp.events('REFRESH_TOKEN', id)], [1, 0]);
  t.deepEqual(await corp.admin('GET', `/users/${id}/offline-sessions/${corp.client.id}`), []);
});

test.serial("by the recipe, a program's token opens the Services of its audience only", async (t) => {
  const { id, secret } = await corp.addClient(RECIPE.program);
  const account = await corp.admin('GET', `/clients/${id}/service-account-user`);
  t.is(account.username, 'service-account-checkout');
  const bearer = async () => {
    const token = await corp.token({ grant_type: 'client_credentials', client_id: 'checkout', client_secret: secret });
    return { authorization: `Bearer ${token}` };
  };
  t.deepEqual(await site.statuses(ORDERS, await bearer()), [403, 403]);
  await corp.admin('PUT', `/users/${account.id}/groups/${corp.staff}`);
  t.deepEqual(await site.statuses(ORDERS, await bearer()), [200, 200]);
  t.deepEqual(await site.statuses(CART, await bearer()), [401, 401]);
});

test.serial('a page that polls in two tabs fails no request over three lifetimes of single-use tokens', async (t) => {
  const { id, page } = await newcomer(t, brief, LIVE);
  const second = await page.context().newPage();
  await second.goto(LIVE);
  const stops = [await startPolling(page, LIVE), await startPolling(second, LIVE)];
  await waitFor('three renewals', () => brief.events('REFRESH_TOKEN', id) >= 3, { intervalMs: 500 });
  t.deepEqual(await Promise.all(stops.map((stop) => stop())), [[200], [200]]);
  t.is(brief.events('REFRESH_TOKEN_ERROR', id), 0);
});

test.serial('a session is renewed once for all gateways, and late requests with the old cookie pass', async (t) => {
  const id = await brief.addUser('bea');
  const user = await site.visit('bea', LIVE);
  const old = { cookie: user.cookie('apps.example.com') };
  await tokensExpire();
  const before = brief.events('REFRESH_TOKEN', id);
  const twelve = await Promise.all(Array.from({ length: 6 }, () => site.statuses(LIVE, old)));
  t.deepEqual(twelve.flat(), Array(12).fill(200));
  t.is(brief.events('REFRESH_TOKEN', id), before + 1);

  // None of those answers has reached the user, as if each had been aborted. By now their tokens have expired too.
  await tokensExpire();
  t.is((await user.send(LIVE)).status, 200);
  t.deepEqual(await site.statuses(LIVE, old), [200, 200]);
  t.is(brief.events('REFRESH_TOKEN_ERROR', id), 0);
});

test.serial('an upload and a WebSocket renew a session too', async (t) => {
  const { id, page } = await newcomer(t, brief, LIVE);
  await tokensExpire();
  const received = await page.evaluate(async (url) => {
    const response = await fetch(url, { method: 'POST', body: 'x'.repeat(5_000_000) });
    return (await response.json()).body.length;
  }, LIVE);
  t.is(received, 5_000_000);

  await tokensExpire();
  const [before, cookies] = [brief.events('REFRESH_TOKEN', id), await cookiesOf(page)];
  t.like(await openSocket(page, LIVE), { headers: { 'x-portico-user': id } });
  t.is(brief.events('REFRESH_TOKEN', id), before + 1);
  t.notDeepEqual(await cookiesOf(page), cookies);
});

test.serial("a host's cookies are of no use on another, fresh or due", async (t) => {
  await corp.addUser('cyd');
  const id = await brief.addUser('cyd');
  const cookies = async (url) => ({ cookie: (await site.visit('cyd', url)).cookie('apps.example.com') });
  const [fresh, due] = [await cookies(CART), await cookies(LIVE)];
  t.deepEqual(await site.statuses('https://cart.shop.example.com/', fresh), [401, 401]);
  await tokensExpire();
  const before = brief.events('REFRESH_TOKEN', id);
  t.deepEqual(await site.statuses('https://live.shop.example.com/', due), [401, 401]);
  t.is(brief.events('REFRESH_TOKEN', id), before);
  t.deepEqual([await site.statuses(CART, fresh), await site.statuses(LIVE, due)].flat(), Array(4).fill(200));
});

test.serial("a sibling host's page cannot act as the user, unless cors allows it with credentials", async (t) => {
  const { id, page } = await newcomer(t, corp, CART);
  await page.goto(SIBLING);
  t.is(await openSocket(page, CART), 'refused');
  await page.evaluate((url) => fetch(url, { method: 'POST', mode: 'no-cors', credentials: 'include' }), CART);
  t.is((await postForm(page, CART)).status(), 401);
  t.regex(await page.innerText('body'), /Another site/);
  t.deepEqual(postsOf(id), []);

  await page.goto(SIBLING);
  t.is(await fetchedUser(page, FEED, { method: 'POST', credentials: 'include' }), id);
  t.like(await openSocket(page, FEED), { headers: { 'x-portico-user': id } });
  await page.goto(OPEN);
  t.like(await (await postForm(page, CART)).json(), { body: 'text=a-long-letter', headers: { 'x-portico-user': id } });
});

test.serial('claims come from UserInfo too, and a session keeps only those that a policy needs', async (t) => {
  const ballast = randomBytes(15_000).toString('hex');
  for (const [name, value] of Object.entries({ department: 'sales', biography: ballast })) {
    const config = { 'claim.name': name, 'claim.value': value, 'userinfo.token.claim': 'true' };
    const path = `/clients/${corp.client.id}/protocol-mappers/models`;
    const id = await corp.admin('POST', path, mapper('oidc-hardcoded-claim-mapper', config));
    t.teardown(() => corp.admin('DELETE', `${path}/${id}`));
  }
  const { id, page } = await newcomer(t, corp, CART);
  t.true((await cookiesOf(page)).cookie.length < ballast.length / 4);

  // This policy is younger than the session.
  const sales = `${SHARED}/shop/sales/`;
  await site.portico.apply(
    guarded('shop/sales', { provider: 'corp', allow: [{ claim: 'department', values: ['sales'] }] }),
  );
  await site.portico.ready('shop/sales');
  t.like(await (await page.goto(sales)).json(), { headers: { 'x-portico-user': id } });
});

test.serial('the page of a denial names the account, and offers to sign out', async (t) => {
  const { name, page } = await newcomer(t, corp, CART);
  t.is(await fetchedUser(page, ADMIN), 403);
  t.is((await page.goto(ADMIN)).status(), 403);
  t.true((await page.innerText('body')).includes(`${name}@example.com`));
  await page
    .getByText(/sign out/i)
    .last()
    .click();
  await page.waitForURL(`${site.keycloak.origin}/**`);
  t.is((await page.goto(ADMIN)).status(), 200);
  t.true(await page.isVisible('#username'));
});

test.serial('a callback that cannot be finished begins the sign-in again', async (t) => {
  const id = await corp.addUser('dee');
  const page = await site.browser(t);
  const path = `items?q=${'long'.repeat(480)}`;
  await page.goto(CART + path);
  // So it is for a user who takes long to log in, or who has bookmarked the login page.
  await page.context().clearCookies({ name: /portico\./ });
  t.like(await (await logIn(page, 'dee')).json(), { url: `/${path}`, headers: { 'x-portico-user': id } });
});

test.serial("what changes at Keycloak counts from the session's next renewal", async (t) => {
  const changes = {
    moved: (id) => brief.admin('DELETE', `/users/${id}/groups/${brief.staff}`),
    disabled: (id) => brief.admin('PUT', `/users/${id}`, { enabled: false }),
    'signed-out': (id) => brief.admin('POST', `/users/${id}/logout`),
    untouched: () => {},
  };
  const users = [];
  for (const [name, change] of Object.entries(changes)) {
    const id = await brief.addUser(name);
    users.push(await site.visit(name, LIVE));
    t.is(users.at(-1).last.status, 200);
    await change(id);
  }
  await tokensExpire();
  t.deepEqual(await Promise.all(users.map(async (user) => (await user.send(LIVE)).status)), [403, 401, 401, 200]);
  t.regex((await users[2].navigate(LIVE)).body, /kc-form-login/);
});

test.serial('a session ends at max-session-age, though Keycloak would renew it', async (t) => {
  const aging = `${SHARED}/shop/aging/`;
  await site.configure([...providers, { ...corp.entry, name: 'aging', 'max-session-age': '10s' }]);
  await site.portico.apply(guarded('shop/aging', { provider: 'aging' }));
  await site.untilSignInWorks(aging);
  await corp.addUser('gil');
  const user = await site.visit('gil', aging);
  t.is(user.last.status, 200);
  await site.untilStatus(401, aging, { cookie: user.cookie('apps.example.com') });
});

test.serial('a form that is sent after the end of a session gets a page, and can be sent again', async (t) => {
  const { id, page } = await newcomer(t, corp, CART);
  await page.context().clearCookies({ name: /portico\./ });
  const answer = await postForm(page, `${CART}letters`);
  t.deepEqual([answer.status(), await page.innerText('h1')], [401, 'Your form was not sent']);
  t.false(site.app.requests.some(({ url }) => url === '/letters'));

  const [tab] = await Promise.all([page.context().waitForEvent('page'), page.click('a')]);
  await tab.getByText(id).waitFor();
  t.like(await (await page.reload()).json(), { method: 'POST', url: '/letters', body: 'text=a-long-letter' });
});

test.serial('sign-out ends the session at Keycloak, for every copy, and for an answer that comes late', async (t) => {
  const { id, page } = await newcomer(t, brief, LIVE);
  const copy = await cookiesOf(page);
  await tokensExpire();
  const tab = await page.context().newPage();
  const late = tab.goto(SLOW);
  await waitFor('the request that has renewed the session', () => held.length === 1);

  await page.goto(LOGOUT);
  t.true(atKeycloak(page));
  t.regex(await page.innerText('h1'), /You are logged out/);
  t.deepEqual(await cookiesOf(page), { cookie: '' });
  t.deepEqual(await brief.admin('GET', `/users/${id}/sessions`), []);
  t.is(brief.events('REVOKE_GRANT', id), 1);
  t.deepEqual(await site.statuses(LIVE, copy), [401, 401]);

  held.pop().end('late');
  await late;
  await tokensExpire();
  t.is(await fetchedUser(tab, LIVE), 401);
  await tab.goto(LIVE);
  t.true(await tab.isVisible('#username'));
});

test.serial(
  'a user with 200 groups reaches a Node server with default limits, in the browser and by token',
  async (t) => {
    const groups = Array.from({ length: 199 }, () => randomUUID());
    await corp.admin('POST', '/partialImport', { groups: groups.map((name) => ({ name, path: `/${name}` })) });
    const paths = ['/staff', ...groups.map((name) => `/${name}`)];
    const { name, id, page, seen } = await newcomer(t, corp, CART, paths);
    t.deepEqual(seen.headers['x-portico-groups'].split(',').sort(), paths.sort());
    t.like(await openSocket(page, CART), { headers: { 'x-portico-user': id } });
    t.is((await page.goto(OPEN)).status(), 200);

    const authorization = `Bearer ${await corp.tokenOf(name)}`;
    for (const { status, json } of await site.sendToEach(ORDERS, { authorization })) {
      t.like({ status, ...json?.headers }, { status: 200, authorization, 'x-portico-groups': '/staff' });
      t.is(json.headers['x-portico-groups-truncated'], 'true');
    }

    await page.goto(LOGOUT);
    t.true(atKeycloak(page));
    t.is(corp.events('REVOKE_GRANT', id), 1);
    t.deepEqual(await cookiesOf(page), { cookie: '' });
  },
);

test.serial('Keycloak replaces its signing key, and nobody is signed out', async (t) => {
  const { id, page } = await newcomer(t, brief, LIVE);
  const stop = await startPolling(page, LIVE);
  const [old] = await brief.admin('GET', '/components?name=rsa-generated');
  await brief.admin('POST', '/components', { ...old, id: undefined, name: 'new', config: { priority: ['200'] } });
  await brief.admin('DELETE', `/components/${old.id}`);
  const before = brief.events('REFRESH_TOKEN', id);
  await waitFor('two renewals', () => brief.events('REFRESH_TOKEN', id) >= before + 2, { intervalMs: 500 });
  t.deepEqual(await stop(), [200]);
});

test.serial('a service-account token of the audience is taken, also from pods', async (t) => {
  const { cluster, external, local } = site.portico;
  for (const name of ['checkout', 'other']) await cluster.kubectl(['-n', 'shop', 'create', 'serviceaccount', name]);
  const status = async (account, audience, listener, url) => {
    const token = await cluster.kubectl(['-n', 'shop', 'create', 'token', account, '--audience', audience]);
    const { json, status } = await send(listener, url, { headers: { authorization: `Bearer ${token.trim()}` } });
    return json?.headers?.['x-portico-user'] ?? status;
  };
  for (const way of [
    [external, 'http://api.shop.example.com/'],
    [local, 'http://api.shop.svc.cluster.local/'],
  ]) {
    t.is(await status('checkout', 'api', ...way), 'system:serviceaccount:shop:checkout');
    t.is(await status('checkout', 'elsewhere', ...way), 401);
    t.is(await status('other', 'api', ...way), 403);
  }
});

test.serial('doctor checks each provider, and prints the redirect URIs', async (t) => {
  const { stdout } = await netPortico(['doctor', '--kubeconfig', site.cluster.kubeconfig]);
  t.regex(stdout, /corp: \S+ answers/);
  t.regex(stdout, /cluster: kubernetes answers, with 1 key/);
  t.regex(stdout, /redirect URIs: https:\/\/apps\.example\.com\/\.portico\/callback, https:\/\/admin\.shop/);
  t.false(stdout.includes(corp.client.secret));
});

test.serial('with sign-in-host, one redirect URI serves every host, for the browser that began', async (t) => {
  const own = 'https://cart.shop.example.com/items?q=1';
  const id = await corp.addUser('eli');
  const page = await site.browser(t);
  await page.goto(own);
  t.regex(await page.innerText('body'), /Invalid parameter: redirect_uri/);

  await site.configure(providers, { 'sign-in-host': 'apps.example.com' });
  await site.portico.ready('shop/cart');
  await waitFor('both pods of the service to know the setting', async () => {
    const tries = Array.from({ length: 8 }, () =>
      visitor({ external: site.portico.external, ca: site.ca }).navigate(own),
    );
    return (await Promise.all(tries)).every(({ status }) => status === 200);
  });
  t.like(await signIn(page, 'eli', own), { url: '/items?q=1', headers: { 'x-portico-user': id } });
  t.is(page.url(), own);
  t.deepEqual(await site.statuses(CART, await cookiesOf(page)), [401, 401], 'the sign-in host has no session');

  const beginner = await site.visit('eli', own, /^https:\/\/cart\.shop\.example\.com\/\.portico\//);
  const stranger = visitor({ external: site.portico.external, ca: site.ca });
  await stranger.send(own, { headers: NAVIGATION });
  await stranger.navigate(beginner.last.url);
  t.is((await stranger.send(own)).status, 401);
  t.is((await beginner.navigate(beginner.last.url)).json.headers['x-portico-user'], id);
});

test.serial('two hosts renew the sessions of one login at Keycloak, each with its own single-use token', async (t) => {
  const own = 'https://live.shop.example.com/';
  await brief.addUser('fay');
  const user = await site.visit('fay', LIVE);
  t.is((await user.navigate(own)).json.backend, 'app');
  await tokensExpire();
  t.deepEqual([(await user.send(LIVE)).status, (await user.send(own)).status], [200, 200]);
});

test.serial('no log holds a token or a client secret', (t) => {
  const { files, lines } = site.leaks();
  for (const name of ['controller', 'gateway', 'sign-in']) t.regex(files.join(), new RegExp(name));
  t.deepEqual(lines, []);
});
