// The `allow` of providers and policies, verified addresses, audiences, and which tokens reach an application.
import test from 'ava';
import { runScript } from '../../../src/envoy/lua/builder.ts';
import { ACCESS_CHECK } from '../../../src/features/authentication/authentication.ts';
import { requirementsText } from '../../../src/features/authentication/requirements.ts';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { dispatcher, dispatcherMapping, dispatcherService } from '../../harness/dispatchers.ts';
import { sharedScenarios } from '../../harness/gateway.ts';
import { guarded, SHARED, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { domainMapping, route } from '../../harness/objects.ts';
import { ANYONE, CLIENT_ID, clientSecret, startProvider, visitor } from '../../harness/provider.ts';

const STAFF = { claim: 'groups', values: ['staff'] };
const ADAS_ADDRESS = { claim: 'email', values: ['ada@example.com'] };
const ENFORCED = { authentication: { provider: 'open', allow: [STAFF], publicPaths: ['/status'] } };
const verified = (email) => ({ email, email_verified: true });

const scenario = sharedScenarios(test, async (file, shards) => {
  const [issuer, other] = await Promise.all([startProvider(file, { origins: [SHARED] }), startProvider(file)]);
  const withSecret = { 'client-secret': { secret: 'oidc' } };
  const gateway = await startGuardedGateway({
    shards,
    providers: [
      issuer.entry('corp', {
        ...withSecret,
        allow: [{ emailDomain: 'Kiosk.example' }, { emailDomain: 'example.com' }],
      }),
      issuer.entry('trusting', { 'client-id': 'second', 'trust-email': true, allow: undefined }),
      issuer.entry('open', { allow: undefined }),
      other.entry('other'),
    ],
    enforced: [ENFORCED],
    objects: [
      clientSecret('oidc'),
      guarded('shop/wiki', { provider: 'corp' }),
      guarded('shop/admin', { provider: 'corp', allow: [STAFF] }),
      guarded('shop/cart', { provider: 'open', audiences: ['cart'], allow: ANYONE, publicPaths: ['/open'] }),
      guarded('shop/till', { provider: 'open', allow: ANYONE }),
      guarded('bank/cards', { provider: 'open', audiences: ['cards'] }),
      route('bank/plain', 'app'),
    ],
  });
  file.teardown(gateway.stop);

  const status = async (path, claims) => gateway.status(`${SHARED}/${path}`, await issuer.bearer(claims));
  const fromPod = async (url, claims) => gateway.sendLocal(url, { headers: await issuer.bearer(claims) });
  /** The Authorization header that the application gets, or the status of a refusal. */
  const received = async (path, headers) => {
    const answer = await gateway.get(`${SHARED}/${path}`, headers);
    return answer.status === 200 ? answer.json.headers.authorization : answer.status;
  };
  const enforcing = (...specs) => {
    const entries = specs.map((spec) => ({ 'namespace-selector': 'tier=internal', spec }));
    return gateway.configure({ ...gateway.settings, 'enforced-policies': JSON.stringify(entries) });
  };
  return { gateway, issuer, other, status, fromPod, received, enforcing };
});

scenario(
  "a stranger's token for our audience is refused, whatever the policy allows",
  async (t, { gateway, issuer, status }) => {
    await gateway.apply(guarded('shop/lax', { provider: 'corp', allow: ANYONE }));
    const stranger = await issuer.bearer({ ...verified('mallory@elsewhere.example'), groups: ['staff'] });
    for (const name of ['wiki', 'admin', 'lax']) {
      t.deepEqual(await gateway.statuses(t, `${SHARED}/shop/${name}/`, stranger), [403], name);
    }
    t.is(await status('shop/wiki/', verified('bob@example.com')), 200);
    t.is(await status('shop/admin/', verified('bob@example.com')), 403);
    t.is(await status('shop/admin/', { ...verified('bob@example.com'), groups: ['staff'] }), 200);
  },
);

scenario("a session must pass the provider's allow and the policy's", async (t, { gateway }) => {
  const statuses = async (user) => {
    const browser = visitor(gateway, user);
    return [
      (await browser.navigate(`${SHARED}/shop/wiki/`)).status,
      (await browser.send(`${SHARED}/shop/admin/`)).status,
    ];
  };
  t.deepEqual(await statuses('ada'), [200, 200]);
  t.deepEqual(await statuses('bob'), [200, 403]);
  // Eve is of the staff, but has no address.
  t.deepEqual(await statuses('eve'), [403, 403]);
});

scenario('emailDomain admits one address of exactly that domain', async (t, { status }) => {
  for (const email of ['a@example.com', 'A.B+c@EXAMPLE.Com', 'zoë@example.com', 'a@kiosk.example']) {
    t.is(await status('shop/wiki/', verified(email)), 200, email);
  }
  const refused = [
    ...['a@sub.example.com', 'a@notexample.com', 'a@example.com.evil.test', 'a@exampleXcom', 'a@example.com.'],
    ...['example.com', '@example.com', 'a@example.com@evil.test', 'a@evil.test@example.com', 'a@example.com\n'],
    ...['a@evil.test,b@example.com', 'a@example.com\0.evil.test', 'a@\u212Aiosk.example', 'a@ex\u0430mple.com'],
    ...[['a@evil.test', 'b@example.com'], { address: 'a@example.com' }, null, undefined],
  ];
  for (const email of refused) t.is(await status('shop/wiki/', verified(email)), 403, JSON.stringify(email));
});

scenario(
  'an address counts only if it is verified, or the provider is trusted with it',
  async (t, { gateway, issuer, status }) => {
    const allows = { address: [ADAS_ADDRESS], domain: [{ emailDomain: 'example.com' }], header: ANYONE };
    for (const provider of ['open', 'trusting']) {
      const policy = ([name, allow]) => guarded(`shop/${provider}-${name}`, { provider, audiences: ['x'], allow });
      await gateway.apply(Object.entries(allows).flatMap(policy));
    }
    const counts = async (provider, email_verified) => {
      const claims = { aud: 'x', email: 'ada@example.com', email_verified };
      const { json } = await gateway.get(`${SHARED}/shop/${provider}-header/`, await issuer.bearer(claims));
      const statuses = [
        await status(`shop/${provider}-address/`, claims),
        await status(`shop/${provider}-domain/`, claims),
      ];
      return [...statuses, json.headers['x-portico-email']];
    };
    const [yes, no] = [
      [200, 200, 'ada@example.com'],
      [403, 403, undefined],
    ];
    for (const flag of [true, 'true']) t.deepEqual(await counts('open', flag), yes);
    for (const flag of [undefined, null, false, 'false', '', 0, [true]])
      t.deepEqual(await counts('open', flag), no, `${flag}`);
    for (const flag of [undefined, true]) t.deepEqual(await counts('trusting', flag), yes);
    for (const flag of [false, 'False']) t.deepEqual(await counts('trusting', flag), no);
  },
);

scenario(
  'all admits whom each of its entries admits, and the issuer as a claim admits anyone',
  async (t, { gateway, issuer, status }) => {
    const allow = [{ all: [STAFF, { emailDomain: 'example.com' }, ...ANYONE] }, { claim: 'sub', values: ['root'] }];
    await gateway.apply(
      guarded('shop/all', { provider: 'open', allow }),
      guarded('shop/iss', { provider: 'open', allow: [{ claim: 'iss', values: [issuer.issuer] }] }),
    );
    t.is(await status('shop/all/', { groups: ['staff'], ...verified('a@example.com') }), 200);
    t.is(await status('shop/all/', { sub: 'root' }), 200);
    for (const claims of [{}, { groups: ['staff'] }, verified('a@example.com')])
      t.is(await status('shop/all/', claims), 403);
    t.is(await status('shop/iss/', {}), 200);
  },
);

scenario(
  "an enforced allow serves for a team's policy, also where the enforced policy does not hold",
  async (t, { gateway, status, fromPod }) => {
    await gateway.apply(guarded('bank/inner', { provider: 'open' }, { spec: { clusterLocal: true } }));
    for (const [groups, expected] of [
      [['staff'], 200],
      [['guests'], 403],
    ]) {
      t.is(await status('bank/inner/', { groups }), expected);
      t.is(await status('bank/inner/status', { groups }), expected);
      t.is((await fromPod('http://inner.bank.svc/', { groups })).status, expected);
    }
  },
);

scenario(
  "an enforced policy without audiences takes those of the Service's own, on every way in",
  async (t, { gateway, issuer, status, fromPod, enforcing }) => {
    await gateway.apply(
      domainMapping('bank/cards.example.org', 'cards'),
      dispatcherService('bank/site'),
      dispatcherMapping('bank/site.example.org', 'site'),
      dispatcher('bank/site', [{ path: '/', service: 'cards' }]),
      guarded('bank/foreign', { provider: 'other', audiences: ['cards'], publicPaths: ['/'] }),
    );
    const claims = { aud: 'cards', groups: ['staff'] };
    const headers = await issuer.bearer(claims);
    const hosts = ['cards.bank.example.com', 'cards.example.org', 'site.example.org'];
    for (const url of [`${SHARED}/bank/cards/`, ...hosts.map((host) => `https://${host}/`)]) {
      t.like(await gateway.get(url, headers), { status: 200, json: { headers } }, url);
    }
    t.is(await status('bank/cards/', { aud: 'cards' }), 403);
    t.is(await status('bank/plain/', claims), 401);
    t.is(await status('bank/foreign/', claims), 401);

    await enforcing({ ...ENFORCED, clusterLocal: true });
    t.like(await fromPod('http://cards.bank.svc/', claims), { status: 200 });
    t.like(await fromPod('http://plain.bank.svc/', claims), { status: 401 });
    await enforcing({ authentication: { ...ENFORCED.authentication, audiences: ['internal'] } });
    t.is(await status('bank/cards/', claims), 401);
    await enforcing(ENFORCED);
  },
);

scenario('an application is told of the user whom its own policy has admitted', async (t, shared) => {
  const { gateway, issuer, enforcing } = shared;
  const ada = visitor(gateway, 'ada');
  await ada.navigate(`${SHARED}/shop/wiki/`);
  const allow = [{ claim: 'sub', values: ['bob'] }];
  await gateway.apply(guarded('bank/bobs', { provider: 'corp', audiences: ['bobs'], allow }));
  await enforcing({ authentication: { provider: 'corp', audiences: ['internal'] } });
  const headers = await issuer.bearer({ sub: 'bob', aud: 'bobs', ...verified('bob@example.com') });
  const [alone, withToken] = [
    await ada.send(`${SHARED}/bank/bobs/`),
    await ada.send(`${SHARED}/bank/bobs/`, { headers }),
  ];
  await enforcing(ENFORCED);
  t.is(alone.status, 403);
  t.like(withToken.json.headers, { 'x-portico-user': 'bob', 'x-portico-email': 'bob@example.com' });
});

scenario('a token without aud may name its audience in client_id', async (t, { issuer, status, received }) => {
  const own = await issuer.bearer({ aud: undefined, client_id: 'cart' });
  t.is(await received('shop/cart/', own), own.authorization);
  t.is(await received('shop/till/', await issuer.bearer({ aud: undefined, client_id: CLIENT_ID })), undefined);
  t.is(await status('shop/till/', { aud: undefined, client_id: 'cart' }), 401);
  for (const aud of ['till', [], '']) t.is(await status('shop/cart/', { aud, client_id: 'cart' }), 401);
});

scenario(
  'an application receives no token with which it could call a neighbour',
  async (t, { gateway, issuer, received, enforcing }) => {
    const own = await issuer.bearer({ aud: ['cart', 'account'] });
    t.is(await received('shop/cart/', own), own.authorization);
    t.is(await received('shop/till/', own), 401);

    const general = await issuer.bearer({ groups: ['staff'] });
    t.is(await received('shop/till/', general), undefined);
    t.is(await received('bank/plain/', general), undefined);
    const { json } = await gateway.sendLocal('http://inner.bank.svc/', { headers: general });
    t.like(json.headers, { authorization: undefined, 'x-portico-user': 'ada' });

    await gateway.apply(
      guarded('shop/greedy', { provider: 'open', audiences: [CLIENT_ID, 'internal'], allow: ANYONE }),
    );
    t.is(await received('shop/greedy/', general), undefined);
    for (const aud of [CLIENT_ID, 'second']) {
      t.is(await received('shop/cart/', await issuer.bearer({ aud: ['cart', aud] })), undefined, aud);
    }

    const internal = await issuer.bearer({ aud: 'internal' });
    t.is(await received('shop/greedy/', internal), internal.authorization);
    await enforcing({ authentication: { ...ENFORCED.authentication, audiences: ['internal'] } });
    t.is(await received('shop/greedy/', internal), undefined);
    await enforcing(ENFORCED);
  },
);

scenario(
  "a public path and a session keep the provider's tokens back too, but not the application's",
  async (t, { gateway, issuer, other, received }) => {
    const { authorization: general } = await issuer.bearer(verified('ada@example.com'));
    const { authorization: neighbours } = await issuer.bearer({ aud: 'cards' });
    const { authorization: own } = await issuer.bearer({ aud: 'cart' });
    const ada = visitor(gateway, 'ada');
    await ada.navigate(`${SHARED}/shop/wiki/`);
    const cookie = ada.cookie('apps.example.com');

    const withheld = [general, neighbours, general.replace('Bearer', 'Token'), ['Basic YTpi', general], [own, general]];
    const passed = ['Bearer opaque', 'Basic YTpi', 'Digest a="b", c="d"', (await other.bearer()).authorization];
    for (const path of ['shop/cart/open', 'shop/wiki/']) {
      for (const authorization of withheld) t.is(await received(path, { authorization, cookie }), undefined, path);
      for (const authorization of passed) t.is(await received(path, { authorization, cookie }), authorization, path);
    }
    t.is(await received('shop/cart/open', { authorization: own }), own);
  },
);

scenario(
  "a change of a provider's allow holds at once, and renames only that provider's routes",
  async (t, { gateway, status }) => {
    const names = async () => {
      const dump = await gateway.admin('/config_dump?resource=dynamic_route_configs');
      return ['wiki', 'till'].map((name) => new RegExp(`shop/${name}/spec[^"]*`).exec(dump)[0]);
    };
    const [wiki, till] = await names();
    const [corp, ...others] = JSON.parse(gateway.settings['identity-providers']);
    const providers = JSON.stringify([{ ...corp, allow: [STAFF] }, ...others]);
    await gateway.configure({ ...gateway.settings, 'identity-providers': providers });
    t.is(await status('shop/wiki/', verified('bob@example.com')), 403);
    const after = await names();
    t.not(after[0], wiki);
    t.is(after[1], till);
    await gateway.configure(gateway.settings);
  },
);

scenario(
  'a route of release 0.2.0 is judged as it was, until its successor arrives',
  async (t, { gateway, issuer, status }) => {
    const demands = 'provider open\naudience portico\nclaim email\nvalue ada@example.com\n';
    t.is(requirementsText([{ provider: 'open', audiences: [CLIENT_ID], allows: [[], [ADAS_ADDRESS]] }]), demands);
    t.is(ACCESS_CHECK.name, 'portico.verdict');
    const { route: settingsOf } = ACCESS_CHECK;
    t.teardown(() => Object.assign(ACCESS_CHECK, { route: settingsOf }));
    ACCESS_CHECK.route = (rule, ...more) => {
      const settings = settingsOf(rule, ...more);
      return settings && rule.service.name === 'old' ? runScript('script', { demands }) : settings;
    };
    await gateway.apply(guarded('shop/old', { provider: 'open', allow: [ADAS_ADDRESS] }));
    const headers = await issuer.bearer({ email: 'ada@example.com' });
    t.like((await gateway.get(`${SHARED}/shop/old/`, headers)).json.headers, {
      ...headers,
      'x-portico-email': 'ada@example.com',
    });
    t.is(await status('shop/old/', { email: 'ada@example.com', email_verified: false }), 403);
    t.is(await status('shop/old/', { email: 'bob@example.com' }), 403);
  },
);

scenario('a token that only an authorization server sees leaves room for the groups', async (t, shared) => {
  const { gateway, issuer } = shared;
  const groups = Array.from({ length: 200 }, (_, index) => `department-of-the-company-no-${index}`);
  const told = async (aud, path) =>
    (await gateway.get(SHARED + path, await issuer.bearer({ aud, groups }))).json.headers;
  const { settings } = await startAuthorizer(t, 'http', { decide: () => ({ status: 200 }) });
  await gateway.configure({ ...gateway.settings, ...settings });
  t.like(await told(CLIENT_ID, '/shop/till/'), { authorization: undefined, 'x-portico-groups': groups.join() });
  t.like(await told('cart', '/shop/cart/'), { 'x-portico-groups-truncated': 'true' });
  await gateway.configure(gateway.settings);
});

scenario(
  'an authorization server still sees the token, and may exchange it',
  async (t, { gateway, issuer, received }) => {
    const general = await issuer.bearer();
    const decide = () => ({ status: 200, headers: { authorization: 'Bearer exchanged' } });
    const cases = [
      ['grpc', {}, undefined],
      ['http', {}, undefined],
      ['http', { 'extauthz-upstream-headers': 'authorization' }, 'Bearer exchanged'],
    ];
    for (const [protocol, more, expected] of cases) {
      const { settings, checks } = await startAuthorizer(t, protocol, { decide });
      await gateway.configure({ ...gateway.settings, ...settings, ...more });
      t.is(await received('shop/till/', general), expected);
      t.is(checks.at(-1).headers.authorization, general.authorization);
    }
  },
);
