// PORTICO_SCREENSHOTS=DIR keeps a picture of the page in each colour scheme.
import { cp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { pino } from 'pino';
import { inRepository } from '../../hack/programs/repository.ts';
import { serve } from '../support/backend.ts';
import { launchChromium } from '../support/browser.ts';
import { testAuthority, tlsSecret } from '../support/certificates.ts';
import { DIST, scratchFolder, startDevCommand, yamlOf } from '../support/command.ts';
import { kingress, path, route, rule, service, settings } from '../support/objects.ts';

const MARKUP = '<img src=x onerror=document.title=1>';
let browser;

test.before(async () => {
  browser = await launchChromium();
});
test.after.always(() => browser?.close());

async function open(t, url) {
  const page = await browser.newPage({ viewport: { width: 1000, height: 700 } });
  t.teardown(() => page.close());
  page.setDefaultTimeout(90_000);
  const seen = { origins: new Set(), errors: [] };
  page.on('request', (request) => seen.origins.add(new URL(request.url()).origin));
  page.on('pageerror', (error) => seen.errors.push(error.message));
  page.on('console', (message) => message.type() === 'error' && seen.errors.push(message.text()));
  await page.goto(url);
  const shows = (id, text) => page.locator(`#${id}`, { hasText: text }).waitFor();
  return { page, seen, shows };
}

test.serial('the page shows, searches and explains the routes, follows changes, and shows text as text', async (t) => {
  const folder = await scratchFolder(t, {
    'docs.yaml': yamlOf(
      kingress('portal/docs', rule('docs.localhost', path('home')), { tls: { 'docs.localhost': 'docs' } }),
      tlsSecret('portal', 'docs', await (await testAuthority()).issue(['docs.localhost'])),
    ),
    'till.yaml': yamlOf(kingress('shop/till', rule('localhost', path('till-00001', { path: '/till/' })))),
  });
  await cp(inRepository('examples'), folder, { recursive: true });
  const dev = await startDevCommand(t, folder);
  const { page, seen, shows } = await open(t, dev.page);
  await shows('overview', '6 KIngresses · 1 not Ready');
  await shows('problems', 'Service "shop/till-00001" does not exist');
  await shows('gateways', 'in sync');
  await shows('certificates', 'portal/docs');
  t.is(await page.locator('#routes .path').first().textContent(), '/till/');

  await page.getByRole('button', { name: '/shop/search/' }).click();
  await shows('explanation', '20% shop/search-00002 (1 endpoint)');
  const backgrounds = [];
  for (const colorScheme of ['light', 'dark']) {
    await page.emulateMedia({ colorScheme });
    backgrounds.push(await page.evaluate('getComputedStyle(document.body).backgroundColor'));
    const kept = process.env.PORTICO_SCREENSHOTS;
    if (kept) await page.screenshot({ path: join(kept, `debug-page-${colorScheme}.png`), fullPage: true });
  }
  t.not(backgrounds[0], backgrounds[1]);

  await page.getByLabel('URL').fill('http://crat.shop.localhost/');
  await page.keyboard.press('Enter');
  await shows('explanation', /404 from the gateway.*Nearest route.*cart\.shop\.localhost/);
  await page.getByLabel('Search').fill('CART-00001');
  await shows('count', /^2 of/);
  await page.getByLabel('cluster-local too').check();
  await shows('count', /^5 of/);
  await page.getByLabel('Search').clear();

  await rm(join(folder, 'till.yaml'));
  await shows('problems', 'None.');
  const marked = kingress('shop/marked', rule('localhost', path(MARKUP, { path: '/m', headers: { 'x-m': MARKUP } })));
  await writeFile(join(folder, 'marked.yaml'), yamlOf(marked));
  await shows('problems', MARKUP);
  await page.getByRole('button', { name: MARKUP }).click();
  await shows('explanation', MARKUP);
  t.is(await page.locator('img').count(), 0);
  t.deepEqual(seen, { origins: new Set([new URL(dev.page).origin]), errors: [] });

  process.kill(dev.pid);
  await shows('overview', 'Out of date');
});

test.serial('at 10,000 routes the page draws only a few, and finds any', async (t) => {
  // The page's script exists only in the build.
  const { debugServer } = await import(join(DIST, 'debug/server.js'));
  const { renderOffline } = await import(join(DIST, 'dev/offline.js'));
  const apps = Array.from({ length: 2000 }, (_, index) => route(`team-${index % 100}/app-${index}`, 'app'));
  const services = Array.from({ length: 100 }, (_, index) =>
    service(`team-${index}/app`, { address: '10.0.0.1', port: 80 }),
  );
  const manifests = [settings({ 'shared-hosts': 'apps.example.com' }), ...apps, ...services.flat()];
  const { view: reconciler } = renderOffline({
    manifests: manifests.map((manifest) => ({ manifest })),
    errors: [],
  }).inspection;
  const log = pino({ level: 'silent' });
  const { port } = await serve(t, debugServer({ reconciler, replica: 'large', log, isReady: () => true }));

  const { page, seen, shows } = await open(t, `http://localhost:${port}/`);
  await page.getByLabel('cluster-local too').check();
  await shows('count', '10,000 of 10,000 routes');
  t.true((await page.locator('#routes *').count()) < 3000);
  await page.locator('summary', { hasText: '/team-30/' }).click();
  await page.getByRole('button', { name: '/team-30/app-1930/' }).waitFor();
  await page.getByLabel('Search').fill('app-1999');
  await shows('count', '5 of 10,000 routes');
  t.is(await page.locator('#routes .row').count(), 5);
  t.deepEqual(seen.errors, []);
});
