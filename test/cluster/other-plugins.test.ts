// What doctor finds of another plugin. That plugin's objects are written here as its source makes them.
import test from 'ava';
import { INGRESS_CLASS } from '../../src/api/names.ts';
import { netPortico } from '../harness/command.ts';
import { configMap, servicePolicy } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { ECHO_IMAGE, knativeService, serviceReady } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

const ISTIO = 'istio.ingress.networking.knative.dev';
const KOURIER = 'kourier.ingress.networking.knative.dev';
const OF_KOURIER = { 'networking.knative.dev/ingress-provider': 'kourier' };
const KINDS = {
  VirtualService: ['networking.istio.io', 'v1beta1', 'virtualservices'],
  Gateway: ['networking.istio.io', 'v1beta1', 'gateways'],
  HTTPProxy: ['projectcontour.io', 'v1', 'httpproxies'],
  HTTPRoute: ['gateway.networking.k8s.io', 'v1', 'httproutes'],
};

let portico;
let cluster;

const definitionOf = ([kind, [group, version, plural]]) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved, for a test' } },
  spec: {
    group,
    names: { kind, plural },
    scope: 'Namespaced',
    versions: [{ name: version, served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
});

async function madeFor(owner, kind, name) {
  const { apiVersion, metadata } = await portico.object(`shop/${owner}`);
  const ownerReferences = [{ apiVersion, kind: 'Ingress', name: owner, uid: metadata.uid, controller: true }];
  return {
    apiVersion: KINDS[kind].slice(0, 2).join('/'),
    kind,
    metadata: { namespace: 'shop', name, ownerReferences },
  };
}

/** It is paused, so it makes no pods. */
const kourierDeployment = (namespace, name, env = []) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { namespace, name, labels: OF_KOURIER },
  spec: {
    paused: true,
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'main', image: 'kourier', env }] } },
  },
});

async function findings() {
  const { json } = await netPortico(['doctor', '-o', 'json', '--kubeconfig', cluster.kubeconfig]);
  return json.findings.filter(({ check }) => ['other plugins', 'Kourier'].includes(check));
}
const summary = async () => (await findings()).map(({ level, message }) => `${level}: ${message}`).join('\n');
const take = ({ fix }) => cluster.kubectl(fix.split(' ').slice(1));

async function giveClass(ingressClass) {
  await cluster.configure({ 'ingress-class': ingressClass }, 'config-network');
  for (const id of ['shop/staff', 'shop/open']) {
    await waitFor(`${id} to have the class ${ingressClass}`, async () => {
      const { metadata } = await portico.object(id);
      return metadata.annotations['networking.knative.dev/ingress.class'] === ingressClass;
    });
    if (ingressClass === INGRESS_CLASS) await serviceReady(portico, id);
  }
}

test.before(async () => {
  portico = await porticoCluster({
    serving: { 'config-network': { 'ingress-class': ISTIO } },
    settings: { 'trusted-hops-count': '1' },
    images: ECHO_IMAGE,
  });
  cluster = portico.cluster;
  await portico.apply(
    servicePolicy('shop/office', { sourceRanges: ['192.0.2.0/24'] }),
    knativeService('shop/staff', { labels: { 'portico.knative.dev/policy': 'office' } }),
    knativeService('shop/open'),
  );
  await giveClass(ISTIO);
});
test.after.always(() => portico?.stop());

test.serial('what a plugin leaves when the class changes is named, with the command that deletes it', async (t) => {
  t.deepEqual(await findings(), [], 'a cluster that lacks these kinds');
  await cluster.apply(Object.entries(KINDS).map(definitionOf));
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  const ownerless = await madeFor('staff', 'VirtualService', 'by-hand');
  delete ownerless.metadata.ownerReferences;
  await portico.apply(
    ownerless,
    await madeFor('staff', 'VirtualService', 'staff-ingress'),
    await madeFor('staff', 'VirtualService', 'staff-mesh'),
    await madeFor('open', 'VirtualService', 'open-ingress'),
    await madeFor('staff', 'Gateway', 'staff-3797421420'),
    await madeFor('staff', 'HTTPProxy', 'staff-contour-external-staff.shop.example.com'),
    await madeFor('staff', 'HTTPRoute', 'staff.shop.example.com'),
  );
  t.deepEqual(await findings(), [], 'they are in use');

  await giveClass(INGRESS_CLASS);
  const found = await findings();
  t.deepEqual(
    found.map(({ level, fix }) => `${level}: ${fix.replace('kubectl -n shop delete ', '')}`),
    [
      'warning: virtualservices.networking.istio.io open-ingress',
      'error: virtualservices.networking.istio.io staff-ingress staff-mesh',
      'error: gateways.networking.istio.io staff-3797421420',
      'error: httpproxies.projectcontour.io staff-contour-external-staff.shop.example.com',
      'error: httproutes.gateway.networking.k8s.io staff.shop.example.com',
    ],
  );
  t.regex(found[1].message, /^net-istio .* shop\/staff, .*without their protection/);
  for (const finding of found) await take(finding);
  t.deepEqual(await findings(), []);
});

test.serial("Kourier's gateway is named for as long as it runs", async (t) => {
  await portico.apply(kourierDeployment('kourier-system', '3scale-kourier-gateway'));
  const [running, ...others] = await findings();
  t.deepEqual([running.level, others], ['error', []]);
  t.regex(running.message, /may serve shop\/staff without their protection/);
  await take(running);
  t.deepEqual(await findings(), []);
});

test.serial("a limit on Kourier's load balancer that ours lacks is an error", async (t) => {
  const balancer = (annotations, more) => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace: 'kourier-system', name: 'kourier', labels: OF_KOURIER, annotations },
    spec: { type: 'LoadBalancer', ports: [{ port: 80 }], ...more },
  });
  await portico.apply(balancer({}, { loadBalancerSourceRanges: ['192.0.2.0/24'] }));
  t.regex(await summary(), /^error: .* has loadBalancerSourceRanges, while "portico-system\/portico" is open/);
  await portico.apply(balancer({ 'networking.gke.io/load-balancer-type': 'Internal' }));
  t.regex(await summary(), /^error: .* has the annotation networking.gke.io/);
  await portico.apply(balancer({}));
  t.is(await summary(), '');
});

test.serial('authorization that only one of the two plugins has is an error', async (t) => {
  const authorization = { 'extauthz-host': 'auth.auth.svc.cluster.local:9000' };
  const controller = (...env) => kourierDeployment('knative-serving', 'net-kourier-controller', env);
  await portico.apply(controller({ name: 'KOURIER_EXTAUTHZ_HOST', value: authorization['extauthz-host'] }));
  t.regex(await summary(), /^error: the variables KOURIER_EXTAUTHZ_\* .* net-portico asks none$/);
  await portico.apply(controller(), configMap('config-kourier', authorization));
  t.regex(await summary(), /^error: the keys extauthz-\* of config-kourier .* net-portico asks none$/);
  await cluster.configure(authorization);
  t.is(await summary(), '');

  await giveClass(KOURIER);
  await cluster.configure({ 'extauthz-host': null }, 'config-kourier');
  t.is(await summary(), 'error: Kourier serves shop/open, shop/staff, and asks no authorization server');
});
