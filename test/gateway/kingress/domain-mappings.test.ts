import { promisify } from 'node:util';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { openWebSocket } from '../../harness/client.ts';
import { sharedScenarios, startGateway } from '../../harness/gateway.ts';
import { domainMapping, externalName, kingress, path, route, rule, service } from '../../harness/objects.ts';

const MAPPED = 'http://cart.test';
const GATEWAY = 'portico-internal.portico-system.svc.cluster.local';
const cart = route('shop/cart', 'cart-1', { tags: { canary: 'cart-2' } });

/** A KIngress for `host` whose backend is the gateway itself, asked for `target`. */
const alias = (host, target, namespace = 'shop') => [
  externalName(`${namespace}/gateway`, GATEWAY),
  kingress(`${namespace}/${host}`, rule(host, path('gateway', { rewriteHost: target }))),
];

async function start(file, shards) {
  const base = { 'route-shards': shards, 'use-remote-address': 'true', 'allow-external-names': 'true' };
  const backends = await Promise.all(['cart-1', 'cart-2'].map((name) => startBackend(file, name)));
  const objects = backends.map((backend) => service(`shop/${backend.name}`, backend));
  const gateway = await startGateway(file, { base, objects });
  const applied = [];
  const apply = (...manifests) => {
    applied.push(...manifests);
    return gateway.apply(...manifests);
  };
  return { gateway, backends, base, applied, apply };
}

const scenario = sharedScenarios(test, start, ({ gateway, applied }) => gateway.remove(...applied.splice(0)));

scenario('a mapping takes its target’s paths and headers, and keeps its own', async (t, { gateway, apply }) => {
  await apply(cart, domainMapping('shop/cart.test', 'cart'));
  await gateway.ready('shop/cart.test');
  t.like((await gateway.send(`${MAPPED}/x?q`, { headers: { 'k-original-host': 'forged.test' } })).json, {
    backend: 'cart-1',
    url: '/x?q',
    headers: {
      host: 'cart.shop.svc.cluster.local',
      'k-original-host': 'cart.test',
      'knative-serving-revision': 'cart-1',
    },
  });
  t.like((await gateway.send(MAPPED, { headers: { 'knative-serving-tag': 'canary' } })).json, {
    backend: 'cart-2',
    headers: { 'k-original-host': 'cart.test', 'knative-serving-revision': 'cart-2' },
  });

  const headers = { 'k-network-probe': 'probe', 'k-network-hash': 'override' };
  const { hash } = gateway.reconciler.kingresses.ours('shop/cart.test').kingress;
  t.is((await gateway.send(MAPPED, { headers })).headers['k-network-hash'], hash);
  t.not((await gateway.send('http://cart.shop.example.com', { headers })).headers['k-network-hash'], hash);
});

scenario('a mapping follows its target’s rollout and split, and stays Ready', async (t, { gateway, apply }) => {
  await apply(cart, domainMapping('shop/cart.test', 'cart'));
  await gateway.ready('shop/cart.test');
  await apply(route('shop/cart', 'cart-2', { clusterLocal: true }));
  t.is(await gateway.reach(MAPPED), 'cart-2');
  await apply(route('shop/cart', { 'cart-1': 50, 'cart-2': 50 }));
  const answers = await Promise.all(Array.from({ length: 40 }, () => gateway.reach(MAPPED)));
  t.deepEqual([...new Set(answers)].sort(), ['cart-1', 'cart-2']);
  t.is(gateway.condition('shop/cart.test').status, 'True');
});

scenario('WebSockets, the scheme and the client’s address get through', async (t, { gateway, apply }) => {
  const { certificate: ca, issue } = await testAuthority();
  await apply(
    cart,
    tlsSecret('shop', 'cart', await issue(['cart.test'])),
    domainMapping('shop/cart.test', 'cart', { tls: { 'cart.test': 'cart' } }),
  );
  await gateway.ready('shop/cart.test');
  const { json } = await gateway.send('https://cart.test/', { ca });
  t.is(json.headers['x-forwarded-proto'], 'https');
  // Envoy names itself in place of a client on loopback. A second hop would add a second address.
  t.regex(json.headers['x-forwarded-for'], /^[^,]+$/);
  const socket = await openWebSocket(t, gateway.external, 'wss://cart.test/live', { ca });
  const headers = { 'x-forwarded-proto': 'https', 'x-forwarded-for': json.headers['x-forwarded-for'] };
  t.like(await socket.echo('hi'), { backend: 'cart-1', url: '/live', text: 'hi', headers });
});

