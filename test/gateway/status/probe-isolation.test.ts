// All probes to a gateway share one connection. No KIngress or backend may spoil it for the others.
import { createServer } from 'node:http';
import { createServer as createH2cServer } from 'node:http2';
import test from 'ava';
import { PATH_LIMITS } from '../../../src/sources/validation.ts';
import { serve } from '../../harness/backend.ts';
import { eventually, LAYOUTS, startGateway, testServices } from '../../harness/gateway.ts';
import { service } from '../../harness/objects.ts';
import { site } from '../../harness/pods.ts';

const HUGE = '~'.repeat(70_000);

const UNRULY = {
  header: (response) => response.writeHead(200, { large: HUGE }).end(),
  headers: (response) => response.writeHead(200, { 'set-cookie': Array(500).fill('a=b') }).end(),
  trailer: (response) => {
    response.write('body');
    response.addTrailers({ large: HUGE });
    response.end();
  },
  body: (response) => response.end(Buffer.alloc(8 << 20)),
  hash: (response) => response.writeHead(200, { 'k-network-hash': HUGE }).end(),
};

const probeConnections = async (gateway) =>
  Number((await gateway.admin('/stats?filter=^http.probe.downstream_cx_total')).split(': ')[1]);

test('whatever a backend answers to probes, the shared connection stays', async (t) => {
  const objects = [];
  for (const [name, answer] of Object.entries(UNRULY)) {
    const handle = (_, response) => answer(response);
    const h2c = createH2cServer({ maxSendHeaderBlockLength: 1 << 20 }, handle);
    objects.push(service(`shop/${name}`, await serve(t, createServer(handle))), site(name, name));
    objects.push(service(`shop/${name}2`, await serve(t, h2c), { name: 'h2c' }), site(`${name}2`, `${name}2`));
  }
  const gateway = await startGateway(t, { objects: await testServices(t, ['shop/good']) });
  await gateway.apply(site('first', 'good'));
  await gateway.ready('shop/first');
  const before = await probeConnections(gateway);
  await gateway.apply(objects, site('good', 'good'));
  await gateway.ready('shop/good');
  for (const name of Object.keys(UNRULY).flatMap((each) => [each, `${each}2`])) {
    if (name.startsWith('hash')) await gateway.until(`shop/${name}`, 'Unknown', /with another hash/);
    else await gateway.ready(`shop/${name}`);
  }
  t.is(await probeConnections(gateway), before);
});

test('a probe whose connection ends under it is tried again at once, and does not count as failed', async (t) => {
  const held = [];
  const slow = await serve(
    t,
    createServer((_, response) => (held.length > 0 ? response.end() : held.push(response))),
  );
  const gateway = await startGateway(t, { objects: [service('shop/slow', slow)], drainSeconds: 0 });
  await gateway.apply(site('slow', 'slow'));
  await eventually('the first probe', () => held.length > 0);
  const failures = async () => {
    const { values } = await gateway.reconciler.metrics.probes.get();
    return values.find(({ labels }) => labels.result === 'stale')?.value;
  };
  const before = await failures();
  // The probe listener is replaced, and without time to drain it cuts its connections.
  await gateway.configure({ 'route-shards': '2' });
  await gateway.ready('shop/slow');
  t.is(await failures(), before);
});

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: a rule that matches as many header bytes as the limits allow becomes Ready`, async (t) => {
    const objects = await testServices(t, ['shop/good']);
    const gateway = await startGateway(t, { base: { 'route-shards': shards }, objects });
    const full = (letter, count) =>
      Object.fromEntries(
        Array.from({ length: count }, (_, index) => [`${letter}${index}`, '~'.repeat(PATH_LIMITS.headerBytes - 3)]),
      );
    const { headers: most } = PATH_LIMITS;
    await gateway.apply(
      site('eight', 'good', { headers: full('m', 8) }),
      site('most', 'good', { headers: full('m', most) }),
      site('both', 'good', { headers: full('m', most), appendHeaders: full('a', most) }),
    );
    await t.notThrowsAsync(gateway.ready('shop/eight', 'shop/most', 'shop/both'));
  });
}
