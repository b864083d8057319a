// What must hold of config/ and of the chart, and needs no Helm. test/cluster/chart.test.ts renders the chart.
import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import test from 'ava';
import { derivedManifests } from '../../../hack/derived-manifests.ts';
import { ENVOY_VERSION } from '../../../src/cli/dev/envoy.ts';
import { readManifests } from '../../harness/cluster/manifests.ts';
import { inRepository } from '../../harness/programs/repository.ts';

const CHART = 'charts/net-portico';
const read = (file) => readFileSync(inRepository(file), 'utf8');
const [controller, gateway, signIn] = readManifests(inRepository('config'))
  .filter(({ kind }) => kind === 'Deployment')
  .map(({ spec }) => spec.template);

test("the policy's schema, the kustomization, the bootstrap's checksum and the chart's version are up to date", (t) => {
  for (const [file, text] of Object.entries(derivedManifests())) t.is(read(file), text, 'run npm run manifests');
});

test('the chart reads config/ itself, and has every file that its templates name', (t) => {
  t.is(realpathSync(inRepository(CHART, 'files/config')), realpathSync(inRepository('config')));
  const templates = readdirSync(inRepository(CHART, 'templates')).map((name) => read(`${CHART}/templates/${name}`));
  const named = [...templates.join().matchAll(/\.Files\.Get "(.+?)"/g)].map(([, file]) => file);
  t.true(named.includes('files/alerts.yaml'));
  // Helm reads a missing file as an empty one.
  t.deepEqual(
    named.filter((file) => !existsSync(inRepository(CHART, file))),
    [],
  );
});

test('the tests run the Envoy that is shipped', (t) => {
  t.is(gateway.spec.containers[0].image, `docker.io/envoyproxy/envoy:v${ENVOY_VERSION}`);
});

test("Istio's injector is told to pass over every kind of pod", (t) => {
  for (const { metadata } of [controller, gateway, signIn]) t.is(metadata.labels['sidecar.istio.io/inject'], 'false');
});

test('AKS is told to leave the selectors of every webhook alone', (t) => {
  const webhooks = readManifests(inRepository('config')).filter(({ kind }) => kind.endsWith('WebhookConfiguration'));
  t.deepEqual(
    webhooks.map(({ metadata }) => metadata.annotations['admissions.enforcer/disabled']),
    ['true', 'true'],
  );
});
