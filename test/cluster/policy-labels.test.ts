// The places where people put the policy label, under unmodified Knative Serving. Each check is made on both layouts.
import test from 'ava';
import { DISPATCHERS, EVENTS, INGRESS_CLASS, POLICY_LABEL, SERVICE_POLICIES } from '../../src/api/names.ts';
import { netPortico } from '../harness/command.ts';
import { dispatcher } from '../harness/dispatchers.ts';
import { LAYOUTS } from '../harness/gateway.ts';
import { servicePolicy, withPolicy } from '../harness/objects.ts';
import { answersWith } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { DOMAIN_MAPPINGS, ECHO_IMAGE, KNATIVE_SERVICES, knativeService, serviceReady } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

const KOURIER = 'kourier.ingress.networking.knative.dev';
const CLASS = 'networking.knative.dev/ingress.class';
const NOBODY_HERE = { sourceRanges: ['192.0.2.0/24'] };
let portico;

test.before(async () => {
  portico = await porticoCluster({
    serving: { 'config-network': { 'autocreate-cluster-domain-claims': 'true' } },
    settings: { 'shared-hosts': 'apps.example.com', 'use-remote-address': 'true' },
    images: { ...ECHO_IMAGE, crashing: [process.execPath, '--eval', 'process.exit(1)'] },
  });
});
test.after.always(() => portico?.stop());

async function doctor() {
  const { json } = await netPortico(['doctor', '-o', 'json', '--kubeconfig', portico.cluster.kubeconfig]);
  return json.findings.map(({ level, message, fix }) => `${level}: ${message}; ${fix}`).join('\n');
}

