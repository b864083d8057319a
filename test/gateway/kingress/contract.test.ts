import { once } from 'node:events';
import { connect } from 'node:http2';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import test from 'ava';
import { parseKIngress } from '../../../src/api/kingress.ts';
import { startBackend } from '../../harness/backend.ts';
import { openWebSocket } from '../../harness/client.ts';
import { eventually, scenarios } from '../../harness/gateway.ts';
import { externalName, kingress, path, route, rule, service } from '../../harness/objects.ts';

const scenario = scenarios(test, { backends: ['shop/a', 'shop/b', 'shop/c'] });

scenario('within one KIngress the first matching path wins, by literal prefix and exact header', async (t, gateway) => {
  const paths = [
    path('c', { headers: { 'X-Tier': 'gold', 'X-Site': 'café' } }),
    path('a', { path: '/a.c' }),
    path('b', { path: '/a.c/hidden' }),
    path('b'),
  ];
  await gateway.apply(
    kingress('shop/app', [rule(['One.test.', 'two.test:80'], paths.slice(0, 2)), rule('one.test', paths.slice(2))]),
  );
  await gateway.ready('shop/app');
  const gold = { headers: { 'x-tier': 'gold', 'x-site': Buffer.from('café').toString('latin1') } };
  t.is(await gateway.reach('http://one.test/a.cd'), 'shop/a');
  t.is(await gateway.reach('http://one.test/a.c/hidden'), 'shop/a');
  t.is(await gateway.reach('http://one.test/abc'), 'shop/b');
  t.is(await gateway.reach('http://ONE.test.:81/a.c', gold), 'shop/c');
  t.is(await gateway.reach('http://one.test/', { headers: { 'x-tier': 'gold' } }), 'shop/b');
  t.is(await gateway.reach('http://two.test/abc'), 404);
  t.is(await gateway.reach('http://three.test/'), 404);
});

scenario('splits share the requests, and a zero gets none', async (t, gateway) => {
  await gateway.apply(route('shop/app', { a: 80, b: 20, c: 0 }));
  const counts = {};
  for (let sent = 0; sent < 300; sent++) {
    const { backend, headers } = (await gateway.send('http://app.shop.example.com/')).json;
    t.is(`shop/${headers['knative-serving-revision']}`, backend);
    counts[backend] = (counts[backend] ?? 0) + 1;
  }
  t.deepEqual(Object.keys(counts).sort(), ['shop/a', 'shop/b']);
  // Six standard deviations either side of 60.
  t.true(counts['shop/b'] > 18 && counts['shop/b'] < 102, JSON.stringify(counts));
});

scenario(
  'appended headers replace the client’s and stay literal text, and rewriteHost sets Host',
  async (t, gateway) => {
    const appendHeaders = { 'X-Format': '%REQ(cookie)% 100%', 'X-Empty': '', 'X-Both': 'path' };
    const only = path('a', { appendHeaders, rewriteHost: 'inner.test' });
    only.splits[0].appendHeaders = { 'x-both': 'split' };
    await gateway.apply(kingress('shop/app', rule('app.test', only)));
    const { json } = await gateway.send('http://app.test/', {
      headers: { 'x-format': 'mine', 'x-empty': 'mine', cookie: 'secret' },
    });
    t.like(json.headers, { 'x-format': '%REQ(cookie)% 100%', 'x-empty': '', 'x-both': 'split', host: 'inner.test' });
  },
);

scenario(
  'the external listener hides cluster-local hosts, and the cluster-local one serves both kinds',
  async (t, gateway) => {
    await gateway.apply(route('shop/app', 'a', { httpOption: 'Redirected' }));
    await gateway.ready('shop/app');
    for (const host of ['app.shop', 'app.shop.svc', 'app.shop.svc.cluster.local']) {
      t.is(await gateway.reach(`http://${host}/`), 404);
      t.is(await gateway.reach(`http://${host}/`, {}, gateway.local), 'shop/a');
    }
    t.is(await gateway.reach('http://app.shop.example.com/', {}, gateway.local), 'shop/a');
    t.like(await gateway.send('http://app.shop.example.com/x?q'), {
      status: 301,
      headers: { location: 'https://app.shop.example.com/x?q' },
    });
  },
);

