// The kind ServicePolicy on a real API server, which gets its CRD while the controller runs.
import test from 'ava';
import { EVENTS, pathOf, SERVICE_POLICIES } from '../../src/api/names.ts';
import { parseServicePolicy } from '../../src/settings/policy.ts';
import { readManifestFile } from '../harness/cluster/manifests.ts';
import { netPortico } from '../harness/command.ts';
import { route, service, servicePolicy, withPolicy } from '../harness/objects.ts';
import { answersWith, everyGateway } from '../harness/pods.ts';
import { EVERY_FIELD } from '../harness/policies.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { waitFor } from '../harness/wait.ts';

const OPTIONAL = readManifestFile(inRepository('config/110-service-policy.yaml'));
const DEFINITION = OPTIONAL.find(({ kind }) => kind === 'CustomResourceDefinition');
const CART = 'http://cart.shop.example.com/';
let portico;
let backend;

const kubectl = (...args) => portico.cluster.kubectl(['--namespace=shop', ...args]);
const untilPolicy = (id, status, message) => portico.until(id, status, message, SERVICE_POLICIES);

/** This request asks for no validation of fields, as many clients do not. It stores nothing. */
function tryToCreate(body) {
  const path = `${pathOf(SERVICE_POLICIES, { namespace: 'shop' })}?dryRun=All&fieldValidation=Ignore`;
  return portico.cluster.client.request('POST', path, { body });
}

/** Returns a copy of the value for each of its fields, in which that field has lost its last letter. */
function misspellings(value) {
  if (typeof value !== 'object') return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    if (Array.isArray(value)) return misspellings(inner).map((changed) => value.with(Number(key), changed));
    const { [key]: _, ...others } = value;
    // The keys below "set" are the names of headers.
    const deeper = key === 'set' ? [] : misspellings(inner).map((changed) => ({ ...others, [key]: changed }));
    return [{ ...others, [key.slice(0, -1)]: inner }, ...deeper];
  });
}

test.before(async () => {
  const optionalNames = OPTIONAL.map(({ metadata }) => metadata.name);
  portico = await porticoCluster({
    settings: { 'use-remote-address': 'true' },
    edit: (objects) => objects.filter(({ metadata }) => !optionalNames.includes(metadata.name)),
  });
  backend = await portico.backend(undefined, 'cart');
});
test.after.always(() => {
  backend?.stop();
  return portico?.stop();
});

test.serial('without the CRD, a Service that names a policy is closed, and the others are served', async (t) => {
  const cart = route('shop/cart', 'cart-1', { labels: withPolicy('staff') });
  await portico.apply(service('shop/cart-1', backend), cart, route('shop/open', 'cart-1'));
  t.is((await portico.until('shop/cart', 'False', /have the operator add its CRD/)).reason, 'InvalidPolicy');
  await portico.ready('shop/open');
  await answersWith(portico, CART, 503);
  await portico.cluster.install(OPTIONAL);
  await portico.apply(servicePolicy('shop/staff', { sourceRanges: ['192.0.2.0/24'] }));
});

test.serial('the API server takes every field, and refuses each one that is misspelt', async (t) => {
  const policy = servicePolicy('shop/trial', EVERY_FIELD);
  t.deepEqual((await tryToCreate(policy)).spec, EVERY_FIELD);
  t.false('fault' in parseServicePolicy(policy));

  const misspelt = misspellings(EVERY_FIELD).map((spec) => ({ ...policy, spec }));
  t.true(misspelt.length > 25);
  const unindented = { ...policy, spec: {}, sourceRanges: ['10.0.0.0/8'] };
  for (const mistake of [...misspelt, unindented]) {
    await t.throwsAsync(
      tryToCreate(mistake),
      { message: /unknown or empty field|Required value/ },
      JSON.stringify(mistake),
    );
    t.true('fault' in parseServicePolicy(mistake), JSON.stringify(mistake));
  }
});

test.serial('the API server refuses a field that has come out empty, and a value that is none', async (t) => {
  const mistakes = [
    { sourceRanges: null },
    { sourceRanges: [] },
    { sourceRanges: ['10.0.0.0/33'] },
    { authentication: null },
    { authentication: {} },
    { authentication: { provider: 'corp', allow: null } },
    { authentication: { provider: 'corp', allow: [] } },
    { authentication: { provider: 'corp', publicPaths: ['/static/*'] } },
    { rateLimit: { requests: 0, per: '1m' } },
  ];
  for (const spec of mistakes) {
    await t.throwsAsync(
      tryToCreate(servicePolicy('shop/trial', spec)),
      { message: /is invalid/ },
      JSON.stringify(spec),
    );
  }
});

test.serial('kubectl explain has words for every field', async (t) => {
  const undescribed = (schema, path) =>
    Object.entries(schema.properties ?? schema.items?.properties ?? {}).flatMap(([name, field]) => [
      ...(field.description ? [] : [`${path}.${name}`]),
      ...undescribed(field, `${path}.${name}`),
    ]);
  const { spec, status } = DEFINITION.spec.versions[0].schema.openAPIV3Schema.properties;
  t.deepEqual([...undescribed(spec, 'spec'), ...undescribed(status, 'status')], []);
  const explained = await waitFor('the schema', () => kubectl('explain', 'servicepolicy.spec.sourceRanges'));
  t.regex(explained, /The addresses that may call/);
});

