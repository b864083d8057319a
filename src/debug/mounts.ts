import { byText } from '../objects/order.ts';
import type { Inspection } from './inspection.ts';
import type { MountWait } from './reports.ts';

/**
 * The Ready KIngresses whose condition MountsReady is not True. One certificate can hold back the mounts of every
 * Service, so they are grouped by the condition's reason and the shared hosts that its message names.
 */
export function mountWaits(inspection: Inspection, namespace?: string): MountWait[] {
  const { kingresses, inputs } = inspection.view;
  const sharedHosts = inputs.settings['shared-hosts'].map(({ host }) => host);
  const byCause = new Map<string, MountWait>();
  for (const { kingress, status } of [...kingresses.observed.all().values()].sort(byText((each) => each.kingress.id))) {
    const condition = status.conditions?.find(({ type }) => type === 'MountsReady');
    if (!condition || condition.status === 'True' || (namespace && kingress.namespace !== namespace)) continue;
    if (inspection.standing(kingress.id).state !== 'ready') continue;

    const { reason = '', message = '' } = condition;
    const cause = [reason, ...sharedHosts.filter((host) => message.includes(host))].join(' ');
    const wait = byCause.get(cause) ?? { reason, message, kingresses: [] };
    wait.kingresses.push(kingress.id);
    byCause.set(cause, wait);
  }
  return [...byCause.values()];
}