scenario('a Route’s challenge is served, and never redirected, wherever Serving puts it', async (t, gateway) => {
  const app = route('shop/app', 'a', { httpOption: 'Redirected' });
  app.spec.rules.push(rule('app.shop.example.com', path('b', { path: '/.well-known/acme-challenge/token' })));
  await gateway.apply(app);
  t.is(await gateway.reach('http://app.shop.example.com/.well-known/acme-challenge/token'), 'shop/b');
  t.is(await gateway.reach('http://app.shop.example.com/'), 301);
});

scenario('a challenge in a rule of its own is served, although the last tag is cluster-local', async (t, gateway) => {
  const app = route('shop/app', 'a', { tags: { debug: 'a' } });
  const challenge = rule('app.shop.example.com', path('b', { path: '/.well-known/acme-challenge/token' }));
  app.spec.rules.splice(-1, 1, challenge);
  const labels = { 'serving.knative.dev/route': 'app', 'networking.knative.dev/visibility': 'cluster-local' };
  await gateway.apply(app, externalName('shop/debug-app', 'portico-internal.portico-system', { labels }));
  t.is(await gateway.reach('http://app.shop.example.com/.well-known/acme-challenge/token'), 'shop/b');
  await gateway.ready('shop/app');
});

scenario('a rule without hosts answers where no host’s own rule does', async (t, gateway) => {
  const anyHost = kingress('shop/any', rule([], path('b')));
  await gateway.apply(kingress('shop/app', rule('app.test', path('a', { path: '/api' }))), anyHost);
  await gateway.ready('shop/any', 'shop/app');
  t.is(await gateway.reach('http://app.test/api'), 'shop/a');
  t.is(await gateway.reach('http://app.test/other'), 'shop/b');
  t.is(await gateway.reach('http://unheard.test/api'), 'shop/b');
  await gateway.remove(anyHost);
  t.is(await gateway.reach('http://app.test/other'), 404);
});

scenario(
  'ports are found by name, in any order, and the port’s name or appProtocol chooses h2c',
  async (t, gateway) => {
    const [plain, h2c] = [await startBackend(t, 'plain'), await startBackend(t, 'h2c', { h2c: true })];
    const [both, slice] = service('shop/both', plain);
    both.spec.ports = [
      { name: 'web', port: 80 },
      { name: 'http2', port: 81 },
      { name: 'rpc', port: 82, appProtocol: 'kubernetes.io/h2c' },
    ];
    slice.ports = [
      { name: 'rpc', port: h2c.port },
      { name: 'http2', port: h2c.port },
      { name: 'web', port: plain.port },
    ];
    const paths = [
      ['/name', 'web'],
      ['/quoted', '80'],
      ['/h2', 81],
      ['/rpc', 'rpc'],
    ].map(([at, port]) => path('both', { path: at, port }));
    await gateway.apply(both, slice, kingress('shop/app', rule('app.test', paths)));
    await gateway.ready('shop/app');
    const versions = await Promise.all(
      paths.map(async (each) => (await gateway.send(`http://app.test${each.path}`)).json.httpVersion),
    );
    t.deepEqual(versions, ['1.1', '1.1', '2.0', '2.0']);
  },
);

scenario('gRPC streams and WebSockets pass', async (t, gateway) => {
  const raw = (bytes) => bytes;
  const method = {
    path: '/test.Echo/Chat',
    requestStream: true,
    responseStream: true,
    requestDeserialize: raw,
    responseSerialize: raw,
  };
  const server = new Server();
  server.addService(
    { chat: method },
    { chat: (call) => call.on('data', (bytes) => call.write(bytes)).on('end', () => call.end()) },
  );
  const port = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
  );
  t.teardown(() => server.forceShutdown());
  await gateway.apply(
    service('shop/rpc', { address: '127.0.0.1', port }, { name: 'h2c' }),
    route('shop/rpc', 'rpc'),
    route('shop/app', 'a'),
  );
  await gateway.ready('shop/rpc', 'shop/app');

  const client = new Client(`127.0.0.1:${gateway.ports.http}`, credentials.createInsecure(), {
    'grpc.default_authority': 'rpc.shop.example.com',
  });
  t.teardown(() => client.close());
  const chat = client.makeBidiStreamRequest(method.path, raw, raw);
  chat.write(Buffer.from('ping'));
  t.is(String(await once(chat, 'data')), 'ping');
  t.like((await once(chat.end(), 'status'))[0], { code: 0 });

  const socket = await openWebSocket(t, gateway.external, 'ws://app.shop.example.com/live');
  t.like(await socket.echo('hello'), { backend: 'shop/a', text: 'hello' });
});