test.serial(
  "a namespace's editors may write policies but not their status, and its viewers may read them",
  async (t) => {
    await kubectl('create', 'rolebinding', 'editor', '--clusterrole=edit', '--user=editor');
    await kubectl('create', 'rolebinding', 'viewer', '--clusterrole=view', '--user=viewer');
    const may = async (user, verb, more) => {
      const resourceAttributes = {
        namespace: 'shop',
        group: 'portico.knative.dev',
        resource: 'servicepolicies',
        verb,
        ...more,
      };
      const body = { spec: { user, resourceAttributes } };
      const review = await portico.cluster.client.request(
        'POST',
        '/apis/authorization.k8s.io/v1/subjectaccessreviews',
        { body },
      );
      return review.status.allowed;
    };
    await waitFor('the roles to be aggregated', async () => (await may('editor', 'create')) && may('viewer', 'list'));
    t.false(await may('viewer', 'create'));
    t.false(await may('editor', 'patch', { subresource: 'status' }));
    t.false(await may('editor', 'create', { namespace: 'default' }));
  },
);

test.serial('the controller notices the CRD, and Ready means that every gateway enforces the policy', async (t) => {
  await kubectl('wait', 'servicepolicy/staff', '--for=jsonpath={.status.services}=1', '--timeout=90s');
  await kubectl('wait', 'servicepolicy/staff', '--for=condition=Ready', '--timeout=90s');
  t.is(await everyGateway(portico, CART), 403);
  t.regex(await kubectl('get', 'servicepolicies'), /^NAME +PROVIDER +SERVICES +READY +REASON +AGE\nstaff +1 +True /);

  await portico.apply(servicePolicy('shop/staff', { sourceRanges: [portico.cluster.nodeAddress] }));
  await untilPolicy('shop/staff', 'True');
  t.is(await everyGateway(portico, CART), 'cart');
});

test.serial('a policy that cannot be enforced says why, in its status, in an Event and in doctor', async (t) => {
  await portico.apply(servicePolicy('shop/staff', { authentication: { provider: 'absent' } }));
  const { reason, message } = await untilPolicy('shop/staff', 'False', /^spec.authentication.provider: .*"absent"/);
  t.is(reason, 'InvalidPolicy');
  t.deepEqual(Object.keys((await portico.object('shop/staff', SERVICE_POLICIES)).status), [
    'conditions',
    'observedGeneration',
  ]);
  await answersWith(portico, CART, 503);
  await waitFor('its Event', async () => {
    const items = await portico.cluster.client.list(EVENTS, { namespace: 'shop' });
    return items.some((event) => event.involvedObject.kind === 'ServicePolicy' && event.message === message);
  });
  const { code, stdout } = await netPortico(['doctor', '--kubeconfig', portico.cluster.kubeconfig]);
  t.is(code, 1);
  t.regex(stdout, /^error +policies +ServicePolicy "shop\/staff": spec.authentication.provider/m);
});

test.serial('a field that kubectl apply drops for being empty closes the Service', async (t) => {
  const apply = (spec) =>
    portico.cluster.kubectl(['apply', '--filename=-'], JSON.stringify(servicePolicy('shop/staff', spec)));
  await apply({ authentication: null, sourceRanges: ['192.0.2.0/24'] });
  await untilPolicy('shop/staff', 'False', /^spec.authentication: was applied empty/);
  await apply({ sourceRanges: null, compress: true });
  await untilPolicy('shop/staff', 'False', /^spec.sourceRanges: was applied empty/);
  t.deepEqual((await portico.object('shop/staff', SERVICE_POLICIES)).spec, { compress: true });
  t.is(await everyGateway(portico, CART), 503);

  // The spec is the same as before, so this brings no new generation.
  await apply({ compress: true });
  await untilPolicy('shop/staff', 'True');
  t.is(await everyGateway(portico, CART), 'cart');
  await portico.remove(servicePolicy('shop/staff', {}));
});

test.serial('explain takes the address of a client', async (t) => {
  await portico.apply(servicePolicy('shop/staff', { sourceRanges: ['192.0.2.0/24'] }));
  await untilPolicy('shop/staff', 'True');
  const from = (address) =>
    netPortico(['explain', CART, '--from', address, '--kubeconfig', portico.cluster.kubeconfig]);
  const [inside, outside] = await Promise.all([from('192.0.2.7'), from('198.51.100.1')]);
  t.deepEqual([inside.code, outside.code], [0, 1]);
  t.regex(outside.stdout, /403 from the gateway.*Policy +ServicePolicy "shop\/staff".*an address in 192.0.2.0\/24/s);
});

test.serial('deleting the CRD closes the Service', async (t) => {
  await portico.cluster.client.delete(
    `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${DEFINITION.metadata.name}`,
  );
  await answersWith(portico, CART, 503);
  t.is(await everyGateway(portico, 'http://open.shop.example.com/'), 'cart');
});
