// What an operator sees of the traffic: the dashboard's queries and the alerts on a real Prometheus, and `top`.
import '../harness/failing-scripts.ts';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { serve } from '../harness/backend.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { send, steadyLoad } from '../harness/client.ts';
import { DIST, netPortico } from '../harness/command.ts';
import { DASHBOARD, filled, queryOf } from '../harness/dashboard.ts';
import { startGateway } from '../harness/gateway.ts';
import { route, service } from '../harness/objects.ts';
import { allReady, controllers, gateways, listenerOf } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { startPrometheus } from '../harness/prometheus.ts';
import { waitFor } from '../harness/wait.ts';

const DELAYS_MS = { '/slow': 120, '/cold': 11_000 };
/** Grafana's step is a minute or more, which would take as long to fill. */
const STEP = { stepSeconds: 15 };
/** These go on firing for five minutes after the requests that raised them. */
const TRAFFIC_ALERTS = ['PorticoGatewayErrors', 'PorticoServiceErrors', 'PorticoSlowColdStart'];

let portico;
let prometheus;
let loads = [];
/** A gateway beside the cluster, whose scripts fail on request. */
let faulty;
let faultyStats;

const top = (...args) => netPortico(['top', ...args, '--kubeconfig', portico.cluster.kubeconfig]);

/** Adds up the points of a graph. */
const overSteps = (query) => `sum_over_time((${query})[10m:${STEP.stepSeconds}s])`;

async function activeAlerts() {
  const { rules } = (await prometheus.ask('rules')).groups[0];
  const unsound = rules.find(({ health }) => health !== 'ok');
  if (unsound) throw new Error(`${unsound.name}: ${unsound.health} ${unsound.lastError}`);
  return rules.filter(({ alerts }) => alerts?.length > 0);
}

const untilAlerts = (...names) =>
  waitFor(`the alerts ${names}`, async () => {
    const active = (await activeAlerts()).filter(({ name }) => !TRAFFIC_ALERTS.includes(name));
    if (String(active.map(({ name }) => name)) === String(names)) return active;
    throw new Error(`active: ${active.map(({ name }) => name)}`);
  });

async function applyCertificate(days) {
  const issued = await (await testAuthority()).issue(['apps.example.com'], { days });
  await portico.apply(tlsSecret('knative-serving', 'apps', issued));
}

test.before(async () => {
  portico = await porticoCluster();
  const { cluster } = portico;
  await applyCertificate(60);
  await cluster.configure({ 'shared-hosts': '- {host: apps.example.com, tls: {secret: apps}}' });
  const handle = async ({ url }, response) => {
    if (url in DELAYS_MS) await sleep(DELAYS_MS[url]);
    response.writeHead(Number(/\d{3}/.exec(url)?.[0] ?? 200)).end();
  };
  const backend = await portico.backend(undefined, 'app', { handle });
  await portico.apply(service('shop/app', backend), route('shop/cart', 'app'), route('shop/search', 'app'));
  await portico.apply(service('blog/app', backend), route('blog/posts', 'app'));
  await portico.apply(route('shop/sleepy', 'app'), route('shop/quiet', 'app'));
  await portico.ready('shop/cart', 'shop/search', 'shop/sleepy', 'shop/quiet', 'blog/posts');
  await allReady('gateways', () => gateways(cluster));
  await allReady('controllers', () => controllers(cluster));
  faulty = await startGateway(undefined, { base: { 'route-shards': '8' } });
  const relayStats = async (_request, response) =>
    response.setHeader('content-type', 'text/plain').end(await faulty.admin('/stats/prometheus?filter=lua'));
  faultyStats = await serve(undefined, createServer(relayStats));
  prometheus = await startPrometheus(cluster, inRepository('docs/alerts.yaml'), [`127.0.0.1:${faultyStats.port}`]);
});
test.after.always(async () => {
  await Promise.all(loads.map((load) => load.stop()));
  await prometheus?.stop();
  await portico?.stop();
  faultyStats?.stop();
  await faulty?.stop();
});

