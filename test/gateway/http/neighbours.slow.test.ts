// What one Service's clients do must not be felt by another's. The gateway's memory under the shipped bootstrap is
// tested in test/cluster/unruly-clients.test.ts.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { pipeline, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { startBackend } from '../../harness/backend.ts';
import { grpcFrame } from '../../harness/grpc.ts';
import { service } from '../../harness/objects.ts';
import { underLoad } from '../../harness/pods.ts';
import { http2Connection, http2Get } from '../../harness/raw-http.ts';
import { shaped, trafficScenarios } from '../../harness/shaped-traffic.ts';
import { eventually, untilSteady } from '../../harness/wait.ts';

const MIB = 1024 * 1024;
const GENEROUS = { rateLimit: { requests: 1_000_000, per: '1s' } };
const scenario = trafficScenarios(test, {});

/** Runs `work` while a Service of another namespace is under steady load. */
async function besideNeighbour(t, gateway, work) {
  await gateway.apply(shaped('bank/neighbour', GENEROUS));
  await underLoad(t, () => gateway.send('http://neighbour.test/', PASS), work);
}

async function configured(t, gateway, settings) {
  await gateway.configure(settings);
  t.teardown(() => gateway.configure({}));
}

/** Each connection stays below the count at which the gateway would end it. */
async function cancelRequests(t, gateway, host) {
  for (let round = 0; round < 25; round++) {
    const session = http2Connection(t, gateway);
    await once(session, 'remoteSettings');
    const streams = Array.from({ length: 200 }, () => session.request({ ':authority': host }).on('error', () => {}));
    await new Promise((resolve) => session.ping(resolve));
    for (const stream of streams) stream.destroy();
    session.destroy();
  }
}

scenario.onOneTable('requests that are cancelled under a rate limit fail no other', async (t, { gateway }) => {
  await gateway.apply(shaped('shop/cancelled', GENEROUS));
  await besideNeighbour(t, gateway, () => cancelRequests(t, gateway, 'cancelled.test'));
});

scenario.onOneTable('requests that are cancelled while they are authorized fail no other', async (t, { gateway }) => {
  // The neighbour's checks last through several rounds, so one is under way whenever a connection ends.
  const decide = ({ host }) =>
    new Promise((resolve) => host === 'neighbour.test' && setTimeout(resolve, 300, { status: 200 }));
  await configured(t, gateway, (await startAuthorizer(t, 'grpc', { decide })).settings);
  await besideNeighbour(t, gateway, () => cancelRequests(t, gateway, 'plain.shop.example.com'));
});

scenario.onOneTable("10,500 clients of one Service do not refill another namespace's budget", async (t, shared) => {
  const { gateway } = shared;
  const single = { rateLimit: { requests: 1, per: '24h', by: 'client' } };
  await gateway.apply(shaped('shop/crowded', single), shaped('bank/spent', single));
  await configured(t, gateway, { 'trusted-hops-count': '1', 'use-remote-address': 'true' });
  const session = http2Connection(t, gateway);
  const ask = async (host, client) => {
    const address = `10.0.${client >> 8}.${client & 255}`;
    return (await http2Get(session, { ':authority': host, 'x-forwarded-for': address })).status;
  };
  t.deepEqual([await ask('spent.test', 0), await ask('spent.test', 0)], [200, 429]);
  await besideNeighbour(t, gateway, async () => {
    for (let first = 0; first < 10_500; first += 100) {
      const statuses = await Promise.all(Array.from({ length: 100 }, (_, index) => ask('crowded.test', first + index)));
      t.deepEqual([...new Set(statuses)], [200]);
    }
  });
  t.deepEqual([await ask('spent.test', 0), await ask('crowded.test', 0)], [429, 429]);
});

/** A backend whose answers are `head` and then `count` times `piece`. `sent()` counts the bytes that it got rid of. */
async function startSource(t, { type, head = '', piece, count, h2c }) {
  let sent = 0;
  function* body() {
    yield head;
    for (let index = 0; index < count; index++) {
      sent += piece.length;
      yield piece;
    }
  }
  const handle = (_, response) => {
    response.writeHead(200, { 'content-type': type });
    pipeline(Readable.from(body(), { highWaterMark: 1 }), response, () => {});
  };
  return { ...(await startBackend(t, 'source', { h2c, handle })), sent: () => sent };
}

scenario('a gRPC-Web text message of 450 MiB that is not read pauses its backend', async (t, { gateway }) => {
  const piece = Buffer.alloc(64 * 1024);
  const head = Buffer.alloc(5);
  head.writeUInt32BE(450 * MIB, 1);
  const source = await startSource(t, { type: 'application/grpc', head, piece, count: 450 * 16, h2c: true });
  await gateway.apply(service('shop/blob', source, { name: 'h2c' }), shaped('shop/huge', { grpcWeb: true }, 'blob'));
  const type = 'application/grpc-web-text';
  await besideNeighbour(t, gateway, async () => {
    const headers = { ':authority': 'huge.test', ':method': 'POST', 'content-type': type, accept: type };
    const call = http2Connection(t, gateway).request(headers);
    await once(call.end(grpcFrame(Buffer.alloc(0)).toString('base64')), 'response');
    await untilSteady('the backend to pause', source.sent);
    t.true(source.sent() < 16 * MIB, `${source.sent() / MIB} MiB`);
    call.resume();
    await eventually('the backend to go on', () => source.sent() > 32 * MIB);
    call.destroy();
  });
});

