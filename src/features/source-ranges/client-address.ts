// Envoy's own idea of a client's address is not fit for a policy. Without `use-remote-address` it believes the last
// entry of X-Forwarded-For, which the client wrote. On the cluster-local listener it believes any pod's PROXY header.
// And it takes a proxy's address for the client's when it cannot read an entry. So policies read a header that this
// script sets.

import { byText } from '../../api/manifest.ts';
import { GATEWAY_PORTS } from '../../api/names.ts';
import { type ListenerGroup, settingsOn } from '../../envoy/config.ts';
import { CLIENT_ADDRESS_HEADER, LISTENER_HEADER } from '../../envoy/headers.ts';
import { type LuaModule, luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { allOf } from '../../model/policy.ts';
import { hasPrivateHosts } from '../../model/privacy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Filter, FilterFeature } from '../feature.ts';
import type { Obstacle } from '../policy-field.ts';

const FILTER = 'portico.client_address';
const SCRIPT_NAME = 'address';
const SCRIPT = luaModule(new URL('client-address.lua', import.meta.url));

export function clientAddressScript(settings: Settings): LuaModule {
  const hopsOn = (group: ListenerGroup) => settingsOn(group, settings)['trusted-hops-count'];
  const HOPS_BY_GROUP = { external: hopsOn('external'), private: hopsOn('private') };
  return { ...SCRIPT, constants: { CLIENT_ADDRESS_HEADER, HOPS_BY_GROUP, LISTENER_HEADER } };
}

const RUN_SCRIPT = runScript(SCRIPT_NAME);

const SET_HEADER: Filter = {
  name: FILTER,
  scope: 'policy',
  config: (settings) => luaFilter(FILTER, clientAddressScript(settings), { scriptName: SCRIPT_NAME }).typedConfig,
  route(rule) {
    const isRead = allOf(rule, 'sourceRanges').length > 0 || allOf(rule, 'rateLimit').some(({ by }) => by === 'client');
    return isRead ? RUN_SCRIPT : undefined;
  },
};

/** Puts the client's address into `CLIENT_ADDRESS_HEADER`, on the routes whose policies go by it. */
export const CLIENT_ADDRESS: FilterFeature = { filters: [SET_HEADER] };

/** Why the gateway might take the address of a node or a load balancer for the client's. Pods reach it directly. */
export function addressObstacle(inputs: Inputs): Obstacle | undefined {
  if (inputs.loopbackBackends) return undefined;
  const obstacle = { reason: 'InvalidPolicy', field: 'sourceRanges', sparesPods: true } as const;
  const groups = hasPrivateHosts(inputs.settings) ? (['external', 'private'] as const) : (['external'] as const);
  for (const group of groups) {
    const settings = settingsOn(group, inputs.settingsInForce.snapshot());
    if (settings['enable-proxy-protocol'] || settings['trusted-hops-count'] > 0) continue;
    if (!settings['use-remote-address']) {
      const fix = 'have the operator set use-remote-address, enable-proxy-protocol or trusted-hops-count';
      return { ...obstacle, detail: "nothing says how the gateway learns a client's true address", fix };
    }
    const hiding = exposingServices(group, inputs).find(({ hidesClients }) => hidesClients);
    if (hiding) {
      const fix = 'have the operator set its externalTrafficPolicy to Local';
      return { ...obstacle, detail: `the Service "${hiding.id}" replaces a client's address with a node's`, fix };
    }
  }
  return undefined;
}

/** The target ports, by number and by name, with which a Kubernetes Service leads to each listener group. */
const TARGET_PORTS = {
  external: [GATEWAY_PORTS.http, GATEWAY_PORTS.https, 'http', 'https'],
  private: [GATEWAY_PORTS.privateHttp, GATEWAY_PORTS.privateHttps, 'private-http', 'private-https'],
  local: [GATEWAY_PORTS.localHttp, GATEWAY_PORTS.localHttps, 'local-http', 'local-https'],
};

/** The Kubernetes Services that lead from outside the cluster to one listener group of the gateway. */
export function exposingServices(group: keyof typeof TARGET_PORTS, { gatewayServices }: Inputs) {
  return [...gatewayServices.all().values()]
    .filter(({ targetPorts }) => targetPorts.some((port) => TARGET_PORTS[group].includes(port)))
    .sort(byText(({ id }) => id));
}
