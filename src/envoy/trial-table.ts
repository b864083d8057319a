// Envoy refuses a route table as a whole, and does not say whose route was to blame. Suspects are tried on a table
// that serves nobody, so finding the culprit costs the others no request.
import type { Claim } from '../routing/plan.ts';
import { type Resource, resourceOf } from './resources.ts';
import { plainVirtualHost, routeTable } from './virtual-host.ts';

export const TRIAL_TABLE = 'trial';

export function trialTable(claims: readonly Claim[]): Resource {
  const byHost = new Map<string, Claim[]>();
  for (const claim of claims) {
    if (!byHost.get(claim.host)?.push(claim)) byHost.set(claim.host, [claim]);
  }
  const hosts = [...byHost].map(([host, on]) =>
    plainVirtualHost(
      [host],
      on.flatMap(({ rules }) => rules),
    ),
  );
  return resourceOf(TRIAL_TABLE, routeTable(TRIAL_TABLE, [hosts], false));
}
