// What a user does with each application in a browser. Each task takes the test, a page and the URL of the mount.
import { join } from 'node:path';
import { fetchNodePackages } from '../../harness/programs/sample-packages.ts';
import { JUPYTER_TOKEN } from './mount.ts';

const button = (page, name) => page.getByRole('button', { name, exact: true });

export async function clickInStreamlit(t, page, url) {
  await page.goto(url);
  await page.getByText('Count: 0').waitFor();
  await button(page, 'Add one').click();
  await page.getByText('Count: 1').waitFor();
  t.is(page.url(), url);
}

export async function executeInSwaggerUi(t, page, url) {
  // FastAPI's page takes Swagger UI from a CDN. The npm package holds the same files.
  const files = join(await fetchNodePackages(), 'node_modules/swagger-ui-dist');
  await page.route('https://cdn.jsdelivr.net/npm/swagger-ui-dist@*/*', (route) =>
    route.fulfill({ path: join(files, route.request().url().split('/').at(-1)) }),
  );
  await page.goto(`${url}docs`);
  await page.getByText('/stock').click();
  await button(page, 'Try it out').click();
  await button(page, 'Execute').click();
  const body = await page.locator('.live-responses-table .highlight-code pre').textContent();
  t.deepEqual(JSON.parse(body), { apples: 42 });
}

export async function submitInGradio(t, page, url) {
  await page.goto(url);
  await page.getByLabel('Name').fill('Ada');
  await button(page, 'Submit').click();
  const greeting = page.getByLabel('Greeting');
  await page.waitForFunction((field) => field.value !== '', await greeting.elementHandle());
  t.is(await greeting.inputValue(), 'Good morning, Ada');
}

export async function saveInDjangoAdmin(t, page, url) {
  await page.goto(`${url}admin/`);
  await page.getByLabel('Username').fill('ada');
  await page.getByLabel('Password').fill('sample-password');
  await button(page, 'Log in').click();
  await page.locator('.model-group .addlink').click();
  // A script draws this link, so it shows that the static files have come.
  await page.getByText('Choose all').waitFor();
  await page.getByLabel('Name:').fill('Editors');
  await button(page, 'Save').click();
  t.regex(await page.locator('.messagelist .success').textContent(), /Editors.*was added/);
  t.is(page.url(), `${url}admin/auth/group/`);
}

export async function signInToFlask(t, page, url) {
  await page.goto(url);
  await page.getByLabel('Name').fill('Ada');
  await button(page, 'Sign in').click();
  t.is(await page.getByRole('heading').textContent(), 'Signed in as Ada');
  await page.getByRole('link', { name: 'Sign out' }).click();
  await button(page, 'Sign in').waitFor();
  t.is(page.url(), `${url}login`);
}

export async function callExpress(t, page, url) {
  await page.goto(url);
  await button(page, 'Double 21').click();
  const result = page.getByText('Result: 42');
  t.is(await result.evaluate((element) => getComputedStyle(element).color), 'rgb(0, 128, 0)');
}

/** The samples of Next.js, Nuxt and Vite have the same two pages. A button counts only once its scripts have run. */
export async function followLinkAndReload(t, page, url) {
  const count = async (name) => {
    await button(page, `${name}: 0`).click();
    await button(page, `${name}: 1`).waitFor();
  };
  await page.goto(url);
  await count('Visits');
  await page.getByRole('link', { name: 'See the orders' }).click();
  await count('Orders');
  await page.reload();
  await count('Orders');
  t.is(page.url(), `${url}orders`);
}

export async function runCellInJupyterLab(t, page, url) {
  await page.goto(`${url}lab/tree/sums.ipynb?token=${JUPYTER_TOKEN}`);
  await page.getByText(/\| Idle/).waitFor();
  await page.getByText('1234 + 4321').click();
  await page.keyboard.press('Shift+Enter');
  t.is(await page.locator('.jp-OutputArea-output pre').textContent(), '5555');
}

/** A link in JSON is followed as any client of an API would, with no Referer. */
export async function openLinkOfApi(t, page, url) {
  const index = await (await page.goto(url)).json();
  const stock = await page.goto(index._links.stock.href);
  t.deepEqual(await stock.json(), { apples: 42 });
}

export async function shoutOverWebSocket(t, page, url) {
  await page.goto(url);
  await page.getByText('Transport: websocket').waitFor();
  await button(page, 'Shout').click();
  t.is(await page.locator('output:not(:empty)').textContent(), 'HELLO');
}
