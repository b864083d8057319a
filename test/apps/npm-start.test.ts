// The web application in examples/. PORTICO_SCREENSHOTS=DIR keeps a picture of it.
import { join } from 'node:path';
import test from 'ava';
import { openPage } from '../harness/browser.ts';
import { startDevCommand } from '../harness/command.ts';
import { inRepository } from '../harness/programs/repository.ts';

test('the example with root-relative links has its style, follows a link and posts a form', async (t) => {
  const dev = await startDevCommand(t, inRepository('examples'));
  const [url] = await dev.printed(/http:\/\/localhost:\d+\/shop\/wishes\//);
  const { page, seen } = await openPage(t, { viewport: { width: 800, height: 450 } });

  await page.goto(url);
  t.is(await page.getByRole('heading').evaluate((heading) => getComputedStyle(heading).color), 'rgb(0, 128, 128)');
  await page.getByRole('link', { name: 'About' }).click();
  await page.getByText('as if it had the host to itself').waitFor();
  t.is(page.url(), `${url}about`);

  await page.getByRole('link', { name: 'Wishes' }).click();
  const wishes = ['A crêpe pan', '<b>Tea</b> &amp; cake'];
  for (const wish of wishes) {
    await page.getByLabel('A wish').fill(wish);
    await page.getByRole('button', { name: 'Add' }).click();
    await page.getByText(wish).waitFor();
  }
  t.deepEqual(await page.getByRole('listitem').allTextContents(), wishes);
  t.is(page.url(), url);
  t.deepEqual(seen.failures, []);
  const kept = process.env.PORTICO_SCREENSHOTS;
  if (kept) await page.screenshot({ path: join(kept, 'example-site.png') });
});
