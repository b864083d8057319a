import { groupBy } from '../api/manifest.ts';
import { digestsOf } from '../diagnostics/status.ts';
import { RESOURCE_TYPES } from '../envoy/resources.ts';
import type { Context } from './controller.ts';

/** The metrics that show a replica falling behind, and gateways that differ. Their labels take no values from objects. */
export function registerFleetMetrics({ reconciler, watches }: Context, hasHandedOver: () => boolean): void {
  const { gauge, gauges } = reconciler.metrics;

  const failingHelp = 'For how long a watch of this kind has failed without a break, or 0.';
  gauges('watch_failing_seconds', failingHelp, ['kind'], (series) => {
    for (const [kind, states] of groupBy(watches.states, ({ kind }) => kind)) {
      const seconds = states.map(({ failure }) => (failure ? (Date.now() - failure.since.getTime()) / 1000 : 0));
      series.set({ kind }, Math.max(0, ...seconds));
    }
  });

  const handedOverHelp = '1 while this replica has fallen behind, and leaves the gateways to another.';
  gauge('handed_over', handedOverHelp, () => Number(hasHandedOver()));

  // The lowest and the highest digest are equal exactly when all are, so two series do for any number of gateways.
  const digestHelp = "The lowest and the highest digest of what this replica's gateways hold.";
  gauges('gateway_digest', digestHelp, ['type', 'bound'], (series) => {
    const all = reconciler.xds.gateways.map((gateway) => digestsOf(gateway, reconciler.translator.resources));
    if (all.length === 0) return;
    for (const type of RESOURCE_TYPES) {
      const values = all.map((digests) => Number.parseInt(digests[type] ?? '0', 16));
      series.set({ type, bound: 'min' }, Math.min(...values));
      series.set({ type, bound: 'max' }, Math.max(...values));
    }
  });
}
