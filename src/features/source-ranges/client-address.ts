// Envoy's own idea of a client's address is not fit for a policy. Without `use-remote-address` it believes the last entry
// of X-Forwarded-For, which the client wrote. On the cluster-local listener it believes any pod's PROXY header. And it
// takes a proxy's address for the client's when it cannot read an entry. So policies read a header that this script sets.

import type { ListenerGroup } from '../../envoy/config.ts';
import { CLIENT_ADDRESS_HEADER, LISTENER_HEADER } from '../../envoy/headers.ts';
import { settingsOn } from '../../envoy/listener-groups.ts';
import { luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import { allOf } from '../../model/policy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Feature } from '../feature.ts';

const FILTER = 'portico.client_address';
const SCRIPT_NAME = 'address';
const SCRIPT = luaModule(new URL('client-address.lua', import.meta.url));

function proxiesOn(group: ListenerGroup, all: Settings) {
  const settings = settingsOn(group, all);
  const usesRemoteAddress = settings['use-remote-address'] || settings['enable-proxy-protocol'];
  return { trusted_hops: settings['trusted-hops-count'], appended_by_envoy: usesRemoteAddress ? 1 : 0 };
}

const RUN_SCRIPT = { [FILTER]: runScript(SCRIPT_NAME) };

/** Puts the client's address into `CLIENT_ADDRESS_HEADER`, on the routes whose policies go by it. */
export const CLIENT_ADDRESS: Feature = {
  discoveredFilters(settings) {
    const SIDES = { external: proxiesOn('external', settings), private: proxiesOn('private', settings) };
    const script = { ...SCRIPT, constants: { CLIENT_ADDRESS_HEADER, LISTENER_HEADER, SIDES } };
    return [{ ...luaFilter(FILTER, script, { scriptName: SCRIPT_NAME }), disabled: true }];
  },
  policyFilters: [FILTER],
  route(rule, kind) {
    const isRead = allOf(rule, 'sourceRanges').length > 0 || allOf(rule, 'rateLimit').some(({ by }) => by === 'client');
    return kind === 'forward' && isRead ? RUN_SCRIPT : undefined;
  },
};
