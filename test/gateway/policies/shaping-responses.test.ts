// The fields of a policy that change responses, and the gateway's own errors. They share a gateway to save time.
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket } from '../../harness/client.ts';
import { framed, GREET, startGreeter } from '../../harness/grpc.ts';
import { kingress, path, route, rule, service, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { APPS, answering, shaped, trafficScenarios, waysInto, withEveryWayIn } from '../../harness/shaped-traffic.ts';

const scenario = trafficScenarios(test, {
  cors: { allowOrigins: ['https://bank.example'] },
  responseHeaders: {
    set: { 'Strict-Transport-Security': 'max-age=1', 'X-Frame-Options': 'DENY' },
    remove: ['X-Debug'],
  },
  compress: false,
  grpcWeb: true,
  stickyRevision: true,
});

const SHOP = 'https://shop.example';
const corsHeaders = ({ headers }) =>
  Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) =>
      name.startsWith('access-control-') ? [[name.slice(15), value]] : [],
    ),
  );
const fromOrigin = (origin) => ({ headers: { origin } });
const preflight = (origin, headers = 'x-cart') => ({
  method: 'OPTIONS',
  headers: { origin, 'access-control-request-method': 'PUT', 'access-control-request-headers': headers },
});

scenario(
  'the gateway answers a preflight on every way in, also one that it does not allow',
  async (t, { gateway, app }) => {
    const cors = { allowOrigins: [SHOP], allowMethods: ['get', 'PUT'], allowHeaders: ['X-Cart'], maxAge: '10m' };
    await gateway.apply(withEveryWayIn('shop/api', { cors: { ...cors, allowCredentials: true } }));
    const served = app.requests.length;
    const inserted = `${APPS}/.well-known/oauth-protected-resource/shop/api`;
    for (const url of [...waysInto('shop/api'), `${APPS}/shop/api`, inserted]) {
      const allowed = await gateway.send(url, preflight(SHOP));
      t.is(allowed.status, 204, url);
      t.deepEqual(corsHeaders(allowed), {
        'allow-origin': SHOP,
        'allow-credentials': 'true',
        'allow-methods': 'GET, PUT',
        'allow-headers': 'x-cart',
        'max-age': '600',
      });
      const refused = await gateway.send(url, preflight('https://evil.example'));
      t.deepEqual([refused.status, corsHeaders(refused)], [204, {}]);
    }
    t.is(app.requests.length, served);

    t.is((await gateway.send('http://api.test/', { method: 'OPTIONS', ...fromOrigin(SHOP) })).body, 'app');
    t.is((await gateway.send(`${APPS}/shop/plain/`, preflight(SHOP))).body, 'app');
    t.is((await gateway.sendLocal('http://api.shop.svc/', preflight(SHOP))).body, 'app');
  },
);

scenario('an origin matches exactly, or by the labels in front of a domain', async (t, { gateway }) => {
  const allowOrigins = ['HTTPS://Shop.Example:443/', '*.a-b.example', 'http://*.dev.example:8080', 'app://local'];
  await gateway.apply(shaped('shop/origins', { cors: { allowOrigins } }));
  const granted = async (origin) =>
    corsHeaders(await gateway.send('http://origins.test/', fromOrigin(origin)))['allow-origin'];
  const friends = `${SHOP} https://x.a-b.example https://x.y.a-b.example http://x.dev.example:8080 app://local`;
  for (const origin of friends.split(' ')) t.is(await granted(origin), origin);
  const strangers = `null * http://shop.example https://shopxexample https://shop.example.evil.test https://shop.example:8443
    https://a-b.example https://.a-b.example https://xa-b.example https://x.b.example https://x.a-b.example.evil.test
    https://evil.test/.a-b.example https://evil.test,https://x.a-b.example http://x.dev.example https://*.a-b.example`;
  for (const origin of strangers.split(/\s+/)) t.is(await granted(origin), undefined, origin);
});

