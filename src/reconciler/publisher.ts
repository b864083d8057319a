import type { GatewayConfig } from '../envoy/config.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { Changes } from '../table/table.ts';
import type { Translator } from '../translator/translator.ts';
import type { XdsServer } from '../xds/server.ts';

/**
 * Envoy rebuilds a whole route table on any change, so a removal waits this long in case another change can share the
 * rebuild.
 */
const REMOVAL_DELAY_MS = 100;

/** Turns what has changed into Envoy's resources, and decides when the gateways get them. */
export class Publisher {
  readonly #translator: Translator;
  readonly #xds: XdsServer;
  readonly #changedServices = new Set<string>();
  readonly #changedSecrets = new Set<string>();
  #config: GatewayConfig | undefined;

  constructor(inputs: Inputs, translator: Translator, xds: XdsServer) {
    this.#translator = translator;
    this.#xds = xds;
    inputs.secrets.onChange((id) => this.#changedSecrets.add(id));
    inputs.endpoints.slices.onChange((_, ...slices) => {
      if (this.#changedServices.size === 0) queueMicrotask(() => this.#pushEndpoints());
      for (const slice of slices) if (slice) this.#changedServices.add(slice.service);
    });
  }

  /** Every cold start waits for endpoints, so they go out as they arrive, before a pass begins or in its pauses. */
  #pushEndpoints(): void {
    if (this.#changedServices.size === 0) return;
    for (const service of this.#changedServices) this.#translator.refreshEndpoints(service);
    this.#changedServices.clear();
    this.#xds.push();
  }

  /**
   * Encodes the changes and pushes them, yielding between steps. No gateway is sent a route or listener until all are
   * encoded.
   */
  *publish(changes: Changes, config: GatewayConfig): Generator<void> {
    this.#pushEndpoints();
    const reconfigured = config !== this.#config;
    this.#config = config;
    const release = this.#translator.resources.hold();
    yield* this.#translator.apply(changes, reconfigured ? config : undefined);
    release();

    const secrets = [...this.#changedSecrets];
    this.#changedSecrets.clear();
    for (const id of secrets) this.#translator.refreshSecret(id);
    const { sections, tls } = changes;
    const urgent = reconfigured || tls.size > 0 || secrets.length > 0 || sections.some(({ rules }) => rules.length > 0);
    if (urgent) this.#xds.push();
    else if (sections.length > 0) setTimeout(() => this.#xds.push(), REMOVAL_DELAY_MS).unref();
  }

  /** Keeps routes and listeners from being sent, until the function that it returns is called. */
  holdBack(): () => void {
    const release = this.#translator.resources.hold();
    return () => {
      release();
      this.#xds.push();
    };
  }
}
