// A scripted provider behaves as each provider of docs/identity-providers.md is documented to.
import test from 'ava';
import { fileLifetime } from '../../harness/gateway.ts';
import { guarded, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { CLIENT_ID, clientSecret, NAVIGATION, visitor } from '../../harness/provider.ts';
import { startScriptedProvider } from '../../harness/scripted-provider.ts';

const EXPIRED_MS = 3_700_000;
const NO_LOGOUT = { end_session_endpoint: undefined };
const B2C_DOCUMENT = '/tenant/v2.0/.well-known/openid-configuration?p=B2C_1_signin';
const STAFF = [{ claim: 'groups', values: ['staff'] }];
const OUR_DOMAIN = [{ emailDomain: 'example.com' }];
const COGNITO_LOGOUT =
  'https://pool.invalid/logout?client_id=portico&logout_uri=https%3A%2F%2Fa.test%2F.portico%2Flogout';
const address = (user) => ({ email: `${user}@${user === 'stranger' ? 'elsewhere.test' : 'example.com'}` });
const wantsOfflineAccess = ({ scope }) => scope.includes('offline_access');

/** Each has the quirks of its provider, and the fields of its entry. */
const PROVIDERS = {
  dex: [
    { renews: wantsOfflineAccess, oneSessionPerUser: true, document: { ...NO_LOGOUT, revocation_endpoint: undefined } },
  ],
  google: [
    {
      renews: (asked) => asked.access_type === 'offline',
      singleUse: false,
      renewal: { refresh_token: undefined, id_token: undefined },
      claims: (user) => ({ ...address('ada'), email_verified: true, ...(user === 'ada' && { hd: 'example.com' }) }),
      document: { ...NO_LOGOUT, scopes_supported: ['openid', 'email', 'profile'] },
    },
    { 'authorization-parameters': { access_type: 'offline' }, allow: [{ claim: 'hd', values: ['example.com'] }] },
  ],
  entra: [
    {
      issuerPath: '/tenant/v2.0',
      claims: (user) => ({
        ...address(user),
        ...(user === 'ada' ? { groups: ['staff'] } : { _claim_names: { groups: 'src1' } }),
      }),
      intercept: async (path) => path === '/userinfo' && 401,
    },
    { 'trust-email': true, allow: [{ all: [...OUR_DOMAIN, ...STAFF] }] },
  ],
  b2c: [{ issuerPath: '/0123/v2.0/', documentPath: B2C_DOCUMENT, document: { userinfo_endpoint: undefined } }],
  okta: [
    { claims: () => ({}), userInfo: (user) => ({ ...address(user), email_verified: true, groups: ['staff'] }) },
    { allow: [{ all: [...OUR_DOMAIN, ...STAFF] }] },
  ],
  auth0: [{ issuerPath: '/', claims: (user) => ({ ...address(user), email_verified: true }) }, { allow: OUR_DOMAIN }],
  cognito: [{ document: NO_LOGOUT }, { 'logout-url': COGNITO_LOGOUT }],
  keycloak: [{ issuerPath: '/realms/corp' }],
  actions: [
    { document: { authorization_endpoint: undefined, token_endpoint: undefined } },
    {
      'client-secret': undefined,
      allow: [
        {
          all: [
            { claim: 'repository', values: ['shop/cart'] },
            { claim: 'ref', values: ['refs/heads/main'] },
          ],
        },
      ],
    },
  ],
};

const file = fileLifetime(test);
const providers = {};
let gateway;

test.before(async () => {
  const entries = [];
  for (const [name, [quirks, fields]] of Object.entries(PROVIDERS)) {
    providers[name] = await startScriptedProvider(file, quirks);
    const where = quirks.documentPath && { 'discovery-url': providers[name].origin + quirks.documentPath };
    entries.push(providers[name].entry(name, { ...where, ...fields }));
  }
  const services = entries.map(({ name }) => guarded(`shop/${name}`, { provider: name }));
  gateway = await startGuardedGateway({
    shards: '0',
    providers: entries,
    objects: [clientSecret('oidc'), ...services],
  });
  file.teardown(gateway.stop);
});

const urlOf = (name) => `https://${name}.shop.example.com/`;
const userIn = (answer) => answer.json?.headers?.['x-portico-user'] ?? answer.status;
const signIn = (name, user) => visitor(gateway, user).navigate(urlOf(name));
const withToken = async (name, claims) =>
  gateway.status(urlOf(name), { authorization: `Bearer ${await providers[name].token({ sub: 'job', ...claims })}` });

async function expired(name) {
  const ada = visitor(gateway, 'ada');
  await gateway.ago(EXPIRED_MS, () => ada.navigate(urlOf(name)));
  return ada;
}

for (const name of Object.keys(PROVIDERS).filter((each) => each !== 'actions')) {
  test.serial(`${name}: a user signs in, the session is renewed, and signing out ends it`, async (t) => {
    const ada = await expired(name);
    t.is(userIn(await ada.send(urlOf(name))), 'ada');
    t.true(providers[name].calls.includes('refresh_token'));
    t.is((await ada.send(`${urlOf(name)}.portico/logout`)).status, 200);
    t.is(userIn(await ada.send(urlOf(name))), 401);
  });
}

test.serial(
  'dex: a second sign-in ends the first, which signs in again, and our page stands in for a logout page',
  async (t) => {
    const [first, url] = [await expired('dex'), urlOf('dex')];
    await signIn('dex', 'ada');
    t.is(userIn(await first.send(url)), 401);
    t.is(userIn(await first.navigate(url)), 'ada');
    const page = await first.send(`${url}.portico/logout`, { headers: { ...NAVIGATION, referer: `${url}orders` } });
    t.like(page, { status: 200, headers: { location: undefined } });
    t.regex(page.body, /You are signed out.*href="https:\/\/dex\.shop\.example\.com\/orders"/s);
  },
);

test.serial(
  'google: an account outside the domain is refused, and a refresh token that is not replaced serves again',
  async (t) => {
    t.is(userIn(await signIn('google', 'private')), 403);
    t.is(await withToken('google', { email: 'job@project.iam.gserviceaccount.com', email_verified: true }), 403);
    const ada = visitor(gateway, 'ada');
    await gateway.ago(2 * EXPIRED_MS, () => ada.navigate(urlOf('google')));
    await gateway.ago(EXPIRED_MS, () => ada.send(urlOf('google')));
    providers.google.calls = [];
    t.is((await ada.send(urlOf('google'))).json.headers['x-portico-email'], 'ada@example.com');
    t.deepEqual(providers.google.calls, ['refresh_token', '/userinfo']);
  },
);

test.serial('a group that UserInfo no longer has is gone, although the renewal brings no ID token', async (t) => {
  const { okta } = providers;
  t.teardown(okta.reset);
  const ada = await expired('okta');
  Object.assign(okta, {
    renewal: { id_token: undefined },
    userInfo: () => ({ ...address('ada'), email_verified: true }),
  });
  t.is(userIn(await ada.send(urlOf('okta'))), 403);
});

test.serial('email_verified counts only for the address beside it', async (t) => {
  const { auth0 } = providers;
  t.teardown(auth0.reset);
  for (const [claims, userInfo] of [
    [{ email_verified: true }, address('ada')],
    [address('ada'), { ...address('stranger'), email_verified: true }],
  ]) {
    Object.assign(auth0, { claims: () => claims, userInfo: () => userInfo });
    t.is(userIn(await signIn('auth0', 'ada')), 403);
  }
});

test.serial('entra: a user whose groups are left out is refused, and so is an access token of version 1', async (t) => {
  t.is(userIn(await signIn('entra', 'many')), 403);
  const claims = { ...address('ada'), groups: ['staff'] };
  t.is(await withToken('entra', claims), 200);
  t.is(await withToken('entra', { ...claims, iss: 'https://sts.windows.invalid/tenant/' }), 401);
});

test.serial('okta: the logout page gets the ID token, also after it has expired', async (t) => {
  const { json } = await (await expired('okta')).navigate(`${urlOf('okta')}.portico/logout`);
  t.true(providers.okta.issued.includes(json.id_token_hint));
});

test.serial('okta: the logout page gets a large ID token, and a small one that has replaced it', async (t) => {
  const { okta } = providers;
  t.teardown(okta.reset);
  const large = () => ({ profile: 'p'.repeat(3500) });
  const hintOf = async (user) => (await user.navigate(`${urlOf('okta')}.portico/logout`)).json.id_token_hint;

  okta.claims = large;
  const ada = visitor(gateway, 'ada');
  await ada.navigate(urlOf('okta'));
  t.true(okta.issued.at(-1).length > 5000);
  t.is(await hintOf(ada), okta.issued.at(-1));

  const grace = await expired('okta');
  okta.reset();
  await grace.send(urlOf('okta'));
  t.true(okta.issued.at(-1).length < 1000);
  t.is(await hintOf(grace), okta.issued.at(-1));
});

test.serial('auth0: a stranger who has signed up is refused, and so is an opaque token', async (t) => {
  t.is(userIn(await signIn('auth0', 'stranger')), 403);
  t.is(await gateway.status(urlOf('auth0'), { authorization: `Bearer ${providers.auth0.issued[0]}` }), 401);
});

test.serial('cognito: an access token names its client, and logout-url is used as it is written', async (t) => {
  t.is(await withToken('cognito', { aud: undefined, client_id: CLIENT_ID }), 200);
  const answer = await (await expired('cognito')).send(`${urlOf('cognito')}.portico/logout`, { headers: NAVIGATION });
  t.is(answer.headers.location, COGNITO_LOGOUT);
});

test.serial('keycloak is not asked for offline_access', async (t) => {
  const { headers } = await gateway.get(urlOf('keycloak'), NAVIGATION);
  t.is(new URL(headers.location).searchParams.get('scope'), 'openid email profile');
});

test.serial('actions: only the named branch of the named repository is admitted', async (t) => {
  t.is(await withToken('actions', { repository: 'shop/cart', ref: 'refs/heads/main' }), 200);
  t.is(await withToken('actions', { repository: 'shop/cart', ref: 'refs/heads/try' }), 403);
  t.is(await withToken('actions', { repository: 'other/cart', ref: 'refs/heads/main' }), 403);
  t.is(await gateway.status(urlOf('actions'), NAVIGATION), 401);
});