scenario(
  "the policy replaces an application's CORS headers, and caches are told what varies",
  async (t, { gateway }) => {
    await gateway.apply(
      shaped('shop/own', { cors: { allowOrigins: [SHOP], exposeHeaders: ['X-Total'] } }),
      shaped('shop/open', { cors: { allowOrigins: ['*'], allowMethods: ['*'], allowHeaders: ['*'] } }),
    );
    const query = answering({ 'access-control-allow-origin': '*', 'access-control-max-age': 1, vary: 'Cookie' });
    const allowed = await gateway.send(`http://own.test/${query}`, fromOrigin(SHOP));
    t.deepEqual(corsHeaders(allowed), { 'allow-origin': SHOP, 'expose-headers': 'x-total' });
    for (const options of [fromOrigin('https://evil.example'), {}]) {
      const other = await gateway.send(`http://own.test/${query}`, options);
      t.deepEqual([other.body, corsHeaders(other), other.headers.vary], ['app', {}, 'Cookie, Origin']);
    }
    t.is((await gateway.send(`${APPS}/shop/plain/${query}`)).headers['access-control-allow-origin'], '*');

    t.deepEqual(corsHeaders(await gateway.send('http://open.test/', preflight(SHOP, 'authorization'))), {
      'allow-origin': '*',
      'allow-methods': 'PUT',
      'allow-headers': 'authorization',
    });
  },
);

scenario('a 304 that names no Vary leaves that of the stored copy as it is', async (t, { gateway }) => {
  await gateway.apply(shaped('shop/stored', { cors: { allowOrigins: [SHOP] }, compress: true }));
  const revalidate = (more) =>
    gateway.send(`http://stored.test/${answering({ status: 304, ...more })}`, fromOrigin(SHOP));
  t.like((await revalidate({})).headers, { vary: undefined, 'access-control-allow-origin': SHOP });
  t.is((await revalidate({ vary: 'Cookie' })).headers.vary, 'Cookie, Accept-Encoding, Origin');
});

scenario("an allowed origin can read the gateway's refusal, and preflights cost no budget", async (t, { gateway }) => {
  await gateway.apply(shaped('shop/few', { cors: { allowOrigins: [SHOP] }, rateLimit: { requests: 1, per: '24h' } }));
  t.is(await gateway.reach('http://few.test/', preflight(SHOP)), 204);
  t.is(await gateway.reach('http://few.test/', fromOrigin(SHOP)), 200);
  const refusal = await gateway.send('http://few.test/', fromOrigin(SHOP));
  t.deepEqual([refusal.status, corsHeaders(refusal)], [429, { 'allow-origin': SHOP, 'expose-headers': 'retry-after' }]);

  await gateway.apply(servicePolicy('shop/few', { cors: { allowOrigins: [SHOP] }, sourceRanges: ['192.0.2.0/24'] }));
  for (const options of [fromOrigin(SHOP), preflight(SHOP)]) {
    const denied = await gateway.send('http://few.test/', options);
    t.deepEqual([denied.status, corsHeaders(denied)], [403, { 'allow-origin': SHOP }]);
  }
});

scenario(
  'response headers are set as text, and a mount gets none that reach the whole host',
  async (t, { gateway }) => {
    const texts = {
      'x-note': '100% %REQ(cookie)% {x} \\n',
      'x-quoted': "'none'",
      'x-empty': '',
      'x-long': '%'.repeat(8192),
    };
    const hostWide = {
      'strict-transport-security': 'max-age=9',
      'service-worker-allowed': '/',
      'clear-site-data': '"cache"',
      'alt-svc': 'clear',
    };
    const set = { ...texts, ...hostWide, 'set-cookie': 'a=1' };
    await gateway.apply(withEveryWayIn('shop/marked', { responseHeaders: { set, remove: ['X-Powered-By'] } }));
    await gateway.ready('shop/marked');
    const query = answering({ 'x-note': 'mine', 'x-powered-by': 'PHP' });
    const answers = await Promise.all(waysInto('shop/marked').map((url) => gateway.send(url + query)));
    const [own, mounted, mapped, dispatched] = answers;
    for (const { headers } of answers) t.like(headers, { ...texts, 'x-powered-by': undefined });
    for (const { headers } of [own, mapped]) t.like(headers, { ...hostWide, 'set-cookie': ['a=1'] });
    t.is(dispatched.headers['strict-transport-security'], 'max-age=9');
    for (const name of [...Object.keys(hostWide), 'set-cookie']) t.is(mounted.headers[name], undefined, name);
  },
);

