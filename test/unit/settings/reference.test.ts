import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import { renderConfigMap, renderPage } from '../../../hack/settings-docs.ts';
import { REFERENCE } from '../../../src/settings/reference.ts';
import { DEFAULT_SETTINGS, parseSettings } from '../../../src/settings/settings.ts';
import { inRepository } from '../../harness/programs/repository.ts';

const shipped = (path: string) => readFileSync(inRepository(path), 'utf8');
const configMap = parse(shipped('docs/examples/config-portico.yaml'));

test('the shipped ConfigMap and the reference page say what the parser does', (t) => {
  t.is(shipped('docs/examples/config-portico.yaml'), renderConfigMap(), 'run npm run settings-docs');
  t.is(shipped('docs/settings.md'), renderPage(), 'run npm run settings-docs');
});

test('the shipped ConfigMap sets nothing', (t) => {
  t.like(configMap.metadata, { name: 'config-portico', namespace: 'knative-serving' });
  t.deepEqual(Object.keys(configMap.data), ['_example']);
  t.deepEqual(parseSettings(configMap.data), { settings: DEFAULT_SETTINGS, errors: [], warnings: [] });
});

test('the example, copied into data, names every setting and gives the defaults', (t) => {
  const data = parse(configMap.data._example);
  t.deepEqual(Object.keys(data).sort(), Object.keys(DEFAULT_SETTINGS).sort());
  t.deepEqual(parseSettings(data), { settings: DEFAULT_SETTINGS, errors: [], warnings: [] });
});

test('the samples in the comments of the example parse once uncommented', (t) => {
  const example: string = configMap.data._example;
  const data = parse([...example.matchAll(/^# {3}(.*)$/gm)].map(([, line]) => line).join('\n'));
  const withSamples = REFERENCE.flatMap(({ settings }) => settings).filter(({ example }) => example);
  t.deepEqual(data, Object.fromEntries(withSamples.map(({ key, example }) => [key, example])));
  const { settings, errors } = parseSettings(data);
  t.deepEqual(errors, []);
  t.is(settings?.['shared-hosts'][1]?.url, 'http://localhost:30080');
});
