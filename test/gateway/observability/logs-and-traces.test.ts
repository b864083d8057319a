import { connect } from 'node:net';
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { startCollector } from '../../harness/collector.ts';
import { eventually, LAYOUTS } from '../../harness/gateway.ts';
import { domainMapping, kingress, path, rule } from '../../harness/objects.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

async function logLines(gateway, count) {
  const lines = () => gateway.accessLog.split('\n').slice(0, -1);
  await eventually(`${count} lines in the access log`, () => lines().length >= count);
  return lines();
}

const traceIdOf = ({ json }) => json.headers.traceparent.split('-')[1];

for (const protocol of ['grpc', 'http/protobuf']) {
  test.serial(`over ${protocol}, the collector, the application and the log share a trace id`, async (t) => {
    const { spans, settings } = await startCollector(t, protocol);
    const named = protocol === 'grpc' ? {} : { 'tracing-service-name': 'edge' };
    const gateway = await startShop(t, { ...settings, ...named, 'access-log-format': 'json' });
    // Envoy exports as soon as it has five spans.
    const traceIds = [];
    for (let count = 0; count < 5; count++) traceIds.push(traceIdOf(await gateway.send(`${CART_MOUNT}/`)));
    await eventually('the spans', () => spans.length >= 5);
    const service = named['tracing-service-name'] ?? 'kourier-knative';
    t.deepEqual(
      spans,
      traceIds.map((traceId) => ({ service, traceId })),
    );
    t.deepEqual(
      (await logLines(gateway, 5)).map((line) => JSON.parse(line).trace_id),
      traceIds,
    );
  });
}