scenario(
  "a policy's caching headers are on the application's answers, and on none of the gateway's",
  async (t, { gateway }) => {
    const caching = {
      'cache-control': 'public, max-age=60',
      'cdn-cache-control': `a="%b'\\)"`,
      'x-accel-expires': '60',
    };
    const spec = { responseHeaders: { set: { ...caching, 'x-team': 'shop' } } };
    await gateway.apply(shaped('shop/cached', spec), shaped('shop/cached-lost', spec, 'missing'));
    await gateway.ready('shop/cached');
    for (const status of [200, 404]) {
      const query = answering({ status, 'cache-control': 'private' });
      t.like(await gateway.send(`${APPS}/shop/cached/${query}`), { status, headers: caching });
    }
    const uncached = { 'cache-control': 'no-store', 'cdn-cache-control': undefined, 'x-accel-expires': undefined };
    const stray = await gateway.send(`${APPS}/main.js`, { headers: { referer: `${APPS}/shop/cached/` } });
    t.like(stray, { status: 307, headers: { ...uncached, 'x-team': 'shop' } });
    t.like(await gateway.send(`${APPS}/shop/cached-lost/`), { status: 503, headers: uncached });
  },
);

scenario(
  "a policy that removes or empties Cache-Control leaves the gateway's own answers theirs",
  async (t, { gateway }) => {
    for (const [responseHeaders, left] of [
      [{ remove: ['Cache-Control'] }, undefined],
      [{ set: { 'Cache-Control': '' } }, ''],
    ]) {
      await gateway.apply(
        shaped('shop/bare', { responseHeaders }),
        shaped('shop/bare-lost', { responseHeaders }, 'missing'),
        shaped('shop/bare-fenced', { responseHeaders, sourceRanges: ['192.0.2.0/24'] }),
      );
      const answer = await gateway.send(`${APPS}/shop/bare/${answering({ 'cache-control': 'public' })}`);
      t.like(answer, { status: 200, headers: { 'cache-control': left } });
      const own = [
        await gateway.send(`${APPS}/main.js`, { headers: { referer: `${APPS}/shop/bare/` } }),
        await gateway.send(`${APPS}/shop/bare`),
        await gateway.send(`${APPS}/shop/bare-fenced/`),
        await gateway.send(`${APPS}/shop/bare-lost/`),
      ];
      t.deepEqual(
        own.map(({ status, headers }) => `${status} ${headers['cache-control']}`),
        ['307 no-store', '308 no-store', '403 no-store', '503 no-store'],
      );
    }
  },
);

scenario("a caching header replaces the application's at every length within the limit", async (t, { gateway }) => {
  for (const value of ['', 'a'.repeat(8192), '%'.repeat(8192)]) {
    await gateway.apply(shaped('shop/sized', { responseHeaders: { set: { 'cache-control': value } } }));
    const answer = await gateway.send(`${APPS}/shop/sized/${answering({ 'cache-control': 'public' })}`);
    t.like(answer, { status: 200, headers: { 'cache-control': value } });
  }
});

scenario("where both set a value, the operator's wins", async (t, { gateway }) => {
  const responseHeaders = {
    set: { 'x-frame-options': 'SAMEORIGIN', 'x-debug': 'on', 'x-team': 'cards', 'access-control-allow-origin': '*' },
    remove: ['strict-transport-security', 'set-cookie'],
  };
  const spec = { responseHeaders, cors: { allowOrigins: [SHOP] }, compress: true, stickyRevision: false };
  await gateway.apply(withEveryWayIn('bank/cards', spec, { app: 50, web: 50 }));
  for (const url of waysInto('bank/cards')) {
    const query = answering({ 'x-debug': 'sql', 'content-type': 'text/html', body: 'x'.repeat(500) });
    const { headers } = await gateway.send(url + query, { headers: { origin: SHOP, 'accept-encoding': 'gzip' } });
    t.like(headers, {
      'strict-transport-security': 'max-age=1',
      'x-frame-options': 'DENY',
      'x-debug': undefined,
      'x-team': 'cards',
      'access-control-allow-origin': undefined,
      'content-encoding': undefined,
    });
    t.regex(String(headers['set-cookie']), /^portico-revision-/);
  }
});

