// The gateway's own answers to an upload over HTTP/1.1.
import { once } from 'node:events';
import { connect } from 'node:net';
import test from 'ava';
import { openPage } from '../../harness/browser.ts';
import { sharedScenarios } from '../../harness/gateway.ts';
import { guarded, startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { route } from '../../harness/objects.ts';
import { startProvider } from '../../harness/provider.ts';
import { rawConnection } from '../../harness/raw-http.ts';
import { APPS, shaped } from '../../harness/shaped-traffic.ts';

/** The sockets' buffers on loopback could take in 5 MB without the gateway reading any. */
const UPLOAD = Buffer.alloc(20_000_000, 'u');

const scenario = sharedScenarios(test, async (file, shards) => {
  const objects = [
    route('shop/cart', 'app'),
    route('shop/lost', 'missing'),
    guarded('shop/staff', { provider: 'corp', allow: [{ anyone: true }] }),
    shaped('shop/scarce', { rateLimit: { requests: 1, per: '24h' } }),
    shaped('shop/office', { sourceRanges: ['192.0.2.0/24'] }),
  ];
  const gateway = await startGuardedGateway({
    shards,
    providers: [(await startProvider(file)).entry('corp')],
    objects,
  });
  file.teardown(gateway.stop);
  return gateway;
});

function headOf(url, more = '') {
  const { host, pathname } = new URL(url);
  return `POST ${pathname} HTTP/1.1\r\nhost: ${host}\r\ncontent-length: ${UPLOAD.length}\r\n${more}\r\n`;
}

/** Like a browser, this client reads only after it has sent everything. It resolves to the status, or to its error. */
async function upload({ external }, url, more?) {
  const socket = connect(external.http, external.address).on('error', () => {});
  socket.write(headOf(url, more));
  const error = await new Promise((resolve) => socket.write(UPLOAD, resolve));
  const answer = error?.code ?? Number(String(await once(socket, 'data')).split(' ')[1]);
  socket.destroy();
  return answer;
}

scenario("a client can finish its upload, and then reads the gateway's answer", async (t, gateway) => {
  t.is(await gateway.reach('http://scarce.test/'), 'app');
  const served = gateway.app.requests.length;
  t.is(await upload(gateway, `${APPS}/save`, `referer: ${APPS}/shop/cart/\r\n`), 307);
  const answers = {
    [`${APPS}/shop/cart`]: 308,
    [`${APPS}/shop/staff/`]: 401,
    [`${APPS}/shop/nobody/`]: 404,
    'http://nobody.test/': 404,
    'http://scarce.test/': 429,
    [`${APPS}/shop/lost/`]: 503,
  };
  for (const [url, status] of Object.entries(answers)) t.is(await upload(gateway, url), status, url);
  t.is(gateway.app.requests.length, served);
});

scenario('an upload that is forwarded arrives whole', async (t, gateway) => {
  const body = 'u'.repeat(2_000_000);
  for (const url of [`${APPS}/shop/cart/`, 'http://cart.shop.example.com/']) {
    const { json } = await gateway.send(url, { method: 'POST', body, headers: { referer: `${APPS}/shop/lost/` } });
    t.true(json.body === body);
    t.is(json.headers['x-portico-cluster'], undefined);
  }
});

scenario('a client that waits for a 100 is answered without sending its upload', async (t, gateway) => {
  const connection = rawConnection(t, gateway);
  connection.write(headOf('http://nobody.test/', 'expect: 100-continue\r\n'));
  await connection.until(/\r\n\r\n/);
  t.regex(connection.received, /^HTTP\/1.1 404/);
});

scenario.onOneTable('a browser gets a refusal for which the gateway does not read the upload', async (t, gateway) => {
  const { page } = await openPage(t, { hosts: { 'office.test': gateway.external.address } });
  await page.goto(`http://office.test:${gateway.external.http}/`);
  const post = async (length) => (await fetch('/', { method: 'POST', body: new Uint8Array(length) })).status;
  t.is(await page.evaluate(post, UPLOAD.length), 403);
});
