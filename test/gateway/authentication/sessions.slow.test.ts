// The life of a session, and its bad days, at a scripted provider whose refresh tokens are single-use.
import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { providerReports } from '../../../src/features/authentication/providers/diagnostics.ts';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket, send } from '../../harness/client.ts';
import { eventually, sharedScenarios } from '../../harness/gateway.ts';
import { guarded, SHARED, signInConfigured, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { kingress, path, route, rule, service, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { CLIENT_SECRET, clientSecret, NAVIGATION, newKey, visitor } from '../../harness/provider.ts';
import { startScriptedProvider } from '../../harness/scripted-provider.ts';

const HOST = 'apps.example.com';
const CART = `${SHARED}/shop/cart/`;
const OWN = 'https://cart.shop.example.com';
const LOGOUT = `${SHARED}/.portico/logout`;
const MINUTE = 60_000;
const EXPIRED = 61 * MINUTE;
const AT_CALLBACK = /^https:[^?]*\/\.portico\/callback/;
const FORM = { method: 'POST', body: 'a=1', headers: { ...NAVIGATION, 'sec-fetch-site': 'same-origin' } };

const userIn = (answer) => answer.json?.headers?.['x-portico-user'] ?? answer.status;
const headingOf = ({ body }) => /<h1>(.*)<\/h1>/.exec(body)?.[1];
const linkOf = ({ body }) => /<a href="([^"]*)"/.exec(body)?.[1];
const renewalsAt = ({ calls }) => calls.filter((call) => call === 'refresh_token').length;
const groups = (count) =>
  Array.from({ length: count }, (_, index) => `0f8fad5b-d9cb-469f-a165-${String(index).padStart(12, '0')}`);

const scenario = sharedScenarios(
  test,
  async (file, shards) => {
    const [corp, other] = [await startScriptedProvider(file), await startScriptedProvider(file)];
    const held = [];
    const handle = (_, response) => held.push(() => response.end());
    const cors = { allowOrigins: ['https://spa.shop.example.com'], allowCredentials: true };
    const gateway = await startGuardedGateway({
      shards,
      providers: [corp.entry('corp', { 'max-session-age': '8h' }), other.entry('other')],
      more: { 'sign-in-host': HOST },
      objects: [
        clientSecret('oidc'),
        guarded('shop/cart', { provider: 'corp', audiences: ['cart'] }),
        guarded('shop/api', { provider: 'corp' }, { spec: { cors, clusterLocal: true } }),
        guarded('shop/admin', {
          provider: 'corp',
          audiences: ['admin'],
          allow: [{ claim: 'groups', values: ['admins'] }],
        }),
        service('shop/slow', await startBackend(file, 'slow', { handle })),
        route('shop/slow', 'slow', { labels: withPolicy('cart') }),
        kingress('shop/any', rule([], path('web')), { labels: withPolicy('cart') }),
      ],
    });
    file.teardown(gateway.stop);
    const signedIn = async (user, agoMs = 0) => {
      const browser = visitor(gateway, user);
      const answer = await gateway.ago(agoMs, () => browser.navigate(CART));
      if (userIn(answer) !== user) throw new Error(`${user} could not sign in: ${answer.status} ${answer.body}`);
      corp.calls = [];
      return browser;
    };
    const restartPods = async () => {
      gateway.signIn.stop();
      await gateway.signIn.start();
      await gateway.settled();
    };
    return { gateway, corp, other, held, signedIn, restartPods };
  },
  ({ corp }) => corp.reset(),
);

scenario(
  'a session is checked after 5 minutes, and the provider is asked only once its token has expired',
  async (t, { corp, signedIn }) => {
    const [fresh, due, expired] = [
      await signedIn('a', 4 * MINUTE),
      await signedIn('b', 6 * MINUTE),
      await signedIn('c', EXPIRED),
    ];
    t.like(await fresh.send(CART), { status: 200, headers: { 'set-cookie': undefined } });
    t.is((await due.send(CART)).headers['set-cookie'].length, 1);
    t.deepEqual(corp.calls, []);
    corp.claims = () => ({ groups: ['admins'] });
    t.is(userIn(await expired.send(`${SHARED}/shop/admin/`)), 'c');
    t.deepEqual(corp.calls, ['refresh_token', '/userinfo']);
    t.like(await expired.send(CART), { status: 200, headers: { 'set-cookie': undefined } });
  },
);

