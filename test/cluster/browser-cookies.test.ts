// Chromium keeps the cookies of mounted applications apart, over HTTPS.
import test from 'ava';
import { startBackend } from '../harness/backend.ts';
import { launchChromium } from '../harness/browser.ts';
import { LAYOUTS } from '../harness/gateway.ts';
import { kingress, path, route, rule, service } from '../harness/objects.ts';
import { startTlsGateway } from '../harness/tls-gateway.ts';

const HOST = 'apps.localhost';
let browser;

test.before(async () => {
  browser = await launchChromium();
});
test.after.always(() => browser?.close());

/** Shows the cookies that it gets, and answers with the headers that the query names. */
function showCookies({ url, headers }, response) {
  for (const [name, value] of new URL(url, 'http://any').searchParams) response.appendHeader(name, value);
  response.setHeader('content-type', 'text/plain').end(`[${headers.cookie ?? ''}]`);
}

async function openSite(t, shards) {
  const gateway = await startTlsGateway(t, { base: { 'route-shards': shards } });
  const annotated = (key, value) => ({ annotations: { [`portico.knative.dev/${key}`]: value } });
  await gateway.apply(
    await gateway.secret('knative-serving/apps', HOST),
    service('shop/show', await startBackend(t, 'show', { handle: showCookies })),
    route('shop/app', 'show'),
    route('shop/app2', 'show'),
    route('shop/kept', 'show', annotated('prefix', 'keep')),
    route('shop/raw', 'show', annotated('rewrite-responses', 'false')),
    kingress('shop/root', rule(HOST, path('show'))),
  );
  await gateway.configure({ 'shared-hosts': `[{host: ${HOST}, tls: {secret: apps}}]` });
  await gateway.untilPresented(HOST, 'knative-serving/apps');
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  t.teardown(() => page.close());
  page.setDefaultTimeout(90_000);
  /** Visits a path whose answer sets these cookies. It resolves to the cookies that the application got. */
  const visit = async (path, ...cookies) => {
    const query = new URLSearchParams(cookies.map((cookie) => ['set-cookie', cookie]));
    const response = await page.goto(`https://${HOST}:${gateway.ports.https}${path}?${query}`);
    return (await response.text()).slice(1, -1);
  };
  return { page, visit };
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: an HttpOnly __Host- cookie is its mount's own, until it is deleted`, async (t) => {
    const { page, visit } = await openSite(t, shards);
    await visit('/shop/app/login', '__Host-s=mine; Secure; HttpOnly; Path=/');
    t.is(await visit('/shop/app/a/b'), '__Host-s=mine');
    t.is(await page.evaluate('document.cookie'), '');
    for (const other of ['/shop/app2/', '/shop/raw/', '/shop/app3', '/']) t.is(await visit(other), '', other);
    await visit('/shop/app2/', '__Host-s=theirs; Secure; HttpOnly; Path=/');
    t.deepEqual([await visit('/shop/app/'), await visit('/shop/app2/')], ['__Host-s=mine', '__Host-s=theirs']);

    await visit('/shop/app/logout', '__Host-s=; Secure; HttpOnly; Path=/; Max-Age=0');
    t.deepEqual([await visit('/shop/app/'), await visit('/shop/app2/')], ['', '__Host-s=theirs']);
    await visit('/shop/app2/logout', '__Host-s=""; expires=Thu, 01 Jan 1970 00:00:00 GMT; Path=/; Secure');
    t.is(await visit('/shop/app2/'), '');

    const planted = '__Host-Http-!shop!app|__Host-s=evil; Secure; Path=/';
    for (const other of ['/shop/app2/', '/shop/raw/', '/']) await visit(other, planted, `${planted}; HttpOnly`);
    await page.evaluate(`document.cookie = '${planted}'`);
    t.is(await visit('/shop/app/'), '', 'neither a header nor a script plants a cookie');
  });

  test.serial(`${layout}: the other kinds of cookie work as without a mount`, async (t) => {
    const { page, visit } = await openSite(t, shards);
    const names = ['__Host-Http-a', '__Http-b', '__Secure-c'];
    await visit('/shop/app/', ...names.map((name) => `${name}=1; Secure; HttpOnly; Path=/`), 'd=1');
    await visit('/shop/kept', 'e=1', 'f=1; Path=/');
    const sorted = async (path) => (await visit(path)).split('; ').sort();
    t.deepEqual(
      await sorted('/shop/app/x/y'),
      [...names, 'd'].map((name) => `${name}=1`),
    );
    t.deepEqual(await sorted('/shop/kept'), ['e=1', 'f=1']);
    t.is(await visit('/shop/app2/'), '');
    await visit('/shop/app/x/logout', 'd=; Path=/; Max-Age=0', '__Host-csrf=1; Secure; Path=/');
    t.is(await page.evaluate('document.cookie'), '__Host-csrf=1');
    t.regex(await visit('/shop/app/'), /__Host-csrf=1/);
  });
}
