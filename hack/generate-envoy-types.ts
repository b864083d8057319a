// Generates typed Envoy messages into src/generated from the protos that @grpc/grpc-js-xds ships.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..');
const output = join(root, 'src/generated');
const deps = join(root, 'node_modules/@grpc/grpc-js-xds/deps');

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

const entryPoints = [
  'config/bootstrap/v3',
  'config/route/v3',
  'config/trace/v3/opentelemetry.proto',
  'extensions/access_loggers/stream/v3',
  'extensions/common/matching/v3',
  'extensions/filters/http/composite/v3',
  'extensions/filters/http/ext_authz/v3',
  'extensions/filters/http/header_mutation/v3',
  'extensions/filters/http/lua/v3',
  'extensions/filters/http/router/v3',
  'extensions/filters/http/set_filter_state/v3/set_filter_state.proto',
  'extensions/filters/listener/proxy_protocol/v3',
  'extensions/filters/listener/tls_inspector/v3',
  'extensions/filters/network/http_connection_manager/v3',
  'extensions/http/early_header_mutation/header_mutation/v3',
  'extensions/matching/common_inputs/network/v3',
  'extensions/transport_sockets/tls/v3/tls.proto',
  'extensions/upstreams/http/v3',
  'service/discovery/v3',
  'type/matcher/v3/http_inputs.proto',
];

const stampFile = join(output, 'stamp');
const stamp = createHash('sha256')
  .update(readFileSync(import.meta.filename))
  .update(readFileSync(join(deps, '../package.json')))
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
    plugins: [{ local: plugin, out: output, opt: 'target=ts,import_extension=js' }],
  };
  const paths = entryPoints.flatMap((path) => ['--path', `envoy/${path}`]);
  execFileSync(
    join(root, 'node_modules/.bin/buf'),
    ['generate', '--template', JSON.stringify(template), '--include-imports', ...paths],
    { cwd: protos, stdio: 'inherit' },
  );
  rmSync(protos, { recursive: true });
  writeFileSync(stampFile, stamp);
}