scenario('gRPC-Web text is padded at the end of each message, however the backend cuts it', async (t, { gateway }) => {
  const frames = [0, 1, 2, 3, 70_000, 4, 300_001].map((size) => grpcFrame(randomBytes(size)));
  const bytes = Buffer.concat(frames);
  const handle = async (_, response) => {
    response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers({ 'grpc-status': '0' });
    for (let start = 0; start < bytes.length; ) {
      const end = start + (start < 50 ? 1 : 10_001);
      await new Promise((resolve) => response.write(bytes.subarray(start, end), resolve));
      start = end;
    }
    response.end();
  };
  const cutter = await startBackend(t, 'cutter', { h2c: true, handle });
  await gateway.apply(service('shop/cutter', cutter, { name: 'h2c' }), shaped('shop/cut', { grpcWeb: true }, 'cutter'));
  const type = 'application/grpc-web-text';
  const answer = await gateway.send('http://cut.test/', {
    method: 'POST',
    headers: { 'content-type': type, accept: type },
  });
  const trailers = grpcFrame(Buffer.from('grpc-status:0\r\n')).fill(0x80, 0, 1);
  t.is(answer.headers['content-type'], `${type}+proto`);
  t.true(answer.body === [...frames, trailers].map((frame) => frame.toString('base64')).join(''));
});

for (const h2c of [false, true]) {
  const title = `a worker turns to others between small pieces of ten compressed downloads from ${h2c ? 'h2c' : 'HTTP/1'}`;
  scenario.onOneTable(title, async (t, { gateway }) => {
    const piece = randomBytes(MIB / 2).toString('hex');
    const source = await startSource(t, { type: 'text/plain', piece: Buffer.from(piece), count: 1000, h2c });
    await gateway.apply(
      service('shop/words', source, { name: h2c ? 'h2c' : 'http' }),
      shaped('shop/text', { compress: true }, 'words'),
    );
    let received = 0;
    for (let count = 0; count < 10; count++) {
      const socket = connect(gateway.ports.http, '127.0.0.1').on('data', ({ length }) => {
        received += length;
      });
      t.teardown(() => socket.destroy());
      socket.write('GET / HTTP/1.1\r\nhost: text.test\r\naccept-encoding: gzip\r\n\r\n');
    }
    await eventually('the downloads to get going', () => received > 20 * MIB);
    const session = http2Connection(t, gateway);
    const waits = [];
    while (waits.length < 11) {
      const before = received;
      t.is((await http2Get(session, { ':authority': 'plain.shop.example.com' })).status, 200);
      waits.push((received - before) / MIB);
    }
    const median = waits.sort((a, b) => a - b)[5];
    t.log(`${median.toFixed(1)} MiB of them pass during a neighbour's request`);
    t.true(median < (h2c ? 1 : 6));
  });
}

scenario('a bidirectional gRPC call streams beside an authorization server', async (t, { gateway }) => {
  const handle = (request, response) => request.pipe(response.writeHead(200, { 'content-type': 'application/grpc' }));
  const echo = await startBackend(t, 'echo', { h2c: true, handle });
  await gateway.apply(service('shop/echo', echo, { name: 'grpc' }), shaped('shop/chat', {}, 'echo'));
  const { checks, settings } = await startAuthorizer(t, 'grpc');
  await configured(t, gateway, settings);
  const session = http2Connection(t, gateway);
  const call = (host, path, more = PASS.headers) =>
    session.request({
      ':authority': host,
      ':path': path,
      ':method': 'POST',
      'content-type': 'application/grpc',
      ...more,
    });

  for (const [host, path] of [
    ['chat.test', '/a.B/C'],
    ['apps.example.com', '/shop/chat/a.B/C'],
  ]) {
    const chat = call(host, path);
    for (const message of ['one', 'two'].map((each) => grpcFrame(Buffer.from(each)))) {
      chat.write(message);
      t.deepEqual(await once(chat, 'data', { signal: AbortSignal.timeout(30_000) }), [message]);
    }
    await text(chat.end());
    t.like(checks.at(-1), { host, context: { client: 'kourier' } });
    t.like((await once(call(host, path, {}), 'response'))[0], { 'grpc-status': '16' });
  }

  const bodySeen = async (host, type) => {
    await text(call(host, '/', { ...PASS.headers, 'content-type': type }).end('body'));
    return String(checks.at(-1).rawBody ?? checks.at(-1).body);
  };
  t.is(await bodySeen('chat.test', 'application/json'), 'body');
  t.is(await bodySeen('chat.test', 'application/grpc-web'), 'body');
  t.is(await bodySeen('plain.shop.example.com', 'application/grpc'), 'body');
  await gateway.configure({ ...settings, 'extauthz-pack-as-bytes': 'true' });
  t.is(await bodySeen('chat.test', 'application/grpc'), 'body');
});
