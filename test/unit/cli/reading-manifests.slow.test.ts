import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import test from 'ava';
import { idOf } from '../../../src/api/manifest.ts';
import { MAX_FILE_BYTES, type ManifestSet, readManifestPath, readManifests } from '../../../src/cli/files/manifests.ts';

const yaml = (name: string, rest = '') => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const object = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
const summary = ({ manifests, errors }: ManifestSet) => [
  ...manifests.map(({ manifest, source }) => `${source} ${idOf(manifest.metadata)}`),
  ...errors,
];
const read = (content: string | Buffer) => summary(readManifests(content, 'f'));
const only = (text: string) => readManifests(text, 'f').manifests[0]?.manifest;

test('documents are found among comments and blanks, each with its line', (t) => {
  t.deepEqual(read(`# head\n---\n---\n${yaml('a')}---\n# nothing\n---\n${yaml('b')}...\n`), [
    'f:4 default/a',
    'f:11 default/b',
  ]);
  t.deepEqual(read(''), []);
});

test('a cluster-scoped object gets no namespace', (t) => {
  t.deepEqual(read('{apiVersion: v1, kind: Namespace, metadata: {name: shop}}'), ['f:1 shop']);
});

test('Lists are opened, and a typed List lends its kind', (t) => {
  const list = `kind: List\nitems:\n- ${JSON.stringify(object('a'))}\n- apiVersion: v1\n  kind: SecretList\n  items:\n  - metadata: {name: b}`;
  t.deepEqual(read(list), ['f:3 default/a', 'f:7 default/b']);
  t.is(readManifests(list, 'f').manifests[1]?.manifest.kind, 'Secret');
});

test('JSON values may follow one another, with tabs and with braces in strings', (t) => {
  const first = JSON.stringify({ ...object('a'), note: '}"{ # \\' }, null, '\t');
  t.deepEqual(read(`${first}\n${JSON.stringify(object('b'))}${JSON.stringify([object('c')])}`), [
    'f:1 default/a',
    'f:9 default/b',
    'f:9 default/c',
  ]);
});

test('blank lines and indentation may stand between JSON values', (t) => {
  const [a, b, c] = ['a', 'b', 'c'].map((name) => JSON.stringify(object(name)));
  t.deepEqual(read(`\n${a}\n\n  ${b}\n\n\t${c}\n`), ['f:2 default/a', 'f:4 default/b', 'f:6 default/c']);
});

test('the items of a List keep their typed text, their faults and their aliases', (t) => {
  const item = (name: string, data: string) =>
    `- {apiVersion: v1, kind: ConfigMap, metadata: {name: ${name}}, data: ${data}}`;
  const list = (...items: string[]) => `items:\n${items.join('\n')}\nkind: List`;
  const { manifests } = readManifests(list(item('a', '{v: 1.10}'), item('b', '&d {v: 2.0}'), item('c', '*d')), 'f');
  t.deepEqual(
    manifests.map(({ manifest, source }) => `${source} ${manifest.data.v}`),
    ['f:2 1.10', 'f:3 2.0', 'f:4 2.0'],
  );
  t.deepEqual(read(list(item('a', '{}'), item('b', '{k: 1, k: 2}'), item('c', '{}'))), [
    'f:3: the key "k" appears twice; remove one',
  ]);
});

const windows = `\uFEFF${yaml('a', 'data:\n  text: |\n    größe\n    two\n').replaceAll('\n', '\r\n')}`;
for (const [encoding, bytes] of Object.entries({
  'UTF-8': Buffer.from(windows),
  'UTF-16LE': Buffer.from(windows, 'utf16le'),
  'UTF-16BE': Buffer.from(windows, 'utf16le').swap16(),
})) {
  test(`${encoding} with a byte order mark and CRLF reads like plain text`, (t) => {
    t.deepEqual(readManifests(bytes, 'f').manifests[0]?.manifest.data, { text: 'größe\ntwo\n' });
  });
}

test('where only text is allowed, a bare value is the text that was typed', (t) => {
  const rest = [
    '  labels: {version: 1.10, 010: 0x1F}',
    'data: {on: True, nothing: null, blank: , day: 2030-01-01}',
    'spec: {port: 80, open: true, appendHeaders: {n: 1e3}, headers: {v: {exact: 2.0}}}',
  ];
  t.like(only(yaml('a', rest.join('\n'))), {
    metadata: { labels: { version: '1.10', '010': '0x1F' } },
    data: { on: 'True', nothing: 'null', blank: '', day: '2030-01-01' },
    spec: { port: 80, open: true, appendHeaders: { n: '1e3' }, headers: { v: { exact: '2.0' } } },
  });
});

