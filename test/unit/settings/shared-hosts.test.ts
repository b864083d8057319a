import test from 'ava';
import { parseSettings } from '../../../src/settings/settings.ts';

const parseHosts = (text: string) => parseSettings({ 'shared-hosts': text });
const hostsOf = (text: string) => parseHosts(text).settings?.['shared-hosts'];

test('one hostname mounts every Service under its namespace and name', (t) => {
  t.deepEqual(hostsOf('Apps.Example.com.'), [
    {
      host: 'apps.example.com',
      pathTemplate: {
        source: '/{{.Namespace}}/{{.Name}}',
        parts: ['/', { field: 'Namespace' }, '/', { field: 'Name' }],
      },
      depth: 2,
      precedence: undefined,
      namespaceSelector: undefined,
      domains: undefined,
      rootNamespace: undefined,
      tls: undefined,
      private: undefined,
      redirectHttp: undefined,
      url: undefined,
      strays: 'redirect',
      reservedPaths: ['/api', '/static', '/assets'],
      authorizationPaths: [],
      finalSlash: 'required',
    },
  ]);
});

test('a list of hosts reads the same however it is written', (t) => {
  for (const text of [
    'a.test,b.test',
    '"a.test" \'b.test\'',
    '# ours: two\r\na.test # first\r\nb.test\r\n',
    '[a.test, b.test]',
    '\uFEFF---\r\n- host: A.test  \r\n  url:\r\n\r\n- b.test\r\n',
    '  - host: a.test\n  - host: b.test\n',
    '[{"host": "a.test"}, {"host": "b.test"}]',
  ]) {
    t.deepEqual(
      hostsOf(text)?.map(({ host }) => host),
      ['a.test', 'b.test'],
      text,
    );
  }
});

test('the long form sets every field', (t) => {
  const text = `
- host: localhost:30080
  path-template: 'apps/{{index .Labels "flyte.org/project"}}/v-{{.Name}}/'
  namespace-selector: {matchLabels: {version: 1.10}}
  precedence: {label: component, values: 'transformer, predictor'}
  domains: [Example.com]
  root-namespace: portal
  tls: {issue: yes}
  redirect-http: Off
  url: HTTP://localhost:30080/
  strays: Off
  reserved-paths: [api, /static/*, /api/]
  private: yes
  final-slash: Optional`;
  t.deepEqual(hostsOf(text), [
    {
      host: 'localhost',
      pathTemplate: {
        source: '/apps/{{index .Labels "flyte.org/project"}}/v-{{.Name}}',
        parts: ['/apps/', { field: 'Labels', key: 'flyte.org/project' }, '/v-', { field: 'Name' }],
      },
      depth: 3,
      precedence: { label: 'component', values: ['transformer', 'predictor'] },
      namespaceSelector: { requirements: [{ key: 'version', operator: 'In', values: ['1.10'] }] },
      domains: ['example.com'],
      rootNamespace: 'portal',
      tls: { issue: true },
      private: true,
      redirectHttp: false,
      url: 'http://localhost:30080',
      strays: 'off',
      reservedPaths: ['/api', '/static'],
      authorizationPaths: ['/api', '/static'],
      finalSlash: 'optional',
    },
  ]);
});

test('the default reserved paths give way to a template that begins with one, and to an empty list', (t) => {
  const reserved = (fields) => hostsOf(`- {host: a.test, ${fields}}`)[0].reservedPaths;
  t.deepEqual(reserved('path-template: "/api/{{.Namespace}}/{{.Name}}"'), ['/static', '/assets']);
  t.deepEqual(reserved('path-template: "/api{{.Namespace}}/{{.Name}}"'), ['/api', '/static', '/assets']);
  t.deepEqual(reserved('reserved-paths: []'), []);
});

test('one entry can build on another through an anchor', (t) => {
  t.like(hostsOf('- &first {host: a.test, tls: {secret: cert}}\n- <<: *first\n  host: b.test')?.[1], {
    host: 'b.test',
    tls: { secret: 'cert' },
  });
});

test('a port on the host draws a warning that points to url', (t) => {
  t.deepEqual(parseHosts('localhost:8080').warnings, [
    'shared-hosts: the port of "localhost:8080" is ignored; to publish it in URLs, use the long form and set "url"',
  ]);
});

const QUOTE_IT = 'put quotes around a value that starts with "{{", "!" or "*"';
const BAD_FIELDS: [field: string, value: string, message: string][] = [
  ['path-templte', 'x', '"path-templte" is not a field; did you mean "path-template"?'],
  ['host', 'c.test', '"host" is given twice; remove one'],
  ['path-template', '/apps', '"/apps" gives every Service the same path; add a value such as {{.Name}}'],
  ['path-template', '/a//{{.Name}}', '"/a//{{.Name}}" has an empty segment; remove the doubled "/"'],
  ['path-template', '/../{{.Name}}', '"/../{{.Name}}" has a segment that starts with a dot; remove the dot'],
  ['path-template', '/%2e{{.Name}}', '"/%2e{{.Name}}" holds "%"; use only letters, digits, "-", ".", "_" and "~"'],
  ['path-template', '/{{.Domain}}', '"/{{.Domain}}" uses .Domain, which a path cannot; choose domains with "domains"'],
  ['path-template', '{{.Name}}', `has a key that is not text; ${QUOTE_IT}`],
  ['namespace-selector', '!internal', `"!internal" reads as a YAML tag; ${QUOTE_IT}`],
  ['domains', '[]', 'an empty list mounts nothing; name a domain, or remove the field for all'],
  [
    'precedence',
    '{label: component}',
    'needs a label and its values, as in {label: component, values: [transformer, predictor]}',
  ],
  ['precedence', '[transformer]', 'found a list; write a map with the fields label, values'],
  ['tls', '{secret: a, issue: true}', 'has both "secret" and "issue"; keep one'],
  ['tls', 'cert', 'found "cert"; write a map with the fields secret, issue'],
  ['url', 'http://b.test/x', '"http://b.test/x" has more than a scheme, host and port; write http://b.test'],
];

for (const [field, value, message] of BAD_FIELDS) {
  test(`${field}: ${value} is refused with its entry, field and line`, (t) => {
    t.deepEqual(parseHosts(`- host: a.test\n- host: b.test\n  ${field}: ${value}`).errors, [
      `shared-hosts[1].${field} (line 3): ${message}`,
    ]);
  });
}

test('a host that is repeated, missing or malformed is refused', (t) => {
  const texts = [
    'a.test A.test.',
    '- a.test\n- host: a.test',
    '- url: http://a.test',
    'https://a.test',
    'host: a.test',
  ];
  t.deepEqual(
    texts.flatMap((text) => parseHosts(text).errors),
    [
      'shared-hosts: "a.test" is listed twice; keep one entry for each host',
      'shared-hosts[1] (line 2): "a.test" is listed twice; keep one entry for each host',
      'shared-hosts[0] (line 1): has no host; add one, as in "host: apps.example.com"',
      'shared-hosts: "https://a.test" is not a hostname; leave out the scheme and the path',
      'shared-hosts (line 1): found a map; write a list, with "- " before each item',
    ],
  );
});

test('broken YAML is refused with the line at fault', (t) => {
  t.regex(parseHosts('- host: a.test\n url: x').errors.join(), /^shared-hosts \(line 2\): "url: x" is not valid YAML/);
});
