import test from 'ava';
import { stringify } from 'yaml';
import { netPortico } from '../../harness/command.ts';
import { settings } from '../../harness/objects.ts';

const bulky = (name) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  spec: { list: Array.from({ length: 300 }, (_, n) => ({ n })) },
});
const PRINTERS = {
  YAML: (list) => stringify(list, { indentSeq: false }),
  JSON: (list) => JSON.stringify(list, null, 1),
};

for (const [format, print] of Object.entries(PRINTERS)) {
  test(`a List in ${format} is read in less memory than its syntax tree would take`, async (t) => {
    const items = [...Array.from({ length: 200 }, (_, n) => bulky(`c${n}`)), settings({ 'route-shards': 'many' })];
    const stdin = print({ apiVersion: 'v1', items, kind: 'List' });
    const line = stdin.slice(0, stdin.indexOf('config-portico')).split('\n').length - (format === 'YAML' ? 4 : 5);
    const { stderr } = await netPortico(['render', '-'], { stdin, env: { NODE_OPTIONS: '--max-old-space-size=64' } });
    t.regex(stderr, new RegExp(`^error: stdin:${line}: .*route-shards`));
  });
}
