// What status and doctor make of the replicas' reports.
import test from 'ava';
import { DEFAULT_INSTALLATION } from '../../../src/api/names.ts';
import { statusText } from '../../../src/cli/listings.ts';
import { checkService } from '../../../src/diagnostics/doctor/fleet.ts';
import { differencesAmong, isHealthy, lastingDifferences, mergeStatuses } from '../../../src/diagnostics/fleet.ts';
import { statusSchema } from '../../../src/diagnostics/reports.ts';
import { certificateProblems } from '../../../src/diagnostics/wording.ts';
import { startBackend } from '../../harness/backend.ts';
import { knativeCertificate } from '../../harness/certificates.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { startGateway } from '../../harness/gateway.ts';
import { kingress, namespace, path, route, rule, service } from '../../harness/objects.ts';

const fleetOf = (...reports) =>
  mergeStatuses({ answers: reports.map((report) => ({ report: statusSchema.parse(report) })), failures: [] });
const faultsOf = (fleet) => checkService(fleet, DEFAULT_INSTALLATION).filter(({ level }) => level !== 'ok');

const gatewayOf = (pod, digest, state = 'in sync') => ({
  pod,
  version: '1.40.0',
  connectedAt: '2026-01-01T00:00:00.000Z',
  types: { routes: { state } },
  digests: digest ? { routes: digest } : {},
});
const reportOf = (replica, more) => ({
  replica,
  leader: replica === 'first',
  gateways: [gatewayOf(`of-${replica}`)],
  readyGatewayPods: ['of-first', 'of-second'],
  kingresses: 1,
  routeShards: 0,
  notReady: [],
  notices: [],
  certificates: [],
  mountsNotReady: [],
  identityProviders: [],
  clusterDomain: 'cluster.local',
  ...more,
});

async function setUp(t, options) {
  const gateway = await startGateway(t, options);
  // A debug port belongs to one reconciler, and a test may restart that.
  const report = async () => (await (await openDebugPort(t, gateway)).get('/debug/status')).json;
  return { gateway, report };
}

test('a digest follows what Envoy holds, across a new stream and a new Envoy, and ignores lingering clusters', async (t) => {
  const backend = await startBackend(t, 'app');
  const objects = [service('shop/v1', backend), service('shop/v2', backend), route('shop/app', 'v1')];
  const { gateway, report } = await setUp(t, { objects });
  const digests = async () => (await report()).gateways[0].digests;
  const first = await digests();
  await gateway.apply(route('shop/app', 'v2'));
  const second = await digests();
  t.deepEqual(
    Object.keys(first).filter((type) => first[type] !== second[type]),
    ['clusters', 'endpoints', 'routes'],
  );
  await gateway.restartController();
  t.deepEqual(await digests(), second);
  await gateway.restartEnvoy();
  t.deepEqual(await digests(), second);

  gateway.reconciler.translator.resources.set('routes', 'routes', Buffer.from('not a route table'));
  t.deepEqual(await digests(), second, 'a table that is not acknowledged does not count');
});

test('gateways that differ are a fault, and a change in flight is not', async (t) => {
  const look = (digests) => differencesAmong([...digests].map((digest, index) => gatewayOf(`pod-${index}`, digest)));
  const lasting = async (first, ...further) =>
    (await lastingDifferences(look(first), async () => look(further.shift()), 0)).length;
  t.is(await lasting('ab', 'ab', 'ab', 'ab', 'ab', 'ab'), 1);
  t.is(await lasting('ab', 'ac', 'ad', 'ae', 'af', 'ag'), 1, 'one is left behind on a busy cluster');
  t.is(await lasting('ab', 'ab', 'bb'), 0);
  t.is(await lasting('ab', 'bc', 'cd', 'de', 'ef', 'fg'), 0, 'both keep up with a busy cluster');
  t.deepEqual(differencesAmong([gatewayOf('one', 'a'), gatewayOf('other', 'b', 'pending')]), []);
});

test('what a replica with a failing watch says about the cluster does not count', (t) => {
  const stale = reportOf('first', {
    failingWatches: [{ kind: 'Ingress', since: '2026-01-01T00:00:00.000Z', error: '403 forbidden' }],
    readyGatewayPods: ['long-gone'],
    notReady: [{ kingress: 'shop/mended', state: 'failed', reason: 'InvalidSpec', message: 'old news' }],
  });
  t.deepEqual(
    faultsOf(fleetOf(stale, reportOf('second'))).map(({ message }) => message),
    ['first: its watch of Ingress has been failing since 2026-01-01T00:00:00Z: 403 forbidden'],
  );
});

