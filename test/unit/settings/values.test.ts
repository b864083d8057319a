import test from 'ava';
import { DEFAULT_SETTINGS, parseSettings, type Settings } from '../../../src/settings/settings.ts';

test("Kourier's documented keys parse, and its defaults are ours", (t) => {
  const { settings, errors, warnings } = parseSettings({
    'enable-service-access-logging': 'true',
    'service-access-log-template': '',
    'enable-proxy-protocol': 'false',
    'cluster-cert-secret': '',
    'stream-idle-timeout': '0s',
    'enable-cryptomb': 'false',
    'trusted-hops-count': '0',
    'use-remote-address': 'false',
    'cipher-suites': '',
    'disable-envoy-server-header': 'false',
    'extauthz-host': '',
    'extauthz-protocol': 'grpc',
    'extauthz-failure-mode-allow': '',
    'extauthz-max-request-body-bytes': '8192',
    'extauthz-timeout': '2000',
    'extauthz-path-prefix': '',
    'extauthz-pack-as-byte': 'false',
    'certs-secret-name': '',
    'certs-secret-namespace': '',
    'tracing-endpoint': '',
    'tracing-protocol': 'grpc',
    'tracing-sampling-rate': '1.0',
    'tracing-service-name': 'kourier-knative',
  });
  t.deepEqual(errors, []);
  t.deepEqual(settings, DEFAULT_SETTINGS);
  t.deepEqual(warnings, [
    'extauthz-pack-as-byte: "false" is ignored, as it is by Kourier, whose example misspells it; write extauthz-pack-as-bytes',
  ]);
});

test('by default nothing is shared, opened up or asked for', (t) => {
  t.like(DEFAULT_SETTINGS, {
    'per-service-hosts': 'keep',
    'publish-url': true,
    'allow-external-names': false,
    'wildcard-certificates': 'off',
    'route-shards': 0,
    'https-redirects': 'gateway',
    'extauthz-failure-mode-allow': false,
  });
  t.deepEqual(DEFAULT_SETTINGS['shared-hosts'], []);
});

const READINGS: [keyof Settings, string, unknown][] = [
  ['publish-url', '\uFEFF "No" \r\n', false],
  ['enable-proxy-protocol', 'T', true],
  ['wildcard-certificates', 'false', 'off'],
  ['wildcard-certificates', 'Auto', 'auto'],
  ['route-shards', '1', 0],
  ['route-shards', '1024', 1024],
  ['stream-idle-timeout', '1h2m3.5s', 3_723_500],
  ['stream-idle-timeout', '1.1s', 1100],
  ['stream-idle-timeout', '10µs', 1],
  ['stream-idle-timeout', '0', 0],
  ['extauthz-timeout', '250', 250],
  ['extauthz-timeout', '3s', 3000],
  ['extauthz-host', 'Auth.Security:9000', { host: 'auth.security', port: 9000 }],
  ['extauthz-host', '[0:0::1]:9000', { host: '::1', port: 9000 }],
  ['listen-ip-addresses', '0.0.0.0, [::], 0::0', ['0.0.0.0', '::']],
  ['cipher-suites', '"aes256-sha", "AES128-SHA",', ['AES256-SHA', 'AES128-SHA']],
  ['service-access-log-template', ' "%PROTOCOL%" 100%%\r\n', ' "%PROTOCOL%" 100%%\n'],
  ['tracing-sampling-rate', '.25', 0.25],
  ['tracing-endpoint', 'grpc://otel:4317', { url: 'http://otel:4317/', host: 'otel', port: 4317, tls: false }],
  [
    'tracing-endpoint',
    'https://[::1]/v1/traces',
    { url: 'https://[::1]/v1/traces', host: '::1', port: 443, tls: true },
  ],
];

for (const [key, text, expected] of READINGS) {
  test(`${key} reads ${JSON.stringify(text)}`, (t) => {
    t.deepEqual<unknown, unknown>(parseSettings({ [key]: text }).settings?.[key], expected);
  });
}

