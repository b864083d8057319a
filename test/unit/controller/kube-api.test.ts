// What the reconciler's reads and writes become on an API server.
import test from 'ava';
import { KINGRESSES } from '../../../src/api/names.ts';
import { kubeApi } from '../../../src/controller/kube-api.ts';
import { scriptedApi, silentLog } from '../../harness/scripted-api.ts';

const SECRET = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'shop', name: 'cert' } };

test('a name that no Secret can have does not exist, and causes no request', async (t) => {
  const { client, calls } = await scriptedApi(t, ({ reply }) => reply(200, SECRET));
  const api = kubeApi(client, silentLog, () => {});
  for (const name of ['', '.', '..', 'cert/more', '100%']) t.is(await api.fetchSecret(`shop/${name}`), undefined, name);
  const longest = `0.${'a-'.repeat(125)}z`;
  t.deepEqual(await api.fetchSecret(`shop/${longest}`), SECRET);
  t.deepEqual(
    calls.map(({ path }) => path),
    [`/api/v1/namespaces/shop/secrets/${longest}`],
  );
});

test('a status is written to the version that was seen, and an object that has moved on is left alone', async (t) => {
  const { apiVersion, kind } = KINGRESSES;
  const metadata = { namespace: 'shop', name: 'cart', resourceVersion: '7' };
  const answers = [200, 409, 404, 403];
  const { client, calls } = await scriptedApi(t, ({ reply }) => reply(answers.shift(), { apiVersion, kind, metadata }));
  const write = () => kubeApi(client, silentLog, () => {}).writeStatus({ apiVersion, kind, ...metadata }, { a: null });
  t.deepEqual([await write(), await write(), await write()], [true, false, false]);
  await t.throwsAsync(write);
  t.like(calls[0], {
    method: 'PATCH',
    path: `/apis/${apiVersion}/namespaces/shop/ingresses/cart/status`,
    query: { fieldManager: 'net-portico' },
    headers: { 'content-type': 'application/merge-patch+json' },
    body: '{"metadata":{"resourceVersion":"7"},"status":{"a":null}}',
  });
});
