import type { GatewayConfig } from '../envoy/translator.ts';
import { type GatewayPorts, INTERNAL_SERVICE, PUBLIC_SERVICE } from '../objects/names.ts';
import type { Identity } from '../pki/identity.ts';
import { defaultSecret } from '../routing/certificates.ts';
import type { Configuration } from '../routing/world.ts';
import type { Inputs } from './inputs.ts';

/** The Secrets that the settings name, as `namespace/name`. */
export function operatorSecrets(configuration: Configuration) {
  const { settings, installation } = configuration;
  const id = (name: string | undefined) => name && `${installation.systemNamespace}/${name}`;
  return {
    external: defaultSecret(configuration),
    local: id(settings['cluster-cert-secret']),
    authorization: id(settings['extauthz-ca-secret']),
    routing: `${installation.systemNamespace}/routing-serving-certs`,
  };
}

export function gatewayConfig(
  inputs: Inputs,
  { ports, identity }: { ports: GatewayPorts; identity: Identity | undefined },
  previous: GatewayConfig | undefined,
): GatewayConfig {
  const { facts } = inputs;
  const { settings } = facts;
  const secrets = operatorSecrets(facts);
  // The internal one comes first: operators fit the other to their load balancer, or replace it.
  const families = [INTERNAL_SERVICE, PUBLIC_SERVICE].flatMap(
    (name) => facts.service(`${facts.installation.gatewayNamespace}/${name}`)?.ipFamilies ?? [],
  );
  const everyAddress = families.includes('IPv6') ? ['::'] : ['0.0.0.0'];

  const servedDefault = (side: 'external' | 'local') => {
    const id = secrets[side];
    const state = id ? facts.secret(id) : undefined;
    // While another Secret is being read, the present one serves on.
    return state?.pending ? previous?.defaultSecrets[side] : state?.pair && id;
  };
  const bundle = (certificates: readonly string[]) => [...new Set(certificates)].sort().join('') || undefined;
  const authorities = (id: string | undefined) => (id && facts.secret(id).authorities) || [];
  const authorizationTrust = (id: string) => {
    const earlier = facts.secret(id).pending ? previous?.authorizationTrust : undefined;
    // Without any CA the cluster would warm, and hold back every other change. Ours vouches for no such server.
    return bundle(authorities(id)) ?? earlier ?? identity?.trust;
  };

  return {
    settings,
    ports,
    identity,
    addresses: settings['listen-ip-addresses'].length > 0 ? settings['listen-ip-addresses'] : everyAddress,
    preferIpv6: families[0] === 'IPv6',
    defaultSecrets: { external: servedDefault('external'), local: servedDefault('local') },
    knativeTrust: bundle([...authorities(secrets.routing), ...inputs.bundledAuthorities]),
    authorizationTrust: secrets.authorization && authorizationTrust(secrets.authorization),
  };
}
