// Release 0.1.0 is installed as its manual says, and given state. The chart then adopts and upgrades it under load.
import { Agent } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { pino } from 'pino';
import { readManifests } from '../../hack/cluster/manifests.ts';
import { Mirror } from '../../hack/cluster/mirror.ts';
import { waitFor } from '../../hack/cluster/wait.ts';
import { buildReleased } from '../../hack/programs/released.ts';
import { KINGRESSES } from '../../src/kube/resources.ts';
import { PASS, startAuthorizer } from '../support/authorizer.ts';
import { porticoCluster } from '../support/cluster.ts';
import { helm, RELEASE } from '../support/helm.ts';
import { startIssuer } from '../support/issuer.ts';
import { kingress, path, rule, service } from '../support/objects.ts';
import { controllerPod, controllers, deletePod, gateways, leaseHolder, metric, underLoad } from '../support/pods.ts';
import { ECHO_IMAGE, KNATIVE_SERVICES, knativeService, serviceReady, showsUrl } from '../support/serving.ts';

const CONTROLLER = ['--namespace=knative-serving', 'deployment/net-portico-controller'];
const GATEWAY = ['--namespace=portico-system', 'deployment/portico-gateway'];
const CART = 'https://apps.example.com/shop/cart/';
const OWN_URL = 'https://cart.shop.example.com';
/** Only the pods of the new release have this label. */
const NEW_LABEL = 'sidecar.istio.io/inject';
const isNew = (pod) => NEW_LABEL in pod.object.metadata.labels;

const released = await buildReleased();
let portico;
let cluster;

test.before(async () => {
  const objects = readManifests(join(released, 'config'));
  controllerPod(objects).containers[0].image = 'released';
  portico = await porticoCluster({
    serving: { 'config-network': { 'default-external-scheme': 'https' } },
    images: { ...ECHO_IMAGE, released: [process.execPath, join(released, 'dist/cli/main.js')] },
    async prepare(started) {
      await started.kubectl(
        ['apply', '--filename=-'],
        JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }),
      );
      // The shipped manifests are left out. The two Deployments are what the installation waits for.
      return () => objects.filter(({ kind }) => ['Deployment', 'HorizontalPodAutoscaler'].includes(kind));
    },
  });
  cluster = portico.cluster;
});
test.after.always(() => portico?.stop());

const patch = (target, change) =>
  cluster.kubectl(['patch', ...target, '--type=merge', `--patch=${JSON.stringify(change)}`]);
/** A rollout removes no old pod until the new ones have been ready for this long. */
const holdRollout = (deployment) => patch(deployment, { spec: { minReadySeconds: 500 } });

async function finishRollout(deployment, namespace, name) {
  await patch(deployment, { spec: { minReadySeconds: 0 } });
  await waitFor(`only new pods of ${name}`, () => {
    const pods = cluster.pods(namespace, name);
    return pods.length === 2 && pods.every((pod) => isNew(pod) && pod.ready);
  });
}

/** The younger KIngress holds a host that the elder wants too. Only the stored key says that it was there first. */
async function contestHost(t) {
  const site = (name, host) => kingress(`shop/${name}`, rule(host, path(name)));
  for (const name of ['elder', 'younger']) await portico.apply(service(`shop/${name}`, await portico.backend(t, name)));
  await portico.apply(site('elder', 'elder.test'));
  await portico.ready('shop/elder');
  await portico.apply(site('younger', 'held.test'));
  await portico.ready('shop/younger');
  await portico.apply(site('elder', 'held.test'));
  await portico.until('shop/elder', 'False');
}

async function storedState(issuer) {
  const read = async (path) => {
    const { metadata, data } = await cluster.client.get(`/api/v1/namespaces/${path}`);
    const { _example, ...keys } = data;
    return { uid: metadata.uid, keys };
  };
  const held = async (id) => (await portico.object(id)).status.annotations['portico.knative.dev/held'];
  return {
    settings: await read('knative-serving/configmaps/config-portico'),
    lastGoodSettings: await read('knative-serving/configmaps/portico-last-good-settings'),
    identity: await read('knative-serving/secrets/net-portico-identity'),
    authority: await read('portico-system/configmaps/portico-xds-ca'),
    held: [await held('shop/cart'), await held('shop/younger')],
    certificates: (await issuer.list()).map(({ metadata, spec }) => [metadata.uid, spec]),
    presented: (await portico.send(CART, { ca: issuer.authority.certificate })).certificate.fingerprint256,
    address: await cluster.gatewayAddress(),
  };
}