test('the time that a certificate has left is given in a fitting unit', (t) => {
  for (const [minutes, text] of [
    [2, '2 minutes'],
    [0.5, 'less than a minute'],
    [25 * 60, '25 hours'],
    [3 * 24 * 60, '3 days'],
  ]) {
    const notAfter = new Date(Date.now() + minutes * 60_000).toISOString();
    const [{ detail }] = certificateProblems({ secret: 'a/b', notAfter, dnsNames: [], uncovered: [] });
    t.true(detail.includes(`expires in ${text},`), detail);
  }
});

test("doctor leaves a solver's Service to the issuer, and keeps a fix whole", async (t) => {
  const token = '/.well-known/acme-challenge/token';
  const solver = { serviceName: 'cm-acme-http-solver-x', serviceNamespace: 'knative-serving', servicePort: 8089 };
  const { report } = await setUp(t, {
    objects: [
      knativeCertificate('knative-serving/apps', 'apps.example.com', {
        labels: { 'portico.knative.dev/managed': 'true' },
        challenges: [{ url: `http://apps.example.com${token}`, ...solver }],
      }),
      kingress('shop/app', rule('app.example.com', path('cm-acme-http-solver-y', { path: token }))),
      kingress('shop/typo', rule('typo.example.com', path('absent'))),
    ],
  });
  const status = await report();
  const findingOn = (text) => faultsOf(fleetOf(status)).find(({ message }) => message.includes(text));
  t.is(findingOn('solver-x').level, 'warning');
  for (const name of ['solver-x', 'solver-y'])
    t.regex(findingOn(name).fix, /^the issuer makes this Service.*; if this/);
  t.like(findingOn('absent'), { level: 'error', fix: 'create it, or correct the name' });
  t.is(statusText(fleetOf(status)).match(/create it/g).length, 1);
});

test("doctor points at a backend's pods only if they are the cause", async (t) => {
  const objects = [service('shop/empty', []), service('shop/full', await startBackend(t, 'full'))];
  const { gateway, report } = await setUp(t, { objects });
  gateway.api.apply(route('shop/a', 'empty'));
  await gateway.until('shop/a', 'Unknown');
  gateway.cutOffXds();
  gateway.api.apply(route('shop/b', 'full'));
  await gateway.until('shop/b', 'Unknown', /last answer/);
  const [a, b] = faultsOf(fleetOf(await report())).filter(({ check }) => check === 'KIngresses');
  t.regex(`${a.message} ${a.fix}`, /^shop\/a .*"shop\/empty" has no endpoints/);
  t.notRegex(b.fix, /pods/);
});

test('KIngresses whose mounts are not ready are shown once for each cause, and are no fault', async (t) => {
  const ids = ['shop/a', 'shop/b', 'shop/c', 'shop/d'];
  const second = '{host: second.example.com, tls: {issue: true}, namespace-selector: {matchLabels: {team: web}}}';
  const { gateway, report } = await setUp(t, {
    base: { 'shared-hosts': `[{host: apps.example.com}, ${second}]` },
    objects: [
      [namespace('shop', { team: 'web' }), service('shop/app', await startBackend(t, 'app'))],
      [namespace('bank'), service('bank/app', await startBackend(t, 'app')), route('bank/moved', 'app')],
      ids.map((id) => route(id, 'app')),
    ],
  });
  await gateway.ready(...ids, 'bank/moved');
  await gateway.apply(
    service('bank/app', []),
    route('bank/moved', 'app', { annotations: { 'portico.knative.dev/prefix': 'keep' } }),
  );
  await gateway.until('bank/moved', 'Unknown', /last answer/, 'MountsReady');

  const fleet = fleetOf({ ...(await report()), leader: true });
  t.true(isHealthy(fleet));
  t.deepEqual(
    faultsOf(fleet).map(({ level, check }) => `${level} ${check}`),
    ['warning mounts', 'warning mounts'],
  );
  t.regex(faultsOf(fleet)[1].message, /4 KIngresses .*CertificatePending: shared host second.example.com/);
  t.regex(
    statusText(fleet),
    /\nbank\/moved +NotServed .*\nshop\/a, shop\/b, shop\/c and 1 more +CertificatePending .*$/,
  );
});
