import test from 'ava';
import { parseSettings } from '../../../src/settings/settings.ts';

const times = (count: number, item: (index: number) => string) => Array.from({ length: count }, (_, i) => item(i));
const hosts = (text: string) => ({ 'shared-hosts': text });
const laughs = times(9, (i) => `- &a${i + 1} [${times(9, () => `*a${i}`)}]`).join('\n');
const merges = times(9, (i) => `- &a${i + 1} {<<: [${times(20, () => `*a${i}`)}]}`).join('\n');

const EXCESSES: [string, Record<string, string>, RegExp][] = [
  ['too many keys', Object.fromEntries(times(201, (i) => `k${i}`).map((key) => [key, ''])), /limit is 200/],
  ['an oversized value', hosts('a'.repeat(1_000_000)), /1000000 bytes, and the limit is 65536/],
  ['too many hosts', hosts(times(101, (i) => `h${i}`).join()), /101 hosts, and the limit is 100/],
  ['deep flow nesting', hosts('['.repeat(60_000)), /limit of 12 levels/],
  ['deep block nesting', hosts(`${'- '.repeat(30_000)}a`), /limit of 12 levels/],
  ['an alias of itself', hosts('&a [*a]'), /limit of 12 levels/],
  ['an alias bomb', hosts(`- &a0 x\n${laughs}`), /limit of 20000 values/],
  ['a wide expansion', hosts(`- &a [${times(1000, () => 'x')}]\n${'- *a\n'.repeat(30)}`), /limit of 20000 values/],
  ['a merge bomb', hosts(`- &a0 {}\n${merges}`), /limit of (20000 values|12 levels)/],
  ['a long template', hosts(`- host: a\n  path-template: /${'a'.repeat(1024)}`), /limit is 1024/],
  ['a deep path', hosts(`- host: a\n  path-template: ${'/{{.Name}}'.repeat(17)}`), /17 segments, and the limit is 16/],
  [
    'an oversized value whose key the example repeats',
    { 'require-policy': `${'\r'.repeat(100_000)}a`, _example: 'require-policy: a\n'.repeat(3000) },
    /limit is 65536/,
  ],
  [
    'a long list after blank lines',
    { 'extauthz-hidden-cookies': `a${'\n'.repeat(64_000)}${'b,'.repeat(256)}` },
    /257 items, and the limit is 256/,
  ],
  ['a long list', { 'cipher-suites': 'ALL,'.repeat(257) }, /257 items, and the limit is 256/],
  ['a long selector', { 'wildcard-namespace-selector': times(65, (i) => `k${i}`).join() }, /limit is 64/],
];

for (const [excess, data, limit] of EXCESSES) {
  test(`${excess} gets a quick refusal that names the limit`, (t) => {
    const before = process.cpuUsage();
    const { settings, errors } = parseSettings(data);
    t.true(process.cpuUsage(before).user < 2_000_000);
    t.is(settings, undefined);
    t.regex(errors.join(), limit);
  });
}

test('a setting that the example repeats is reported once', (t) => {
  t.is(parseSettings({ _example: 'require-policy: a\n'.repeat(3000) }).errors.length, 1);
});

test('a hundred hosts that share their fields by alias are within the limits', (t) => {
  const text = [
    '- {host: first, tls: &tls {secret: cert}, namespace-selector: &web {matchLabels: {team: web}}}',
    ...times(99, (i) => `- {host: h${i}, tls: *tls, namespace-selector: *web}`),
  ].join('\n');
  t.is(parseSettings(hosts(text)).settings?.['shared-hosts'].length, 100);
});