scenario(
  'requests that meet the expiry together renew once, and so does one that still has the old cookies',
  async (t, { gateway, corp, signedIn }) => {
    // Each of these sessions has one chance in two of going to either pod.
    for (const user of ['a', 'b', 'c', 'd', 'e', 'f']) {
      const cookie = (await signedIn(user, EXPIRED)).cookie(HOST);
      const answers = await Promise.all(Array.from({ length: 12 }, () => gateway.get(CART, { cookie })));
      answers.push(await gateway.get(CART, { cookie: `connect.sid=first; ${cookie}` }));
      t.deepEqual([...new Set(answers.map(userIn))], [user]);
      t.is(renewalsAt(corp), 1);
    }
  },
);

scenario.onOneTable(
  'the cookies from before two renewals get the newest result, for a few minutes',
  async (t, { gateway, corp, signedIn }) => {
    const ada = await signedIn('ada', EXPIRED + 2 * MINUTE);
    const cookie = ada.cookie(HOST);
    corp.claims = () => ({ exp: Math.floor(Date.now() / 1000) + 10 });
    await gateway.ago(2 * MINUTE, () => ada.send(CART));
    corp.claims = () => ({});
    await ada.send(CART);
    t.is(userIn(await gateway.get(CART, { cookie })), 'ada');
    t.is(renewalsAt(corp), 2);
    t.is(userIn(await gateway.ago(-6 * MINUTE, () => gateway.get(CART, { cookie }))), 401);
  },
);

scenario(
  'an upload, a WebSocket and a request that is denied all renew, and keep the result',
  async (t, { gateway, corp, signedIn }) => {
    const [uploader, denied, listener] = [
      await signedIn('a', EXPIRED),
      await signedIn('b', EXPIRED),
      await signedIn('c', EXPIRED),
    ];
    const body = 'x'.repeat(8_000_000);
    t.true((await uploader.send(CART, { method: 'PUT', body })).json.body === body);
    t.is((await denied.send(`${SHARED}/shop/admin/`)).status, 403);
    for (const browser of [uploader, denied]) t.is((await browser.send(CART)).headers['set-cookie'], undefined);
    const headers = { cookie: listener.cookie(HOST) };
    const finishRequest = (request) =>
      request.on('upgrade', ({ headers }) => lines.push(...headers['set-cookie'])).end();
    const lines = [];
    const socket = await openWebSocket(t, gateway.external, CART.replace('https', 'ws'), { headers, finishRequest });
    t.regex(lines.join(), /portico\.corp\.refresh=ey/);
    t.like((await socket.echo('')).headers, { 'x-portico-user': 'c', cookie: undefined });
    t.is(renewalsAt(corp), 3);
  },
);

scenario.onOneTable(
  'a session ends when the provider refuses, names another user, or it is older than max-session-age',
  async (t, { gateway, corp, signedIn }) => {
    const [old, swapped, revoked] = [
      await signedIn('a', 481 * MINUTE),
      await signedIn('b', EXPIRED),
      await signedIn('c', EXPIRED),
    ];
    const cookie = revoked.cookie(HOST);
    corp.sessions.at(-1).hasEnded = true;
    corp.claims = () => ({ sub: 'root' });
    corp.userInfo = () => ({ sub: 'root' });
    for (const browser of [old, swapped, revoked]) {
      t.is(userIn(await browser.send(CART)), 401);
      t.notRegex(browser.cookie(HOST), /portico\.corp/);
    }
    t.is(userIn(await gateway.get(CART, { cookie, 'user-agent': 'ended' })), 401);
    t.like(await gateway.logged('ended'), { refusal: 'stale_session' });
    t.is(renewalsAt(corp), 2);
  },
);

