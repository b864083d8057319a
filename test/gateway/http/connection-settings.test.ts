import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { startBackend } from '../../harness/backend.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { eventually, LAYOUTS } from '../../harness/gateway.ts';
import { domainMapping, route, service } from '../../harness/objects.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

const authority = await testAuthority();
const ca = authority.certificate;
const secretFor = async (namespace, name, host) => tlsSecret(namespace, name, await authority.issue([host]));
const secure = (url) => url.replace('http:', 'https:');

/** Options for `send` that make it come through a TCP load balancer, from 192.0.2.7. */
function throughBalancer(more = {}) {
  const createConnection = ({ host, port, servername, defaultPort }) => {
    const socket = connect(port, host);
    socket.write(`PROXY TCP4 192.0.2.7 192.0.2.1 40000 ${port}\r\n`);
    return defaultPort === 443 ? connectTls({ socket, servername, ca }) : socket;
  };
  return { agent: undefined, createConnection, ...more };
}

test.serial('PROXY protocol works with readiness, SNI, a DomainMapping, redirects and authorization', async (t) => {
  const { checks, settings } = await startAuthorizer(t, 'grpc');
  const objects = [
    await secretFor('shop', 'cart', 'cart.shop.example.com'),
    await secretFor('shop', 'www', 'www.shop.test'),
    await secretFor('knative-serving', 'local', 'cart.shop.svc'),
    domainMapping('shop/www.shop.test', 'cart', { tls: { 'www.shop.test': 'www' }, httpOption: 'Redirected' }),
  ];
  const gateway = await startShop(
    t,
    { ...settings, 'enable-proxy-protocol': 'true', 'cluster-cert-secret': 'local', 'access-log-format': 'json' },
    { objects, tls: { 'cart.shop.example.com': 'cart' }, httpOption: 'Redirected' },
  );
  await gateway.ready('shop/www.shop.test');

  const headers = { ...PASS.headers, 'x-forwarded-for': '198.51.100.1' };
  for (const url of [`${CART_HOST}/`, 'http://www.shop.test/']) {
    t.like(await gateway.send(url, throughBalancer()), { status: 301, headers: { location: secure(url) } });
    const { json } = await gateway.send(secure(url), throughBalancer({ headers, defaultPort: 443 }));
    t.like(json.headers, { 'x-forwarded-for': '198.51.100.1,192.0.2.7', 'x-forwarded-proto': 'https' });
    t.is(checks.at(-1).source, '192.0.2.7');
  }
  t.regex(await eventually('a log line', () => gateway.accessLog), /"client":"192.0.2.7"/);
  await t.throwsAsync(gateway.send(CART_HOST, PASS));
  for (const url of ['http://cart.shop.svc/', 'https://cart.shop.svc/', CART_HOST]) {
    t.is(await gateway.reach(url, { ...PASS, ca }, gateway.local), 'cart-1');
  }
});

const SECURE = ['https', 'HTTPS', 'wss', 'https, http', 'https,https'];

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(
    `${layout}: behind a proxy that ends TLS, redirects and the scheme are right if it is trusted`,
    async (t) => {
      const gateway = await startShop(t, { 'route-shards': shards }, { httpOption: 'Redirected' });
      const proxied = (scheme) => ({ headers: { 'x-forwarded-proto': scheme, 'x-forwarded-for': '192.0.2.7' } });
      const outcome = async (url, options) => {
        const { status, headers, json } = await gateway.send(url, options);
        return `${status} ${headers.location ?? json.headers['x-forwarded-proto']}`;
      };
      const urls = [`${CART_HOST}/x?q`, `${CART_MOUNT}/x?q`];
      for (const url of urls) t.is(await outcome(url, proxied('https')), `301 ${secure(url)}`);

      for (const remote of ['true', 'false']) {
        await gateway.configure({ 'trusted-hops-count': '1', 'use-remote-address': remote });
        for (const url of urls) {
          for (const claim of SECURE) t.is(await outcome(url, proxied(claim)), '200 https', claim);
          for (const claim of ['http', 'ws', 'http,https', 'httpsx', '']) {
            t.is(await outcome(url, proxied(claim)), `301 ${secure(url)}`, claim);
          }
          t.is(await outcome(url), `301 ${secure(url)}`);
        }
        for (const claim of SECURE) {
          t.is(await outcome(`${CART_MOUNT}?q`, proxied(claim)), `308 ${secure(CART_MOUNT)}/?q`, claim);
        }
      }

      await gateway.configure({ 'https-redirects': 'proxy', 'trusted-hops-count': '1' });
      for (const url of urls) {
        for (const scheme of ['http', 'https']) t.is(await outcome(url, proxied(scheme)), `200 ${scheme}`);
      }
    },
  );
}

