// This needs no cluster, but takes too long for `npm test`.
import test from 'ava';
import { startGateway, testServices } from '../harness/gateway.ts';
import { http2Connection, http2Get } from '../harness/raw-http.ts';
import { shaped } from '../harness/shaped-traffic.ts';

test("10,000 more clients refill neither a quiet client's budget nor a Service's", async (t) => {
  const once = { requests: 1, per: '24h' };
  const objects = [
    ...(await testServices(t, ['shop/app'])),
    // Without a backend, a request that is within the limit gets 503 and costs little.
    shaped('shop/crowd', { rateLimit: { ...once, by: 'client' } }, 'missing'),
    shaped('shop/spent', { rateLimit: once }),
  ];
  const gateway = await startGateway(t, { base: { 'trusted-hops-count': '1' }, objects });
  const session = http2Connection(t, gateway);
  const ask = async (client) => {
    const headers = { ':authority': 'crowd.test', 'x-forwarded-for': `2001:db8::${client.toString(16)}` };
    return (await http2Get(session, headers)).status;
  };
  const [quiet, busy] = [0xfffe, 0xffff];
  t.deepEqual([await ask(quiet), await ask(busy), await ask(quiet), await ask(busy)], [503, 503, 429, 429]);
  t.is(await gateway.reach('http://spent.test/'), 'shop/app');

  for (let first = 0; first < 10_000; first += 100) {
    await Promise.all(Array.from({ length: 100 }, (_, index) => ask(first + index)));
    t.is(await ask(busy), 429);
  }
  t.deepEqual([await ask(100), await ask(quiet)], [429, 429]);
  t.is(await gateway.reach('http://spent.test/'), 429);
});
