// The rules and the dashboard under `promtool test rules`, which plays an hour in a moment.
// test/cluster/monitoring.test.ts shows that real pods have these series.
import { readFileSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { parse, stringify } from 'yaml';
import { queryOf } from '../../harness/dashboard.ts';
import { requireInstalled } from '../../harness/programs/installed.ts';
import { inRepository } from '../../harness/programs/repository.ts';
import { run } from '../../harness/programs/run.ts';

requireInstalled('promtool');

const RULES = inRepository('docs/alerts.yaml');
const MINUTES = 80;
const GATEWAY = 'instance="gateway"';
const EXTERNAL = `${GATEWAY}, envoy_http_conn_manager_prefix="external_http"`;
const CART = `${GATEWAY}, namespace="shop", service="cart"`;

// A series is a function from the minute to its value. It has none while Prometheus does not see it.
const always = (value) => () => value;
const rising = (perMinute) => (minute) => minute * perMinute;
const from = (start, value, before?) => (minute) => (minute >= start ? value : before);
const during = (start, end, value, otherwise?) => (minute) => (minute >= start && minute < end ? value : otherwise);

const CONNECTIONS = `envoy_http_downstream_cx_active{${EXTERNAL}}`;
const UPTIME = `envoy_server_uptime{${GATEWAY}}`;
const PRESSURE = 'envoy_overload_envoy_resource_monitors_fixed_heap_pressure';
const answers = (digit) => `envoy_http_downstream_rq_xx{${EXTERNAL}, envoy_response_code_class="${digit}"}`;
const requests = (status) => `envoy_portico_requests_total{${CART}, class="${status}"}`;
const within = (bound) => `envoy_portico_request_duration_milliseconds_bucket{${CART}, le="${bound}"}`;
const signIns = (action, outcome) =>
  `portico_sign_in_requests_total{provider="corp", action="${action}", outcome="${outcome}"}`;
const signInPods = (state) => `portico_sign_in_pods{state="${state}"}`;

const SOUND = {
  portico_leader: always(1),
  portico_ready_gateways: always(1),
  portico_connected_gateways: always(1),
  portico_settings_valid: always(1),
  [signInPods('wanted')]: always(0),
  [signInPods('ready')]: always(0),
  [CONNECTIONS]: always(0),
  [UPTIME]: rising(60),
  [answers(2)]: rising(10),
  [answers(5)]: always(0),
};

/** Prometheus marks a series as stale at the first scrape that lacks it. */
function samplesOf(series) {
  const values = Array.from({ length: MINUTES }, (_, minute) => series(minute));
  return values.map((value, minute) => value ?? (values[minute - 1] === undefined ? '_' : 'stale')).join(' ');
}

const tested = new Set();

/** These alerts fire at that minute, and no others. Each is written as its name, with the labels that say whose it is. */
function firing(minute, ...alerts) {
  const samples = alerts.map((alert) => {
    const [name, ...labels] = alert.split(' ');
    tested.add(name);
    return { labels: `{${[`alertname="${name}"`, ...labels]}}`, value: 1 };
  });
  const expr = 'count by (alertname, namespace, service, provider) (ALERTS{alertstate="firing"})';
  return { expr, eval_time: `${minute}m`, exp_samples: samples };
}

/** The panel shows this value for shop/cart at that minute, or nothing. */
function shows(minute, title, value?, variables?) {
  const samples = value === undefined ? [] : [{ labels: '{namespace="shop", service="cart"}', value }];
  return { expr: queryOf(title, variables), eval_time: `${minute}m`, exp_samples: samples };
}

/** The series are added to those of a sound installation, or replace them. */
function scenario(title, series, ...checks) {
  test(title, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), 'portico-rules-'));
    t.teardown(() => rm(folder, { recursive: true }));
    const inputs = Object.entries({ ...SOUND, ...series }).map(([name, each]) => ({
      series: name,
      values: samplesOf(each),
    }));
    const cases = { rule_files: [RULES], tests: [{ interval: '1m', input_series: inputs, promql_expr_test: checks }] };
    await writeFile(join(folder, 'cases.yaml'), stringify(cases));
    t.regex(await run(['promtool', 'test', 'rules', join(folder, 'cases.yaml')]), /SUCCESS/);
  });
}

