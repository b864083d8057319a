import { setTimeout as sleep } from 'node:timers/promises';
import test, { type ExecutionContext } from 'ava';
import type { Manifest } from '../../../src/api/manifest.ts';
import { SECRETS } from '../../../src/api/names.ts';
import { Reflector, type ReflectorOptions } from '../../../src/kube/reflector.ts';
import { type Call, scriptedApi, silentLog } from '../../harness/scripted-api.ts';

const item = (name: string, resourceVersion: string) => ({ metadata: { namespace: 'shop', name, resourceVersion } });
const page = (resourceVersion: string, items: object[], token?: string) => ({
  metadata: { resourceVersion, continue: token },
  items,
});
const event = (type: string, object: object) =>
  `${JSON.stringify({ type, object: { apiVersion: 'v1', kind: 'Secret', ...object } })}\n`;

async function watching(t: ExecutionContext, options: Partial<ReflectorOptions> = {}) {
  const api = await scriptedApi(t);
  const seen: string[] = [];
  const manifests: Manifest[] = [];
  const restarts: string[] = [];
  const reflector = new Reflector({
    client: api.client,
    resource: SECRETS,
    log: silentLog,
    onPut(manifest) {
      if (manifest.metadata.name === 'poison') throw new Error('cannot take this one');
      manifests.push(manifest);
      seen.push(`${manifest.metadata.name}@${manifest.metadata.resourceVersion}`);
    },
    onDelete: (id) => seen.push(`-${id}`),
    onRestart: (reason) => restarts.push(reason),
    ...options,
  });
  t.teardown(() => reflector.stop());
  const listed = reflector.start().then(() => seen.push('listed'));
  /** Answers the next call, and returns the one after it. */
  const answer = async (status: number, body: object): Promise<Call> => {
    (await api.next()).reply(status, body);
    return api.next();
  };
  return { next: api.next, answer, reflector, seen, manifests, restarts, listed };
}

test('a paged list is complete before start resolves, and the watch begins where it ended', async (t) => {
  const { answer, next, seen, manifests } = await watching(t, { namespace: 'shop', labelSelector: 'a=b c' });
  const second = await answer(200, page('7', [item('a', '1')], 'more'));
  t.like(second, { path: '/api/v1/namespaces/shop/secrets', query: { continue: 'more', labelSelector: 'a=b c' } });
  second.reply(200, page('7', [item('b', '2')]));
  t.like((await next()).query, { watch: 'true', resourceVersion: '7', labelSelector: 'a=b c' });
  t.deepEqual(seen, ['a@1', 'b@2', 'listed']);
  t.like(manifests[0], { apiVersion: 'v1', kind: 'Secret' });
});

test('an expired continue token starts the list over, and nothing is reported twice', async (t) => {
  const { answer, next, seen } = await watching(t);
  (await answer(200, page('7', [item('a', '1'), item('gone', '2')], 'more'))).reply(410, {});
  const again = await next();
  t.is(again.query.continue, undefined);
  again.reply(200, page('9', [item('a', '1'), item('b', '8')]));
  await next();
  t.deepEqual(seen, ['a@1', 'gone@2', 'b@8', '-shop/gone', 'listed']);
});

test('a watch reports changes, and the next one resumes from its last bookmark', async (t) => {
  const { answer, next, seen, restarts } = await watching(t);
  const watch = await answer(200, page('1', []));
  watch.response.end(
    event('ADDED', item('a', '2')) +
      event('ADDED', item('poison', '3')) +
      event('MODIFIED', item('a', '4')) +
      event('DELETED', item('a', '5')) +
      event('BOOKMARK', { metadata: { resourceVersion: '40' } }),
  );
  t.is((await next()).query.resourceVersion, '40');
  t.deepEqual(seen, ['listed', 'a@2', 'a@4', '-shop/a']);
  t.deepEqual(restarts, []);
});

test('a character that is split between two chunks arrives whole', async (t) => {
  const { answer, next, manifests } = await watching(t);
  const { response } = await answer(200, page('1', []));
  const bytes = Buffer.from(event('ADDED', { ...item('a', '2'), note: '日本' }));
  const cut = bytes.indexOf('日') + 1;
  response.write(bytes.subarray(0, cut));
  await sleep(20);
  response.end(bytes.subarray(cut));
  await next();
  t.is(manifests[0]?.note, '日本');
});

const TOO_LARGE = { code: 504, details: { causes: [{ reason: 'ResourceVersionTooLarge' }] } };

