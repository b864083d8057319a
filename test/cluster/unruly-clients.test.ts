// Clients that do not read, do not finish or vanish, against a gateway pod with the shipped bootstrap.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect as connectHttp2, createServer as createH2cServer } from 'node:http2';
import { connect, createServer as createTcpServer } from 'node:net';
import { pipeline, Readable } from 'node:stream';
import test from 'ava';
import { residentMiB } from '../../hack/bench/usage.ts';
import { serve } from '../harness/backend.ts';
import { openWebSocket, send } from '../harness/client.ts';
import { route, service, servicePolicy, withPolicy } from '../harness/objects.ts';
import {
  allReady,
  askPod,
  deletePod,
  dropInto,
  gateways,
  inPod,
  listenerOf,
  metric,
  site,
  underLoad,
} from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { untilSteady, waitFor } from '../harness/wait.ts';

const MEMORY_LIMIT_MIB = 2048;
const MIB = 1024 * 1024;
const ENDLESS = { ':authority': 'plain.example.com', ':path': '/endless' };
const CHUNK = Buffer.alloc(64 * 1024);
const DOWNLOAD_CHUNKS = 512;
let portico;
let cluster;
/** How many endless downloads the backend is sending. A client would learn of a reset only after all that is under way. */
let endless = 0;
/** How many chunks of the other downloads it has sent. */
let sent = 0;

function chunks(count) {
  function* all() {
    for (let index = 0; index < count; index++) {
      if (count === DOWNLOAD_CHUNKS) sent++;
      yield CHUNK;
    }
  }
  return Readable.from(all(), { highWaterMark: 1 });
}

function answer({ url }, response) {
  if (url === '/download') {
    pipeline(chunks(DOWNLOAD_CHUNKS), response, () => {});
  } else if (url === '/endless') {
    endless++;
    pipeline(chunks(Number.POSITIVE_INFINITY), response, () => endless--);
  } else if (url === '/events') {
    const timer = setInterval(() => response.write('event\n'), 500);
    response.on('close', () => clearInterval(timer));
  } else if (url !== '/never') {
    response.end();
  }
}

test.before(async () => {
  portico = await porticoCluster();
  ({ cluster } = portico);
  const h2c = createH2cServer({ maxSessionMemory: 10_000 }, answer);
  await portico.apply(
    service('shop/plain', await serve(undefined, createServer({ keepAliveTimeout: 0 }, answer), cluster.nodeAddress)),
    service('shop/h2c', await serve(undefined, h2c, cluster.nodeAddress), { name: 'h2c' }),
    service('shop/blue', await portico.backend(undefined, 'blue')),
    ['plain', 'h2c', 'blue'].map((name) => site(name, name)),
  );
  await portico.ready('shop/plain', 'shop/h2c', 'shop/blue');
  await allReady('gateways', () => gateways(cluster));
});
test.after.always(() => portico?.stop());

const peakMiB = (pod) => Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pod.pid()}/status`, 'utf8'))[1]) / 1024;
const activeRequests = (pod) => metric(pod, /^envoy_http_downstream_rq_active.*external_http"/, 9000);
const unsentBytes = (pod) => metric(pod, /^envoy_http_downstream_cx_tx_bytes_buffered.*external_http"/, 9000);

/** Starts downloads and reads none. Resolves once the gateway has taken in all that it will. */
async function leaveUnread(t, pod, backend, { connections, streams }) {
  const sessions = Array.from({ length: connections }, () =>
    connectHttp2(`http://${pod.address}:8080`, { maxSessionMemory: 10_000 }).on('error', () => {}),
  );
  t.teardown(async () => {
    for (const session of sessions) session.destroy();
    await waitFor('the downloads to end', async () => (await activeRequests(pod)) === 0);
  });
  const headers = { ':authority': `${backend}.example.com`, ':path': '/download' };
  const downloads = sessions.flatMap((session) =>
    Array.from({ length: streams }, () => session.request(headers).on('error', () => {})),
  );
  await Promise.all(
    downloads.map((stream) => new Promise((resolve) => stream.on('response', resolve).on('close', resolve))),
  );
  await untilSteady('the backend to pause', () => sent);
  const reset = downloads.filter(({ closed }) => closed).length;
  t.log(`${Math.round(residentMiB(pod.pid()))} MiB, at most ${Math.round(peakMiB(pod))} MiB so far; ${reset} reset`);
  t.true(peakMiB(pod) < MEMORY_LIMIT_MIB);
  return downloads;
}

