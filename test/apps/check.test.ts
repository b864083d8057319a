// Applications that fail with no setting. Each gets just what `net-portico check` asks for.
import test from 'ava';
import { openPage } from '../harness/browser.ts';
import { lifetime } from '../harness/gateway.ts';
import * as browser from './support/browser-tasks.ts';
import { check } from './support/check.ts';
import { callToolOverSse } from './support/client-tasks.ts';
import { mount } from './support/mount.ts';
import * as samples from './support/samples.ts';
import { straysAmong } from './support/strays.ts';

/** Deploys a sample again after each answer of `check`, which must name these problems in turn, and then none. */
async function followCheck(t, sample, problems) {
  const steps = [];
  for (const problem of problems) {
    const deployment = { ...lifetime(), passed: true };
    const { findings, fix } = await mount(deployment, sample, steps)
      .then((url) => check(sample, url))
      .finally(deployment.stop);
    t.deepEqual(
      findings.map((finding) => finding.problem),
      [problem],
    );
    steps.push(...fix);
  }
  const url = await mount(t, sample, steps);
  t.like(await check(sample, url), { verdict: 'ok', findings: [] });
  t.log(steps.map(({ where, set }) => `${where}: ${set}`).join('\n'));
  return url;
}

// Whether a Vite build needs the prefix depends on its server, and shows only once it has a base.
const IN_BROWSER = [
  ['JupyterLab', samples.JUPYTERLAB, ['router'], browser.runCellInJupyterLab],
  ['Nuxt', samples.NUXT, ['router'], browser.followLinkAndReload],
  ['Vite with React Router', samples.VITE, ['router', 'prefix'], browser.followLinkAndReload],
  ['Vite with Vue Router', samples.VUE, ['router', 'prefix'], browser.followLinkAndReload],
  ['Spring Boot', samples.SPRING, ['body-url'], browser.openLinkOfApi],
];
for (const [name, sample, problems, task] of IN_BROWSER) {
  test.serial(`with what check says, ${name} does its task and sends no stray`, async (t) => {
    const url = await followCheck(t, sample, problems);
    const { page, seen } = await openPage(t);
    await task(t, page, url);
    t.deepEqual(seen.failures, []);
    t.deepEqual(straysAmong(seen.urls, url), []);
  });
}

test.serial('with what check says, socket.io sends a message over a WebSocket', async (t) => {
  const url = await followCheck(t, samples.SOCKET_IO, ['websocket']);
  const { page, seen } = await openPage(t);
  await browser.shoutOverWebSocket(t, page, url);
  t.deepEqual(seen.failures, []);
});

test.serial('with what check says, MCP over SSE answers the call of a tool', async (t) => {
  await callToolOverSse(t, await followCheck(t, samples.MCP_SSE, ['body-url']));
});
