// Each page that a user can meet, in Chromium on a narrow screen, with the service that `dev` runs. If SCREENSHOTS
// names a folder, each page is saved there, wide and light as well as narrow and dark.
import { join } from 'node:path';
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { openPage } from '../../harness/browser.ts';
import { scratchFolder, startDevCommand, yamlOf } from '../../harness/command.ts';
import { eventually } from '../../harness/gateway.ts';
import { guarded } from '../../harness/guarded-gateway.ts';
import { route, service, settings } from '../../harness/objects.ts';
import { clientSecret } from '../../harness/provider.ts';
import { startScriptedProvider } from '../../harness/scripted-provider.ts';

const [NARROW, WIDE] = [
  { width: 320, height: 560 },
  { width: 900, height: 560 },
];
const ACCOUNT = 'augusta.ada.king.countess.of.lovelace@analytical-engines.example.com';

function application({ method, url, headers }, response) {
  const action = new URL(url, 'http://unused').searchParams.get('to') ?? '';
  response.setHeader('content-type', 'text/html');
  response.end(
    `<h1>${method} by ${headers['x-portico-user']}</h1><form method="post" action="${action}"><button>Send</button></form>`,
  );
}

test('each page says what happened, fits a phone, and has a way on', async (t) => {
  const corp = await startScriptedProvider(t, {
    claims: () => ({ email: ACCOUNT }),
    document: { end_session_endpoint: undefined },
  });
  const objects = [
    settings({ 'identity-providers': JSON.stringify([corp.entry('corp')]), 'shared-hosts': 'apps.test.localhost' }),
    clientSecret('oidc'),
    service('shop/app', await startBackend(t, 'app', { handle: application })),
    guarded('shop/cart', { provider: 'corp' }),
    guarded('shop/admin', { provider: 'corp', allow: [{ claim: 'groups', values: ['admins'] }] }),
    route('shop/open', 'app', { domain: 'test.localhost' }),
  ];
  const dev = await startDevCommand(t, await scratchFolder(t, { 'all.yaml': yamlOf(...objects.flat()) }));
  const [cart, port] = await dev.printed(/http:\/\/apps\.test\.localhost:(\d+)\/shop\/cart\//);
  const hosts = { '*.test.localhost': '127.0.0.1', '127.0.0.1': '127.0.0.1' };
  const { page } = await openPage(t, { hosts, viewport: NARROW, colorScheme: 'dark' });

  const shows = async (heading) => {
    await page.getByRole('heading', { name: heading }).waitFor();
    t.is(await page.evaluate('document.documentElement.scrollWidth'), NARROW.width, heading);
    if (!process.env.SCREENSHOTS) return;
    for (const [colorScheme, size] of [
      ['light', WIDE],
      ['dark', NARROW],
    ]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(size);
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${colorScheme} ${heading}.png`) });
    }
  };
  const follow = (name) => page.getByRole('link', { name }).click();
  const signIn = async (on = page) => {
    await on.locator('input').fill('ada');
    await on.evaluate(
      "document.forms[0].onsubmit = (event) => { event.preventDefault(); location.search += '&user=ada'; }, 0",
    );
    await on.getByRole('button').click();
  };

  await eventually('sign-in to be offered', async () => (await page.goto(cart)).url().includes('/authorize'));
  corp.intercept = async (path) => path === '/token' && 502;
  await signIn();
  await page.waitForURL((url) => corp.calls.length === 1 && !url.searchParams.has('user'));
  await signIn();
  await shows('Signing in did not work');
  corp.reset();
  corp.claims = () => ({ email: ACCOUNT, exp: Math.floor(Date.now() / 1000) + 2 });
  await follow('Try again');
  await signIn();
  await page.getByText('GET by ada').waitFor();

  corp.reset().intercept = async (path) => path === '/token' && 502;
  await eventually('the token to expire', async () => (await page.reload()).status() === 503);
  await shows('Signing in is unavailable');
  // The gateway asks the service before it answers this upload, and so cannot read it to the end.
  await page.setContent('<form method="post" enctype="multipart/form-data"><input type="file" name="a"><button>Send');
  await page.setInputFiles('input', { name: 'large', mimeType: 'text/plain', buffer: Buffer.alloc(20_000_000) });
  await page.click('button');
  await shows('Signing in is unavailable');
  corp.reset();
  await follow('Try again');
  await page.getByText('GET by ada').waitFor();

  await page.goto(`http://open.shop.test.localhost:${port}/?to=${cart}`);
  await page.getByRole('button').click();
  await shows('The form was not sent');

  await page.goto(cart.replace('cart', 'admin'));
  await shows('Access is denied');
  t.true((await page.textContent('p')).includes(ACCOUNT));
  await follow('Sign out');
  await shows('You are signed out');
  await follow('Sign in again');
  await signIn();
  await shows('Access is denied');

  await page.goto(cart);
  await page.evaluate("fetch('/.portico/logout').then((answer) => answer.status)");
  await page.getByRole('button').click();
  await shows('Your form was not sent');
  const [tab] = await Promise.all([page.context().waitForEvent('page'), follow('Sign in, in a new tab')]);
  await signIn(tab);
  await tab.getByText('GET by ada').waitFor();
  await page.reload();
  t.is(await page.textContent('h1'), 'POST by ada');
});
