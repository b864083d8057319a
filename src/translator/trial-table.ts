// Envoy refuses a route table as a whole, and does not say whose route was to blame. Suspects are tried on a table
// that serves nobody, so finding that route costs the others no request.

import type { RouteOptions } from '../envoy/config.ts';
import { type Resource, resourceOf } from '../envoy/resources.ts';
import type { Claim } from '../model/claim.ts';
import { UNPROTECTED } from '../model/policy.ts';
import { ANY_HOST, finishRule, type Rule } from '../model/rule.ts';
import { plainVirtualHost, routeTable } from './virtual-host.ts';

export const TRIAL_TABLE = 'trial';

/** This rule has nothing that a user wrote. It has no backend, so it answers 503. */
const CONTROL_RULE = finishRule({
  owner: TRIAL_TABLE,
  field: '',
  match: { visibility: 'ExternalIP', pathType: 'prefix', path: '/', headers: [] },
  action: { type: 'unavailable' },
  service: { ...UNPROTECTED, namespace: TRIAL_TABLE, name: TRIAL_TABLE, skipAuthorization: false, labels: undefined },
  redirectToHttps: false,
  mount: undefined,
  probeHash: '',
  delegated: false,
});

/**
 * A gateway that refuses this table refuses something that all tables or all routes have, or a host that the settings
 * name. So no owner is to blame.
 */
export function controlTable(sharedHosts: readonly string[], options: RouteOptions): Resource {
  const claims = [ANY_HOST, ...sharedHosts].map((host) => ({ host, rules: [CONTROL_RULE] }));
  return trialTable(claims, options);
}

export function trialTable(claims: readonly Pick<Claim, 'host' | 'rules'>[], options: RouteOptions): Resource {
  const rulesByHost = new Map<string, Rule[]>();
  for (const { host, rules } of claims) {
    const all = rulesByHost.get(host) ?? [];
    rulesByHost.set(host, all);
    for (const rule of rules) all.push(rule);
  }
  const hosts = [...rulesByHost].map(([host, rules]) => plainVirtualHost([host], rules, options));
  return resourceOf(TRIAL_TABLE, routeTable(TRIAL_TABLE, hosts, options));
}
