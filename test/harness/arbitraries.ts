// Small vocabularies, so that generated objects collide and generated requests hit.
import fc from 'fast-check';
import { dispatcher, dispatcherMapping, dispatcherService } from './dispatchers.ts';
import { domainMapping, kingress, path, route, rule, servicePolicy, servingObject, withPolicy } from './objects.ts';
import { FROM_OFFICE, OFFICE_ONLY } from './policies.ts';

export const NAMESPACES = ['red', 'blue'];
export const BACKENDS = NAMESPACES.flatMap((namespace) => ['x', 'y'].map((name) => `${namespace}/${name}`));

const HOSTS = ['apps.test', 'api.test', 'a.red.example.com', 'a.red', 'ab.blue.svc'];
const PATHS = [
  '',
  '/',
  '/r',
  '/red',
  '/red/a',
  '/red/a/',
  '/red/a/x',
  '/red/ab',
  '/red/a%2fb',
  '/red/a%2Fb/x',
  '/blue/a/',
  '/.well-known/acme-challenge/t',
];

const some = (arbitrary, maxLength, minLength = 1) => fc.array(arbitrary, { minLength, maxLength });
const id = (...names) =>
  fc.tuple(fc.constantFrom(...NAMESPACES), fc.constantFrom(...names)).map((parts) => parts.join('/'));
const backend = fc.constantFrom('x', 'y', { x: 50, y: 50 });
const httpOption = fc.constantFrom('Enabled', 'Enabled', 'Redirected');
const headers = fc.constantFrom({}, {}, { tier: 'gold' }, { tier: 'tin' }, { tier: 'gold', beta: '1' });

const manualRule = fc
  .tuple(
    fc.oneof({ weight: 9, arbitrary: some(fc.constantFrom(...HOSTS), 2) }, fc.constant([])),
    some(
      fc.tuple(backend, fc.record({ path: fc.constantFrom(...PATHS), headers })).map((args) => path(...args)),
      3,
    ),
    fc.constantFrom('ExternalIP', 'ExternalIP', 'ClusterLocal'),
  )
  .map((args) => rule(...args));

const routeOptions = fc.record({
  httpOption,
  tags: fc.constantFrom({}, { t: 'y' }),
  clusterLocal: fc.constantFrom(false, false, false, true),
  labels: fc.constantFrom({}, { app: 'red' }, { app: 'blue' }),
  annotations: fc.constantFrom(
    {},
    {},
    { 'portico.knative.dev/prefix': 'keep' },
    { 'portico.knative.dev/mount': 'false' },
    { 'portico.knative.dev/strays': 'redirect' },
    { 'portico.knative.dev/rewrite-responses': 'false' },
  ),
});

/** A KIngress, followed by whatever else it needs. */
export const objects = fc.oneof(
  {
    weight: 4,
    arbitrary: fc
      .tuple(id('m', 'n'), some(manualRule, 2), fc.record({ httpOption }))
      .map((args) => [kingress(...args)]),
  },
  { weight: 4, arbitrary: fc.tuple(id('a', 'ab', 't-a'), backend, routeOptions).map((args) => [route(...args)]) },
  fc.tuple(id('api.test', 'apps.test', 'a.red'), fc.constantFrom('a', 'ab')).map((args) => domainMapping(...args)),
);

const dispatcherRules = some(
  fc.record({
    path: fc.constantFrom('/', '/', '/r', '/red', '/red/a', '/red/a/', '/red/a/x', '/red/ab', '/blue/a', '/x'),
    service: fc.constantFrom('a', 'a', 'a', 'ab', 'ab', 'site'),
    tag: fc.constantFrom('', '', '', 't'),
    stripPrefix: fc.constantFrom(true, true, false),
    headers,
  }),
  5,
  2,
);

/** A Dispatcher alone. One named `ab` meets a Route of that name. */
export const dispatchers = fc.tuple(id('site', 'site', 'ab'), dispatcherRules).map((args) => [dispatcher(...args)]);

