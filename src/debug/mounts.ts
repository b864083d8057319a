import { BY_KEY, byText } from '../objects/order.ts';
import type { Inspection } from './inspection.ts';
import type { MountWait, ProblemReport } from './reports.ts';
import { firstFew } from './wording.ts';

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

/** The first segments that pages commonly ask for at the root of their host. */
const COMMON_STRAY_SEGMENTS = new Set(
  `_app _next _nuxt accounts admin api assets auth css dist docs fonts gradio_api graphql images img js login logout
  media oauth public scripts socket.io static styles uploads v1 v2 ws`.split(/\s+/),
);

/**
 * Finds the mounts under a first segment that pages commonly ask for, such as `/static`. A request that matches a mount
 * is never treated as a stray, so such a mount can get requests that another application's page meant for itself.
 */
export function mountsInStraysWay({ view: { inputs, table } }: Inspection, namespace?: string): ProblemReport[] {
  return inputs.settings['shared-hosts'].flatMap(({ host, strays }) => {
    const prefixesBySegment = new Map<string, string[]>();
    for (const { mount, owner } of strays === 'off' ? [] : (table.host(host)?.mountClaims() ?? [])) {
      const segment = mount?.prefix.split('/')[1] ?? '';
      if (!mount || !COMMON_STRAY_SEGMENTS.has(segment) || (namespace && owner.namespace !== namespace)) continue;
      prefixesBySegment.set(segment, [...(prefixesBySegment.get(segment) ?? []), `${mount.prefix}/`]);
    }
    return [...prefixesBySegment].sort(BY_KEY).map(([segment, prefixes]) => {
      const mounts = `${host} has ${prefixes.length === 1 ? 'the mount' : 'the mounts'} ${firstFew(prefixes.sort())}`;
      const detail = `${mounts}, and other applications' pages commonly ask for /${segment}/ as their own`;
      const fix = `move what is mounted there, and add /${segment} to the host's reserved-paths`;
      return { reason: 'MountTakesStrays', message: `${detail}; ${fix}`, detail, fix };
    });
  });
}
