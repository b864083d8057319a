// The Grafana dashboard. `npm run manifests` writes it to the chart as JSON.

interface Panel {
  readonly title: string;
  readonly description: string;
  readonly unit: string;
  /** Each query, by its legend. */
  readonly queries: Record<string, string>;
}

const CHOSEN = 'namespace=~"$namespace", service=~"$service"';
const GATEWAYS = 'pod=~"portico-gateway-.*"';
const CLIENTS = `${GATEWAYS}, envoy_http_conn_manager_prefix=~"(external|private|local)_https?"`;
const CONTROLLERS = 'pod=~"net-portico-controller-.*"';
const STEP_SECONDS = '($__interval_ms / 1000)';

/**
 * What a Service's series have counted in one step of the graph, summed by the given labels. Such a series is born with
 * its first requests in it, and `rate` would miss those. So one that is new, or has begun again, counts in full, unless
 * its gateway was only out of Prometheus's sight. The recording rules of docs/alerts.yaml count in the same way.
 */
function counted(by: string, metric: string, ...matchers: string[]): string {
  const series = `envoy_portico_${metric}{${[CHOSEN, ...matchers].join(', ')}}`;
  const latest = `last_over_time(${series}[$__interval])`;
  const unseen = `envoy_server_uptime > ${STEP_SECONDS} unless envoy_server_uptime offset $__interval`;
  return `sum by (${by}) (${latest} - ${series} offset $__interval >= 0 or ${latest} unless on (instance) (${unseen}))`;
}

const SERVICE = 'namespace, service';
const SERVICE_LEGEND = '{{namespace}}/{{service}}';
const BUCKETS = 'request_duration_milliseconds_bucket';
const REQUESTS = counted(SERVICE, 'requests_total');

const shareOf = (status: string) => `${counted(SERVICE, 'requests_total', `class="${status}"`)} / ${REQUESTS}`;
const answersWithin = (bound: string) => counted(SERVICE, BUCKETS, `le=~"${bound}"`);
const latency = (quantile: number, by = 'le') => `histogram_quantile(${quantile}, ${counted(by, BUCKETS)})`;

const SERVICE_PANELS: Panel[] = [
  {
    title: 'Requests',
    description:
      'The 20 busiest Services. This row needs service-metrics: "true". A request that matches no route has no Service.',
    unit: 'reqps',
    queries: { [SERVICE_LEGEND]: `topk(20, ${REQUESTS} / ${STEP_SECONDS})` },
  },
  {
    title: 'Requests by status',
    description: "The gateway's own answers are included. 0xx means that the client left before it had an answer.",
    unit: 'reqps',
    queries: { '{{class}}': `${counted('class', 'requests_total')} / ${STEP_SECONDS}` },
  },
  {
    title: 'Server errors',
    description: 'The share of 5xx, for the 20 Services with the highest.',
    unit: 'percentunit',
    queries: { [SERVICE_LEGEND]: `topk(20, ${shareOf('5xx')} > 0)` },
  },
  {
    title: 'Client errors',
    description: "The share of 4xx, for the 20 Services with the highest. A policy's refusals are among them.",
    unit: 'percentunit',
    queries: { [SERVICE_LEGEND]: `topk(20, ${shareOf('4xx')} > 0)` },
  },
  {
    title: 'Latency',
    description: "From a request's first byte to its answer's last, for the chosen Services together.",
    unit: 'ms',
    queries: { p50: latency(0.5), p95: latency(0.95), p99: latency(0.99) },
  },
  {
    title: 'Slowest Services',
    description: 'The 95th percentile, for the 20 Services with the highest.',
    unit: 'ms',
    queries: { [SERVICE_LEGEND]: `topk(20, ${latency(0.95, `${SERVICE}, le`)} > 0)` },
  },
  {
    title: 'Answers that took over 10 s',
    description:
      'Their number in each step of the graph. A slow cold start shows here, however many fast answers follow it.',
    unit: 'short',
    // Prometheus 3 stores the bound 10000 as 10000.0.
    queries: { [SERVICE_LEGEND]: `topk(20, ${answersWithin('[+]Inf')} - ${answersWithin('10000([.]0)?')} > 0)` },
  },
];

const GATEWAY_PANELS: Panel[] = [
  {
    title: 'Gateway pods',
    description: 'A ready pod takes traffic, and a connected one gets updates. The two should be equal.',
    unit: 'short',
    queries: { ready: 'max(portico_ready_gateways)', connected: 'sum(portico_connected_gateways)' },
  },
  {
    title: 'Requests by pod',
    description: 'Probes and scrapes are left out.',
    unit: 'reqps',
    queries: { '{{pod}}': `sum by (pod) (rate(envoy_http_downstream_rq_total{${CLIENTS}}[$__rate_interval]))` },
  },
  {
    title: 'Answers by status',
    description: 'All Services together, with or without service-metrics.',
    unit: 'reqps',
    queries: {
      '{{envoy_response_code_class}}xx': `sum by (envoy_response_code_class) (rate(envoy_http_downstream_rq_xx{${CLIENTS}}[$__rate_interval]))`,
    },
  },
  {
    title: 'Open connections',
    description: 'From clients, WebSockets included.',
    unit: 'short',
    queries: { '{{pod}}': `sum by (pod) (envoy_http_downstream_cx_active{${CLIENTS}})` },
  },
  {
    title: 'Gateway memory',
    description: 'What Envoy has allocated.',
    unit: 'bytes',
    queries: { '{{pod}}': `sum by (pod) (envoy_server_memory_allocated{${GATEWAYS}})` },
  },
  {
    title: 'Memory pressure',
    description: 'From 70% on, a gateway resets the streams that buffer most.',
    unit: 'percent',
    queries: { '{{pod}}': `max by (pod) (envoy_overload_envoy_resource_monitors_fixed_heap_pressure{${GATEWAYS}})` },
  },
];