/** Collects every Ready status and URL that these objects show from now on. */
async function recordStatuses(t, ids) {
  const seen = new Set();
  for (const resource of [KINGRESSES, KNATIVE_SERVICES]) {
    const mirror = new Mirror({ client: cluster.client, log: pino({ enabled: false }) }, resource);
    mirror.onChange((id, object) => {
      const ready = object?.status?.conditions?.find(({ type }) => type === 'Ready');
      if (ids.includes(id)) seen.add([resource.kind, id, ready?.status, object?.status?.url].join(' ').trim());
    });
    await mirror.start();
    t.teardown(() => mirror.stop());
  }
  return seen;
}

test('an upgrade from 0.1.0 fails no request, never changes Ready, and keeps all that was stored', async (t) => {
  // Each check takes a while, so that some are always under way when a gateway gets the new release's configuration.
  const decide = ({ headers }) => sleep(50, { status: headers.authorization ? 200 : 401 });
  const authorizer = await startAuthorizer(t, 'grpc', { address: cluster.nodeAddress, decide });
  const issuer = await startIssuer(portico);
  t.teardown(issuer.stop);
  const trusting = { ...PASS, ca: issuer.authority.certificate };
  await cluster.configure({ 'shared-hosts': '- {host: apps.example.com, tls: {issue: true}}', ...authorizer.settings });

  async function deploy(name) {
    await portico.apply(knativeService(`shop/${name}`));
    await serviceReady(portico, `shop/${name}`);
    const url = `https://apps.example.com/shop/${name}/`;
    await showsUrl(portico, `shop/${name}`, url);
    t.is(await portico.reach(url, trusting), `${name}-v1`);
  }

  await waitFor('the certificate', () => portico.send(CART, trusting));
  await deploy('cart');
  await contestHost(t);
  const before = await storedState(issuer);
  const statuses = await recordStatuses(t, ['shop/cart', 'shop/elder', 'shop/younger']);

  const agent = new Agent({ keepAlive: true });
  t.teardown(() => agent.destroy());
  async function requests() {
    const expected = ['cart-v1', 'cart-v1', 'cart-v1', 'younger', 401];
    const found = await Promise.all([
      portico.reach(CART, trusting),
      portico.reach(CART, { ...trusting, agent }),
      portico.reach('http://cart.shop.svc.cluster.local/', PASS, portico.local),
      portico.reach('http://held.test/', PASS),
      portico.reach('http://held.test/'),
    ]);
    return { status: `${found}` === `${expected}` ? 200 : 'unexpected answers:', body: found };
  }

  await underLoad(t, requests, async () => {
    await holdRollout(CONTROLLER);
    await holdRollout(GATEWAY);
    await helm(cluster, ['install', ...RELEASE, '--set=image=net-portico', '--take-ownership', '--force-conflicts']);
    const newController = await waitFor('a new controller', () =>
      controllers(cluster).find((pod) => isNew(pod) && pod.ready),
    );
    const newGateways = () => gateways(cluster).filter((pod) => isNew(pod) && pod.ready);
    await waitFor('two new gateways', () => newGateways().length === 2);

    // A gateway that starts now can only reach the new controller, while the old leader goes on probing it.
    const controllerService = ['--namespace=knative-serving', 'service/net-portico-controller'];
    await patch(controllerService, { spec: { selector: { [NEW_LABEL]: 'false' } } });
    await waitFor(
      'a gateway of the new controller',
      async () => {
        if ((await metric(newController, /^portico_connected_gateways/)) > 0) return true;
        if (newGateways().length === 2) await deletePod(cluster, newGateways()[0]);
      },
      { intervalMs: 1000 },
    );
    await waitFor('two new gateways', () => newGateways().length === 2);
    await deploy('under-old-leader');
    t.not(await leaseHolder(cluster), newController.name);
    await patch(controllerService, { spec: { selector: { [NEW_LABEL]: null } } });

    // The old gateways still carry traffic when the new controllers take them over.
    await finishRollout(CONTROLLER, 'knative-serving', 'net-portico-controller');
    await deploy('under-new-leader');
    t.is(gateways(cluster).filter((pod) => !isNew(pod)).length, 2);
    await finishRollout(GATEWAY, 'portico-system', 'portico-gateway');
  });

  // The first new leader adds MountsReady just as an old pod stops, which makes Serving write the Route. If that write
  // still goes to the old pod's webhook, the Route shows Serving's own URL until the leader has put it right.
  await showsUrl(portico, 'shop/cart', CART);
  statuses.delete(`Service shop/cart True ${OWN_URL}`);
  t.deepEqual([...statuses].sort(), [
    'Ingress shop/cart True',
    'Ingress shop/elder False',
    'Ingress shop/younger True',
    `Service shop/cart True ${CART}`,
  ]);
  t.deepEqual(await storedState(issuer), before);

  // The URL that 0.1.0 replaced is still known.
  await cluster.configure({ 'publish-url': 'false' });
  await showsUrl(portico, 'shop/cart', OWN_URL);
});
