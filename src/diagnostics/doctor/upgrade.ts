// What an upgrade to this release would change for clients. It compares the routes that an earlier release serves with
// those that this one makes of the same objects, and gives each fix in a form that the earlier release understands.

import { POLICY_LABEL, RELEASE, SETTINGS_NAME } from '../../api/names.ts';
import { sharedAudiencesOf } from '../../features/authentication/admission.ts';
import { exposingServices } from '../../features/source-ranges/client-address.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { closureOf, type Policy } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { type PolicySpec, restrictsAccess } from '../../settings/policy.ts';
import { enforcedSpecs, obstacleTo, originOfEnforced, originOfPolicy } from '../../sources/policies.ts';
import type { Inspection } from '../inspection.ts';
import type { RouteReport } from '../reports.ts';
import { error, type Finding, ok, warning } from './finding.ts';

const CHECK = 'upgrade';

export function checkUpgrade(served: readonly RouteReport[], next: Inspection): Finding[] {
  const { inputs, settings } = next.view;
  if (settings.state.errors.length > 0) {
    const message = `${RELEASE} would not take ${SETTINGS_NAME}, which may close every Service: ${settings.state.errors.join('; ')}`;
    return [error(CHECK, message, 'correct that, and run doctor again')];
  }
  const rules = new Map([...next.rules()].map(([host, rule]) => [keyOf(next.route(host, rule)), rule]));
  const specs = specsByOrigin(inputs);
  const byCause = new Map<string, { change: Finding; owners: Set<string> }>();
  for (const route of served.filter(({ closed }) => !closed)) {
    for (const change of changesOf(route, rules.get(keyOf(route)), specs, inputs)) {
      const cause = `${change.message} ${change.fix}`;
      byCause.set(cause, { change, owners: (byCause.get(cause)?.owners ?? new Set<string>()).add(route.owner) });
    }
  }
  if (byCause.size === 0) return [ok(CHECK, `${RELEASE} would close no Service`)];
  return [...byCause.values()].map(({ change, owners }) => {
    const sorted = [...owners].sort();
    return { ...change, message: `under ${RELEASE}, ${sorted.join(', ')} ${change.message}`, owners: sorted };
  });
}

function keyOf({ host, path, headers, visibility }: RouteReport): string {
  return JSON.stringify([host, path, headers, visibility]);
}

function specsByOrigin({ settings, policies }: Inputs): Map<string, PolicySpec> {
  const specs = new Map(settings['enforced-policies'].map(({ spec }, index) => [originOfEnforced(index), spec]));
  for (const [id, policy] of policies.all()) if ('spec' in policy) specs.set(originOfPolicy(id), policy.spec);
  return specs;
}

/** Each message goes on from the names of those whom it concerns. */
function changesOf(route: RouteReport, rule: Rule | undefined, specs: Map<string, PolicySpec>, inputs: Inputs) {
  if (!rule) {
    const lost = route.mount ? 'a mount' : 'a host';
    const message = `would lose ${lost}, by a label or annotation that Serving has not passed on to the KIngress`;
    return [error(CHECK, message, 'if that is not meant, take it off the Service')];
  }
  const { namespace, policies = [] } = rule.service;
  const held = (route.policies ?? []).map(({ origin }) => origin);
  const closed = closureOf(rule);
  if (closed) {
    // This release names the first fault, and the fixes of the Service's other policies spare the user a second round.
    const steps = [...specs]
      .filter(([origin]) => held.includes(origin) || closed.blocked === origin)
      .flatMap(([origin, spec]) => stepsFor(origin, spec, namespace, inputs));
    return [error(CHECK, `would close: ${closed.detail}`, [...new Set(steps)].join('\n') || (closed.fix ?? ''))];
  }
  const isLocal = route.visibility === 'ClusterLocal';
  return policies
    .filter(({ clusterLocal }) => clusterLocal || !isLocal)
    .flatMap((policy) => {
      if (held.includes(policy.origin)) return changesOfMeaning(policy, inputs);
      const isDefault = isLocal && specs.get(policy.origin)?.clusterLocal === undefined;
      return [isDefault ? holdingForPods(policy) : arriving(policy)];
    });
}

/** The fix that this release gives for these two faults may name fields that the running one refuses. */
function stepsFor(origin: string, spec: PolicySpec, namespace: string, inputs: Inputs): string[] {
  const { systemNamespace, gatewayNamespace } = inputs.installation;
  const enforced = enforcedSpecs(namespace, inputs);
  const isBlocked = (part: Partial<PolicySpec>) =>
    obstacleTo({ ...spec, ...part }, enforced.includes(spec) ? [] : enforced, inputs);
  const steps: string[] = [];
  const provider = inputs.settings['identity-providers'].find(({ name }) => name === spec.authentication?.provider);
  if (provider && spec.authentication?.allow.length === 0 && isBlocked({ sourceRanges: undefined })) {
    const issuer = inputs.providerRecord(provider)?.discovery?.tokenIssuer ?? provider.issuer;
    const anyone = `[{claim: iss, values: [${JSON.stringify(issuer)}]}]`;
    steps.push(
      `give ${origin} an allow, of claim and values only until you have upgraded; for anyone, as now: ${anyone}`,
    );
  }
  if (isBlocked({ authentication: undefined })) {
    const balancers = [...exposingServices('external', inputs), ...exposingServices('private', inputs)];
    const hiding = balancers
      .filter(({ hidesClients }) => hidesClients)
      .map(({ id }) => id.slice(gatewayNamespace.length + 1));
    steps.push(
      'set enable-proxy-protocol or trusted-hops-count if a proxy stands in front; otherwise run this, or with Helm set the same in its values:',
      ...hiding.map(
        (name) =>
          `kubectl -n ${gatewayNamespace} patch service ${name} -p '{"spec":{"externalTrafficPolicy":"Local"}}'`,
      ),
      `kubectl -n ${systemNamespace} patch configmap ${SETTINGS_NAME} -p '{"data":{"use-remote-address":"true"}}'`,
    );
  }
  return steps;
}

function holdingForPods(policy: Policy): Finding {
  const fix =
    'write clusterLocal: false in that policy to leave them unchecked, or clusterLocal: true to check them now';
  return (restrictsAccess(policy) ? error : warning)(CHECK, `would hold pods to ${policy.origin}`, fix);
}

function arriving(policy: Policy): Finding {
  const message = `would come under ${policy.origin}, as Serving has not passed the label on to the KIngress`;
  const fix = `mend the Service's traffic to have that now, or take the label ${POLICY_LABEL} off`;
  return (restrictsAccess(policy) ? error : warning)(CHECK, message, fix);
}

/** Only the provider's tokens and the application's code could tell whether these two matter. */
function changesOfMeaning({ origin, authentication, admission }: Policy, { settings }: Inputs): Finding[] {
  if (!authentication) return [];
  const findings: Finding[] = [];
  if (authentication.allow.some((entry) => 'claim' in entry && entry.claim === 'email')) {
    const message = `would admit an address under ${origin} only if its token has email_verified: true`;
    const fix = `if the tokens of "${authentication.provider}" lack that claim, as Entra's do, allow by another one, such as sub or groups`;
    findings.push(warning(CHECK, message, fix));
  }
  const shared = sharedAudiencesOf(authentication.provider, settings);
  if (admission?.audiences.some((audience) => shared.includes(audience))) {
    const fix =
      "if the application reads it, give it an audience of its own, in authentication.audiences of the Service's policy";
    const message = "would no longer receive a bearer token for the provider's client-id or an enforced audience";
    findings.push(warning(CHECK, message, fix));
  }
  return findings;
}
