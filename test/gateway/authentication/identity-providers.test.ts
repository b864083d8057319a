// How providers and `authentication` are read, and what the controller makes of a provider's answers.

import { generateKeyPairSync } from 'node:crypto';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import test from 'ava';
import { describeProblem } from '../../../src/api/problem.ts';
import { renderOffline } from '../../../src/cli/dev/offline.ts';
import { staticConfig } from '../../../src/diagnostics/envoy-json.ts';
import { discover, usableKeys } from '../../../src/features/authentication/providers/discovery.ts';
import { parseServicePolicy } from '../../../src/settings/policy.ts';
import { parseSettings } from '../../../src/settings/settings.ts';
import { serve } from '../../harness/backend.ts';
import { rsaKey, testAuthority } from '../../harness/certificates.ts';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { configMap, route, servicePolicy, settings, withPolicy } from '../../harness/objects.ts';

const read = (text) => parseSettings({ 'identity-providers': text });
const publicJwk = (key) => ({ ...key.export({ format: 'jwk' }), d: undefined });
const jwkOf = (type, options?) => generateKeyPairSync(type, options).publicKey.export({ format: 'jwk' });
const KEY = jwkOf('ec', { namedCurve: 'P-256' });
const NEVER = new AbortController().signal;

test('a provider reads the same however its issuer is pasted', (t) => {
  const spellings = [
    'https://a.test/r',
    ' "HTTPS://A.test:443/r/" ',
    'https://a.test/r/.well-known/openid-configuration',
  ];
  for (const issuer of spellings) {
    const { settings } = read(
      `- name: Corp\r\n  issuer: ${issuer}\r\n  client-id: 0123\r\n  scopes: email, groups\r\n`,
    );
    t.like(settings['identity-providers'][0], {
      name: 'corp',
      issuer: 'https://a.test/r',
      clientId: '0123',
      scopes: ['openid', 'email', 'groups'],
    });
  }
  t.regex(read('[{name: a, issuer: "http://dex.auth"}]').warnings[0], /not encrypted/);
});

test('a faulty provider is refused with its place and the fix, and no secret is repeated', (t) => {
  const entry = (more) => `[{name: a, issuer: "https://a.test", ${more}}]`;
  const faults = [
    ['[{issuer: kubernetes}]', /\[0\].*has no name/],
    ['[{name: a}]', /has no issuer/],
    ['[{name: a.b, issuer: kubernetes}]', /\[0\]\.name.*letters, digits/],
    ['[{name: a, issuer: login.example.com}]', /\[0\]\.issuer.*write a URL/],
    ['[{name: a, issuer: "https://u:hunter2@a.test"}]', /password/],
    ['[{name: a, issuer: kubernetes}, {name: A, issuer: kubernetes}]', /\[1\].*given twice/],
    ['[{name: a, issuer: kubernetes, ca-secret: x}]', /ca-secret.*remove it/],
    [entry('discovery-url: "http://a.test/x"'), /discovery-url.*not encrypted/],
    [entry('logout-url: "javascript:alert(1)"'), /logout-url.*not a URL/],
    [entry('max-session-age: 24'), /max-session-age.*give each number a unit/],
    [entry('max-session-age: 0'), /max-session-age.*at once/],
    [entry('authorization-parameters: {redirect_uri: x}'), /redirect_uri.*set by net-portico/],
    [entry('authorization-parameters: prompt=consent'), /authorization-parameters.*map/],
    [entry('clientId: x'), /did you mean "client-id"/],
    [entry('client-secret: {secret: x}'), /no client-id/],
    [entry('client-id: x, client-secret: hunter2'), /write \{secret: NAME\}/],
    [entry('client-id: x, client-secret: {secret: hunter2!}'), /write \{secret: NAME\}/],
    [JSON.stringify(Array.from({ length: 17 }, (_, n) => ({ name: `p${n}`, issuer: 'kubernetes' }))), /limit is 16/],
  ];
  for (const [text, message] of faults) {
    t.regex(read(text).errors.join(), message);
    t.notRegex(read(text).errors.join(), /hunter2/);
  }
  const enforced = { 'enforced-policies': '[{spec: {authentication: {provider: crop}}}]' };
  t.regex(parseSettings(enforced).warnings.join(), /enforced-policies\[0\].*"crop".*503/);
});

test('sign-in-host must be a shared host that has HTTPS', (t) => {
  const read = (host, shared) => parseSettings({ 'sign-in-host': host, 'shared-hosts': shared });
  t.is(read(' https://Login.test/ ', '[{host: login.test, tls: {secret: a}}]').settings['sign-in-host'], 'login.test');
  t.regex(read('login.test', 'apps.test').errors.join(), /^sign-in-host: "login.test" is not a shared host; add it/);
  t.regex(read('login.test', 'login.test').errors.join(), /has no certificate/);
});

