import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import test from 'ava';
import { findEnvoy } from '../../../src/cli/dev/envoy.ts';
import { renderOffline } from '../../../src/cli/dev/offline.ts';
import { readManifests } from '../../../src/cli/files/manifests.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { netPortico, scratchFolder, yamlOf } from '../../harness/command.ts';
import { LAYOUTS } from '../../harness/gateway.ts';
import {
  configMap,
  externalName,
  kingress,
  namespace,
  path,
  route,
  rule,
  service,
  servingObject,
  settings,
  withPolicy,
} from '../../harness/objects.ts';
import { inRepository } from '../../harness/programs/repository.ts';

const render = (content, options) => renderOffline(readManifests(content, 'in.yaml'), options);
const cart = [route('shop/cart', 'cart-1'), ...service('shop/cart-1', { address: '10.0.0.1', port: 8012 })];

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: Envoy accepts the static configuration, which holds a real key only on request`, async (t) => {
    const issued = await (await testAuthority()).issue(['apps.example.com']);
    const stdin = yamlOf(
      cart,
      route('shop/orphan', 'absent'),
      tlsSecret('knative-serving', 'apps', issued),
      settings({
        'shared-hosts': '[{host: apps.example.com, tls: {secret: apps}}]',
        'extauthz-host': 'auth.security.svc:9000',
        'route-shards': shards,
      }),
    );
    const withKeys = shards !== '0';
    const { code, stdout } = await netPortico(['render', '-', '-o', 'envoy', ...(withKeys ? ['--with-keys'] : [])], {
      stdin,
    });
    t.is(code, 1);
    t.is(stdout.includes(issued.key.split('\n')[1]), withKeys);
    t.regex(stdout, /"10\.0\.0\.1"/);
    t.notRegex(stdout, /"ads"/);
    t.regex(stdout, /"cluster_name": ?"authorization-server-grpc"/);
    const file = join(await scratchFolder(t, { 'envoy.json': stdout }), 'envoy.json');
    const checked = await promisify(execFile)(await findEnvoy(), ['--mode', 'validate', '-c', file]);
    t.regex(checked.stdout, /OK/);
  });
}

test('the exit status tells good manifests from bad ones, and both from a mistyped command', async (t) => {
  const good = await netPortico(['render', inRepository('examples')]);
  t.like(good, { code: 0, stderr: '' });
  t.regex(good.stdout, /http:\/\/localhost\/shop\/search\/ +external +shop\/search .*80% shop\/search-00001/);

  const bare = JSON.parse(JSON.stringify(cart, (key, value) => (key === 'namespace' ? undefined : value)));
  const stdin = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: bare });
  const folder = await scratchFolder(t, { 'twin.yaml': yamlOf(route('shop/twin', 'cart-1', { port: 81 })) });
  const bad = await netPortico(['render', '-n', 'shop', '-', folder, '-o', 'json'], { stdin });
  t.is(bad.code, 1);
  t.regex(bad.json.problems[0], /twin.yaml:1: KIngress "shop\/twin": .*servicePort: .* has no port 81/);
  t.true(bad.json.problems.every((problem) => problem.includes('twin')));

  for (const args of [['render', 'nowhere'], ['render'], ['rendr'], ['routes', '-o', 'xml'], ['status']]) {
    t.like(await netPortico(args), { code: 2, stdout: '' });
  }
});

test('every command has examples in its help, and there is a version', async (t) => {
  for (const command of ['', 'explain', 'routes', 'status', 'doctor', 'render', 'dev', 'controller']) {
    const { code, stdout } = await netPortico([command, '--help'].filter(Boolean));
    t.is(code, 0);
    t.regex(stdout, new RegExp(`Examples:\n  # .*\n  net-portico ${command}`));
  }
  t.regex((await netPortico(['--version'])).stdout, /^\d+\.\d+\.\d+\n$/);
});

test('a file gives the same routes however it was saved', (t) => {
  const text = ['search', 'policy']
    .map((name) => readFileSync(inRepository(`examples/${name}.yaml`), 'utf8'))
    .join('---\n');
  const expected = render(text).inspection.routes();
  t.is(expected.length, 8);
  const variants = [
    `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    Buffer.from(`\uFEFF${text}`, 'utf16le'),
    `---\n${text}---\n# the end\n`,
    text.replace(/(servicePort|percent|port): (\d+)/g, '$1: "$2"'),
  ];
  for (const variant of variants) {
    const { inspection, problems } = render(variant);
    t.deepEqual([inspection.routes(), problems], [expected, []]);
  }
});

test("Serving's own KIngresses render without their Services, on request", (t) => {
  const text = readFileSync(inRepository('test/fixtures/serving-output/split-with-tag.yaml'), 'utf8');
  t.regex(render(text).problems[0], /Service .* does not exist/);
  t.deepEqual(render(text, { assumeServices: true }).problems, []);
});

