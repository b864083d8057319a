import { readFileSync } from 'node:fs';
import test from 'ava';
import { registerFleetMetrics } from '../../../src/controller/fleet-metrics.ts';
import { startBackend } from '../../harness/backend.ts';
import { startGateway } from '../../harness/gateway.ts';
import { route, service } from '../../harness/objects.ts';
import { inRepository } from '../../harness/programs/repository.ts';

const addFleetMetrics = (reconciler) => registerFleetMetrics({ reconciler, watches: { states: [] } }, () => false);

async function series({ reconciler }) {
  await reconciler.view();
  const lines = (await reconciler.metrics.registry.metrics()).split('\n').filter((line) => /^\w/.test(line));
  return Object.fromEntries(lines.map((line) => line.split(' ')).map(([name, value]) => [name, Number(value)]));
}

test('metrics count what happens, and their number does not grow with the Services', async (t) => {
  const backend = await startBackend(t, 'app');
  const app = (name) => [service(`${name}/app`, backend), route(`${name}/app`, 'app')];
  const gateway = await startGateway(t, { base: { 'shared-hosts': 'apps.example.com' } });
  addFleetMetrics(gateway.reconciler);
  await gateway.apply(app('first'), route('first/broken', 'absent'));
  await gateway.ready('first/app');
  await gateway.until('first/broken', 'False');
  const few = await series(gateway);
  t.like(few, {
    'portico_kingresses{state="ready"}': 1,
    'portico_kingresses{state="failed"}': 1,
    'portico_unready_kingresses{namespace="first",state="failed"}': 1,
    'portico_xds_nacks_total{type="routes"}': 0,
    portico_ready_duration_seconds_count: 1,
    portico_connected_gateways: 1,
    portico_ready_gateways: 1,
    portico_leader: 1,
    portico_settings_valid: 1,
  });

  const names = Array.from({ length: 50 }, (_, index) => `team-${index}`);
  await gateway.apply(...names.map(app));
  await gateway.ready(...names.map((name) => `${name}/app`));
  await gateway.configure({ 'route-shards': 'many' });
  const many = await series(gateway);
  t.like(many, { 'portico_kingresses{state="ready"}': 51, portico_settings_valid: 0 });
  const counters = ['ack_duration_seconds_count', 'xds_pushes_total{type="routes"}', 'probes_total{result="served"}'];
  for (const name of counters) t.true(many[`portico_${name}`] > few[`portico_${name}`], name);
  // Whether a probe comes too early is a matter of timing.
  const certain = (all) => Object.keys(all).filter((name) => !/result="(stale|failed)"/.test(name));
  t.deepEqual(certain(many), certain(few));
});

test('of several watches of one kind, the one that has failed longest counts', async (t) => {
  const gateway = await startGateway(t);
  const failing = (kind, seconds) => ({ kind, failure: { since: new Date(Date.now() - seconds * 1000) } });
  const states = [failing('Secret', 100), failing('Secret', 9000), { kind: 'Secret' }, { kind: 'Service' }];
  registerFleetMetrics({ reconciler: gateway.reconciler, watches: { states } }, () => true);
  const all = await series(gateway);
  t.true(all['portico_watch_failing_seconds{kind="Secret"}'] >= 9000);
  t.like(all, { 'portico_watch_failing_seconds{kind="Service"}': 0, portico_handed_over: 1 });
});

test('the alerts and the manual name exactly the metrics that exist', async (t) => {
  const { reconciler } = await startGateway(t);
  addFleetMetrics(reconciler);
  const existing = reconciler.metrics.registry.getMetricsAsArray().map(({ name }) => name);
  // The metrics of sign-in are in the manual too, but they come from other registries.
  const namedIn = (file) => {
    const names = readFileSync(inRepository('docs', file), 'utf8').match(/(?<![\w:])portico_(?!sign_in_)\w+/g);
    return [...new Set(names)].sort();
  };
  for (const name of namedIn('alerts.yaml')) t.true(existing.includes(name), name);
  t.deepEqual(namedIn('observability.md'), existing.sort());
});

test('logs are quiet while nothing changes, and their level follows the settings', async (t) => {
  const objects = [service('shop/app', await startBackend(t, 'app')), route('shop/app', 'app')];
  const gateway = await startGateway(t, { objects });
  await gateway.ready('shop/app');
  gateway.logs.length = 0;
  await gateway.apply(objects);
  await gateway.configure({ 'log-level': 'warn' });
  await gateway.restartEnvoy();
  t.deepEqual(gateway.logs, []);
  await gateway.configure({});
  await gateway.restartEnvoy();
  t.true(gateway.logs.some((line) => JSON.parse(line).msg === 'gateway connected'));
});
