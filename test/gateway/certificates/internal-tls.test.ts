import { createSecureServer } from 'node:http2';
import test from 'ava';
import { serve, startBackend } from '../../harness/backend.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { steadyLoad } from '../../harness/client.ts';
import { eventually } from '../../harness/gateway.ts';
import { configMap, path, route, service } from '../../harness/objects.ts';
import { startTlsGateway } from '../../harness/tls-gateway.ts';

const ENCRYPTED = configMap('config-network', { 'system-internal-tls': 'Enabled' });
const CART = 'http://cart.shop.example.com';

async function routingSecret(authority) {
  const secret = tlsSecret('knative-serving', 'routing-serving-certs', await authority.issue(['kn-routing']));
  return { ...secret, data: { ...secret.data, 'ca.crt': btoa(authority.certificate) } };
}

/** A revision's Service, whose port `https` leads to a TLS server. It closes each HTTP/1.1 connection after one use. */
async function revision(t, id, { certificate, key }, { plainPort = 'http', ...options } = {}) {
  const server = createSecureServer({ cert: certificate, key, allowHTTP1: true, ...options }, (request, response) => {
    const { httpVersion, socket } = request;
    response.writeHead(200, {
      'content-type': 'application/json',
      ...(httpVersion === '1.1' && { connection: 'close' }),
    });
    response.end(JSON.stringify({ backend: id, httpVersion, protocol: socket.getProtocol() }));
  });
  const objects = service(id, await serve(t, server), { name: 'https', port: 443 });
  objects[0].spec.ports.unshift({ name: plainPort, port: 80 });
  return { server, objects };
}

test.serial("system-internal-tls speaks TLS 1.3, and only to the activator or the namespace's own pods", async (t) => {
  const gateway = await startTlsGateway(t, { objects: [ENCRYPTED] });
  const { authority } = gateway;
  const peers = {
    activator: [await authority.issue(['kn-routing'])],
    pod: [await authority.issue(['kn-user-shop'])],
    grpc: [await authority.issue(['kn-user-shop']), { plainPort: 'http2' }],
    neighbour: [await authority.issue(['kn-user-bank'])],
    stranger: [await (await testAuthority()).issue(['kn-routing'])],
    dated: [await authority.issue(['kn-routing']), { maxVersion: 'TLSv1.2' }],
  };
  const revisions = await Promise.all(
    Object.entries(peers).map(([name, peer]) => revision(t, `shop/${name}`, ...peer)),
  );
  await gateway.apply(
    revisions.flatMap(({ objects }) => objects),
    Object.keys(peers).map((name) => route(`shop/${name}`, name, { port: 443 })),
  );
  await gateway.until('shop/pod', 'False', /needs TLS, and there is no CA.*routing-serving-certs/);

  await gateway.apply(await routingSecret(authority));
  await gateway.ready('shop/activator', 'shop/pod', 'shop/grpc');
  const ask = (name) => gateway.send(`http://${name}.shop.example.com/`);
  t.like((await ask('activator')).json, { httpVersion: '1.1', protocol: 'TLSv1.3' });
  t.like((await ask('pod')).json, { httpVersion: '1.1', protocol: 'TLSv1.3' });
  t.like((await ask('grpc')).json, { httpVersion: '2.0', protocol: 'TLSv1.3' });
  for (const name of ['neighbour', 'stranger', 'dated']) {
    t.is((await ask(name)).status, 503, name);
    await gateway.until(`shop/${name}`, 'Unknown', /503 from the gateway itself/);
  }

  const token = '/.well-known/acme-challenge/tok3n';
  const challenged = route('shop/pod', 'pod', { port: 443 });
  challenged.spec.rules[1].http.paths.unshift(path('solver', { path: token, port: 8089 }));
  await gateway.apply(service('shop/solver', await startBackend(t, 'solver'), { port: 8089 }), challenged);
  t.is(await gateway.reach(`http://pod.shop.example.com${token}`), 'solver');
});

test.serial('a CA is rotated through a trust bundle with no failed request', async (t) => {
  const [old, next] = await Promise.all([testAuthority(), testAuthority()]);
  const first = await old.issue(['kn-user-shop']);
  const { server, objects } = await revision(t, 'shop/cart-1', first);
  const present = ({ certificate, key }) => server.setSecureContext({ cert: certificate, key });
  const gateway = await startTlsGateway(t, {
    objects: [ENCRYPTED, await routingSecret(old), objects, route('shop/cart', 'cart-1', { port: 443 })],
  });
  await gateway.ready('shop/cart');

  let handshakes = 0;
  server.on('secureConnection', () => handshakes++);
  const load = steadyLoad(() => gateway.send(CART), { clients: 2 });
  const bundle = configMap(
    'bundle',
    { 'old.pem': old.certificate, 'next.pem': next.certificate },
    { 'networking.knative.dev/trust-bundle': 'true' },
  );
  for (const step of [
    () => gateway.apply(bundle),
    async () => present(await next.issue(['kn-user-shop'])),
    async () => gateway.apply(await routingSecret(next)),
    () => gateway.remove(bundle),
  ]) {
    await step();
    const goal = handshakes + 6;
    await eventually('new connections to the backend', () => handshakes >= goal);
  }
  t.deepEqual((await load.stop()).failures, []);

  present(first);
  await eventually('the old CA to be refused', async () => (await gateway.reach(CART)) === 503);
});

test.serial(
  'cluster-local-domain-tls serves its names on the local listener, and never on the external one',
  async (t) => {
    const gateway = await startTlsGateway(t, { base: { 'cluster-cert-secret': 'inside' } });
    const { ca, local } = gateway;
    const hosts = ['cart.shop', 'cart.shop.svc', 'cart.shop.svc.cluster.local'];
    const cart = route('shop/cart', 'web', { tls: { 'cart.shop.example.com': 'public' }, httpOption: 'Redirected' });
    cart.spec.tls.push({ hosts, secretName: 'local', secretNamespace: 'shop' });
    await gateway.apply(
      await gateway.secret('shop/public', 'cart.shop.example.com'),
      await gateway.secret('shop/local', hosts),
      await gateway.secret('knative-serving/inside', '*.bank.svc.cluster.local'),
      cart,
      route('bank/vault', 'web', { clusterLocal: true }),
    );
    await gateway.ready('shop/cart', 'bank/vault');

    for (const host of hosts) {
      t.is(await gateway.presented(host, {}, local), 'shop/local');
      t.is(await gateway.reach(`https://${host}/`, { ca }, local), 'shop');
      t.is(await gateway.reach(`http://${host}/`, {}, local), 'shop');
      t.is(await gateway.presented(host), 'ECONNRESET');
      t.is(await gateway.reach(`https://${host}/`, { ca, servername: 'cart.shop.example.com' }), 404);
    }
    t.is(await gateway.presented('cart.shop.example.com'), 'shop/public');
    t.is(await gateway.presented('vault.bank.svc.cluster.local', {}, local), 'knative-serving/inside');
  },
);