test('what a cluster would ignore or refuse is a problem', (t) => {
  const problemsOf = (...manifests) => render(yamlOf(manifests)).problems.join('\n');
  const misplaced = { ...settings({}), metadata: { name: 'config-portico' } };
  t.regex(problemsOf(misplaced), /in.yaml:1: .*set metadata.namespace to knative-serving/);
  t.regex(problemsOf(settings({ 'route-shards': 'many' })), /in.yaml:1: .*route-shards/);
  t.regex(problemsOf(route('shop/cart', 'cart-1', { ingressClass: '' })), /has no class/);
  t.regex(problemsOf({ ...cart[0], apiVersion: 'networking.k8s.io/v1' }), /is no KIngress/);
  t.regex(problemsOf(...cart, { ...settings({}), kind: 'Configmap.' }), /write kind: ConfigMap/);
  t.regex(problemsOf(kingress('shop/Meë Dâdü', rule('a.test', path('cart-1')))), /invalid metadata.name/);
  const misspelt = yamlOf(cart).replace('visibility: ClusterLocal', 'visiblity: ClusterLocal');
  t.regex(render(misspelt).problems[0], /unknown field spec.rules\[0\].visiblity/);
  t.regex(problemsOf(), /nothing to check/);
  const loopback = [kingress('shop/out', rule('out.test', path('out'))), externalName('shop/out', 'localhost')];
  t.regex(problemsOf(...loopback, settings({ 'allow-external-names': 'true' })), /loopback/);
  t.is(problemsOf(settings({ 'shared-hosts': 'apps.example.com' })), '');
});

test('settings that stand in another ConfigMap than config-portico get a warning', (t) => {
  const AUTHORIZER = { 'extauthz-host': 'auth.test:9000' };
  const warningsFor = (name, data, ...others) => {
    const { problems, warnings } = render(yamlOf(configMap(name, data), cart, ...others));
    t.deepEqual(problems, []);
    return warnings.join('\n');
  };
  t.is(
    warningsFor('config-kourier', { ...AUTHORIZER, 'trusted-hops-count': 1, _example: 'a', 'cipher-suites': '' }),
    'in.yaml:1: ConfigMap "knative-serving/config-kourier" is not read, so it sets extauthz-host, trusted-hops-count ' +
      'to no effect; put its settings into config-portico',
  );
  t.regex(warningsFor('config-kourier', AUTHORIZER, settings({ 'extauthz-host': '' })), /sets extauthz-host/);
  t.regex(warningsFor('portico-config', { 'shared-hosts': 'apps.test' }), /sets shared-hosts/);
  t.regex(warningsFor('config-protico', undefined), /config-protico" is not read; name it config-portico/);
  for (const key of ['extauthz-host', 'enforced-policies', 'identity-providers', 'private-domains', 'require-policy']) {
    t.regex(warningsFor('gateway', { [key]: 'a', 'log-level': 'info' }), new RegExp(`sets ${key} to no effect`));
  }
  t.is(warningsFor('config-kourier', AUTHORIZER, settings(AUTHORIZER)), '');
  t.is(warningsFor('config-kourier', { _example: 'extauthz-host: a' }), '');
  t.is(warningsFor('an-application', { 'log-level': 'info' }), '');
});

test('a setting that is not written as text is a problem with its file and line, and hides no other', (t) => {
  const { problems } = render(
    yamlOf(settings({ 'shared-hosts': [{ host: 'apps.test' }] }), route('shop/cart', 'absent')),
  );
  t.regex(problems[0], /^in.yaml:1: ConfigMap "knative-serving\/config-portico": data.*shared-hosts.*expected string/);
  t.regex(problems[1], /KIngress "shop\/cart": .* does not exist/);
});

test("no control character of a tenant's reaches the terminal, in any format", async (t) => {
  const stdin = JSON.stringify([...cart, kingress('shop/odd', rule('a\u009b2J\u007f.test', path('cart-1')))]);
  for (const format of ['text', 'json']) {
    const { stdout, stderr, json } = await netPortico(['render', '-', '-o', format], { stdin });
    t.notRegex(stdout + stderr, /[^\P{Cc}\n]/u, format);
    if (json) t.true(json.problems[0].includes('a\u009b2'));
  }
});

test('labels that are misspelt or wrongly indented are a problem, as the policy that they name would not hold', (t) => {
  const labels = withPolicy('staff');
  const problemsOf = (manifest) => render(yamlOf(manifest, cart.slice(1))).problems.join('\n');
  for (const manifest of [cart[0], servingObject('Service', 'shop/cart'), namespace('shop')]) {
    const withMetadata = (more) => ({ ...manifest, metadata: { ...manifest.metadata, ...more } });
    t.regex(problemsOf({ ...manifest, labels }), /^in.yaml:1: .* has the unknown field labels;/);
    t.regex(problemsOf(withMetadata({ lables: labels })), /has the unknown field metadata.lables;/);
    t.regex(problemsOf(withMetadata(labels)), /has the unknown field metadata.portico.knative.dev\/policy;/);
    t.notRegex(problemsOf({ ...withMetadata({ managedFields: [], ownerReferences: [] }), status: {} }), /unknown/);
  }
});
