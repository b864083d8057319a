import test from 'ava';
import fc from 'fast-check';
import { renderOffline } from '../../../src/cli/dev/offline.ts';
import { explain } from '../../../src/diagnostics/explain/explain.ts';
import { startBackend } from '../../harness/backend.ts';
import { knativeCertificate, testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { startGateway } from '../../harness/gateway.ts';
import {
  configMap,
  domainMapping,
  kingress,
  namespace,
  path,
  route,
  rule,
  service,
  servicePolicy,
  settings,
  withPolicy,
} from '../../harness/objects.ts';

const APPS = 'http://apps.example.com';

async function setUp(t, base, objects) {
  const ids = ['shop/cart-1', 'shop/cart-2', 'portal/home', 'lab/app'];
  const services = await Promise.all(ids.map(async (id) => service(id, await startBackend(t, id))));
  const gateway = await startGateway(t, { base, objects: [...services, ...objects] });
  return { gateway, debug: await openDebugPort(t, gateway) };
}

/** Explains with no gateway, as the controller of a cluster would. */
function explainer(...objects) {
  const manifests = [service('shop/cart-1', { address: '192.0.2.1', port: 80 }), ...objects].flat();
  const { inspection } = renderOffline({ manifests: manifests.map((manifest) => ({ manifest })), errors: [] });
  return (url, more) => explain(inspection, { url, headers: [], ...more });
}

test('explain says of any request what Envoy then does with it', async (t) => {
  const { gateway, debug } = await setUp(t, { 'shared-hosts': 'apps.example.com' }, [
    route('shop/cart', 'cart-1', { tags: { canary: 'cart-2' } }),
    route('shop/kept', 'cart-2', { annotations: { 'portico.knative.dev/prefix': 'keep' } }),
    route('shop/secure', 'cart-1', { httpOption: 'Redirected' }),
    route('shop/private', 'cart-1', { clusterLocal: true }),
    kingress('portal/docs', rule('apps.example.com', path('home', { path: '/x', rewriteHost: 'docs.internal' }))),
    kingress('lab/any', rule([], path('app', { path: '/shop/x' }))),
  ]);
  const word = fc.constantFrom(
    'shop',
    'cart',
    'cart2',
    'x',
    '',
    '..',
    '.',
    '%2e%2E',
    '..;',
    '%2F',
    '%41',
    'a\\b',
    '%00',
  );
  const requests = fc.record({
    host: fc.constantFrom(
      'apps.example.com',
      'APPS.example.com.:81',
      'cart.shop.example.com',
      'private.shop',
      'a.test',
    ),
    start: fc.constantFrom('', '/shop/cart', '/shop/cart', '/shop/kept', '/shop/secure', '/shop/private'),
    words: fc.array(word, { maxLength: 3 }),
    query: fc.constantFrom('', '?q=/..'),
    headers: fc.oneof(
      fc.constantFrom({}, { 'Knative-Serving-Tag': 'canary' }),
      fc.record({ 'X-Forwarded-Proto': fc.constantFrom('https', 'HTTPS', 'wss', 'https, http', 'ftp') }),
    ),
    listener: fc.constantFrom('external', 'local'),
  });
  const outcomes = new Set();
  const agrees = async ({ host, start, words, query, headers, listener }) => {
    const url = `http://${host}${[start, ...words].join('/') || '/'}${query}`;
    const said = await debug.explain(url, { headers: { ...headers, host }, listener });
    const seen = await (listener === 'local' ? gateway.sendLocal : gateway.send)(url, { headers });
    outcomes.add(said.outcome);
    const expected = {
      forward: () => [200, said.route.splits[0].backend, said.application.host, said.application.path],
      redirect: () => [Number.parseInt(said.summary, 10), said.location],
      'no route': () => [404],
      'bad request': () => [400],
    }[said.outcome]();
    const echo = seen.status === 200 ? seen.json : undefined;
    const actual = [seen.status, seen.headers.location, echo?.backend, echo?.headers.host, echo?.url];
    if (`${actual.filter(Boolean)}` !== `${expected}`) throw new Error(`${url}: said ${expected}, saw ${actual}`);
  };
  // Each of these treats a client's X-Forwarded-Proto differently.
  for (const proxies of [{}, { 'trusted-hops-count': '1' }, { 'use-remote-address': 'true' }]) {
    await gateway.configure(proxies);
    await fc.assert(fc.asyncProperty(requests, agrees), { numRuns: 150, includeErrorInReport: true });
  }
  t.deepEqual([...outcomes].sort(), ['bad request', 'forward', 'no route', 'redirect']);
});

test('a miss says why, and names the nearest route', async (t) => {
  const hosts = `
    - host: apps.example.com
      namespace-selector: {matchLabels: {team: web}}
    - host: teams.example.com
      path-template: '/{{index .Labels "team"}}/{{.Name}}'`;
  const { gateway, debug } = await setUp(t, { 'shared-hosts': hosts }, [
    namespace('shop', { team: 'web' }),
    route('shop/cart', 'cart-1'),
    route('shop/private', 'cart-1', { clusterLocal: true }),
    route('shop/shy', 'cart-1', { annotations: { 'portico.knative.dev/mount': 'false' } }),
    route('shop/old', 'cart-1', { ingressClass: 'kourier.ingress.networking.knative.dev' }),
    namespace('lab'),
    route('lab/app', 'app'),
    kingress('portal/first', rule('docs.test', path('home', { path: '/v1' }))),
    kingress('lab/second', rule('docs.test', path('app', { path: '/v1' }))),
    kingress('lab/beta', rule('docs.test', path('app', { path: '/beta', headers: { 'X-Beta': 'on' } }))),
  ]);
  const why = async (url, options) => (await debug.explain(url, options)).reasons.join('\n');

  t.regex(await why(`${APPS}/lab/app/x`), /"lab\/app" is not mounted.*namespace "lab" is not selected by .*team/);
  t.regex(await why('http://teams.example.com/web/cart/'), /"shop\/cart" is not mounted.*lacks label "team"/);
  t.regex(await why(`${APPS}/shop/private/`), /"shop\/private" is not mounted.*it is cluster-local/);
  t.regex(await why('http://private.shop.example.com'), /"shop\/private" has no public host/);
  t.regex(await why('http://private.shop.svc', { listener: 'external' }), /cluster-locally only/);
  t.regex(await why(`${APPS}/shop/shy/`), /annotation portico.knative.dev\/mount: "false"/);
  t.regex(await why(`${APPS}/shop/old/`), /its ingress class is kourier/);
  t.regex(await why('http://old.shop.example.com/'), /its ingress class is kourier/);
  t.regex(await why('http://docs.test/beta'), /only with the header "X-Beta: on"/);
  t.regex(await why('http://docs.test/v1/a'), /"lab\/second" asks for docs.test\/v1, but .*portal\/first/);
  t.like(await debug.explain(`${APPS}/shop/crat/x`), { served: false, nearest: { path: '/shop/cart/' } });
  t.like(await debug.explain('cart.shop.exmaple.com'), { nearest: { host: 'cart.shop.example.com' } });
  t.like(await debug.explain('private.shop'), { served: true, listener: 'local-http', reasons: [] });

  await gateway.apply(kingress('portal/home', rule('apps.example.com', path('home'))), configMap('config-domain', {}));
  t.like(await debug.explain(`${APPS}/shop/crat/`), { route: { path: '/' }, nearest: { path: '/shop/cart/' } });
  t.like(await debug.explain(`${APPS}/about`), { route: { path: '/' }, nearest: undefined });
  t.like(await debug.explain(`${APPS}/shop/basket/`), { missedMounts: true, nearest: { path: '/shop/cart/' } });
  for (const hit of [`${APPS}/`, `${APPS}/shop/cart`, `${APPS}/shop/cart/x`, 'http://cart.shop.example.com/x']) {
    t.like(await debug.explain(hit), { served: true, missedMounts: undefined }, hit);
  }
  const swallowed = await debug.explain(`${APPS}/shop/private/`);
  t.like(swallowed, { served: true, route: { owner: 'portal/home' } });
  t.regex(swallowed.reasons.join(), /until config-domain names a domain/);

  await gateway.configure({ 'per-service-hosts': 'drop' });
  t.regex(await why('http://cart.shop.example.com/'), /lost its own host; use http:\/\/apps.example.com\/shop\/cart\//);
});

test('the nearest route is near, or there is none', (t) => {
  const ask = explainer(
    settings({ 'shared-hosts': 'apps.example.com' }),
    route('shop/cart', 'cart-1'),
    kingress('shop/lookalike', rule('app.example.com', path('cart-1'))),
    kingress('shop/docs', rule('docs.test', path('cart-1', { path: '/manual/' }))),
  );
  for (const url of [`${APPS}/bank/ledger/`, `${APPS}/`, 'http://ledger.bank.example.com/', 'http://docs.test/shop/']) {
    t.like(ask(url), { outcome: 'no route', nearest: undefined }, url);
  }
  for (const url of [`${APPS}/cart/`, `${APPS}/Shop/Cart/`, 'http://apps.exampel.com/shop/cart/']) {
    t.is(ask(url).nearest.url, `${APPS}/shop/cart/`, url);
  }
});

test('a request that has left its mount and is not led back gets the reason, and the command that helps', (t) => {
  const objects = [
    settings({ 'shared-hosts': 'apps.example.com' }),
    route('shop/cart', 'cart-1'),
    route('shop/strict', 'cart-1', { annotations: { 'portico.knative.dev/strays': 'off' } }),
  ];
  const why = (ask, referer, at = '/app.js') =>
    ask(at, { headers: referer ? [`Referer: ${referer}`] : [] }).reasons.join('\n');
  const ask = explainer(...objects);
  t.regex(why(ask, undefined), /as it has no Referer \(no_usable_referer\); .*net-portico check URL/);
  for (const referer of [`${APPS}/`, 'http://other.test/shop/cart/', 'junk']) {
    t.regex(why(ask, referer), /its Referer is not a page of a mount on this host \(no_usable_referer\)/, referer);
  }
  t.regex(why(ask, `${APPS}/shop/strict/`), /left the mount \/shop\/strict\/ .* has strays off; .*check URL/);
  t.regex(why(ask, `${APPS}/shop/cart/`, '/shop/strict/x'), /the rule for \/shop\/strict\/ takes it/);
  t.is(why(ask, `${APPS}/shop/cart/`, '/shop/cart/app.js'), '');
  t.notRegex(why(ask, undefined, 'http://nowhere.test/app.js'), /mount/);

  const withHome = explainer(...objects, kingress('shop/home', rule('apps.example.com', path('cart-1'))));
  t.regex(why(withHome, `${APPS}/shop/cart/`), /the rule for \/ takes it, unless .*strays: redirect/);
});

test('a path alone is explained on the only shared host', (t) => {
  const askWith = (hosts) => explainer(settings({ 'shared-hosts': hosts }), route('shop/cart', 'cart-1'));
  t.like(askWith('apps.example.com')(' /shop/cart/x?q'), { url: `${APPS}/shop/cart/x?q`, served: true });
  t.throws(() => askWith('[{host: a.test}, {host: b.test}]')('/shop/'), {
    message: /a.test\/shop\/, .*b.test\/shop\//,
  });
});

test('a redirect is followed, and is served only if its target is', (t) => {
  const askWith = (more) =>
    explainer(
      settings({ 'shared-hosts': 'apps.example.com', 'use-remote-address': 'true', ...more }),
      servicePolicy('shop/office', { sourceRanges: ['10.0.0.0/8'] }),
      route('shop/cart', 'cart-1', { labels: withPolicy('office') }),
      route('shop/secure', 'cart-1', { httpOption: 'Redirected' }),
    );
  const ask = askWith({});
  const stray = (from) => ask(`${APPS}/app.js`, { headers: [`Referer: ${APPS}/shop/cart/`], from });
  const location = `${APPS}/shop/cart/app.js`;
  t.like(stray('10.1.2.3'), { outcome: 'redirect', location, served: true, application: { path: '/app.js' } });
  t.like(stray('192.0.2.7'), { outcome: 'redirect', location, served: false, refusal: 403 });
  t.like(stray(undefined), { served: false, servedIfAdmitted: true });

  const secure = [`${APPS}/shop/secure`, { headers: ['Accept: text/html', 'X-Forwarded-Proto: http'] }];
  t.regex(ask(...secure).summary, /redirect to .*; then the TLS handshake fails$/);
  t.like(askWith({ 'trusted-hops-count': '1' })(...secure), { served: true, application: { path: '/' } });
});

test("the application behind a DomainMapping sees the mapping's host, which queue-proxy puts back", (t) => {
  const ask = explainer(
    route('shop/cart', 'cart-1'),
    domainMapping('shop/cart.test', 'cart'),
    kingress('shop/plain', rule('plain.test', path('cart-1', { rewriteHost: 'inner.test' }))),
  );
  t.is(ask('http://cart.test:8080/').application.host, 'cart.test');
  t.is(ask('http://plain.test/').application.host, 'inner.test');
});

test('explain names the certificate, and the share of requests that finds no endpoint', async (t) => {
  const authority = await testAuthority();
  const { gateway, debug } = await setUp(t, {}, [
    service('shop/idle', []),
    tlsSecret('shop', 'cert', await authority.issue(['cart.test'])),
    tlsSecret('knative-serving', 'other', await authority.issue(['other.test'])),
    kingress('shop/cart', rule('cart.test', path({ 'cart-1': 70, idle: 30 })), { tls: { 'cart.test': 'cert' } }),
    kingress('shop/plain', rule('plain.test', path('cart-1'))),
  ]);
  const partly = await debug.explain('HTTPS://Cart.test/a b#top');
  t.like(partly, {
    listener: 'external-https',
    served: false,
    summary: '503 from the gateway for 30% of requests: no endpoint',
    certificate: { secret: 'shop/cert', source: 'tls entry', dnsNames: ['cart.test'] },
    application: { path: '/a%20b' },
  });
  t.deepEqual(
    partly.route.splits.map(({ percent, endpoints }) => [percent, endpoints.length]),
    [
      [70, 1],
      [30, 0],
    ],
  );

  t.like(await debug.explain('https://plain.test/'), { outcome: 'no certificate', served: false });
  await t.throwsAsync(gateway.send('https://plain.test/', { rejectUnauthorized: false }));
  await gateway.configure({ 'certs-secret-name': 'other' });
  const mismatch = await debug.explain('https://plain.test/');
  t.like(mismatch, { served: false, certificate: { source: 'default' } });
  t.regex(mismatch.reasons[0], /does not cover plain.test/);

  t.like(await debug.explain('localhost:9', { headers: { Host: 'plain.test' } }), { route: { owner: 'shop/plain' } });
  t.regex((await debug.explain('/shop/cart')).error, /is not a URL/);
  t.regex((await debug.explain('ftp://cart.test')).error, /is not a URL/);
});

test('a name without a route gets the wildcard certificate and 404, as explain says', async (t) => {
  const certificate = knativeCertificate('knative-serving/wild', '*.shop.example.com');
  const { gateway, debug } = await setUp(t, {}, [
    certificate,
    tlsSecret('knative-serving', 'wild', await (await testAuthority()).issue(['*.shop.example.com'])),
    route('shop/cart', 'cart-1'),
  ]);
  const url = 'https://crat.shop.example.com/';
  t.is((await gateway.send(url, { rejectUnauthorized: false })).status, 404);
  t.like(await debug.explain(url), { outcome: 'no route', certificate: { secret: 'knative-serving/wild' } });
});
