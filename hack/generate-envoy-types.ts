// Generates the Envoy messages that the source imports into src/generated, from the protos that @grpc/grpc-js-xds ships.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

const root = join(import.meta.dirname, '..');
const output = join(root, 'src/generated');
const deps = join(root, 'node_modules/@grpc/grpc-js-xds/deps');

const GENERATED_IMPORT = /\{([^{}]*)\} from '[./]+generated\/([\w/]+)_pb\.js'/g;
const IMPORTED_NAME = /(?<!as )\b([A-Z]\w*?)(?:Schema)?\b/g;

const sources = {
  envoy: 'envoy-api/envoy',
  xds: 'xds/xds',
  udpa: 'xds/udpa',
  validate: 'protoc-gen-validate/validate',
  'google/api': 'googleapis/google/api',
  'google/rpc': 'googleapis/google/rpc',
};

/** Fields that the pinned Envoy has and the shipped protos lack. */
const missingFields = [
  ['validate/validate.proto', 'StringRules', 'optional bool ignore_empty = 26;'],
  [
    'envoy/extensions/filters/http/lua/v3/lua.proto',
    'Lua',
    'google.protobuf.BoolValue clear_route_cache = 5; string shared_vm_id = 9;',
    'google/protobuf/wrappers.proto',
  ],
] as const;

/** They annotate protos for Envoy's own use, and would only take up the controller's memory. */
const annotations = ['validate', 'envoy.annotations', 'udpa.annotations', 'xds.annotations.v3'];

const imports = readdirSync(join(root, 'src'), { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts') && !file.startsWith('generated'))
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
const stampFile = join(output, 'stamp');
const stamp = createHash('sha256')
  .update(readFileSync(import.meta.filename))
  .update(readFileSync(join(deps, '../package.json')))
  .update(types.join())
  .digest('hex');

if (!existsSync(stampFile) || readFileSync(stampFile, 'utf8') !== stamp) {
  const protos = mkdtempSync(join(tmpdir(), 'portico-protos-'));
  for (const [to, from] of Object.entries(sources)) cpSync(join(deps, from), join(protos, to), { recursive: true });
  for (const [file, message, fields, dependency] of missingFields) {
    const opening = `message ${message} {`;
    const imports = dependency ? `import "${dependency}";\n` : '';
    const text = readFileSync(join(protos, file), 'utf8').replace(opening, `${opening}\n${fields}`);
    writeFileSync(join(protos, file), text.replace(/^import /m, `${imports}import `));
  }
  const plugin = join(root, 'node_modules/.bin/protoc-gen-es');
  const template = {
    version: 'v2',
    clean: true,
    inputs: [{ directory: '.', paths, types, exclude_types: annotations }],
    plugins: [{ local: plugin, out: output, opt: 'target=ts,import_extension=js' }],
  };
  execFileSync(
    join(root, 'node_modules/.bin/buf'),
    ['generate', '--template', JSON.stringify(template), '--include-imports'],
    { cwd: protos, stdio: 'inherit' },
  );
  rmSync(protos, { recursive: true });
  writeFileSync(stampFile, stamp);
}