test('aliases and merges work, and are text where they land in text', (t) => {
  const manifest = only(yaml('a', 'spec: &base {port: 80, name: x}\ndata: {<<: *base, name: y}'));
  t.like(manifest, { spec: { port: 80 }, data: { port: '80', name: 'y' } });
});

for (const [what, [text, error]] of Object.entries<[string, RegExp]>({
  'a duplicate key': [yaml('a', 'data:\n  k: a\n  k: b\n'), /^f:7: the key "k" appears twice/],
  'a tab': [yaml('a', 'data:\n\tk: a\n'), /^f:6: Tabs are not allowed/],
  'a no-break space': [yaml('a', 'type:\u00a0b\ndata: {}\n'), /^f:5: this line holds a no-break space/],
  'a Markdown fence': [`\`\`\`yaml\n${yaml('a')}`, /^f:1: a Markdown fence is not YAML/],
  'a bare wildcard': [yaml('a', 'host: *.example.com\n'), /^f:5: .*quote a value that starts with \*/],
  'a bare template': [yaml('a', 'path: {{.Name}}\n'), /^f:5: .*quote a value that starts with \{\{/],
  'a merge of text': [yaml('a', 'data:\n  <<: text\n'), /^f:6: << merges only maps/],
  'a missing name': ['apiVersion: v1\nkind: Secret\nmetadata: {}\n', /^f:1: metadata.name is missing/],
  'plain text': ['hello\n', /^f:1: not a Kubernetes object/],
  'a duplicate object': [`${yaml('z')}`, /^f:6: ConfigMap "default\/z" is already defined at f:1/],
})) {
  test(`${what} is reported with its line, and the next document is still read`, (t) => {
    const { manifests, errors } = readManifests(`${text}---\n${yaml('z')}`, 'f');
    t.deepEqual(
      manifests.map(({ manifest }) => manifest.metadata.name),
      ['z'],
    );
    t.is(errors.length, 1);
    t.regex(errors.join(), error);
  });
}

const laughs = Array.from({ length: 30 }, (_, n) => `k${n + 1}: &k${n + 1} [*k${n}, *k${n}, *k${n}]`).join('\n');
for (const [what, [content, error]] of Object.entries<[string | Buffer, RegExp]>({
  'a file past the size limit': [Buffer.alloc(MAX_FILE_BYTES + 1, '#'), /limit of 64 MiB/],
  'endless nesting': ['['.repeat(1_000_000), /limit of 100 levels/],
  'an alias inside its own anchor': ['&a [*a]', /limit of 100 levels/],
  'an alias bomb': [`k0: &k0 x\n${laughs}`, /aliases expand to more than the limit/],
  'a binary file': [Buffer.from([0x1f, 0x8b, 0x08, 0xff]), /neither UTF-8 nor UTF-16/],
})) {
  test(`${what} is refused, and the message says why`, (t) => {
    t.regex(read(content).join(), error);
  });
}

test('a folder is read in order and in depth, without hidden files, backups or loops', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'manifests-'));
  t.teardown(() => rm(folder, { recursive: true }));
  const ignored = ['.a.yaml', 'a.yaml~', '#a.yaml#', 'a.yaml.bak', '.git/a.yaml', 'README.md'];
  const files = { 'a.yaml': yaml('a'), 'b/c.JSON': JSON.stringify(object('c')), 'd.yml': yaml('a') };
  for (const [name, text = 'junk'] of [...Object.entries(files), ...ignored.map((name): [string] => [name])]) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), text);
  }
  await symlink(folder, join(folder, 'loop'));
  t.deepEqual(
    summary(await readManifestPath(folder)).map((line) => line.replaceAll(`${folder}/`, '')),
    [
      'a.yaml:1 default/a',
      'b/c.JSON:1 default/c',
      'd.yml:1: ConfigMap "default/a" is already defined at a.yaml:1; remove or rename one',
    ],
  );
});

test('a path that is not there is an error that names it', async (t) => {
  t.deepEqual(summary(await readManifestPath('no/such')), ['no/such: cannot be read: no such file or directory']);
});
