import test from 'ava';
import { isHostname, normalizeHost } from '../../../src/config/scalars.ts';

test('hosts compare without case, port or final dot', (t) => {
  const hosts = [' Apps.Example.COM.:8443 ', 'a.test.', 'a.test:', '[::1]:80', '::1'];
  t.deepEqual(hosts.map(normalizeHost), ['apps.example.com', 'a.test', 'a.test', '[::1]', '::1']);
});

test('a hostname has RFC 1123 labels and at most 253 characters', (t) => {
  const good = ['localhost', '127.0.0.1', '1a.xn--bcher-kva.test', 'a'.repeat(63), `${'a.'.repeat(126)}a`];
  const bad = ['', 'a..b', '-a', 'a-', 'a_b', '*.a', 'a.', 'a\n', 'a'.repeat(64), `${'a.'.repeat(126)}aa`];
  t.deepEqual([...good, ...bad].filter(isHostname), good);
});
