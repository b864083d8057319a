// How rate limits, CORS and the gateway's own errors go together with authentication.
import test from 'ava';
import { sharedScenarios } from '../../harness/gateway.ts';
import { guarded, SHARED, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { clientSecret, startProvider, visitor } from '../../harness/provider.ts';

const SHOP = 'https://shop.example';
const TWICE_EACH = { rateLimit: { requests: 2, per: '24h', by: 'client' } };
const from = (last) => ({ localAddress: `127.0.9.${last}` });

const scenario = sharedScenarios(test, async (file, shards) => {
  const corp = await startProvider(file, { origins: [SHARED] });
  const staff = { provider: 'corp', allow: [{ claim: 'sub', values: ['ada'] }] };
  const gateway = await startGuardedGateway({
    shards,
    providers: [corp.entry('corp', { 'client-secret': { secret: 'oidc' } })],
    enforced: [TWICE_EACH],
    objects: [
      clientSecret('oidc'),
      guarded('shop/cart', { provider: 'corp', publicPaths: ['/open'] }, { spec: TWICE_EACH }),
      guarded('bank/cards', { provider: 'corp' }),
      guarded('shop/admin', staff, { spec: { cors: { allowOrigins: [SHOP], allowHeaders: ['Authorization'] } } }),
    ],
  });
  file.teardown(gateway.stop);
  return { gateway, corp };
});

scenario('a user has one budget, from any address and with a token or a session', async (t, { gateway, corp }) => {
  for (const url of [`${SHARED}/shop/cart/`, `${SHARED}/bank/cards/`]) {
    const withToken = async (sub, address) => (await gateway.get(url, await corp.bearer({ sub }), address)).status;
    t.is((await visitor(gateway, 'ada').navigate(url)).status, 200);
    t.deepEqual([await withToken('ada', from(1)), await withToken('ada', from(2))], [200, 429]);
    t.is(await withToken('bob', from(1)), 200);
  }
});

scenario(
  'a public path counts by address, and a request that the login refuses does not count',
  async (t, { gateway, corp }) => {
    const status = async (path, headers) => (await gateway.get(`${SHARED}/shop/cart/${path}`, headers, from(3))).status;
    t.deepEqual([await status(''), await status(''), await status('')], [401, 401, 401]);
    t.deepEqual([await status('open'), await status('open')], [200, 200]);
    t.is(await status('open', { 'x-portico-user': 'eve' }), 429);
    t.is(await status('', await corp.bearer({ sub: from(3).localAddress })), 200);
  },
);

scenario(
  "a login's refusals have a body in the client's format, which an allowed page can read",
  async (t, { gateway, corp }) => {
    const url = `${SHARED}/shop/admin/`;
    const preflight = { origin: SHOP, 'access-control-request-method': 'GET' };
    t.like(await gateway.get(url, preflight, { method: 'OPTIONS' }), {
      status: 204,
      headers: { 'access-control-allow-origin': SHOP, 'access-control-allow-headers': 'authorization' },
    });

    const refusals = [
      [{ authorization: 'Bearer bad' }, 401, '16', 'Sign in, or send a valid token.', 'www-authenticate'],
      [await corp.bearer({ sub: 'bob' }), 403, '7', 'Access is denied.', undefined],
    ];
    for (const [token, status, grpcStatus, reason, exposed] of refusals) {
      const ask = (headers) => gateway.get(url, { ...token, 'x-request-id': 'id-7', ...headers });
      const answer = await ask({ origin: SHOP });
      t.deepEqual(answer.json, { status, reason, request_id: 'id-7' });
      t.like(answer.headers, { 'access-control-allow-origin': SHOP, 'access-control-expose-headers': exposed });
      const page = await ask({ accept: 'text/html' });
      t.true(page.status === status && page.body.includes(`<p>${reason}</p>`) && page.body.includes('id-7'));
      t.like((await ask({ 'content-type': 'application/grpc' })).headers, {
        'grpc-status': grpcStatus,
        'grpc-message': `${reason} Request ID: id-7`,
      });
    }
  },
);
