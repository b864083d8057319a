import { isPublic } from '../model/rules.ts';
import { BY_KEY } from '../objects/order.ts';
import { hasPrivateHosts } from '../settings/private-hosts.ts';
import { targetsOf } from '../sources/kingress/mount.ts';
import type { Inspection } from './inspection.ts';
import type { ProblemReport } from './reports.ts';
import { firstFew } from './wording.ts';

/**
 * Finds the Services of private domains that their teams have given a public name, as with a DomainMapping. That is
 * allowed, but an operator wants to know of it.
 */
export function privateServicesInPublic({ view }: Inspection, namespace?: string): ProblemReport[] {
  const { inputs, table, kingresses } = view;
  if (!hasPrivateHosts(inputs.settings)) return [];
  const hasPrivateHost = (id: string) => {
    const kingress = kingresses.observed.all().get(id)?.kingress;
    return kingress && [...targetsOf(kingress, inputs).values()].some(({ host }) => table.isPrivate(host));
  };

  const hostsByService = new Map<string, Set<string>>();
  for (const host of table.hosts().values()) {
    if (table.isPrivate(host.name)) continue;
    for (const { service } of host.won.filter(isPublic)) {
      const id = `${service.namespace}/${service.name}`;
      if ((namespace && service.namespace !== namespace) || !hasPrivateHost(id)) continue;
      hostsByService.set(id, (hostsByService.get(id) ?? new Set<string>()).add(host.name));
    }
  }
  return [...hostsByService].sort(BY_KEY).map(([id, hosts]) => {
    const detail = `Service "${id}" has a private host, and is also served in public, on ${firstFew([...hosts].sort())}`;
    const fix = 'if that is not meant, remove the DomainMapping, or give the Service a policy with sourceRanges';
    return { reason: 'PrivateServiceInPublic', message: `${detail}; ${fix}`, detail, fix };
  });
}
