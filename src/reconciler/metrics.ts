import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { RESOURCE_TYPES } from '../envoy/resources.ts';
import { readyCondition } from '../objects/kingress-status.ts';
import { INTERNAL_SERVICE } from '../objects/names.ts';
import { isCurrent } from '../readiness/status.ts';
import { operatorSecrets } from './gateway-config.ts';
import type { Inputs } from './inputs.ts';

const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

export interface Gauges {
  readonly inputs: Inputs;
  queueDepths(): Record<string, number>;
  connectedGateways(): number;
  leading(): boolean;
}

/** No label takes its values from objects, so the number of series does not grow with the cluster. */
export function createMetrics(source: Gauges) {
  const registry = new Registry();
  const named = (name: string, help: string) => ({ name: `portico_${name}`, help, registers: [registry] });
  const counter = (name: string, help: string, ...labelNames: string[]) =>
    new Counter({ ...named(name, help), labelNames });
  const gauge = (name: string, help: string, read: () => number) =>
    new Gauge({
      ...named(name, help),
      collect() {
        this.set(read());
      },
    });
  const gauges = (name: string, help: string, label: string, read: () => Record<string, number>) =>
    new Gauge({
      ...named(name, help),
      labelNames: [label],
      collect() {
        this.reset();
        for (const [value, amount] of Object.entries(read())) this.set({ [label]: value }, amount);
      },
    });

  const { inputs } = source;
  gauges('kingresses', 'KIngresses of our class, by their Ready condition.', 'state', () => kingressStates(inputs));
  gauges('queue_depth', 'KIngresses that wait for probes or for a status write.', 'queue', source.queueDepths);
  gauges('certificate_expiry_timestamp_seconds', 'When the first certificate in service expires.', 'owner', () =>
    firstExpiries(inputs),
  );
  gauge('connected_gateways', 'Gateways with an xDS stream to this replica.', source.connectedGateways);
  gauge('ready_gateways', 'Gateway pods that take traffic, whichever replica configures them.', () => {
    const service = `${inputs.facts.installation.gatewayNamespace}/${INTERNAL_SERVICE}`;
    return inputs.endpoints.readyPods(service, false).length;
  });
  gauge('leader', '1 while this replica holds the Lease.', () => Number(source.leading()));
  gauge('settings_valid', '0 while config-portico is refused.', () => Number(inputs.keeper.errors.length === 0));

  const nacks = counter('xds_nacks_total', 'Resources that a gateway refused.', 'type');
  // Prometheus sees no increase in a series that is born at 1, and the first NACK is the one to alert on.
  for (const type of RESOURCE_TYPES) nacks.inc({ type }, 0);

  return {
    registry,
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

function kingressStates({ kingresses, facts }: Inputs): Record<string, number> {
  const states = { ready: 0, pending: 0, failed: 0 };
  for (const { kingress, status } of kingresses.all.values()) {
    if (!kingresses.ours(kingress.id)) continue;
    const ready = isCurrent(status, kingress, facts.installation) && readyCondition(status)?.status;
    states[ready === 'True' ? 'ready' : ready === 'False' ? 'failed' : 'pending']++;
  }
  return states;
}

function firstExpiries({ facts, router }: Inputs): Record<string, number> {
  const first: Record<string, number> = {};
  const served = new Set(
    [...router.hosts.values()].flatMap(({ tls }) => [tls?.ExternalIP?.secret, tls?.ClusterLocal?.secret]),
  );
  const { external, local } = operatorSecrets(facts);
  for (const [id, { pair }] of facts.secrets.entries()) {
    const isDefault = id === external || id === local;
    if (!pair || !(isDefault || served.has(id))) continue;
    const owner = isDefault || id.startsWith(`${facts.installation.systemNamespace}/`) ? 'operator' : 'tenant';
    first[owner] = Math.min(first[owner] ?? Number.POSITIVE_INFINITY, pair.notAfter.getTime() / 1000);
  }
  return first;
}
