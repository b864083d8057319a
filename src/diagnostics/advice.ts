// What `doctor` and the page point out although no status says it, or none that is easily found.

import { BY_KEY, byText, groupBy } from '../api/manifest.ts';
import { POLICY_LABEL } from '../api/names.ts';
import { describeProblem, type Problem } from '../api/problem.ts';
import { placeForLabel } from '../api/serving.ts';
import { currentReady } from '../api/status.ts';
import { describeSelector, selects } from '../config/selector.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { hasPrivateHosts } from '../model/privacy.ts';
import { isPublic } from '../model/rule.ts';
import type { View } from '../reconciler/view.ts';
import { targetsOf } from '../sources/mount.ts';
import { faultOf, originOfEnforced, originOfPolicy } from '../sources/policies.ts';
import { MOUNTS_READY } from '../status/kingress.ts';
import type { ObservedPolicy } from '../status/policy.ts';
import { verdictOn } from '../table/verdict.ts';
import type { Inspection } from './inspection.ts';
import type { MountWait } from './reports.ts';
import { firstFew } from './wording.ts';

/**
 * The Ready KIngresses whose condition MountsReady is not True. One certificate can hold back the mounts of every
 * Service, so they are grouped by the condition's reason and the shared hosts that wait for a certificate.
 */
export function mountWaits(inspection: Inspection, namespace?: string): MountWait[] {
  const { kingresses, inputs, table } = inspection.view;
  const waits = [...kingresses.observed.all()].sort(BY_KEY).flatMap(([id, { kingress, status }]) => {
    const condition = status.conditions?.find(({ type }) => type === MOUNTS_READY);
    if (!condition || condition.status === 'True' || (namespace && kingress.namespace !== namespace)) return [];
    if (inspection.standing(id).state !== 'ready') return [];
    const { reason = '', message = '' } = condition;
    const pending = verdictOn(id, table, inputs).mounts.find(({ waiting }) => waiting);
    return { id, reason, message, cause: `${reason} ${pending?.host}` };
  });
  return [...groupBy(waits, ({ cause }) => cause).values()].map((group) => {
    const { reason, message } = group[0];
    return { reason, message, kingresses: group.map(({ id }) => id) };
  });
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
export function mountsInStraysWay({ inputs, table }: View, namespace?: string): Problem[] {
  return inputs.settings['shared-hosts'].flatMap(({ host, strays }) => {
    const all = [...(strays === 'off' ? [] : (table.host(host)?.mountClaims() ?? []))]
      .filter(({ owner }) => !namespace || owner.namespace === namespace)
      .flatMap(({ mount }) => (mount ? `${mount.prefix}/` : []));
    const bySegment = [...groupBy(all, (prefix) => prefix.split('/')[1] ?? '')].sort(BY_KEY);
    return bySegment.flatMap(([segment, prefixes]) => {
      if (!COMMON_STRAY_SEGMENTS.has(segment)) return [];
      const mounts = `${host} has ${prefixes.length === 1 ? 'the mount' : 'the mounts'} ${firstFew(prefixes.sort())}`;
      const detail = `${mounts}, and other applications' pages commonly ask for /${segment}/ as their own`;
      const fix = `move what is mounted there, and add /${segment} to the host's reserved-paths`;
      return { reason: 'MountTakesStrays', detail, fix };
    });
  });
}

/**
 * Finds the Services of private domains that their teams have given a public name, as with a DomainMapping. That is
 * allowed, but an operator wants to know of it.
 */
export function privateServicesInPublic({ inputs, table, kingresses }: View, namespace?: string): Problem[] {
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
    return { reason: 'PrivateServiceInPublic', detail, fix };
  });
}

/** Finds the policies that do not do what their authors expect. A fault comes from the inputs, so it shows even while no replica can write a status. */
export function policyNotices({ policies, inputs }: View, namespace?: string): Problem[] {
  const notices: Problem[] = [];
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
      notices.push({ reason: 'InvalidPolicy', field: originOfPolicy(id), detail: describeProblem(fault), fix });
    } else if (lapse) notices.push({ ...lapse, field: originOfPolicy(id) });
    else if (policies.usesOf(id).length === 0) unused.push(id);
    else if (currentReady(observed)?.status !== 'True') waiting.push(observed);
  }

  const [first] = waiting;
  if (first) {
    const why = currentReady(first)?.message ?? 'this generation has no status yet';
    const detail = `not every gateway is known to enforce ${named(waiting.map(({ id }) => id))}: ${why}`;
    const fix = 'if it stays so, see whether a replica leads and the gateways are in sync';
    notices.push({ reason: 'NotEnforced', detail, fix });
  }
  if (unused.length > 0) {
    const fix = `put the label ${POLICY_LABEL} into a Service's own metadata${adviceOnManaged(unused, inputs)}`;
    notices.push({ reason: 'UnusedPolicy', detail: `no Service is protected by ${named(unused)}`, fix });
  }
  return namespace ? notices : [...notices, ...idleSelectors(inputs)];
}

/** The controller of such a Service, as KServe's is, takes off a label that is put on the Service itself. */
function adviceOnManaged(policyIds: readonly string[], { servingObjects }: Inputs): string {
  const namespaces = new Set(policyIds.map((id) => id.split('/')[0]));
  const managed = [...servingObjects.all().values()]
    .filter((each) => each.kind === 'Service' && each.managedBy && !each.policy && namespaces.has(each.namespace))
    .map(placeForLabel);
  return managed.length > 0 ? `, or else into that of its owner: ${firstFew(managed.sort())}` : '';
}

/** A mistake in a selector leaves open the namespaces that it was meant for. */
function idleSelectors({ settings, namespaces }: Inputs): Problem[] {
  const known = [...namespaces.all().values()];
  const enforced = settings['enforced-policies'].map(
    (each, index) => [originOfEnforced(index), each.namespaceSelector] as const,
  );
  return [...enforced, ['require-policy', settings['require-policy']] as const].flatMap(([origin, selector]) => {
    if (!selector || known.length === 0 || known.some((labels) => selects(selector, labels))) return [];
    const detail = `${origin} protects nothing, as no Namespace matches ${describeSelector(selector)}`;
    return { reason: 'UnusedPolicy', detail, fix: 'label the namespaces, or correct the selector' };
  });
}

function named(ids: readonly string[]): string {
  return `${ids.length === 1 ? 'ServicePolicy' : 'the ServicePolicies'} ${firstFew(ids.map((id) => `"${id}"`))}`;
}
