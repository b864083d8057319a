// What the chart renders, and what a real API server makes of it. test/image runs its pods.
import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import { DEFAULT_SETTINGS } from '../../src/settings/settings.ts';
import { startCluster } from '../harness/cluster/cluster.ts';
import { readManifests } from '../harness/cluster/manifests.ts';
import { netPortico, yamlOf } from '../harness/command.ts';
import { helm, objectsIn, RELEASE } from '../harness/helm.ts';
import { NEAR_MISSES } from '../harness/near-misses.ts';
import { namespace, route, service, servicePolicy, settings } from '../harness/objects.ts';

const IMAGE = '--set=image=net-portico:latest';
const CHECKSUM = 'portico.knative.dev/bootstrap-checksum';
const PLACEMENT = {
  nodeSelector: { edge: 'true' },
  tolerations: [{ key: 'edge', operator: 'Exists' }],
  priorityClassName: 'high',
};
const EVERYTHING = {
  gatewayNamespace: 'edge',
  imagePullSecrets: [{ name: 'registry' }],
  openshift: true,
  networkPolicies: true,
  controller: { ...PLACEMENT, replicas: 3, resources: { limits: { cpu: 1 } }, podLabels: { tier: 1 } },
  signIn: PLACEMENT,
  gateway: {
    ...PLACEMENT,
    replicas: 4,
    resources: { limits: { memory: '0.5Gi' } },
    drain: { propagationSeconds: 120, deadlineSeconds: 600 },
  },
  services: {
    public: { type: 'NodePort', externalTrafficPolicy: 'Local', nodePorts: { http: 30080 }, annotations: { on: true } },
    private: { enabled: true, loadBalancerSourceRanges: ['10.1.0.0/16'] },
  },
};

let cluster;
test.before(async () => {
  cluster = await startCluster({ light: true });
  await cluster.installNetworking();
});
test.after.always(() => cluster?.stop());

const keyOf = ({ kind, metadata }) => [kind, metadata.namespace, metadata.name].filter(Boolean).join('/');
const byKey = (objects) => Object.fromEntries(objects.map((object) => [keyOf(object), object]));
const template = (values, ...flags) =>
  helm(undefined, ['template', ...RELEASE, IMAGE, '--values=-', ...flags], JSON.stringify(values));
const render = async (values, ...flags) => byKey(objectsIn(await template(values, ...flags)));
const shipped = byKey(readManifests('config'));

test('the kustomization and the chart give the objects of config/', async (t) => {
  t.deepEqual(byKey(objectsIn(await cluster.kubectl(['kustomize', 'config']))), shipped);
  const kept = Object.values(structuredClone(shipped)).map((object) => {
    if (!['Namespace', 'CustomResourceDefinition'].includes(object.kind)) return object;
    object.metadata.annotations = { ...object.metadata.annotations, 'helm.sh/resource-policy': 'keep' };
    return object;
  });
  t.deepEqual(await render({}), byKey(kept));
  await t.notThrowsAsync(helm(undefined, ['lint', '--strict', RELEASE[1], IMAGE]));
});

test('each value reaches its object', async (t) => {
  const monitoring = { podMonitors: true, alerts: true, dashboard: true, labels: { a: 'b' } };
  const objects = await render({ ...EVERYTHING, monitoring });
  const controller = objects['Deployment/knative-serving/net-portico-controller'].spec;
  const gateway = objects['Deployment/edge/portico-gateway'].spec;
  const signIn = objects['Deployment/knative-serving/portico-sign-in'].spec;
  t.false('replicas' in signIn);
  for (const { template } of [controller, gateway, signIn]) {
    t.like(template.spec, { ...PLACEMENT, imagePullSecrets: [{ name: 'registry' }] });
    t.deepEqual(template.spec.securityContext, { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } });
  }
  t.like(controller, { replicas: 3, template: { metadata: { labels: { tier: '1' } } } });
  t.deepEqual(controller.template.spec.containers[0].resources.limits, { cpu: '1', memory: '1Gi' });

  t.like(objects['HorizontalPodAutoscaler/edge/portico-gateway'].spec, { minReplicas: 4, maxReplicas: 4 });
  t.is(gateway.template.spec.terminationGracePeriodSeconds, 610);
  t.deepEqual(gateway.template.spec.containers[0].lifecycle.preStop.exec.command.slice(2), ['120', '600']);
  t.regex(objects['ConfigMap/edge/portico-bootstrap'].data['envoy.yaml'], /max_heap_size_bytes: 469762048\n/);

  t.like(objects['Service/edge/portico'], {
    metadata: { annotations: { on: 'true' } },
    spec: { type: 'NodePort', externalTrafficPolicy: 'Local', ports: [{ name: 'http', nodePort: 30080 }] },
  });
  t.like(objects['Service/edge/portico-private'].spec, { type: 'LoadBalancer' });
  t.deepEqual(objects['Service/edge/portico-private'].spec.loadBalancerSourceRanges, ['10.1.0.0/16']);

  const monitors = Object.keys(objects).filter((key) => key.startsWith('PodMonitor/'));
  t.is(monitors.length, 3);
  for (const key of monitors) {
    const { metadata, spec } = objects[key];
    const pods = objects[key.replace('PodMonitor', 'Deployment')].spec.template;
    const [{ port, path, honorLabels }] = spec.podMetricsEndpoints;
    t.true(honorLabels);
    const { containerPort } = pods.spec.containers[0].ports.find(({ name }) => name === port);
    t.like(pods.metadata.annotations, { 'prometheus.io/port': `${containerPort}`, 'prometheus.io/path': path });
    t.like(pods.metadata.labels, spec.selector.matchLabels);
    t.is(metadata.labels.a, 'b');
  }
  const alerts = parse(readFileSync('docs/alerts.yaml', 'utf8').replaceAll('portico-system', 'edge'));
  t.deepEqual(objects['PrometheusRule/knative-serving/net-portico'].spec, alerts);
  t.like(objects['ConfigMap/knative-serving/net-portico-dashboard'], {
    metadata: { labels: { grafana_dashboard: '1' } },
    data: { 'net-portico.json': readFileSync('charts/net-portico/files/dashboard.json', 'utf8') },
  });
});