scenario('gRPC gets through, with its trailers', async (t, { gateway, apply }) => {
  const codec = { serialize: (text) => Buffer.from(text), deserialize: (bytes) => bytes.toString() };
  const server = new Server();
  const greet = ({ request }, answer) =>
    request === 'nobody' ? answer({ code: 5, details: 'who?' }) : answer(null, `hello ${request}`);
  server.register('/Greeter/Greet', greet, codec.serialize, codec.deserialize, 'unary');
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure());
  t.teardown(() => server.forceShutdown());
  await apply(
    service('shop/greeter-1', { address: '127.0.0.1', port }, { name: 'http2' }),
    route('shop/greeter', 'greeter-1'),
    domainMapping('shop/greeter.test', 'greeter'),
  );
  await gateway.ready('shop/greeter.test');

  const options = { 'grpc.default_authority': 'greeter.test', 'grpc.enable_http_proxy': 0 };
  const client = new Client(`127.0.0.1:${gateway.external.http}`, credentials.createInsecure(), options);
  t.teardown(() => client.close());
  const call = promisify(client.makeUnaryRequest).bind(client, '/Greeter/Greet', codec.serialize, codec.deserialize);
  t.is(await call('Ada'), 'hello Ada');
  t.like(await call('nobody').catch((error) => error), { code: 5, details: 'who?' });
});

scenario('a placeholder that does not resolve yet is never dialled', async (t, { gateway, apply }) => {
  const [mapping, placeholder] = domainMapping('shop/cart.test', 'cart');
  for (const name of ['cart.shop.svc.cluster.local', 'cart.shop.example.com', GATEWAY]) {
    await apply(mapping, { ...placeholder, spec: { ...placeholder.spec, externalName: name } });
    const waiting = await gateway.until('shop/cart.test', 'False', /serves no host "cart.shop.svc.cluster.local"/);
    t.is(waiting.reason, 'BackendNotFound');
    t.is(await gateway.reach(MAPPED), 503);
    const clusters = await gateway.admin('/clusters');
    t.regex(clusters, /::added_via_api::/);
    t.notRegex(clusters, /dns\//);
  }
  await apply(cart);
  await gateway.ready('shop/cart.test');
  t.is(await gateway.reach(MAPPED), 'cart-1');
  await gateway.remove(cart);
  t.is(await gateway.reach(MAPPED), 503);
});

scenario('the gateway is not followed into another namespace', async (t, { gateway, apply }) => {
  await apply(cart, alias('spy.test', 'cart.shop.svc.cluster.local', 'bank'), alias('own.test', 'cart.shop.svc'));
  await gateway.until('bank/spy.test', 'False', /namespace "bank" serves no host "cart.shop.svc.cluster.local"/);
  t.is(await gateway.reach('http://spy.test/'), 503);
  t.is(await gateway.reach('http://own.test/'), 'cart-1');
});

scenario('placeholders that form a loop are refused', async (t, { gateway, apply }) => {
  await apply(alias('self.test', 'self.test'), alias('a.test', 'b.test'), alias('b.test', 'a.test'));
  for (const host of ['self.test', 'a.test', 'b.test']) {
    await gateway.until(`shop/${host}`, 'False', /leads back to the gateway/);
    t.is(await gateway.reach(`http://${host}/`), 503);
  }
});

scenario(
  'an edit that closes a loop is refused, and the generation before it serves on',
  async (t, { gateway, apply }) => {
    await apply(kingress('shop/self.test', rule('self.test', path('cart-1'))));
    await gateway.ready('shop/self.test');
    await apply(alias('self.test', 'self.test'));
    await gateway.until('shop/self.test', 'False', /leads back to the gateway/);
    t.is(await gateway.reach('http://self.test/'), 'cart-1');
  },
);