scenario(
  'after a sign-out no copy renews, also after a restart, and the token is revoked',
  async (t, { gateway, corp, signedIn, restartPods }) => {
    const [ada, elsewhere] = [await signedIn('ada', 6 * MINUTE), await signedIn('ada', 6 * MINUTE)];
    const cookie = ada.cookie(HOST);
    t.is((await ada.send(LOGOUT, { headers: { ...NAVIGATION, 'sec-purpose': 'prefetch' } })).status, 403);
    const landed = await ada.navigate(LOGOUT);
    t.true(corp.issued.includes(landed.json.id_token_hint));
    t.deepEqual(corp.calls, ['/revoke']);
    t.is(ada.cookie(HOST, '/.portico/logout'), '');
    await restartPods();
    t.is(userIn(await gateway.get(CART, { cookie })), 401);
    t.is(userIn(await elsewhere.send(CART)), 'ada');
  },
);

scenario(
  'an answer that renewed the session, and arrives after a sign-out, does not bring it back',
  async (t, { corp, held, signedIn }) => {
    const ada = await signedIn('ada', EXPIRED);
    const slow = ada.send(`${SHARED}/shop/slow/`);
    await eventually('the request to arrive', () => held.length > 0);
    await ada.send(LOGOUT);
    held.pop()();
    t.regex((await slow).headers['set-cookie'].join(), /portico\.corp\.claims=ey/);
    t.is(userIn(await ada.send(CART)), 401);
    t.true(corp.sessions.at(-1).hasEnded);
  },
);

scenario.onOneTable(
  'a record of ended sessions that is lost ends every session at its next check',
  async (t, { gateway, signedIn }) => {
    const ada = await signedIn('ada', 6 * MINUTE);
    const record = gateway.stored('ConfigMap', 'portico-ended-sessions');
    t.teardown(() => gateway.apply(record));
    await gateway.remove(record);
    await eventually('a new record', () => gateway.stored('ConfigMap', 'portico-ended-sessions'));
    t.is(userIn(await ada.send(CART)), 401);
    t.is(userIn(await ada.navigate(CART)), 'ada');
  },
);

scenario(
  "another origin's form or script may not use the session, unless cors allows it with credentials",
  async (t, { signedIn }) => {
    const ada = await signedIn('ada');
    const post = async (name, headers) =>
      userIn(await ada.send(`${SHARED}/shop/${name}/`, { method: 'POST', headers }));
    const from = (name) => ({ 'sec-fetch-site': 'same-site', origin: `https://${name}.shop.example.com` });
    t.deepEqual(
      [await post('cart', from('spa')), await post('api', from('evil')), await post('cart', { origin: 'null' })],
      [401, 401, 401],
    );
    t.deepEqual(
      [await post('api', from('spa')), await post('cart', { origin: SHARED }), await post('cart', {})],
      ['ada', 'ada', 'ada'],
    );
    t.is(userIn(await ada.send(CART, { headers: from('evil') })), 'ada');
    t.is(
      headingOf(await ada.send(CART, { ...FORM, headers: { ...NAVIGATION, ...from('evil') } })),
      'The form was not sent',
    );
  },
);

scenario(
  'a form that is sent after the end gets a page, and is not repeated as a GET',
  async (t, { gateway, signedIn }) => {
    const referer = `${CART}edit?a="><script>`;
    for (const browser of [await signedIn('ada', 481 * MINUTE), visitor(gateway, 'bob')]) {
      const answer = await browser.send(`${CART}save`, { ...FORM, headers: { ...FORM.headers, referer } });
      t.like(answer, { status: 401, headers: { location: undefined, 'content-type': 'text/html; charset=utf-8' } });
      t.is(headingOf(answer), 'Your form was not sent');
      t.is(linkOf(answer), `${CART}edit?a=&#34;&#62;&#60;script&#62;`);
    }
  },
);

scenario('a user who is denied sees the account, as text, and a way to sign out', async (t, { corp, signedIn }) => {
  corp.claims = () => ({ email: '<b>%1{home}</b>@example.com' });
  const answer = await (await signedIn('ada')).navigate(`${SHARED}/shop/admin/`);
  t.is(answer.status, 403);
  t.true(answer.body.includes('signed in as &#60;b&#62;%1{home}&#60;/b&#62;@example.com'));
  t.is(linkOf(answer), '/.portico/logout');
});

