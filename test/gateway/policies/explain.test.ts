// What explain, routes, render and doctor say of policies. The property test holds explain's refusals against Envoy.
import test from 'ava';
import { DEFAULT_INSTALLATION } from '../../../src/api/names.ts';
import { renderOffline } from '../../../src/cli/dev/offline.ts';
import { explanationText, routesText } from '../../../src/cli/listings.ts';
import { checkService } from '../../../src/diagnostics/doctor/fleet.ts';
import { explain } from '../../../src/diagnostics/explain/explain.ts';
import { mergeStatuses } from '../../../src/diagnostics/fleet.ts';
import { statusReport } from '../../../src/diagnostics/status.ts';
import { namespace, route, service, servicePolicy, settings, withPolicy } from '../../harness/objects.ts';
import { EVERY_FIELD } from '../../harness/policies.ts';

const MOUNT = 'http://apps.example.com/shop/cart/';
const TOKEN = ['Authorization: Bearer abc'];
const OPERATOR = settings({
  'shared-hosts': 'apps.example.com',
  'use-remote-address': 'true',
  'identity-providers':
    '- {name: corp, issuer: "https://login.test", client-id: portico, client-secret: {secret: corp}, allow: [{anyone: true}]}',
  'enforced-policies': '- spec: {sourceRanges: [10.0.0.0/8, "::/0"], compress: false}',
});
const backend = service('shop/cart-1', { address: '192.0.2.1', port: 80 });
const cart = route('shop/cart', 'cart-1', { labels: withPolicy('staff') });

function render(...objects) {
  const manifests = objects.flat().map((manifest, index) => ({ manifest, source: `all.yaml:${index + 1}` }));
  return renderOffline({ manifests, errors: [] });
}

const staff = servicePolicy('shop/staff', { ...EVERY_FIELD, sourceRanges: ['10.1.0.0/16'], clusterLocal: false });
const { inspection } = render(OPERATOR, backend, cart, staff);
const ask = (url, more, asked = inspection) => explain(asked, { url, headers: [], ...more });

test('explain names each policy, where it is written, and what each field demands', (t) => {
  const text = explanationText(ask(MOUNT)).replace(/ {2,}/g, '  ');
  const expected = [
    'Policy  enforced-policies[0] of config-portico',
    '  sourceRanges  an address in 10.0.0.0/8, ::/0',
    '  compress  off',
    'Policy  ServicePolicy "shop/staff"',
    '  sourceRanges  an address in 10.1.0.0/16',
    '  cors  pages of https://shop.example may call, with cookies',
    '  authentication  a bearer token of "corp" for the audience cart, or a sign-in there, with any account (by the provider) and with groups in [shop-staff], except on /healthz; the application receives only tokens for cart',
    '  rateLimit  at most 100 requests in 1m from each client, on each gateway pod',
    '  responseHeaders  removes x-powered-by; has no effect on strict-transport-security, being overruled or reaching beyond the mount',
    '  compress  no effect, as an enforced policy sets it first',
    '  grpcWeb  gRPC-Web is translated into gRPC',
    '  stickyRevision  a browser stays on one revision of a split',
  ];
  t.deepEqual(
    text.split('\n').filter((line) => /^(Policy| )/.test(line)),
    expected,
  );
  t.regex(
    explanationText(ask('http://cart.shop.example.com/')),
    /sets strict-transport-security; removes x-powered-by/,
  );
});