const CONTROLLER_PANELS: Panel[] = [
  {
    title: 'KIngresses',
    description: 'By state. net-portico status gives the reasons.',
    unit: 'short',
    queries: { '{{state}}': 'max by (state) (portico_kingresses)' },
  },
  {
    title: 'Time to Ready and to an ACK',
    description: 'The 95th percentile, from a change until it is proven, and until a gateway has accepted it.',
    unit: 's',
    queries: {
      Ready: 'histogram_quantile(0.95, sum by (le) (rate(portico_ready_duration_seconds_bucket[$__rate_interval])))',
      ACK: 'histogram_quantile(0.95, sum by (le) (rate(portico_ack_duration_seconds_bucket[$__rate_interval])))',
    },
  },
  {
    title: 'Updates of the gateways',
    description: 'A refused update means that net-portico status has something to say.',
    unit: 'ops',
    queries: {
      '{{type}}': 'sum by (type) (rate(portico_xds_pushes_total[$__rate_interval]))',
      refused: 'sum(rate(portico_xds_nacks_total[$__rate_interval]))',
    },
  },
  {
    title: 'Waiting KIngresses',
    description: 'They wait for a probe, or for a write of their status.',
    unit: 'short',
    queries: { '{{queue}}': 'sum by (queue) (portico_queue_depth)' },
  },
  {
    title: 'Failing watches',
    description: 'For how long a watch has failed without a break.',
    unit: 's',
    queries: { '{{pod}}': 'max by (pod) (portico_watch_failing_seconds)' },
  },
  {
    title: 'Leader and settings',
    description: 'Both should be 1.',
    unit: 'short',
    queries: { leaders: 'sum(portico_leader)', 'settings are valid': 'min(portico_settings_valid)' },
  },
  {
    title: 'First certificate to expire',
    description: "The time that is left, by the certificate's owner.",
    unit: 's',
    queries: { '{{owner}}': 'min by (owner) (portico_certificate_expiry_timestamp_seconds) - time()' },
  },
  {
    title: 'Controller CPU',
    description: 'In cores.',
    unit: 'short',
    queries: { '{{pod}}': `sum by (pod) (rate(process_cpu_seconds_total{${CONTROLLERS}}[$__rate_interval]))` },
  },
  {
    title: 'Controller memory',
    description: 'Resident memory.',
    unit: 'bytes',
    queries: { '{{pod}}': `sum by (pod) (process_resident_memory_bytes{${CONTROLLERS}})` },
  },
];

// biome-ignore lint/suspicious/noTemplateCurlyInString: Grafana fills this variable in.
const datasource = { type: 'prometheus', uid: '${datasource}' };

const GRID = { columns: 3, width: 8, height: 8 };

/** A step must hold a scrape, and a burst may be a lone point, which a line would not show. */
const BY_STEP = { interval: '1m', custom: { showPoints: 'always' } };

const ROWS: { title: string; panels: Panel[]; interval?: string; custom?: object }[] = [
  { title: 'Traffic by Service', panels: SERVICE_PANELS, ...BY_STEP },
  { title: 'Gateways', panels: GATEWAY_PANELS },
  { title: 'Controller', panels: CONTROLLER_PANELS },
];

function layOut(): object[] {
  const { columns, width: w, height: h } = GRID;
  const placed = [];
  let y = 0;
  for (const { title, panels, interval, custom } of ROWS) {
    placed.push({ type: 'row', title, collapsed: false, gridPos: { x: 0, y: y++, w: columns * w, h: 1 } });
    for (const [index, { unit, queries, ...texts }] of panels.entries()) {
      const gridPos = { x: (index % columns) * w, y: y + Math.floor(index / columns) * h, w, h };
      const targets = Object.entries(queries).map(([legendFormat, expr], at) => ({
        refId: 'ABC'[at],
        expr,
        legendFormat,
      }));
      const fieldConfig = { defaults: { unit, min: 0, custom } };
      placed.push({ type: 'timeseries', ...texts, datasource, gridPos, interval, fieldConfig, targets });
    }
    y += Math.ceil(panels.length / columns) * h;
  }
  return placed.map((panel, index) => ({ id: index + 1, ...panel }));
}

function chooser(name: string, label: string, series: string) {
  const all = { includeAll: true, allValue: '.*', current: { text: 'All', value: '$__all' } };
  const query = `label_values(${series}, ${name})`;
  return { name, label, type: 'query', datasource, query, refresh: 2, sort: 1, multi: true, ...all };
}

export const DASHBOARD = {
  uid: 'net-portico',
  title: 'net-portico',
  tags: ['knative', 'envoy'],
  schemaVersion: 39,
  editable: true,
  graphTooltip: 1,
  refresh: '30s',
  time: { from: 'now-1h', to: 'now' },
  templating: {
    list: [
      { name: 'datasource', label: 'Prometheus', type: 'datasource', query: 'prometheus' },
      chooser('namespace', 'Namespace', 'envoy_portico_requests_total'),
      chooser('service', 'Service', 'envoy_portico_requests_total{namespace=~"$namespace"}'),
    ],
  },
  panels: layOut(),
};
