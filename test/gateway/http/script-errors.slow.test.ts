import '../../harness/failing-scripts.ts';
import test from 'ava';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { startBackend } from '../../harness/backend.ts';
import { dispatcher, dispatcherMapping, dispatcherService } from '../../harness/dispatchers.ts';
import { eventually, LAYOUTS } from '../../harness/gateway.ts';
import { SHARED, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { route, service, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { clientSecret, startProvider } from '../../harness/provider.ts';

const IN_BOTH_DIRECTIONS = [
  'cors',
  'sticky-revision',
  'session-guard',
  'hidden-cookies',
  'response-rewrite',
  'etags',
  'text-responses',
];
const IN_REQUESTS = [
  'client-address',
  'public-paths',
  'session-parts',
  'access-check',
  'token-guard',
  'upstream-headers',
  'rate-limit',
  'strays',
  'probe-hash',
];

const POLICY = {
  cors: { allowOrigins: ['*'] },
  stickyRevision: true,
  compress: true,
  grpcWeb: true,
  sourceRanges: ['127.0.0.0/8'],
  rateLimit: { requests: 1000, per: '1s' },
};
/** These start the scripts that run only for some requests. */
const HEADERS = {
  cookie: '__Host-Http-portico.corp.x=1; __Host-Http-portico.corp.claims.part1=1; __Host-Http-!a|b=1',
  'k-network-hash': 'override',
};

function answerWithSecrets(_request, response) {
  response
    .writeHead(200, { 'set-cookie': ['secret=1', '__Host-Http-portico.secret=1'], 'x-secret': '1' })
    .write('secret');
  response.addTrailers({ secret: '1' });
  response.end('secret');
}

/** The value of each series. */
async function errorsCounted(gateway) {
  const series = (await gateway.admin('/stats/prometheus')).matchAll(/^envoy_http_lua_script_errors\{.*\} (\d+)$/gm);
  return [...series].map(([, count]) => Number(count));
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: a script that raises an error refuses the request or the response, and is counted`, async (t) => {
    const provider = (await startProvider(t)).entry('corp', { 'client-secret': { secret: 'oidc' } });
    const app = await startBackend(t, 'app', { handle: answerWithSecrets });
    const authorizer = await startAuthorizer(t, 'http', { decide: () => ({ status: 200 }) });
    const objects = [
      clientSecret('oidc'),
      service('shop/app', app),
      service('shop/next', app),
      route('shop/plain', 'app'),
      dispatcher('shop/site', [
        { path: '/cart', service: 'cart' },
        { path: '/plain', service: 'plain' },
      ]),
      dispatcherService('shop/site'),
      dispatcherMapping('shop/site.example.org', 'site'),
      servicePolicy('shop/cart', { authentication: { provider: 'corp', publicPaths: ['/open'] }, ...POLICY }),
      route('shop/cart', { app: 50, next: 50 }, { labels: withPolicy('cart') }),
    ];
    const gateway = await startGuardedGateway({ shards, providers: [provider], objects });
    t.teardown(gateway.stop);
    await gateway.configure({
      ...gateway.settings,
      ...authorizer.settings,
      'extauthz-upstream-headers': 'x-user',
      'extauthz-hidden-cookies': 'session',
    });
    await gateway.ready('shop/cart');
    const failing = (fault) => {
      const headers = { ...HEADERS, 'x-fail': fault, 'user-agent': fault, referer: `${SHARED}/shop/cart/` };
      // The access check removes a session's cookies by itself, so their guard acts only on a route without a policy.
      const urls = { strays: `${SHARED}/open`, 'session-guard': 'https://site.example.org/plain' };
      return gateway.get(urls[fault.split(' ')[0]] ?? `${SHARED}/shop/cart/open`, headers);
    };
    t.like(await failing('nothing'), { status: 200, body: 'secretsecret' });

    const inRequests = [...IN_BOTH_DIRECTIONS, ...IN_REQUESTS, ...(shards === '0' ? [] : ['shards'])];
    const faults = [
      ...inRequests.map((script) => `${script} onRequest`),
      ...IN_BOTH_DIRECTIONS.map((script) => `${script} onResponse`),
    ];
    for (const [index, fault] of faults.entries()) {
      const forwarded = app.requests.length;
      const { status, headers, body, trailers } = await failing(fault);
      t.is(status, 503, fault);
      t.notRegex(JSON.stringify({ headers, body, trailers }), /secret/, fault);
      t.is(app.requests.length - forwarded, fault.endsWith('onResponse') ? 1 : 0, fault);
      t.deepEqual(await errorsCounted(gateway), [index + 1], fault);
    }
    for (const fault of faults) t.like(await gateway.logged(fault), { status: 503, refusal: 'internal_error' }, fault);
    await eventually("Envoy's log", () => gateway.scriptErrors.length === faults.length);
    t.deepEqual(
      gateway.scriptErrors.splice(0).map((line) => /([\w-]+)\.lua:\d+: on purpose$/.exec(line)?.[1]),
      faults.map((fault) => fault.split(' ')[0]),
    );
    t.is((await failing('nothing')).status, 200);
  });
}
