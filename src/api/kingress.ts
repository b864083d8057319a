import { parseSpec, type Spec } from './kingress-spec.ts';
import { identityOf, type Labels, type Manifest, type ObjectIdentity } from './manifest.ts';
import { type PolicyLabel, policyLabelOf } from './policy-label.ts';
import { probeHash } from './probe-hash.ts';
import type { Problem } from './problem.ts';

/** Who wrote a KIngress. Tenants write Routes and DomainMappings, and Serving writes a KIngress for each. */
export type Origin = 'route' | 'mapping' | 'manual';

/** What routing reads of a KIngress. The status is kept apart, so that writing it recomputes nothing. */
export interface KIngress extends ObjectIdentity {
  readonly labels: Labels;
  readonly annotations: Labels;
  readonly origin: Origin;
  readonly policy: PolicyLabel | undefined;
  /** If the spec is malformed, this holds what could still be read of it. */
  readonly spec: Spec;
  readonly malformed: readonly Problem[];
  readonly hash: string;
}

export const ROUTE_LABEL = 'serving.knative.dev/route';
export const SERVICE_LABEL = 'serving.knative.dev/service';
export const VISIBILITY_LABEL = 'networking.knative.dev/visibility';
const MAPPING_LABEL = 'serving.knative.dev/domainMappingUID';

/** These annotations are large, and nothing here reads them. */
const UNUSED_ANNOTATIONS = new Set([
  'kubectl.kubernetes.io/last-applied-configuration',
  'networking.internal.knative.dev/rollout',
]);

export function ingressClassOf({ metadata: { annotations } }: Manifest): string | undefined {
  const typed =
    annotations?.['networking.knative.dev/ingress.class'] ?? annotations?.['networking.knative.dev/ingress-class'];
  return typed?.trim();
}

export function annotationsOf({ metadata }: Manifest): Labels {
  return Object.fromEntries(Object.entries(metadata.annotations ?? {}).filter(([key]) => !UNUSED_ANNOTATIONS.has(key)));
}

export function parseKIngress(manifest: Manifest): KIngress {
  const { metadata } = manifest;
  const identity = identityOf(manifest);
  const labels = metadata.labels ?? {};
  const { spec, malformed } = parseSpec(manifest.spec);
  return {
    ...identity,
    labels,
    annotations: annotationsOf(manifest),
    // A DomainMapping's own labels are copied to its KIngress, so it can carry a Route's label too.
    origin: MAPPING_LABEL in labels ? 'mapping' : ROUTE_LABEL in labels ? 'route' : 'manual',
    policy: policyLabelOf(metadata),
    spec,
    malformed,
    hash: probeHash(spec, identity.namespace, identity.name),
  };
}

export function isTenant({ origin }: KIngress): boolean {
  return origin === 'route' || origin === 'mapping';
}

/** The name that users know: the Knative Service's, where there is one. */
export function serviceNameOf({ origin, labels, name }: KIngress): string {
  return (origin === 'route' && labels[SERVICE_LABEL]) || name;
}
