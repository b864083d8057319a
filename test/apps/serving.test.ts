// Applications with no setting, as Knative Services under unmodified Serving, over HTTPS.
import test from 'ava';
import { openPage } from '../harness/browser.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { LAYOUTS } from '../harness/gateway.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { knativeService, serviceReady, showsUrl } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';
import { saveInDjangoAdmin, submitInGradio } from './support/browser-tasks.ts';
import { buildImage } from './support/image.ts';
import { DJANGO, GRADIO } from './support/samples.ts';

const HOST = 'apps.example.com';
const TASKS = { gradio: submitInGradio, django: saveInDjangoAdmin };
let portico;

test.before(async () => {
  const imageOf = async (sample) => ['env', 'HOME=/tmp', ...(await buildImage(sample))];
  portico = await porticoCluster({
    // A Service starts with no pod. Once woken it keeps its pod, as Django's database is in there.
    serving: {
      'config-autoscaler': { 'allow-zero-initial-scale': 'true', 'initial-scale': '0', 'scale-down-delay': '10m' },
    },
    settings: { 'shared-hosts': `- {host: ${HOST}, tls: {secret: apps-cert}}` },
    images: { gradio: await imageOf(GRADIO), django: await imageOf(DJANGO) },
  });
  const authority = await testAuthority();
  await portico.apply(tlsSecret('knative-serving', 'apps-cert', await authority.issue([HOST])));
});
test.after.always(() => portico?.stop());

async function useShards(shards) {
  await portico.cluster.configure({ 'route-shards': shards });
  for (const { address } of portico.cluster.pods('portico-system', 'portico-gateway')) {
    await waitFor(`the gateway at ${address} to have ${shards} shards`, async () => {
      const metrics = await fetch(`http://${address}:9000/stats/prometheus`);
      const [, scopes] = /^envoy_http_scoped_rds_all_scopes\S* (\d+)$/m.exec(await metrics.text());
      // Envoy has a scope for each shard, and one more for the root.
      return Number(scopes) > Number(shards);
    });
  }
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  for (const [image, task] of Object.entries(TASKS)) {
    test.serial(`${layout}: ${image} wakes from zero and does its task`, async (t) => {
      const namespace = `shards-${shards}`;
      const id = `${namespace}/${image}`;
      await useShards(shards);
      await portico.apply(knativeService(id, { image, minScale: 0 }));
      await serviceReady(portico, id);
      const { url } = await showsUrl(portico, id, `https://${HOST}/${id}/`);
      // A new pod adds an interface to the node, at which Chromium would drop its requests. So it browses from a pod.
      const [bystander] = portico.cluster.pods('knative-serving', 'webhook');
      const { page, seen } = await openPage(t, {
        hosts: { [HOST]: portico.external.address },
        networkOf: bystander.pid(),
        ignoreHTTPSErrors: true,
      });

      t.is(portico.cluster.pods(namespace, image).length, 0);
      await task(t, page, url);
      t.deepEqual(seen.failures, []);
    });
  }
}
