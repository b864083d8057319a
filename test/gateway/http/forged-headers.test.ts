import { createServer } from 'node:http';
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { serve } from '../../harness/backend.ts';
import { send } from '../../harness/client.ts';
import { exchange, startApplication } from '../../harness/exchanges.ts';
import { eventually, LAYOUTS, startGateway } from '../../harness/gateway.ts';
import { domainMapping, route, service } from '../../harness/objects.ts';
import { rawConnection } from '../../harness/raw-http.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

/** Only the gateway may send these. */
const PRIVATE = [
  'x-envoy-original-path',
  'x-envoy-original-host',
  'x-envoy-original-url',
  'x-envoy-external-address',
  'x-envoy-downstream-service-node',
  'x-portico-service',
  'x-portico-namespace',
  'x-portico-shard',
  'knative-serving-namespace',
  'knative-serving-revision',
];
/** A client or a proxy may send these, and the gateway or Knative then replaces, extends or checks them. */
const MANAGED = [
  ...['for', 'host', 'port', 'prefix', 'proto', 'client-cert'].map((word) => `x-forwarded-${word}`),
  ...['tag', 'default-route'].map((word) => `knative-serving-${word}`),
  'x-request-id',
  'k-network-hash',
  'k-network-probe',
  'k-original-host',
];
const ORDINARY = ['api_key', 'x_api_key', 'x_forwarded_ssl', 'x_request_ids', 'x_envoyage', 'x-forwarded-user', 'a.b'];

/** Every way to write the name that some server reads as the same. */
function spellings(name) {
  const [first, ...others] = name.split('-');
  if (others.length === 0) return [first];
  return spellings(others.join('-')).flatMap((rest) => ['-', '_', '.'].map((separator) => first + separator + rest));
}

test('forged headers and their twins reach neither the log, the authorization server nor the application', async (t) => {
  const forged = [...PRIVATE.flatMap(spellings), ...MANAGED.flatMap((name) => spellings(name).slice(1))];
  const { checks, settings } = await startAuthorizer(t, 'grpc');
  const gateway = await startShop(t);
  const namesWith = (value, headers) => Object.keys(headers).filter((name) => headers[name].includes(value));

  for (const authorization of [{}, settings]) {
    await gateway.configure(authorization);
    for (const url of [`${CART_HOST}/real`, `${CART_MOUNT}/real`]) {
      for (let from = 0; from < forged.length; from += 80) {
        const headers = Object.fromEntries([
          ...forged.slice(from, from + 80).map((name) => [name.toUpperCase(), '/forged']),
          ...ORDINARY.map((name) => [name, 'ordinary']),
        ]);
        const { json } = await gateway.send(url, { headers: { ...headers, ...PASS.headers } });
        t.deepEqual(namesWith('forged', json.headers), []);
        t.deepEqual(namesWith('ordinary', json.headers), ORDINARY);
      }
    }
  }
  t.true(checks.length > 0);
  t.deepEqual(
    checks.flatMap(({ headers }) => namesWith('forged', headers)),
    [],
  );
  await eventually('the log', () => gateway.accessLog.includes('/shop/cart/real'));
  t.notRegex(gateway.accessLog, /forged/);
});

