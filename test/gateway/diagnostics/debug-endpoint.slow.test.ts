import { once } from 'node:events';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import test from 'ava';
import { DEFAULT_INSTALLATION } from '../../../src/api/names.ts';
import { ENVOY_VERSION } from '../../../src/cli/dev/envoy.ts';
import { MemoryApi } from '../../../src/cli/dev/memory-api.ts';
import { offlineReconciler } from '../../../src/cli/dev/offline.ts';
import { checkService } from '../../../src/diagnostics/doctor/fleet.ts';
import { isHealthy, mergeStatuses } from '../../../src/diagnostics/fleet.ts';
import { debugServer } from '../../../src/diagnostics/server.ts';
import { encode } from '../../../src/envoy/resources.ts';
import { ClusterSchema } from '../../../src/generated/envoy/config/cluster/v3/cluster_pb.js';
import { serve, startBackend } from '../../harness/backend.ts';
import { testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { eventually, startGateway } from '../../harness/gateway.ts';
import { kingress, path, route, rule, service } from '../../harness/objects.ts';

const fleetOf = (report) => mergeStatuses({ answers: [{ replica: report.replica, report }], failures: [] });
const faultsOf = (fleet) => checkService(fleet, DEFAULT_INSTALLATION).filter(({ level }) => level !== 'ok');

async function setUp(t, base = {}) {
  const issued = await (await testAuthority()).issue(['apps.example.com'], { days: 10 });
  const gateway = await startGateway(t, {
    base: { 'shared-hosts': '[{host: apps.example.com, tls: {secret: apps}}]', ...base },
    objects: [
      service('shop/cart-1', await startBackend(t, 'cart')),
      tlsSecret('knative-serving', 'apps', issued),
      route('shop/cart', 'cart-1'),
    ],
  });
  await gateway.ready('shop/cart');
  return { gateway, issued, debug: await openDebugPort(t, gateway) };
}

test('/debug/xds shows what Envoy holds, unpacked, filtered and without keys', async (t) => {
  const { gateway, issued, debug } = await setUp(t);
  const { json, body } = await debug.get('/debug/xds');
  const held = async (resource) => JSON.parse(await gateway.admin(`/config_dump?resource=${resource}`)).configs;
  const shown = (type, name) => json[type].find((entry) => entry.name === name);

  const clusters = await held('dynamic_active_clusters');
  t.is(clusters.length, json.clusters.length);
  for (const { cluster, version_info: version } of clusters) {
    t.deepEqual(shown('clusters', cluster.name), { name: cluster.name, version, resource: cluster });
  }
  for (const { route_config: table } of await held('dynamic_route_configs')) {
    t.deepEqual(shown('routes', table.name).resource, table);
  }
  const listeners = await held('dynamic_listeners');
  t.is(listeners.length, json.listeners.length);
  for (const { name, active_state } of listeners) t.deepEqual(shown('listeners', name).resource, active_state.listener);

  const { tls_certificate } = shown('secrets', 'knative-serving/apps').resource;
  t.deepEqual(tls_certificate.private_key, { inline_string: '[redacted]' });
  t.regex(tls_certificate.certificate_chain.inline_string, /BEGIN CERTIFICATE/);
  t.notRegex(body, /PRIVATE KEY/);
  t.false(body.includes(issued.key.split('\n')[1]));

  const filtered = (await debug.get('/debug/xds?type=CDS,endpoint&name=cart-1')).json;
  t.deepEqual(
    Object.entries(filtered).map(([type, entries]) => `${type} ${entries.map(({ name }) => name)}`),
    ['clusters svc.shop/cart-1:http', 'endpoints svc.shop/cart-1:http'],
  );
  const unknown = await debug.get('/debug/xds?type=hosts');
  t.is(unknown.status, 400);
  t.regex(unknown.json.error, /name clusters, endpoints/);
});

test('/debug/xds waits for a slow reader, and one that leaves is no failure', async (t) => {
  const api = new MemoryApi();
  const reconciler = offlineReconciler(api);
  api.attach(reconciler);
  t.teardown(() => reconciler.stop());
  await reconciler.view();
  const names = Array.from({ length: 200 }, (_, index) => `large-${index}`);
  const large = encode(ClusterSchema, { altStatName: 'a'.repeat(200_000) });
  for (const name of names) reconciler.translator.resources.set('clusters', name, large);
  const errors = [];
  const log = { error: (fields) => errors.push(fields) };
  const server = debugServer({ reconciler, replica: 'test', log, isReady: () => true });
  const { address: host, port } = await serve(t, server);
  const ask = async () => {
    const request = get({ host, port, path: '/debug/xds?type=clusters&name=large', agent: false });
    const [[, sent], [received]] = await Promise.all([once(server, 'request'), once(request, 'response')]);
    return { sent, received };
  };

  const [slow, leaving, quick] = [await ask(), await ask(), await ask()];
  t.is(JSON.parse(await text(quick.received)).clusters.length, names.length);
  t.true(slow.sent.writableLength < 1_000_000, `the controller holds ${slow.sent.writableLength} bytes for one reader`);
  leaving.received.destroy();
  await once(leaving.sent, 'close');
  t.is(JSON.parse(await text(slow.received)).clusters.length, names.length);
  t.deepEqual(errors, []);
});

test("/debug/gateways shows a type in sync, pending, and rejected with Envoy's message", async (t) => {
  const { gateway, debug } = await setUp(t);
  const first = async () => (await debug.get('/debug/gateways')).json.gateways[0];
  await gateway.settled();
  t.like(await first(), { pod: 'local-gateway', version: ENVOY_VERSION, types: { routes: { state: 'in sync' } } });
  t.true(isHealthy(fleetOf((await debug.get('/debug/status')).json)));

  const bad = encode(ClusterSchema, { name: 'bad', connectTimeout: { seconds: -1n } });
  gateway.reconciler.translator.resources.set('clusters', 'bad', bad);
  t.like(await first(), { types: { clusters: { state: 'pending' } } });
  gateway.reconciler.xds.push();
  const message = await eventually('the NACK', async () => (await first()).types.clusters.rejected?.bad);
  t.regex(message, /duration|ConnectTimeout/i);
  const fleet = fleetOf((await debug.get('/debug/status')).json);
  t.false(isHealthy(fleet));
  t.true(faultsOf(fleet).some((finding) => finding.check === 'xDS' && finding.message.includes(message)));
  t.regex((await debug.get('/debug/metrics')).body, /portico_xds_nacks_total\{type="clusters"\} 1/);
});

test('the endpoint refuses a foreign Host and writes, and says nothing before its caches are full', async (t) => {
  const { gateway, debug } = await setUp(t);
  const statusFor = async (host, at = '/debug/routes') => (await debug.get(at, { headers: { host } })).status;
  for (const host of ['rebound.test', `rebound.test:${debug.port}`, 'localhost.rebound.test', '127.0.0.1.nip.test']) {
    for (const at of ['/debug/', '/debug/routes', '/debug/xds']) t.is(await statusFor(host, at), 403);
  }
  for (const host of ['localhost', 'LOCALHOST:1', '127.0.0.1:18008', '[::1]:8008']) t.is(await statusFor(host), 200);
  t.is((await debug.get('/debug/routes', { method: 'POST' })).status, 405);
  t.is((await debug.get('/debug/page/../../../package.js')).status, 404);
  t.is((await debug.get('/debug/server.js')).status, 404);
  t.is((await (await openDebugPort(t, gateway, { isReady: () => false })).get('/debug/routes')).status, 503);
});

test('/debug/routes gives the table, and nothing while it is unchanged', async (t) => {
  const { gateway, debug } = await setUp(t);
  const { json, headers } = await debug.get('/debug/routes');
  t.like(json.routes[0], {
    url: 'https://apps.example.com/shop/cart/',
    owner: 'shop/cart',
    state: 'ready',
    splits: [{ backend: 'shop/cart-1', percent: 100 }],
  });
  t.is(json.routes.length, 5);
  const again = () => debug.get('/debug/routes', { headers: { 'if-none-match': headers.etag } });
  t.is((await again()).status, 304);
  await gateway.apply(service('shop/cart-1', []));
  t.deepEqual((await again()).json.routes[0].splits[0].endpoints, []);
  t.deepEqual((await debug.get('/debug/routes?namespace=bank')).json, { routes: [] });
});

test('doctor finds conflicts, certificates near expiry or for other hosts, a lost gateway and a large table', async (t) => {
  const { gateway, debug } = await setUp(t, { 'certs-secret-name': 'apps' });
  await gateway.apply(kingress('shop/twin', rule('cart.shop.example.com', path('cart-1'))));
  const report = (await debug.get('/debug/status')).json;
  const faults = faultsOf(fleetOf({ ...report, kingresses: 1000, readyGatewayPods: ['local-gateway', 'lost'] }));
  t.deepEqual(
    faults.map(({ level, check }) => `${level} ${check}`),
    ['error xDS', 'warning certificates', 'error certificates', 'error conflicts', 'warning route-shards'],
  );
  t.true(faults.every(({ fix }) => fix));
  t.regex(faults[1].message, /expires in 10 days/);
  t.regex(faults[2].message, /does not cover cart.shop.example.com/);
  t.regex(faults[3].message, /^shop\/twin: .*shop\/cart/);
  for (const size of [{ kingresses: 999 }, { kingresses: 1000, routeShards: 256 }]) {
    t.false(faultsOf(fleetOf({ ...report, ...size })).some(({ check }) => check === 'route-shards'));
  }
});

test("the status of one namespace leaves out the annotations of another's KIngresses", async (t) => {
  const { gateway, debug } = await setUp(t);
  await gateway.apply(route('shop/cart', 'cart-1', { annotations: { 'portico.knative.dev/muont': 'false' } }));
  const reasons = async (query) => (await debug.get(`/debug/status${query}`)).json.notices.map(({ reason }) => reason);
  t.deepEqual(await reasons(''), ['IgnoredAnnotation']);
  t.deepEqual(await reasons('?namespace=shop'), ['IgnoredAnnotation']);
  t.deepEqual(await reasons('?namespace=bank'), []);
});