test.serial('the sampling rate is the share of requests that are traced', async (t) => {
  const gateway = await startShop(t, (await startCollector(t, 'grpc')).settings);
  const sampled = async (rate) => {
    await gateway.configure({ 'tracing-sampling-rate': rate });
    const answers = await Promise.all(Array.from({ length: 100 }, () => gateway.send(CART_HOST)));
    return answers.filter(({ json }) => json.headers.traceparent?.endsWith('-01')).length;
  };
  t.is(await sampled('0'), 0);
  t.true(Math.abs((await sampled('0.5')) - 50) < 30);
  t.is(await sampled('1'), 100);

  const decided = async (flags) => {
    const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-${flags}`;
    const answer = await gateway.send(CART_HOST, { headers: { traceparent } });
    return [traceIdOf(answer), answer.json.headers.traceparent.slice(-2)];
  };
  t.deepEqual(await decided('00'), ['a'.repeat(32), '00']);
  await gateway.configure({ 'tracing-sampling-rate': '0' });
  t.deepEqual(await decided('01'), ['a'.repeat(32), '00']);
});

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: behind a proxy, the JSON log has the client that a policy would judge`, async (t) => {
    const base = { 'access-log-format': 'json', 'route-shards': shards, 'private-domains': 'corp.test' };
    const gateway = await startShop(t, base);
    let count = 0;
    const logged = async (forwardedFor, listener = gateway.external) => {
      t.is(await gateway.reach(`${CART_MOUNT}/`, { headers: { 'x-forwarded-for': forwardedFor } }, listener), 'cart-1');
      return JSON.parse((await logLines(gateway, ++count)).at(-1)).client;
    };
    await gateway.configure({ 'private-trusted-hops-count': '1' });
    t.is(await logged('198.51.100.1, 192.0.2.7', gateway.private), '192.0.2.7');
    for (const usesRemote of ['false', 'true']) {
      await gateway.configure({ 'trusted-hops-count': '1', 'use-remote-address': usesRemote });
      t.is(await logged('198.51.100.1, 192.0.2.7:4711'), '192.0.2.7');
    }
  });

  test.serial(`${layout}: the JSON log has one true line per request, whatever the client claims`, async (t) => {
    const { settings } = await startAuthorizer(t, 'http');
    const objects = [
      domainMapping('shop/www.shop.test', 'cart'),
      kingress('shop/own', rule('own.test', path('cart-1'))),
    ];
    const gateway = await startShop(
      t,
      { ...settings, 'access-log-format': 'json', 'route-shards': shards },
      { objects },
    );
    const forged = {
      'k-original-host': 'forged',
      'x-envoy-original-host': 'forged',
      'x-envoy-original-path': '/forged',
      'knative-serving-revision': 'forged',
      'knative-serving-namespace': 'forged',
      'x-portico-namespace': 'forged',
      'x-portico-service': 'forged',
      'x-forwarded-for': '192.0.2.1',
      'user-agent': '","status":500,"x":"\\',
    };
    const cart = { namespace: 'shop', service: 'cart', revision: 'cart-1' };
    const nobody = { namespace: null, service: null, revision: null };
    const cases = [
      ['apps.example.com', '/shop/cart/x?q=1', { ...cart, status: 200 }],
      ['cart.shop.example.com', '/x', { ...cart, status: 200 }],
      ['www.shop.test', '/x', { ...cart, status: 200 }],
      ['own.test', '/', { ...cart, service: 'own', status: 200 }],
      ['apps.example.com', '/shop/cart/denied', { ...cart, status: 401, upstream: null }],
      ['apps.example.com', '/shop/cart', { ...cart, revision: null, status: 308 }],
      ['unknown.test', '/', { ...nobody, status: 404 }],
      ['apps.example.com', '/shop/cart/%00', { ...nobody, status: 400 }],
    ];
    for (const [host, target, { status }] of cases) {
      await gateway.send(`http://${host}${target}`, { headers: { ...forged, ...(status !== 401 && PASS.headers) } });
    }
    const lines = await logLines(gateway, cases.length);
    t.is(lines.length, cases.length);
    for (const [index, [host, target, expected]] of cases.entries()) {
      const client = { client: '127.0.0.1', user_agent: forged['user-agent'] };
      t.like(JSON.parse(lines[index]), { host, path: target, ...client, ...expected });
      t.notRegex(lines[index], /forged/);
    }
  });
}

test.serial("the JSON log takes a trusted proxy's word for the client, and no pod's", async (t) => {
  const behindProxy = { 'trusted-hops-count': '1', 'use-remote-address': 'true' };
  const gateway = await startShop(t, { ...behindProxy, 'access-log-format': 'json' });
  const headers = { 'x-forwarded-for': '198.51.100.1,198.51.100.2' };
  await gateway.send(CART_HOST, { headers });
  await gateway.sendLocal(CART_HOST, { headers });
  t.deepEqual(
    (await logLines(gateway, 2)).map((line) => JSON.parse(line).client),
    ['198.51.100.2', '127.0.0.1'],
  );
});

test.serial("the JSON log takes a load balancer's PROXY header for the client, and no pod's", async (t) => {
  const gateway = await startShop(t, { 'enable-proxy-protocol': 'true', 'access-log-format': 'json' });
  const createConnection = ({ host, port }) => {
    const socket = connect(port, host);
    socket.write('PROXY TCP4 198.51.100.1 192.0.2.1 1 2\r\n');
    return socket;
  };
  await gateway.send(CART_HOST, { agent: undefined, createConnection });
  await gateway.sendLocal(CART_HOST, { agent: undefined, createConnection });
  t.deepEqual(
    (await logLines(gateway, 2)).map((line) => JSON.parse(line).client),
    ['198.51.100.1', '127.0.0.1'],
  );
});

test.serial("the text log is Envoy's usual line, or the template, or off", async (t) => {
  const gateway = await startShop(t);
  await gateway.send(`${CART_HOST}/usual`);
  await gateway.configure({ 'enable-service-access-logging': 'false' });
  await gateway.send(`${CART_HOST}/unlogged`);
  await gateway.configure({ 'service-access-log-template': '%REQ(:PATH)% %RESPONSE_CODE% 100%%\n' });
  await gateway.send(`${CART_HOST}/own`);
  const [usual, ...others] = await logLines(gateway, 2);
  t.regex(usual, /^\[.+\] "GET \/usual HTTP\/1.1" 200 /);
  t.deepEqual(others, ['/own 200 100%']);
});

test.serial(
  'a bad template or cipher list leaves the last good settings in force, and ignored keys warn',
  async (t) => {
    const gateway = await startShop(t, { 'service-access-log-template': 'good %REQ(:PATH)%\n' });
    const untilEvents = (count) => eventually(`${count} Events`, () => gateway.events.length >= count);
    await gateway.configure({ 'service-access-log-template': '%NO_SUCH_COMMAND%\n' });
    await untilEvents(1);
    await gateway.send(`${CART_HOST}/1`);
    await gateway.configure({ 'cipher-suites': 'ROT13', 'service-access-log-template': 'new\n' });
    await untilEvents(2);
    await gateway.send(`${CART_HOST}/2`);
    await gateway.configure({ 'enable-cryptomb': 'true', 'trusted-hop-count': '1' });
    await untilEvents(4);
    t.deepEqual(await logLines(gateway, 2), ['good /1', 'good /2']);

    const warnings = gateway.events.map(({ type, reason, message }) => `${type} ${reason} ${message}`);
    const expected = [
      /^Warning InvalidSettings service-access-log-template.*NO_SUCH_COMMAND/,
      /^Warning InvalidSettings cipher-suites: "ROT13"/,
      /^Warning IgnoredSetting enable-cryptomb/,
      /^Warning IgnoredSetting "trusted-hop-count".*nearest is trusted-hops-count/,
    ];
    t.is(warnings.length, expected.length);
    for (const [index, pattern] of expected.entries()) t.regex(warnings[index], pattern);
  },
);
