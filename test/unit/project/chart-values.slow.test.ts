// Values as people write them, after Helm has read them as YAML 1.1. These tests need Helm, but no cluster.
import { join } from 'node:path';
import test from 'ava';
import { parseSettings } from '../../../src/settings/settings.ts';
import { scratchFolder, yamlOf } from '../../harness/command.ts';
import { helm, objectsIn, RELEASE } from '../../harness/helm.ts';
import { scriptedApi } from '../../harness/scripted-api.ts';

const TEMPLATE = ['template', ...RELEASE, '--set=image=net-portico:latest', '--values=-'];
const render = async (values) => objectsIn(await helm(undefined, TEMPLATE, values));
const settingsOf = async (settings) =>
  (await render(`settings: {${settings}}`)).find(({ metadata }) => metadata.name === 'config-portico').data;
const shipped = await render('{}');

test("a bare off, and Kourier's enable-cryptomb, are taken as the controller takes them", async (t) => {
  const parsed = parseSettings(await settingsOf('wildcard-certificates: off, enable-cryptomb: "false"'));
  t.like(parsed, { errors: [], warnings: [], settings: { 'wildcard-certificates': 'off' } });
});

test('a number that Helm would round is refused, and passes whole in quotes', async (t) => {
  for (const id of ['289347598234759823', '108234567890123456789', '1082345678901234567890', '1234567890.1234567891']) {
    const provider = (written) => `identity-providers: [{name: a, issuer: "https://a.test", client-id: ${written}}]`;
    await t.throwsAsync(settingsOf(provider(id)), { message: /settings.identity-providers .* Put quotes/ }, id);
    t.like(parseSettings(await settingsOf(provider(`"${id}"`))).settings['identity-providers'], [{ clientId: id }]);
  }
  const exact = await settingsOf('trusted-hops-count: 4294967295, tracing-sampling-rate: 0.3333333333333333');
  t.deepEqual(parseSettings(exact).errors, []);
});

test('a label value that Helm may have changed is refused, as its selector would protect no namespace', async (t) => {
  for (const selector of [
    (value) => `{matchLabels: {env: prod, pci: ${value}}}`,
    (value) => `{matchExpressions: [{key: pci, operator: In, values: [full, ${value}]}]}`,
  ]) {
    for (const value of ['yes', '1.10']) {
      const message = /settings.require-policy .* Put quotes/;
      await t.throwsAsync(settingsOf(`require-policy: ${selector(value)}`), { message });
      t.true((await settingsOf(`require-policy: ${selector(`"${value}"`)}`))['require-policy'].includes(value));
    }
  }
  const allow = '[{claim: admin, values: [true]}]';
  const enforced = (value) =>
    `enforced-policies: [{namespace-selector: {matchLabels: {pci: ${value}}}, spec: {authentication: {provider: a, allow: ${allow}}}}]`;
  await t.throwsAsync(settingsOf(enforced('on')), { message: /settings.enforced-policies .* Put quotes/ });
  await t.notThrowsAsync(settingsOf(enforced('"on"')));
});

test('require-policy as a switch is refused before it closes a first installation', async (t) => {
  await t.throwsAsync(settingsOf('require-policy: true'), { message: /settings.require-policy={}/ });
});

test('an empty value keeps what is shipped', async (t) => {
  const workload =
    '{resources: , nodeSelector: , tolerations: , affinity: , priorityClassName: , podLabels: , extraEnv: }';
  for (const values of [
    `{gateway: ${workload}, signIn: ${workload}, controller: ${workload}}`,
    'monitoring: {labels: }',
    'services: {public: {loadBalancerClass: "", loadBalancerIP: "", ipFamilies: [], loadBalancerSourceRanges: []}}',
  ]) {
    t.deepEqual(await render(values), shipped, values);
  }
});

test('a large number among the arguments keeps its digits', async (t) => {
  const objects = await render('gateway: {extraArgs: [--file-flush-interval-msec, 1000000]}');
  const { spec } = objects.find(({ kind, metadata }) => kind === 'Deployment' && metadata.name === 'portico-gateway');
  t.is(spec.template.spec.containers[0].args.at(-1), '1000000');
});

/** What an API server says of itself and of the chart's kinds, by path. */
function discovery() {
  const answers = { '/version': { gitVersion: 'v1.34.0' }, '/api': { versions: ['v1'] }, '/apis': { groups: [] } };
  for (const { apiVersion, kind, metadata } of new Map(shipped.map((object) => [object.kind, object])).values()) {
    const [group, version] = apiVersion.split('/');
    const path = version ? `/apis/${apiVersion}` : '/api/v1';
    if (version && !answers[path]) {
      answers['/apis'].groups.push({ name: group, versions: [{ groupVersion: apiVersion, version }] });
    }
    answers[path] ??= { groupVersion: apiVersion, resources: [] };
    answers[path].resources.push({ kind, name: `${kind.toLowerCase()}s`, namespaced: 'namespace' in metadata });
  }
  return answers;
}

/** Renders the values against an API server that holds only the Service that Helm has made of the earlier ones. */
async function upgrade(t, name, earlier, values) {
  const live = (await render(earlier)).find(({ kind, metadata }) => kind === 'Service' && metadata.name === name);
  const fields = Object.fromEntries(Object.keys(live.spec).map((field) => [`f:${field}`, {}]));
  live.metadata.managedFields = [{ manager: 'helm', fieldsV1: { 'f:spec': fields } }];
  const answers = { ...discovery(), [`/api/v1/namespaces/portico-system/services/${name}`]: live };
  const { url } = await scriptedApi(t, ({ path, reply }) => reply(answers[path] ? 200 : 404, answers[path]));
  const config = yamlOf({
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test' } }],
    clusters: [{ name: 'test', cluster: { server: url } }],
  });
  const kubeconfig = join(await scratchFolder(t, { config }), 'config');
  return helm(
    { kubeconfig },
    [...TEMPLATE, '--dry-run=server', '--take-ownership', '--disable-openapi-validation'],
    values,
  );
}

for (const [key, name, base] of [
  ['public', 'portico', 'type: LoadBalancer'],
  ['internal', 'portico-internal', 'type: LoadBalancer'],
  ['private', 'portico-private', 'enabled: true'],
]) {
  test(`an upgrade that forgets the source ranges of ${name} is refused`, async (t) => {
    const forgotten = `services: {${key}: {${base}}}`;
    const ranges = (list) => `services: {${key}: {${base}, loadBalancerSourceRanges: [${list}]}}`;
    const message = new RegExp(`services.${key}.loadBalancerSourceRanges .* would remove it`);
    await t.throwsAsync(upgrade(t, name, ranges('10.1.0.0/16'), forgotten), { message });
    await t.notThrowsAsync(upgrade(t, name, ranges('10.1.0.0/16'), ranges('')));
    await t.notThrowsAsync(upgrade(t, name, forgotten, forgotten));
  });
}
