import test, { type ExecutionContext } from 'ava';
import { gatewayAuthenticator } from '../../../src/kube/token-review.ts';
import { scriptedApi } from '../../harness/scripted-api.ts';

const USERNAME = 'system:serviceaccount:portico-system:portico-gateway';
const GATEWAY = {
  authenticated: true,
  audiences: ['net-portico'],
  user: { username: USERNAME, extra: { 'authentication.kubernetes.io/pod-name': ['gateway-1'] } },
};
const jwt = (claims: object) => `header.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.signature`;
const TOKEN = jwt({ sub: USERNAME, exp: 600 });

async function reviewing(t: ExecutionContext, status: object = GATEWAY) {
  const world = { up: true, seconds: 0, status };
  const { client, calls } = await scriptedApi(t, ({ body, reply }) =>
    reply(world.up ? 201 : 503, { status: JSON.parse(body).spec.token === TOKEN ? world.status : {} }),
  );
  const account = { namespace: 'portico-system', serviceAccount: 'portico-gateway', audience: 'net-portico' };
  return { world, calls, authenticate: gatewayAuthenticator(client, account, () => world.seconds * 1000) };
}

test("the gateway's token is reviewed once, for our audience, and names its pod", async (t) => {
  const { authenticate, calls } = await reviewing(t);
  const peers = [...(await Promise.all([authenticate(TOKEN), authenticate(TOKEN)])), await authenticate(TOKEN)];
  t.deepEqual(peers, Array(3).fill({ pod: 'gateway-1' }));
  t.deepEqual(
    calls.map(({ body }) => JSON.parse(body).spec),
    [{ token: TOKEN, audiences: ['net-portico'] }],
  );
});

for (const [what, status] of Object.entries({
  'that the API server does not know': { error: 'invalid bearer token' },
  'of another account': { ...GATEWAY, user: { username: 'system:serviceaccount:shop:default' } },
  'for another audience': { ...GATEWAY, audiences: ['https://kubernetes.default.svc'] },
  'whose audience was not checked': { ...GATEWAY, audiences: undefined },
})) {
  test(`a token ${what} is refused`, async (t) => {
    t.is(await (await reviewing(t, status)).authenticate(TOKEN), undefined);
  });
}

test('a token that admits to being another account costs no review', async (t) => {
  const { authenticate, calls } = await reviewing(t);
  t.is(await authenticate(jwt({ sub: 'system:serviceaccount:shop:default' })), undefined);
  t.is(calls.length, 0);
});

test('a revoked token is refused after a minute', async (t) => {
  const { authenticate, world } = await reviewing(t);
  t.truthy(await authenticate(TOKEN));
  Object.assign(world, { status: {}, seconds: 61 });
  t.is(await authenticate(TOKEN), undefined);
});

test('with the API server down, a reviewed token holds until it expires and a new one gets no verdict', async (t) => {
  const { authenticate, world } = await reviewing(t);
  await authenticate(TOKEN);
  Object.assign(world, { up: false, seconds: 599 });
  t.deepEqual(await authenticate(TOKEN), { pod: 'gateway-1' });
  await t.throwsAsync(authenticate('new'), { message: /503/ });
  world.seconds = 601;
  await t.throwsAsync(authenticate(TOKEN), { message: /503/ });
});

test('few of a thousand bad tokens reach the API server, and a known gateway is still let in', async (t) => {
  const { authenticate, calls, world } = await reviewing(t);
  await authenticate(TOKEN);
  world.seconds = 61;
  await Promise.allSettled(Array.from({ length: 1000 }, (_, index) => authenticate(`bad-${index}`)));
  t.truthy(await authenticate(TOKEN));
  t.true(calls.length < 200);
});

test('bad tokens from one address do not keep a new gateway out', async (t) => {
  const { authenticate } = await reviewing(t);
  const flood = Array.from({ length: 1000 }, (_, index) => authenticate(`bad-${index}`, '10.0.0.66').catch(() => {}));
  t.truthy(await authenticate(TOKEN, '10.0.0.2'));
  await Promise.all(flood);
});
