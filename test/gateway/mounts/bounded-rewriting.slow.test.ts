// One tenant's response headers cannot take the gateway's memory or its worker from the others.
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { steadyLoad } from '../../harness/client.ts';
import { dispatcher, dispatcherMapping } from '../../harness/dispatchers.ts';
import { eventually, scenarios } from '../../harness/gateway.ts';
import { peakMiB } from '../../harness/memory.ts';
import { route, service } from '../../harness/objects.ts';

const PREFIX = `/${'p'.repeat(999)}`;
const AT_ONCE = 40;

const FLOODS = {
  link: { link: '</>,'.repeat(60_000) },
  imagesrcset: { link: `<a>; imagesrcset="${'/, '.repeat(60_000)}"` },
  'report-uri': { 'content-security-policy': `report-uri${' /'.repeat(60_000)}` },
  'few-parts': { link: '</>,'.repeat(4000) },
  'cookie-paths': { 'set-cookie': `a=1${';path=/'.repeat(30_000)}` },
  cookies: { 'set-cookie': Array(900).fill('a=1; Path=/') },
  'stored-cookies': { 'set-cookie': Array(900).fill('__Host-a=1; HttpOnly') },
};
const ORDINARY = { link: Array(100).fill('</a>').join() };

const scenario = scenarios(test, { backends: ['bank/vault-1'], base: { 'access-log-format': 'json' } });

scenario('a response with too much to rewrite is refused, and the neighbour is served', async (t, gateway) => {
  const handle = ({ url }, response) => response.writeHead(200, FLOODS[url.slice(1)] ?? ORDINARY).end('body');
  await gateway.apply(
    service('shop/app-1', await startBackend(t, 'app', { handle })),
    route('shop/app', 'app-1'),
    route('bank/vault', 'vault-1'),
    dispatcher('shop/site', [{ path: PREFIX, service: 'app', stripPrefix: true }]),
    dispatcherMapping('shop/shop.test', 'site'),
  );
  await gateway.ready('shop/shop.test');
  const fetch = (name) => gateway.send(`http://shop.test${PREFIX}/${name}`, { maxHeaderSize: 1 << 20 });
  const peakBefore = peakMiB(gateway);

  const load = steadyLoad(() => gateway.send('http://vault.bank.example.com/'));
  for (const name of Object.keys(FLOODS)) {
    for (const { status, headers, body } of await Promise.all(Array.from({ length: AT_ONCE }, () => fetch(name)))) {
      t.deepEqual([status, body, 'set-cookie' in headers], [502, '', false], name);
    }
  }
  const { sent, failures } = await load.stop();
  t.deepEqual(failures, []);
  t.true(sent > 0);
  const grownMiB = peakMiB(gateway) - peakBefore;
  t.log({ grownMiB, sent });
  t.true(grownMiB < 100, `the gateway grew by ${grownMiB} MiB`);

  t.is((await fetch('ordinary')).headers.link, ORDINARY.link.replaceAll('/a', `${PREFIX}/a`));
  await eventually('the reason in the log', () => gateway.accessLog.includes('"refusal":"too_much_to_rewrite"'));
});
