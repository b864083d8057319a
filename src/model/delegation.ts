// A rule that delegates would send its requests through the gateway a second time, which loses WebSockets, the scheme
// and the client's address. So the target's rules are put in its place. For example, a DomainMapping for shop.test
// has one rule, the outer rule, which appends K-Original-Host: shop.test and delegates to cart.shop.svc.cluster.local:
//
//   the outer rule:       / -> 100% the target
//   the target's rules:   / with Knative-Serving-Tag: beta -> cart-2       / -> 90% cart-1, 10% cart-2
//   shop.test then has:   / with Knative-Serving-Tag: beta -> cart-2       / -> 90% cart-1, 10% cart-2
//
// The two new rules belong to the DomainMapping, and each split appends K-Original-Host besides the target's headers.
// Percentages are multiplied, so the second rule's weights are 9000 and 1000.
import { bothProtections } from './policy.ts';
import {
  type Delegate,
  type DraftRule,
  intersect,
  mergeHeaders,
  type Placement,
  type Rule,
  type Split,
  splitsOf,
} from './rule.ts';

const NO_BACKEND: Split = { backend: undefined, weight: 100, appendHeaders: [] };

/**
 * The rules of a host that a rule of this namespace may delegate to. Delegation goes one step, so it cannot loop. A
 * Dispatcher's rules are among them, as those are made only from rules that do not delegate.
 */
export function delegationTargets(rulesOfHost: readonly Rule[], namespace: string): Rule[] {
  return rulesOfHost.filter((rule) => rule.service.namespace === namespace && !rule.delegated);
}

/** How many splits `delegate` would make, so that a caller can refuse before they are made. */
export function delegatedSplitCount({ shares, splits }: Delegate, target: Rule): number {
  return splits.length + shares.length * Math.max(splitsOf(target).length, 1);
}

/**
 * Returns the target rule, put where the outer rule stands, or undefined if no request can match both. Every field
 * that is not named here comes from the target, so what holds for a Service holds on this way into it too.
 */
export function delegate(outer: DraftRule<Delegate>, target: Rule): DraftRule | undefined {
  const { shares, splits: direct, rewriteHost } = outer.action;
  // The target would see the headers that the outer rule appends, so its matches on those headers are decided here, and
  // not for each request.
  const appended = new Map(shares[0]?.appendHeaders);
  const { headers } = target.match;
  if (headers.some(([name, value]) => appended.has(name) && appended.get(name) !== value)) return undefined;
  const match = intersect(outer.match, { ...target.match, headers: headers.filter(([name]) => !appended.has(name)) });
  if (!match) return undefined;

  const targetSplits = target.action.type === 'forward' ? target.action.splits : [NO_BACKEND];
  const splits = [
    ...direct.map((split) => ({ ...split, weight: split.weight * 100 })),
    ...shares.flatMap((share) =>
      targetSplits.map((split) => ({
        backend: split.backend,
        weight: share.weight * split.weight,
        appendHeaders: mergeHeaders(share.appendHeaders, split.appendHeaders),
      })),
    ),
  ];
  const { owner, field, redirectToHttps, probeHash, service } = outer;
  const mount = target.dispatched ? target.mount : outer.mount;
  const placement: Placement = { owner, field, match, redirectToHttps, mount, probeHash };
  const targetHost = target.action.type === 'forward' ? target.action.rewriteHost : undefined;
  // The outer rule's rewriteHost only names a Dispatcher. Responses are put right for the Host that the request keeps.
  const outerHost = target.dispatched ? undefined : rewriteHost;
  // An enforced policy holds as the target has it, because there it also takes the audiences of the target's own policy.
  const policies = service.policies?.filter(
    ({ enforced, origin }) => !enforced || !target.service.policies?.some((policy) => policy.origin === origin),
  );
  return {
    ...target,
    ...placement,
    action: { type: 'forward', splits, rewriteHost: targetHost ?? outerHost },
    service: {
      ...target.service,
      ...bothProtections(target.service, { ...service, policies }, field),
      // The direct splits are not the target's, so the target's exemption alone does not cover them.
      skipAuthorization: target.service.skipAuthorization && (direct.length === 0 || service.skipAuthorization),
      labels: target.service.labels && { ...service.labels, ...target.service.labels },
    },
    delegated: true,
  };
}
