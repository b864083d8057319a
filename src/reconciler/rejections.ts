// Validation should leave nothing for a gateway to refuse. If one does, it keeps what it had, and this finds the cause.
import type { Logger } from 'pino';
import type { Resource, Resources, ResourceType } from '../envoy/resources.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';
import { isBackendCluster } from '../xds/retirement.ts';
import { findCulprits } from './culprits.ts';
import type { Inputs } from './inputs.ts';

export interface RejectionsOptions {
  readonly inputs: Inputs;
  readonly resources: Resources;
  readonly log: Logger;
  onChange(): void;
}

export class Rejections {
  readonly #options: RejectionsOptions;
  #searching = false;
  readonly #waiting = new Set<GatewayStream>();

  constructor(options: RejectionsOptions) {
    this.#options = options;
  }

  acknowledged(gateway: GatewayStream): void {
    this.#options.inputs.keeper.confirm(gateway.acceptedUpTo);
  }

  handle(gateway: GatewayStream, type: ResourceType, { name, version }: Resource, message: string): void {
    const { inputs, resources, log, onChange } = this.#options;
    log.warn({ pod: gateway.pod, type, name }, `a gateway refused a resource: ${message}`);
    if (type === 'routes') {
      this.#waiting.add(gateway);
      if (!this.#searching) void this.#search();
      return;
    }
    // Each gateway reports the same refusal, and only the first report is news.
    if (resources.get(type, name)?.version !== version) return;
    if (type === 'secrets') {
      inputs.facts.secrets.reject(name, message);
    } else if (type !== 'listeners' && isBackendCluster(name)) {
      for (const [id, { plan }] of inputs.router.entries) {
        const splits = plan.claims.flatMap(({ rules }) => rules.flatMap((rule) => rule.splits));
        if (splits.some(({ backend }) => backend?.name === name)) inputs.router.reject(id, message);
      }
    } else {
      inputs.keeper.reject(message);
      inputs.applyConfiguration();
    }
    onChange();
  }

  async #search(): Promise<void> {
    const { inputs, onChange } = this.#options;
    this.#searching = true;
    for (const gateway of this.#waiting) {
      this.#waiting.delete(gateway);
      for (const { id, message } of await findCulprits(gateway, inputs.router.entries))
        inputs.router.reject(id, message);
      onChange();
    }
    this.#searching = false;
  }
}
