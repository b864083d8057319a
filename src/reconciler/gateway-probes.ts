import { byText } from '../api/manifest.ts';
import { INTERNAL_SERVICE } from '../api/names.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { Reader } from '../model/collection.ts';
import type { Gateway } from '../status/probe.ts';
import { Prober } from '../status/prober.ts';
import { Readiness, type ReadinessOptions } from '../status/readiness.ts';
import type { Metrics } from './metrics.ts';

interface GatewayProbesOptions extends Omit<ReadinessOptions, 'probe'> {
  readonly inputs: Inputs;
  readonly metrics: Metrics;
  config(): GatewayConfig;
}

/** Finds the ready gateway pods, and aims the probes at them. */
export class GatewayProbes {
  readonly readiness: Readiness;
  /** The ready gateway pods, whichever replica configures them. */
  gateways: readonly Gateway[] = [];
  readonly #options: GatewayProbesOptions;
  readonly #prober = new Prober();
  readonly #reader = new Reader();

  constructor(options: GatewayProbesOptions) {
    this.#options = options;
    this.readiness = new Readiness({
      ...options,
      probe: async (gateway, proof, last) => {
        const failure = await this.#prober.probe(gateway, proof, last);
        options.metrics.probes.inc({ result: failure?.kind ?? 'served' });
        return failure;
      },
    });
  }

  update(): void {
    if (this.#reader.stale) this.#reader.run(() => this.#aim());
  }

  stop(): void {
    this.readiness.withdrawAll();
    this.#prober.retain([]);
  }

  #aim(): void {
    const { inputs } = this.#options;
    const { identity, ports, preferIpv6 } = this.#options.config();
    if (identity) this.#prober.configure({ identity, port: ports.probe });

    const service = `${inputs.installation.gatewayNamespace}/${INTERNAL_SERVICE}`;
    this.gateways = inputs.endpoints
      .readyPods(service, preferIpv6)
      .map(({ address, pod }) => ({ address, pod: pod ?? address }))
      .sort(byText(({ pod }) => pod));
    this.#prober.retain(this.gateways);
    // `dev` has no Services in front of its gateway.
    const isMissing = !inputs.loopbackBackends && !inputs.services.get(service);
    const missing = `Service "${service}" does not exist, so no gateway pod can be found; apply net-portico's manifests again`;
    this.readiness.setGateways(this.gateways, isMissing ? missing : undefined);
  }
}
