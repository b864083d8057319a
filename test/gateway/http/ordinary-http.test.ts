// What works straight against a backend works through the gateway.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import test from 'ava';
import { parseSettings } from '../../../src/settings/settings.ts';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { serve } from '../../harness/backend.ts';
import { openWebSocket } from '../../harness/client.ts';
import { startGateway } from '../../harness/gateway.ts';
import { route, service } from '../../harness/objects.ts';
import { http2Connection, http2Get, rawConnection } from '../../harness/raw-http.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

const HOST = 'cart.shop.example.com';
const ROOMY = { maxHeaderSize: 1 << 20 };

/** A gateway in front of a server that the test may give more listeners. */
async function startSite(t, handle, settings = {}) {
  const server = createServer({ ...ROOMY, keepAliveTimeout: 0 }, (request, response) =>
    request.headers['k-network-probe'] ? response.end() : handle(request, response),
  );
  const objects = [service('shop/cart-1', await serve(t, server)), route('shop/cart', 'cart-1')];
  const gateway = await startGateway(t, { base: { 'shared-hosts': 'apps.example.com', ...settings }, objects });
  await gateway.ready('shop/cart');
  return Object.assign(gateway, { server });
}

test('an offer to upgrade is ignored unless upgrade-protocols lists it', async (t) => {
  const gateway = await startSite(t, async (request, response) => response.end(`plain ${await text(request)}`));
  gateway.server.on('upgrade', ({ headers }, socket) =>
    socket.end(`HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: ${headers.upgrade}\r\n\r\n`),
  );
  const offer = async (protocol) => {
    const connection = rawConnection(t, gateway);
    connection.write(`GET / HTTP/1.1\r\nhost: ${HOST}\r\nconnection: Upgrade\r\nupgrade: ${protocol}\r\n\r\n`);
    await connection.until(/\r\n\r\n/);
    return connection.received
      .match(/ (\d+).*?(?:upgrade: (\S+)|$)/s)
      .slice(1)
      .join(' ')
      .trim();
  };
  for (const other of ['TLS/1.2', 'h2c', 'web', 'websocket2', 'websockex', 'SPDY/3.1', 'TLS/1.3, TLS/1.2']) {
    t.is(await offer(other), '200', other);
  }
  t.is(await offer('WebSocket'), '101 WebSocket');
  t.is(await offer('TLS/1.2, websocket'), '101 websocket');
  const post = { method: 'POST', body: 'body', headers: { connection: 'Upgrade', upgrade: 'TLS/1.2' } };
  t.is((await gateway.send(`${CART_MOUNT}/`, post)).body, 'plain body');

  const longest = 'sk-'.repeat(13);
  await gateway.configure({ 'upgrade-protocols': `SPDY/3.1, spdy, tcp, ${longest}` });
  for (const listed of ['SPDY/3.1', 'spdy', 'tcp', longest]) t.is(await offer(listed), `101 ${listed}`);
  for (const other of ['websocket', 'spdy/3x1', 'spdy/3']) t.is(await offer(other), '200', other);
  await gateway.configure({ 'upgrade-protocols': 'none' });
  t.is(await offer('tcp'), '200');
});

test('upgrade-protocols refuses what cannot pass', (t) => {
  for (const value of ['h2c', 'none, websocket', 'a*b', 'a b c d e f g h i']) {
    t.is(parseSettings({ 'upgrade-protocols': value }).errors.length, 1, value);
  }
});

test('HTTP/1.0 is served, and trailers pass in both directions', async (t) => {
  const gateway = await startSite(t, async (request, response) => {
    await text(request);
    response.write('body');
    response.addTrailers({ checksum: `of ${request.trailers.checksum}` });
    response.end();
  });
  const [old, nameless, chunked] = [1, 2, 3].map(() => rawConnection(t, gateway));
  old.write(`GET / HTTP/1.0\r\nhost: ${HOST}\r\n\r\n`);
  nameless.write('GET / HTTP/1.0\r\n\r\n');
  chunked.write(`POST / HTTP/1.1\r\nhost: ${HOST}\r\ntransfer-encoding: chunked\r\n\r\n0\r\nchecksum: 7\r\n\r\n`);
  await Promise.all([old.until(/body|Upgrade/), nameless.until(/\r\n\r\n/), chunked.until(/\r\n0\r\n.*\r\n$/s)]);
  t.regex(old.received, /^HTTP\/1.0 200 .*\r\n\r\nbody$/s);
  t.regex(nameless.received, /^HTTP\/1.0 404 /);
  t.regex(chunked.received, /\r\n0\r\nchecksum: of 7\r\n\r\n$/);
});

test('a response is read as clients would read it, unless its end is in doubt', async (t) => {
  const answers = {
    '/old': 'HTTP/1.0 200 OK\r\n\r\nok',
    '/offer': 'HTTP/1.1 200 OK\r\nconnection: Upgrade, close\r\nupgrade: h2,h2c\r\ncontent-length: 2\r\n\r\nok',
    '/both': 'HTTP/1.1 200 OK\r\ncontent-length: 9\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n',
    '/doubtful': 'HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nok',
  };
  const gateway = await startSite(t, ({ url, socket }) => socket.end(answers[url]));
  for (const path of ['/old', '/offer', '/both'])
    t.like(await gateway.send(CART_HOST + path), { status: 200, body: 'ok' }, path);
  t.is(await gateway.reach(`${CART_HOST}/doubtful`), 502);
});