/** The Dispatcher `red/site`, with its Service, the Routes that it can name, and a DomainMapping. */
export const sites = fc
  .tuple(
    dispatcherRules,
    fc.constantFrom('api.test', 'api.test', 'apps.test'),
    fc.record({ httpOption: fc.constantFrom('Enabled', 'Enabled', 'Enabled', 'Redirected') }),
    fc.tuple(backend, routeOptions),
    fc.tuple(backend, routeOptions),
  )
  .map(([rules, host, mappingOptions, a, ab]) => [
    dispatcher('red/site', rules),
    dispatcherService('red/site'),
    dispatcherMapping(`red/${host}`, 'site', mappingOptions),
    route('red/a', ...a),
    route('red/ab', ...ab),
  ]);

const policySpecs = fc.constantFrom(
  OFFICE_ONLY,
  OFFICE_ONLY,
  { ...OFFICE_ONLY, clusterLocal: true },
  { sourceRanges: ['127.0.0.1', '::/0'], cors: { allowOrigins: ['*'] }, compress: true, stickyRevision: true },
  { sourceRange: ['misspelt'] },
);
const tokenSpecs = fc.constantFrom(
  { authentication: { provider: 'corp', publicPaths: ['/x', '/red/a/x'] } },
  { authentication: { provider: 'corp' }, clusterLocal: true },
);
const anySpec = fc.oneof({ weight: 2, arbitrary: policySpecs }, tokenSpecs);

/** A ServicePolicy alone. */
export const policies = fc.tuple(id('p', 'q'), policySpecs).map((args) => [servicePolicy(...args)]);

/** The policy `p` of each namespace, and `red/q`. `blue/q` is missing. Some demand a token of `corp`. */
export const mostPolicies = fc.tuple(
  ...['red/p', 'blue/p', 'red/q'].map((each) => anySpec.map((spec) => servicePolicy(each, spec))),
);

/** Gives most of the KIngresses among the generated objects the label of a policy. */
export function labelled(generated) {
  const names = fc.array(fc.constantFrom('p', 'p', 'p', 'q', undefined), { minLength: 5, maxLength: 5 });
  return fc.tuple(generated, names).map(([manifests, chosen]) =>
    manifests.map((manifest, index) => {
      const name = chosen[index % chosen.length];
      if (manifest.kind !== 'Ingress' || !name) return manifest;
      const labels = { ...manifest.metadata.labels, ...withPolicy(name) };
      return { ...manifest, metadata: { ...manifest.metadata, labels } };
    }),
  );
}

const servingMetadata = fc.constantFrom(
  {},
  { labels: withPolicy('p') },
  { template: { labels: withPolicy('p') } },
  { labels: { 'networking.knative.dev/visibility': 'cluster-local' } },
  { annotations: { 'portico.knative.dev/mount': 'false' } },
);

/** A Knative Service or a Route, which need not agree with its KIngress. */
export const servingObjects = fc
  .tuple(fc.constantFrom('Service', 'Route'), id('a', 'ab'), servingMetadata)
  .map((args) => [servingObject(...args)]);

/** A value of `require-policy`. */
export const requiredPolicies = fc.constantFrom('', '', '{}', 'open=yes');

/** A value of `enforced-policies`. */
export const enforcedPolicies = fc.constantFrom(
  '',
  '',
  '',
  '- spec: { sourceRanges: [127.0.0.0/16] }',
  '- { namespace-selector: "open=yes", spec: { sourceRanges: [127.0.7.0/24], clusterLocal: true } }',
);

/** The loopback address that a request is sent from. */
export const clientAddresses = fc.constantFrom('127.0.0.1', FROM_OFFICE.localAddress, '127.1.0.1');