test.serial('no alert is active on a sound cluster', async (t) => {
  await waitFor('both gateways', async () => (await prometheus.query('instance:portico_gateway:up')).length === 2);
  await untilAlerts();
  t.deepEqual(await activeAlerts(), []);
});

test.serial('top says how to turn the figures on, and then shows each Service across all gateways', async (t) => {
  const off = await top();
  t.is(off.code, 2);
  t.regex(off.stderr, /set service-metrics: "true" in config-portico/);

  await portico.cluster.configure({ 'service-metrics': 'true' });
  // Each Service's requests go to one gateway only, so no gateway alone knows them all.
  const [first, second] = gateways(portico.cluster).map(listenerOf);
  loads = [
    [first, 'http://cart.shop.example.com/slow'],
    [second, 'http://search.shop.example.com/503'],
    [second, 'http://posts.blog.example.com/404'],
  ].map(([listener, url]) => steadyLoad(() => send(listener, url), { clients: 1, pauseMs: 100 }));

  const { code, json } = await waitFor('figures for three Services', async () => {
    const result = await top('-o', 'json');
    return result.json?.services.filter(({ latencyMs }) => latencyMs).length === 3 && result;
  });
  t.is(code, 0);
  t.is(json.gateways.length, 2);
  const { cart, search, posts } = Object.fromEntries(json.services.map((each) => [each.service, each]));
  t.like(cart, { namespace: 'shop', clientErrorsPerSecond: 0, serverErrorsPerSecond: 0 });
  // The backend cannot answer sooner, and a client that pauses for 100 ms cannot ask more often.
  t.true(cart.latencyMs.p50 >= 100 && search.requestsPerSecond <= 10.5, JSON.stringify(json));
  t.is(search.serverErrorsPerSecond, search.requestsPerSecond);
  t.is(posts.clientErrorsPerSecond, posts.requestsPerSecond);

  const { stdout } = await top('-n', 'blog');
  t.regex(stdout, /on 2 gateways\n\nNAMESPACE +SERVICE +REQ\/S .*\nblog +posts +[\d.]+ +100% +0% .*\n$/);
});

test.serial('in a terminal, top draws again and again, and Ctrl-C restores the screen', async (t) => {
  const command = `"${process.execPath}" "${join(DIST, 'cli/main.js')}" top --kubeconfig "${portico.cluster.kubeconfig}"`;
  // The program `script` gives the command a terminal.
  const terminal = spawn('script', ['--quiet', '--return', '--command', `stty rows 24; exec ${command}`, '/dev/null']);
  t.teardown(() => terminal.kill());
  let screen = '';
  terminal.stdout.on('data', (text) => {
    screen += text;
  });
  await waitFor('two tables', () => screen.match(/shop +search .* 100%/g)?.length >= 2);
  terminal.stdin.write('\x03');
  t.deepEqual(await once(terminal, 'close'), [0, null]);
  t.true(screen.endsWith('\x1b[?1049l'));
});

test.serial("each of the dashboard's queries has data", async (t) => {
  const coldStart = portico.send('http://sleepy.shop.example.com/cold');
  // A change gives the controller's histograms something to show.
  await portico.apply(route('shop/new', 'app'));
  t.is((await coldStart).status, 200);
  for (const { title, targets = [] } of DASHBOARD.panels) {
    for (const { expr, legendFormat } of targets) {
      const samples = await waitFor(`data for "${title}": ${expr}`, async () => {
        const query = filled(expr, STEP);
        // The one cold start may lie in an earlier step by now.
        const found = await prometheus.query(title.includes('10 s') ? overSteps(query) : query);
        return found.length > 0 && found.every(({ value }) => Number.isFinite(value)) && found;
      });
      for (const [, label] of legendFormat.matchAll(/\{\{(\w+)\}\}/g))
        t.truthy(samples[0][label], `${title}: ${label}`);
    }
  }
  const failing = await prometheus.query(queryOf('Server errors', STEP));
  t.deepEqual(failing, [{ namespace: 'shop', service: 'search', value: 1 }]);
  const [only, ...others] = await prometheus.query(queryOf('Requests', { ...STEP, namespace: 'blog' }));
  t.deepEqual([only.service, others], ['posts', []]);

  const choices = [];
  for (const { query } of DASHBOARD.templating.list.filter(({ type }) => type === 'query')) {
    const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(filled(query, { namespace: 'shop' }));
    choices.push(await prometheus.ask(`label/${label}/values?${new URLSearchParams({ 'match[]': selector })}`));
  }
  t.deepEqual(choices, [
    ['blog', 'shop'],
    ['cart', 'search', 'sleepy'],
  ]);
});

