// Under a shared host's `precedence`, a mount changes hands while both Services exist. So the table has to know which of
// them can serve it. Every replica learns that from the same objects.
import { SERVICE_LABEL } from '../../api/kingress.ts';
import { servingKey } from '../../api/serving.ts';
import { isReady } from '../../api/status.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { Claim } from '../../model/claim.ts';
import { keyDigest, mountKey } from '../../model/keys.ts';
import type { ObservedKIngress } from './source.ts';

/** `observe` is called only for a claim with a precedence, so that no other plan depends on a status. */
export function withStanding(claim: Claim, observe: () => ObservedKIngress | undefined, inputs: Inputs): Claim {
  const { host, mount, owner } = claim;
  const observed = mount?.precedence === undefined ? undefined : observe();
  if (!mount || !observed) return claim;
  // A holder keeps its standing through a rollout or a fault, or else its requests would go around it in silence.
  const isRecorded = inputs.heldKeys.get(owner.id)?.includes(keyDigest(mountKey(host, mount.prefix)));
  const isUnproven = !isRecorded && !isReady(observed, inputs.installation);
  // The revisions of a deleted Service go as soon as its KIngress does, or sooner.
  const kind = observed.kingress.labels[SERVICE_LABEL] ? 'Service' : 'Route';
  const isLeaving = inputs.servingObjects.get(servingKey(kind, owner.id))?.isDeleting ?? true;
  return { ...claim, mount: { ...mount, isUnproven, isLeaving } };
}