scenario.onOneTable(
  'a callback that cannot be finished begins again once, and then a page gives the cause',
  async (t, { gateway, corp }) => {
    const ada = visitor(gateway, 'ada');
    const late = await gateway.ago(11 * MINUTE, () => ada.navigate(`${CART}?q=1`, AT_CALLBACK));
    t.like(await ada.navigate(late.url), { status: 200, url: `${CART}?q=1` });
    corp.calls = [];
    t.like(await ada.navigate(late.url), { status: 200, url: `${CART}?q=1` }, 'the user has gone back');
    t.deepEqual(corp.calls, []);

    const bob = visitor(gateway, 'bob');
    const overnight = await gateway.ago(600 * MINUTE, () => bob.navigate(`${CART}?q=2`, AT_CALLBACK));
    t.like(await bob.navigate(overnight.url), { status: 200, url: `${CART}?q=2` });

    for (const [quirk, cause] of [
      [{ intercept: async (path) => path === '/token' && 502 }, /could not be reached/],
      [{ intercept: async (path) => path === '/token' && 401 }, /not set up right.*client secret/],
      [{ intercept: async (path) => path === '/userinfo' && 500 }, /could not be reached/],
      [{ forgedKey: { ...newKey(), kid: corp.key.kid } }, /answer was not valid/],
      [{ claims: () => ({ aud: 'another-client' }) }, /answer was not valid/],
      [{ claims: () => ({ groups: groups(1000) }) }, /more groups than a session can hold/],
    ]) {
      Object.assign(corp.reset(), quirk);
      const eve = visitor(gateway, 'eve');
      const answer = await eve.navigate(`${CART}?q=3`);
      t.deepEqual([answer.status, headingOf(answer), linkOf(answer)], [401, 'Signing in did not work', `${CART}?q=3`]);
      t.regex(answer.body, cause);
      t.is(corp.calls.filter((call) => call === 'authorization_code').length, 2);
      t.notRegex(eve.cookie(HOST), /portico\.corp/);
    }
  },
);

