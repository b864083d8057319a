// Generates the Envoy messages that the source imports into src/generated, from the protos that
// @grpc/grpc-js-xds ships and our additions to them in hack/envoy-protos.
import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { ADDITIONS, mergeAdditions } from './proto-additions.ts';

const root = join(import.meta.dirname, '..');
const output = join(root, 'src/generated');
const deps = join(root, 'node_modules/@grpc/grpc-js-xds/deps');
const additions = join(root, 'hack/envoy-protos');

const GENERATED_IMPORT = /\{([^{}]*)\} from '[./]+generated\/([\w/]+)_pb\.js'/g;
const IMPORTED_NAME = /(?<!as )\b([A-Z]\w*?)(?:Schema)?\b/g;
const UNDECLARED_RULE = 'ignore_empty: true';

const sources = {
  envoy: 'envoy-api/envoy',
  xds: 'xds/xds',
  udpa: 'xds/udpa',
  validate: 'protoc-gen-validate/validate',
  'google/api': 'googleapis/google/api',
  'google/rpc': 'googleapis/google/rpc',
};

/** These packages annotate protos for Envoy's own use, and would only take up the controller's memory. */
const annotations = ['validate', 'envoy.annotations', 'udpa.annotations', 'xds.annotations.v3'];

const imports = filesIn(join(root, 'src'), '.ts')
  .filter((file) => !file.startsWith('generated'))
  .flatMap((file) => [...readFileSync(join(root, 'src', file), 'utf8').matchAll(GENERATED_IMPORT)])
  .flatMap(([, names = '', proto = '']) =>
    [...names.matchAll(IMPORTED_NAME)].map(([, name = '']) => ({
      path: `${proto}.proto`,
      // A folder is a package, and "_" leads to a nested type.
      type: [...dirname(proto).split('/'), ...name.split('_')].join('.'),
    })),
  );
const paths = [...new Set(imports.map(({ path }) => path))].sort();
const types = [...new Set(imports.map(({ type }) => type))].sort();
const addedPaths = filesIn(additions, '.proto').sort();

const stampFile = join(output, 'stamp');
const inputs = [
  import.meta.filename,
  join(root, 'hack/proto-additions.ts'),
  join(deps, '../package.json'),
  ...addedPaths.map((path) => join(additions, path)),
];
const stamp = hash('sha256', [types, ...inputs.map((file) => readFileSync(file, 'utf8'))].join());

if (!existsSync(stampFile) || readFileSync(stampFile, 'utf8') !== stamp) {
  const folder = mkdtempSync(join(tmpdir(), 'portico-protos-'));
  try {
    gatherProtos(folder);
    generate(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
  writeFileSync(stampFile, stamp);
}

function filesIn(folder: string, ending: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith(ending));
}

function gatherProtos(folder: string): void {
  for (const [to, from] of Object.entries(sources)) cpSync(join(deps, from), join(folder, to), { recursive: true });
  // The shipped protos do not compile as they are: they use one validation rule that their validate.proto lacks.
  for (const path of filesIn(folder, '.proto')) {
    const text = readFileSync(join(folder, path), 'utf8');
    if (text.includes(UNDECLARED_RULE)) writeFileSync(join(folder, path), text.replaceAll(UNDECLARED_RULE, ''));
  }
  cpSync(additions, join(folder, ADDITIONS), { recursive: true });
}

function generate(folder: string): void {
  const buf = (...args: string[]) =>
    execFileSync(join(root, 'node_modules/.bin/buf'), args, { cwd: folder, stdio: 'inherit' });
  const shippedPaths = [...paths, ...addedPaths].filter((path) => existsSync(join(folder, path)));
  const descriptors = join(folder, 'descriptors.binpb');
  buf('build', '--as-file-descriptor-set', '--output', descriptors, '--path', [ADDITIONS, ...shippedPaths].join());

  const set = fromBinary(FileDescriptorSetSchema, readFileSync(descriptors));
  set.file = mergeAdditions(set.file);
  writeFileSync(descriptors, toBinary(FileDescriptorSetSchema, set));

  const template = {
    version: 'v2',
    clean: true,
    inputs: [{ binary_image: descriptors, paths, types, exclude_types: annotations }],
    plugins: [
      { local: join(root, 'node_modules/.bin/protoc-gen-es'), out: output, opt: 'target=ts,import_extension=js' },
    ],
  };
  buf('generate', '--template', JSON.stringify(template), '--include-imports');
}
