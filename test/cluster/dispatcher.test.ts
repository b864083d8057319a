// A Dispatcher under unmodified Knative Serving. The tests follow one site through its life.

import { once } from 'node:events';
import { Client, credentials } from '@grpc/grpc-js';
import test from 'ava';
import { CERTIFICATES, DISPATCHERS, EVENTS, pathOf, ROUTES, SERVICES } from '../../src/api/names.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { openWebSocket } from '../harness/client.ts';
import { readManifestFile } from '../harness/cluster/manifests.ts';
import { dispatcher } from '../harness/dispatchers.ts';
import { service } from '../harness/objects.ts';
import { answersWith, underLoad } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { inRepository, typescriptCommand } from '../harness/programs/repository.ts';
import { DOMAIN_MAPPINGS, ECHO_IMAGE, knativeService, serviceReady } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

const OPTIONAL = readManifestFile(inRepository('config/111-dispatcher.yaml'));
const SITE = 'https://shop.test';
const RULES = [
  { path: '/', service: 'front' },
  { path: '/api', service: 'cart', stripPrefix: true },
  { path: '/idle', service: 'idle' },
  { path: '/shop.Echo', service: 'rpc' },
];
const authority = await testAuthority();
const ca = authority.certificate;
let portico;

const untilDispatcher = (id, status, message) => portico.until(id, status, message, DISPATCHERS);
const reach = (path) => portico.reach(SITE + path, { ca });

test.before(async () => {
  const optionalNames = OPTIONAL.map(({ metadata }) => metadata.name);
  portico = await porticoCluster({
    serving: { 'config-network': { 'autocreate-cluster-domain-claims': 'true' } },
    images: { ...ECHO_IMAGE, grpc: typescriptCommand(inRepository('test/harness/grpc-image.ts')) },
    edit: (objects) => objects.filter(({ metadata }) => !optionalNames.includes(metadata.name)),
  });
  // Serving would not start with this setting, as the cluster has no cert-manager. The test is the issuer.
  await portico.cluster.configure({ 'external-domain-tls': 'Enabled' }, 'config-network');
  const rpc = knativeService('shop/rpc', { image: 'grpc' });
  rpc.spec.template.spec.containers[0].ports = [{ name: 'h2c', containerPort: 8080 }];
  const labels = { 'networking.knative.dev/visibility': 'cluster-local' };
  await portico.apply(
    knativeService('shop/front', { labels }),
    knativeService('shop/cart'),
    knativeService('shop/idle', { minScale: 0 }),
    rpc,
  );
});
test.after.always(() => portico?.stop());

test.serial('the controller runs without the CRD, and serves a Dispatcher once that has come', async (t) => {
  await serviceReady(portico, 'shop/cart');
  await portico.cluster.install(OPTIONAL);
  await portico.apply(dispatcher('shop/site', RULES));
  await untilDispatcher('shop/site', 'True');

  const host = 'site.shop.svc.cluster.local';
  const listing = await portico.cluster.kubectl(['get', 'dispatchers', '--namespace=shop']);
  t.regex(listing, /^site +http:\/\/site.shop.svc.cluster.local +True /m);
  const asAPod = (path) => portico.reach(`http://${host}${path}`, {}, { address: host, http: 80 });
  t.is(await waitFor(host, () => asAPod('/api/items')), 'cart-v1');
  t.is(await asAPod('/apiary'), 'front-v1');
  t.is(await portico.reach(`http://${host}/`), 404);
});

test.serial('a DomainMapping refers to it, answers its ACME challenge, and serves each path', async (t) => {
  const { apiVersion, kind } = DOMAIN_MAPPINGS;
  const ref = { apiVersion: DISPATCHERS.apiVersion, kind: 'Dispatcher', name: 'site' };
  await portico.apply(service('shop/solver', await portico.backend(t, 'solver'), { port: 8089 }), {
    apiVersion,
    kind,
    metadata: { namespace: 'shop', name: 'shop.test' },
    spec: { ref },
  });
  const { metadata, spec } = await waitFor('its Certificate', () => portico.object('shop/shop.test', CERTIFICATES));
  const report = (ready, http01Challenges) =>
    portico.cluster.client.patch(pathOf(CERTIFICATES, { ...metadata, subresource: 'status' }), {
      status: {
        observedGeneration: metadata.generation,
        conditions: [{ type: 'Ready', status: ready, lastTransitionTime: new Date().toISOString() }],
        http01Challenges,
      },
    });
  const url = 'http://shop.test/.well-known/acme-challenge/token';
  await report('Unknown', [{ url, serviceName: 'solver', serviceNamespace: 'shop', servicePort: 8089 }]);
  await answersWith(portico, url, 'solver');

  await portico.apply(tlsSecret('shop', spec.secretName, await authority.issue(['shop.test'])));
  await report('True', []);
  await waitFor('the certificate', async () => (await portico.object('shop/shop.test')).spec.tls?.length > 0);
  await portico.ready('shop/shop.test');
  await portico.until('shop/shop.test', 'True', undefined, DOMAIN_MAPPINGS);

  t.is(await reach('/'), 'front-v1');
  t.like((await portico.send(`${SITE}/api/items?q`, { ca })).json, {
    backend: 'cart-v1',
    url: '/items?q',
    headers: { host: 'shop.test', 'x-forwarded-prefix': '/api', 'x-forwarded-proto': 'https' },
  });
});

