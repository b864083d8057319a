import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { Agent } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test, { type ExecutionContext } from 'ava';
import { pino } from 'pino';
import { KINGRESSES, pathOf } from '../../../src/api/names.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { EventRecorder } from '../../../src/kube/events.ts';
import { ApiError } from '../../../src/kube/transport.ts';
import { floodServer } from '../../harness/flood-server.ts';
import { scriptedApi, silentLog } from '../../harness/scripted-api.ts';
import { waitFor } from '../../harness/wait.ts';

const CART = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'cart' } };
const SUBJECT = { apiVersion: 'v1', kind: 'Service', namespace: 'shop', name: 'cart' };

async function kubeconfigFor(t: ExecutionContext, server: string, user: object) {
  const folder = await mkdtemp(join(tmpdir(), 'kubeconfig-'));
  t.teardown(() => rm(folder, { recursive: true }));
  const kubeconfig = join(folder, 'config');
  const content = {
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster: { server, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'test', user }],
  };
  await writeFile(kubeconfig, JSON.stringify(content));
  return { folder, kubeconfig };
}

test('a status patch is a merge patch, and requests share a connection', async (t) => {
  const { client, calls } = await scriptedApi(t, (call) => call.reply(200, CART));
  const path = pathOf(KINGRESSES, { namespace: 'shop', name: 'cart', subresource: 'status' });
  await client.get(path);
  await client.patch(path, { status: { note: 'é' } });
  t.like(calls[1], {
    path: '/apis/networking.internal.knative.dev/v1alpha1/namespaces/shop/ingresses/cart/status',
    headers: { 'content-type': 'application/merge-patch+json' },
    body: '{"status":{"note":"é"}}',
    clientPort: calls[0]?.clientPort,
  });
});

test('an object that is not there is undefined, and deleting it succeeds', async (t) => {
  const { client } = await scriptedApi(t, (call) => call.reply(404, {}));
  t.is(await client.get('/x'), undefined);
  await t.notThrowsAsync(client.delete('/x', { uid: '1' }));
});

test("a refusal carries the API server's status, words and Retry-After", async (t) => {
  const { client } = await scriptedApi(t, (call) => call.reply(429, { message: 'slow down' }, { 'retry-after': '2' }));
  const error = await t.throwsAsync(client.get('/x'), { instanceOf: ApiError });
  t.like(error, { status: 429, message: 'GET /x: 429 slow down', retryAfterMs: 2000 });
});

test('an answer that never ends fails at its deadline', async (t) => {
  const { client } = await scriptedApi(t, (call) => call.response.write('{'));
  await t.throwsAsync(client.get('/x', { timeoutMs: 50 }), { instanceOf: ApiError, message: /within 0.05 s/ });
});

test('credentials that never load, or a proxy that never connects, fail a request at its deadline', async (t) => {
  const { url } = await scriptedApi(t);
  const agent = Object.assign(new Agent(), { createConnection: () => undefined });
  for (const load of [() => new Promise(() => {}), async () => ({ agent })]) {
    const client = new KubeClient({ server: url, load });
    await t.throwsAsync(client.get('/x', { timeoutMs: 50 }), { instanceOf: ApiError, message: /within 0.05 s/ });
  }
});

test('an answer that is cut short fails, and names the API server', async (t) => {
  const { client } = await scriptedApi(t, ({ response }) => response.write('{}', () => response.destroy()));
  await t.throwsAsync(client.request('GET', '/x'), { instanceOf: ApiError, message: /^GET \/x: .*API server http/ });
});

test('a request is sent once more if its idle connection was closed, or its token refused', async (t) => {
  const { client, next, calls } = await scriptedApi(t);
  const refused = t.throwsAsync(client.get('/x'), { message: /401/ });
  (await next()).reply(401, {});
  (await next()).reply(401, {});
  await refused;
  const answer = client.get('/x');
  (await next()).response.destroy();
  (await next()).reply(200, CART);
  t.deepEqual(await answer, CART);
  t.is(calls.length, 4);
});

test('a cancelled request fails, and nothing is sent once it is cancelled or the client is closed', async (t) => {
  const { client, next, calls } = await scriptedApi(t);
  const cancellation = new AbortController();
  const { signal } = cancellation;
  const cancelled = () => t.throwsAsync(client.get('/x', { signal }), { message: 'GET /x: cancelled' });
  const inFlight = cancelled();
  await next();
  cancellation.abort();
  await inFlight;
  await cancelled();
  const closed = t.throwsAsync(client.get('/x'), { instanceOf: ApiError });
  await next();
  client.close();
  await closed;
  await t.throwsAsync(client.get('/x'), { message: 'GET /x: cancelled' });
  t.is(calls.length, 2);
});

