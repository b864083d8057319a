import test from 'ava';
import { parse } from 'yaml';
import { describeProblem } from '../../../src/api/problem.ts';
import { parseServicePolicy } from '../../../src/settings/policy.ts';
import { servicePolicy } from '../../harness/objects.ts';

const read = (yaml) => parseServicePolicy(servicePolicy('shop/policy', parse(yaml)));
const many = (count, item) => Array.from({ length: count }, (_, index) => item(index)).join();

test('origins, methods and durations are read as people type them', (t) => {
  const origins = '[" HTTPS://Shop.Example:443/", https://shop.example, "*.bücher.example", "http://[::1]:3000"]';
  t.like(read(`cors: {allowOrigins: ${origins}, allowMethods: [get], allowHeaders: [X-Cart], maxAge: 600}`).spec.cors, {
    allowOrigins: ['https://shop.example', 'https://*.xn--bcher-kva.example', 'http://[::1]:3000'],
    allowMethods: ['GET'],
    allowHeaders: ['x-cart'],
    maxAgeMs: 600_000,
  });
  t.deepEqual(read('rateLimit: {requests: "100", per: 1H30m, by: Client}').spec.rateLimit, {
    requests: 100,
    periodMs: 5_400_000,
    by: 'client',
  });
});

test("a header's value keeps its quotes, and may be folded over several lines", (t) => {
  const yaml = `responseHeaders:\n  set:\n    ETag: '"7"'\n    Age: 0\n    X-Csp: >\n      default-src\n      'none'\n`;
  t.deepEqual(read(yaml).spec.responseHeaders.set, [
    ['age', '0'],
    ['etag', '"7"'],
    ['x-csp', "default-src 'none'"],
  ]);
});

test('what cannot be used is refused, with its field and the fix', (t) => {
  const origins = [
    'shop.example',
    'https://shop.example/app',
    'https://a*.example',
    'https://*',
    'https://a.*.example',
  ];
  const faults = [
    ...[...origins, 'null', 'https://u@shop.example', 'https://(a|b).example', 'https://a.example:port'].map(
      (origin) => [`cors: {allowOrigins: ["${origin}"]}`, /cors\.allowOrigins\[0\].* is not an origin; write/],
    ),
    ['cors: {allowMethods: [GET]}', /cors.*has no allowOrigins/],
    [`cors: {allowOrigins: [${many(65, (n) => `https://${n}.example`)}]}`, /allowOrigins.*the limit is 64/],
    ['cors: {allowOrigins: ["*"], allowCredentials: true}', /allowOrigins.*list the origins/],
    ['cors: {allowOrigins: [https://a.example], exposeHeaders: ["*"], allowCredentials: true}', /list the headers/],
    ['cors: {allowOrigins: ["*"], allowMethods: ["GET, PUT"]}', /allowMethods\[0\].*one name in each item/],
    ['cors: {allowOrigins: ["*"], maxAge: 25h}', /maxAge.*the limit is 24h/],
    ['rateLimit: {requests: 0, per: 1s}', /requests.*from 1 to 1000000/],
    ['rateLimit: {requests: 1, per: 0s}', /per.*from 1s to 24h/],
    ['rateLimit: {requests: 1, per: 25h}', /per.*from 1s to 24h/],
    ['rateLimit: {requests: 1, per: 60}', /per.*give each number a unit/],
    ['responseHeaders: {set: {X-A: "1\\r\\nX-B: 2"}}', /set\.X-A.*on one line/],
    ['responseHeaders: {set: {X-A: "é"}}', /set\.X-A.*in ASCII/],
    ['responseHeaders: {set: {X-A: [1]}}', /set\.X-A.*is not text/],
    ['responseHeaders: {set: {":status": "200"}}', /not the name of a header/],
    ['responseHeaders: {set: {Content-Length: "0"}}', /cannot be changed/],
    ['responseHeaders: {remove: [K-Network-Hash]}', /remove\[0\].*cannot be changed/],
    ['responseHeaders: {set: {Set-Cookie: "__Host-Portico=1"}}', /choose another name/],
    ['responseHeaders: {set: {X-A: "1", x-a: "2"}}', /given twice/],
    ['responseHeaders: {set: {X-A: "1"}, remove: [x-a]}', /keep only one/],
    [`responseHeaders: {set: {X-A: ${'a'.repeat(8193)}}}`, /the limit is 8192/],
    [`responseHeaders: {set: {${many(3, (n) => `X-${n}: ${'a'.repeat(8000)}`)}}}`, /the limit is 16384/],
    [`responseHeaders: {set: {${many(33, (n) => `X-${n}: a`)}}}`, /the limit is 32/],
    [`responseHeaders: {remove: [${many(33, (n) => `X-${n}`)}]}`, /the limit is 32/],
  ];
  for (const [yaml, message] of faults)
    t.regex(describeProblem(read(yaml).fault ?? { detail: 'accepted' }), message, yaml.slice(0, 80));
});
