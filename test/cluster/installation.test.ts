import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import test from 'ava';
import { parse } from 'yaml';
import { serve, startBackend } from '../harness/backend.ts';
import { send, steadyLoad } from '../harness/client.ts';
import { startCluster } from '../harness/cluster/cluster.ts';
import { netPortico, yamlOf } from '../harness/command.ts';
import { helm, RELEASE } from '../harness/helm.ts';
import { kingress, path, route, rule, service, settings } from '../harness/objects.ts';
import { inRepository, typescriptCommand } from '../harness/programs/repository.ts';
import { run } from '../harness/programs/run.ts';
import { waitFor } from '../harness/wait.ts';

const IMAGE = 'registry.example.com/knative/net-portico:1.2.3';
let cluster;

const inSystem = (...args) => cluster.kubectl(['--namespace=knative-serving', ...args]);
const dataOf = async (name) =>
  (await cluster.client.get(`/api/v1/namespaces/knative-serving/configmaps/${name}`))?.data;

test.before(async () => {
  cluster = await startCluster();
  await cluster.installNetworking();
});
test.after.always(() => cluster?.stop());

/** The one command of docs/install.md, for installing, changing a setting and upgrading. */
const applyValues = (values) =>
  helm(cluster, ['upgrade', '--install', ...RELEASE, '--wait', '--values=-'], JSON.stringify(values));
const VALUES = { image: IMAGE, gatewayNamespace: 'edge', settings: { 'shared-hosts': [{ host: 'apps.example.com' }] } };

test.serial(
  'the chart serves from a gateway namespace of your choice, and its notes say how to check that',
  async (t) => {
    const notes = await applyValues(VALUES);
    const backend = await startBackend(t, 'shop', { address: cluster.nodeAddress });
    await cluster.apply([
      ...service('default/shop', backend),
      kingress('default/shop', rule('shop.test', path('shop'))),
    ]);
    await cluster.kubectl(['wait', '--for=condition=Ready', '--timeout=2m', 'kingress/shop']);

    const gateway = { address: await cluster.gatewayAddress('portico', 'edge'), http: 80 };
    t.is((await send(gateway, 'http://shop.test/')).json.backend, 'shop');
    t.regex(await cluster.kubectl(['get', 'kingress/shop', '--output=yaml']), /portico-internal\.edge\.svc/);
    const doctor = notes.match(/net-portico (doctor.*)/)[1].split(' ');
    const { stdout } = await netPortico(doctor, { env: { KUBECONFIG: cluster.kubeconfig } });
    t.regex(stdout, /ok +gateways +2 of 2/);
    t.notRegex(stdout, /portico-system/);
  },
);

test.serial("the KServe example, a changed setting and an upgrade fail no request and no webhook's call", async (t) => {
  const backend = await startBackend(t, 'app', { address: cluster.nodeAddress });
  const labels = { 'serving.kserve.io/inferenceservice': 'iris', component: 'predictor' };
  await cluster.apply([
    ...service('default/app', backend),
    route('default/cart', 'app'),
    route('default/iris-predictor', 'app', { labels }),
  ]);
  const gateway = { address: await cluster.gatewayAddress('portico', 'edge'), http: 80 };
  const untilServed = (url) => waitFor(url, async () => (await send(gateway, url)).status === 200);
  await cluster.kubectl(['wait', '--for=condition=Ready', '--timeout=2m', 'kingress/cart']);
  const requests = steadyLoad(() => send(gateway, 'http://apps.example.com/default/cart/'), { pauseMs: 50 });
  t.teardown(() => requests.stop());

  const example = parse(readFileSync(inRepository('docs/examples/kserve/values.yaml'), 'utf8')).settings;
  const hosts = [...VALUES.settings['shared-hosts'], ...example['shared-hosts']];
  const withModels = { ...VALUES, settings: { ...example, 'shared-hosts': hosts } };
  await applyValues(withModels);
  await untilServed('http://models.example.com/default/iris/');

  const changed = { ...withModels.settings, 'shared-hosts': [...hosts, { host: 'more.example.com' }] };
  await applyValues({ ...VALUES, settings: changed });
  await untilServed('http://more.example.com/default/cart/');

  // Both webhooks fail open, and share a port. So invalid settings pass exactly when a Route's URL would flip.
  const invalid = { data: { 'log-level': 'loud' } };
  const askWebhook = () =>
    cluster.client.patch('/api/v1/namespaces/knative-serving/configmaps/config-portico?dryRun=All', invalid).then(
      () => ({ status: 'admitted' }),
      ({ message }) => ({ status: /log-level/.test(message) ? 200 : message }),
    );
  const admissions = steadyLoad(askWebhook, { clients: 2, pauseMs: 10 });
  t.teardown(() => admissions.stop());
  const pods = () => [...cluster.pods('knative-serving', 'net-portico'), ...cluster.pods('edge')];
  const oldPods = pods();
  await applyValues({ ...VALUES, settings: changed, image: `${IMAGE}-next`, gateway: { workers: 1 } });
  await waitFor('the old pods to go', () => !pods().some((pod) => oldPods.includes(pod)));

  for (const { sent, failures } of await Promise.all([requests.stop(), admissions.stop()])) {
    t.true(sent > 0);
    t.deepEqual(failures, []);
  }
  await untilServed('http://models.example.com/default/iris/');
});

