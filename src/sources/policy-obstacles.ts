// A valid policy can still be impossible to enforce, as when it names an identity provider that is not configured.

import { byText } from '../api/manifest.ts';
import { GATEWAY_PORTS } from '../api/names.ts';
import { settingsOn } from '../envoy/listener-groups.ts';
import type { Authentication } from '../features/authentication/schema.ts';
import { hasPrivateHosts } from '../features/private-hosts/private-hosts.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { PolicySpec } from '../settings/policy.ts';

export interface Obstacle {
  /** This is `FIELD: what is wrong; what to do`, and shows in the statuses of the policy and of its Services. */
  readonly message: string;
  /** Whether the policy can be enforced on the cluster-local listener all the same. */
  readonly sparesPods: boolean;
}

/** The target ports, by number and by name, with which a Kubernetes Service leads to each listener group of the gateway. */
const TARGET_PORTS = {
  external: [GATEWAY_PORTS.http, GATEWAY_PORTS.https, 'http', 'https'],
  private: [GATEWAY_PORTS.privateHttp, GATEWAY_PORTS.privateHttps, 'private-http', 'private-https'],
  local: [GATEWAY_PORTS.localHttp, GATEWAY_PORTS.localHttps, 'local-http', 'local-https'],
};

/** `enforced` are the operator's policies whose `allow` may serve for this one. */
export function obstacleTo(spec: PolicySpec, enforced: readonly PolicySpec[], inputs: Inputs): Obstacle | undefined {
  const ofAuthentication = spec.authentication && authenticationObstacle(spec.authentication, enforced, inputs);
  if (ofAuthentication) return { message: ofAuthentication, sparesPods: false };
  const ofAddresses = spec.sourceRanges && addressObstacle(inputs);
  return ofAddresses ? { message: `sourceRanges: ${ofAddresses}`, sparesPods: true } : undefined;
}

function authenticationObstacle(
  { provider: name, audiences, allow }: Authentication,
  enforced: readonly PolicySpec[],
  inputs: Inputs,
): string | undefined {
  const providers = inputs.settings['identity-providers'];
  const provider = providers.find((each) => each.name === name);
  const named = `identity provider "${name}"`;
  if (!provider) {
    const choice = providers.length > 0 ? `name one of ${providers.map((each) => each.name).join(', ')}, or ` : '';
    return `authentication.provider: there is no ${named}; ${choice}have the operator add it to identity-providers`;
  }
  if (audiences.length === 0 && !provider.clientId) {
    return `authentication.audiences: the ${named} has no client-id to stand in for them; list the tokens' audiences`;
  }
  const ofOperator = enforced.flatMap(({ authentication }) =>
    authentication?.provider === name ? authentication.allow : [],
  );
  if (allow.length + provider.allow.length + ofOperator.length === 0) {
    const fix = 'write an allow here or in the provider, such as [{emailDomain: example.com}] or [{anyone: true}]';
    return `authentication.allow: nothing says who is admitted, and strangers may get a token of the ${named} too; ${fix}`;
  }
  const { discovery, problem } = inputs.providerRecord(provider) ?? {};
  if (discovery) return undefined;
  const why = problem ? `${problem}; have the operator mend that` : 'it is being asked; wait a moment';
  return `authentication.provider: the keys of the ${named} are not known yet, as ${why}`;
}

/** Why the gateway might take the address of a node or a load balancer for the client's. */
function addressObstacle(inputs: Inputs): string | undefined {
  if (inputs.loopbackBackends) return undefined;
  const groups = hasPrivateHosts(inputs.settings) ? (['external', 'private'] as const) : (['external'] as const);
  for (const group of groups) {
    const settings = settingsOn(group, inputs.settingsInForce.snapshot());
    if (settings['enable-proxy-protocol'] || settings['trusted-hops-count'] > 0) continue;
    if (!settings['use-remote-address']) {
      const fix = 'have the operator set use-remote-address, enable-proxy-protocol or trusted-hops-count';
      return `nothing says how the gateway learns a client's true address; ${fix}`;
    }
    const hiding = exposingServices(group, inputs).find(({ hidesClients }) => hidesClients);
    if (hiding) {
      const fix = 'have the operator set its externalTrafficPolicy to Local';
      return `the Service "${hiding.id}" replaces a client's address with a node's; ${fix}`;
    }
  }
  return undefined;
}

/** The Kubernetes Services that lead from outside the cluster to one listener group of the gateway. */
export function exposingServices(group: keyof typeof TARGET_PORTS, { gatewayServices }: Inputs) {
  return [...gatewayServices.all().values()]
    .filter(({ targetPorts }) => targetPorts.some((port) => TARGET_PORTS[group].includes(port)))
    .sort(byText(({ id }) => id));
}