test('explain says what a policy takes from its provider and from the other policies', (t) => {
  const allow = [
    {
      all: [
        { claim: 'groups', values: ['staff'] },
        { claim: 'email', values: ['a@b.test'] },
      ],
    },
  ];
  const operator = settings({
    'identity-providers':
      '- {name: corp, issuer: "https://login.test", client-id: portico, allow: [{emailDomain: b.test}]}',
    'enforced-policies': JSON.stringify([{ spec: { authentication: { provider: 'corp', allow } } }]),
  });
  const textsWith = (audiences) => {
    const policy = servicePolicy('shop/staff', { authentication: { provider: 'corp', audiences } });
    const { route } = ask('http://cart.shop.example.com/', {}, render(operator, backend, cart, policy).inspection);
    return route.policies.map(({ demands }) => demands[0].text);
  };
  const who =
    'with a verified email at b.test (by the provider) and with (groups in [staff] and a verified email in [a@b.test])';
  const receipt = 'the application receives only tokens for cart';
  t.deepEqual(textsWith(['cart']), [
    `a bearer token of "corp" for the audience portico, cart, ${who}; ${receipt}`,
    `a bearer token of "corp" for the audience cart, ${who} (by enforced-policies[0]); ${receipt}`,
  ]);
  for (const text of textsWith(['portico'])) t.regex(text, /the application does not receive the token$/);
});