scenario.onOneTable(
  "a provider's refusal is shown, and a callback that names another issuer is not redeemed",
  async (t, { gateway, corp, other }) => {
    const ada = visitor(gateway, 'ada');
    const { url } = await ada.navigate(CART, AT_CALLBACK);
    const refused = await ada.navigate(`${url}&error=access_denied&error_description=Call+0800`);
    t.regex(refused.body, /answered &#34;access_denied&#34;/);
    t.notRegex(refused.body, /0800/);
    t.regex((await ada.send(`${url}&iss=${other.issuer}`)).headers.location, /\/authorize\?/);
    t.deepEqual([corp.calls, other.calls], [[], []]);
  },
);

scenario(
  'junk cookies, callbacks and return addresses reach no provider, and lead nowhere off our hosts',
  async (t, { gateway, corp }) => {
    const names = ['sid', 'claims', 'refresh', ...Array.from({ length: 400 }, (_, index) => `claims.part${index + 1}`)];
    const cookie = names.map((name) => `__Host-Http-portico.corp.${name}=${'junk.'.repeat(20)}`).join('; ');
    for (let count = 0; count < 20; count++) {
      t.is(await gateway.status(CART, { cookie }), 401);
      const answer = await gateway.get(`${SHARED}/.portico/callback?code=x&state=${'e30.'.repeat(count * 100)}`, {
        cookie,
      });
      t.deepEqual([answer.status, linkOf(answer)], [401, '/']);
    }
    t.true((await gateway.get(LOGOUT, { cookie })).headers['set-cookie'].length <= 64);
    for (const host of [`${HOST}:x@evil.test`, `${HOST}:1.evil.test`]) {
      t.is((await gateway.get(CART, { ...NAVIGATION, host })).headers.location, undefined);
    }
    t.deepEqual(corp.calls, []);

    t.is((await visitor(gateway, 'ada').navigate(`${OWN}//evil.test/%5C`)).url, `${OWN}//evil.test/%5C`);
    t.is((await visitor(gateway, 'ada').navigate(`${CART}a?${'q'.repeat(9000)}`)).url, `${CART}a`);
  },
);

scenario(
  'sign-in-host takes the callback of every host, and hands it only to the browser that began it',
  async (t, { gateway, corp }) => {
    const callbackOf = async (url) =>
      new URL((await gateway.get(url, NAVIGATION)).headers.location).searchParams.get('redirect_uri');
    t.is(await callbackOf(`${OWN}/`), `${SHARED}/.portico/callback`);
    for (const origin of ['https://any.example.org', `${OWN}:4444`, OWN.replace('https', 'http')]) {
      t.is(await callbackOf(`${origin}/`), `${origin}/.portico/callback`);
    }

    const [ada, victim] = [visitor(gateway, 'ada'), visitor(gateway, 'bob')];
    const { url } = await ada.navigate(`${OWN}/items`, AT_CALLBACK);
    await victim.navigate(url, /\/authorize/);
    t.deepEqual(corp.calls, []);
    const answer = await ada.navigate(url);
    t.deepEqual([answer.url, userIn(answer), ada.cookie(HOST)], [`${OWN}/items`, 'ada', '']);
  },
);

scenario(
  'a session keeps only the claims that are read, and fetches one that a later policy reads',
  async (t, { gateway, corp, signedIn }) => {
    const large = { roles: ['a b', 'ü', ...groups(40)] };
    corp.claims = () => ({
      birthdate: '1815-12-10',
      'https://x.test/a': { level: 3 },
      large,
      padding: 'x'.repeat(25_000),
    });
    corp.renews = ({ user }) => user === 'ada';
    const browsers = [await signedIn('ada'), await signedIn('bob')];
    const signed = browsers[0].cookies(HOST).get('__Host-Http-portico.corp.claims');
    t.deepEqual(JSON.parse(Buffer.from(signed.split('.')[1], 'base64url')).claims, { sub: 'ada' });

    const all = [
      { claim: 'https://x.test/a.level', values: ['3'] },
      { claim: 'large.roles', values: ['ü'] },
    ];
    const later = guarded('shop/later', { provider: 'corp', allow: [{ all }] });
    await gateway.apply(later);
    t.is(userIn(await browsers[0].send(`${SHARED}/shop/later/`)), 'ada');
    t.is(userIn(await browsers[1].navigate(`${SHARED}/shop/later/`)), 'bob');
    await gateway.apply(
      servicePolicy('shop/later', {
        authentication: { provider: 'corp', allow: [{ claim: 'absent', values: ['x'] }] },
      }),
    );
    corp.calls = [];
    for (const browser of browsers) t.is((await browser.navigate(`${SHARED}/shop/later/`)).status, 403);
    t.deepEqual(corp.calls, []);
    await gateway.remove(later);
  },
);

scenario(
  'a user with 200 groups reaches a Node server with default limits, by session and by token',
  async (t, { gateway, corp, signedIn }) => {
    const all = [null, ...groups(200), 'admins'];
    corp.claims = () => ({ groups: all });
    const ada = await signedIn('ada', 6 * MINUTE);
    const admin = `${SHARED}/shop/admin/`;
    for (const source of ['the service', 'the gateway']) {
      t.is((await ada.send(admin)).json.headers['x-portico-groups'], all.slice(1).join(), source);
    }
    const authorization = `Bearer ${await corp.token({ sub: 'ada', aud: 'admin', groups: all })}`;
    const truncated = { 'x-portico-groups': 'admins', 'x-portico-groups-truncated': 'true' };
    t.like((await gateway.get(admin, { authorization })).json.headers, { ...truncated, authorization });

    corp.claims = () => ({ groups: [...groups(480), 'admins'] });
    t.like((await (await signedIn('bob')).send(admin)).json.headers, truncated);
  },
);

scenario.onOneTable(
  'while the provider fails, an expired session gets 503, and loses no single-use token',
  async (t, { corp, signedIn }) => {
    for (const failing of ['/token', '/userinfo']) {
      const ada = await signedIn('ada', EXPIRED);
      corp.intercept = async (path) => path === failing && 503;
      t.is(headingOf(await ada.navigate(CART)), 'Signing in is unavailable');
      corp.reset();
      t.is(userIn(await ada.send(CART)), 'ada');
    }
  },
);

scenario(
  'with one pod killed nobody is signed out, and with both, only what is due gets 503',
  async (t, { gateway, corp, signedIn, restartPods }) => {
    t.teardown(restartPods);
    const expired = [];
    for (const user of ['a', 'b', 'c', 'd', 'e', 'f']) expired.push(await signedIn(user, EXPIRED));
    const [due, small] = [await signedIn('due', 6 * MINUTE), await signedIn('small')];
    corp.claims = () => ({ groups: groups(200) });
    const large = await signedIn('large');

    gateway.signIn.pods[0].stop();
    const answers = await Promise.all([...expired, ...expired].map((browser) => browser.send(CART)));
    t.deepEqual([...new Set(answers.map(({ status }) => status))], [200]);
    t.is(renewalsAt(corp), expired.length);

    gateway.signIn.pods[1].stop();
    t.deepEqual([userIn(await small.send(CART)), userIn(await large.send(CART))], ['small', 'large']);
    t.is(await gateway.status(CART, { authorization: `Bearer ${await corp.token({ aud: 'cart' })}` }), 200);
    t.is((await small.navigate(`${SHARED}/shop/admin/`)).status, 403);
    t.like((await due.send(CART, { headers: { 'user-agent': 'due' } })).json, { status: 503 });
    t.like(await gateway.logged('due'), { refusal: 'sign_in_unavailable' });
    for (const url of [CART, LOGOUT]) {
      const answer = await visitor(gateway, 'new').navigate(url);
      t.deepEqual([answer.status, headingOf(answer)], [503, 'Signing in is unavailable']);
    }
  },
);

/** Calls a pod as a gateway does. Resolves to the status. */
async function callPod(gateway, { slice }, cookie, agent = false) {
  const authorization = gateway.reconciler.config.signIn.password.reveal();
  const headers = { authorization, cookie, 'x-portico-url': CART, 'x-portico-provider': 'corp' };
  const pod = { address: '127.0.0.1', http: slice.ports[0].port };
  return (await send(pod, 'http://sign-in/session', { method: 'POST', headers, agent })).status;
}

/** Holds the provider's answers to renewals back, until the function that it returns is called. */
function holdRenewals(corp) {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  corp.intercept = (path) => path === '/token' && held;
  return () => release();
}

scenario.onOneTable(
  'two pods that are called for one session at once, or one while the other waits, renew it once',
  async (t, { gateway, corp, signedIn }) => {
    const { pods } = gateway.signIn;
    const cookie = (await signedIn('ada', EXPIRED)).cookie(HOST);
    t.deepEqual(await Promise.all(pods.map((pod) => callPod(gateway, pod, cookie))), [200, 200]);
    t.is(renewalsAt(corp), 1);

    for (const [first, second] of [pods, pods.toReversed()]) {
      const cookie = (await signedIn('bob', EXPIRED)).cookie(HOST);
      const release = holdRenewals(corp);
      const early = callPod(gateway, first, cookie);
      await eventually('the provider to be asked', () => renewalsAt(corp) === 1);
      const late = callPod(gateway, second, cookie);
      await sleep(200);
      release();
      t.deepEqual([await early, await late, renewalsAt(corp)], [200, 200, 1]);
    }
  },
);

scenario.onOneTable(
  'the cookies from before a renewal still work after each pod has been killed and replaced',
  async (t, { gateway, corp, signedIn }) => {
    const users = ['a', 'b', 'c', 'd', 'e', 'f'];
    const cookies = [];
    for (const user of users) cookies.push((await signedIn(user, EXPIRED)).cookie(HOST));
    const usersNow = () => Promise.all(cookies.map(async (cookie) => userIn(await gateway.get(CART, { cookie }))));
    t.deepEqual(await usersNow(), users);
    for (const [index, name] of ['a', 'b'].entries()) {
      gateway.signIn.pods[index].stop();
      t.deepEqual(await usersNow(), users);
      gateway.signIn.pods[index] = await gateway.signIn.startPod(name);
      await gateway.settled();
      t.deepEqual(await usersNow(), users);
    }
    t.is(renewalsAt(corp), users.length);
  },
);

scenario.onOneTable(
  'a pod that stops tells of the renewal that it waits for, and one that dies leaves the renewal to the other',
  async (t, { gateway, corp, signedIn, restartPods }) => {
    t.teardown(restartPods);
    for (const dies of [false, true]) {
      await restartPods();
      const [leaving, staying] = gateway.signIn.pods;
      const cookie = (await signedIn('ada', EXPIRED)).cookie(HOST);
      const release = holdRenewals(corp);
      const lost = callPod(gateway, leaving, cookie).catch(() => {});
      await eventually('the provider to be asked', () => renewalsAt(corp) === 1);
      if (dies) {
        corp.intercept = () => undefined;
        leaving.stop();
      } else {
        void leaving.service.stop();
        release();
      }
      await lost;
      await eventually(
        'the other pod to have the session',
        async () => (await callPod(gateway, staying, cookie)) === 200,
      );
      t.is(renewalsAt(corp), dies ? 2 : 1);
      release();
    }
  },
);

/** Tells a pod to stop at the moment when its next call arrives. Resolves when it has stopped. */
function stopAtNextCall({ service }) {
  return new Promise((resolve) => {
    service.server.on('request', ({ url }) => url === '/session' && resolve(service.stop()));
  });
}

scenario.onOneTable(
  "a pod that stops answers a call that waits for the other's renewal",
  async (t, { gateway, corp, signedIn, restartPods }) => {
    t.teardown(restartPods);
    const [leaving, staying] = gateway.signIn.pods;
    const cookie = (await signedIn('ada', EXPIRED)).cookie(HOST);
    const release = holdRenewals(corp);
    const early = callPod(gateway, staying, cookie);
    await eventually('the provider to be asked', () => renewalsAt(corp) === 1);
    const stopped = stopAtNextCall(leaving);
    const late = callPod(gateway, leaving, cookie);
    await eventually('the pod to close its port', () => !leaving.service.server.listening);
    release();
    t.deepEqual([await early, await late, renewalsAt(corp)], [200, 200, 1]);
    await stopped;
  },
);

scenario.onOneTable(
  'a pod that stops tells of the renewal for its last call, and closes the connection of that call',
  async (t, { gateway, corp, signedIn, restartPods }) => {
    const agent = new Agent({ keepAlive: true });
    t.teardown(() => agent.destroy());
    t.teardown(restartPods);
    const [leaving, staying] = gateway.signIn.pods;
    const cookie = (await signedIn('ada', EXPIRED)).cookie(HOST);
    const stopped = stopAtNextCall(leaving);
    t.is(await callPod(gateway, leaving, cookie, agent), 200);
    t.is(await Promise.race([stopped, sleep(5000, 'it still runs', { ref: false })]), undefined);
    t.deepEqual([await callPod(gateway, staying, cookie), renewalsAt(corp)], [200, 1]);
  },
);

scenario.onOneTable(
  'a sign-out that meets a conflict in the record is not lost with its pod',
  async (t, { gateway, signedIn, restartPods }) => {
    const ada = await signedIn('ada', 6 * MINUTE);
    const cookie = ada.cookie(HOST);
    gateway.api.save = async () => {
      delete gateway.api.save;
      throw new Error('the record has changed since it was read');
    };
    await ada.send(LOGOUT);
    await restartPods();
    t.is(userIn(await gateway.get(CART, { cookie })), 401);
  },
);

scenario.onOneTable(
  'a claim that a route reads and no session can hold ends in a page, and not in a loop of sign-ins',
  async (t, { gateway, corp, signedIn }) => {
    corp.claims = () => ({ roles: groups(1000) });
    const later = guarded('shop/later', { provider: 'corp', allow: [{ claim: 'roles', values: ['x'] }] });
    t.teardown(() => gateway.remove(later));
    await gateway.apply(later);
    const answer = await (await signedIn('ada')).navigate(`${SHARED}/shop/later/`);
    t.regex(answer.body, /more groups than a session can hold/);
  },
);

scenario.onOneTable(
  'where renewals bring no ID token, a new sign-in fetches a claim of it that the session lacks',
  async (t, { gateway, corp, signedIn }) => {
    corp.claims = () => ({ roles: [...groups(40), 'x'] });
    corp.renewal = { id_token: undefined };
    const later = guarded('shop/later', { provider: 'corp', allow: [{ claim: 'roles', values: ['x'] }] });
    t.teardown(() => gateway.remove(later));
    await gateway.apply(later);
    const ada = await signedIn('ada');
    for (let count = 0; count < 3; count++) t.is(userIn(await ada.send(`${SHARED}/shop/later/`)), 403);
    t.is(renewalsAt(corp), 1);
    t.is(userIn(await ada.navigate(`${SHARED}/shop/later/`)), 'ada');
  },
);

scenario.onOneTable('doctor names the redirect URI that is sent, with its port', async (t, { gateway }) => {
  t.teardown(async () => {
    await gateway.configure(gateway.settings);
    await signInConfigured(gateway);
  });
  await gateway.configure({ ...gateway.settings, 'shared-hosts': `[{host: ${HOST}, url: "https://${HOST}:30443"}]` });
  await signInConfigured(gateway);
  const { location } = (await gateway.get(`https://${HOST}:30443/shop/cart/`, NAVIGATION)).headers;
  t.is(providerReports(gateway.reconciler)[0].redirectUris[0], new URL(location).searchParams.get('redirect_uri'));
});

scenario.onOneTable(
  "a provider whose CA is missing is not trusted by the system's roots",
  async (t, { gateway, corp, other }) => {
    t.teardown(async () => {
      await gateway.configure(gateway.settings);
      await signInConfigured(gateway);
    });
    const providers = [corp.entry('corp', { 'ca-secret': 'missing' }), other.entry('other')];
    await gateway.configure({ ...gateway.settings, 'identity-providers': JSON.stringify(providers) });
    await signInConfigured(gateway);
    t.is(await gateway.status(CART, NAVIGATION), 503);
  },
);

scenario('nobody has a session on the cluster-local listener, or signs in there', async (t, { gateway, signedIn }) => {
  const headers = { ...NAVIGATION, cookie: (await signedIn('ada')).cookie(HOST) };
  t.is(userIn(await gateway.get(`${SHARED}/shop/api/`, headers)), 'ada');
  t.is(userIn(await gateway.sendLocal(`http://${HOST}/shop/api/`, { headers })), 401);
});

scenario("a browser on plain HTTP is sent to the shared host's own URL first", async (t, { gateway }) => {
  t.teardown(() => gateway.configure(gateway.settings));
  await gateway.configure({ ...gateway.settings, 'shared-hosts': `[{host: ${HOST}, url: "https://${HOST}:30443"}]` });
  const { headers } = await gateway.get(`http://${HOST}:30080/shop/cart/`, {
    accept: 'text/html',
    'upgrade-insecure-requests': '1',
  });
  t.is(headers.location, `https://${HOST}:30443/shop/cart/`);
});

scenario.onOneTable('the service answers nobody but a gateway', async (t, { gateway }) => {
  const headers = { 'x-portico-url': CART, 'x-portico-provider': 'corp', 'x-portico-navigation': 'true' };
  const [{ port }] = gateway.signIn.pods[0].slice.ports;
  for (const path of ['/session', '/renewals']) {
    t.is((await send({ address: '127.0.0.1', http: port }, `http://sign-in${path}`, { headers })).status, 403);
  }
});

scenario.onOneTable(
  'a wrong client secret is found before any user meets it, and ends no session',
  async (t, { gateway, signedIn }) => {
    const ada = await signedIn('ada', EXPIRED);
    const isRefused = () =>
      JSON.parse(gateway.stored('ConfigMap', 'portico-identity-providers').data.corp).refusesClient;
    await gateway.apply(clientSecret('oidc', 'wrong'));
    await eventually('the Event', () =>
      gateway.events.find(({ message }) => /corp: it does not accept the client-id/.test(message)),
    );
    await signInConfigured(gateway);
    t.is(userIn(await ada.send(CART)), 503);
    t.regex((await visitor(gateway, 'bob').navigate(CART)).body, /not set up right.*client secret/);
    await gateway.apply(clientSecret('oidc'));
    await eventually('the secret to be accepted', () => !isRefused());
    await signInConfigured(gateway);
    t.is(userIn(await ada.send(CART)), 'ada');
  },
);

scenario('no log of all these tests holds a token, a cookie or a code', async (t, { gateway, corp }) => {
  t.is((await gateway.get(`${SHARED}/.portico/callback?code=unused`, { 'sec-purpose': 'prefetch' })).status, 403);
  await gateway.get(CART, { 'user-agent': 'last' });
  await gateway.logged('last');
  const logs = [gateway.accessLog, ...gateway.logs, JSON.stringify(gateway.events)].join();
  t.regex(logs, /"path":"\/\.portico\/callback"/);
  t.notRegex(logs, /eyJ|code=|junk\./);
  t.deepEqual(
    [CLIENT_SECRET, ...corp.issued].filter((secret) => logs.includes(secret)),
    [],
  );
});
