import { type GatewayPorts, INTERNAL_SERVICE, PUBLIC_SERVICE } from '../api/names.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import { SECRETS } from '../envoy/tls.ts';
import { offersSignIn } from '../features/authentication/identity-providers.ts';
import { usableProviders } from '../features/authentication/providers/provider.ts';
import { signInOf } from '../features/authentication/sign-in/gateway.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { Identity } from '../pki/identity.ts';
import { withoutRejected } from '../recovery/blame.ts';
import { DEFAULT_CERTIFICATE_KEYS } from '../settings/gateway.ts';
import { defaultSecret } from '../table/certificates/choice.ts';
import type { Changes } from '../table/table.ts';
import { featureAuthorities } from '../translator/features.ts';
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
    const reconfigured = config !== this.#config;
    this.#config = config;
    const release = this.#translator.resources.hold();
    this.#pushEndpoints();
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

/** The Secrets that the settings name, as `namespace/name`. */
export function operatorSecrets(inputs: Inputs) {
  const { settings, installation } = inputs;
  const id = (name: string | undefined) => name && `${installation.systemNamespace}/${name}`;
  return {
    external: defaultSecret(inputs),
    local: id(settings['cluster-cert-secret']),
    authorization: id(settings['extauthz-ca-secret']),
  };
}

export function gatewayConfig(
  inputs: Inputs,
  { ports, identity }: { ports: GatewayPorts; identity: Identity | undefined },
  previous: GatewayConfig | undefined,
): GatewayConfig {
  const settings = inputs.settingsInForce.snapshot();
  const secrets = operatorSecrets(inputs);
  // The IP families of the internal Service count first, because operators adapt the public Service to their load
  // balancer, or replace it.
  const families = [INTERNAL_SERVICE, PUBLIC_SERVICE].flatMap(
    (name) => inputs.services.get(`${inputs.installation.gatewayNamespace}/${name}`)?.ipFamilies ?? [],
  );
  const preferIpv6 = families[0] === 'IPv6';
  const everyAddress = families.includes('IPv6') ? ['::'] : ['0.0.0.0'];

  // After a change of the setting, the Secret that served until then goes on serving until the new one is there.
  const servedDefault = (group: 'external' | 'local') => {
    const named = secrets[group];
    if (!named) return undefined;
    const earlier = inputs.lastServingSecrets.get(DEFAULT_CERTIFICATE_KEYS[group]) ?? previous?.defaultSecrets[group];
    // Both are read, so that a controller that starts learns of both before it lists the Secrets.
    return [named, earlier].filter((id) => id && inputs.secret(id).pair)[0];
  };
  const featureTrust = featureAuthorities(settings).map(([name, secret]) => {
    const { authorities = [], pending } = inputs.secret(`${inputs.installation.systemNamespace}/${secret}`);
    // Without any CA, the cluster would keep warming and hold back every other change. So our own CA stands in. It has
    // signed no such server's certificate, which means that every connection fails.
    return [name, bundle(authorities) ?? (pending ? previous?.trust[name] : undefined) ?? identity?.trust];
  });

  return {
    settings,
    ports,
    identity,
    addresses: settings['listen-ip-addresses'].length > 0 ? settings['listen-ip-addresses'] : everyAddress,
    preferIpv6,
    // Browsers may still hold sessions when the last policy has gone, and those must be kept from applications.
    policiesInUse:
      inputs.policyCensus.live.anyExists || settings['enforced-policies'].length > 0 || offersSignIn(settings),
    providers: withoutRejected(usableProviders(inputs, previous?.providers ?? []), inputs),
    signIn: signInOf(inputs, preferIpv6, previous?.signIn),
    defaultSecrets: { external: servedDefault('external'), local: servedDefault('local') },
    trust: { ...Object.fromEntries(featureTrust), [SECRETS.knativeTrust]: bundle(inputs.knativeAuthorities()) },
  };
}

function bundle(certificates: readonly string[]): string | undefined {
  return [...new Set(certificates)].sort().join('') || undefined;
}
