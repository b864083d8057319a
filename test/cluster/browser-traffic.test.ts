// Chromium calls Services from another origin, and stays on one revision.
import test from 'ava';
import { startBackend } from '../harness/backend.ts';
import { launchChromium } from '../harness/browser.ts';
import { LAYOUTS, startGateway } from '../harness/gateway.ts';
import { framed, GREET, startGreeter } from '../harness/grpc.ts';
import { route, service } from '../harness/objects.ts';
import { shaped } from '../harness/shaped-traffic.ts';

let browser;
test.before(async () => {
  browser = await launchChromium();
});
test.after.always(() => browser?.close());

/** Chromium resolves every name below `localhost` to the loopback address. */
async function openSite(t, shards) {
  const [blue, green] = await Promise.all(['blue', 'green'].map((name) => startBackend(t, name)));
  const objects = [
    service('shop/blue', blue),
    service('shop/green', green),
    service('shop/greeter', await startGreeter(t), { name: 'http2' }),
    route('shop/friend', 'green', { domain: 'localhost' }),
    route('bank/stranger', 'missing', { domain: 'localhost' }),
  ];
  const gateway = await startGateway(t, {
    base: { 'route-shards': shards, 'shared-hosts': 'apps.localhost' },
    objects,
  });
  const page = await browser.newPage();
  t.teardown(() => page.close());
  page.setDefaultTimeout(90_000);
  return { gateway, page, blue, origin: (host) => `http://${host}.localhost:${gateway.ports.http}` };
}

/** Resolves to what a script of the page can read of the answer, or to `blocked`. */
function fetchIn(page, url, init) {
  const read = async ([url, init]) => {
    const response = await fetch(url, init).catch(() => undefined);
    if (!response) return 'blocked';
    return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.text() };
  };
  return page.evaluate(read, [url, init]);
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(
    `${layout}: an allowed page calls an API and a gRPC server at their mounts, and no other can`,
    async (t) => {
      const { gateway, page, blue, origin } = await openSite(t, shards);
      const cors = {
        allowOrigins: [origin('*.shop')],
        allowMethods: ['PUT'],
        allowHeaders: ['*'],
        allowCredentials: true,
      };
      await gateway.apply(
        shaped('shop/api', { cors, compress: true, rateLimit: { requests: 1, per: '24h' } }, 'blue'),
        shaped('shop/greet', { cors: { allowOrigins: cors.allowOrigins }, grpcWeb: true }, 'greeter'),
      );
      const put = { method: 'PUT', credentials: 'include', headers: { authorization: 'Basic eA==' }, body: 'socks' };
      const callApi = () => fetchIn(page, `${origin('apps')}/shop/api/items`, put);
      const post = { method: 'POST', headers: { 'content-type': 'application/grpc-web+proto', 'x-grpc-web': '1' } };
      const callGrpc = (path) => fetchIn(page, `${origin('apps')}/shop/greet${path}`, { ...post, body: framed('ada') });

      await page.goto(origin('stranger.bank'));
      t.regex(await page.innerText('body'), /^Error 503\s+The service is unavailable\.\s+Request ID: [\da-f-]{36}$/);
      t.deepEqual([await callApi(), await callGrpc(GREET), blue.requests], ['blocked', 'blocked', []]);

      await page.goto(origin('friend.shop'));
      t.like(JSON.parse((await callApi()).body), { backend: 'blue', method: 'PUT', url: '/items', body: 'socks' });
      const refusal = await callApi();
      t.is(JSON.parse(refusal.body).status, 429);
      t.regex(refusal.headers['retry-after'], /^\d+$/);
      t.is(blue.requests.length, 1);

      t.regex((await callGrpc(GREET)).body, /hello ada.*grpc-status:0\r\n/s);
      t.is((await callGrpc('/shop.Greeter/Wave')).headers['grpc-status'], '12');
    },
  );

  test.serial(`${layout}: a browser stays on its revision, and keeps the cookie to the mount`, async (t) => {
    const { gateway, page, origin } = await openSite(t, shards);
    const split = (weights) => gateway.apply(shaped('shop/site', { stickyRevision: true }, weights));
    const visit = async (path) => (await page.goto(origin('apps') + path)).json();
    await split({ blue: 50, green: 50 });
    const { backend: mine } = await visit('/shop/site/');
    const other = mine === 'blue' ? 'green' : 'blue';

    await split({ [other]: 99, [mine]: 1 });
    for (const path of ['/shop/site', '/shop/site/', '/shop/site/a/b']) t.is((await visit(path)).backend, mine);
    t.is(JSON.parse((await fetchIn(page, '/static/stray.js')).body).backend, mine);
    t.is(await page.evaluate('document.cookie'), '');
    t.is((await visit('/shop/friend/')).headers.cookie, undefined);

    await split({ [other]: 100, [mine]: 0 });
    t.is((await visit('/shop/site/')).backend, other);
  });
}
