import { Gauge } from 'prom-client';
import { digestsOf } from '../diagnostics/status.ts';
import { RESOURCE_TYPES } from '../envoy/resources.ts';
import type { Context } from './controller.ts';

/** The metrics that show a replica falling behind, and gateways that differ. Their labels take no values from objects. */
export function registerFleetMetrics({ reconciler, watches }: Context, hasHandedOver: () => boolean): void {
  const registers = [reconciler.metrics.registry];

  new Gauge({
    name: 'portico_watch_failing_seconds',
    help: 'For how long a watch of this kind has failed without a break, or 0.',
    labelNames: ['kind'],
    registers,
    collect() {
      const longest = new Map<string, number>();
      for (const { kind, failure } of watches.states) {
        const seconds = failure ? (Date.now() - failure.since.getTime()) / 1000 : 0;
        longest.set(kind, Math.max(seconds, longest.get(kind) ?? 0));
      }
      for (const [kind, seconds] of longest) this.set({ kind }, seconds);
    },
  });

  new Gauge({
    name: 'portico_handed_over',
    help: '1 while this replica has fallen behind, and leaves the gateways to another.',
    registers,
    collect() {
      this.set(Number(hasHandedOver()));
    },
  });

  // The lowest and the highest digest are equal exactly when all are, so two series do for any number of gateways.
  new Gauge({
    name: 'portico_gateway_digest',
    help: "The lowest and the highest digest of what this replica's gateways hold.",
    labelNames: ['type', 'bound'],
    registers,
    collect() {
      this.reset();
      const all = reconciler.xds.gateways.map((gateway) => digestsOf(gateway, reconciler.translator.resources));
      if (all.length === 0) return;
      for (const type of RESOURCE_TYPES) {
        const values = all.map((digests) => Number.parseInt(digests[type] ?? '0', 16));
        this.set({ type, bound: 'min' }, Math.min(...values));
        this.set({ type, bound: 'max' }, Math.max(...values));
      }
    },
  });
}