test.serial('WebSockets and gRPC streams pass', async (t) => {
  const socket = await openWebSocket(t, portico.external, 'wss://shop.test/api/live', { ca });
  t.like(await socket.echo('hi'), { backend: 'cart-v1', url: '/live', text: 'hi' });

  const client = new Client(`${portico.external.address}:443`, credentials.createSsl(Buffer.from(ca)), {
    'grpc.ssl_target_name_override': 'shop.test',
    'grpc.default_authority': 'shop.test',
    'grpc.enable_http_proxy': 0,
  });
  t.teardown(() => client.close());
  const call = client.makeBidiStreamRequest('/shop.Echo/Say', (text) => Buffer.from(text), String);
  for (const text of ['one', 'two']) {
    call.write(text);
    t.deepEqual(await once(call, 'data'), [`rpc-v1: ${text}`]);
  }
  const [{ code }] = await once(call.end().resume(), 'status');
  t.is(code, 0);
});

test.serial('a rollout, a split and an edit of the rules lose no request', async (t) => {
  const traffic = [
    { revisionName: 'cart-v1', percent: 50 },
    { revisionName: 'cart-v2', percent: 50, tag: 'canary' },
  ];
  const sample = async (path) => [...new Set(await Promise.all(Array.from({ length: 30 }, () => reach(path))))].sort();
  await underLoad(
    t,
    () => portico.send(`${SITE}/api/items`, { ca }),
    async () => {
      await portico.apply(knativeService('shop/cart', { version: 'v2', traffic }));
      await serviceReady(portico, 'shop/cart');
      await portico.apply(dispatcher('shop/site', [...RULES, { path: '/beta', service: 'cart', tag: 'canary' }]));
      await untilDispatcher('shop/site', 'True');
      t.deepEqual(await sample('/beta'), ['cart-v2']);
      t.deepEqual(await sample('/api'), ['cart-v1', 'cart-v2']);

      await portico.apply(dispatcher('shop/site', RULES), knativeService('shop/cart', { version: 'v3' }));
      await serviceReady(portico, 'shop/cart');
      await waitFor('the old revision to scale down', () =>
        portico.cluster.pods('shop', 'cart-v1').every(({ terminating }) => terminating),
      );
      t.deepEqual(await sample('/api'), ['cart-v3']);
    },
  );
});

test.serial('a target scales to zero, is not woken by an edit, and is woken by a request', async (t) => {
  const running = () => portico.cluster.pods('shop', 'idle-').filter(({ terminating }) => !terminating);
  await waitFor('no pod to run', () => running().length === 0);
  await portico.apply(dispatcher('shop/site', [...RULES, { path: '/lazy', service: 'idle', stripPrefix: true }]));
  await untilDispatcher('shop/site', 'True');
  t.is(running().length, 0);
  t.is(await reach('/lazy/wake'), 'idle-v1');
  t.is(running().length, 1);
});

test.serial('a name that is taken is left to its holder, and only its own Service goes with it', async (t) => {
  const rules = RULES.slice(0, 1);
  const rivals = [dispatcher('shop/cart', rules), dispatcher('shop/solver', rules)];
  const holders = () => Promise.all(['shop/cart', 'shop/solver'].map((id) => portico.object(id, SERVICES)));
  const before = await holders();
  await portico.apply(rivals, dispatcher('shop/brief', rules));
  await untilDispatcher('shop/cart', 'False', /taken by the Knative Service, Route or tag "shop\/cart"/);
  await untilDispatcher('shop/solver', 'False', /taken by the Kubernetes Service "shop\/solver"/);
  t.is((await portico.object('shop/cart', DISPATCHERS)).status.address, undefined);
  await waitFor('the Event', async () => {
    const events = await portico.cluster.client.list(EVENTS, { namespace: 'shop' });
    return events.some(
      ({ involvedObject, reason }) => involvedObject.kind === 'Dispatcher' && reason === 'RouteConflict',
    );
  });

  await untilDispatcher('shop/brief', 'True');
  await portico.remove(rivals, dispatcher('shop/brief', rules));
  await waitFor('its Service to go', async () => !(await portico.object('shop/brief', SERVICES)));
  t.deepEqual(await holders(), before);
});