const REFUSALS: [keyof Settings, string, string][] = [
  ['publish-url', 'maybe', 'is not a boolean; write true or false'],
  ['wildcard-certificates', 'true', 'is not a choice; write one of off, auto'],
  ['route-shards', '1025', 'is not allowed; write a whole number from 0 to 1024'],
  ['extauthz-max-request-body-bytes', '4294967296', 'is not allowed; write a whole number from 0 to 4294967295'],
  ['stream-idle-timeout', '30', 'is not a duration; give each number a unit, as in 500ms, 30s or 1h30m'],
  ['stream-idle-timeout', '9999999h', 'is too long; the limit is 876000h'],
  ['extauthz-host', 'auth', 'is not a host and port; write them as in auth.security:9000, with no scheme'],
  ['extauthz-host', 'auth:65536', 'is not a host and port; write them as in auth.security:9000, with no scheme'],
  ['extauthz-path-prefix', 'check', 'is not a path; start it with "/", and percent-encode spaces and the like'],
  ['certs-secret-name', 'shop/cert', 'is not the name of a Secret; leave out the namespace'],
  ['listen-ip-addresses', '10.0.0.0/8', 'is not an IP address; write one such as 0.0.0.0 or ::, with no port or mask'],
  ['tracing-sampling-rate', '50', 'is not allowed; write a number from 0 to 1, such as 0.05 for 5%'],
  [
    'tracing-endpoint',
    'otel:4317',
    'is not an http or https URL; write one such as http://collector.observability:4317',
  ],
  [
    'shadow-ingress-class',
    'portico.ingress.networking.knative.dev',
    "is our own class; name the other plugin's, such as kourier.ingress.networking.knative.dev",
  ],
];

for (const [key, text, reason] of REFUSALS) {
  test(`${key} refuses ${text} and says what to write`, (t) => {
    t.deepEqual(parseSettings({ [key]: text }), {
      settings: undefined,
      errors: [`${key}: "${text}" ${reason}`],
      warnings: [],
    });
  });
}

test('a password in a URL is refused without being repeated', (t) => {
  t.deepEqual(parseSettings({ 'tracing-endpoint': 'https://me:secret@otel:4317' }).errors, [
    'tracing-endpoint: the URL holds a user name or password; leave them out',
  ]);
});

test('every bad key is reported at once', (t) => {
  const { errors } = parseSettings({ 'publish-url': 'x', 'log-level': 'x' });
  t.deepEqual(
    errors.map((error) => error.split(':')[0]),
    ['publish-url', 'log-level'],
  );
});

test('JSON access logs cannot have a template', (t) => {
  t.deepEqual(parseSettings({ 'access-log-format': 'json', 'service-access-log-template': '%PROTOCOL%' }).errors, [
    'access-log-format: "json" cannot be combined with service-access-log-template; remove one of them',
  ]);
});

test('keys that do nothing draw a warning, unless they start with an underscore', (t) => {
  const { settings, warnings } = parseSettings({
    _note: 'x',
    'Shared-Host': 'apps.example.com',
    'enable-cryptomb': 'true',
    'extauthz-ca-secret': 'roots',
  });
  t.truthy(settings);
  t.deepEqual(warnings, [
    '"Shared-Host" is not a setting and is ignored; the nearest is shared-hosts',
    'enable-cryptomb: "true" is ignored, as the official Envoy image has no CryptoMB; remove the key',
    'extauthz-ca-secret: "roots" has no effect; remove it, or set extauthz-protocol to https',
  ]);
});

test('an exemption that matches everything draws a warning', (t) => {
  t.deepEqual(parseSettings({ 'extauthz-exempt-namespace-selector': '{}' }).warnings, [
    'extauthz-exempt-namespace-selector: "{}" matches everything; to unset it, leave the value empty',
  ]);
});