const IN_CART = 'namespace="shop" service="cart"';

scenario('a sound installation raises no alert', {}, firing(1), firing(70));

scenario(
  'a burst of errors after a quiet hour shows and fires, once',
  { [requests('5xx')]: during(60, 68, 240), [answers(5)]: from(60, 240, 0) },
  firing(59),
  firing(60, 'PorticoGatewayErrors', `PorticoServiceErrors ${IN_CART}`),
  shows(60, 'Server errors', 1),
  shows(60, 'Requests', 4),
  shows(61, 'Requests', 0),
  // In a graph of a week, the series has come and gone within one step.
  shows(75, 'Requests', 0.2, { stepSeconds: 1200 }),
  firing(66),
);

scenario(
  'a series that has begun again between two scrapes counts in full',
  { [requests('5xx')]: (minute) => from(60, 120, from(52, 500)(minute))(minute) },
  firing(59),
  firing(60, `PorticoServiceErrors ${IN_CART}`),
  shows(60, 'Requests', 2),
);

scenario(
  'a gateway that begins with errors counts them',
  { [UPTIME]: (minute) => (minute >= 60 ? (minute - 60) * 60 + 20 : undefined), [requests('5xx')]: from(60, 60) },
  firing(60, `PorticoServiceErrors ${IN_CART}`),
  shows(60, 'Requests', 1),
);

scenario(
  'old errors are no burst after a failed scrape',
  {
    [UPTIME]: (minute) => (minute === 60 ? undefined : minute * 60),
    [requests('5xx')]: during(60, 61, undefined, 900),
  },
  shows(61, 'Server errors'),
  firing(61),
  firing(65),
);

scenario(
  'a few errors, or a small share of many requests, raise nothing',
  {
    [requests('5xx')]: (minute) => from(60, 109, from(20, 9)(minute))(minute),
    [requests('2xx')]: (minute) => from(40, minute * 1000)(minute),
  },
  firing(20),
  firing(60),
);

for (const bound of ['10000', '10000.0']) {
  scenario(
    `a cold start of 30 s shows and fires, though fast answers follow it, with the bound ${bound}`,
    {
      [requests('2xx')]: from(60, 50),
      [within(100)]: from(60, 49),
      [within(bound)]: from(60, 49),
      [within('+Inf')]: from(60, 50),
    },
    firing(60, `PorticoSlowColdStart ${IN_CART}`),
    shows(60, 'Answers that took over 10 s', 1),
    shows(61, 'Answers that took over 10 s'),
    firing(66),
  );
}

scenario(
  'a lone cold start is the slowest Service',
  { [within(10000)]: from(60, 0), [within(30000)]: from(60, 1), [within('+Inf')]: from(60, 1) },
  shows(60, 'Slowest Services', 29000),
);

scenario(
  "a busy Service's long answers are no cold start",
  { [requests('2xx')]: rising(5), [within(10000)]: rising(1), [within('+Inf')]: rising(5) },
  firing(60),
);

const until = (end, value) => during(0, end, value);

scenario(
  'when all gateways go, and then all controllers, the outage goes on firing, whatever other Envoys run',
  {
    [CONNECTIONS]: until(10, 0),
    portico_ready_gateways: (minute) => until(20, minute < 10 ? 1 : 0)(minute),
    portico_connected_gateways: (minute) => until(20, minute < 10 ? 1 : 0)(minute),
    portico_leader: until(20, 1),
    'envoy_http_downstream_cx_active{instance="kourier", envoy_http_conn_manager_prefix="ingress_http"}': always(5),
  },
  firing(11, 'PorticoNoGateway'),
  firing(20, 'PorticoNoGateway'),
  firing(30, 'PorticoNoGateway', 'PorticoNoLeader'),
);

scenario(
  'gateways that serve without controllers are no outage',
  { portico_leader: until(20, 1), portico_ready_gateways: until(20, 1), portico_connected_gateways: until(20, 1) },
  firing(30, 'PorticoNoLeader'),
);

