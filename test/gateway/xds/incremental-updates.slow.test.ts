import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { LAYOUTS, startGateway, testServices } from '../../harness/gateway.ts';
import { route, service } from '../../harness/objects.ts';
import { waitFor } from '../../harness/wait.ts';

/** The xDS responses that `change` causes, by type, and the KIngresses that it makes the table look at. */
async function effectsOf({ reconciler }, change) {
  const touched = new Set();
  const note = (changes) => {
    for (const id of changes.touched) touched.add(id);
  };
  reconciler.metrics.pushes.reset();
  reconciler.on('pass', note);
  await change();
  reconciler.off('pass', note);
  const { values } = await reconciler.metrics.pushes.get();
  return { pushes: Object.fromEntries(values.map(({ labels, value }) => [labels.type, value])), touched: [...touched] };
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: a change sends and recomputes only what depends on it`, async (t) => {
    const names = Array.from({ length: 20 }, (_, index) => `app-${index}`);
    const objects = [
      ...(await testServices(
        t,
        names.map((name) => `shop/${name}`),
      )),
      ...names.map((name) => route(`shop/${name}`, name)),
    ];
    const gateway = await startGateway(t, { base: { 'shared-hosts': 'apps.test', 'route-shards': shards }, objects });
    await gateway.ready(...names.map((name) => `shop/${name}`));
    const moved = await startBackend(t, 'moved');

    t.deepEqual(await effectsOf(gateway, () => gateway.apply(service('shop/app-3', moved))), {
      pushes: { endpoints: 1 },
      touched: [],
    });
    t.is(await gateway.reach('http://apps.test/shop/app-3/'), 'moved');

    t.deepEqual(await effectsOf(gateway, () => gateway.apply(service('shop/new', moved), route('shop/new', 'new'))), {
      pushes: { clusters: 1, endpoints: 1, routes: 1 },
      touched: ['shop/new'],
    });
    t.deepEqual(await effectsOf(gateway, () => gateway.apply(service('shop/unused', moved))), {
      pushes: {},
      touched: [],
    });
    t.deepEqual(
      await effectsOf(gateway, () => gateway.apply(route('shop/app-4', 'app-4', { labels: { note: 'x' } }))),
      {
        pushes: {},
        touched: ['shop/app-4'],
      },
    );
    t.deepEqual(await effectsOf(gateway, () => gateway.remove(route('shop/app-5', 'app-5'))), {
      pushes: { routes: 1 },
      touched: ['shop/app-5'],
    });
  });
}

test.serial(
  'turning on a shared host over 1,000 Ready Services flaps none, and later changes disturb no other',
  async (t) => {
    const ids = Array.from({ length: 1000 }, (_, index) => `team-${index % 20}/app-${index}`);
    const backend = await startBackend(t, 'all');
    const services = Array.from({ length: 20 }, (_, index) => service(`team-${index}/a`, backend));
    const gateway = await startGateway(t, { objects: [...services, ...ids.map((id) => route(id, 'a'))] });
    const patiently = (what, check) => waitFor(what, () => ids.every(check));
    await patiently('all to be Ready', (id) => gateway.condition(id)?.status === 'True');

    const written = [];
    const { api, reconciler } = gateway;
    const writeStatus = api.writeStatus.bind(api);
    api.writeStatus = (observed, status) => {
      written.push(`${observed.namespace}/${observed.name} ${status.conditions.at(-1).status}`);
      return writeStatus(observed, status);
    };
    await gateway.configure({ 'shared-hosts': 'apps.test' });
    await patiently('all mounts to be proven', (id) => gateway.condition(id, 'MountsReady')?.status === 'True');
    // A mount that takes a while to prove is first reported as not served yet.
    t.true(written.length <= 2 * ids.length);
    t.deepEqual([...new Set(written.splice(0))].sort(), ids.map((id) => `${id} True`).sort());
    t.is(await gateway.reach('http://apps.test/team-19/app-999/'), 'all');

    const resync = () => {
      for (const id of ids) reconciler.set(gateway.object(id), id, structuredClone(gateway.object(id)));
      return gateway.settled();
    };
    t.deepEqual(await effectsOf(gateway, resync), { pushes: {}, touched: [] });

    reconciler.metrics.probes.reset();
    await gateway.remove(route(ids[0], 'a'));
    await gateway.apply(route('team-0/new', 'a'));
    await gateway.ready('team-0/new');
    t.deepEqual(
      written.filter((line) => !line.startsWith('team-0/new ')),
      [],
    );
    t.is((await reconciler.metrics.probes.get()).values.find(({ labels }) => labels.result === 'served').value, 5);
  },
);

test.serial('the layout can be changed while serving', async (t) => {
  const objects = [...(await testServices(t, ['shop/a'])), route('shop/app', 'a')];
  const gateway = await startGateway(t, { base: { 'shared-hosts': 'apps.test' }, objects });
  for (const shards of ['4', '256', '0', '4']) {
    await gateway.configure({ 'route-shards': shards });
    await gateway.apply(route(`shop/on-${shards}`, 'a'));
    await gateway.ready(`shop/on-${shards}`);
    t.is(await gateway.reach('http://apps.test/shop/app/'), 'shop/a');
    t.is(await gateway.reach(`http://on-${shards}.shop.example.com/`), 'shop/a');
  }
});

test.serial('terminating endpoints serve only while no ready one does, and duplicates count once', async (t) => {
  const backend = await startBackend(t, 'only');
  const draining = { ...backend, conditions: { ready: false, serving: true, terminating: true } };
  const gateway = await startGateway(t, { objects: [service('shop/a', draining), route('shop/app', 'a')] });
  t.is(await gateway.reach('http://app.shop.example.com/'), 'only');

  const ready = { address: '127.0.0.2', port: backend.port, conditions: {} };
  const unready = { address: '127.0.0.3', conditions: { ready: false } };
  await gateway.apply(service('shop/a', [draining, ready, ready, unready]));
  const { cluster_statuses: clusters } = JSON.parse(await gateway.admin('/clusters?format=json'));
  const hosts = clusters.find(({ name }) => name === 'svc.shop/a:http').host_statuses;
  t.deepEqual(
    hosts.map(({ address }) => address.socket_address.address),
    ['127.0.0.2'],
  );
});
