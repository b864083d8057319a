// Checks on the KIngresses and Dispatchers that are not Ready, and on the KIngresses whose mounts are not.
import type { FleetStatus } from '../fleet.ts';
import type { MountWait, Trouble } from '../reports.ts';
import { counted, dispatcherName, firstFew } from '../wording.ts';
import { error, type Finding, ok, warning } from './finding.ts';

const CAUSES_SHOWN = 10;

export function checkKIngresses({ notReady, mountsNotReady, kingresses }: FleetStatus): Finding[] {
  const findings = findingsOn(
    'KIngresses',
    notReady.filter(({ kingress }) => !dispatcherName(kingress)),
  );
  if (findings.length === 0) findings.push(ok('KIngresses', `${kingresses} served, with no conflict`));
  return [...findings, ...mountsNotReady.map(mountFinding)];
}

export function checkDispatchers({ notReady }: Pick<FleetStatus, 'notReady'>): Finding[] {
  const troubles = notReady.flatMap((trouble) => {
    const name = dispatcherName(trouble.kingress);
    return name ? { ...trouble, kingress: name } : [];
  });
  return findingsOn('Dispatchers', troubles);
}

function findingsOn(kinds: string, troubles: readonly Trouble[]): Finding[] {
  const groups = byCause(troubles);
  const findings = groups.slice(0, CAUSES_SHOWN).map((group) => troubleFinding(kinds, group));
  const rest = groups.slice(CAUSES_SHOWN).flatMap(({ ids }) => ids);
  if (rest.length > 0) findings.push(warning(kinds, `also not Ready: ${firstFew(rest)}`, 'run net-portico status'));
  return findings;
}

interface Group {
  readonly trouble: Trouble;
  readonly ids: string[];
}

/** Groups objects by their message and fix, so that one cause, such as a missing gateway, gives one finding. */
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

/** A trouble that comes from a condition has only a message, which then includes the fix. */
function troubleFinding(kinds: string, { trouble, ids }: Group): Finding {
  const { state, reason, message, detail = message, fix } = trouble;
  if (state === 'pending') {
    const subject = `${firstFew(ids)} ${ids.length === 1 ? 'is' : 'are'}`;
    return warning(kinds, `${subject} not Ready yet: ${detail}`, fix ?? 'if it stays so, run net-portico status');
  }
  const check = kinds === 'KIngresses' && reason.endsWith('Conflict') ? 'conflicts' : kinds;
  return error(check, `${firstFew(ids)}: ${detail}`, fix ?? 'correct what this names');
}

function mountFinding({ kingresses, reason, message }: MountWait): Finding {
  const subject = `${counted(kingresses.length, 'KIngress', 'KIngresses')} (${firstFew(kingresses)})`;
  const fix = 'if it stays so, see the findings on certificates and xDS';
  return warning('mounts', `MountsReady is not True for ${subject}: ${reason}: ${message}`, fix);
}