/** Resolves as soon as the headers have come. */
async function openResponse({ external }, url, headers = { 'accept-encoding': 'gzip' }) {
  const { host, pathname, search } = new URL(url);
  const options = { host: external.address, port: external.http, path: pathname + search, agent: false };
  const [response] = await once(request({ ...options, headers: { host, ...headers } }).end(), 'response');
  return response;
}

scenario('text is compressed for a client that accepts it, and nothing else is', async (t, { gateway }) => {
  await gateway.apply(withEveryWayIn('shop/zipped', { compress: true }));
  const body = 'word '.repeat(200);
  const page = { 'content-type': 'text/html; charset=utf-8', etag: '"7"', body };
  for (const url of waysInto('shop/zipped')) {
    const response = await openResponse(gateway, url + answering(page));
    t.like(response.headers, { 'content-encoding': 'gzip', vary: 'Accept-Encoding' });
    t.is(await text(response.pipe(createGunzip())), body);
  }
  const untouched = [
    [`${APPS}/shop/plain/`, {}],
    ['http://zipped.test/', {}, {}],
    ['http://zipped.test/', { 'content-type': 'image/png' }],
    ['http://zipped.test/', { 'cache-control': 'no-transform' }],
    ['http://zipped.test/', { 'content-encoding': 'br' }],
    ['http://zipped.test/', { status: 206, 'content-range': 'bytes 0-999/5000' }],
  ];
  for (const [url, more, headers] of untouched) {
    const response = await openResponse(gateway, url + answering({ ...page, ...more }), headers);
    t.deepEqual([await text(response), response.headers.etag], [body, '"7"'], JSON.stringify(more));
  }
});

scenario('each piece of a stream arrives before the next is written', async (t, { gateway }) => {
  let stream;
  const handle = ({ url }, response) => {
    stream = response.writeHead(200, { 'content-type': url.slice(1) });
    stream.flushHeaders();
  };
  const spec = {
    compress: true,
    cors: { allowOrigins: [SHOP] },
    grpcWeb: true,
    rateLimit: { requests: 99, per: '1s' },
  };
  await gateway.apply(
    service('shop/drip', await startBackend(t, 'drip', { handle })),
    shaped('shop/live', spec, 'drip'),
  );
  const encodings = { 'text/event-stream': undefined, 'application/x-ndjson': undefined, 'text/html': 'gzip' };
  for (const [type, encoding] of Object.entries(encodings)) {
    const response = await openResponse(gateway, `${APPS}/shop/live/${type}`);
    t.is(response.headers['content-encoding'], encoding);
    const pieces = (encoding ? response.pipe(createGunzip()) : response).setEncoding('utf8')[Symbol.asyncIterator]();
    for (const piece of ['1', '2', '3']) {
      stream.write(piece);
      t.is((await pieces.next()).value, piece);
    }
    stream.end();
    t.true((await pieces.next()).done);
  }
  t.like(await (await openWebSocket(t, gateway.external, 'ws://live.test/')).echo('hi'), { text: 'hi' });
});

scenario(
  'gRPC-Web reaches a gRPC server on every way in, and passes unchanged without the field',
  async (t, context) => {
    const { gateway, app } = context;
    await gateway.apply(
      service('shop/greeter', await startGreeter(t), { name: 'http2' }),
      withEveryWayIn('shop/greet', { grpcWeb: true }, 'greeter'),
      shaped('shop/other', { compress: true }),
      shaped('shop/mute', { grpcWeb: true }, 'missing'),
      service('bank/greeter', await startGreeter(t), { name: 'http2' }),
      shaped('bank/teller', { grpcWeb: false }, 'greeter'),
    );
    const call = (url, type, body) =>
      gateway.send(url, { method: 'POST', headers: { 'content-type': type, accept: type }, body });
    for (const root of [...waysInto('shop/greet'), `${APPS}/bank/teller/`]) {
      const url = root + GREET.slice(1);
      const binary = await call(url, 'application/grpc-web+proto', framed('ada'));
      t.true(binary.body.startsWith(framed('hello ada')));
      t.regex(binary.body, /grpc-status:0\r\n/);
      const base64 = await call(url, 'application/grpc-web-text', btoa(framed('ada')));
      t.true(base64.body.startsWith(btoa(framed('hello ada'))));
    }
    t.is(
      (await call('http://greet.test/shop.Greeter/Wave', 'application/grpc-web', framed(''))).headers['grpc-status'],
      '12',
    );

    const failed = await call(`${APPS}/shop/mute${GREET}`, 'application/grpc-web', framed('ada'));
    t.like(failed, { status: 503, headers: { 'grpc-status': '14' } });
    t.regex(failed.headers['grpc-message'], /^The service is unavailable\. Request ID: /);

    for (const name of ['plain', 'other']) {
      await call(`${APPS}/shop/${name}${GREET}`, 'application/grpc-web', framed('ada'));
      t.is(app.requests.at(-1).headers['content-type'], 'application/grpc-web');
    }
  },
);

