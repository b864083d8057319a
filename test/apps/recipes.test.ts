// Applications that are told their path, by the recipes in docs/applications.md.
import test from 'ava';
import { openPage } from '../harness/browser.ts';
import * as browser from './support/browser-tasks.ts';
import { callToolOverSse } from './support/client-tasks.ts';
import { mount } from './support/mount.ts';
import { recipeFor } from './support/recipes.ts';
import * as samples from './support/samples.ts';
import { straysAmong } from './support/strays.ts';

const IN_BROWSER = [
  ['JupyterLab', samples.JUPYTERLAB, browser.runCellInJupyterLab],
  ['Vite with React Router', samples.VITE, browser.followLinkAndReload],
  ['Next.js', samples.NEXT, browser.followLinkAndReload],
  ['FastAPI', samples.FASTAPI, browser.executeInSwaggerUi],
  ['Gradio', samples.GRADIO, browser.submitInGradio],
  ['Django', samples.DJANGO, browser.saveInDjangoAdmin],
  ['Flask', samples.FLASK, browser.signInToFlask],
];
for (const [heading, sample, task] of IN_BROWSER) {
  test.serial(`with its recipe, ${heading} does its task and sends no stray`, async (t) => {
    const url = await mount(t, sample, recipeFor(heading));
    const { page, seen } = await openPage(t);
    await task(t, page, url);
    t.deepEqual(seen.failures, []);
    t.deepEqual(straysAmong(seen.urls, url), []);
  });
}

test.serial('with its recipe, MCP over SSE answers the call of a tool', async (t) => {
  await callToolOverSse(t, await mount(t, samples.MCP_SSE, recipeFor('MCP over SSE')));
});
