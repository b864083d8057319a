import test from 'ava';
import PQueue from 'p-queue';
import { KINGRESSES, pathOf } from '../../src/api/names.ts';
import { route, service } from '../harness/objects.ts';
import { controllerPod, controllers, gateways, metric, quickApi, roles, underLoad } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { waitFor } from '../harness/wait.ts';

const MOUNT = 'http://apps.example.com/shop/cart/';
const ROUNDS = Number(process.env.ROUNDS ?? 4);
const HEAP_ON_SIGNAL = `--expose-gc --import=data:text/javascript,${encodeURIComponent(
  "process.on('SIGUSR2', () => { gc(); gc(); console.log('live heap', process.memoryUsage().heapUsed); })",
)}`;
let portico;
let cluster;
let api;
let backends;

test.before(async () => {
  portico = await porticoCluster({
    settings: { 'shared-hosts': 'apps.example.com' },
    edit(objects) {
      const [container] = controllerPod(objects).containers;
      container.args.push('--cluster-linger=1');
      container.env.find(({ name }) => name === 'NODE_OPTIONS').value += ` ${HEAP_ON_SIGNAL}`;
      return objects;
    },
  });
  ({ cluster } = portico);
  api = quickApi(cluster);
  backends = await Promise.all(['even', 'odd'].map((name) => portico.backend(undefined, name)));
  await portico.apply(revision(0), revision(1));
  await api.put(route('shop/cart', 'cart-0'));
  await portico.ready('shop/cart');
});
test.after.always(() => portico?.stop());

const revision = (number) => service(`shop/cart-${number}`, backends[number % 2]);

test.serial('a hundred flips lose no request, with each old Service deleted as soon as its successor is Ready', (t) =>
  underLoad(
    t,
    () => portico.send(MOUNT),
    async () => {
      for (let number = 1; number <= 100; number++) {
        // As in Serving, a revision has its endpoints before a Route names it.
        await api.put(revision(number + 1), route('shop/cart', `cart-${number}`));
        await portico.ready('shop/cart');
        await api.drop(revision(number - 1));
        t.is(await portico.reach(MOUNT), backends[number % 2].name);
      }
    },
  ),
);

async function liveHeap(pod) {
  const readings = () => [...pod.logs().matchAll(/live heap (\d+)/g)].map(([, bytes]) => Number(bytes));
  const taken = readings().length;
  process.kill(pod.pid(), 'SIGUSR2');
  return waitFor('a heap reading', () => readings()[taken]);
}

const clustersAre = (count) =>
  waitFor(
    `${count} clusters on every gateway`,
    async () => {
      const counts = await Promise.all(
        gateways(cluster).map((pod) => metric(pod, /^envoy_cluster_manager_active_clusters/, 9000)),
      );
      if (counts.every((each) => each === count)) return true;
      throw new Error(counts.join());
    },
    { intervalMs: 250 },
  );

/** Every port of a Service is a cluster of its own, so five Services give 500 KIngresses a cluster each. */
function wideService(id) {
  const [wide, slice] = service(id, backends[0]);
  wide.spec = {
    clusterIP: 'None',
    ports: Array.from({ length: 100 }, (_, index) => ({ name: `p${index}`, port: 1000 + index })),
  };
  slice.ports = wide.spec.ports.map(({ name }) => ({ name, port: backends[0].port }));
  return [wide, slice];
}

test.serial(
  "after 500 KIngresses come and go again and again, the heap and Envoy's clusters are back at their level",
  async (t) => {
    const { leader } = await roles(cluster);
    // The bootstrap's two, the look-up of mounts, and the backend of the KIngress under load.
    const standing = 4;
    const heaps = [];
    for (let round = 0; round < ROUNDS; round++) {
      await underLoad(
        t,
        () => portico.send(MOUNT),
        async () => {
          const services = [0, 1, 2, 3, 4].flatMap((index) => wideService(`shop/wide-${round}-${index}`));
          await api.put(services);
          const creations = Array.from({ length: 500 }, (_, index) => () => {
            const options = { port: 1000 + Math.floor(index / 5), labels: { passing: 'yes' } };
            const body = route(`shop/app-${round}-${index}`, `wide-${round}-${index % 5}`, options);
            return cluster.client.create(pathOf(KINGRESSES, { namespace: 'shop' }), body);
          });
          await new PQueue({ concurrency: 8 }).addAll(creations);
          const allReady = async () => (await metric(leader, /^portico_kingresses\{state="ready"/)) === 501;
          await waitFor('all to be Ready', allReady, { intervalMs: 250 });
          await clustersAre(standing + 500);
          const passing = `${pathOf(KINGRESSES, { namespace: 'shop' })}?labelSelector=passing`;
          await cluster.client.request('DELETE', passing, { timeoutMs: 60_000 });
          await api.drop(services);
          await clustersAre(standing);
        },
      );
      heaps.push(await Promise.all(controllers(cluster).map(liveHeap)));
    }
    t.log(heaps.map((each) => each.map((bytes) => (bytes / 2 ** 20).toFixed(1)).join('/')).join(' '));
    // The first round compiles code. In the others, each KIngress may leave 600 bytes.
    const allowed = (ROUNDS - 1) * 500 * 600;
    for (const replica of [0, 1]) t.true(heaps.at(-1)[replica] - heaps[0][replica] < allowed);
  },
);
