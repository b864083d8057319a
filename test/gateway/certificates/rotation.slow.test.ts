import { once } from 'node:events';
import { connect } from 'node:http2';
import { json } from 'node:stream/consumers';
import test from 'ava';
import { openWebSocket, steadyLoad } from '../../harness/client.ts';
import { eventually } from '../../harness/gateway.ts';
import { site, startTlsGateway } from '../../harness/tls-gateway.ts';

test.serial('a WebSocket outlives a renewal, other hosts coming and going, and a controller restart', async (t) => {
  const gateway = await startTlsGateway(t, { drainSeconds: 1 });
  const { ca } = gateway;
  const open = (host) => openWebSocket(t, gateway.external, `wss://${host}/`, { ca });
  await gateway.apply(
    await gateway.secret('shop/cart', 'cart.test'),
    await gateway.issued('knative-serving/wide', '*.example.com'),
    site('shop/cart', 'cart.test', 'cart'),
    site('shop/wild', 'wild.example.com'),
  );
  const sockets = await Promise.all(['cart.test', 'wild.example.com'].map(open));
  const load = steadyLoad(() => gateway.send('https://cart.test/', { ca }), { clients: 1, pauseMs: 20 });

  const before = gateway.listenerVersion();
  await gateway.apply(
    await gateway.secret('shop/cart', 'cart.test', { label: 'renewed' }),
    await gateway.secret('knative-serving/wide', '*.example.com', { label: 'renewed too' }),
  );
  await gateway.untilPresented('cart.test', 'renewed');
  await gateway.untilPresented('wild.example.com', 'renewed too');
  t.is(gateway.listenerVersion(), before);

  const vault = site('bank/vault', 'vault.test', 'vault');
  await gateway.apply(
    vault,
    await gateway.secret('bank/vault', 'vault.test'),
    await gateway.secret('knative-serving/all', 'all.test'),
  );
  await gateway.configure({ 'certs-secret-name': 'all' });
  await gateway.configure({});
  await gateway.restartController();

  // The removed host's own WebSocket is the clock: once it is cut, every earlier drain is over.
  const doomed = await open('vault.test');
  await gateway.remove(vault);
  await eventually('the drain to end', async () =>
    /: 0$/m.test(await gateway.admin('/stats?filter=total_filter_chains_draining')),
  );
  await t.throwsAsync(doomed.echo('anybody?'));

  for (const socket of sockets) t.like(await socket.echo('still here'), { backend: 'shop', text: 'still here' });
  t.deepEqual((await load.stop()).failures, []);
});

test.serial(
  'a new host under a wildcard leaves the listener alone, and an open HTTP/2 connection reaches it',
  async (t) => {
    const gateway = await startTlsGateway(t);
    const first = site('shop/a', 'a.example.com');
    await gateway.apply(await gateway.issued('knative-serving/wide', '*.example.com'), first);
    const { address, https } = gateway.external;
    const session = connect(`https://${address}:${https}`, { ca: gateway.ca, servername: 'a.example.com' });
    t.teardown(() => session.destroy());
    await once(session, 'connect');
    const reach = async (host) => (await json(session.request({ ':authority': host }))).backend;

    const before = gateway.listenerVersion();
    await gateway.apply(site('bank/b', 'b.example.com'));
    await gateway.ready('bank/b');
    t.is(gateway.listenerVersion(), before);
    await gateway.apply(await gateway.secret('bank/c', 'c.example.com'), site('bank/c', 'c.example.com', 'c'));
    t.deepEqual(await Promise.all(['a', 'b', 'c'].map((name) => reach(`${name}.example.com`))), [
      'shop',
      'bank',
      'bank',
    ]);

    await gateway.remove(first);
    t.is(await gateway.presented('b.example.com'), 'knative-serving/wide');
  },
);

test.serial(
  'a Secret goes out once however many hosts name it, and can come back while its chain drains',
  async (t) => {
    const gateway = await startTlsGateway(t);
    const sites = ['a', 'b', 'c'].map((name) => site(`shop/${name}`, `${name}.shop.test`, 'wide'));
    await gateway.apply(await gateway.secret('bank/vault', 'vault.test'), site('bank/vault', 'vault.test', 'vault'));
    await gateway.apply(await gateway.secret('shop/wide', '*.shop.test'), sites);
    const { configs } = JSON.parse(await gateway.admin('/config_dump?resource=dynamic_active_secrets'));
    t.deepEqual(
      configs
        .map(({ name }) => name)
        .filter((name) => name.includes('/'))
        .sort(),
      ['bank/vault', 'shop/wide'],
    );

    await gateway.remove(sites);
    t.is(await gateway.presented('a.shop.test'), 'ECONNRESET');
    await gateway.apply(await gateway.secret('shop/wide', '*.shop.test', { label: 'renewed meanwhile' }), sites);
    await gateway.ready('shop/a');
    t.is(await gateway.presented('a.shop.test'), 'renewed meanwhile');
  },
);

test.serial('an entry that moves to a Secret that is not there yet keeps its certificate', async (t) => {
  const gateway = await startTlsGateway(t);
  const cart = (secret) => site('shop/cart', 'cart.shop.test', '', { tls: { '*.shop.test': secret } });
  await gateway.apply(await gateway.secret('shop/old', '*.shop.test'), cart('old'));
  await gateway.ready('shop/cart');
  await gateway.apply(cart('new'));
  await gateway.until('shop/cart', 'False', /Secret "shop\/new" does not exist/);
  t.is(await gateway.presented('cart.shop.test'), 'shop/old');

  await gateway.apply(await gateway.secret('shop/new', '*.shop.test'));
  await gateway.ready('shop/cart');
  t.is(await gateway.presented('cart.shop.test'), 'shop/new');
});

test.serial('a controller that starts again has every certificate in its very first configuration', async (t) => {
  const base = { 'shared-hosts': 'apps.test', 'certs-secret-name': 'all' };
  const gateway = await startTlsGateway(t, { base });
  await gateway.apply(
    await gateway.secret('knative-serving/all', 'other.test'),
    await gateway.secret('bank/root', 'apps.test'),
    await gateway.issued('shop/wide', '*.shop.test'),
    site('bank/root', 'apps.test', 'root'),
    site('shop/cart', 'cart.shop.test'),
  );
  const before = gateway.listenerVersion();
  const restarted = gateway.restartController();
  t.is(gateway.listenerVersion(), before);
  await restarted;
  t.is(await gateway.presented('apps.test'), 'bank/root');
});
