// Envoy accepts whatever value of a setting passes here. The addresses of servers and of listeners stay as they are.
import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import { KEYS, parseSettings } from '../../../src/settings/settings.ts';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { startBackend } from '../../harness/backend.ts';
import { route } from '../../harness/objects.ts';
import { startTlsGateway } from '../../harness/tls-gateway.ts';

const ADDRESSES = ['extauthz-host', 'tracing-endpoint', 'sign-in-host', 'identity-providers', 'listen-ip-addresses'];
const UNITS = ['', 'ns', 'ms', 'h'];
const TEXTS = [
  ...[
    '%',
    '%%',
    '%REQ(a)%',
    '*',
    'a*',
    '*,*',
    'a,a',
    'a,A',
    'a,a*',
    ':path',
    'host',
    'connect',
    'CONNECT,websocket',
    'h2c',
  ],
  ...[
    '/',
    '//',
    '/a b',
    '/%',
    '/a?b',
    '/é',
    'é',
    '"',
    '\\',
    'a\tb',
    'a\nb',
    'a\u0000b',
    'a\u007fb',
    '\ud800',
    '0.0000001',
  ],
  ...['a.test,a.test', 'a.test,A.test.', 'a.test,b.a.test', '*.a.test,a.test', 'apps.example.com', 'example.com'],
  ...[200, 20_000].flatMap((length) => ['a'.repeat(length), `/${'a'.repeat(length)}`]),
];

/** The least and the greatest number, in each unit, for which `passes` holds. */
function extremes(passes) {
  return UNITS.flatMap((unit) => {
    const least = [0, 1, 16, 64, 1000, 1_000_000].find((number) => passes(`${number}${unit}`));
    if (least === undefined) return [];
    let most = BigInt(least);
    for (let step = 2n ** 66n; step > 0n; step /= 2n) if (passes(`${most + step}${unit}`)) most += step;
    return [`${least}${unit}`, `${most}${unit}`];
  });
}

test('Envoy accepts the least, the greatest and the oddest value of every setting that passes here', async (t) => {
  const [{ settings: authorizing }, collector] = await Promise.all([
    startAuthorizer(t, 'http'),
    startBackend(t, 'traces'),
  ]);
  const base = {
    ...authorizing,
    'shared-hosts': 'apps.example.com',
    'certs-secret-name': 'default',
    'enable-service-access-logging': 'true',
    'tracing-endpoint': `http://${collector.address}:${collector.port}/v1/traces`,
    'tracing-protocol': 'http/protobuf',
  };
  const gateway = await startTlsGateway(t, { drainSeconds: 1, objects: [route('shop/cart', 'app')] });
  await gateway.apply(await gateway.secret('knative-serving/default', 'apps.example.com'));
  t.deepEqual(parseSettings(base).errors, []);

  for (const key of KEYS.filter((each) => !ADDRESSES.includes(each))) {
    const read = (text) => parseSettings({ ...base, [key]: text }).settings?.[key];
    const isText = read('a') !== undefined;
    const texts = [...TEXTS, ...(isText ? [] : extremes((text) => read(text) !== undefined))];
    const tried = [];
    for (const text of texts) {
      const value = read(text);
      if (value === undefined || tried.some((each) => isDeepStrictEqual(each, value))) continue;
      tried.push(value);
      await gateway.configure({ ...base, [key]: text });
      const refusals = gateway.logs.splice(0).filter((line) => line.includes('a gateway refused'));
      t.deepEqual(refusals, [], `${key}: ${JSON.stringify(text.slice(0, 40))}`);
    }
  }
});
