// The address that a policy judges is the connection's, PROXY protocol's or a trusted hop's.
import { Agent } from 'node:http';
import { connect } from 'node:net';
import test from 'ava';
import { send } from '../../harness/client.ts';
import { startGateway, testServices } from '../../harness/gateway.ts';
import { route, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { FROM_OFFICE, OFFICE_RANGE } from '../../harness/policies.ts';

const INSIDE = '192.0.2.7';
const OUTSIDE = '198.51.100.1';

let gateway;
test.before(async () => {
  const spec = { sourceRanges: [OFFICE_RANGE, '192.0.2.0/24', '2001:db8::/32'], clusterLocal: true };
  const objects = [servicePolicy('shop/office', spec), route('shop/cart', 'cart-1', { labels: withPolicy('office') })];
  gateway = await startGateway(undefined, { objects, drainSeconds: 0 });
});
test.after.always(() => gateway?.stop());

async function configure(t, data) {
  await gateway.apply(await testServices(t, ['shop/cart-1']));
  await gateway.configure(data);
}

async function isAdmitted(forwardedFor, options = {}, listener = gateway.external) {
  const headers = forwardedFor ? { 'x-forwarded-for': forwardedFor } : {};
  const { status } = await send(listener, 'http://cart.shop.example.com/', { headers, ...options });
  return { 200: true, 403: false }[status] ?? status;
}

function proxied(address) {
  const createConnection = ({ host, port }) => {
    const socket = connect(port, host);
    socket.write(
      address.includes(':') ? `PROXY TCP6 ${address} ::1 1 2\r\n` : `PROXY TCP4 ${address} 192.0.2.1 1 2\r\n`,
    );
    return socket;
  };
  return { agent: undefined, createConnection };
}

test.serial('without trusted hops only the connection counts', async (t) => {
  for (const data of [{}, { 'use-remote-address': 'true' }]) {
    await configure(t, data);
    t.false(await isAdmitted(INSIDE));
    t.false(await isAdmitted(`${INSIDE}, ${INSIDE}`));
    t.true(await isAdmitted(OUTSIDE, FROM_OFFICE));
  }
});

test.serial("behind trusted proxies the first one's entry counts, however it is spelt", async (t) => {
  for (const usesRemote of ['true', 'false']) {
    await configure(t, { 'trusted-hops-count': '2', 'use-remote-address': usesRemote });
    // The last proxy is inside the ranges itself, which must admit nobody.
    const through = (entries) => isAdmitted(`${entries}, ${INSIDE}`, FROM_OFFICE);
    const admitted = [
      INSIDE,
      `${OUTSIDE},${INSIDE}`,
      `${INSIDE}:4711`,
      `::FFFF:${INSIDE}`,
      '2001:db8::1',
      '[2001:db8::1]:1',
    ];
    for (const entries of admitted) t.true(await through(entries), entries);
    for (const entries of [OUTSIDE, `${INSIDE}, ${OUTSIDE}`, `${OUTSIDE}:4711`, 'unknown', '2001:db9::1']) {
      t.false(await through(entries), entries);
    }
    t.false(await isAdmitted(OUTSIDE, FROM_OFFICE), 'it has passed only one proxy');
    t.deepEqual([await isAdmitted(undefined, FROM_OFFICE), await isAdmitted(undefined)], [true, false]);
    t.false(await isAdmitted(`${INSIDE}, ${INSIDE}`, {}, gateway.local), 'no proxy stands in front of pods');
  }
});

test.serial("a load balancer's PROXY header counts, and a pod's does not", async (t) => {
  await configure(t, { 'enable-proxy-protocol': 'true' });
  for (const address of [INSIDE, '2001:db8::1', `::ffff:${INSIDE}`])
    t.true(await isAdmitted(OUTSIDE, proxied(address)));
  t.false(await isAdmitted(INSIDE, proxied(OUTSIDE)));
  t.false(await isAdmitted(undefined, proxied(INSIDE), gateway.local));
  t.true(await isAdmitted(undefined, FROM_OFFICE, gateway.local));
});

test.serial('a private address in a PROXY header counts like any other', async (t) => {
  await configure(t, { 'enable-proxy-protocol': 'true' });
  await gateway.apply(servicePolicy('shop/office', { sourceRanges: ['10.0.0.0/8'] }));
  t.true(await isAdmitted(undefined, proxied('10.1.2.3')));
});

test.serial('a connection from before a change of the settings cannot claim an address', async (t) => {
  const draining = await startGateway(t, {
    objects: [
      await testServices(t, ['shop/cart-1']),
      servicePolicy('shop/office', { sourceRanges: [INSIDE] }),
      route('shop/cart', 'cart-1', { labels: withPolicy('office') }),
    ],
  });
  for (const [data, forwardedFor] of [
    [{ 'use-remote-address': 'true' }, INSIDE],
    [{ 'enable-proxy-protocol': 'true' }, INSIDE],
    [{ 'use-remote-address': 'true', 'trusted-hops-count': '1' }, `${INSIDE}, ${OUTSIDE}`],
  ]) {
    const agent = new Agent({ keepAlive: true });
    t.teardown(() => agent.destroy());
    await draining.configure({});
    t.false(await isAdmitted(forwardedFor, { agent }, draining.external));
    await draining.configure(data);
    t.false(await isAdmitted(forwardedFor, { agent }, draining.external), JSON.stringify(data));
  }
});