test('the network policies name every port of each pod', async (t) => {
  const objects = await render({ networkPolicies: true });
  for (const { metadata } of Object.values(objects).filter(({ kind }) => kind === 'Deployment')) {
    const id = `${metadata.namespace}/${metadata.name}`;
    const allowed = objects[`NetworkPolicy/${id}`].spec.ingress.flatMap(({ ports }) => ports.map(({ port }) => port));
    const [{ ports }] = objects[`Deployment/${id}`].spec.template.spec.containers;
    t.deepEqual(allowed.sort(), ports.map(({ containerPort }) => containerPort).sort());
  }
});

test('other namespaces leave no trace of the shipped ones, and change the checksum of the bootstrap', async (t) => {
  const objects = await render({ gatewayNamespace: 'edge', settings: { 'route-shards': 8 } }, '--namespace=serving');
  const config = objects['ConfigMap/serving/config-portico'];
  delete config.data._example;
  delete config.metadata.labels['app.kubernetes.io/name'];
  t.notRegex(JSON.stringify(objects), /knative-serving|portico-system/);
  const checksumOf = (deployment) => deployment.spec.template.metadata.annotations[CHECKSUM];
  t.not(
    checksumOf(objects['Deployment/edge/portico-gateway']),
    checksumOf(shipped['Deployment/portico-system/portico-gateway']),
  );
});

test("gateways in Serving's own namespace keep every role, and the chart does not take that namespace", async (t) => {
  const objects = await render({ gatewayNamespace: 'knative-serving' });
  t.is(Object.keys(objects).length, Object.keys(shipped).length - 1);
  t.false('Namespace/knative-serving' in objects);
  t.is(objects['RoleBinding/knative-serving/net-portico-gateway'].roleRef.name, 'net-portico-gateway');
});

test('settings may be written as numbers, booleans, lists and maps', async (t) => {
  const typed = {
    'shared-hosts': [{ host: 'apps.example.com', 'path-template': '/{{.Name}}.{{.Namespace}}' }, { host: 'b.test' }],
    'extauthz-max-request-body-bytes': 10_000_000,
    'publish-url': false,
    'upgrade-protocols': ['websocket', 'spdy/3.1'],
    'route-shards': null,
  };
  const config = (await render({ settings: typed }))['ConfigMap/knative-serving/config-portico'];
  t.like(config.data, { 'extauthz-max-request-body-bytes': '10000000', 'publish-url': 'false' });
  t.false('route-shards' in config.data);
  const stdin = yamlOf(config, service('shop/a', { address: '10.0.0.1', port: 80 }), route('shop/cart', 'a'));
  const { code, stdout, stderr } = await netPortico(['render', '-'], { stdin });
  t.is(code, 0, stderr);
  t.true(stdout.includes('/cart.shop'));
});

test('no setting is taken for a near miss of another, and an empty map is a selector', async (t) => {
  const written = {
    ...Object.fromEntries(Object.keys(DEFAULT_SETTINGS).map((key) => [key, 'x'])),
    sharedHosts: 'a.test',
  };
  const objects = await render({ settings: { ...written, 'require-policy': {} } });
  t.like(objects['ConfigMap/knative-serving/config-portico'].data, { ...written, 'require-policy': '{}' });
});

test("each type of Service that can keep the client's address does so", async (t) => {
  for (const [type, policy] of Object.entries({ LoadBalancer: 'Local', NodePort: 'Local', ClusterIP: undefined })) {
    const objects = await render({ services: { public: { type }, private: { type, enabled: true } } });
    for (const name of ['portico', 'portico-private']) {
      t.is(objects[`Service/portico-system/${name}`].spec.externalTrafficPolicy, policy, `${type} ${name}`);
    }
  }
});

