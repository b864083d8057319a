import { isIP } from 'node:net';
import test from 'ava';
import { PASS, startAuthorizer } from '../harness/authorizer.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { send } from '../harness/client.ts';
import { ADDRESS_PLANS } from '../harness/cluster/network.ts';
import { domainMapping, kingress, path, route, rule, service } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { waitFor } from '../harness/wait.ts';

const SHARED = { 'shared-hosts': 'apps.example.com' };
const MOUNT = 'http://apps.example.com/shop/cart/';

test.serial('an IPv6-only cluster with a domain of its own serves, proves and authorizes', async (t) => {
  const portico = await porticoCluster({ ipFamily: 'IPv6', clusterDomain: 'corp.test', settings: SHARED });
  t.teardown(portico.stop);
  const { cluster } = portico;
  const authority = await testAuthority();
  const objects = [
    route('shop/cart', 'cart-1'),
    domainMapping('shop/www.shop.test', 'cart', { tls: { 'www.shop.test': 'www' } }),
  ];
  await portico.apply(
    service('shop/cart-1', await portico.backend(t, 'cart-1')),
    tlsSecret('shop', 'www', await authority.issue(['www.shop.test'])),
    JSON.parse(JSON.stringify(objects).replaceAll('cluster.local', 'corp.test')),
  );
  await portico.ready('shop/cart', 'shop/www.shop.test');

  const internal = 'portico-internal.portico-system.svc.corp.test';
  t.like((await portico.object('shop/cart')).status, {
    publicLoadBalancer: { ingress: [{ domainInternal: 'portico.portico-system.svc.corp.test' }] },
    privateLoadBalancer: { ingress: [{ domainInternal: internal }] },
  });
  t.true(portico.external.address.includes(':'));
  t.is(await portico.reach(MOUNT), 'cart-1');
  t.is(await portico.reach('https://www.shop.test/', { ca: authority.certificate }), 'cart-1');
  t.is(
    await portico.reach('http://cart.shop.svc.corp.test/', {}, { address: 'cart.shop.svc.corp.test', http: 80 }),
    'cart-1',
  );
  t.is(await portico.reach('http://cart.shop.svc.corp.test/'), 404);

  const byAddress = await startAuthorizer(t, 'grpc', { address: cluster.nodeAddress });
  await cluster.configure(byAddress.settings);
  await waitFor('a server with an IPv6 address to deny', async () => (await portico.reach(MOUNT)) === 401);

  const byName = await startAuthorizer(t, 'http', { address: cluster.nodeAddress });
  await portico.apply(service('shop/auth', { address: cluster.nodeAddress, port: byName.port }));
  await cluster.configure({ ...byName.settings, 'extauthz-host': 'auth.shop.svc:80' });
  await waitFor('a server with a name to allow', async () => {
    return (await portico.reach(MOUNT, PASS)) === 'cart-1' && byName.checks.length > 0;
  });
});

test.serial('a dual-stack gateway takes clients of both families to backends of either', async (t) => {
  const portico = await porticoCluster({ ipFamily: 'dual-stack', settings: { 'use-remote-address': 'true' } });
  t.teardown(portico.stop);
  const { cluster } = portico;
  for (const [index, { node }] of ADDRESS_PLANS['dual-stack'].entries()) {
    const name = `family-${index}`;
    const objects = service(`shop/${name}`, await portico.backend(t, name, { address: node }));
    await portico.apply(objects, kingress(`shop/${name}`, rule(`${name}.test`, path(name))));
  }
  await portico.ready('shop/family-0', 'shop/family-1');

  const { spec } = await cluster.client.get('/api/v1/namespaces/portico-system/services/portico');
  t.deepEqual(spec.ipFamilies, ['IPv4', 'IPv6']);
  const through = (address, name) => send({ address, http: 80 }, `http://${name}.test/`);
  for (const address of spec.clusterIPs) {
    for (const name of ['family-0', 'family-1']) {
      const { json } = await waitFor(`kube-proxy to route ${address}`, () => through(address, name));
      t.is(json.backend, name);
      t.is(isIP(json.headers['x-forwarded-for']), isIP(address));
    }
  }

  const [ipv4, ipv6] = spec.clusterIPs;
  const serves = (address) =>
    through(address, 'family-0').then(
      ({ status }) => status === 200,
      () => false,
    );
  for (const [addresses, onIpv6] of [
    ['0.0.0.0', false],
    ['0.0.0.0,::', true],
  ]) {
    await cluster.configure({ 'listen-ip-addresses': addresses });
    await waitFor(`listeners on ${addresses}`, async () => (await serves(ipv6)) === onIpv6 && (await serves(ipv4)), {
      timeoutMs: 40_000,
    });
  }
});