test.serial('trusted-hops-count and use-remote-address decide who the client is', async (t) => {
  const gateway = await startShop(t, { 'service-access-log-template': '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%\n' });
  const chain = ['198.51.100.1', '198.51.100.2'];
  for (const [hops, remote, client, appended] of [
    ['0', 'false', chain[1], 0],
    ['1', 'false', chain[0], 0],
    ['0', 'true', '127.0.0.1', 1],
    ['1', 'true', chain[1], 1],
  ]) {
    await gateway.configure({ 'trusted-hops-count': hops, 'use-remote-address': remote });
    const { json } = await gateway.send(CART_HOST, { headers: { 'x-forwarded-for': chain.join() } });
    t.is(json.headers['x-forwarded-for'].split(',').length, chain.length + appended);
    t.is(await eventually('a log line', () => gateway.accessLog), `${client}\n`);
    gateway.accessLog = '';
  }
});

test.serial('the default certificate may be in any namespace, and is served with the chosen ciphers', async (t) => {
  const objects = [await secretFor('edge', 'default', '*.shop.example.com')];
  const gateway = await startShop(t, { 'certs-secret-name': 'default', 'certs-secret-namespace': 'edge' }, { objects });
  const offering = (ciphers) => gateway.reach(secure(CART_HOST), { ca, ciphers, maxVersion: 'TLSv1.2' });
  const [listed, other] = ['ECDHE-ECDSA-AES256-GCM-SHA384', 'ECDHE-ECDSA-AES128-GCM-SHA256'];
  t.is(await offering(other), 'cart-1');
  await gateway.configure({ 'cipher-suites': `${listed}, ECDHE-RSA-AES256-GCM-SHA384` });
  t.is(await offering(listed), 'cart-1');
  await t.throwsAsync(offering(other), { message: /handshake failure/ });
});

test.serial('the Server header and the idle timeout follow their settings', async (t) => {
  const handle = ({ url }, response) => url === '/silent' || response.writeHead(200, { server: 'app' }).end();
  const gateway = await startShop(t, {}, { handle });
  t.is((await gateway.send(CART_HOST)).headers.server, 'envoy');
  await gateway.configure({ 'disable-envoy-server-header': 'true' });
  t.is((await gateway.send(CART_HOST)).headers.server, 'app');
  t.is((await gateway.send('http://unknown.test/')).headers.server, undefined);
  await gateway.configure({ 'stream-idle-timeout': '100ms' });
  t.like(await gateway.send(`${CART_HOST}/silent`), { body: 'stream timeout' });
});

test.serial("Kourier's disable-http2 annotation makes the gateway speak HTTP/1.1 to an http2 port", async (t) => {
  const [h2c, plain] = [await startBackend(t, 'h2c', { h2c: true }), await startBackend(t, 'plain')];
  const objects = [service('shop/h2c', h2c, { name: 'http2' }), service('shop/plain', plain, { name: 'http2' })];
  const gateway = await startShop(t, {}, { objects });
  await gateway.apply(route('shop/cart', 'h2c'));
  t.is((await gateway.send(CART_HOST)).json.httpVersion, '2.0');
  await gateway.apply(route('shop/cart', 'plain', { annotations: { 'kourier.knative.dev/disable-http2': 'True' } }));
  await gateway.ready('shop/cart');
  t.is((await gateway.send(CART_HOST)).json.httpVersion, '1.1');
});