test.serial('a later Knative Service does not take its name, and its deleted Service is made anew', async (t) => {
  const rival = knativeService('shop/site');
  await portico.apply(rival);
  await portico.until('shop/site', 'False', /existing placeholder Service "site"/, ROUTES);
  t.is(await reach('/api'), 'cart-v3');
  await portico.remove(rival);
  await waitFor('the Route to go', async () => !(await portico.object('shop/site', ROUTES)));

  const { metadata } = await portico.object('shop/site', SERVICES);
  await portico.cluster.kubectl(['delete', 'service', 'site', '--namespace=shop']);
  await waitFor('another Service', async () => {
    const made = await portico.object('shop/site', SERVICES);
    return made && made.metadata.uid !== metadata.uid;
  });
  await waitFor('the domain to serve', async () => (await reach('/api')) === 'cart-v3');
});

test.serial('a Service that a quota forbids is named in the status, and is made once it is allowed', async (t) => {
  const metadata = { namespace: 'tight', name: 'none' };
  const quota = { apiVersion: 'v1', kind: 'ResourceQuota', metadata, spec: { hard: { services: '0' } } };
  await portico.apply(quota);
  await waitFor('the quota', async () => {
    const { status } = await portico.object('tight/none', { apiVersion: 'v1', plural: 'resourcequotas' });
    return status?.used;
  });
  await portico.apply(dispatcher('tight/site', RULES));
  t.is((await untilDispatcher('tight/site', 'False', /exceeded quota/)).reason, 'ServiceNotCreated');
  await portico.remove(quota);
  await untilDispatcher('tight/site', 'False', /no Knative Service or Route "tight\/front"/);
});

test.serial('the API server refuses what the schema can', async (t) => {
  const refused = (id, rules, message) => t.throwsAsync(portico.apply(dispatcher(id, rules)), { message });
  await refused('shop/www.shop', RULES, /metadata.name also names a Kubernetes Service/);
  await refused('shop/bad', [RULES[0], RULES[0]], /two rules have the same path/);
  await refused('shop/bad', [{ path: 'api/*', service: 'cart' }], /starts with "\/".*\n.*has no wildcard/);
  await refused('shop/bad', [{ path: '/', service: 'vault.bank' }], /of this namespace/);
});

test.serial('editors may write Dispatchers, and the controller may only create Services', async (t) => {
  const may = async (user, verb, group, resource, subresource) => {
    const review = await portico.cluster.client.request('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', {
      body: { spec: { user, resourceAttributes: { namespace: 'shop', verb, group, resource, subresource } } },
    });
    return review.status.allowed;
  };
  for (const role of ['edit', 'view']) {
    await portico.cluster.kubectl([
      'create',
      'rolebinding',
      role,
      `--clusterrole=${role}`,
      `--user=${role}`,
      '-n=shop',
    ]);
  }
  const dispatchers = ['portico.knative.dev', 'dispatchers'];
  await waitFor(
    'the bindings',
    async () => (await may('edit', 'create', ...dispatchers)) && may('view', 'list', ...dispatchers),
  );
  t.false(await may('edit', 'patch', ...dispatchers, 'status'));
  t.false(await may('view', 'create', ...dispatchers));
  for (const verb of ['update', 'patch', 'delete']) {
    t.false(await may('system:serviceaccount:knative-serving:net-portico', verb, '', 'services'), verb);
  }
});

test.serial('the domain of a deleted Dispatcher reaches none of its targets', async (t) => {
  await portico.remove(dispatcher('shop/site', RULES));
  await portico.until('shop/shop.test', 'False', /"site" not found/, DOMAIN_MAPPINGS);
  await waitFor('its Service to go', async () => !(await portico.object('shop/site', SERVICES)));
  for (const path of ['/', '/api']) t.true(await waitFor(`503 for ${path}`, async () => (await reach(path)) === 503));
});
