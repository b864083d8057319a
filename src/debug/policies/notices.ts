// The policies that do not do what their authors expect.
import type { Inputs } from '../../inputs/inputs.ts';
import { readyCondition } from '../../objects/kingress-status.ts';
import { POLICY_LABEL } from '../../objects/names.ts';
import { byText } from '../../objects/order.ts';
import { placeForLabel } from '../../objects/serving-object.ts';
import type { View } from '../../reconciler/view.ts';
import { describeSelector, selects } from '../../settings/selector.ts';
import { faultOf, originOfEnforced, originOfPolicy } from '../../sources/policies.ts';
import type { ObservedPolicy } from '../../sources/policy/registry.ts';
import type { ProblemReport } from '../reports.ts';
import { firstFew } from '../wording.ts';

/** A fault comes from the inputs, so it shows even while no replica can write a status. */
export function policyNotices({ policies, inputs }: View, namespace?: string): ProblemReport[] {
  const notices: ProblemReport[] = [];
  const unused: string[] = [];
  const waiting: ObservedPolicy[] = [];
  for (const observed of [...policies.observed.all().values()].sort(byText(({ id }) => id))) {
    const { id, subject } = observed;
    const policy = inputs.policies.get(id);
    if (!policy || (namespace && subject.namespace !== namespace)) continue;
    const fault = faultOf(policy, inputs);
    const lapse = policies.lapseOf(id);
    if (fault !== undefined) {
      const fix = 'correct that; until then, the Services that name it answer 503';
      notices.push(notice('InvalidPolicy', `${originOfPolicy(id)}: ${fault}`, fix));
    } else if (lapse) notices.push(notice(lapse.reason, `${originOfPolicy(id)}: ${lapse.detail}`, lapse.fix));
    else if (policies.usesOf(id).length === 0) unused.push(id);
    else if (currentReady(observed)?.status !== 'True') waiting.push(observed);
  }

  const [first] = waiting;
  if (first) {
    const why = currentReady(first)?.message ?? 'this generation has no status yet';
    const detail = `not every gateway is known to enforce ${named(waiting.map(({ id }) => id))}: ${why}`;
    notices.push(
      notice('NotEnforced', detail, 'if it stays so, see whether a replica leads and the gateways are in sync'),
    );
  }
  if (unused.length > 0) {
    const fix = `put the label ${POLICY_LABEL} into a Service's own metadata${adviceOnManaged(unused, inputs)}`;
    notices.push(notice('UnusedPolicy', `no Service is protected by ${named(unused)}`, fix));
  }
  return namespace ? notices : [...notices, ...idleSelectors(inputs)];
}

/** The controller of such a Service, as KServe's is, takes off a label that is put on the Service itself. */
function adviceOnManaged(policyIds: readonly string[], { servingObjects }: Inputs): string {
  const namespaces = new Set(policyIds.map((id) => id.split('/')[0]));
  const managed = [...servingObjects.all().values()]
    .filter(
      ({ kind, namespace, managedBy, policy }) =>
        kind === 'Service' && managedBy && !policy && namespaces.has(namespace),
    )
    .map(placeForLabel);
  return managed.length > 0 ? `, or else into that of its owner: ${firstFew(managed.sort())}` : '';
}

/** A mistake in a selector leaves open the namespaces that it was meant for. */
function idleSelectors({ settings, namespaces }: Inputs): ProblemReport[] {
  const known = [...namespaces.all().values()];
  const enforced = settings['enforced-policies'].map((each, index) => ({
    origin: originOfEnforced(index),
    selector: each.namespaceSelector,
  }));
  return [...enforced, { origin: 'require-policy', selector: settings['require-policy'] }].flatMap(
    ({ origin, selector }) => {
      if (!selector || known.length === 0 || known.some((labels) => selects(selector, labels))) return [];
      const detail = `${origin} protects nothing, as no Namespace matches ${describeSelector(selector)}`;
      return [notice('UnusedPolicy', detail, 'label the namespaces, or correct the selector')];
    },
  );
}

function currentReady({ status, generation }: ObservedPolicy) {
  return status.observedGeneration === generation ? readyCondition(status) : undefined;
}

function named(ids: readonly string[]): string {
  return `${ids.length === 1 ? 'ServicePolicy' : 'the ServicePolicies'} ${firstFew(ids.map((id) => `"${id}"`))}`;
}

function notice(reason: string, detail: string, fix: string): ProblemReport {
  return { reason, message: `${detail}; ${fix}`, detail, fix };
}
