// Whatever one provider publishes, Envoy refuses nothing, and the users of another provider notice nothing.
import { generateKeyPairSync } from 'node:crypto';
import test from 'ava';
import fc from 'fast-check';
import { rsaKey } from '../../harness/certificates.ts';
import { sharedScenarios } from '../../harness/gateway.ts';
import { guarded, SHARED, signInConfigured, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { clientSecret, newKey, visitor } from '../../harness/provider.ts';
import { startScriptedProvider } from '../../harness/scripted-provider.ts';
import { pause } from '../../harness/wait.ts';

const SEED = 20_260_131;
const MUTATIONS = 200;
const CART = `${SHARED}/shop/cart/`;
const jwkOf = (type, options?) => generateKeyPairSync(type, options).publicKey.export({ format: 'jwk' });
const { n, e } = rsaKey().export({ format: 'jwk' });
const RSA = { kty: 'RSA', n, e };
const KEYS = [
  RSA,
  RSA,
  ...['P-256', 'P-384', 'P-521'].map((namedCurve) => jwkOf('ec', { namedCurve })),
  jwkOf('ed25519'),
];
const withBytes = (text, change) => Buffer.from(change([...Buffer.from(text, 'base64url')])).toString('base64url');
const EVEN_MODULUS = { ...RSA, n: withBytes(n, (bytes) => bytes.with(-1, bytes.at(-1) ^ 1)) };

const scenario = sharedScenarios(
  test,
  async (file, shards) => {
    const [corp, odd] = [await startScriptedProvider(file), await startScriptedProvider(file)];
    const gateway = await startGuardedGateway({
      shards,
      providers: [corp.entry('corp'), odd.entry('odd')],
      objects: [
        clientSecret('oidc'),
        guarded('shop/cart', { provider: 'corp' }),
        guarded('shop/odd', { provider: 'odd' }),
      ],
    });
    file.teardown(gateway.stop);
    const ada = visitor(gateway, 'ada');
    await ada.navigate(CART);
    const recordOf = (name) => JSON.parse(gateway.stored('ConfigMap', 'portico-identity-providers').data[name]);

    /** Runs `action` while a user of the other provider sends one request after another. */
    async function besideNeighbour(t, action) {
      const statuses = new Set();
      const done = new AbortController();
      const load = (async () => {
        for (let count = 0; count < 10_000 && !done.signal.aborted; count++) {
          statuses.add((await ada.send(CART.replace('https', 'http'))).status);
          await pause(20, done.signal);
        }
      })();
      await action().finally(() => done.abort());
      await load;
      t.deepEqual([...statuses], [200]);
      t.regex(await gateway.admin('/stats?filter=update_rejected|config_fail|config_conflict'), /^(.*: 0\n)+$/);
      t.notRegex(gateway.logs.join(), /refused/);
    }
    return { gateway, corp, odd, recordOf, besideNeighbour };
  },
  ({ gateway, odd }) => {
    odd.reset();
    return gateway.poll();
  },
);

scenario(
  "an odd URL and a key that Envoy cannot load hold back neither a new policy nor another provider's keys",
  (t, shared) =>
    shared.besideNeighbour(t, async () => {
      const { gateway, corp, odd } = shared;
      Object.assign(odd, {
        document: { authorization_endpoint: 'https://sso_login.corp.test/authorize' },
        keys: [EVEN_MODULUS],
      });
      const withdrawn = { authorization: `Bearer ${await corp.token({})}` };
      corp.key = newKey();
      await gateway.poll();
      t.is(await gateway.status(CART, withdrawn), 401);
      t.is(await gateway.status(CART, { authorization: `Bearer ${await corp.token({})}` }), 200);

      odd.keys = undefined;
      await gateway.poll();
      t.is(shared.recordOf('odd').discovery.signIn.authorizationEndpoint, 'https://sso_login.corp.test/authorize');
      await gateway.apply(guarded('shop/new', { provider: 'corp' }));
      t.is(await gateway.status(`${SHARED}/shop/new/`), 401);
    }),
);

scenario.onOneTable('past a limit, or after a junk answer, the last good record serves on', (t, shared) =>
  shared.besideNeighbour(t, async () => {
    const { gateway, odd, recordOf } = shared;
    const { discovery } = recordOf('odd');
    const bob = visitor(gateway, 'bob');
    await bob.navigate(`${SHARED}/shop/odd/`);
    const copies = (count) => Array.from({ length: count }, (_, index) => ({ ...RSA, kid: `${index}` }));
    for (const [quirk, problem] of [
      [{ keys: copies(2400) }, /keys cannot be read.*size/],
      [{ keys: copies(33) }, /has 33 signing keys, and the limit is 32/],
      [{ document: { issuer: 7 } }, /not a discovery document/],
      [{ document: { token_endpoint: 'junk', authorization_endpoint: null } }, /^$/],
    ]) {
      Object.assign(odd.reset(), quirk);
      await gateway.poll();
      await signInConfigured(gateway);
      t.regex(recordOf('odd').problem ?? '', problem);
      t.deepEqual(recordOf('odd').discovery, discovery);
      t.is((await bob.send(`${SHARED}/shop/odd/`)).status, 200);
    }
    t.is((await visitor(gateway, 'eve').navigate(`${SHARED}/shop/odd/`)).status, 200);
  }),
);

const JUNK = fc.oneof(
  fc.jsonValue({ maxDepth: 1 }),
  fc.string({ unit: 'binary' }),
  fc.constantFrom(
    '',
    'AQ',
    'AQAB',
    'AAAA',
    'RSA',
    'EC',
    'OKP',
    'oct',
    'RS256',
    'PS384',
    'ES256',
    'ES512',
    'EdDSA',
    'P-256',
    'P-521',
    'X25519',
    '"\\',
  ),
);
const BYTE_CHANGE = fc.oneof(
  fc.tuple(fc.nat(), fc.nat(7)).map(
    ([at, bit]) =>
      (bytes) =>
        bytes.with(at % bytes.length, bytes[at % bytes.length] ^ (1 << bit)),
  ),
  fc.constantFrom(
    (bytes) => bytes.with(-1, bytes.at(-1) ^ 1),
    (bytes) => [0, ...bytes],
    (bytes) => bytes.slice(1),
    (bytes) => [...bytes, ...bytes],
    (bytes) => bytes.map(() => 0),
    (bytes) => bytes.map(() => 255),
  ),
);
const MUTATED_KEY = fc.oneof(
  fc
    .tuple(
      fc.constantFrom(...KEYS),
      fc.constantFrom('kty', 'kid', 'alg', 'use', 'crv', 'n', 'e', 'x', 'y', 'x5c', 'd'),
      JUNK,
    )
    .map(([key, field, value]) => ({ ...key, [field]: value })),
  fc.tuple(fc.constantFrom(...KEYS), fc.boolean(), BYTE_CHANGE).map(([key, first, change]) => {
    const field = (first ? ['n', 'x'] : ['e', 'y', 'x']).find((name) => name in key);
    return { ...key, [field]: withBytes(key[field], change) };
  }),
);
const ODD_URL = fc.oneof(
  JUNK,
  fc.webUrl({ withQueryParameters: true, withFragments: true }),
  fc.string().map((text) => `https://a_b.test/${text}`),
);
/** The controller calls the other endpoints, and a test may send nothing off this machine. */
const UNCALLED = ['authorization_endpoint', 'end_session_endpoint', 'userinfo_endpoint', 'revocation_endpoint'];
const OTHER_FIELDS = [
  'scopes_supported',
  'token_endpoint_auth_methods_supported',
  'authorization_response_iss_parameter_supported',
];

scenario.onOneTable('Envoy refuses nothing that we accept of mutated documents and key sets', (t, shared) =>
  shared.besideNeighbour(t, async () => {
    const { gateway, odd, recordOf } = shared;
    const here = fc.string({ unit: 'binary' }).map((text) => `${odd.origin}/token?${text}`);
    const document = fc.record(
      {
        ...Object.fromEntries([
          ...UNCALLED.map((name) => [name, ODD_URL]),
          ...OTHER_FIELDS.map((name) => [name, JUNK]),
        ]),
        token_endpoint: here,
        issuer: fc.constantFrom('', '/', '//', '/.', '\n', '?').map((end) => odd.issuer + end),
      },
      { requiredKeys: [] },
    );
    const accepted = new Set();
    // Envoy passes over a bad key among good ones, so each stands alone.
    for (const [key, fields] of fc.sample(fc.tuple(MUTATED_KEY, document), { seed: SEED, numRuns: MUTATIONS })) {
      Object.assign(odd, { keys: [key], document: fields });
      await gateway.poll();
      accepted.add(JSON.stringify(recordOf('odd').discovery.keys));
    }
    t.true(accepted.size > MUTATIONS / 15, `only ${accepted.size} key sets were accepted`);
  }),
);
