import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import PQueue from 'p-queue';
import { KINGRESSES, pathOf } from '../../src/api/names.ts';
import { kingress, namespace, path, rule, service } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';

/** The controller drafts its table after every 500 KIngresses, so it does that twice between the two rivals. */
const BETWEEN_THE_RIVALS = 1100;
/** A creation time is given in whole seconds. */
const AGE_GAP_MS = 1100;

/** An API server lists by namespace, so the younger rival is on the first page and the older one on the last. */
async function createRivals(cluster) {
  const rival = (space) => kingress(`${space}/api`, rule('api.example.com', path('api')));
  await cluster.apply([...['first', 'middle', 'zlast'].map((name) => namespace(name)), rival('zlast')]);
  const others = Array.from({ length: BETWEEN_THE_RIVALS }, (_, index) => () => {
    const other = kingress(`middle/app-${index}`, rule(`app-${index}.example.com`, path('app')), {
      ingressClass: 'another.ingress.networking.knative.dev',
    });
    return cluster.client.create(pathOf(KINGRESSES, { namespace: 'middle' }), other);
  });
  await Promise.all([new PQueue({ concurrency: 8 }).addAll(others), sleep(AGE_GAP_MS)]);
  await cluster.apply([rival('first')]);
}

test('a controller that starts on several pages of KIngresses gives a contested host to the older one', async (t) => {
  const portico = await porticoCluster({ prepare: createRivals });
  t.teardown(portico.stop);
  for (const space of ['first', 'zlast']) await portico.apply(service(`${space}/api`, await portico.backend(t, space)));
  await portico.ready('zlast/api');
  await portico.until('first/api', 'False', /held by KIngress "zlast\/api"/);
  t.is(await portico.reach('http://api.example.com/'), 'zlast');
});
