// The objects that a real Knative Serving wrote, on a real API server.
import test from 'ava';
import { readManifestPath } from '../../src/cli/files/manifests.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { route, service } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { waitFor } from '../harness/wait.ts';

const portico = await porticoCluster({ settings: { 'shared-hosts': 'apps.example.com' } });
test.after.always(portico.stop);

async function written(name) {
  const { manifests } = await readManifestPath(`test/fixtures/serving-output/${name}.yaml`);
  return manifests.map(({ manifest }) => manifest);
}

/** No pod runs at the recorded address, so the slice is given one that answers. */
async function plainWith(backend) {
  const [kingress, revision, slice] = await written('plain');
  slice.metadata.labels['endpointslice.kubernetes.io/managed-by'] = 'test';
  slice.endpoints[0].addresses = [backend.address];
  slice.ports.find(({ name }) => name === 'http').port = backend.port;
  return [kingress, revision, slice];
}

test.serial('Serving’s KIngresses turn Ready, and answer on their hosts and mounts', async (t) => {
  const revisions = ['shop/search-00001', 'shop/search-00002', 'shop/ledger-00001', 'flyte/dashboard-4f2a-00001'];
  await portico.apply(
    await plainWith(await portico.backend(t, 'cart')),
    await Promise.all(revisions.map(async (id) => service(id, await portico.backend(t, id)))),
    await Promise.all(['split-with-tag', 'cluster-local', 'flyte-app', 'domain-mapping'].map(written)),
  );
  await portico.ready('shop/cart', 'shop/search', 'shop/ledger', 'flyte/dashboard-4f2a', 'shop/cart.example.org');

  t.like((await portico.send('http://apps.example.com/shop/cart/')).json, {
    backend: 'cart',
    url: '/',
    headers: { host: 'apps.example.com', 'x-forwarded-prefix': '/shop/cart', 'knative-serving-revision': 'cart-00001' },
  });
  t.is(
    (await portico.object('shop/cart')).status.annotations['portico.knative.dev/url'],
    'http://apps.example.com/shop/cart/',
  );
  t.is(await portico.reach('http://cart.example.org/'), 'cart');
  t.is(await portico.reach('http://apps.example.com/shop/canary-search/'), 'shop/search-00002');
  t.is(await portico.reach('http://apps.example.com/flyte/dashboard-4f2a/'), 'flyte/dashboard-4f2a-00001');
  t.is(await portico.reach('http://apps.example.com/shop/ledger/'), 404);
  t.is(await portico.reach('http://ledger.shop.svc.cluster.local/', {}, portico.local), 'shop/ledger-00001');
});

test.serial('a Route goes from an open challenge to its own certificate', async (t) => {
  const [, ...backend] = await plainWith(await portico.backend(t, 'cart'));
  const solver = service('shop/cm-acme-http-solver-x1', await portico.backend(t, 'solver'), { port: 8089 });
  await portico.apply(backend, solver, await written('acme-challenge'));
  await portico.ready('shop/cart');
  t.is(await portico.reach('http://cart.shop.example.com/.well-known/acme-challenge/tok3n'), 'solver');
  t.is(await portico.reach('http://cart.shop.example.com/'), 301);

  const authority = await testAuthority();
  const [kingress] = await written('route-certificate');
  await portico.apply(
    tlsSecret('shop', kingress.spec.tls[0].secretName, await authority.issue(['cart.shop.example.com'])),
    kingress,
  );
  await portico.ready('shop/cart');
  t.is(await portico.reach('https://cart.shop.example.com/', { ca: authority.certificate }), 'cart');
});

test.serial('a starting controller makes no request per object', async (t) => {
  const { cluster } = portico;
  const issued = await (await testAuthority()).issue(['*.many.example.com']);
  const names = Array.from({ length: 30 }, (_, index) => `app-${index}`);
  await portico.apply(
    service('many/app', await portico.backend(t, 'many')),
    names.flatMap((name) => [
      tlsSecret('many', name, issued),
      route(`many/${name}`, 'app', { tls: { [`${name}.many.example.com`]: name } }),
    ]),
  );
  await portico.ready(...names.map((name) => `many/${name}`));

  const singleRequests = async () => {
    const counted =
      /^apiserver_request_total\{.*resource="(?:secrets|services|endpointslices|ingresses)".*verb="(?:GET|PATCH|PUT)".*\} (\d+)$/gm;
    return [...(await cluster.client.request('GET', '/metrics')).matchAll(counted)].reduce(
      (sum, [, count]) => sum + Number(count),
      0,
    );
  };
  const before = await singleRequests();
  t.true(before > names.length);
  const controllers = cluster.pods('knative-serving', 'net-portico-controller');
  for (const pod of controllers) process.kill(pod.pid(), 'SIGKILL');
  await waitFor('both replicas to serve again', () =>
    controllers.every((pod) => pod.logs().match(/"msg":"serving"/g).length === 2),
  );
  t.true((await singleRequests()) - before < names.length / 2);
});
