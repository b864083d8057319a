// Sign-in at oidc-provider, seen request by request. test/cluster/ has it in Chromium, at Keycloak.
import test from 'ava';
import { redactedJson } from '../../../src/diagnostics/envoy-json.ts';
import { RESOURCE_TYPES } from '../../../src/envoy/resources.ts';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket } from '../../harness/client.ts';
import { dispatcher, dispatcherMapping, dispatcherService } from '../../harness/dispatchers.ts';
import { eventually, sharedScenarios } from '../../harness/gateway.ts';
import { guarded, SHARED, signInConfigured, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { domainMapping, kingress, path, route, rule, service, withPolicy } from '../../harness/objects.ts';
import { CLIENT_SECRET, clientSecret, NAVIGATION, startProvider, visitor } from '../../harness/provider.ts';
import { site } from '../../harness/tls-gateway.ts';

const HOST = 'apps.example.com';
const CART = `${SHARED}/shop/cart/`;
const SITE = 'https://site.example.org';
const ORIGINS = [SHARED, SITE, 'https://cart.shop.example.com', 'https://cart.example.org'];
const COOKIE = '__Host-Http-portico.corp.';
const WITH_SECRET = { 'client-secret': { secret: 'oidc' } };
const RENEWING = { ...WITH_SECRET, 'authorization-parameters': { prompt: 'consent' } };
const EXPIRED_MS = 3_700_000;

const userIn = (answer) => answer.json?.headers?.['x-portico-user'] ?? answer.status;
const leaks = ({ json }) => Object.entries(json.headers).filter((header) => /portico\.|eyJ|oauth/.test(header.join()));

const scenario = sharedScenarios(test, async (file, shards) => {
  const [corp, other] = await Promise.all([1, 2].map(() => startProvider(file, { origins: ORIGINS })));
  const gateway = await startGuardedGateway({
    shards,
    providers: [corp.entry('corp', RENEWING), other.entry('other', WITH_SECRET)],
    enforced: [{ authentication: { provider: 'corp' } }],
    objects: [
      // A Secret that was made from a file ends in a newline.
      clientSecret('oidc', `${CLIENT_SECRET}\n`),
      guarded('shop/cart', { provider: 'corp', audiences: ['cart'], publicPaths: ['/healthz'] }),
      guarded('shop/admin', { provider: 'corp', allow: [{ claim: 'groups', values: ['staff'] }] }),
      guarded('shop/partner', { provider: 'other' }),
      guarded('bank/both', { provider: 'other' }),
      domainMapping('shop/cart.example.org', 'cart'),
      route('shop/open', 'app'),
      dispatcherService('shop/site'),
      dispatcherMapping('shop/site.example.org', 'site'),
      dispatcher('shop/site', [
        { path: '/cart', service: 'cart', stripPrefix: true },
        { path: '/admin', service: 'admin' },
        { path: '/open', service: 'open' },
      ]),
      kingress('shop/root', rule(HOST, path('web'))),
    ],
  });
  file.teardown(gateway.stop);

  const signedIn = async (user) => {
    const browser = visitor(gateway, user);
    await browser.navigate(CART);
    return browser;
  };
  return { gateway, corp, other, signedIn };
});

scenario(
  'a navigation is sent to sign in with PKCE and state, and anything else gets 401',
  async (t, { gateway, corp }) => {
    const { status, headers } = await gateway.get(CART, NAVIGATION);
    t.is(status, 302);
    const asked = Object.fromEntries(new URL(headers.location).searchParams);
    t.like(asked, {
      response_type: 'code',
      code_challenge_method: 'S256',
      redirect_uri: `${SHARED}/.portico/callback`,
    });
    t.is(asked.scope, 'openid email groups offline_access');
    t.truthy(asked.state);
    for (const line of headers['set-cookie']) t.regex(line, /^__Host-Http-.*; Secure; HttpOnly; SameSite=Lax$/);

    t.deepEqual(await gateway.statuses(t, CART), [401]);
    t.is(await gateway.status(CART, { ...NAVIGATION, 'sec-fetch-mode': 'cors' }), 401);
    t.is(await gateway.status(CART, { ...NAVIGATION, authorization: 'Bearer bad' }), 401);
    t.is(await gateway.status(CART, await corp.bearer({ aud: 'cart' })), 200);
    const plain = { accept: 'text/html', 'upgrade-insecure-requests': '1' };
    t.is((await gateway.get(`http://${HOST}/shop/cart/`, plain)).headers.location, CART);
  },
);

scenario(
  'a user comes back to the address asked for, on a mount, an own host and a mapped domain',
  async (t, { gateway }) => {
    for (const base of [CART, 'https://cart.shop.example.com/', 'https://cart.example.org/']) {
      const answer = await visitor(gateway, 'ada').navigate(`${base}items?q=a%20b`);
      t.is(answer.url, `${base}items?q=a%20b`);
      t.like(answer.json.headers, {
        'x-portico-user': 'ada',
        'x-portico-email': 'ada@example.com',
        'x-portico-groups': 'staff,admins',
      });
      t.deepEqual(leaks(answer), []);
    }
  },
);

scenario(
  "one sign-in serves a Dispatcher's paths, each by its own policy, and reaches no application",
  async (t, { gateway }) => {
    const bob = visitor(gateway, 'bob');
    const cart = await bob.navigate(`${SITE}/cart/items?q=1`);
    t.is(cart.url, `${SITE}/cart/items?q=1`);
    t.is(userIn(cart), 'bob');
    t.deepEqual(leaks(cart), []);
    t.is(userIn(await bob.send(`${SITE}/admin`)), 403);
    const open = await bob.send(`${SITE}/open`);
    t.is(userIn(open), 200);
    t.deepEqual(leaks(open), []);
    await bob.send(`${SITE}/.portico/logout`);
    t.is(userIn(await bob.send(`${SITE}/cart/items`)), 401);
  },
);

scenario('one sign-in serves every mount of its host and provider, and no other', async (t, { gateway, signedIn }) => {
  const [ada, bob, eve] = [await signedIn('ada'), await signedIn('bob'), await signedIn('eve')];
  const admin = `${SHARED}/shop/admin/`;
  t.deepEqual(await gateway.statuses(t, admin, { cookie: ada.cookie(HOST) }), [200]);
  t.deepEqual(await gateway.statuses(t, admin, { cookie: bob.cookie(HOST) }), [403]);
  t.is(userIn(await eve.send(admin)), 'eve');
  t.is((await eve.send(admin)).json.headers['x-portico-groups'].split(',').length, 201);

  const elsewhere = await gateway.get('https://cart.shop.example.com/', { cookie: bob.cookie(HOST) });
  t.like(elsewhere, { status: 401, headers: { 'set-cookie': undefined } });
  t.is(await gateway.status(`${SHARED}/shop/partner/`, { cookie: bob.cookie(HOST) }), 401);
  const renamed = bob.cookie(HOST).replaceAll('.corp.', '.other.');
  t.is(await gateway.status(`${SHARED}/shop/partner/`, { cookie: renamed }), 401);
});

scenario(
  'a session cannot be made up from a token, or from parts of others',
  async (t, { gateway, corp, signedIn }) => {
    const [ada, bob] = [await signedIn('ada'), await signedIn('bob')];
    const token = await corp.token({ aud: HOST, id: 'x', claims: { sub: 'ada' } });
    t.is(await gateway.status(CART, { cookie: `${COOKIE}claims=${token}; ${COOKIE}sid=x` }), 401);
    bob.cookies(HOST).set(`${COOKIE}claims`, ada.cookies(HOST).get(`${COOKIE}claims`));
    t.is(userIn(await bob.send(CART)), 401);
  },
);

scenario(
  'no application receives the session, and each gets its own cookies as they were',
  async (t, { gateway, signedIn }) => {
    const ada = await signedIn('ada');
    const own = 'b="x y"; a=1; a=2';
    const headers = { cookie: `${own}; ${ada.cookie(HOST)}`, authorization: 'token of-the-app' };
    const urls = [CART, `${CART}healthz`, `${SHARED}/shop/open/`, `${SHARED}/elsewhere`, `${SITE}/open`];
    const answers = [
      ...(await Promise.all(urls.map((url) => gateway.get(url, headers)))),
      await gateway.get(`${SHARED}/.well-known/openid-configuration/shop/open`, headers),
      await gateway.get(`${SHARED}/elsewhere`, { ...headers, referer: `${SHARED}/shop/open/` }),
      await gateway.sendLocal(`http://${HOST}/shop/cart/`, { headers }),
    ];
    for (const url of [CART, `${SHARED}/shop/open/`]) {
      const socket = await openWebSocket(t, gateway.external, url.replace('https', 'ws'), { headers });
      answers.push({ json: await socket.echo('') });
    }
    for (const [index, answer] of answers.entries()) {
      t.truthy(answer.json?.headers, `request ${index} got ${answer.status}`);
      t.deepEqual(leaks(answer), []);
      t.like(answer.json.headers, { cookie: own, authorization: 'token of-the-app' });
    }
  },
);

scenario("a renewal's cookies arrive although another provider refuses the token", async (t, { gateway, signedIn }) => {
  const ada = await gateway.ago(EXPIRED_MS, () => signedIn('ada'));
  const refreshCookie = () => ada.cookies(HOST).get(`${COOKIE}refresh`);
  const before = refreshCookie();
  const { status, headers } = await ada.send(`${SHARED}/bank/both/`, { headers: { authorization: 'Bearer expired' } });
  t.is(status, 401);
  t.regex(headers['www-authenticate'], /invalid_token/);
  t.not(refreshCookie(), before);
});

scenario('a session that cannot be renewed gets 503, whatever token is beside it', async (t, shared) => {
  const { gateway, corp, signedIn } = shared;
  const ada = await gateway.ago(EXPIRED_MS, () => signedIn('ada'));
  corp.down = true;
  t.teardown(() => Object.assign(corp, { down: false }));
  for (const headers of [{}, { authorization: 'Bearer opaque' }, await corp.bearer({ aud: 'elsewhere' })]) {
    t.is((await ada.send(CART, { headers })).status, 503);
  }
});

scenario('no neighbour receives a session while the protected Service is closed', async (t, { gateway, signedIn }) => {
  const [policy, desk] = guarded('shop/desk', { provider: 'corp' });
  const others = [
    desk,
    dispatcherService('shop/office'),
    dispatcherMapping('shop/office.example.org', 'office'),
    dispatcher('shop/office', [
      { path: '/desk', service: 'desk' },
      { path: '/', service: 'open' },
    ]),
  ];
  await gateway.apply(policy, others);
  await gateway.remove(policy);
  const cookie = (await signedIn('ada')).cookie(HOST);
  t.is(await gateway.status('https://office.example.org/desk', { cookie }), 503);
  t.deepEqual(leaks(await gateway.get('https://office.example.org/', { cookie })), []);
  await gateway.remove(others);
});

scenario('no application can plant a session, or end one', async (t, { gateway, corp }) => {
  const lines = [`${COOKIE}sid=x; Path=/; Secure; HttpOnly`, `=${COOKIE}claims=x`, 'own=1; Path=/'];
  const handle = (_, response) => response.setHeader('set-cookie', lines).end();
  await gateway.apply(
    service('shop/planter', await startBackend(t, 'planter', { handle })),
    route('shop/planter', 'planter'),
    route('shop/insider', 'planter', { labels: withPolicy('cart') }),
  );
  const headers = await corp.bearer({ aud: 'cart' });
  for (const url of [`${SHARED}/shop/planter/`, `${SHARED}/shop/insider/`, 'https://insider.shop.example.com/']) {
    const names = (await gateway.get(url, headers)).headers['set-cookie'].map((line) => line.split('=')[0]);
    t.deepEqual(names, ['own'], url);
  }
});

scenario("another host's page cannot open a WebSocket with the session", async (t, { gateway, signedIn }) => {
  const cookie = (await signedIn('ada')).cookie(HOST);
  const open = (origin) =>
    openWebSocket(t, gateway.external, `ws://${HOST}/shop/cart/`, { headers: { cookie, origin } });
  await t.notThrowsAsync(open(SHARED));
  await t.throwsAsync(open('https://open.shop.example.com'), { message: /401/ });
});

scenario("the callback takes only this browser's sign-in, and leads to no other host", async (t, { gateway }) => {
  const ada = visitor(gateway, 'ada');
  const callback = new URL((await ada.navigate(CART, /example\.com\/\.portico\/callback/)).url);
  const victim = visitor(gateway, 'bob');
  await victim.send(CART, { headers: NAVIGATION });
  t.regex((await victim.send(callback.href)).headers.location, /\/auth\?/);
  t.is(userIn(await victim.send(CART)), 401);
  t.is((await ada.send(`${SHARED}/.portico/callback?code=x&state=%25`)).status, 401);

  t.is((await ada.send(`${SITE}${callback.pathname}${callback.search}`)).status, 401);
  t.like(await ada.send(callback.href), { status: 302, headers: { location: CART } });
  t.is((await gateway.sendLocal(`http://${HOST}/.portico/logout`)).status, 404);
  t.is((await gateway.get('https://open.shop.example.com/.portico/logout')).json.url, '/.portico/logout');
});

scenario(
  'a session is renewed without a redirect, once its token has expired',
  async (t, { gateway, corp, signedIn }) => {
    const ada = await gateway.ago(EXPIRED_MS, () => signedIn('ada'));
    const answer = await ada.send(CART, { method: 'POST', body: 'an order' });
    t.like(answer.json, { body: 'an order', headers: { 'x-portico-user': 'ada' } });
    t.deepEqual(leaks(answer), []);
    t.is(answer.headers['cache-control'], 'no-store');
    t.is(corp.grants.at(-1), 'refresh_token');
    const grants = corp.grants.length;
    t.is(userIn(await ada.send(`${SHARED}/shop/admin/`)), 'ada');
    t.is(corp.grants.length, grants);
  },
);

scenario(
  'with two providers a user signs in at both, and logging out ends both sessions',
  async (t, { gateway, corp }) => {
    const ada = visitor(gateway, 'ada');
    const answer = await ada.navigate(`${SHARED}/bank/both/`);
    t.is(userIn(answer), 'ada');
    t.deepEqual(leaks(answer), []);
    t.is(userIn(await ada.send(`${SHARED}/shop/partner/`)), 'ada');

    const { headers } = await ada.send(`${SHARED}/.portico/logout`, { headers: NAVIGATION });
    t.true(headers.location.startsWith(`${corp.issuer}/session/end?`));
    t.is(ada.cookie(HOST), '');
    t.regex((await ada.navigate(`${SHARED}/.portico/logout`)).body, /<h1>You are signed out/);
  },
);

scenario('logging out deletes every part of a large session', async (t, { signedIn }) => {
  const eve = await signedIn('eve');
  t.true(eve.cookies(HOST).has(`${COOKIE}claims.part2`));
  t.is((await eve.send(`${SHARED}/.portico/logout`, { headers: NAVIGATION })).status, 302);
  t.is(eve.cookie(HOST), '');
});

scenario('a script that logs out is not led to an address with the ID token in it', async (t, { signedIn }) => {
  const ada = await signedIn('ada');
  const answer = await ada.send(`${SHARED}/.portico/logout`, { headers: { 'sec-fetch-mode': 'cors' } });
  t.like(answer, { status: 200, headers: { location: undefined } });
  t.is(ada.cookie(HOST), '');
});

scenario(
  'without a refresh token, a session ends with its ID token, and a navigation signs in again',
  async (t, { gateway }) => {
    const [ada, partner] = [visitor(gateway, 'ada'), `${SHARED}/shop/partner/`];
    await gateway.ago(EXPIRED_MS, () => ada.navigate(partner));
    t.is(userIn(await ada.send(partner)), 401);
    t.is(userIn(await ada.navigate(partner)), 'ada');
  },
);

scenario('only the hosts where browsers sign in have anything of it', async (t, { gateway }) => {
  const { resources } = gateway.reconciler.translator;
  const hosts = resources
    .names('routes')
    .flatMap((name) => redactedJson('routes', resources.get('routes', name)).virtual_hosts ?? []);
  const describe = (name) => JSON.stringify(hosts.find(({ domains }) => domains.includes(name)));
  t.regex(describe('cart.shop.example.com'), /portico\.session-guard/);
  t.notRegex(describe('open.shop.example.com'), /portico\.(session|verdict|tokens)/);
});

scenario('a session outlasts the key that signed its ID token', async (t, { gateway, corp, signedIn }) => {
  const ada = await gateway.ago(EXPIRED_MS, () => signedIn('ada'));
  corp.rotate();
  t.is(userIn(await ada.send(CART)), 'ada');
  t.is(corp.grants.at(-1), 'refresh_token');
});

scenario('a session holds through restarts while the provider is down', async (t, { gateway, corp, signedIn }) => {
  const ada = await gateway.ago(600_000, () => signedIn('ada'));
  const bob = await gateway.ago(EXPIRED_MS, () => signedIn('bob'));
  corp.down = true;
  gateway.signIn.stop();
  await gateway.signIn.start();
  await gateway.restartController();
  await gateway.restartEnvoy();
  const [fresh, expired] = [await ada.send(CART), await bob.send(CART)];
  corp.down = false;
  t.deepEqual([userIn(fresh), userIn(expired)], ['ada', 503]);
  t.is(userIn(await bob.send(CART)), 'bob');
});

scenario('neither the client secret nor a session key is shown anywhere', async (t, { gateway }) => {
  const { resources } = gateway.reconciler.translator;
  const all = RESOURCE_TYPES.flatMap((type) => resources.names(type).map((name) => [type, resources.get(type, name)]));
  const shown = [
    JSON.stringify([all.map(([type, resource]) => redactedJson(type, resource)), gateway.reconciler.config]),
    JSON.stringify([gateway.events, gateway.logs, gateway.stored('ConfigMap', 'portico-identity-providers')]),
    await gateway.admin('/config_dump'),
    gateway.accessLog,
  ].join();
  const password = gateway.reconciler.config.signIn.password.reveal();
  const stored = atob(gateway.stored('Secret', 'portico-session-key').data['session-key']);
  t.true(shown.includes('sign-in-password'));
  for (const secret of [CLIENT_SECRET, stored, password]) t.false(shown.includes(secret));
});

scenario(
  'a provider can be changed after a certificate has been added, and no WebSocket closes',
  async (t, { gateway, corp, other, signedIn }) => {
    const headers = { cookie: (await signedIn('ada')).cookie(HOST) };
    const socket = await openWebSocket(t, gateway.external, CART.replace('https', 'wss'), { headers, ca: gateway.ca });
    await gateway.apply(await gateway.secret('shop/late', 'late.test'), site('shop/late', 'late.test', 'late'));
    const providers = [corp.entry('corp', { ...WITH_SECRET, scopes: ['email'] }), other.entry('other', WITH_SECRET)];
    await gateway.configure({ ...gateway.settings, 'identity-providers': JSON.stringify(providers) });
    await signInConfigured(gateway);
    const { location } = (await gateway.get(CART, NAVIGATION)).headers;
    t.is(new URL(location).searchParams.get('scope'), 'openid email');
    corp.rotate();
    await gateway.poll();
    t.is(await gateway.status(CART, await corp.bearer({ aud: 'cart' })), 200);
    t.like(await socket.echo('still here'), { text: 'still here' });
  },
);

scenario('deleting the session key ends every session', async (t, { gateway, signedIn }) => {
  const ada = await signedIn('ada');
  await gateway.remove(gateway.stored('Secret', 'portico-session-key'));
  await eventually('a new key', () => gateway.stored('Secret', 'portico-session-key'));
  await signInConfigured(gateway);
  t.is(userIn(await ada.send(CART)), 401);
  t.is(userIn(await ada.navigate(CART)), 'ada');
});

scenario(
  'without its client secret a provider still takes bearer tokens, and the operator is told',
  async (t, { gateway, corp }) => {
    await gateway.remove(clientSecret('oidc'));
    await eventually('the Event', () =>
      gateway.events.find(({ message }) => /oidc" has no client-secret/.test(message)),
    );
    await gateway.settled();
    t.is(await gateway.status(CART, NAVIGATION), 401);
    t.is(await gateway.status(CART, await corp.bearer({ aud: 'cart' })), 200);
  },
);
