import type { Inputs } from '../inputs/inputs.ts';
import type { ServedService } from '../model/rule.ts';
import type { Labels } from '../objects/manifest.ts';
import { selects } from '../settings/selector.ts';
import { type PolicyChoice, protectionOf } from './policies.ts';

export interface ServiceIdentity {
  readonly namespace: string;
  readonly name: string;
  /** Each version of its labels that is known. All of them have to exempt it from authorization. */
  readonly ownLabels: readonly Labels[];
  /** The labels that an authorization server is told of. */
  readonly reportedLabels: Labels;
  readonly policy?: PolicyChoice;
}

export function servedService(identity: ServiceIdentity, inputs: Inputs): ServedService {
  const { settings } = inputs;
  const reportsLabels = settings['extauthz-host'] !== undefined && settings['extauthz-protocol'] === 'grpc';
  return {
    namespace: identity.namespace,
    name: identity.name,
    skipAuthorization: isExempt(identity.namespace, identity.ownLabels, inputs),
    labels: reportsLabels ? identity.reportedLabels : undefined,
    ...protectionOf(identity.namespace, identity.policy, inputs),
  };
}

/** Labels that are not known satisfy no selector, not even one such as `tier!=secure`. */
export function isExempt(namespace: string, labelSets: readonly Labels[], { settings, namespaces }: Inputs): boolean {
  const byNamespace = settings['extauthz-exempt-namespace-selector'];
  const byService = settings['extauthz-exempt-service-selector'];
  if (!byNamespace && !byService) return false;
  if (byService && !(labelSets.length > 0 && labelSets.every((labels) => selects(byService, labels)))) return false;
  if (!byNamespace) return true;
  const namespaceLabels = namespaces.get(namespace);
  return namespaceLabels !== undefined && selects(byNamespace, namespaceLabels);
}