test('only a pod can name the Host that the queue-proxy gives to the application', async (t) => {
  const gateway = await startShop(t, { 'private-domains': 'corp.test' });
  const named = async (listener, url) =>
    (await send(listener, url, { headers: { 'k-original-host': 'admin.test' } })).json.headers['k-original-host'];
  for (const url of [CART_HOST, `${CART_MOUNT}/`]) {
    t.is(await named(gateway.external, url), undefined);
    t.is(await named(gateway.private, url), undefined);
  }
  // Another plugin's gateway sends this for a DomainMapping that it still serves.
  t.is(await named(gateway.local, 'http://cart.shop.svc.cluster.local/'), 'admin.test');
});

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: a request to upgrade cannot have the next proxy drop the gateway's headers`, async (t) => {
    const server = createServer(({ headers }, response) => response.setHeader('seen', `${headers.connection};`).end());
    const gateway = await startGateway(t, {
      base: { 'route-shards': shards },
      objects: [service('shop/cart-1', await serve(t, server)), route('shop/cart', 'cart-1')],
    });
    for (const [first, upgrade, expected] of [
      ['Upgrade', 'websocket', 'Upgrade'],
      ['Upgrade', 'other', 'undefined'],
      ['keep-alive', 'websocket', 'undefined'],
    ]) {
      const connection = rawConnection(t, gateway);
      const headers = `Connection: ${first}, X-Forwarded-Prefix, X-Portico-User\r\nUpgrade: ${upgrade}`;
      connection.write(`GET / HTTP/1.1\r\nHost: cart.shop.example.com\r\n${headers}\r\n\r\n`);
      await connection.until(/\r\n\r\n/);
      t.is(/seen: (.*);/.exec(connection.received)[1], expected);
    }
  });

  test(`${layout}: a client's trailer is dropped if a header of its name would be believed`, async (t) => {
    const longName = `x${'-a'.repeat(100)}`;
    const vouchedFor = ['x-user', 'x-auth-request-preferred-username', 'x-team-red', 'a+b|c'];
    const believed = [...PRIVATE, ...MANAGED, ...vouchedFor, 'x-portico-user', 'authorization', 'cookie', 'forwarded'];
    const forged = [...believed.flatMap(spellings), longName];
    const ordinary = [...ORDINARY, 'checksum', 'grpc-status', 'x-users'];
    const { settings } = await startAuthorizer(t, 'http');
    const applications = { one: await startApplication(t, 'HTTP/1.1'), two: await startApplication(t, 'HTTP/2') };
    const gateway = await startGateway(t, {
      base: {
        ...settings,
        'route-shards': shards,
        'shared-hosts': 'apps.example.com',
        'private-domains': 'private.example.com',
        'extauthz-upstream-headers': `x_user, x-auth-request-preferred-username, x-team-*, a+b|c, ${longName}, ${'_'.repeat(99)}`,
      },
      objects: [
        service('shop/one-1', applications.one),
        service('shop/two-1', applications.two, { name: 'http2' }),
        ...Object.keys(applications).map((name) => route(`shop/${name}`, `${name}-1`)),
        ...Object.keys(applications).map((name) => domainMapping(`shop/${name}.private.example.com`, name)),
      ],
    });
    const { http, localHttp, privateHttp } = gateway.ports;
    const reply = { status: 200, headers: {}, hints: [], chunks: ['a'], trailers: { 'grpc-status': '0' } };

    for (const [name, application] of Object.entries(applications)) {
      for (const [port, host, target] of [
        [http, `${name}.shop.example.com`, '/'],
        [http, 'apps.example.com', `/shop/${name}/`],
        [localHttp, `${name}.shop.svc.cluster.local`, '/'],
        [privateHttp, `${name}.private.example.com`, '/'],
      ]) {
        for (const protocol of ['HTTP/1.1', 'HTTP/2']) {
          for (let from = 0; from < forged.length; from += 80) {
            const names = [...forged.slice(from, from + 80).map((each) => each.toUpperCase()), ...ordinary];
            const trailers = Object.fromEntries(names.map((each) => [each, '1']));
            const request = { method: 'POST', target, headers: PASS.headers, chunks: ['a'], trailers };
            const seen = await exchange(application, { protocol, port, host }, request, reply);
            t.like(seen.client, { status: 200, 'trailer grpc-status': ['0'] }, `${protocol} ${host}`);
            const arrived = Object.keys(seen.application).flatMap((key) => /^trailer (.*)/.exec(key)?.[1] ?? []);
            t.deepEqual(arrived, ordinary, `${protocol} ${host}`);
          }
        }
      }
    }
  });
}