test.serial('a burst of errors and a cold start, in series that are born with them, show and fire', async (t) => {
  await Promise.all(loads.map((load) => load.stop()));
  await Promise.all(Array.from({ length: 200 }, () => portico.send('http://quiet.shop.example.com/500')));

  const untilGraphed = (title, service, total) =>
    waitFor(`${total} in "${title}"`, async () => {
      const samples = await prometheus.query(overSteps(queryOf(title, STEP)));
      const { value } = samples.find((sample) => sample.service === service);
      if (Math.abs(value - total) > 1e-6) throw new Error(`it shows ${value}`);
      return true;
    });
  await untilGraphed('Requests', 'quiet', 200 / STEP.stepSeconds);
  await untilGraphed('Answers that took over 10 s', 'sleepy', 1);

  const firing = await prometheus.query('ALERTS{alertstate="firing"}');
  t.deepEqual(
    firing.map(({ alertname, namespace, service }) => [alertname, namespace, service].join(' ').trim()).sort(),
    [
      'PorticoGatewayErrors',
      'PorticoServiceErrors shop quiet',
      'PorticoServiceErrors shop search',
      'PorticoSlowColdStart shop sleepy',
    ],
  );
});

test.serial('every alert has its series, and faults up to a total outage raise theirs', async (t) => {
  const { cluster } = portico;
  const broken = route('blog/broken', 'absent');
  await portico.apply(broken);
  const [unready] = await untilAlerts('PorticoKIngressesNotReady');
  t.is(unready.alerts[0].labels.namespace, 'blog');
  // The series of a script's errors comes below, and no sign-in service runs here.
  const names = /(?<![\w:])(?!envoy_http_lua_script|portico_sign_in_)(envoy|portico)_\w+\b(?!=)/g;
  for (const { name, query } of (await prometheus.ask('rules')).groups[0].rules) {
    for (const metric of query.match(names) ?? [])
      t.notDeepEqual(await prometheus.query(metric), [], `${name}: ${metric}`);
  }
  await portico.remove(broken);

  await applyCertificate(3);
  const [expiring] = await untilAlerts('PorticoCertificateExpiring');
  t.is(expiring.alerts[0].annotations.summary, 'A certificate in knative-serving expires within 14 days.');
  await applyCertificate(60);

  await cluster.client.delete('/api/v1/namespaces/portico-system/services/portico-internal');
  await cluster.client.delete('/api/v1/namespaces/knative-serving/configmaps/config-portico');
  await untilAlerts('PorticoNoGateway', 'PorticoSettingsRefused');

  await cluster.kubectl(['scale', '--namespace=knative-serving', 'deployment/net-portico-controller', '--replicas=0']);
  await untilAlerts('PorticoNoLeader');

  // The bootstrap lets the statistics of scripts through.
  for (const { name } of gateways(cluster)) {
    t.notDeepEqual(await prometheus.query(`envoy_http_lua_errors{pod="${name}"} == 0`), [], name);
  }
  t.is((await faulty.send('http://any.test/', { headers: { 'x-fail': 'shards onRequest' } })).status, 503);
  await untilAlerts('PorticoScriptFailing', 'PorticoNoLeader');
  t.is(faulty.scriptErrors.splice(0).length, 1);

  await cluster.kubectl(['scale', '--namespace=portico-system', 'deployment/portico-gateway', '--replicas=0']);
  await untilAlerts('PorticoNoGateway', 'PorticoScriptFailing', 'PorticoNoLeader');
});
