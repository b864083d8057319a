// Applications that work with no setting, and are told their path to save the redirects.
import test from 'ava';
import { FRAMEWORKS, recipeOf } from '../../src/cli/check/frameworks.ts';
import { openPage } from '../harness/browser.ts';
import * as browser from './support/browser-tasks.ts';
import { check } from './support/check.ts';
import { mount } from './support/mount.ts';
import * as samples from './support/samples.ts';
import { straysAmong } from './support/strays.ts';

const IN_BROWSER = [
  ['Next.js', samples.NEXT, browser.followLinkAndReload],
  ['FastAPI', samples.FASTAPI, browser.executeInSwaggerUi],
  ['Gradio', samples.GRADIO, browser.submitInGradio],
  ['Django', samples.DJANGO, browser.saveInDjangoAdmin],
  ['Flask', samples.FLASK, browser.signInToFlask],
];
for (const [name, sample, task] of IN_BROWSER) {
  test.serial(`with its recipe, ${name} does its task and sends no stray, and check knows it`, async (t) => {
    const framework = FRAMEWORKS.find((known) => known.name === name);
    const url = await mount(t, sample, recipeOf(framework, 'http://localhost', '/team/app'));
    const { page, seen } = await openPage(t);
    await task(t, page, url);
    t.deepEqual(seen.failures, []);
    t.deepEqual(straysAmong(seen.urls, url), []);
    t.like(await check(sample, url), { verdict: 'ok', findings: [], framework: name });
  });
}
