import test from 'ava';
import fc from 'fast-check';
import { describeSelector, readSelector } from '../../../src/config/selector.ts';
import { type Field, parseTemplate, renderTemplate } from '../../../src/config/template.ts';
import { DEFAULT_SETTINGS, parseSettings } from '../../../src/settings/settings.ts';

const RUNS = { seed: 20_240, numRuns: 500 };

const soupOf = (...pieces: string[]) =>
  fc
    .array(
      fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...pieces) }, fc.string({ unit: 'binary', maxLength: 2 })),
      {
        maxLength: 14,
      },
    )
    .map((parts) => parts.join(''));
const word = fc.stringMatching(/^[a-z][a-z0-9]{0,6}$/);

test('any text is a template or a problem', (t) => {
  const soup = soupOf('{{', '}}', '{{.Name}}', '- ', ' -', ' ', '.Labels', '.Tag', 'index ', '"k"', '`', '/');
  fc.assert(
    fc.property(soup, (text) => {
      const result = parseTemplate(text);
      t.true('problem' in result ? result.problem !== '' : result.source === text && !result.parts.includes(''), text);
    }),
    RUNS,
  );
});

test('a template parses back to the parts it was written from, however it is spaced', (t) => {
  const field: fc.Arbitrary<Field> = fc.oneof(
    fc.constantFrom('Name', 'Namespace', 'Tag', 'Domain').map((name) => ({ field: name })),
    fc.tuple(fc.constantFrom('Labels', 'Annotations'), word).map(([name, key]) => ({ field: name, key })),
  );
  const braces = fc.constantFrom(['{{', '}}'], ['{{  ', '\t}}'], [' \n{{- ', ' -}}  ']);
  fc.assert(
    fc.property(fc.array(fc.tuple(word, field)), braces, (pairs, [open, close]) => {
      const parts = pairs.flat();
      const source = renderTemplate(
        { source: '', parts },
        (part) => `${open}${'key' in part ? `index .${part.field} "${part.key}"` : `.${part.field}`}${close}`,
      );
      t.deepEqual(parseTemplate(source), { source, parts });
    }),
    RUNS,
  );
});

test('a selector reads back from its description', (t) => {
  const term = fc
    .tuple(word, fc.constantFrom('K', '!K', 'K=V', 'K == V', 'K!=V', 'K=', 'K in (V, x)', 'K notin(V,)'), word)
    .map(([key, form, value]) => form.replace('K', key).replace('V', value));
  fc.assert(
    fc.property(fc.array(term, { minLength: 1 }), (terms) => {
      const selector = readSelector(terms.join(', '));
      t.deepEqual(readSelector(describeSelector(selector)), selector);
    }),
    RUNS,
  );
});

test('any value gives plain settings, or errors of one line that name the key', (t) => {
  const key = fc.oneof(
    fc.constantFrom(...Object.keys(DEFAULT_SETTINGS)),
    fc.constantFrom('shared-hosts', 'wildcard-namespace-selector'),
  );
  const soup = soupOf(
    ...['- ', '- host: a', '\n', '\n  ', 'tls: ', 'url: ', 'path-template: ', 'matchLabels: ', '<<: ', '? ', '---'],
    ...[
      '&a ',
      '*a',
      '!',
      '!!',
      '[',
      ']',
      '{',
      '}',
      '"',
      ',',
      ':',
      '%',
      '(',
      ')',
      '|',
      '1',
      's',
      'http://',
      '{{.Name}}',
    ],
  );
  fc.assert(
    fc.property(key, soup, (name, text) => {
      const { settings, errors } = parseSettings({ [name]: text });
      t.is(settings === undefined, errors.length > 0);
      t.deepEqual(structuredClone(settings), settings);
      for (const error of errors) t.true(error.startsWith(name) && !error.includes('\n'), error);
    }),
    { ...RUNS, numRuns: 3000 },
  );
});

test('values as people type them equal clean ones', (t) => {
  const entry = fc.constantFrom(
    ['shared-hosts', 'a.test,\nb.test'],
    ['publish-url', 'false'],
    ['log-level', 'debug'],
    ['route-shards', '16'],
    ['stream-idle-timeout', '1m30s'],
    ['extauthz-host', 'auth.security:9000'],
    ['cipher-suites', 'AES128-SHA,\nAES256-SHA'],
    ['certs-secret-name', 'default-cert'],
    ['tracing-protocol', 'http/protobuf'],
  );
  const messy = entry.chain(([key, clean]) =>
    fc.record({
      key: fc.constant(key),
      clean: fc.constant(clean),
      cased: fc.mixedCase(fc.constant(clean)),
      before: fc.constantFrom('', ' ', '\uFEFF', '\r\n\t'),
      mark: fc.constantFrom('', '"', "'"),
      after: fc.constantFrom('', '  ', '\n', ' \r\n'),
    }),
  );
  fc.assert(
    fc.property(messy, ({ key, clean, cased, before, mark, after }) => {
      const typed = parseSettings({ [key]: `${before}${mark}${cased.replaceAll('\n', '\r\n')}${mark}${after}` });
      t.deepEqual(typed.errors, []);
      t.deepEqual(typed, parseSettings({ [key]: clean }));
    }),
    RUNS,
  );
});
