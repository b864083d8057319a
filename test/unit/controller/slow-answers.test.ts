// What arrives while the controller waits for something else.
import test from 'ava';
import { DEFAULT_INSTALLATION } from '../../../src/api/names.ts';
import { IdentityKeeper } from '../../../src/controller/identity-keeper.ts';
import { renewIdentity } from '../../../src/pki/identity.ts';
import * as issuer from '../../../src/pki/issue.ts';
import { kingress, path, rule, service } from '../../harness/objects.ts';
import { scriptedApi } from '../../harness/scripted-api.ts';
import { routingTable } from '../../harness/table.ts';
import { eventually } from '../../harness/wait.ts';

test('a late answer about a Secret that was wanted before does not make it count as missing', async (t) => {
  const table = routingTable(service('shop/web', { address: '10.0.0.1', port: 80 }));
  t.teardown(() => table.reconciler.stop());
  const answers = [];
  table.api.fetchSecret = () => new Promise((resolve) => answers.push(resolve));
  const site = kingress('shop/a', rule('a.test', path('web')), { tls: { 'a.test': 'cert' } });
  table.apply(site);
  await eventually('the request', () => answers.length === 1);
  table.remove(site).apply(site);
  answers[0]({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'shop', name: 'cert' } });
  await eventually('the second request', () => answers.length === 2);
  t.deepEqual(table.apply().reasons('shop/a'), []);
});

test('an identity that is stored while another is being issued is not overwritten', async (t) => {
  const { client, calls } = await scriptedApi(t, ({ reply }) => reply(409, {}));
  const stringData = await renewIdentity(issuer, undefined, ['localhost']);
  let job;
  const watched = [];
  const startJob = (options) => {
    job = options;
    return { request() {} };
  };
  const reconciler = { leading: true, inputs: { installation: DEFAULT_INSTALLATION }, startJob };
  const watches = { add: (options) => ({ start: async () => watched.push(options) }) };
  await new IdentityKeeper({ client, reconciler, watches }, () => {}).start();

  const write = job.plan()();
  const metadata = { namespace: 'knative-serving', name: 'net-portico-identity', resourceVersion: '7' };
  watched.find(({ resource }) => resource.kind === 'Secret').onPut({ metadata, stringData });
  await t.throwsAsync(write);
  t.deepEqual(
    calls.map(({ method }) => method),
    ['POST'],
  );
});
