import { createServer } from 'node:http';
import test from 'ava';
import { serve, startBackend } from '../../harness/backend.ts';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { kingress, path, route, rule, service } from '../../harness/objects.ts';

async function start(t, base) {
  return startGateway(t, { base, objects: await testServices(t, ['shop/a', 'shop/b', 'bank/a']) });
}

/** The ready gateway pods, by name and address. */
function gatewayPods(pods) {
  return {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: {
      namespace: 'portico-system',
      name: 'local-gateway',
      labels: { 'kubernetes.io/service-name': 'portico-internal' },
    },
    endpoints: Object.entries(pods).map(([name, address]) => ({ addresses: [address], targetRef: { name } })),
  };
}

test.serial('every host and path is probed, mounts and header matches included', async (t) => {
  const gateway = await start(t, { 'shared-hosts': 'apps.test' });
  const probes = new Set();
  const recorder = createServer(({ url, headers }, response) => {
    probes.add(`${headers.host}${headers['x-forwarded-prefix'] ?? ''}${url} ${headers['knative-serving-tag'] ?? '-'}`);
    t.like(headers, { 'k-network-probe': 'probe', 'user-agent': 'Knative-Ingress-Probe' });
    response.writeHead(302).end();
  });
  await gateway.apply(
    service('shop/seen', await serve(t, recorder)),
    route('shop/app', 'seen', { tags: { v2: 'seen' } }),
  );
  await gateway.ready('shop/app');
  const places = (name) => [
    ...['', '.svc', '.svc.cluster.local', '.example.com'].map((end) => `${name}.shop${end}/`),
    `apps.test/shop/${name}/`,
  ];
  const expected = [
    ...places('app').flatMap((at) => [`${at} -`, `${at} v2`]),
    ...places('v2-app').map((at) => `${at} v2`),
  ];
  t.deepEqual([...probes].sort(), expected.sort());
});

test.serial('probing leaves no idle connection to the backend', async (t) => {
  const gateway = await start(t);
  const server = createServer({ keepAliveTimeout: 0 }, (_, response) => response.end());
  let [opened, closed] = [0, 0];
  server.on('connection', (socket) => {
    opened++;
    socket.on('close', () => closed++);
  });
  await gateway.apply(service('shop/seen', await serve(t, server)), route('shop/app', 'seen'));
  await gateway.ready('shop/app');
  await eventually('the connections to close', () => closed === opened);
  t.true(opened > 0);
});

test.serial('one dead path holds the KIngress back, and the condition names path, pod and answer', async (t) => {
  const gateway = await start(t);
  await gateway.apply(
    service('shop/empty', []),
    kingress('bank/catch-all', rule('app.test', path('a'))),
    kingress('shop/app', rule('app.test', [path('a', { path: '/live' }), path('empty', { path: '/dead' })])),
  );
  t.is(
    (await gateway.until('shop/app', 'Unknown', /gateway itself/)).message,
    'app.test/dead is not served by gateway pod local-gateway; last answer: 503 from the gateway itself (no_healthy_upstream)',
  );
  await gateway.apply(service('shop/empty', await startBackend(t, 'late')));
  await gateway.ready('shop/app');
});

test.serial('a gateway with a stale table proves nothing, though a neighbour’s catch-all answers 200', async (t) => {
  const gateway = await start(t);
  await gateway.apply(
    kingress('bank/catch-all', rule('app.test', path('a'))),
    kingress('shop/old', rule('old.test', path('a'))),
  );
  await gateway.ready('bank/catch-all', 'shop/old');
  gateway.cutOffXds();
  gateway.api.apply(kingress('shop/new', rule('app.test', path('a', { path: '/new' }))));
  gateway.api.apply(kingress('shop/old', rule('old.test', path('b'))));
  await gateway.until('shop/new', 'Unknown', /last answer: 200 from another rule/);
  await gateway.until('shop/old', 'Unknown', /last answer: 200 from an older rule/);
  await gateway.restartController();
  await gateway.ready('shop/new', 'shop/old');
  t.is(await gateway.reach('http://old.test/'), 'shop/b');
});

test.serial('a backend that answers with another hash is not proof, and a challenge needs no backend', async (t) => {
  const gateway = await start(t);
  const confused = await serve(
    t,
    createServer((_, response) => response.writeHead(200, { 'k-network-hash': 'other' }).end()),
  );
  await gateway.apply(
    service('shop/confused', confused),
    service('shop/solver', []),
    route('shop/app', 'confused'),
    kingress('shop/challenge', rule('app.test', path('solver', { path: '/.well-known/acme-challenge/token' }))),
  );
  await gateway.ready('shop/challenge');
  t.regex((await gateway.until('shop/app', 'Unknown', /from the backend/)).message, /with another hash$/);
});

test.serial('every ready pod must answer, no pod means not Ready, and neither flaps what is Ready', async (t) => {
  const gateway = await start(t);
  await gateway.apply(route('shop/old', 'a'));
  await gateway.ready('shop/old');
  const version = gateway.object('shop/old').metadata.resourceVersion;

  await gateway.apply(gatewayPods({}), route('shop/new', 'a'));
  await gateway.until('shop/new', 'Unknown', /^no gateway pod is ready$/);
  await gateway.apply(gatewayPods({ good: '127.0.0.1', absent: '127.0.0.2' }));
  await gateway.until('shop/new', 'Unknown', /gateway pod absent; last answer: none/);
  await gateway.apply(gatewayPods({ good: '127.0.0.1' }));
  await gateway.ready('shop/new');
  await gateway.restartController();
  t.is(gateway.object('shop/old').metadata.resourceVersion, version);
});

test.serial('a change of settings keeps a KIngress Ready, and a waiting one already shows its URL', async (t) => {
  const gateway = await start(t);
  await gateway.apply(route('shop/app', 'a'));
  await gateway.ready('shop/app');
  const seen = new Set();
  gateway.reconciler.on('pass', () => seen.add(gateway.condition('shop/app').status));
  await gateway.configure({ 'shared-hosts': 'apps.test' });
  await gateway.apply(service('shop/empty', []), route('shop/waiting', 'empty'));
  await gateway.until('shop/waiting', 'Unknown');
  for (const name of ['app', 'waiting']) {
    t.is(
      gateway.object(`shop/${name}`).status.annotations['portico.knative.dev/url'],
      `http://apps.test/shop/${name}/`,
    );
  }
  t.deepEqual(seen, new Set(['True']));
});

test.serial('a probe that gets no answer ends at its deadline', async (t) => {
  const gateway = await start(t);
  await gateway.apply(
    service(
      'shop/silent',
      await serve(
        t,
        createServer(() => {}),
      ),
    ),
    route('shop/app', 'silent'),
  );
  t.regex((await gateway.until('shop/app', 'Unknown', /none within/)).message, /last answer: none within 3 s$/);
});

test.serial('one namespace’s silent backends hold up no other’s probes', async (t) => {
  const gateway = await start(t);
  let [arrived, abandoned] = [0, 0];
  const silent = createServer((request) => {
    arrived++;
    request.socket.on('close', () => abandoned++);
  });
  const stuck = Array.from({ length: 200 }, (_, index) => route(`shop/stuck-${index}`, 'silent'));
  await gateway.apply(service('shop/silent', await serve(t, silent)), stuck);
  await eventually('probes to hang', () => arrived >= 32);
  await gateway.apply(route('bank/app', 'a'));
  await gateway.ready('bank/app');
  t.true(abandoned < stuck.length / 2, 'it was Ready long before the others had all had their turn');
});