async function revisions(t) {
  const names = ['blue', 'green', 'red'];
  return Promise.all(names.map(async (name) => service(`shop/${name}`, await startBackend(t, name))));
}

/** Sends a cookie, if it is given one. It resolves to the revision that answered, and to the cookie that it set. */
async function visit(gateway, url, cookie) {
  const { json, headers } = await gateway.send(url, { headers: cookie ? { cookie: `a=1; ${cookie}; b=2` } : {} });
  const [line] = headers['set-cookie'] ?? [];
  return { revision: json.backend, line, cookie: line?.split(';')[0] };
}

/** Resolves to the first visit that reaches a revision. It misses a half share with odds of one in 2^40. */
async function firstVisitTo(revision, gateway, url) {
  for (let tries = 0; tries < 40; tries++) {
    const seen = await visit(gateway, url);
    if (seen.revision === revision) return seen;
  }
  throw new Error(`no new client reached ${revision}`);
}

scenario(
  'a client stays on its revision while the weights move, until that revision is out',
  async (t, { gateway }) => {
    const split = (weights) => gateway.apply(withEveryWayIn('shop/sticky', { stickyRevision: true }, weights));
    await gateway.apply(await revisions(t));
    await split({ blue: 50, green: 50 });
    await gateway.ready('shop/sticky', 'shop/sticky.test');
    const urls = waysInto('shop/sticky');
    for (const url of urls) await firstVisitTo('green', gateway, url);
    const blues = await Promise.all(urls.map((url) => firstVisitTo('blue', gateway, url)));
    t.deepEqual(
      blues.map(({ line }) => line.replace(/^portico-revision-[\da-f]{12}=[\da-f]{12}; /, '')),
      ['/', '/shop/sticky', '/', '/part'].map((path) => `Path=${path}; HttpOnly; SameSite=Lax`),
    );

    await split({ green: 99, blue: 1 });
    for (const [index, url] of urls.entries()) {
      for (let count = 0; count < 3; count++) {
        t.like(await visit(gateway, url, blues[index].cookie), { revision: 'blue', line: undefined });
      }
    }
    const { json } = await gateway.send(urls[1], { headers: { cookie: blues[1].cookie } });
    t.like(json, { url: '/', headers: { 'knative-serving-revision': 'blue', 'x-forwarded-prefix': '/shop/sticky' } });
    t.false('x-portico-split' in json.headers);
    const newcomers = await Promise.all(Array.from({ length: 12 }, () => visit(gateway, urls[0])));
    t.true(newcomers.filter(({ revision }) => revision === 'green').length > 6);

    for (const weights of [
      { blue: 0, green: 50, red: 50 },
      { green: 50, red: 50 },
    ]) {
      await split(weights);
      const released = await visit(gateway, urls[1], blues[1].cookie);
      t.not(released.revision, 'blue');
      t.like(await visit(gateway, urls[1], released.cookie), { revision: released.revision, line: undefined });
    }
    await split('green');
    t.like(await visit(gateway, urls[0], blues[0].cookie), { revision: 'green', line: undefined });
    await gateway.apply(route('shop/loose', { blue: 50, green: 50 }));
    t.is((await visit(gateway, `${APPS}/shop/loose/`)).line, undefined);
  },
);