test('an authentication that could admit more than was meant is refused', (t) => {
  const faultOf = (more) =>
    describeProblem(parseServicePolicy(servicePolicy('a/b', { authentication: { provider: 'a', ...more } })).fault);
  for (const allow of [[], null, '']) t.regex(faultOf({ allow }), /^spec\.authentication\.allow: is empty/);
  t.regex(faultOf({ audiences: [] }), /audiences: is empty/);
  t.regex(faultOf({ allow: [{ claim: 'groups', values: [''] }] }), /values\[0\]: is empty/);
  t.regex(faultOf({ audiences: Array(17).fill('a') }), /limit is 16/);
  for (const path of [
    '',
    'healthz',
    '/a/*',
    '/a/../b',
    '/a//b',
    '/a?b',
    '/a;b',
    '/a%2Fb',
    '/%',
    `/${'a'.repeat(256)}`,
  ]) {
    t.regex(faultOf({ publicPaths: [path] }), /publicPaths\[0\]/, path);
  }
});

test('no entry of allow that is empty or ambiguous is read, in a policy or in a provider', (t) => {
  const staff = { claim: 'groups', values: ['staff'] };
  const faults = [
    [[], /allow.*is empty/],
    [null, /allow.*is empty/],
    [[{}], /allow\[0\].*is empty/],
    [[null], /allow\[0\].*write a map/],
    [[{ all: [] }], /all.*is empty/],
    [[{ all: null }], /all.*is empty/],
    [[{ all: [staff, { emailDomain: '' }] }], /all\[1\].*is empty/],
    [[{ all: [{ all: [staff] }] }], /"all" within "all"/],
    [[{ all: Array(9).fill(staff) }], /limit is 8/],
    [[{ anyone: false }], /anyone.*can only be true/],
    [[{ anyone: null }], /is empty/],
    [[{ ...staff, emailDomain: 'example.com' }], /mixes claim and emailDomain/],
    [[{ emailDomain: null, anyone: true }], /mixes emailDomain and anyone/],
    [[{ emaildomain: 'example.com' }], /did you mean "emailDomain"/],
    ...['*.example.com', 'a@example.com', 'a.test, b.test', '\u212Aiosk.test'].map((emailDomain) => [
      [{ emailDomain }],
      /is not a domain/,
    ]),
  ];
  for (const [allow, message] of faults) {
    t.regex(
      describeProblem(parseServicePolicy(servicePolicy('a/b', { authentication: { provider: 'a', allow } })).fault),
      message,
    );
    t.regex(read(JSON.stringify([{ name: 'a', issuer: 'kubernetes', allow }])).errors.join(), message);
  }
  const { settings } = read('[{name: a, issuer: kubernetes, allow: [{emailDomain: "@Example.COM"}]}]');
  t.like(settings['identity-providers'][0], { allow: [{ emailDomain: 'example.com' }], trustEmail: false });
});

test('Envoy loads every key that is kept, and the others are left out', async (t) => {
  const rsa = publicJwk(rsaKey());
  const good = [rsa, { ...rsa, alg: 'PS512' }, KEY, jwkOf('ec', { namedCurve: 'P-521' }), jwkOf('ed25519')];
  const bad = [
    ...[null, 'text', {}, { kty: 'oct', k: 'c2VjcmV0' }, publicJwk(rsaKey(1024)), jwkOf('ed448'), jwkOf('x25519')],
    ...[{ use: 'enc' }, { alg: 'HS256' }, { alg: 'RSA-OAEP' }, { e: 'AQ' }, { n: '!' }].map((more) => ({
      ...rsa,
      ...more,
    })),
    ...[{ x: KEY.y }, { alg: 'ES384' }, { kid: 7 }].map((more) => ({ ...KEY, ...more })),
    jwkOf('ec', { namedCurve: 'secp256k1' }),
  ];
  t.deepEqual(usableKeys(bad), []);
  const keys = usableKeys([...bad, ...good]);
  t.is(keys.length, good.length);
  t.notRegex(JSON.stringify(keys), /"[dpq]"/);

  // This is the record as it is stored in clusters. Each key stands alone, as Envoy passes over a bad one among good ones.
  const names = keys.map((_, index) => `p${index}`);
  const record = (key) =>
    `{"issuer":"kubernetes","discovery":{"tokenIssuer":"https://a.test","keys":[${JSON.stringify(key)}]}}`;
  const gateway = await startGateway(t, {
    base: {
      'identity-providers': JSON.stringify(
        names.map((name) => ({ name, issuer: 'kubernetes', allow: [{ anyone: true }] })),
      ),
    },
    objects: [
      ...(await testServices(t, ['shop/a'])),
      configMap('portico-identity-providers', Object.fromEntries(names.map((name, n) => [name, record(keys[n])]))),
      servicePolicy('shop/staff', { authentication: { provider: 'p0', audiences: ['a'] } }),
      route('shop/cart', 'a', { labels: withPolicy('staff') }),
    ],
  });
  t.is(gateway.reconciler.config.providers.length, good.length);
  t.is(await gateway.reach('http://cart.shop.example.com/'), 401);
  await eventually('the Event', () => gateway.events.find(({ message }) => /need a cluster/.test(message)));
  t.notRegex(gateway.logs.join(), /refused/);
});