test('values that cannot work are refused by name', async (t) => {
  const refusals = [
    [{}, /The value image is empty/, '--set=image='],
    [{ gatewayNamespce: 'edge' }, /gatewayNamespce/],
    [{ setting: { 'require-policy': {} } }, /'setting'/],
    [{ 'require-policy': {} }, /'require-policy'/],
    [{ settings: { 'require-policy': ['shop', 'bank'] } }, /require-policy is a list/],
    [{}, /--set-json 'settings.require-policy={}'/, '--set=settings.require-policy={}'],
    [{ settings: { sharedHosts: [{ host: 'a.test', private: true }] } }, /Write settings.shared-hosts/],
    ...NEAR_MISSES.map(([written, meant]) => [{ settings: { [written]: 'x' } }, new RegExp(`Write settings.${meant}`)]),
    [{ gatewayNamespace: 'Edge' }, /gatewayNamespace/],
    [{ services: { public: { type: 'loadbalancer' } } }, /services.public.type/],
    [{ gateway: { podLabels: { app: 'mine' } } }, /podLabels.app/],
    [{ gateway: { resources: { limits: { memory: '2GB' } } } }, /memory/],
    [{ gateway: { autoscaling: { minReplicas: 20 } } }, /Raise maxReplicas/],
    [{ gateway: { drain: { propagationSeconds: 400 } } }, /Raise deadlineSeconds/],
  ];
  for (const [values, message, ...flags] of refusals) await t.throwsAsync(template(values, ...flags), { message });
  await t.throwsAsync(helm(cluster, ['install', ...RELEASE, IMAGE, '--namespace=default']), {
    message: /must run in Knative Serving's namespace/,
  });
});

test.serial(
  'the chart adopts config/ and replaces no pod, upgrades the CRDs, and leaves the policies behind',
  async (t) => {
    const kubectl = (...args) => cluster.kubectl(args);
    const pods = () => kubectl('get', 'deployments', '--all-namespaces', '--output=jsonpath={.items[*].spec.template}');
    const definition = 'crd/servicepolicies.portico.knative.dev';
    const versions = () => kubectl('get', definition, '--output=jsonpath={.spec.versions}');
    await kubectl('apply', '--filename=config/');
    await kubectl('wait', '--for=condition=Established', definition);
    // Some users apply their settings, and others patch them in.
    await cluster.kubectl(['apply', '--filename=-'], yamlOf(settings({ 'extauthz-host': 'auth.test:9000' })));
    await cluster.configure({ 'shared-hosts': 'apps.example.com' });
    await cluster.apply([namespace('shop'), servicePolicy('shop/staff', { compress: true })]);
    const [before, shippedVersions] = [await pods(), await versions()];

    await helm(cluster, ['install', ...RELEASE, IMAGE, '--take-ownership', '--force-conflicts']);
    t.is(await pods(), before);
    const { data } = await cluster.client.get('/api/v1/namespaces/knative-serving/configmaps/config-portico');
    t.like(data, { 'extauthz-host': 'auth.test:9000', 'shared-hosts': 'apps.example.com' });

    const older = [{ op: 'remove', path: '/spec/versions/0/additionalPrinterColumns' }];
    await kubectl('patch', definition, '--type=json', `--patch=${JSON.stringify(older)}`);
    await helm(cluster, ['upgrade', ...RELEASE, IMAGE, '--force-conflicts', '--values=-'], JSON.stringify(EVERYTHING));
    t.is(await versions(), shippedVersions);
    t.regex(await kubectl('get', 'services', '--namespace=edge'), /portico-private/);

    await helm(cluster, ['uninstall', 'portico', '--namespace=knative-serving']);
    t.is(await pods(), '');
    t.regex(await kubectl('get', 'servicepolicies', '--namespace=shop'), /staff/);
    await t.notThrowsAsync(helm(cluster, ['install', ...RELEASE, IMAGE]));
  },
);

test.serial('the sign-in service can read one Secret, and the controller can only scale it', async (t) => {
  const can = (account, question) => {
    const as = `--as=system:serviceaccount:knative-serving:${account}`;
    const asked = cluster.kubectl(['auth', 'can-i', '--namespace=knative-serving', as, ...question.split(' ')]);
    return asked.then(
      () => true,
      () => false,
    );
  };
  for (const [account, question, answer] of [
    ['portico-sign-in', 'watch secret/portico-sign-in', true],
    ['portico-sign-in', 'update configmap/portico-ended-sessions', true],
    ['portico-sign-in', 'list secrets', false],
    ['portico-sign-in', 'get secret/net-portico-identity', false],
    ['portico-sign-in', 'update configmap/config-portico', false],
    ['net-portico', 'patch deployment/portico-sign-in --subresource=scale', true],
    ['net-portico', 'patch deployment/portico-sign-in', false],
    ['net-portico', 'patch deployment/activator --subresource=scale', false],
  ]) {
    t.is(await can(account, question), answer, `${account}: ${question}`);
  }
});