async function servesOthers(t, pod, backend) {
  const { status, body } = await send(listenerOf(pod), `http://${backend}.example.com/download`);
  t.is(status, 200);
  t.is(body.length, DOWNLOAD_CHUNKS * CHUNK.length);
  t.is((await askPod(pod, 9000, '/ready')).status, 200);
}

/** Takes one piece every 20 ms. */
function readSlowly(source, take = () => {}) {
  source.on('data', (piece) => {
    take(piece);
    source.pause();
    setTimeout(() => source.resume(), 20);
  });
}

/** A download that its reader holds back. */
function slowlyRead(_t, pod) {
  const session = connectHttp2(`http://${pod.address}:8080`).on('error', () => {});
  const download = session.request(ENDLESS).on('error', () => {});
  readSlowly(download);
  return download;
}

/** A download that the network holds back, as its windows are larger than the buffers of loopback sockets. */
async function overSlowLink(t, pod) {
  const link = createTcpServer((client) => {
    const gateway = connect(8080, pod.address).on('error', () => {});
    client
      .on('error', () => {})
      .on('close', () => gateway.destroy())
      .pipe(gateway);
    readSlowly(gateway, (piece) => client.write(piece));
  });
  const settings = { initialWindowSize: 64 * MIB };
  const session = connectHttp2(`http://127.0.0.1:${(await serve(t, link)).port}`, { settings }).on('error', () => {});
  await once(session, 'connect');
  session.setLocalWindowSize(64 * MIB);
  return session
    .request(ENDLESS)
    .on('error', () => {})
    .resume();
}

/** Runs `work` beside a steady load and five moving downloads, none of which may fail. */
async function besideNeighbours(t, pod, startDownload, work) {
  const downloads = await Promise.all(Array.from({ length: 5 }, () => startDownload(t, pod)));
  try {
    await waitFor('the downloads to start', () => endless === 5);
    await underLoad(t, () => send(listenerOf(pod), 'http://blue.example.com/'), work);
    t.is(endless, 5);
  } finally {
    for (const { session } of downloads) session?.destroy();
  }
}

for (const [index, backend] of ['plain', 'h2c'].entries()) {
  test.serial(`40 unread downloads from a ${backend} backend take less than 2 MiB each`, async (t) => {
    const pod = gateways(cluster)[index];
    const before = residentMiB(pod.pid());
    await leaveUnread(t, pod, backend, { connections: 1, streams: 40 });
    t.true(peakMiB(pod) - before < 40 * 2);
  });
}

test.serial('200 paused downloads are left alone, and so are those that move', async (t) => {
  const [pod] = gateways(cluster);
  await besideNeighbours(t, pod, slowlyRead, async () => {
    const downloads = await leaveUnread(t, pod, 'h2c', { connections: 8, streams: 25 });
    t.false(downloads.some(({ closed }) => closed));
  });
});

for (const backend of ['plain', 'h2c']) {
  for (const connections of [1, 100]) {
    test.serial(
      `1,000 unread downloads from a ${backend} backend on ${connections} connections hurt nobody`,
      async (t) => {
        const [pod] = gateways(cluster);
        await leaveUnread(t, pod, backend, { connections, streams: 1000 / connections });
        await servesOthers(t, pod, backend);
      },
    );
  }
}

test.serial(
  'under pressure the streams that read nothing are reset, and those that move or are small stay',
  async (t) => {
    const [pod] = gateways(cluster);
    const session = connectHttp2(`http://${pod.address}:8080`).on('error', () => {});
    const events = session.request({ ':authority': 'plain.example.com', ':path': '/events' }).resume();
    await once(events, 'response');
    try {
      await besideNeighbours(t, pod, overSlowLink, async () => {
        const downloads = await leaveUnread(t, pod, 'h2c', { connections: 4, streams: 1000 });
        await waitFor('an unread download to be reset', () => downloads.some(({ closed }) => closed));
      });
      await servesOthers(t, pod, 'h2c');
      t.false(events.closed);
    } finally {
      session.destroy();
    }
  },
);

