import { spawnSync } from 'node:child_process';
import test from 'ava';
import { findEnvoy } from '../../../src/cli/dev/envoy.ts';
import { LOG_COMMANDS } from '../../../src/features/access-log/log-template.ts';
import { CIPHER_SUITES } from '../../../src/settings/gateway.ts';
import { parseSettings } from '../../../src/settings/settings.ts';

const envoy = await findEnvoy();
const typed = (type: string, fields: object) => ({
  name: type,
  typed_config: { '@type': `type.googleapis.com/envoy.extensions.${type}`, ...fields },
});

/** Envoy's complaint, or nothing. */
function validate(resources: object): string {
  const config = JSON.stringify({ static_resources: resources });
  const result = spawnSync(envoy, ['--mode', 'validate', '-l', 'critical', '--config-yaml', config]);
  if (result.error) throw result.error;
  return result.status === 0 ? '' : `rejected: ${result.stderr.toString().slice(-300)}`;
}

function validateTemplates(templates: readonly string[]): string {
  const manager = typed('filters.network.http_connection_manager.v3.HttpConnectionManager', {
    stat_prefix: 'test',
    route_config: {},
    access_log: templates.map((template) =>
      typed('access_loggers.stream.v3.StdoutAccessLog', {
        log_format: { text_format_source: { inline_string: template } },
      }),
    ),
  });
  const address = { socket_address: { address: '127.0.0.1', port_value: 0 } };
  return validate({ listeners: [{ address, filter_chains: [{ filters: [manager] }] }] });
}

function validateSuites(lists: readonly (readonly string[])[]): string {
  return validate({
    clusters: lists.map((suites, index) => ({
      name: `cluster-${index}`,
      transport_socket: typed('transport_sockets.tls.v3.UpstreamTlsContext', {
        common_tls_context: { tls_params: { cipher_suites: suites } },
      }),
    })),
  });
}

const templateErrors = (text: string) => parseSettings({ 'service-access-log-template': text }).errors;

test('the sample of every log command passes here and in Envoy', (t) => {
  const template = [...LOG_COMMANDS].map(([name, { sample }]) => `%${name}${sample}%`).join(' ');
  t.deepEqual(templateErrors(template), []);
  t.is(validateTemplates([template]), '');
});

test('whatever mix of command, argument and length passes here, Envoy accepts', (t) => {
  const argumentForms = `a a?b a?b?c :path é a) a:b a:b:us a:b:s a:FIELD a:FIELD:b a:TYPED 24 999 %s.%3f %n %5En NQ :ORIG
    WQ:x ORIG NUMBER SNI_ONLY HOST_FIRST:ORIG ROUTE LISTENER:a request.path request.in request.if xds["a"] a+`;
  const suffixes = ['', '()', ...argumentForms.split(/\s+/).map((argument) => `(${argument})`)];
  const passing = [...LOG_COMMANDS.keys()]
    .flatMap((name) => suffixes.flatMap((suffix) => [`%${name}${suffix}%`, `%${name}${suffix}:5%`]))
    .filter((template) => templateErrors(template).length === 0);
  t.true(passing.length > 500);
  t.is(validateTemplates([passing.join(' ')]), '');
});

const BAD_TEMPLATES: [string, string][] = [
  ['100%', '"%" is not a command; write %NAME% or %NAME(argument)%, or %% for a percent sign'],
  ['%duration%', '"%duration%" is not a command; write %NAME% or %NAME(argument)%, or %% for a percent sign'],
  ['%DURATON%', '"%DURATON%" is not a command of Envoy; did you mean DURATION?'],
  ['%DURATION:5%', '"%DURATION:5%" takes no length; write it like %DURATION%'],
  ['%DURATION(ms)%', '"%DURATION(ms)%" has an unsupported argument; write it like %DURATION%'],
  ['%REQ%', '"%REQ%" needs an argument; write it like %REQ(X-FIRST?X-FALLBACK):64%'],
  ['%REQ(a b)%', '"%REQ(a b)%" has an unsupported argument; write it like %REQ(X-FIRST?X-FALLBACK):64%'],
  ['%EMIT_TIME(%n)%', '"%EMIT_TIME(%n)%" has an unsupported argument; write it like %EMIT_TIME(%Y-%m-%dT%H:%M:%S)%'],
];

for (const [template, message] of BAD_TEMPLATES) {
  test(`the log template ${template} is refused here as it is by Envoy`, (t) => {
    t.deepEqual(templateErrors(template), [`service-access-log-template (line 1): ${message}`]);
    t.regex(validateTemplates([template]), /^rejected/);
  });
}

test('every cipher suite that passes here, alone or in a group, Envoy accepts', (t) => {
  const texts = [...CIPHER_SUITES, ...CIPHER_SUITES.map((suite) => `[${suite}|AES128-SHA],AES256-SHA`)];
  const lists = texts.map((text) => parseSettings({ 'cipher-suites': text }).settings?.['cipher-suites'] ?? []);
  t.true(lists.every((suites) => suites.length > 0));
  t.is(validateSuites(lists), '');
});

const BAD_SUITES: [string, string][] = [
  ['TLS_AES_128_GCM_SHA256', 'is a TLS 1.3 suite, and Envoy always offers those; remove it'],
  ['DHE-RSA-AES128-GCM-SHA256', 'is not a cipher suite of Envoy; did you mean ECDHE-RSA-AES128-GCM-SHA256?'],
];

for (const [suite, reason] of BAD_SUITES) {
  test(`the cipher suite ${suite} is refused here as it is by Envoy`, (t) => {
    t.deepEqual(parseSettings({ 'cipher-suites': suite }).errors, [`cipher-suites: "${suite}" ${reason}`]);
    t.regex(validateSuites([[suite]]), /^rejected/);
  });
}