scenario(
  'controllers that cannot list the cluster know of no gateway, and that is no outage',
  {
    portico_leader: from(20, 0, 1),
    portico_ready_gateways: from(20, 0, 1),
    portico_connected_gateways: from(20, 0, 1),
  },
  firing(30, 'PorticoNoLeader'),
);

scenario(
  'gateways that go while no controller can list the cluster are an outage',
  { portico_leader: always(0), portico_ready_gateways: always(0), [CONNECTIONS]: until(20, 0) },
  firing(30, 'PorticoNoGateway', 'PorticoNoLeader'),
);

scenario(
  'gateways that nobody scrapes are no outage either',
  { [CONNECTIONS]: always(undefined) },
  firing(10, 'PorticoGatewaySilent'),
);

scenario(
  'memory pressure fires for our gateways only, also once it has ended one',
  {
    [`${PRESSURE}{${GATEWAY}}`]: during(20, 21, 95),
    [CONNECTIONS]: during(21, 24, undefined, 0),
    [`${PRESSURE}{instance="contour"}`]: always(95),
  },
  firing(19),
  firing(22, 'PorticoGatewayMemoryPressure'),
  firing(30),
);

scenario(
  "a script's first error fires",
  { [`envoy_http_lua_script_errors{${GATEWAY}}`]: from(20, 1) },
  firing(20, 'PorticoScriptFailing'),
  firing(40),
);

scenario(
  "a script's old errors do not fire again after a failed scrape",
  {
    [UPTIME]: (minute) => (minute === 40 ? undefined : minute * 60),
    [`envoy_http_lua_script_errors{${GATEWAY}}`]: during(40, 41, undefined, 1),
  },
  firing(55),
);

scenario(
  'faults between controllers and gateways fire',
  {
    portico_connected_gateways: during(10, 20, 0, 1),
    'portico_watch_failing_seconds{kind="Secret"}': during(20, 30, 120, 0),
    portico_settings_valid: during(30, 40, 0, 1),
    'portico_gateway_digest{type="routes", bound="min"}': always(1),
    'portico_gateway_digest{type="routes", bound="max"}': during(40, 50, 2, 1),
    'portico_xds_nacks_total{type="routes"}': from(55, 1, 0),
  },
  firing(19, 'PorticoGatewayDisconnected'),
  firing(29, 'PorticoWatchFailing'),
  firing(39, 'PorticoSettingsRefused'),
  firing(49, 'PorticoGatewaysDiffer'),
  firing(55, 'PorticoGatewayRefusedConfiguration'),
);

scenario(
  "a tenant's faults name its namespace",
  {
    'portico_unready_kingresses{namespace="shop", state="failed"}': from(10, 2),
    'portico_unready_kingresses{namespace="blog", state="pending"}': during(20, 30, 1),
    'portico_certificate_expiry_timestamp_seconds{namespace="blog", owner="tenant"}': always(3 * 86400),
    'portico_certificate_expiry_timestamp_seconds{namespace="shop", owner="tenant"}': always(60 * 86400),
  },
  firing(29, 'PorticoKIngressesNotReady namespace="shop"'),
  firing(61, 'PorticoKIngressesNotReady namespace="shop"', 'PorticoCertificateExpiring namespace="blog"'),
);

scenario(
  'a sign-in service that is wanted and has no pod fires',
  { [signInPods('wanted')]: from(10, 2, 0), [signInPods('ready')]: during(11, 20, 1, 0) },
  firing(12),
  firing(22, 'PorticoSignInDown'),
);

scenario(
  'a wrong client secret fires among many sound requests, and refusals or one failure do not',
  {
    [signIns('begin', 'ok')]: rising(100),
    [signIns('callback', 'refused')]: (minute) => Math.min(minute, 10) * 50,
    [signIns('renew', 'failed')]: from(15, 1, 0),
    [signIns('callback', 'failed')]: from(30, 4, 0),
  },
  firing(9),
  firing(20),
  firing(32, 'PorticoSignInFailing provider="corp"'),
);

test('each alert fires in a case above', (t) => {
  const rules = parse(readFileSync(RULES, 'utf8')).groups.flatMap((group) => group.rules);
  t.deepEqual([...tested].sort(), rules.flatMap(({ alert }) => alert ?? []).sort());
});