test.serial('half requests and vanished clients are ended, and do not hold the stop hook', async (t) => {
  const [pod, other] = gateways(cluster);
  const webSocket = await openWebSocket(t, listenerOf(other), 'ws://blue.example.com/');
  const open = async (port, data) => {
    const socket = connect(port, pod.address).on('error', () => {});
    t.teardown(() => socket.destroy());
    await once(socket.resume(), 'connect');
    socket.write(data);
    return socket;
  };
  const get = (path) => `GET ${path} HTTP/1.1\r\nhost: plain.example.com\r\n\r\n`;
  const halves = [await open(8080, 'GET / HT'), await open(8080, `${get('/')}GET / HT`), await open(8090, '\x16\x03')];
  const vanishing = [await open(8080, get('/never')), await open(8080, get('/events'))];

  // This client's kernel answers for it, as a TCP load balancer would, but it has stopped reading.
  const frozen = connect(8080, pod.address).on('error', () => {});
  const relay = await serve(
    t,
    createTcpServer((client) => client.on('error', () => {}).pipe(frozen)),
  );
  t.teardown(() => frozen.destroy());
  const session = connectHttp2(`http://127.0.0.1:${relay.port}`).on('error', () => {});
  session.request({ ':authority': 'plain.example.com', ':path': '/never' }).on('error', () => {});
  await waitFor('all requests to arrive', async () => (await activeRequests(pod)) === 5);

  const ports = vanishing.map(({ localPort }) => localPort).join(', ');
  // The rule names both ends, because the stop hook's own connections to Envoy's admin may get the same source ports.
  await dropInto(pod, `tcp sport { ${ports} } tcp dport 8080`);
  const began = performance.now();
  const seconds = () => Math.round((performance.now() - began) / 1000);
  await deletePod(cluster, pod);

  await waitFor('the half requests to end', () => halves.every(({ closed }) => closed), { timeoutMs: 60_000 });
  t.log(`the half requests ended after ${seconds()} s`);
  try {
    await waitFor('the pod to go', () => !cluster.pods('portico-system').includes(pod), { timeoutMs: 120_000 });
  } catch (error) {
    t.log(`the pod still has ${await activeRequests(pod)} requests and ${await unsentBytes(pod)} unsent bytes`);
    throw error;
  }
  t.log(`the pod went after ${seconds()} s`);
  t.is((await webSocket.echo('still here')).text, 'still here');
});

/** 127.0.0.1:8080, as /proc/net/tcp writes it. */
const LOOPBACK_8080 = '0100007F:1F90';

test.serial('a change of listen-ip-addresses refills no budget, and fails no request that was accepted', async (t) => {
  const limited = async (name, requests) => [
    service(`shop/${name}-1`, await portico.backend(t, name)),
    servicePolicy(`shop/${name}`, { rateLimit: { requests, per: '24h' } }),
    route(`shop/${name}`, `${name}-1`, { labels: withPolicy(name) }),
  ];
  await portico.apply(await limited('scarce', 5), await limited('ample', 1_000_000));
  await portico.ready('shop/scarce', 'shop/ample');
  await allReady('gateways', () => gateways(cluster));
  const [pod] = gateways(cluster);
  // Linux resets the connections that wait in a socket which Envoy has replaced. The next attempt finds the new one.
  const ask = (name) => {
    const attempt = () => send(listenerOf(pod), `http://${name}.shop.example.com/`);
    return attempt().catch((error) => (error.code === 'ECONNRESET' ? attempt() : Promise.reject(error)));
  };
  // Each request has a connection of its own, so both workers get some.
  const admitted = async () => {
    const answers = await Promise.all(Array.from({ length: 30 }, () => ask('scarce')));
    return answers.filter(({ status }) => status !== 429).length;
  };
  t.is(await admitted(), 5);
  await underLoad(
    t,
    () => ask('ample'),
    async () => {
      await cluster.configure({ 'listen-ip-addresses': '0.0.0.0,127.0.0.1' });
      await waitFor('the new listeners', async () =>
        (await inPod(pod, 'cat', '/proc/net/tcp')).includes(LOOPBACK_8080),
      );
      t.is(await admitted(), 0);
    },
  );
});
