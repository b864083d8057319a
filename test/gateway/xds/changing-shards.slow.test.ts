import { Agent } from 'node:http';
import test from 'ava';
import { steadyLoad } from '../../harness/client.ts';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { route } from '../../harness/objects.ts';

const NAMES = Array.from({ length: 12 }, (_, index) => `app${index}`);
const HOSTS = NAMES.map((name) => `http://${name}.shop.example.com/`);
const MOUNTS = NAMES.map((name) => `http://apps.example.com/shop/${name}/`);

async function start(t, shards, names = NAMES, options = {}) {
  const objects = [
    await testServices(t, ['shop/blue', 'shop/green']),
    names.map((name) => route(`shop/${name}`, 'blue')),
  ];
  const base = { 'shared-hosts': 'apps.example.com', 'route-shards': shards };
  return startGateway(t, { base, objects: objects.flat(), lingerMs: 10, ...options });
}

/** Asks for the URLs in turn, as fast as they are answered, over new connections and kept ones. */
async function withoutLoss(t, gateway, urls, work) {
  const agent = new Agent({ keepAlive: true });
  t.teardown(() => agent.destroy());
  let count = 0;
  const request = () => gateway.send(urls[count++ % urls.length], count % 5 > 0 ? { agent } : {});
  const load = steadyLoad(request, { pauseMs: 0 });
  await work().finally(async () => t.deepEqual((await load.stop()).failures, []));
}

test.serial('no change of route-shards drops a request', async (t) => {
  const gateway = await start(t, '0');
  await withoutLoss(t, gateway, [...HOSTS, ...MOUNTS], async () => {
    for (const shards of ['16', '64', '16', '0', '16']) await gateway.configure({ 'route-shards': shards });
    // These changes overtake each other.
    const changes = [];
    for (const shards of ['8', '16', '0', '8']) {
      changes.push(gateway.configure({ 'route-shards': shards }));
      await gateway.admin('/ready');
    }
    await Promise.all(changes);
  });
  const scopes = await gateway.admin('/stats?filter=scoped_rds.*all_scopes');
  t.regex(scopes, /: 9$/m, 'only the root and the eight present shards are left');
});

test.serial('shards can come back after the listeners that used them have gone', async (t) => {
  const gateway = await start(t, '8', NAMES, { drainSeconds: 1 });
  await gateway.configure({ 'route-shards': '0' });
  await eventually('the drain', async () =>
    /^(\S+: 0\n)+$/.test(await gateway.admin('/stats?filter=total_.*_draining')),
  );
  await withoutLoss(t, gateway, HOSTS, () => gateway.configure({ 'route-shards': '8' }));
});

for (const [from, to] of [
  ['0', '8'],
  ['8', '0'],
]) {
  test.serial(`a connection that was opened with ${from} shards has current routes with ${to}`, async (t) => {
    const gateway = await start(t, from);
    const agent = new Agent({ keepAlive: true });
    t.teardown(() => agent.destroy());
    t.is(await gateway.reach(MOUNTS[0], { agent }), 'shop/blue');
    await gateway.configure({ 'route-shards': to });
    await gateway.apply(NAMES.map((name) => route(`shop/${name}`, 'green')));
    await eventually('the old backend to go', async () => !(await gateway.admin('/clusters')).includes('shop/blue'));
    const { json, headers } = await gateway.send(MOUNTS[0], { agent });
    t.is(json?.backend, 'shop/green');
    t.is(headers.connection, 'close', 'the answer comes from the listener that drains');
    t.is(json.headers['x-portico-shard'], undefined);
  });
}

test.serial("a URL that is served at both depths of a shared host's template is served throughout", async (t) => {
  const gateway = await start(t, '32', ['app0']);
  await withoutLoss(t, gateway, [MOUNTS[0]], async () => {
    for (const template of ['/{{.Namespace}}', '/{{.Namespace}}/{{.Name}}', '/{{.Namespace}}']) {
      await gateway.configure({
        'shared-hosts': JSON.stringify([{ host: 'apps.example.com', 'path-template': template }]),
      });
    }
  });
  t.is((await gateway.send(MOUNTS[0])).json.url, '/app0/');
});