export const routingSettings = fc.record({
  'per-service-hosts': fc.constantFrom('keep', 'keep', 'drop'),
  'private-domains': fc.constantFrom('', '', '', 'red.example.com', 'api.test', 'test'),
  'shared-hosts': fc.constantFrom(
    'apps.test',
    'apps.test, api.test',
    '[api.test, { host: apps.test, private: true }]',
    '- { host: apps.test, root-namespace: red, redirect-http: true }',
    '- { host: apps.test, url: "https://apps.test:30443", redirect-http: true }',
    '- { host: apps.test, root-namespace: red, final-slash: optional }',
    '- { host: apps.test, strays: off, reserved-paths: [/red/ab] }',
    `- { host: apps.test, path-template: '/{{index .Labels "app"}}' }`,
    '- { host: apps.test, path-template: "/{{.Namespace}}/a", precedence: { label: app, values: [red, blue] } }',
    '- { host: apps.test, path-template: "/red/{{.Name}}", namespace-selector: { matchLabels: { open: "yes" } } }',
    '',
  ),
});

const segment = fc.constantFrom(
  'red',
  'red',
  'blue',
  'a',
  'a',
  'ab',
  't-a',
  'x',
  '',
  '.',
  '..',
  '%2e%2E',
  '..;',
  'a%2Fb',
  'a%2fb',
  'A%2Fb',
  '%61',
  'a;k=v',
  '{x}',
  'x\\..',
);
const target = fc.oneof(
  // These are the bare prefixes of the mounts.
  id('a', 'ab').map((each) => `/${each}`),
  fc
    .tuple(fc.constantFrom(...PATHS.slice(1), '/red/t-a/', '/blue/ab'), fc.constantFrom('', '', '/', 'x', '/x/'))
    .map((parts) => parts.join('')),
  fc
    .tuple(
      fc.constantFrom('oauth-protected-resource', 'oauth-authorization-server', 'openid-configuration'),
      fc.constantFrom('/red/a', '/red/ab/', '/blue/a/x', '/red', '/red/a;k=v', ''),
    )
    .map(([document, rest]) => `/.well-known/${document}${rest}`),
  some(segment, 5).map((segments) => `/${segments.join('/')}`),
);

const page = fc.constantFrom('/red/a/', '/red/a', '/red/ab/x?y', '/blue/a/', '/blue/t-a/', '/red/', '/');
const browserHeaders = fc.record(
  {
    referer: fc
      .tuple(fc.constantFrom('apps.test', 'apps.test', 'api.test'), page)
      .map((parts) => `http://${parts.join('')}`),
    accept: fc.constantFrom('text/html,*/*', '*/*'),
    'sec-fetch-mode': fc.constantFrom('navigate', 'cors'),
  },
  { requiredKeys: [] },
);

export const requests = fc.record({
  listener: fc.constantFrom('external', 'external', 'local'),
  scheme: fc.constant('http'),
  host: fc.constantFrom(
    ...HOSTS,
    'apps.test',
    'apps.test',
    'APPS.test.',
    'apps.test:80',
    'api.test:81',
    't-a.red.example.com',
    'other.test',
  ),
  target: fc.tuple(target, fc.constantFrom('', '', '?q=/red/a/../')).map((parts) => parts.join('')),
  headers: fc
    .tuple(headers, fc.constantFrom({}, { 'knative-serving-tag': 't' }), browserHeaders)
    .map((parts) => Object.assign({}, ...parts)),
});

/** Requests for the hosts that `sites` can have. Most of them come from a page of the same host. */
export const requestsToSites = fc
  .tuple(requests, fc.constantFrom('api.test', 'api.test', 'apps.test', 'site.red.svc'), fc.option(page, { freq: 4 }))
  .map(([request, host, from]) => ({
    ...request,
    host,
    listener: host.endsWith('.svc') ? 'local' : request.listener,
    headers: { ...request.headers, ...(from && { referer: `http://${host}${from}` }) },
  }));