scenario("a Service's cookies for two paths of one host do not undo each other", async (t, { gateway }) => {
  await gateway.apply(
    await revisions(t),
    withEveryWayIn('shop/twice', { stickyRevision: true }, { blue: 50, green: 50 }),
  );
  const [root, part] = ['http://twice-site.test/', 'http://twice-site.test/part/'];
  for (const [first, second] of [
    ['blue', 'green'],
    ['green', 'blue'],
  ]) {
    const ofPart = await firstVisitTo(first, gateway, part);
    const ofRoot = await firstVisitTo(second, gateway, root);
    t.like(await visit(gateway, part, `${ofPart.cookie}; ${ofRoot.cookie}`), { revision: first, line: undefined });
    t.like(await visit(gateway, part, ofRoot.cookie), { revision: second, line: undefined });
  }
});

scenario('a request to which a browser would not add its cookie does not replace it', async (t, { gateway }) => {
  await gateway.apply(await revisions(t), shaped('shop/held', { stickyRevision: true }, { blue: 50, green: 50 }));
  const crossSite = { 'sec-fetch-site': 'cross-site' };
  const requests = [
    [307, `${APPS}/favicon.ico`, { headers: { referer: `${APPS}/shop/held/` } }],
    [200, `${APPS}/.well-known/openid-configuration/shop/held`, {}],
    [200, 'http://held.test/', { method: 'POST', headers: crossSite }],
  ];
  for (const [status, url, options] of requests) {
    t.like(await gateway.send(url, options), { status, headers: { 'set-cookie': undefined } }, url);
  }
  t.truthy((await gateway.send('http://held.test/', { headers: crossSite })).headers['set-cookie']);
});

scenario('a sticky Service that keeps its prefix serves the metadata of its resources', async (t, { gateway }) => {
  const annotations = { 'portico.knative.dev/prefix': 'keep' };
  await gateway.apply(
    await revisions(t),
    shaped('shop/tools', { stickyRevision: true }, { blue: 50, green: 50 }, { annotations }),
  );
  const url = '/.well-known/oauth-protected-resource/shop/tools/mcp';
  t.like(await gateway.send(APPS + url), { status: 200, json: { url }, headers: { 'set-cookie': undefined } });
});

scenario("a shared host's root is sticky also for a request that might have been a stray", async (t, { gateway }) => {
  const objects = [
    service('shop/home-1', await startBackend(t, 'home-1')),
    service('shop/home-2', await startBackend(t, 'home-2')),
    servicePolicy('shop/home', { stickyRevision: true }),
    kingress('shop/home', rule('apps.example.com', path({ 'home-1': 50, 'home-2': 50 })), {
      labels: withPolicy('home'),
    }),
    route('shop/eager', 'app', { annotations: { 'portico.knative.dev/strays': 'redirect' } }),
  ];
  await gateway.apply(objects);
  t.teardown(() => gateway.remove(objects));
  const { status, headers } = await gateway.send(`${APPS}/`, { headers: { referer: 'https://search.example/' } });
  t.is(status, 200);
  t.regex(String(headers['set-cookie']), /^portico-revision-.*; Path=\/;/);
});

scenario('no shared cache may store a response that sets the cookie', async (t, { gateway, app }) => {
  await gateway.apply(
    service('shop/twin', app),
    shaped('shop/cached', { stickyRevision: true }, { app: 50, twin: 50 }),
  );
  const forCdns = { 'cdn-cache-control': 'max-age=60', 'surrogate-control': 'max-age=60' };
  const ask = async (written, headers = {}) => {
    const query = answering({ ...forCdns, ...(written && { 'cache-control': written }) });
    return (await gateway.send(`http://cached.test/${query}`, { headers })).headers;
  };
  for (const [written, sent] of [
    ['public, max-age=60', 'private, max-age=60'],
    ['Public,S-Maxage=600,immutable', 'private, immutable'],
    ['private="x-a, x-b", max-age="60"', 'private, max-age="60"'],
    ['no-store', 'private, no-store'],
    [undefined, 'private'],
  ]) {
    const first = await ask(written);
    t.like(first, { 'cache-control': sent, 'cdn-cache-control': undefined, 'surrogate-control': undefined });
    const again = await ask(written, { cookie: first['set-cookie'][0].split(';')[0] });
    t.like(again, { 'cache-control': written, ...forCdns, 'set-cookie': undefined });
  }
});