test('explain says who is refused, and calls nothing served that depends on a check', (t) => {
  const from = '10.1.2.3';
  t.like(ask(MOUNT, { from }), { served: false, refusal: 401, application: undefined });
  t.regex(ask(MOUNT, { from }).summary, /^401 .* sent to sign in/);
  t.like(ask(`${MOUNT}healthz/live`, { from: ' ::ffff:10.1.2.3' }), { served: true, refusal: undefined });
  t.like(ask(`${MOUNT}healthz/..%2Fadmin`, { from }), { refusal: 401 });
  t.like(ask(MOUNT, { from, headers: TOKEN }), { served: false, conditions: ['the token is valid and admitted'] });
  t.regex(ask(`${MOUNT}healthz`).summary, /^forwarded .*, if the client's address is admitted$/);

  const refusers = (address) => {
    const { refusal, reasons } = ask(`${MOUNT}healthz`, { from: address });
    return [refusal, ...reasons.flatMap((reason) => /outside the sourceRanges of (.*);/.exec(reason)?.[1] ?? [])];
  };
  t.deepEqual(refusers('10.2.0.1'), [403, 'ServicePolicy "shop/staff"']);
  t.deepEqual(refusers('[2001:db8::1]'), [403, 'ServicePolicy "shop/staff"']);
  t.deepEqual(refusers('192.0.2.1'), [403, 'enforced-policies[0]', 'ServicePolicy "shop/staff"']);
  t.throws(() => ask(MOUNT, { from: '10.0.0.0/8' }), { message: /is not an IP address; write one such as/ });
});

test('explain says to add cors where authentication keeps preflights from the application', (t) => {
  const headers = [...TOKEN, 'Origin: https://shop.example'];
  const bare = render(OPERATOR, backend, cart, servicePolicy('shop/staff', { authentication: { provider: 'corp' } }));
  t.regex(ask(MOUNT, { headers }, bare.inspection).reasons.join(), /add cors to the policy/);
  t.notRegex(ask(MOUNT, { headers: TOKEN }, bare.inspection).reasons.join(), /cors/);
  t.notRegex(ask(MOUNT, { headers }).reasons.join(), /cors/);
});

test('explain says that a pod meets no policy that lacks clusterLocal', (t) => {
  for (const answer of [ask('http://cart.shop.svc.cluster.local/'), ask(MOUNT, { listener: 'local' })]) {
    t.like(answer, { served: true, route: { policies: undefined } });
    t.regex(answer.reasons.join(), /"shop\/staff" does not hold for pods/);
  }
});

test('routes lists the policies of each URL, and what each demands once', (t) => {
  const text = routesText({ routes: inspection.routes() });
  t.regex(text, /^http:\/\/apps.example.com\/shop\/cart\/ .* enforced-policies\[0\], shop\/staff +100% shop\/cart-1/m);
  t.regex(text, /^http:\/\/cart.shop.svc.cluster.local\/ .* - +100% shop\/cart-1/m);
  t.is(text.match(/^ServicePolicy "shop\/staff" +sourceRanges +an address in 10.1.0.0\/16$/gm).length, 1);
  t.notRegex(routesText({ routes: render(backend, route('shop/cart', 'cart-1')).inspection.routes() }), /POLIC/);
});

test('a closed Service is shown as closed, and not as one without a backend', (t) => {
  const closed = render(OPERATOR, backend, cart).inspection;
  const answer = ask(MOUNT, {}, closed);
  t.like(answer, { served: false, refusal: 503, summary: '503 from the gateway: a policy cannot be enforced' });
  t.regex(answer.reasons.join(), /ServicePolicy "shop\/staff" does not exist/);
  t.regex(routesText({ routes: closed.routes() }), /\/shop\/cart\/ .* failed +closed +none: 503/);
});

test('render checks a policy by itself, and gives the line of a mistake', (t) => {
  t.is(render(staff).problems.length + render(staff).warnings.length, 0);
  const problemsOf = (...objects) => render(...objects).problems.join('\n');
  const misspelt = servicePolicy('shop/staff', { authenticaton: { provider: 'corp' } });
  t.regex(problemsOf(misspelt), /^all.yaml:1: ServicePolicy "shop\/staff": spec.authenticaton: .*"authentication"/);
  const ofGatewayApi = servicePolicy('shop/staff', { targetRef: { name: 'cart' } });
  t.regex(problemsOf(ofGatewayApi), /"targetRef" is not a field; the fields are authentication, sourceRanges, /);
  const { spec, ...withoutSpec } = staff;
  t.regex(problemsOf({ ...withoutSpec, metadata: { ...staff.metadata, spec } }), /metadata.spec: is indented too far/);
  t.regex(problemsOf(settings({}), staff), /^all.yaml:2: .*authentication.provider: .*"corp"/);
  t.regex(problemsOf({ ...staff, apiVersion: 'portico.knative.dev/v1' }), /write portico.knative.dev\/v1alpha1/);
  t.regex(problemsOf({ ...staff, kind: 'servicepolicy' }), /write kind: ServicePolicy/);
});

test('doctor finds the policies that are invalid, not enforced yet, or protect nothing', (t) => {
  const policies = [
    servicePolicy('shop/staff', { compress: true }),
    servicePolicy('shop/idle', { compress: true }),
    servicePolicy('bank/broken', { sourceRanges: ['everybody'] }),
  ];
  const rendering = render(backend, cart, policies);
  const findingsIn = (scope) => {
    const answers = [{ replica: 'one', report: statusReport(rendering.inspection, 'one', scope) }];
    return checkService(mergeStatuses({ answers, failures: [] }), DEFAULT_INSTALLATION)
      .filter(({ check }) => check === 'policies')
      .map(({ level, message }) => `${level}: ${message}`);
  };
  const [invalid, ...others] = findingsIn(undefined);
  t.regex(invalid, /^error: ServicePolicy "bank\/broken": spec.sourceRanges\[0\]: "everybody" is not an address range/);
  t.deepEqual(others, [
    'warning: not every gateway is known to enforce ServicePolicy "shop/staff": this generation has no status yet',
    'warning: no Service is protected by ServicePolicy "shop/idle"',
  ]);
  t.deepEqual(findingsIn('shop'), others);
  t.regex(rendering.warnings.join(), /no Service is protected by ServicePolicy "shop\/idle"/);
});

test('an enforced policy whose selector matches no Namespace is pointed out', (t) => {
  const enforcing = settings({ 'enforced-policies': '- {namespace-selector: tier=internal, spec: {compress: true}}' });
  const warningsWith = (tier) =>
    render(enforcing, namespace('shop', { tier }), backend, route('shop/cart', 'cart-1')).warnings;
  t.regex(
    warningsWith('Internal').join(),
    /enforced-policies\[0\] protects nothing, as no Namespace matches tier=internal/,
  );
  t.deepEqual(warningsWith('internal'), []);
});

test("explain says that a policy does not set an authorization server's cookie", (t) => {
  const operator = settings({ 'extauthz-host': 'auth:9000', 'extauthz-hidden-cookies': 'sid' });
  const planter = servicePolicy('shop/staff', { responseHeaders: { set: { 'Set-Cookie': 'sid=x' } } });
  const asked = render(operator, backend, cart, planter).inspection;
  t.regex(explanationText(ask('http://cart.shop.example.com/', {}, asked)), /on set-cookie, .*another's cookie/);
});
