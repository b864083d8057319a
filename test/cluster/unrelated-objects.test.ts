import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import test from 'ava';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { kingress, path, rule, service } from '../harness/objects.ts';
import { controllers, metric } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { waitFor } from '../harness/wait.ts';

const MEMORY_REQUEST_MIB = 160;

function peakMiB(pod) {
  return Math.round(Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pod.pid()}/status`, 'utf8'))[1]) / 1024);
}

/** Creates or updates this many Secrets of 1 MB, and a third as many ConfigMaps. */
async function storeLargeObjects({ client }, method, count) {
  const store = (collection, name, fields) =>
    client.request(method, method === 'POST' ? collection : `${collection}/${name}`, {
      body: { metadata: { name }, ...fields },
    });
  const release = randomBytes(1_000_000).toString('base64');
  for (let index = 0; index < count; index++) {
    const type = index % 2 === 0 ? 'helm.sh/release.v1' : 'Opaque';
    await store('/api/v1/namespaces/default/secrets', `release-${index}`, { type, data: { release } });
  }
  for (let index = 0; index < count / 3; index++) {
    const data = { dashboard: release.slice(0, 1_000_000) };
    await store('/api/v1/namespaces/knative-serving/configmaps', `dashboard-${index}`, { data });
  }
}

test('large Secrets and ConfigMaps of others leave the controller within its memory request', async (t) => {
  const portico = await porticoCluster({ prepare: (cluster) => storeLargeObjects(cluster, 'POST', 110) });
  t.teardown(portico.stop);
  const { cluster } = portico;
  const check = (when) => {
    const peaks = controllers(cluster).map(peakMiB);
    t.log(`${when}: ${peaks.join(' and ')} MiB`);
    t.true(peaks.length === 2 && peaks.every((peak) => peak <= MEMORY_REQUEST_MIB), when);
  };
  check('after the start');

  const authority = await testAuthority();
  await portico.apply(service('shop/cart', await portico.backend(t, 'cart')));
  const host = 'cart.example.com';
  await portico.apply(kingress('shop/cart', rule(host, path('cart')), { tls: { [host]: 'cart' } }));
  await portico.until('shop/cart', 'False');

  await storeLargeObjects(cluster, 'PUT', 60);
  // The watch brings this Secret after the large ones, so Ready shows that the leader has read them all.
  await portico.apply(tlsSecret('shop', 'cart', await authority.issue([host])));
  await portico.ready('shop/cart');
  check('after updates');

  // A restarted API server remembers no earlier versions, so every watch expires and lists again.
  await cluster.stopApiServer();
  await cluster.startApiServer();
  for (const pod of controllers(cluster)) {
    await waitFor('both kinds to be listed again', async () => {
      const expired = await metric(pod, /_watch_restarts_total.*"(Secret|ConfigMap)".*"expired"/);
      return expired >= 4 && (await metric(pod, /^portico_watch_failing_seconds/)) === 0;
    });
  }
  check('after new lists');
});