scenario('a policy changes without touching a listener or a filter', async (t, { gateway }) => {
  await gateway.apply(shaped('shop/edited', {}));
  const updates = () => gateway.admin('/stats?filter=^listener_manager.lds.update_success|config_reload$&usedonly');
  const counted = async () => (await updates()).split('\n').filter((line) => /lds|extension_config/.test(line));
  const before = await counted();
  const spec = {
    cors: { allowOrigins: [SHOP] },
    rateLimit: { requests: 5, per: '11m', by: 'client' },
    responseHeaders: { set: { 'x-edition': '2' } },
    compress: true,
    grpcWeb: true,
    stickyRevision: true,
  };
  await gateway.apply(servicePolicy('shop/edited', spec));
  t.is((await gateway.send('http://edited.test/')).headers['x-edition'], '2');
  t.true(before.length > 1);
  t.deepEqual(await counted(), before);
});

scenario(
  "the gateway's own errors give a reason and the request id, in the client's format",
  async (t, { gateway }) => {
    const stopped = await startBackend(t, 'stopped');
    await gateway.apply(
      service('shop/stopped', stopped),
      route('shop/down', 'stopped'),
      route('shop/lost', 'missing'),
      shaped('shop/fenced', { sourceRanges: ['192.0.2.0/24'] }),
    );
    stopped.stop();
    const errors = [
      ['http://nobody.test/', 404, '12', 'Nothing is served at this address.'],
      [`${APPS}/shop/nobody/`, 404, '12', 'Nothing is served at this address.'],
      ['http://fenced.test/', 403, '7', 'Access is denied.'],
      [`${APPS}/shop/down/`, 503, '14', 'The service is unavailable.'],
      [`${APPS}/shop/lost/`, 503, '14', 'The service is unavailable.'],
    ];
    for (const [url, status, grpcStatus, reason] of errors) {
      const ask = (headers, method) => gateway.send(url, { method, headers: { 'x-request-id': 'id-7', ...headers } });
      t.like(await ask({}), { status, headers: { 'cache-control': 'no-store' } });
      t.deepEqual((await ask({ accept: '*/*' })).json, { status, reason, request_id: 'id-7' });
      const page = await ask({ accept: 'text/html,*/*;q=0.8' });
      t.like(page, { status, headers: { 'content-type': 'text/html; charset=utf-8' } });
      t.true(page.body.includes(`<p>${reason}</p>`) && page.body.includes('<code>id-7</code>'));
      const head = await ask({ accept: 'text/html' }, 'HEAD');
      t.like(head, { status, body: '', headers: { 'content-length': String(page.body.length) } });
      t.like(await ask({ 'content-type': 'application/grpc' }, 'POST'), {
        status: 200,
        headers: { 'grpc-status': grpcStatus, 'grpc-message': `${reason} Request ID: id-7` },
      });
    }
    t.regex((await gateway.sendLocal('http://nobody.test/')).json.request_id, /^[\da-f-]{36}$/);
  },
);

scenario('a request id stays text, and other answers keep their bodies', async (t, { gateway }) => {
  const id = '"><script>\\%START_TIME%';
  const ask = (headers) => gateway.send('http://nobody.test/', { headers });
  t.is((await ask({ 'x-request-id': id })).json.request_id, id);
  t.is((await ask({ 'x-request-id': 'x'.repeat(500) })).json.request_id, 'x'.repeat(128));
  t.regex((await ask({ 'x-request-id': id, accept: 'text/html' })).body, /<code>-<\/code>/);

  const asBrowser = { headers: { accept: 'text/html' } };
  for (const status of [401, 403, 404, 429, 503]) {
    for (const body of ['', 'my own words']) {
      t.like(await gateway.send(`${APPS}/shop/plain/${answering({ status, body })}`, asBrowser), { status, body });
    }
  }
  t.like(await gateway.send(`${APPS}/shop/plain`, asBrowser), { status: 308, body: '' });
});