test.serial('uninstalling the chart stops its pods', async (t) => {
  await helm(cluster, ['uninstall', 'portico', '--namespace=knative-serving']);
  await t.notThrowsAsync(waitFor('the controllers to go', () => cluster.pods('knative-serving').length === 0));
  await inSystem('delete', 'configmap/config-portico', 'configmap/portico-last-good-settings');
});

test.serial(
  'the release file installs with one kubectl apply, serves, keeps its settings, and uninstalls',
  async (t) => {
    const release = await run([...typescriptCommand(inRepository('hack/release.ts')), IMAGE]);
    await cluster.kubectl(['apply', '--filename=-'], release);
    const backend = await startBackend(t, 'home', { address: cluster.nodeAddress });
    await cluster.apply([
      ...service('default/home', backend),
      kingress('default/home', rule('home.test', path('home'))),
    ]);
    await cluster.kubectl(['wait', '--for=condition=Ready', '--timeout=2m', 'kingress/home']);

    const [controller] = cluster.pods('knative-serving', 'net-portico-controller');
    t.is(controller.object.spec.containers[0].image, IMAGE);
    const gateway = { address: await cluster.gatewayAddress(), http: 80 };
    t.is((await send(gateway, 'http://home.test/')).json.backend, 'home');

    await inSystem('wait', '--for=create', '--timeout=2m', 'configmap/config-portico');
    t.deepEqual(Object.keys(await dataOf('config-portico')), ['_example']);
    await t.throwsAsync(cluster.configure({ privateDomain: 'home.test' }), { message: /write private-domains/ });
    const own = { 'private-domains': 'home.test' };
    await cluster.kubectl(['replace', '--force', '--filename=-'], yamlOf(settings(own)));
    await waitFor(
      'the settings to be saved',
      async () => (await dataOf('portico-last-good-settings'))?.['private-domains'],
    );

    // A tool that prunes deletes the ConfigMap once the release no longer has it.
    await inSystem('delete', 'configmap/config-portico');
    t.deepEqual(await waitFor('the settings to be restored', () => dataOf('config-portico')), own);
    t.is((await send(gateway, 'http://home.test/')).status, 404);

    await cluster.kubectl(['delete', '--wait=false', '--filename=-'], release);
    await t.notThrowsAsync(cluster.kubectl(['delete', '--timeout=30s', 'kingress/home']));
  },
);

test.serial('a stop hook runs inside its container, and SIGTERM waits for it', async (t) => {
  const listener = createServer();
  const { address, port } = await serve(t, listener, cluster.nodeAddress);
  const hook = `const own = await (await fetch('http://127.0.0.1:8080/')).json();
    const mounted = fs.readFileSync('/etc/pod/name', 'utf8');
    await fetch('http://${address}:${port}/' + [own.pod, mounted, process.env.TARGET]);`;
  const container = {
    name: 'hello',
    image: 'dev.local/hello',
    env: [{ name: 'TARGET', value: 'declared' }],
    readinessProbe: { httpGet: { port: 8080 } },
    volumeMounts: [{ name: 'pod', mountPath: '/etc/pod' }],
    lifecycle: { preStop: { exec: { command: [process.execPath, '-e', `(async () => { ${hook} })()`] } } },
  };
  const volume = { name: 'pod', downwardAPI: { items: [{ path: 'name', fieldRef: { fieldPath: 'metadata.name' } }] } };
  await cluster.apply([
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'hooked' },
      spec: { containers: [container], volumes: [volume], terminationGracePeriodSeconds: 300 },
    },
  ]);
  const pod = await waitFor('the pod', () => cluster.pods('default', 'hooked').find(({ ready }) => ready));

  const called = once(listener, 'request', { signal: AbortSignal.timeout(60_000) });
  await cluster.kubectl(['delete', '--wait=false', 'pod/hooked']);
  const [request, response] = await called;
  t.is(request.url, '/hooked,hooked,declared');
  t.is((await send({ address: pod.address, http: 8080 }, 'http://hooked/')).status, 200);
  response.end();
  await waitFor('the pod to go', () => cluster.pods('default', 'hooked').length === 0);
});