scenario('an ExternalName is followed only once the operator allows it', async (t, gateway) => {
  const { port } = await startBackend(t, 'outside');
  await gateway.apply(
    externalName('shop/far', 'localhost', { ports: [] }),
    kingress('shop/app', rule('app.test', path('far', { port }))),
  );
  t.is((await gateway.until('shop/app', 'False', /allow-external-names/)).reason, 'BackendNotAllowed');
  t.is(await gateway.reach('http://app.test/'), 503);
  await gateway.configure({ 'allow-external-names': 'true' });
  await gateway.ready('shop/app');
  t.is(await gateway.reach('http://app.test/'), 'outside');
  await gateway.configure({});
  t.is(await gateway.reach('http://app.test/'), 503);
});

scenario('only `override` is replaced by the probe hash', async (t, gateway) => {
  const app = route('shop/app', 'a');
  await gateway.apply(app);
  const echoed = async (hash) => {
    const headers = { 'k-network-probe': 'probe', 'k-network-hash': hash };
    return (await gateway.send('http://app.shop.example.com/', { headers })).headers['k-network-hash'];
  };
  t.is(await echoed('override'), parseKIngress(app).hash);
  t.is(await echoed('mine'), 'mine');
  t.is((await gateway.send('http://app.shop.example.com/')).json.headers['k-network-hash'], undefined);
});

scenario(
  'the status has the conditions and gateways that Serving reads, and other classes get none',
  async (t, gateway) => {
    const spelled = kingress('shop/spelled', rule('spelled.test', path('a')));
    spelled.metadata.annotations = { 'networking.knative.dev/ingress-class': 'portico.ingress.networking.knative.dev' };
    const classless = kingress('shop/classless', rule('classless.test', path('a')));
    classless.metadata.annotations = {};
    await gateway.apply(
      classless,
      kingress('shop/other', rule('other.test', path('a')), { ingressClass: 'istio' }),
      spelled,
    );
    await gateway.ready('shop/spelled');
    const { status } = gateway.object('shop/spelled');
    t.like(status, {
      observedGeneration: 1,
      publicLoadBalancer: { ingress: [{ domainInternal: 'portico.portico-system.svc.cluster.local' }] },
      privateLoadBalancer: { ingress: [{ domainInternal: 'portico-internal.portico-system.svc.cluster.local' }] },
    });
    t.deepEqual(
      status.conditions.map((each) => `${each.type}=${each.status}`),
      ['LoadBalancerReady=True', 'NetworkConfigured=True', 'Ready=True'],
    );
    for (const name of ['other', 'classless']) {
      t.is(gateway.object(`shop/${name}`).status, undefined);
      t.is(await gateway.reach(`http://${name}.test/`), 404);
    }
  },
);

scenario('nothing is retried, and a request has no time limit', async (t, gateway) => {
  const failing = await startBackend(t, 'failing', { handle: (_, response) => response.writeHead(503).end('mine') });
  const listening = await startBackend(t, 'listening');
  await gateway.apply(
    service('shop/failing', failing),
    route('shop/failing', 'failing'),
    service('shop/d', listening),
    route('shop/app', 'd'),
  );
  t.like(await gateway.send('http://failing.shop.example.com/'), { status: 503, body: 'mine' });
  t.is(failing.requests.length, 1);
  // Envoy tells the backend of any time limit that it will enforce.
  t.is((await gateway.send('http://app.shop.example.com/')).json.headers['x-envoy-expected-rq-timeout-ms'], undefined);
});

scenario('more than 1,024 requests can be in flight at once', async (t, gateway) => {
  const held = [];
  const backend = await startBackend(t, 'slow', { h2c: true, handle: (_, response) => held.push(response) });
  await gateway.apply(service('shop/slow', backend, { name: 'h2c' }), route('shop/slow', 'slow'));
  const session = connect(`http://127.0.0.1:${gateway.ports.http}`);
  t.teardown(() => session.destroy());
  const answers = Array.from({ length: 1100 }, () =>
    once(session.request({ ':authority': 'slow.shop.example.com' }).resume(), 'response'),
  );
  await eventually('all requests to arrive', () => held.length === 1100);
  for (const response of held) response.end();
  t.deepEqual(new Set((await Promise.all(answers)).map(([headers]) => headers[':status'])), new Set([200]));
});