test('large and many headers pass in both directions, up to the limit', async (t) => {
  const many = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`h${index}`, 'v']));
  const gateway = await startSite(t, ({ url, headers }, response) =>
    response.writeHead(200, url === '/echo' ? { ...many, 'set-cookie': headers.cookie } : {}).end(headers.h299),
  );
  // HTTP/2 cannot compress this character.
  const cookie = (bytes) => ({ cookie: `a=${'~'.repeat(bytes)}` });
  const echoed = await gateway.send(`${CART_MOUNT}/echo`, { ...ROOMY, headers: { ...many, ...cookie(100_000) } });
  t.like(echoed, { status: 200, body: 'v', headers: { h299: 'v' } });
  t.is(echoed.headers['set-cookie'][0].split(';')[0].length, 100_002);
  const session = http2Connection(t, gateway, { maxSendHeaderBlockLength: 1 << 20 });
  t.is((await http2Get(session, { ':authority': HOST, ...many, ...cookie(100_000) })).body, 'v');

  t.is(await gateway.reach(CART_HOST, { headers: cookie(135_000) }), 431);
  await gateway.configure({ 'max-request-headers-kb': '512' });
  t.is(await gateway.reach(CART_HOST, { headers: cookie(135_000) }), 200);
  const largeAnswer = () => gateway.reach(`${CART_HOST}/echo`, { ...ROOMY, headers: cookie(300_000) });
  t.is(await largeAnswer(), 502);
  await gateway.configure({ 'max-request-headers-kb': '512', 'max-response-headers-kb': '512' });
  t.is(await largeAnswer(), 200);
});

test('the backend answers Expect: 100-continue, unless authorization needs the body first', async (t) => {
  const echo = async (request, response) => response.end(`got ${await text(request)}`);
  const gateway = await startSite(t, echo);
  gateway.server.on('checkContinue', (request, response) => {
    if (request.url === '/moved') return response.writeHead(307, { location: '/there' }).end();
    response.writeContinue();
    return echo(request, response);
  });
  const put = async (path) => {
    const connection = rawConnection(t, gateway);
    const headers = 'authorization: Bearer good\r\nexpect: 100-continue\r\ncontent-length: 4';
    connection.write(`PUT ${path} HTTP/1.1\r\nhost: ${HOST}\r\n${headers}\r\n\r\n`);
    await connection.until(/\r\n\r\n/);
    if (connection.received.startsWith('HTTP/1.1 100')) {
      connection.write('data');
      await connection.until(/got data/);
    }
    return connection.received.match(/(?<=HTTP\/1.1 )\d+/g);
  };
  t.deepEqual(await put('/moved'), ['307']);
  t.deepEqual(await put('/'), ['100', '200']);
  await gateway.configure((await startAuthorizer(t, 'http')).settings);
  t.deepEqual(await put('/'), ['100', '200']);
});

test('only a request without effect is tried again, once, and only if it got no answer', async (t) => {
  const attempts = new Map();
  const gateway = await startSite(t, ({ method, url, socket }, response) => {
    const count = (attempts.get(method + url) ?? 0) + 1;
    attempts.set(method + url, count);
    if (url === '/busy') response.writeHead(503).end();
    else if (url === '/always' || count === 1) socket.destroy();
    else response.end();
  });
  const outcome = async (method, url) => {
    const headers = { 'x-envoy-retry-on': '5xx', 'x-envoy-max-retries': '5' };
    return `${await gateway.reach(CART_HOST + url, { method, headers })} after ${attempts.get(method + url)}`;
  };
  for (const method of ['GET', 'HEAD', 'OPTIONS']) t.is(await outcome(method, '/once'), '200 after 2');
  for (const method of ['POST', 'PUT', 'PATCH', 'DELETE']) t.is(await outcome(method, '/once'), '503 after 1');
  t.is(await outcome('GET', '/always'), '503 after 2');
  t.is(await outcome('GET', '/busy'), '503 after 1');
  const together = await Promise.all(Array.from({ length: 20 }, (_, index) => outcome('GET', `/${index}`)));
  t.deepEqual(new Set(together), new Set(['200 after 2']));
});

test('half a request is ended, while a quiet WebSocket, a slow upload and a slow backend are not', async (t) => {
  const release = new EventTarget();
  const handle = async (request, response) => {
    if (request.url === '/slow') await once(release, 'release');
    response.end(`done ${await text(request)}`);
  };
  const gateway = await startShop(t, { 'request-headers-timeout': '500ms' }, { handle });
  const webSocket = await openWebSocket(t, gateway.external, `ws://${HOST}/`);
  const [upload, slow, fresh, kept] = [1, 2, 3, 4].map(() => rawConnection(t, gateway));
  upload.write(`POST / HTTP/1.1\r\nhost: ${HOST}\r\ncontent-length: 2\r\n\r\na`);
  slow.write(`GET /slow HTTP/1.1\r\nhost: ${HOST}\r\n\r\n`);
  kept.write(`GET / HTTP/1.1\r\nhost: ${HOST}\r\n\r\n`);
  await kept.until(/done/);
  fresh.write('GE');
  kept.write('GET / HTTP/1.1\r\nho');
  await Promise.all([fresh.until(/ 408 /), kept.until(/ 408 /)]);
  await Promise.all([fresh.closed, kept.closed]);

  upload.write('b');
  release.dispatchEvent(new Event('release'));
  await Promise.all([upload.until(/done ab/), slow.until(/done/)]);
  t.is((await webSocket.echo('still here')).text, 'still here');
});

test("a client's HTTP/2 streams have the window of http2-window-kb", async (t) => {
  const gateway = await startShop(t);
  const windowKb = async () => (await once(http2Connection(t, gateway), 'remoteSettings'))[0].initialWindowSize / 1024;
  t.is(await windowKb(), 1344);
  await gateway.configure({ 'http2-window-kb': '512' });
  t.is(await windowKb(), 512);
});
