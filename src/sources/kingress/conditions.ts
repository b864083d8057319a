// What has to be proven of a KIngress, and which conditions follow. There are two steps. First a generation is proven
// Ready, which then stands until the next generation. After that its mounts are proven whenever they change, because a
// label or a setting can move a mount without a new generation.
import { hash } from 'node:crypto';
import type { GatewayConfig } from '../../envoy/config.ts';
import { routeName } from '../../envoy/route-name.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { backendsOf, isChallenge, splitsOf } from '../../model/rules.ts';
import { PROVEN_MOUNTS_ANNOTATION } from '../../objects/names.ts';
import type { Proof } from '../../status/probe.ts';
import { certificateProofs, routeProofs } from '../../status/proofs.ts';
import type { Progress } from '../../status/readiness.ts';
import type { ServedRule, Verdict } from '../../table/verdict.ts';
import type { Observed } from './source.ts';
import { type ConditionState, type Findings, isReady, MOUNTS_READY, TRUE, unknown } from './status.ts';

const WAITING = 'waiting for the gateways to serve it';

export interface Assessment {
  readonly proofs: readonly Proof[] | undefined;
  conditions(progress: Progress | undefined): Pick<Findings, 'served' | 'mounts'>;
}

/** `config` is a function, so that a KIngress with nothing to prove does not depend on the gateways' configuration. */
export function assess(observed: Observed, verdict: Verdict, config: () => GatewayConfig, inputs: Inputs): Assessment {
  const { kingress, status } = observed;
  const mounted = verdict.served.filter(({ rule }) => rule.mount && !rule.dispatched);
  const digest = digestOf(mounted);
  const withMounts = (state: ConditionState) => (verdict.mounts.length > 0 ? { state, digest } : undefined);
  const decided = (served: ConditionState, mounts: ConditionState): Assessment => ({
    proofs: undefined,
    conditions: () => ({ served, mounts: withMounts(mounts) }),
  });
  const noCertificate = verdict.mounts.find(({ waiting }) => waiting)?.waiting;
  const certificatePending = noCertificate === undefined ? undefined : unknown('CertificatePending', noCertificate);
  const notReady = certificatePending ?? unknown('NotReady', 'the KIngress is not Ready');

  if (verdict.problems.length > 0) return decided(unknown('Uninitialized', WAITING), notReady);

  if (isReady(status, kingress, inputs.installation)) {
    const wasProven =
      status.annotations?.[PROVEN_MOUNTS_ANNOTATION] === digest &&
      status.conditions?.some((each) => each.type === MOUNTS_READY && each.status === 'True');
    if (certificatePending) return decided(TRUE, certificatePending);
    if (wasProven || mounted.length === 0) return decided(TRUE, TRUE);
    return {
      proofs: [...routeProofs(mounted, config()), ...certificateProofs(mounted, config(), inputs)],
      conditions: (progress) => ({ served: TRUE, mounts: withMounts(stateOf(progress, 'NotServed')) }),
    };
  }

  // Ready waits only for the certificate of the shared host whose URL is published. MountsReady waits for the others.
  const [published] = verdict.mounts;
  const waiting = verdict.waiting ?? published?.waiting ?? idleSplit(verdict.served, inputs);
  if (waiting) return decided(unknown('Uninitialized', waiting), notReady);
  const isUnpublished = ({ host, rule }: ServedRule) => rule.mount && !rule.dispatched && host !== published?.host;
  const needed = verdict.served.filter((each) => !isUnpublished(each));
  const leftForLater = certificateProofs(mounted.filter(isUnpublished), config(), inputs).length > 0;
  const afterReady = certificatePending ?? (leftForLater ? unknown('NotServed', WAITING) : TRUE);
  return {
    proofs: [...routeProofs(verdict.served, config()), ...certificateProofs(needed, config(), inputs)],
    conditions: (progress) => ({
      served: stateOf(progress, 'Uninitialized'),
      mounts: withMounts(progress?.state === 'proven' ? afterReady : notReady),
    }),
  };
}

export function stateOf(progress: Progress | undefined, reason: string): ConditionState {
  return progress?.state === 'proven' ? TRUE : unknown(reason, progress?.message ?? WAITING);
}

/** A probe takes only one of a rule's splits, so it cannot show that the others have endpoints. */
export function idleSplit(served: readonly ServedRule[], { endpoints }: Inputs): string | undefined {
  for (const rule of new Set(served.map((each) => each.rule))) {
    if (splitsOf(rule).length < 2 || isChallenge(rule.match)) continue;
    const service = endpoints.firstWithout(backendsOf([rule]));
    if (service) return `${rule.field}: Service "${service}" has no endpoints, so its share of the requests gets 503`;
  }
  return undefined;
}

/** The digest is stored in the status, so it is made of route names, which are the same in every release. */
function digestOf(mounted: readonly ServedRule[]): string {
  const parts = mounted.map(({ host, rule, secret }) => [host, routeName(rule, false), secret]);
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 10);
}