function mapping(id, ref, metadata) {
  const [namespace, name] = id.split('/');
  const { apiVersion, kind } = DOMAIN_MAPPINGS;
  return { apiVersion, kind, metadata: { namespace, name, ...metadata }, spec: { ref } };
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  // Each layout has a namespace of its own, whose one Service goes through all the tests.
  const space = `shop-${shards}`;
  const id = `${space}/cart`;
  const [OWN_HOST, MOUNT] = [`http://cart.${space}.example.com/`, `http://apps.example.com/${id}/`];
  const TO_CART = { apiVersion: KNATIVE_SERVICES.apiVersion, kind: 'Service', name: 'cart' };
  const kubectl = (...args) => portico.cluster.kubectl([`--namespace=${space}`, ...args]);
  const patch = (target, change) => kubectl('patch', target, '--type=merge', `--patch=${JSON.stringify(change)}`);
  const label = (target, name) => patch(target, { metadata: { labels: withPolicy(name) } });
  const untilPolicy = (status, message) => portico.until(`${space}/staff`, status, message, SERVICE_POLICIES);
  const everyWay = (expected) => Promise.all([OWN_HOST, MOUNT].map((url) => answersWith(portico, url, expected)));
  const step = (title, body) => test.serial(`${layout}: ${title}`, body);

  step('the label counts while traffic names a revision that is missing', async (t) => {
    await portico.cluster.configure({ 'route-shards': shards });
    await portico.apply(knativeService(id), servicePolicy(`${space}/staff`, NOBODY_HERE));
    await serviceReady(portico, id);
    await everyWay('cart-v1');

    await patch('ksvc/cart', { spec: { traffic: [{ revisionName: 'cart-missing', percent: 100 }] } });
    await portico.until(id, 'False', /cart-missing/, KNATIVE_SERVICES);
    await label('ksvc/cart', 'staff');
    await everyWay(403);
    t.false(POLICY_LABEL in (await portico.object(id)).metadata.labels, 'Serving has not written the KIngress');
    await kubectl('wait', 'servicepolicy/staff', '--for=jsonpath={.status.services}=1', '--timeout=60s');
    await untilPolicy('True');
  });

  step('so do mount: "false" and the cluster-local label', async (t) => {
    await patch('ksvc/cart', { metadata: { annotations: { 'portico.knative.dev/mount': 'false' } } });
    await answersWith(portico, MOUNT, 404);
    await patch('ksvc/cart', { metadata: { labels: { 'networking.knative.dev/visibility': 'cluster-local' } } });
    await answersWith(portico, OWN_HOST, 404);
    t.true((await portico.object(id)).spec.rules.some(({ visibility }) => visibility === 'ExternalIP'));
    const labels = { 'networking.knative.dev/visibility': null, ...withPolicy(null) };
    await patch('ksvc/cart', { metadata: { labels, annotations: { 'portico.knative.dev/mount': null } } });
    await everyWay('cart-v1');

    // Knative's way to hide one target of a Route is a label on that target's Kubernetes Service.
    await kubectl('label', 'service/cart', 'networking.knative.dev/visibility=cluster-local');
    await everyWay(404);
    await kubectl('label', 'service/cart', 'networking.knative.dev/visibility-');
    await everyWay('cart-v1');
  });

  step('the label counts while a revision crashes, and while Serving does not even write the Route', async (t) => {
    const traffic = [{ revisionName: 'cart-bad', percent: 100 }];
    await patch('ksvc/cart', { spec: knativeService(id, { version: 'bad', image: 'crashing', traffic }).spec });
    await waitFor('the crash', async () => {
      // Serving watches no pods, and so notices a crash only when something else has it look at the revision.
      await kubectl('annotate', '--overwrite', 'deployment/cart-bad-deployment', `looked-at=${Date.now()}`);
      return /exit|ExitCode|failed/i.test(await kubectl('get', 'revision/cart-bad'));
    });
    await label('ksvc/cart', 'staff');
    await everyWay(403);
    t.false(POLICY_LABEL in (await portico.object(id)).metadata.labels);
    await label('ksvc/cart', null);
    await everyWay('cart-v1');

    // The name cart-v1 is taken by a revision with another spec.
    await patch('ksvc/cart', { spec: knativeService(id, { image: 'crashing', traffic }).spec });
    await portico.until(id, 'False', /"cart-v1" is taken|conflicting|same name/i, KNATIVE_SERVICES);
    await label('ksvc/cart', 'staff');
    await everyWay(403);
    t.notRegex(await kubectl('get', 'route/cart', '--show-labels'), /portico/);
    await label('ksvc/cart', null);
    await patch('ksvc/cart', { spec: { ...knativeService(id, { version: 'v2' }).spec, traffic: null } });
    await everyWay('cart-v2');
  });

  step('the label in the template or on a revision closes the Service, and says where it belongs', async (t) => {
    await label('revision/cart-v2', 'staff');
    await everyWay(503);
    await untilPolicy('False', /is on the revision "shop-\d+\/cart-v2"/);

    await patch('ksvc/cart', { spec: { template: { metadata: { name: 'cart-v3', labels: withPolicy('staff') } } } });
    const FIX = /is in spec.template of Service .* put it into the metadata of Service "shop-\d+\/cart"/;
    t.is((await portico.until(id, 'False', FIX, KNATIVE_SERVICES)).reason, 'InvalidPolicy');
    t.is((await untilPolicy('False', FIX)).reason, 'MisplacedLabel');
    await everyWay(503);
    t.regex(await doctor(), FIX);

    await label('ksvc/cart', 'staff');
    await serviceReady(portico, id);
    await untilPolicy('True');
    await everyWay(403);
    await patch('ksvc/cart', {
      metadata: { labels: withPolicy(null) },
      spec: { template: { metadata: { name: 'cart-v4', labels: null } } },
    });
    await everyWay('cart-v4');
  });

  step("the label on the Kubernetes Service closes the Service, but Serving's leftover copy does not", async (t) => {
    const FIX = /is on the Kubernetes Service "shop-\d+\/cart".* put it into the metadata of Service "shop-\d+\/cart"/;
    await label('ksvc/cart', 'staff');
    await waitFor("Serving's copy", async () => /policy=staff/.test(await kubectl('get', 'svc/cart', '--show-labels')));
    await everyWay(403);
    await label('ksvc/cart', null);
    await everyWay('cart-v4');
    t.regex(await kubectl('get', 'service/cart', '--show-labels'), /policy=staff/);
    t.notRegex(await doctor(), /Kubernetes Service/);
    await kubectl('label', 'service/cart', `${POLICY_LABEL}-`);

    for (const [verb, message] of [
      ['label', FIX],
      ['annotate', /is on the Kubernetes Service/],
    ]) {
      await kubectl(verb, 'service/cart', `${POLICY_LABEL}=staff`);
      await everyWay(503);
      t.is((await portico.until(id, 'False', message, KNATIVE_SERVICES)).reason, 'InvalidPolicy');
      t.is((await untilPolicy('False', message)).reason, 'MisplacedLabel');
      await label('ksvc/cart', 'staff');
      await everyWay(403);
      await label('ksvc/cart', null);
      await kubectl(verb, 'service/cart', `${POLICY_LABEL}-`);
      await everyWay('cart-v4');
    }
  });

  step('the label on a DomainMapping or a Dispatcher closes that way in, until the target has it', async (t) => {
    const [mapped, dispatched] = [`mapped-${shards}.test`, `dispatched-${shards}.test`];
    const site = dispatcher(`${space}/site`, [{ path: '/', service: 'cart' }]);
    await portico.apply(
      mapping(`${space}/${mapped}`, TO_CART, { labels: withPolicy('staff') }),
      site,
      mapping(`${space}/${dispatched}`, { apiVersion: site.apiVersion, kind: site.kind, name: 'site' }),
    );
    await portico.until(
      `${space}/${mapped}`,
      'False',
      /is on DomainMapping .* metadata of the Service/,
      DOMAIN_MAPPINGS,
    );
    await answersWith(portico, `http://${dispatched}/`, 'cart-v4');
    await label('dispatcher/site', 'staff');
    await portico.until(`${space}/site`, 'False', /is on Dispatcher .* metadata of the Service/, DISPATCHERS);
    for (const host of [mapped, dispatched]) await answersWith(portico, `http://${host}/`, 503);
    t.is((await untilPolicy('False')).reason, 'MisplacedLabel');

    await label('ksvc/cart', 'staff');
    for (const host of [mapped, dispatched]) await answersWith(portico, `http://${host}/`, 403);
    await untilPolicy('True');
    await kubectl('delete', 'domainmappings,dispatchers', '--all');
  });

  step('a policy is not Ready while another class serves its Service, and doctor names it', async (t) => {
    const enforced = `- {namespace-selector: kubernetes.io/metadata.name=${space}, spec: {sourceRanges: [10.9.9.9]}}`;
    await portico.cluster.configure({ 'enforced-policies': enforced, 'shadow-ingress-class': KOURIER });
    for (const other of [KOURIER, 'istio.ingress.networking.knative.dev']) {
      await patch('ksvc/cart', { metadata: { annotations: { [CLASS]: other } } });
      t.is((await untilPolicy('False', new RegExp(`"${id}" \\(class ${other}`))).reason, 'OtherIngressClass');
      const findings = await doctor();
      t.regex(findings, new RegExp(`^error: ServicePolicy "${space}/staff": another ingress .*"${id}"`, 'm'));
      t.regex(findings, new RegExp(`^error: enforced-policies\\[0\\]: another ingress .*"${id}"`, 'm'));
    }
    await patch('ksvc/cart', { metadata: { annotations: { [CLASS]: INGRESS_CLASS } } });
    await untilPolicy('True');
    await portico.cluster.configure({ 'enforced-policies': null, 'shadow-ingress-class': null });
  });

  step("a label that the Service's owner takes off raises an Event, and the advice names that owner", async (t) => {
    const owner = JSON.parse(await kubectl('create', 'configmap', 'iris', '--output=json'));
    const reference = { apiVersion: 'v1', kind: 'ConfigMap', name: 'iris', uid: owner.metadata.uid, controller: true };
    await patch('ksvc/cart', { metadata: { ownerReferences: [reference] } });
    await label('ksvc/cart', null);
    const ADVICE = /ConfigMap "iris", which replaces the labels of Service "shop-\d+\/cart"/;
    const event = await waitFor('the Event', async () =>
      (await portico.cluster.client.list(EVENTS, { namespace: space })).find(({ message }) => ADVICE.test(message)),
    );
    t.like(event, { type: 'Warning', reason: 'PolicyRemoved', involvedObject: { kind: 'Service', name: 'cart' } });
    await everyWay('cart-v4');
    t.regex(await doctor(), ADVICE);
  });

  step("sourceRanges is closed while the load balancer's Service would hide the client", async (t) => {
    const trafficPolicy = (externalTrafficPolicy) =>
      portico.cluster.client.patch('/api/v1/namespaces/portico-system/services/portico', {
        spec: { externalTrafficPolicy },
      });
    await portico.apply(servicePolicy(`${space}/staff`, { sourceRanges: ['10.0.0.0/8', portico.cluster.nodeAddress] }));
    await portico.cluster.configure({ 'use-remote-address': null });
    await label('ksvc/cart', 'staff');
    await untilPolicy('False', /set use-remote-address/);
    await everyWay(503);

    await trafficPolicy('Cluster');
    await portico.cluster.configure({ 'use-remote-address': 'true' });
    await untilPolicy('False', /"portico-system\/portico" replaces a client's address/);
    await everyWay(503);
    t.is(await portico.reach(`http://cart.${space}.svc.cluster.local/`, {}, portico.local), 'cart-v4');

    await trafficPolicy('Local');
    await untilPolicy('True');
    await everyWay('cart-v4');
    await kubectl('delete', 'ksvc,servicepolicies', '--all');
  });
}
