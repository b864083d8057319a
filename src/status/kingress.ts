// The status of a KIngress, as Knative expects it and as we record things in it. There are two steps. First a generation
// is proven Ready, which then stands until the next generation. After that its mounts are proven whenever they change,
// because a label or a setting can move a mount without a new generation.
import { hash } from 'node:crypto';
import {
  EARLIER_ANNOTATION,
  gatewayHostname,
  HELD_ANNOTATION,
  INTERNAL_SERVICE,
  PRIVATE_SERVICE,
  PROVEN_MOUNTS_ANNOTATION,
  PUBLIC_SERVICE,
  URL_ANNOTATION,
} from '../api/names.ts';
import {
  type ConditionState,
  conditionOf,
  isCurrent,
  isReady,
  type KIngressStatus,
  readyCondition,
  refusal,
  TRUE,
  unknown,
} from '../api/status.ts';
import { keyDigest } from '../model/keys.ts';
import { isPublic } from '../model/rule.ts';
import { encodeGenerations } from '../sources/kingress/generations.ts';
import type { KIngressSource, ObservedKIngress } from '../sources/kingress/source.ts';
import { type ServedRule, type Verdict, verdictOn } from '../table/verdict.ts';
import { routeName } from '../translator/route-name.ts';
import { certificateProofs, idleSplit, type Proof, routeProofs } from './probe.ts';
import type { Progress } from './readiness.ts';
import {
  decided,
  type Report,
  type Reporter,
  type ReporterContext,
  stateOf,
  statusReport,
  WAITING,
  writeOnce,
} from './updater.ts';

export const MOUNTS_READY = 'MountsReady';
/** Kourier leaves this finalizer behind, and nobody else removes it. */
const KOURIER_FINALIZER = 'ingresses.networking.internal.knative.dev';
/** These annotations come and go. */
const OPTIONAL_ANNOTATIONS = { [URL_ANNOTATION]: null, [EARLIER_ANNOTATION]: null, [PROVEN_MOUNTS_ANNOTATION]: null };

/** Whether the gateways serve the present generation, and its mounts. */
interface States {
  readonly served: ConditionState;
  readonly mounts: ConditionState;
}

/** `onReady` is called when a new generation has become Ready without a fault on the way. */
export function kingressReporter(
  source: KIngressSource,
  context: ReporterContext,
  onReady: (observed: ObservedKIngress) => void,
): Reporter {
  const { table, inputs, api } = context;
  const { installation } = inputs;

  function finalizerRemoval(observed: ObservedKIngress): Report | undefined {
    const others = observed.finalizers?.filter((name) => name !== KOURIER_FINALIZER) ?? [];
    if (!observed.finalizers?.includes(KOURIER_FINALIZER)) return undefined;
    return { good: true, write: writeOnce(observed, () => api.writeFinalizers(observed.subject, others)) };
  }

  return {
    objects: source.observed,
    wasReady(id) {
      const observed = source.ours(id);
      return observed !== undefined && isReady(observed, installation);
    },
    review(id) {
      const observed = source.ours(id);
      if (!observed) return undefined;
      if (observed.deleting) return decided(finalizerRemoval(observed));

      const verdict = verdictOn(id, table, inputs);
      const needed = source.neededGenerations(id);
      const wasReady = isReady(observed, installation);
      const digest = digestOf(mountedIn(verdict));
      const { proofs, statesAfter } = assess(observed, verdict, digest, context);
      const report = (progress: Progress | undefined) => {
        // Until the first probe is answered there is nothing new to say, if this generation already has a status.
        const noNews = progress?.state === 'waiting' && !progress.message;
        if (noNews && readyCondition(observed.status)?.status !== 'True' && isCurrent(observed, installation)) return;
        const states = statesAfter(progress);
        const isServed = states.served.status === 'True';
        const recorded = { digest, earlier: isServed ? undefined : encodeGenerations(needed) };
        const status = buildStatus(observed.status, verdict, states, recorded, context);
        const mountsWait = verdict.mounts.length > 0 && states.mounts.status === 'Unknown';
        return statusReport(api, observed, status, {
          good: isServed && !(wasReady && mountsWait),
          removals: { annotations: OPTIONAL_ANNOTATIONS },
          recovery: 'every host and path is served again',
          onReady: wasReady ? undefined : () => onReady(observed),
        });
      };
      return { proofs, report: (progress) => finalizerRemoval(observed) ?? report(progress) };
    },
  };
}

