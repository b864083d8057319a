// What the chart renders, and what a real API server makes of it. test/image runs its pods.
import { lstatSync, readFileSync } from 'node:fs';
import { cp, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { parse } from 'yaml';
import { VERSION } from '../../hack/release-files.ts';
import { ENVOY_VERSION } from '../../src/cli/dev/envoy.ts';
import { REFERENCE } from '../../src/settings/reference.ts';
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
const WORKLOAD = {
  ...PLACEMENT,
  annotations: { reload: true },
  serviceAccount: { annotations: { role: 'edge' } },
  podDisruptionBudget: { minAvailable: '50%' },
  podSecurityContext: { fsGroup: 2000 },
  securityContext: { readOnlyRootFilesystem: false },
  extraEnv: [{ name: 'MALLOC_ARENA_MAX', value: 2 }],
  extraVolumes: [{ name: 'roots', configMap: { name: 'roots' } }],
  extraVolumeMounts: [{ name: 'roots', mountPath: '/etc/roots' }],
};
const EVERYTHING = {
  gatewayNamespace: 'edge',
  gatewayNamespaceLabels: { gate: 'enabled' },
  commonLabels: { cost: 42 },
  imagePullSecrets: [{ name: 'registry' }],
  openshift: true,
  networkPolicies: true,
  controller: { ...WORKLOAD, replicas: 3, resources: { limits: { cpu: 1 } }, podLabels: { tier: 1 } },
  signIn: WORKLOAD,
  gateway: {
    ...WORKLOAD,
    logLevel: 'info',
    extraArgs: ['--drain-time-s', 60],
    autoscaling: { behavior: { scaleDown: { stabilizationWindowSeconds: 900 } } },
    replicas: 4,
    resources: { limits: { memory: '0.5Gi' } },
    drain: { propagationSeconds: 120, deadlineSeconds: 600 },
  },
  services: {
    public: { type: 'NodePort', externalTrafficPolicy: 'Local', nodePorts: { http: 30080 }, annotations: { on: true } },
    internal: { ipFamilies: ['IPv4'] },
    private: { enabled: true, ports: { http: 0, https: 8443 }, loadBalancerSourceRanges: ['10.1.0.0/16'] },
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
const deploymentsIn = (objects) => Object.values(objects).filter(({ kind }) => kind === 'Deployment');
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
  const monitoring = { podMonitors: true, alerts: true, dashboard: true, interval: '15s', labels: { a: 'b' } };
  const objects = await render({ ...EVERYTHING, monitoring });
  const controller = objects['Deployment/knative-serving/net-portico-controller'].spec;
  const gateway = objects['Deployment/edge/portico-gateway'].spec;
  const signIn = objects['Deployment/knative-serving/portico-sign-in'].spec;
  t.false('replicas' in signIn);
  for (const { metadata, spec } of deploymentsIn(objects)) {
    const pod = spec.template.spec;
    const [{ env, securityContext, volumeMounts }] = pod.containers;
    t.like(metadata.annotations, { reload: 'true' });
    t.like(spec.template.metadata.labels, { cost: '42' });
    t.like(pod, { ...PLACEMENT, imagePullSecrets: [{ name: 'registry' }] });
    t.deepEqual(pod.securityContext, { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' }, fsGroup: 2000 });
    t.like(securityContext, { readOnlyRootFilesystem: false, allowPrivilegeEscalation: false });
    t.deepEqual(
      env.filter(({ name }) => name === 'MALLOC_ARENA_MAX'),
      [{ name: 'MALLOC_ARENA_MAX', value: '2' }],
    );
    t.deepEqual([pod.volumes.at(-1), volumeMounts.at(-1)], [...WORKLOAD.extraVolumes, ...WORKLOAD.extraVolumeMounts]);
    t.is(objects[`ServiceAccount/${metadata.namespace}/${pod.serviceAccountName}`].metadata.annotations.role, 'edge');
    const budget = objects[`PodDisruptionBudget/${metadata.namespace}/${metadata.name}`].spec;
    t.like(budget, { minAvailable: '50%', maxUnavailable: null, selector: spec.selector });
  }
  for (const [key, { metadata }] of Object.entries(objects)) t.is(metadata.labels.cost, '42', key);
  t.is(objects['Namespace/edge'].metadata.labels.gate, 'enabled');
  t.like(controller, { replicas: 3, template: { metadata: { labels: { tier: '1' } } } });
  t.deepEqual(controller.template.spec.containers[0].resources.limits, { cpu: '1', memory: '1Gi' });

  t.like(objects['HorizontalPodAutoscaler/edge/portico-gateway'].spec, {
    minReplicas: 4,
    maxReplicas: 4,
    ...EVERYTHING.gateway.autoscaling,
  });
  t.regex(gateway.template.spec.containers[0].args.join(' '), / --log-level info --drain-time-s 60$/);
  t.is(gateway.template.spec.terminationGracePeriodSeconds, 610);
  t.deepEqual(gateway.template.spec.containers[0].lifecycle.preStop.exec.command.slice(2), ['120', '600']);
  t.regex(objects['ConfigMap/edge/portico-bootstrap'].data['envoy.yaml'], /max_heap_size_bytes: 469762048\n/);

  t.like(objects['Service/edge/portico'], {
    metadata: { annotations: { on: 'true' } },
    spec: { type: 'NodePort', externalTrafficPolicy: 'Local', ports: [{ name: 'http', nodePort: 30080 }] },
  });
  t.like(objects['Service/edge/portico-internal'].spec, { ipFamilyPolicy: 'SingleStack', ipFamilies: ['IPv4'] });
  t.like(objects['Service/edge/portico-private'].spec, { type: 'LoadBalancer' });
  t.deepEqual(objects['Service/edge/portico-private'].spec.ports, [{ name: 'https', port: 8443, targetPort: 8445 }]);
  t.deepEqual(objects['Service/edge/portico-private'].spec.loadBalancerSourceRanges, ['10.1.0.0/16']);

  const monitors = Object.keys(objects).filter((key) => key.startsWith('PodMonitor/'));
  t.is(monitors.length, 3);
  for (const key of monitors) {
    const { metadata, spec } = objects[key];
    const pods = objects[key.replace('PodMonitor', 'Deployment')].spec.template;
    const [{ port, path, ...scraping }] = spec.podMetricsEndpoints;
    t.deepEqual(scraping, { honorLabels: true, interval: '15s' });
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
  for (const { metadata } of deploymentsIn(objects)) {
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

test("the schema takes each setting's default and example, also as people type them", async (t) => {
  const catalog = REFERENCE.flatMap(({ settings }) => settings);
  const typed = {
    'log-level': ' Debug',
    'publish-url': '"No"',
    'service-metrics': 1,
    'route-shards': '8\n',
    _note: 'x',
  };
  for (const written of [
    Object.fromEntries(catalog.map((setting) => [setting.key, setting.default])),
    Object.fromEntries(catalog.map((setting) => [setting.key, setting.example ?? ''])),
    typed,
  ]) {
    const objects = await render({ settings: { ...written, 'require-policy': {} } });
    const texts = Object.fromEntries(Object.entries(written).map(([key, value]) => [key, String(value)]));
    t.like(objects['ConfigMap/knative-serving/config-portico'].data, { ...texts, 'require-policy': '{}' });
  }
});

test("Envoy's workers and the autoscaler's target follow the gateway's CPU", async (t) => {
  for (const [gateway, workers, target] of [
    [{ resources: { requests: { cpu: 1 } } }, 2, 100],
    [{ resources: { requests: { cpu: 2 }, limits: { cpu: null } } }, 2, 70],
    [{ resources: { requests: { cpu: '8000m' } } }, 8, 70],
    [{ resources: { requests: { cpu: 2.5 } } }, 3, 84],
    [{ resources: { requests: { cpu: 1 }, limits: { cpu: 4 } } }, 4, 100],
    [{ resources: { requests: { cpu: '500m' }, limits: { cpu: '.5' } } }, 1, 70],
    [{ resources: { requests: { cpu: 8 } }, workers: 4 }, 4, 35],
    [{ autoscaling: { targetCPUUtilizationPercentage: 400 } }, 2, 400],
  ]) {
    const objects = await render({ gateway });
    const [{ args }] = objects['Deployment/portico-system/portico-gateway'].spec.template.spec.containers;
    const [{ resource }] = objects['HorizontalPodAutoscaler/portico-system/portico-gateway'].spec.metrics;
    const rendered = [Number(args[args.indexOf('--concurrency') + 1]), resource.target.averageUtilization];
    t.deepEqual(rendered, [workers, target], JSON.stringify(gateway));
  }
});

test('a global registry takes the place of the one in each image', async (t) => {
  const global = { imageRegistry: 'mirror.test/cache/', imagePullSecrets: ['mirror'] };
  for (const [image, mirrored] of Object.entries({
    'ghcr.io/org/portico@sha256:00': 'mirror.test/cache/org/portico@sha256:00',
    'localhost:5000/portico:1': 'mirror.test/cache/portico:1',
    'org/portico:1': 'mirror.test/cache/org/portico:1',
    'mirror.test/cache/portico:1': 'mirror.test/cache/portico:1',
  })) {
    const objects = await render({ global, imagePullSecrets: [{ name: 'own' }] }, `--set=image=${image}`);
    const pods = deploymentsIn(objects).map(({ spec }) => spec.template.spec);
    const images = pods.map(({ containers }) => containers[0].image);
    t.deepEqual(images, [mirrored, `mirror.test/cache/envoyproxy/envoy:v${ENVOY_VERSION}`, mirrored]);
    for (const { imagePullSecrets } of pods) t.deepEqual(imagePullSecrets, [{ name: 'mirror' }, { name: 'own' }]);
  }
});

test('the CRDs, a disruption budget and the autoscaler can be left out', async (t) => {
  const objects = await render({
    crds: { enabled: false },
    signIn: { podDisruptionBudget: { enabled: false } },
    gateway: { autoscaling: { external: true } },
  });
  t.deepEqual(
    Object.keys(shipped).filter((key) => !(key in objects)),
    [
      'CustomResourceDefinition/servicepolicies.portico.knative.dev',
      'CustomResourceDefinition/dispatchers.portico.knative.dev',
      'HorizontalPodAutoscaler/portico-system/portico-gateway',
      'PodDisruptionBudget/knative-serving/portico-sign-in',
    ],
  );
  t.false('replicas' in objects['Deployment/portico-system/portico-gateway'].spec);
});

test('a copy without symbolic links, as Flux makes of a Git source, is told to use the packaged chart', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'portico-chart-'));
  t.teardown(() => rm(folder, { recursive: true }));
  const copy = join(folder, 'copy');
  await cp(RELEASE[1], copy, { recursive: true, filter: (path) => !lstatSync(path).isSymbolicLink() });
  await t.throwsAsync(helm(undefined, ['template', ...RELEASE.with(1, copy), IMAGE]), { message: /packaged chart/ });

  await helm(undefined, ['package', RELEASE[1], `--destination=${folder}`]);
  const archive = join(folder, `net-portico-${VERSION}.tgz`);
  t.is(await helm(undefined, ['template', ...RELEASE.with(1, archive), IMAGE]), await template({}));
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
    [{ settings: { logLevel: 'debug' } }, /Write settings.log-level/],
    [{ settings: { colour: 'blue' } }, /settings.colour is not a setting/],
    [{ settings: { 'log-level': 'verbose' } }, /log-level.*'debug', 'info'/s],
    [{ settings: { 'publish-url': 'never' } }, /publish-url.*true, false/s],
    [{ settings: { 'trusted-hops-count': -1 } }, /trusted-hops-count.*minimum/s],
    [{ gateway: { resources: { requests: { memory: '4Gi' } } } }, /gateway.resources.requests.memory is 4Gi.* 2Gi/],
    [{ controller: { resources: { limits: { cpu: '50m' } } } }, /controller.resources.requests.cpu is 100m/],
    [{ gateway: { autoscaling: { targetCPUUtilizationPercentage: 800 } } }, /only 800% of its CPU request/],
    [{ gateway: { extraArgs: ['--concurrency', 8] } }, /gateway.workers/],
    [
      { signIn: { podDisruptionBudget: { minAvailable: 1, maxUnavailable: 1 } } },
      /signIn.podDisruptionBudget has both/,
    ],
    [{ services: { private: { enabled: true, ipFamilyPolicy: 'PreferDualStack' } } }, /would admit everybody/],
    [{ services: { private: { enabled: true, ipFamilies: ['IPv6'] } } }, /would admit everybody/],
    [{ services: { public: { ports: { http: 0, https: 0 } } } }, /turns off both ports/],
    [{ services: { internal: { ports: { http: 81 } } } }, /internal.*'ports'/],
    [{ commonLabels: { app: 'mine' } }, /commonLabels.app/],
    [{ monitoring: { interval: '5m' } }, /monitoring.interval/],
    [{}, /kubeVersion/, '--kube-version=1.30.9'],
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

test.serial('turning the autoscaler off and on again never leaves the gateways with fewer pods', async (t) => {
  const gateways = ['--namespace=portico-system', 'deployment/portico-gateway'];
  const replicas = async () =>
    Number(await cluster.kubectl(['get', ...gateways, '--output=jsonpath={.spec.replicas}']));
  const upgrade = (...flags) => helm(cluster, ['upgrade', ...RELEASE, IMAGE, ...flags]);
  // No autoscaler runs here. Like one, `kubectl scale` takes the field over through the subresource.
  const autoscale = (count) => cluster.kubectl(['scale', ...gateways, `--replicas=${count}`]);

  await autoscale(3);
  await upgrade('--set=gateway.autoscaling.enabled=false,gateway.replicas=5', '--force-conflicts');
  t.is(await replicas(), 5);
  t.is(await cluster.kubectl(['get', 'hpa', '--namespace=portico-system']), '');
  await upgrade();
  t.is(await replicas(), 5);
  await autoscale(7);
  await upgrade();
  t.is(await replicas(), 7);
});