test('what is wrong with a provider is said plainly', async (t) => {
  let answer;
  const { port } = await serve(
    t,
    createServer((request, response) => answer(request, response)),
  );
  const issuer = `http://127.0.0.1:${port}`;
  const json =
    (document, keys = [KEY]) =>
    (request, response) =>
      response.end(
        JSON.stringify(request.url === '/keys' ? { keys } : { issuer, jwks_uri: `${issuer}/keys`, ...document }),
      );
  const faults = [
    [(_, response) => response.writeHead(404).end(), /the answer is 404/],
    [(_, response) => response.end('<html>'), /not a discovery document/],
    [(_, response) => response.end(' '.repeat(2_000_000)), /cannot be read.*size/],
    [json({ issuer: 'https://other.test' }), /says that the issuer is "https:\/\/other.test"/],
    [json({ jwks_uri: 'file:///etc/passwd' }), /not a discovery document/],
    [json({}, [{ kty: 'oct', k: 'c2VjcmV0' }]), /has no signing key/],
  ];
  for (const [handler, message] of faults) {
    answer = handler;
    await t.throwsAsync(discover({ issuer }, [], NEVER), { message });
  }
  answer = json({ issuer: `${issuer}/`, authorization_endpoint: 'urn:kubernetes:programmatic_authorization' });
  t.deepEqual(await discover({ issuer }, [], NEVER), { tokenIssuer: `${issuer}/`, keys: [KEY] });
});

test('a provider over HTTPS is checked with its CA, and may not send its keys in the clear', async (t) => {
  const authority = await testAuthority();
  const { certificate: cert, key } = await authority.issue(['127.0.0.1']);
  const server = createTlsServer({ cert, key }, (_, response) =>
    response.end(JSON.stringify({ issuer, jwks_uri: 'http://127.0.0.1:1/keys' })),
  );
  const issuer = `https://127.0.0.1:${(await serve(t, server)).port}`;
  await t.throwsAsync(discover({ issuer }, [], NEVER), { message: /certificate/ });
  await t.throwsAsync(discover({ issuer }, [authority.certificate], NEVER), { message: /not encrypted/ });
});

test('render needs no provider, and prints no secret', (t) => {
  const secret = (name, key, value) => ({ ...configMap(name, { [key]: btoa(value) }), kind: 'Secret' });
  const provider = {
    allow: [{ anyone: true }],
    name: 'corp',
    issuer: 'https://login.invalid',
    'client-id': 'x',
    'client-secret': { secret: 'oidc' },
  };
  const objects = [
    settings({ 'identity-providers': JSON.stringify([provider]) }),
    servicePolicy('shop/staff', { authentication: { provider: 'corp' } }),
    route('shop/cart', 'a', { labels: withPolicy('staff') }),
  ];
  const render = (...more) => {
    const manifests = [...objects, ...more].map((manifest) => ({ manifest, source: 'file:1' }));
    return renderOffline({ manifests, errors: [] }, { assumeServices: true });
  };
  const withoutSecret = render();
  t.deepEqual(withoutSecret.problems, []);
  t.deepEqual(withoutSecret.warnings, [
    'identity-providers: corp: Secret "knative-serving/oidc" has no client-secret; create it with that key',
  ]);
  t.deepEqual(render(secret('oidc', 'client-secret', 'hunter2')).warnings, []);

  const signIn = { authorizationEndpoint: 'https://a.invalid/', tokenEndpoint: 'https://a.invalid/' };
  const discovery = { tokenIssuer: 'x', keys: [KEY], signIn: { ...signIn, scopes: [], clientAuthentication: [] } };
  const { inspection } = render(
    configMap('portico-identity-providers', { corp: JSON.stringify({ issuer: provider.issuer, discovery }) }),
    secret('oidc', 'client-secret', 'hunter2'),
    secret('portico-session-key', 'session-key', 'k'.repeat(43)),
  );
  const printed = JSON.stringify(staticConfig(inspection.view.translator.resources, { certificate: '', key: '' }));
  t.true(printed.includes('"name":"sign-in-password","generic_secret"'));
  t.false(printed.includes('hunter2'));
});
