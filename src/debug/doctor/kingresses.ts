// Checks on the KIngresses that are not Ready, or whose mounts are not.
import type { FleetStatus } from '../fleet.ts';
import type { MountWait, Trouble } from '../reports.ts';
import { counted, firstFew } from '../wording.ts';
import { error, type Finding, ok, warning } from './finding.ts';

const CAUSES_SHOWN = 10;

export function checkKIngresses({ notReady, mountsNotReady, kingresses }: FleetStatus): Finding[] {
  const groups = byCause(notReady);
  const findings = groups.slice(0, CAUSES_SHOWN).map(troubleFinding);
  const rest = groups.slice(CAUSES_SHOWN).flatMap(({ ids }) => ids);
  if (rest.length > 0) {
    findings.push(warning('KIngresses', `also not Ready: ${firstFew(rest)}`, 'run net-portico status'));
  }
  if (findings.length === 0) findings.push(ok('KIngresses', `${kingresses} served, with no conflict`));
  return [...findings, ...mountsNotReady.map(mountFinding)];
}

interface Group {
  readonly trouble: Trouble;
  readonly ids: string[];
}

/** Groups KIngresses by their message and fix, so that one cause, such as a missing gateway, gives one finding. */
function byCause(troubles: readonly Trouble[]): Group[] {
  const groups = new Map<string, Group>();
  for (const trouble of troubles) {
    const cause = `${trouble.message} ${trouble.fix}`;
    const group = groups.get(cause) ?? { trouble, ids: [] };
    group.ids.push(trouble.kingress);
    groups.set(cause, group);
  }
  return [...groups.values()];
}

/** A replica of an earlier release gives only the message, which then includes the fix. */
function troubleFinding({ trouble: { state, reason, message, detail = message, fix }, ids }: Group): Finding {
  if (state === 'pending') {
    const subject = `${firstFew(ids)} ${ids.length === 1 ? 'is' : 'are'}`;
    return warning(
      'KIngresses',
      `${subject} not Ready yet: ${detail}`,
      fix ?? 'if it stays so, run net-portico status',
    );
  }
  const check = reason.endsWith('Conflict') ? 'conflicts' : 'KIngresses';
  return error(check, `${firstFew(ids)}: ${detail}`, fix ?? 'correct what this names');
}

function mountFinding({ kingresses, reason, message }: MountWait): Finding {
  const subject = `${counted(kingresses.length, 'KIngress', 'KIngresses')} (${firstFew(kingresses)})`;
  const fix = 'if it stays so, see the findings on certificates and xDS';
  return warning('mounts', `MountsReady is not True for ${subject}: ${reason}: ${message}`, fix);
}
