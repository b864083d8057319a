import type { GatewayConfig } from '../envoy/translator.ts';
import { type GatewayPorts, PUBLIC_SERVICE } from '../objects/names.ts';
import type { Identity } from '../pki/identity.ts';
import type { Configuration } from '../routing/world.ts';
import type { Inputs } from './inputs.ts';

/** The Secrets that the settings name, as `namespace/name`. */
export function operatorSecrets({ settings, installation: { systemNamespace } }: Configuration) {
  const id = (name: string | undefined, namespace = systemNamespace) => name && `${namespace}/${name}`;
  return {
    external: id(settings['certs-secret-name'], settings['certs-secret-namespace']),
    local: id(settings['cluster-cert-secret']),
    authorization: id(settings['extauthz-ca-secret']),
    routing: `${systemNamespace}/routing-serving-certs`,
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
  const families = facts.service(`${facts.installation.gatewayNamespace}/${PUBLIC_SERVICE}`)?.ipFamilies ?? [];
  const everyAddress = families.includes('IPv6') ? ['::'] : ['0.0.0.0'];

  const defaultSecret = (side: 'external' | 'local') => {
    const id = secrets[side];
    const state = id ? facts.secret(id) : undefined;
    // While another Secret is being read, the present one serves on.
    return state?.pending ? previous?.defaultSecrets[side] : state?.pair && id;
  };
  const bundle = (certificates: readonly string[]) => [...new Set(certificates)].sort().join('') || undefined;
  const authorities = (id: string | undefined) => (id && facts.secret(id).authorities) || [];

  return {
    settings,
    ports,
    identity,
    addresses: settings['listen-ip-addresses'].length > 0 ? settings['listen-ip-addresses'] : everyAddress,
    preferIpv6: families[0] === 'IPv6',
    defaultSecrets: { external: defaultSecret('external'), local: defaultSecret('local') },
    knativeTrust: bundle([...authorities(secrets.routing), ...inputs.bundledAuthorities]),
    authorizationTrust: bundle(authorities(secrets.authorization)),
  };
}