for (const [how, expire] of Object.entries({
  'an HTTP 410': (call: Call) => call.reply(410, {}),
  'a 410 in the stream': (call: Call) => call.response.write(event('ERROR', { code: 410 })),
  'a restored store': (call: Call) => call.reply(504, TOO_LARGE),
  'a restored store, in the stream': (call: Call) => call.response.write(event('ERROR', TOO_LARGE)),
})) {
  test(`after ${how}, a new list reports what was missed and nothing else`, async (t) => {
    const { answer, seen, restarts } = await watching(t);
    expire(await answer(200, page('3', [item('same', '1'), item('edited', '2'), item('gone', '3')])));
    await answer(200, page('9', [item('same', '1'), item('edited', '8')]));
    t.deepEqual(seen.slice(4), ['edited@8', '-shop/gone']);
    t.deepEqual(restarts, ['expired']);
  });
}

test('a 500, a reset and a 429 are retried from the same version, no sooner than Retry-After', async (t) => {
  const { answer, next } = await watching(t);
  (await answer(200, page('5', []))).reply(500, {});
  const { response } = await next();
  response.write('{"type":"ADD', () => response.destroy());
  (await next()).reply(429, {}, { 'retry-after': '1' });
  const refusedAt = performance.now();
  t.like((await next()).query, { watch: 'true', resourceVersion: '5' });
  t.true(performance.now() - refusedAt > 900);
});

test('a list and a watch that stall in silence are opened again', async (t) => {
  const { answer, next, restarts } = await watching(t, { watchTimeoutSeconds: 1 });
  await next();
  const watch = await answer(200, page('5', []));
  t.is(watch.query.timeoutSeconds, '1');
  watch.response.flushHeaders();
  t.is((await next()).query.resourceVersion, '5');
  t.deepEqual(restarts, ['stalled', 'stalled']);
});

test('an optional kind that is missing is empty, until it is installed', async (t) => {
  const { answer, next, seen } = await watching(t, { optional: true, missingRetryMs: 10 });
  (await answer(404, {})).reply(200, page('2', [item('a', '2')]));
  await next();
  t.deepEqual(seen, ['listed', 'a@2']);
});

test('a required kind that is missing holds start back', async (t) => {
  const { answer, seen } = await watching(t);
  await answer(404, {});
  t.deepEqual(seen, []);
});

test('a missed deletion is reported only for ids that are retained or remembered', async (t) => {
  const { answer, reflector, seen } = await watching(t, { retain: (id) => id === 'shop/used' });
  const watch = await answer(200, page('3', [item('used', '1'), item('unused', '2'), item('fetched', '3')]));
  reflector.remember('shop/fetched');
  watch.reply(410, {});
  await answer(200, page('9', []));
  t.deepEqual(seen, ['used@1', 'unused@2', 'fetched@3', 'listed', '-shop/used', '-shop/fetched']);
});

test('stopping closes the watch', async (t) => {
  const { answer, reflector, restarts } = await watching(t);
  const { response } = await answer(200, page('1', []));
  reflector.stop();
  await new Promise((resolve) => response.on('close', resolve));
  t.deepEqual(restarts, []);
});

test('a failure lasts until a short watch has ended on time', async (t) => {
  const { answer, next, reflector } = await watching(t);
  const refused = await answer(200, page('5', [item('a', '3')]));
  t.like(reflector.state, { seenUpTo: 5, newestChange: 3, failure: undefined });
  refused.reply(500, { message: 'first' });
  const again = await next();
  const since = reflector.state.failure?.since;
  again.reply(403, { message: 'second' });
  const trial = await next();
  t.is(trial.query.timeoutSeconds, '5');
  t.like(reflector.state.failure, { since, error: 'GET /api/v1/secrets: 403 second' });
  trial.response.end(event('BOOKMARK', { metadata: { resourceVersion: '9' } }));
  t.is((await next()).query.timeoutSeconds, '30');
  t.like(reflector.state, { seenUpTo: 9, newestChange: 3, failure: undefined });
});

test('a page of large objects is abandoned for smaller pages, which grow again after them', async (t) => {
  const { answer, next, seen } = await watching(t);
  const large = (name: string) => ({ ...item(name, '1'), data: 'x'.repeat(1_500_000) });
  (await answer(200, page('7', [item('a', '1')], 'at-b'))).reply(200, page('7', ['b', 'c', 'd'].map(large), 'at-e'));
  const limits = [];
  for (const object of [large('b'), item('c', '1'), item('d', '1')]) {
    const call = await next();
    limits.push(`${call.query.limit} ${call.query.continue}`);
    call.reply(200, page('7', [object], `after-${object.metadata.name}`));
  }
  t.is((await next()).query.limit, '16');
  t.deepEqual(limits, ['1 at-b', '1 after-b', '4 after-c']);
  t.deepEqual(seen, ['a@1', 'b@1', 'c@1', 'd@1']);
});
