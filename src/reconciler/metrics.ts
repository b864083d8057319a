import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { isCurrent, readyCondition } from '../api/status.ts';
import { RESOURCE_TYPES } from '../envoy/resources.ts';
import { DEFAULT_CERTIFICATE_KEYS } from '../settings/gateway.ts';
import { operatorSecrets } from './publisher.ts';
import type { View } from './view.ts';

const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

/** No label names an object but a namespace, so the number of series does not grow with the Services. */
export function createMetrics(view: View, queueDepths: () => Record<string, number>) {
  const registry = new Registry();
  const named = (name: string, help: string) => ({ name: `portico_${name}`, help, registers: [registry] });
  const counter = (name: string, help: string, ...labelNames: string[]) =>
    new Counter({ ...named(name, help), labelNames });
  const gauges = (name: string, help: string, labelNames: string[], fill: (series: Gauge) => void) =>
    new Gauge({
      ...named(name, help),
      labelNames,
      collect() {
        this.reset();
        fill(this);
      },
    });
  const gauge = (name: string, help: string, read: () => number) => gauges(name, help, [], (only) => only.set(read()));

  gauges('kingresses', 'KIngresses of our class, by their Ready condition.', ['state'], (series) => {
    for (const state of ['ready', 'pending', 'failed']) series.set({ state }, 0);
    for (const { state } of kingressStates(view)) series.inc({ state });
  });
  gauges('unready_kingresses', 'KIngresses of our class that are not Ready.', ['namespace', 'state'], (series) => {
    for (const labels of kingressStates(view)) if (labels.state !== 'ready') series.inc(labels);
  });
  gauges('queue_depth', 'KIngresses that wait for probes or for a status write.', ['queue'], (series) => {
    for (const [queue, depth] of Object.entries(queueDepths())) series.set({ queue }, depth);
  });
  gauges(
    'certificate_expiry_timestamp_seconds',
    'When the first certificate in service expires.',
    ['namespace', 'owner'],
    (series) => {
      // The earliest expiry is set last, and so stays.
      const latestFirst = [...certificatesInService(view)].sort((a, b) => b.expiry - a.expiry);
      for (const { expiry, ...labels } of latestFirst) series.set(labels, expiry);
    },
  );
  gauge('connected_gateways', 'Gateways with an xDS stream to this replica.', () => view.xds.gateways.length);
  gauge(
    'ready_gateways',
    'Gateway pods that take traffic, whichever replica configures them.',
    () => view.gateways.length,
  );
  gauge('leader', '1 while this replica holds the Lease.', () => Number(view.leading));
  gauge('settings_valid', '0 while config-portico is refused or missing.', () =>
    Number(view.settings.state.errors.length === 0),
  );

  const nacks = counter('xds_nacks_total', 'Resources that a gateway refused.', 'type');
  // Prometheus sees no increase in a series that is born at 1, and the first NACK is the one to alert on.
  for (const type of RESOURCE_TYPES) nacks.inc({ type }, 0);

  return {
    registry,
    /** These two add a gauge, and a gauge with labels, whose values are read at each scrape. */
    gauge,
    gauges,
    ackSeconds: new Histogram({
      ...named('ack_duration_seconds', "From a change to a gateway's ACK."),
      buckets: SECONDS,
    }),
    readySeconds: new Histogram({
      ...named('ready_duration_seconds', 'From a new generation to Ready.'),
      buckets: SECONDS,
    }),
    pushes: counter('xds_pushes_total', 'xDS responses sent.', 'type'),
    pushedBytes: counter('xds_pushed_bytes_total', 'Bytes of xDS resources sent.', 'type'),
    nacks,
    probes: counter('probes_total', 'Probes sent to gateways.', 'result'),
    watchRestarts: counter('watch_restarts_total', 'Watches that had to be reopened.', 'kind', 'reason'),
  };
}

export type Metrics = ReturnType<typeof createMetrics>;

const namespaceOf = (id: string) => id.slice(0, id.indexOf('/'));

function* kingressStates({ kingresses, inputs }: View) {
  for (const [id, observed] of kingresses.observed.all()) {
    if (!kingresses.ours(id)) continue;
    const ready = isCurrent(observed, inputs.installation) && readyCondition(observed.status)?.status;
    const namespace = namespaceOf(id);
    if (ready === 'True') yield { namespace, state: 'ready' };
    else yield { namespace, state: ready === 'False' ? 'failed' : 'pending' };
  }
}

function* certificatesInService({ inputs, table }: View) {
  const served = new Set(
    [...table.hosts().values()].flatMap(({ tls }) => [tls?.ExternalIP?.secret, tls?.ClusterLocal?.secret]),
  );
  const { external, local } = operatorSecrets(inputs);
  const standIns = Object.values(DEFAULT_CERTIFICATE_KEYS).map((key) => inputs.lastServingSecrets.get(key));
  const defaults = [external, local, ...standIns];
  for (const [id, { pair }] of inputs.secrets.all()) {
    const isDefault = defaults.includes(id);
    if (!pair || !(isDefault || served.has(id))) continue;
    const namespace = namespaceOf(id);
    const owner = isDefault || namespace === inputs.installation.systemNamespace ? 'operator' : 'tenant';
    yield { namespace, owner, expiry: pair.notAfter.getTime() / 1000 };
  }
}