/** Says what has to be proven of a KIngress, and which states follow. `digest` is that of its mounts. */
function assess(
  observed: ObservedKIngress,
  verdict: Verdict,
  digest: string,
  { inputs, config }: ReporterContext,
): { proofs?: readonly Proof[]; statesAfter(progress: Progress | undefined): States } {
  const { status } = observed;
  const mounted = mountedIn(verdict);
  const settled = (served: ConditionState, mounts: ConditionState) => ({ statesAfter: () => ({ served, mounts }) });
  const noCertificate = verdict.mounts.find(({ waiting }) => waiting)?.waiting;
  const certificatePending = noCertificate === undefined ? undefined : unknown('CertificatePending', noCertificate);
  const notReady = certificatePending ?? unknown('NotReady', 'the KIngress is not Ready');

  if (verdict.problems.length > 0) return settled(unknown('Uninitialized', WAITING), notReady);

  if (isReady(observed, inputs.installation)) {
    const wasProven =
      status.annotations?.[PROVEN_MOUNTS_ANNOTATION] === digest &&
      status.conditions?.some((each) => each.type === MOUNTS_READY && each.status === 'True');
    if (certificatePending) return settled(TRUE, certificatePending);
    if (wasProven || mounted.length === 0) return settled(TRUE, TRUE);
    return {
      proofs: [...routeProofs(mounted, config()), ...certificateProofs(mounted, config(), inputs)],
      statesAfter: (progress) => ({ served: TRUE, mounts: stateOf(progress, 'NotServed') }),
    };
  }

  // Ready waits only for the certificate of the shared host whose URL is published. MountsReady waits for the others.
  const [published] = verdict.mounts;
  const waiting = verdict.waiting ?? published?.waiting ?? idleSplit(verdict.served, inputs);
  if (waiting) return settled(unknown('Uninitialized', waiting), notReady);
  const unpublished = mounted.filter(({ host }) => host !== published?.host);
  const needed = unpublished.length > 0 ? verdict.served.filter((each) => !unpublished.includes(each)) : verdict.served;
  const leftForLater = certificateProofs(unpublished, config(), inputs).length > 0;
  const afterReady = certificatePending ?? (leftForLater ? unknown('NotServed', WAITING) : TRUE);
  return {
    proofs: [...routeProofs(verdict.served, config()), ...certificateProofs(needed, config(), inputs)],
    statesAfter: (progress) => ({
      served: stateOf(progress, 'Uninitialized'),
      mounts: progress?.state === 'proven' ? afterReady : notReady,
    }),
  };
}

/** `digest` is that of the mounts, and `earlier` is the record of the earlier generations that are still needed. */
function buildStatus(
  previous: KIngressStatus,
  verdict: Verdict,
  { served, mounts }: States,
  { digest, earlier }: { digest: string; earlier: string | undefined },
  { table, inputs: { installation } }: ReporterContext,
): KIngressStatus {
  const { problems } = verdict;
  const configured = problems.length > 0 ? refusal(problems) : TRUE;
  const others = Object.entries(previous.annotations ?? {}).filter(([key]) => !(key in OPTIONAL_ANNOTATIONS));
  const url = verdict.mounts[0]?.url;
  // To Knative, the public load balancer is the one for clients outside the cluster, and the private one is for pods.
  const outer = verdict.served.filter(({ rule }) => isPublic(rule));
  const isPrivate = outer.length > 0 && outer.every(({ host }) => table.isPrivate(host));
  const leadingTo = (service: string) => ({ ingress: [{ domainInternal: gatewayHostname(service, installation) }] });
  return {
    conditions: [
      conditionOf('LoadBalancerReady', served, previous),
      // In Knative, a condition with the severity Info does not count towards Ready.
      ...(url ? [{ ...conditionOf(MOUNTS_READY, mounts, previous), severity: 'Info' }] : []),
      conditionOf('NetworkConfigured', configured, previous),
      conditionOf('Ready', problems.length > 0 ? configured : served, previous),
    ],
    annotations: {
      ...Object.fromEntries(others),
      [HELD_ANNOTATION]: [...new Set(verdict.held.map(keyDigest))].join(' '),
      ...(url && { [URL_ANNOTATION]: url }),
      ...(earlier && { [EARLIER_ANNOTATION]: earlier }),
      ...(url && mounts.status === 'True' && { [PROVEN_MOUNTS_ANNOTATION]: digest }),
    },
    publicLoadBalancer: leadingTo(isPrivate ? PRIVATE_SERVICE : PUBLIC_SERVICE),
    privateLoadBalancer: leadingTo(INTERNAL_SERVICE),
  };
}

/** The rules on shared hosts. A Dispatcher's stripped prefixes are not among them. */
function mountedIn({ served }: Verdict): ServedRule[] {
  return served.filter(({ rule }) => rule.mount && !rule.dispatched);
}

/** The digest is stored in the status, so it is made of route names, which are the same in every release. */
function digestOf(mounted: readonly ServedRule[]): string {
  const parts = mounted.map(({ host, rule, secret }) => [host, routeName(rule, false), secret]);
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 10);
}
