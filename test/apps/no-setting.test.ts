// Applications that are told nothing about their path. They work, so `net-portico check` must ask for nothing.
import { join } from 'node:path';
import test from 'ava';
import { openPage } from '../harness/browser.ts';
import { testAuthority } from '../harness/certificates.ts';
import { scratchFolder } from '../harness/command.ts';
import * as browser from './support/browser-tasks.ts';
import { check } from './support/check.ts';
import * as client from './support/client-tasks.ts';
import { mount } from './support/mount.ts';
import * as samples from './support/samples.ts';
import { straysAmong } from './support/strays.ts';

const IN_BROWSER = [
  ['Streamlit counts a click', samples.STREAMLIT, browser.clickInStreamlit],
  ['FastAPI executes a call in /docs', samples.FASTAPI, browser.executeInSwaggerUi],
  ['Gradio answers a form', samples.GRADIO, browser.submitInGradio],
  ['Django’s admin signs a user in and saves a form', samples.DJANGO, browser.saveInDjangoAdmin],
  ['Flask signs a user in and out', samples.FLASK, browser.signInToFlask],
  ['Express serves modules, stylesheets and an API', samples.EXPRESS, browser.callExpress],
  ['Next.js follows a link and reloads', samples.NEXT, browser.followLinkAndReload],
];
for (const [title, sample, task] of IN_BROWSER) {
  test.serial(title, async (t) => {
    const url = await mount(t, sample);
    const { page, seen } = await openPage(t);
    await task(t, page, url);
    t.deepEqual(seen.failures, []);
    const { verdict, findings, unknown } = await check(sample, url);
    t.deepEqual({ verdict, findings, unknown }, { verdict: 'ok', findings: [], unknown: [] });
    t.log(`${straysAmong(seen.urls, url).length} strays`);
  });
}

test.serial('Express with Helmet does the same over HTTPS, and over HTTP check says to use that', async (t) => {
  const plain = await check(samples.HELMET, await mount(t, samples.HELMET));
  t.deepEqual(
    plain.findings.map(({ problem }) => problem),
    ['https'],
  );

  const authority = await testAuthority();
  const url = await mount(t, samples.HELMET, [], await authority.issue(['localhost']));
  const { page, seen } = await openPage(t, { ignoreHTTPSErrors: true });
  await browser.callExpress(t, page, url);
  t.deepEqual(seen.failures, []);
  const trust = { NODE_EXTRA_CA_CERTS: join(await scratchFolder(t, { ca: authority.certificate }), 'ca') };
  t.like(await check(samples.HELMET, url, trust), { verdict: 'ok', findings: [] });
  t.log(`${straysAmong(seen.urls, url).length} strays`);
});

const THROUGH_CLIENT = [
  ['OpenAI’s client gets each chunk of a stream as it is sent', samples.CHAT_API, client.readChatStream],
  ['MCP’s client calls a tool over streamable HTTP', samples.MCP_STREAMABLE, client.callToolOverHttp],
  ['MCP’s client discovers OAuth, signs in and calls a tool', samples.MCP_OAUTH, client.signInAndCallTool],
];
for (const [title, sample, task] of THROUGH_CLIENT) {
  test.serial(title, async (t) => {
    const url = await mount(t, sample);
    await task(t, url);
    // These endpoints answer no plain GET.
    t.like(await check(sample, url), { verdict: 'unknown', findings: [] });
  });
}
