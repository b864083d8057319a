// Envoy refuses a route table as a whole, and does not say whose route was to blame. Suspects are tried on a table
// that serves nobody, so finding the culprit costs the others no request.
import type { Claim } from '../model/claim.ts';
import type { Rule } from '../model/rule.ts';
import type { RouteOptions } from './config.ts';
import { type Resource, resourceOf } from './resources.ts';
import { plainVirtualHost, routeTable } from './virtual-host.ts';

export const TRIAL_TABLE = 'trial';

export function trialTable(claims: readonly Claim[], options: RouteOptions): Resource {
  const rulesByHost = new Map<string, Rule[]>();
  for (const { host, rules } of claims) {
    const all = rulesByHost.get(host) ?? [];
    rulesByHost.set(host, all);
    for (const rule of rules) all.push(rule);
  }
  const hosts = [...rulesByHost].map(([host, rules]) => plainVirtualHost([host], rules, options));
  return resourceOf(TRIAL_TABLE, routeTable(TRIAL_TABLE, [hosts], false));
}
