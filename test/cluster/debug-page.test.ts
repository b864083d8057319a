// PORTICO_SCREENSHOTS=DIR keeps a picture of the page in each colour scheme, on screens of three widths.
// docs/debug-page.png is a copy of debug-page-1280-light.png.
import { cp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { pino } from 'pino';
import { serve, startBackend } from '../harness/backend.ts';
import { launchChromium } from '../harness/browser.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { send, steadyLoad } from '../harness/client.ts';
import { DIST, scratchFolder, startDevCommand, yamlOf } from '../harness/command.ts';
import { openDebugPage } from '../harness/debug-page.ts';
import { dispatcher, dispatcherMapping } from '../harness/dispatchers.ts';
import { eventually, fileLifetime, startGateway } from '../harness/gateway.ts';
import {
  configMap,
  kingress,
  path,
  route,
  rule,
  service,
  servicePolicy,
  settings,
  withPolicy,
} from '../harness/objects.ts';
import { inRepository } from '../harness/programs/repository.ts';

const MARKUP = '<img src=x onerror=document.title=1>';
const DESKTOP = { width: 1280, height: 1114 };
const PHONE = { width: 360, height: 640 };

// The tests share one browser, and one `dev` on a copy of the examples.
const wholeFile = fileLifetime(test);
let browser;
let dev;
let folder;
let origin;
let backend;

test.before(async () => {
  backend = await startBackend(wholeFile, 'backend');
  folder = await scratchFolder(wholeFile);
  await cp(inRepository('examples'), folder, { recursive: true });
  [browser, dev] = await Promise.all([launchChromium(), startDevCommand(wholeFile, folder)]);
  [, origin] = await dev.printed(/(http:\/\/localhost:\d+)\/shop\/cart\//);
});
test.after.always(() => browser?.close());

const open = (t, viewport) => openDebugPage(t, browser, dev.page, viewport);
const statusOf = async (url) => (await send({ address: '127.0.0.1', http: new URL(origin).port }, url)).status;

/** Saves a file in the folder, from which it goes when the test ends. */
function save(t, name, ...content) {
  t.teardown(() => rm(join(folder, name), { force: true }));
  return writeFile(join(folder, name), typeof content[0] === 'string' ? content[0] : yamlOf(content));
}

/** Serves the page of a reconciler. The page's script exists only in the build. */
async function openPageOf(t, reconciler, options) {
  const { debugServer } = await import(join(DIST, 'diagnostics/server.js'));
  const log = pino({ level: 'silent' });
  const { port } = await serve(t, debugServer({ reconciler, replica: 'test', log, isReady: () => true, ...options }));
  return openDebugPage(t, browser, `http://localhost:${port}/`);
}

/** Turns on `service-metrics` until the test ends. */
async function countRequests(t) {
  const name = 'config-portico.yaml';
  t.teardown(() => cp(inRepository(`examples/${name}`), join(folder, name)));
  await writeFile(join(folder, name), yamlOf([settings({ 'shared-hosts': 'localhost', 'service-metrics': 'true' })]));
}

/** Requests each URL five times a second until the test ends. */
function keepRequesting(t, urls) {
  const timer = setInterval(() => Promise.allSettled(urls.map(statusOf)), 200);
  t.teardown(() => clearInterval(timer));
}

test.serial(
  'the page shows the traffic beside each route, and reads well in light, in dark and on a phone',
  async (t) => {
    const certificate = await (await testAuthority()).issue(['docs.localhost']);
    await save(
      t,
      'more.yaml',
      kingress('portal/docs', rule('docs.localhost', path('home')), { tls: { 'docs.localhost': 'docs' } }),
      tlsSecret('portal', 'docs', certificate),
      kingress('shop/till', rule('localhost', path({ 'till-00001': 50, 'till-00002': 50 }, { path: '/till/' }))),
      service('shop/till-00001', backend),
      service('shop/till-00002', []),
    );
    const { page, seen, shows, rowOf, cellsOf, red } = await open(t);
    await shows('gateways', 'in sync');
    await shows('certificates', 'portal/docs');
    await shows('problems', 'shop/till-00002');
    await shows('traffic', 'set service-metrics: "true"');
    await countRequests(t);
    const paths = ['/shop/cart/', '/shop/cart/', '/shop/cart/', '/shop/search/', '/till/', '/till/'];
    keepRequesting(t, [...paths.map((at) => origin + at), 'http://nobody.test/']);
    await shows('traffic', /last \d+ s on 1 gateway, read \d+ s ago\. Another [\d.]+ requests a second match no route/);
    await rowOf('/shop/cart/')
      .filter({ hasText: /\d\.\dnone[\d.]+ \/ [\d.]+ \/ [\d.]+ msready$/ })
      .waitFor();
    await shows('problems', /shop\/till: ServerErrors [\d.]+% of its requests/);
    t.is(await page.locator('#traffic .path').first().textContent(), 'shop/cart');
    t.regex((await red(rowOf('/till/'))).join('|'), /\|[\d.]+% 5xx\|/);
    t.deepEqual((await cellsOf('/shop/wishes/')).slice(-4), ['0', '', '', 'ready']);

    await rowOf('/shop/search/').getByRole('button').click();
    await shows('explanation', '20% shop/search-00002 (1 endpoint)');
    const headings = (id) => page.locator(`#${id}`).getByRole('columnheader').allTextContents();
    t.deepEqual(await headings('routes'), [
      'Path',
      'Owner',
      'Backends',
      'Policies',
      'Req/s',
      'Errors',
      'p50 / p95 / p99',
      'State',
    ]);
    t.deepEqual(await headings('gateways'), ['Pod', 'Envoy', 'Connected', 'Configuration']);
    t.deepEqual(await headings('certificates'), ['Secret', 'Serves', 'Names', 'Expires']);

    const backgrounds = new Set();
    for (const viewport of [DESKTOP, { width: 900, height: 700 }, PHONE]) {
      await page.setViewportSize(viewport);
      t.is(await page.evaluate('document.documentElement.scrollWidth'), viewport.width, 'nothing sticks out');
      for (const colorScheme of ['light', 'dark']) {
        await page.emulateMedia({ colorScheme });
        backgrounds.add(await page.evaluate('getComputedStyle(document.body).backgroundColor'));
        const kept = process.env.PORTICO_SCREENSHOTS;
        if (!kept) continue;
        await page.evaluate('scrollTo(0, 0)');
        await page.screenshot({
          path: join(kept, `debug-page-${viewport.width}-${colorScheme}.png`),
          fullPage: viewport !== DESKTOP,
        });
      }
    }
    t.is(backgrounds.size, 2);

    // On a phone a row's cells stand below each other, each with its heading.
    const cell = rowOf('/shop/search/').locator('td', { hasText: '80%' });
    t.true((await cell.boundingBox()).width > 280);
    t.is(await cell.evaluate((element) => getComputedStyle(element, '::before').content), '"Backends"');
    t.deepEqual(seen, { origins: new Set([new URL(dev.page).origin]), errors: [] });
  },
);

test.serial('an explanation follows the table, and so does the list of problems', async (t) => {
  const url = `${origin}/shop/desk/`;
  const saveDesk = (backends) => save(t, 'desk.yaml', route('shop/desk', 'desk-1'), service('shop/desk-1', backends));
  await saveDesk(backend);
  const { shows, explain, headline } = await open(t);
  await shows('routes', '/shop/desk/');
  await shows('problems', 'None.');
  await explain(url);
  await shows('explanation', '(ready)');
  t.is(await headline('forwarded by KIngress "shop/desk"'), 'good');

  await saveDesk([]);
  t.is(await headline('503 from the gateway'), 'bad');
  await shows('problems', /shop\/desk-1.*NoEndpoints.*503/);
  await eventually('the gateway to agree', async () => (await statusOf(url)) === 503);

  await saveDesk(backend);
  t.is(await headline('forwarded by KIngress "shop/desk"'), 'good');
  await shows('problems', 'None.');
  await eventually('the gateway to agree', async () => (await statusOf(url)) === 200);
});

test.serial('all problems are listed, the worst first, and only the wrong values are red', async (t) => {
  const { page, shows, rowOf, red } = await open(t);
  const marked = path(MARKUP, { path: '/m', headers: { 'x-m': MARKUP } });
  await save(t, 'a.yaml', 'kind: [');
  await save(
    t,
    'b.yaml',
    // A mount under /media/ only earns advice.
    route('media/files', 'files'),
    service('media/files', backend),
    kingress('shop/marked', rule('localhost', marked)),
    kingress('shop/till', rule('localhost', path({ 'cart-00001': 90, idle: 10 }, { path: '/till/' }))),
    service('shop/idle', []),
    kingress('portal/docs', rule('docs.localhost', path('home')), { tls: { 'docs.localhost': 'docs' } }),
    tlsSecret('portal', 'docs', await (await testAuthority()).issue(['other.localhost'])),
  );
  await shows('problems', /Certificate.*NoEndpoints.*BackendNotFound.*InvalidFile.*a\.yaml:\d.*MountTakesStrays/s);
  t.false((await red(page.locator('#problems'))).includes('MountTakesStrays'));
  t.deepEqual(await red(rowOf('/till/')), ['10% shop/idle (0 endpoints)', 'no endpoint']);
  t.deepEqual(await red(page.locator('#certificates')), ['lacks docs.localhost']);
  t.deepEqual((await page.locator('#routes .path').allTextContents()).slice(0, 2), [`/m [x-m: ${MARKUP}]`, '/till/']);

  await shows('problems', MARKUP);
  await page.getByRole('button', { name: MARKUP }).click();
  await shows('explanation', MARKUP);
  t.is(await page.locator('img').count(), 0);

  await rm(join(folder, 'b.yaml'));
  await shows('problems', /^InvalidFile[^\n]*a\.yaml:1: .*; correct the .*brackets.* stays as it last was/);
  await rm(join(folder, 'a.yaml'));
  await shows('problems', 'None.');
});

test.serial('a mistyped kind and a mistyped policy name are problems, with what was meant', async (t) => {
  await save(
    t,
    'typos.yaml',
    { ...route('shop/lost', 'cart-00001'), kind: 'Ingres' },
    servicePolicy('shop/staff', { compress: true }),
    servicePolicy('bank/stiff', { compress: true }),
    route('shop/desk', 'cart-00001', { labels: withPolicy('staf') }),
    route('shop/till', 'cart-00001', { labels: withPolicy('stiffs') }),
  );
  const { page, shows, explain } = await open(t);
  await shows('problems', /Ingres "shop\/lost" is no KIngress, so it serves nothing; write .* kind: Ingress/);
  await shows('problems', /"shop\/staf" does not exist, so requests get 503; its namespace has "staff"/);
  t.notRegex(await page.locator('#problems li', { hasText: '"shop/till"' }).textContent(), /has "stiff"/);
  await explain('/shop/desk/');
  await shows('explanation', 'its namespace has "staff"');
});

test.serial('a refused client is never shown as served: not after a click, nor by way of a redirect', async (t) => {
  await save(
    t,
    'desk.yaml',
    servicePolicy('shop/office', { sourceRanges: ['192.0.2.0/24'] }),
    route('shop/desk', 'cart-00001', { labels: withPolicy('office') }),
    kingress(
      'shop/inner',
      rule('inner.test', path('cart-00001', { path: '/in', headers: { a: '1' } }), 'ClusterLocal'),
    ),
  );
  const { page, field, explain, headline } = await open(t);
  await page.getByLabel('cluster-local too').check();
  await page.getByRole('button', { name: '/in [a: 1]' }).click();
  await headline('forwarded by KIngress "shop/inner"');
  await field('Client address').fill('198.51.100.1');
  await explain('/shop/desk/');
  t.is(await headline('403 from the gateway'), 'bad');
  t.is(await field('Headers').inputValue(), '');

  await field('Headers').fill(`Referer: ${origin}/shop/desk/`);
  await field('Listener').selectOption('external');
  await explain('/shop/desk');
  t.is(await field('Listener').inputValue(), 'external', 'what the reader has chosen stays');
  await field('Headers').fill('Accept: text/html');
  await explain(`${origin}/shop/desk`);
  t.is(await headline(/^308 redirect to \S+\/shop\/desk\/; then 403 from the gateway/), 'bad');
});

test.serial('the focus follows Enter on the nearest route, on a path far down, and on "Show more"', async (t) => {
  await save(t, 'many.yaml', ...Array.from({ length: 60 }, (_, index) => route(`shop/lost-${index + 10}`, 'absent')));
  const { page, shows, explain, headline, rowOf, focus } = await open(t);
  await explain(`${origin}/shop/carts/`);
  await page.getByRole('link', { name: `${origin}/shop/cart/` }).press('Enter');
  await headline('forwarded by KIngress "shop/cart"');
  t.regex(await focus(), /^forwarded by KIngress "shop\/cart"/);

  await shows('overview', '60 not Ready');
  await page.locator('#problems').getByRole('button', { name: 'Show more' }).press('Enter');
  t.regex(await focus(), /^KIngress "shop\/lost-18"/);
  await page.locator('#routes').getByRole('button', { name: 'Show more' }).first().press('Enter');
  t.regex(await focus(), /^\/shop\/lost-60\//);
  await rowOf('/shop/lost-69/').getByRole('button').press('Enter');
  await headline('503 from the gateway');
  t.regex(await focus(), /^503 from the gateway/);
});

test.serial('a route names its policies, and an explanation is red only if they are sure to refuse', async (t) => {
  const saveDesk = (backends, policy = 'office') =>
    save(
      t,
      'desk.yaml',
      servicePolicy('shop/office', { sourceRanges: ['192.0.2.0/24'] }),
      route('shop/desk', 'desk-1', { labels: withPolicy(policy) }),
      service('shop/desk-1', backends),
    );
  await saveDesk(backend);
  const { page, shows, field, explain, headline, cellsOf, rowOf, red } = await open(t);
  await field('Search').fill('shop/office');
  await rowOf('/shop/desk/').filter({ hasText: 'ready' }).waitFor();
  t.is((await cellsOf('/shop/desk/'))[3], 'shop/office');

  const url = `${origin}/shop/desk/`;
  await explain(url);
  t.is(await headline("if the client's address is admitted"), 'waiting');
  await shows('explanation', /ServicePolicy "shop\/office".*sourceRanges.*192\.0\.2\.0\/24/);
  await field('Client address').fill('198.51.100.1');
  await explain(url);
  t.is(await headline('403 from the gateway'), 'bad');
  await field('Client address').fill('192.0.2.1');
  await explain(url);
  await page.reload();
  t.is(await headline(/"shop\/desk"$/), 'good');
  t.is(await field('Client address').inputValue(), '192.0.2.1');

  await field('Client address').fill('');
  await explain(url);
  await saveDesk([]);
  t.is(await headline(/no endpoint, if the client's address/), 'bad');

  await field('Search').fill('');
  await saveDesk(backend, 'absent');
  t.is(await headline('a policy cannot be enforced'), 'bad');
  await shows('problems', /"shop\/desk".*absent/);
  await shows('routes', 'closed');
  t.regex((await red(rowOf('/shop/desk/'))).join('|'), /^503: .*absent.*\|closed$/);
});

test.serial("a Dispatcher's routes name it, and a rule of it that fails is a problem", async (t) => {
  const rules = [
    { path: '/basket', service: 'cart', stripPrefix: true },
    { path: '/gone', service: 'absent' },
  ];
  await save(t, 'outlet.yaml', dispatcher('shop/outlet', rules), dispatcherMapping('shop/outlet.localhost', 'outlet'));
  const { shows, field, headline, rowOf, cellsOf, red } = await open(t);
  await shows('problems', /Dispatcher "shop\/outlet".*absent/);
  await field('Search').fill('dispatcher outlet');
  await rowOf('/basket').filter({ hasText: 'ready' }).waitFor();
  t.is((await cellsOf('/basket'))[1], 'shop/outlet.localhostvia Dispatcher shop/outlet');
  t.deepEqual(await red(rowOf('/basket')), []);
  t.deepEqual(await red(rowOf('/gone')), ['100% to a missing backend', 'failed']);
  await rowOf('/basket').getByRole('button').click();
  t.is(await headline('forwarded'), 'good');
  await shows('explanation', 'shop/outlet, spec.rules[0]');
});

test.serial('a miss, a wrong port and a bad question do not look like a hit', async (t) => {
  const { page, shows, field, explain, headline } = await open(t);
  await explain(`${origin}/shop/carts/`);
  t.is(await headline('missed every mount'), 'waiting');
  await page.getByRole('link', { name: `${origin}/shop/cart/` }).click();
  t.is(await headline('forwarded by KIngress "shop/cart"'), 'good');
  t.is(await field('URL').inputValue(), `${origin}/shop/cart/`);

  await explain('http://localhost:1/shop/cart/');
  await shows('explanation', `not 1; use ${origin}/shop/cart/`);
  t.is(await headline('forwarded'), 'waiting');
  await explain('http://crat.shop.localhost/');
  await shows('explanation', /404 from the gateway.*Nearest route.*cart\.shop\.localhost/);

  await field('Headers').fill(`Referer: ${origin}/shop/cart/`);
  await explain('/app.js');
  await shows('explanation', /has left the mount \/shop\/cart\/ .*net-portico check URL/);

  await explain('what is this?');
  t.is(await headline('"what is this?" is not a URL'), 'bad');
  await explain(`${origin}/${'a'.repeat(20_000)}`);
  t.is(await headline('too long to explain'), 'bad');
  await page.locator('#notice:empty').waitFor({ state: 'attached' });
});

test.serial('a clicked route fills the whole form, and the address keeps it with the search', async (t) => {
  const guarded = path('cart-00001', { path: '/both', headers: { 'x-a': '1', 'x-b': '2' } });
  await save(t, 'inner.yaml', kingress('shop/inner', rule('inner.test', guarded, 'ClusterLocal')));
  const first = await open(t);
  await first.explain(`${origin}/shop/cart/`);
  await first.field('Search').fill('inner.test');
  await first.shows('hidden', 'The filter hides 1 cluster-local match');
  await first.page.getByRole('button', { name: 'Show', exact: true }).click();
  await first.page.getByRole('button', { name: '/both' }).click();

  const showsItAll = async ({ page, shows, field, headline }) => {
    await headline('forwarded by KIngress "shop/inner"');
    await shows('count', /^1 of/);
    const values = await Promise.all(['URL', 'Headers', 'Listener', 'Search'].map((each) => field(each).inputValue()));
    t.deepEqual(values, ['http://inner.test/both', 'x-a: 1\nx-b: 2', 'local', 'inner.test']);
    t.true(await page.getByLabel('cluster-local too').isChecked());
  };
  await showsItAll(first);
  await first.page.reload();
  await showsItAll(first);
  await showsItAll(await openDebugPage(t, browser, first.page.url()));

  await first.page.goBack();
  await first.headline('forwarded by KIngress "shop/cart"');
  t.is(await first.field('Headers').inputValue(), '');
  await first.field('Headers').fill('Authorization: Bearer secret\nx-a: 1');
  await first.page.getByRole('button', { name: 'Explain', exact: true }).click();
  await first.page.waitForURL(/x-a/);
  t.notRegex(first.page.url(), /secret/);
});

test.serial('the search takes words, and a pasted URL with a sub-path', async (t) => {
  const { page, shows, field } = await open(t);
  await shows('routes', '/shop/cart/');
  const found = async (text) => {
    await field('Search').fill(text);
    return page.locator('#routes .path').allTextContents();
  };
  t.deepEqual(await found(`${origin}/shop/cart/items/7?page=2#top`), ['/shop/cart/']);
  t.deepEqual(await found('/shop/cart/items'), ['/shop/cart/']);
  t.deepEqual(await found('https://Cart.shop.localhost/items'), ['/']);
  await shows('routes', 'cart.shop.localhost');
  t.deepEqual(await found('CART-00001 localhost/shop/'), ['/shop/cart/']);
  t.deepEqual(await found('http://cart.shop.svc/items'), []);
  await shows('hidden', 'The filter hides 1 cluster-local match');
  t.deepEqual(await found('http://shop.localhost/api/items'), ['/api']);
  t.deepEqual(await found('http://shop.localhost/apiary'), ['/']);
  t.deepEqual(await found('nowhere'), []);
  await shows('routes', 'No route matches.');
});

test.serial('a filter keeps the unprotected routes, and says to whom each is open', async (t) => {
  const labelled = (name, spec) => [
    servicePolicy(`zoo/${name}`, spec),
    route(`zoo/${name}`, 'app', { labels: withPolicy(name) }),
  ];
  await save(
    t,
    'zoo.yaml',
    service('zoo/app', backend),
    route('zoo/forgotten', 'app'),
    labelled('office', { sourceRanges: ['10.0.0.0/8'] }),
    labelled('tickets', { public: true }),
    configMap('config-kourier', { 'extauthz-host': 'auth.test:9000' }),
  );
  const { page, seen, shows, rowOf, cellsOf } = await open(t);
  await shows('problems', /IgnoredSetting .*config-kourier" is not read, so it sets extauthz-host/);
  await page.getByLabel('Search').fill('zoo');
  await rowOf('/zoo/office/').waitFor();
  await page.getByLabel('unprotected only').check();
  await page.reload();
  await shows('routes', 'Open to');
  t.true(await page.getByLabel('unprotected only').isChecked());
  t.is(await rowOf('/zoo/office/').count(), 0);
  t.true((await cellsOf('/zoo/forgotten/')).includes('everybody'));
  t.true((await cellsOf('/zoo/tickets/')).includes('everybody, by public: true'));
  const kept = process.env.PORTICO_SCREENSHOTS;
  if (kept) await page.screenshot({ path: join(kept, 'debug-page-unprotected.png'), fullPage: true });

  await page.getByLabel('Search').fill('zoo/office');
  await shows('routes', 'No unprotected route matches.');
  t.deepEqual(seen.errors, []);
});

test.serial('branches, the scroll position and the focus survive a change of the table, and a reload', async (t) => {
  const { page, shows, rowOf } = await open(t, { width: 1280, height: 300 });
  await shows('problems', 'None.');
  const branch = page.getByRole('button', { name: 'cart.shop.localhost', exact: true });
  await branch.click();
  const focused = rowOf('/shop/search/').getByRole('button');
  await focused.focus();
  await focused.evaluate((element) => element.scrollIntoView({ block: 'center' }));
  const place = async () => ({
    expanded: await branch.getAttribute('aria-expanded'),
    focus: await page.evaluate('document.activeElement.textContent'),
    top: (await focused.boundingBox()).y,
  });
  const before = await place();
  t.like(before, { expanded: 'false', focus: '/shop/search/' });
  t.true((await page.evaluate('scrollY')) > 100);
  const isInPlace = async () => {
    const { top, ...rest } = await place();
    t.deepEqual(rest, { expanded: 'false', focus: '/shop/search/' });
    t.true(Math.abs(top - before.top) < 2, `the row has moved from ${before.top} to ${top}`);
  };

  // This adds a problem and a row, both above what is in view.
  await save(t, 'till.yaml', kingress('shop/till', rule('localhost', path('missing', { path: '/till/' }))));
  await shows('problems', 'shop/till');
  await shows('routes', '/till/');
  await isInPlace();
  await page.reload();
  await shows('routes', '/till/');
  await isInPlace();
});

test.serial('while the controller hangs or is gone, a notice stays in view and nothing is green', async (t) => {
  const { page, shows, explain, headline, presentTone } = await open(t, PHONE);
  await explain(`${origin}/shop/cart/`);
  t.is(await headline('forwarded'), 'good');
  await shows('age', /^Updated \d+ s ago$/);
  await page.locator('footer').scrollIntoViewIfNeeded();

  process.kill(dev.pid, 'SIGSTOP');
  try {
    await shows('notice', 'Out of date: waiting for the controller to answer');
    await shows('age', /^Updated ([4-9]|\d\d+) s ago$/);
    const { y, height } = await page.locator('#freshness').boundingBox();
    t.true(y >= 0 && y + height < PHONE.height / 4);
    t.is(await presentTone('forwarded'), undefined);
  } finally {
    process.kill(dev.pid, 'SIGCONT');
  }
  await page.locator('#notice:empty').waitFor({ state: 'attached' });
  t.is(await headline('forwarded'), 'good');

  process.kill(dev.pid);
  await shows('notice', 'Out of date: the controller cannot be reached');
  t.is(await presentTone('forwarded'), undefined);
  await explain(`${origin}/shop/search/`);
  await shows('explanation', /^Waiting for the controller/);
});

test.serial('a gateway that gives no figures is named, and no route is then shown as idle', async (t) => {
  const objects = [route('shop/cart', 'cart-1'), service('shop/cart-1', backend)];
  const gateway = await startGateway(t, { base: { 'service-metrics': 'true' }, objects });
  const statsEndpoint = () => ({ socketPath: `${gateway.adminSocket}.absent` });
  const { page, shows } = await openPageOf(t, gateway.reconciler, { trafficWindowMs: 1000, statsEndpoint });
  await shows('traffic', /the requests of the gateway \S+ are not included: .*ENOENT/);
  const headings = await page.locator('#routes').getByRole('columnheader').allTextContents();
  t.deepEqual(headings, ['Path', 'Owner', 'Backends', 'State']);
});

test.serial('among 2,000 Services, the first screen shows the busiest and the failing', async (t) => {
  const handle = ({ url }, response) => response.writeHead(url === '/fail' ? 500 : 200).end();
  const app = await startBackend(t, 'app', { handle });
  const objects = [
    service('shop/app', app),
    ...Array.from({ length: 2000 }, (_, index) => kingress(`shop/app-${index}`, rule(`${index}.test`, path('app')))),
    // These fill the list of problems, but nobody calls them.
    ...Array.from({ length: 20 }, (_, index) => kingress(`shop/a-${index}`, rule(`a${index}.test`, path('absent')))),
  ];
  const gateway = await startGateway(t, { base: { 'service-metrics': 'true' }, objects });
  const urls = [...Array(6).fill('http://1777.test/'), 'http://1888.test/', 'http://1888.test/fail'];
  const quiet = Array.from({ length: 9 }, (_, index) => `http://${index}.test/`);
  const load = steadyLoad(() => Promise.all([...urls, ...quiet].map((url) => gateway.send(url))), {
    clients: 1,
    pauseMs: 100,
  });
  t.teardown(() => load.stop());

  const statsEndpoint = () => ({ socketPath: gateway.adminSocket });
  const { page, shows, focus } = await openPageOf(t, gateway.reconciler, { trafficWindowMs: 1000, statsEndpoint });
  await shows('problems', /^shop\/app-1888: ServerErrors \d+% of its requests get 5xx/);
  await shows('traffic', /p99shop\/app-1777.*shop\/app-1888.*Show more \(6 left\)/);
  for (const text of ['shop/app-1888: ServerErrors', 'shop/app-1777']) {
    const { y, height } = await page.getByText(text).first().boundingBox();
    t.true(y + height < page.viewportSize().height, text);
  }
  await page.locator('#traffic').getByRole('button', { name: 'shop/app-1777' }).press('Enter');
  await shows('count', '1 of 2,020 routes');
  t.not(await focus(), undefined);
});

test.serial('an authorization server puts every request in doubt', async (t) => {
  const objects = [route('shop/cart', 'cart-1'), service('shop/cart-1', backend)];
  const gateway = await startGateway(t, { base: { 'extauthz-host': `127.0.0.1:${backend.port}` }, objects });
  await gateway.ready('shop/cart');
  const { explain, headline } = await openPageOf(t, gateway.reconciler);
  await explain('http://cart.shop.example.com/');
  t.is(await headline('but the authorization server may refuse it'), 'waiting');
});

test.serial('at 10,000 routes the page draws only a few, finds any, and says how old they are', async (t) => {
  const { renderOffline } = await import(join(DIST, 'cli/dev/offline.js'));
  const apps = Array.from({ length: 2000 }, (_, index) => route(`team-${index % 100}/app-${index}`, 'app'));
  const services = Array.from({ length: 100 }, (_, index) =>
    service(`team-${index}/app`, { address: '10.0.0.1', port: 80 }),
  );
  const manifests = [settings({ 'shared-hosts': 'apps.example.com' }), ...apps, ...services.flat()];
  const { view: reconciler } = renderOffline({
    manifests: manifests.map((manifest) => ({ manifest })),
    errors: [],
  }).inspection;

  const { page, seen, shows, field } = await openPageOf(t, reconciler);
  await page.getByLabel('cluster-local too').check();
  await shows('count', '10,000 of 10,000 routes');
  t.true((await page.locator('#routes *').count()) < 3000);
  await page.getByRole('button', { name: '/team-30/', exact: true }).click();
  await page.getByRole('button', { name: '/team-30/app-1930/' }).waitFor();
  await field('Search').fill('app-1999');
  await shows('count', '5 of 10,000 routes');
  t.is(await page.locator('#routes .row').count(), 5);
  await shows('age', /^Updated \d+ s ago$/);

  // A replica that has to work long on an answer is asked less often, and the page admits it.
  await page.route('**/status', async (request) =>
    request.fulfill({ response: await request.fetch(), headers: { 'server-timing': 'work;dur=60000' } }),
  );
  await shows('notice', 'Out of date: answers take the controller long');
  t.deepEqual(seen.errors, []);
});
