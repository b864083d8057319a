// Applications that are told nothing about their path.
import test from 'ava';
import { openPage } from '../harness/browser.ts';
import * as browser from './support/browser-tasks.ts';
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
    t.log(`${straysAmong(seen.urls, url).length} strays`);
  });
}

const THROUGH_CLIENT = [
  ['OpenAI’s client gets each chunk of a stream as it is sent', samples.CHAT_API, client.readChatStream],
  ['MCP’s client calls a tool over streamable HTTP', samples.MCP_STREAMABLE, client.callToolOverHttp],
  ['MCP’s client discovers OAuth, signs in and calls a tool', samples.MCP_OAUTH, client.signInAndCallTool],
];
for (const [title, sample, task] of THROUGH_CLIENT) {
  test.serial(title, async (t) => task(t, await mount(t, sample)));
}