test('a token that was rotated on disk is picked up without a failed request', async (t) => {
  let valid = 'first';
  const api = await scriptedApi(t, (call) =>
    call.reply(call.headers.authorization === `Bearer ${valid}` ? 200 : 401, CART),
  );
  const { folder, kubeconfig } = await kubeconfigFor(t, api.url, { tokenFile: 'token' });
  const client = await KubeClient.connect({ kubeconfig });
  t.teardown(() => client.close());
  for (valid of ['first', 'second']) {
    await writeFile(join(folder, 'token'), `${valid}\n`);
    t.deepEqual(await client.get('/x'), CART);
  }
});

test("a kubeconfig's exec plugin supplies the token", async (t) => {
  const api = await scriptedApi(t, (call) => call.reply(200, CART));
  const exec = { command: process.execPath, args: ['-p', 'JSON.stringify({status: {token: "minted"}})'] };
  const client = await KubeClient.connect(await kubeconfigFor(t, api.url, { exec }));
  t.teardown(() => client.close());
  await client.get('/x');
  t.is(api.calls[0]?.headers.authorization, 'Bearer minted');
});

test('an unknown context is refused with the names of the known ones', async (t) => {
  const { kubeconfig } = await kubeconfigFor(t, 'http://127.0.0.1', {});
  await t.throwsAsync(KubeClient.connect({ kubeconfig, context: 'prod' }), {
    message: /no context "prod".*it has test/,
  });
});

test('repeats of an Event are folded into its count, and it is made again once it has expired', async (t) => {
  const { client, next } = await scriptedApi(t);
  const events = new EventRecorder({ client, component: 'portico', log: silentLog, foldMs: 10 });
  events.record(SUBJECT, 'Warning', 'BadSecret', 'no key');
  const first = await next();
  for (let repeat = 1; repeat < 50; repeat++) events.record(SUBJECT, 'Warning', 'BadSecret', 'no key');
  t.like(JSON.parse(first.body), { involvedObject: SUBJECT, reason: 'BadSecret', message: 'no key', count: 1 });
  first.reply(201, CART);
  const second = await next();
  t.is(second.path, `/api/v1/namespaces/shop/events/${JSON.parse(first.body).metadata.name}`);
  t.is(JSON.parse(second.body).count, 50);
  second.reply(404, {});
  t.like(JSON.parse((await next()).body), { reason: 'BadSecret', count: 50 });
});

test('an Event outlasts a failing API server', async (t) => {
  const { client, next } = await scriptedApi(t);
  new EventRecorder({ client, component: 'portico', log: silentLog, foldMs: 10 }).record(SUBJECT, 'Normal', 'A', 'b');
  const first = await next();
  first.reply(500, {});
  t.is((await next()).body, first.body);
});

test('a flood of Events drops the oldest and keeps the newest', async (t) => {
  const { client, calls } = await scriptedApi(t, (call) => call.reply(201, CART));
  const events = new EventRecorder({ client, component: 'portico', log: silentLog });
  for (let index = 1; index <= 5000; index++) events.record(SUBJECT, 'Normal', 'Flood', `number ${index}`);
  await waitFor('the newest Event', () => calls.at(-1)?.body.includes('number 5000'), { intervalMs: 10 });
  t.is(calls.length, 2000);
  t.regex(calls[0].body, /number 3001/);
});

test('an Event that is forbidden is logged, and is not tried again', async (t) => {
  const { client, next } = await scriptedApi(t);
  const lines = [];
  const log = pino({}, { write: (line) => lines.push(line) });
  const events = new EventRecorder({ client, component: 'portico', log, foldMs: 10 });
  for (const reason of ['Forbidden', 'Unlucky']) events.record(SUBJECT, 'Normal', reason, 'b');
  (await next()).reply(403, {});
  (await next()).reply(500, {});
  t.is(JSON.parse((await next()).body).reason, 'Unlucky');
  t.regex(lines.join(''), /could not write an Event: .*403/);
});

test('a flood of watch events arrives whole and in order, and leaves turns to other work', async (t) => {
  const sent = Array.from({ length: 2000 }, (_, index) => String(index).padEnd(4096, '.'));
  const socketPath = await floodServer(t, `${sent.join('\n')}\n`);
  const client = new KubeClient({ server: 'http://localhost', load: async () => ({ socketPath }) });
  t.teardown(() => client.close());

  const received = [];
  const perTurn = [];
  await client.stream('/watch', {}, (line) => {
    if (!perTurn.at(-1)) setImmediate(() => perTurn.push(0));
    perTurn.push((perTurn.pop() ?? 0) + 1);
    received.push(line);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.1);
  });
  t.deepEqual(received, sent);
  t.true(Math.max(...perTurn) <= 100, `${Math.max(...perTurn)} events of 4 KiB in one turn`);
});
