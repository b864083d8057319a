// The recipe of docs/access.md, with the real oauth2-proxy and a real OpenID provider, in Chromium.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import { startBackend } from '../harness/backend.ts';
import { openPage } from '../harness/browser.ts';
import { send } from '../harness/client.ts';
import { eventually, LAYOUTS } from '../harness/gateway.ts';
import { route, service } from '../harness/objects.ts';
import { reservePorts } from '../harness/ports.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { fetchTool } from '../harness/programs/tools.ts';
import { CLIENT_SECRET, startProvider } from '../harness/provider.ts';
import { startTlsGateway } from '../harness/tls-gateway.ts';

const HOST = 'apps.example.com';
const [, section] = readFileSync(inRepository('docs/access.md'), 'utf8').split(/^#+ oauth2-proxy$/m);
const block = (language) => new RegExp(`\`\`\`${language}\\n([^\`]*)`).exec(section)[1];
const RECIPE = { flags: block('sh').match(/--\S+/g), settings: parse(block('yaml')) };

/** Of a flag that is given twice, the last counts. These say where things are, and make a session due for renewal soon. */
async function startProxy(t, issuer) {
  const [port] = await reservePorts();
  const flags = [`--http-address=127.0.0.1:${port}`, `--oidc-issuer-url=${issuer}`, '--cookie-refresh=1s'];
  // Only with these does this provider give a refresh token.
  flags.push('--scope=openid email offline_access', '--prompt=consent');
  const env = {
    OAUTH2_PROXY_CLIENT_SECRET: CLIENT_SECRET,
    OAUTH2_PROXY_COOKIE_SECRET: randomBytes(16).toString('hex'),
  };
  const proxy = spawn(await fetchTool('oauth2-proxy'), [...RECIPE.flags, ...flags], {
    env,
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  t.teardown(() => proxy.kill());
  await eventually('oauth2-proxy', () => send({ address: '127.0.0.1', http: port }, 'http://localhost/oauth2/ping'));
  return `127.0.0.1:${port}`;
}

/** Shows who is signed in, and tries to take the place of the session. */
function application({ url, headers }, response) {
  const seen = { url, email: headers['x-auth-request-email'], cookie: headers.cookie };
  response.setHeader('set-cookie', ['own=1; Path=/', '_oauth2_proxy=planted; Path=/; Secure']);
  response.setHeader('content-type', 'text/html');
  response.end(`<pre>${JSON.stringify(seen)}</pre><a href="/oauth2/sign_out?rd=/shop/open/">Sign out</a>`);
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: one sign-in serves every mount, is renewed, reaches no application, and ends`, async (t) => {
    const backend = await startBackend(t, 'app', { handle: application });
    const routes = [
      route('shop/cart', 'app'),
      route('shop/till', 'app'),
      route('shop/open', 'app', { labels: { open: 'yes' } }),
    ];
    const gateway = await startTlsGateway(t, { objects: [service('shop/app', backend), ...routes] });
    const origin = `https://${HOST}:${gateway.ports.https}`;
    const provider = await startProvider(t, { origins: [origin], callbackPath: '/oauth2/callback', host: 'localhost' });
    await gateway.apply(await gateway.secret('knative-serving/apps-cert', HOST));
    await gateway.configure({
      ...RECIPE.settings,
      'extauthz-host': await startProxy(t, provider.issuer),
      'extauthz-timeout': '30s',
      'extauthz-exempt-service-selector': 'open',
      'route-shards': shards,
    });
    await gateway.untilPresented(HOST, 'knative-serving/apps-cert');

    const { page } = await openPage(t, { hosts: { [HOST]: '127.0.0.1' }, ignoreHTTPSErrors: true });
    const shown = async () => JSON.parse(await page.textContent('pre'));
    const visit = (path) => page.goto(origin + path).then(shown);
    const session = async () => (await page.context().cookies(origin)).filter(({ name }) => name === '_oauth2_proxy');

    await page.goto(`${origin}/shop/cart/items?page=2`);
    t.deepEqual(backend.requests, []);
    await page.fill('[name=user]', 'ada');
    await page.click('button');
    t.deepEqual(await shown(), { url: '/items?page=2', email: 'ada@example.com' });
    t.is(page.url(), `${origin}/shop/cart/items?page=2`);

    await page.setExtraHTTPHeaders({ 'x-auth-request-email': 'bob@example.com' });
    t.deepEqual(await visit('/shop/open/'), { url: '/' });
    t.deepEqual(await visit('/shop/till/'), { url: '/', email: 'ada@example.com' });
    const overWebSocket = await page.evaluate(`new Promise((resolve, reject) => {
      const socket = new WebSocket('live');
      socket.onopen = () => socket.send('hi');
      socket.onmessage = ({ data }) => resolve(JSON.parse(data).headers);
      socket.onerror = reject;
    })`);
    t.like(overWebSocket, { 'x-auth-request-email': 'ada@example.com', cookie: 'own=1' });

    const [first] = await session();
    await eventually(
      'a renewed session',
      async () => (await visit('/shop/cart/')) && (await session())[0].value !== first.value,
    );
    t.true(provider.grants.includes('refresh_token'));
    t.deepEqual(
      (await session()).map(({ path }) => path),
      ['/'],
    );
    t.deepEqual(await visit('/shop/cart/'), { url: '/', email: 'ada@example.com', cookie: 'own=1' });

    await Promise.all([page.waitForURL(`${origin}/shop/open/`), page.click('a')]);
    t.deepEqual(await session(), []);
    t.false(backend.requests.some(({ headers }) => headers.cookie?.includes('_oauth2_proxy')));

    const cart = (target, headers = {}) => gateway.send(`http://cart.shop.example.com${target}`, { headers });
    for (const target of ['/', '/ping', '/ready']) t.is((await cart(target)).status, 302, target);
    const forged = { 'x-auth-request-email': 'bob@example.com' };
    t.is((await cart('/', forged)).status, 302);
    t.regex((await cart('/robots.txt', forged)).body, /^<pre>{"url":"\/robots.txt"}/);
    t.is((await cart('/', { accept: 'application/json' })).status, 401);
    t.regex((await cart('/', await provider.bearer({ email: 'bob@example.com' }))).body, /bob@example.com/);
    t.is((await gateway.sendLocal('http://cart.shop.svc/')).status, 200);
  });
}
