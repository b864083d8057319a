// Serving copies a Knative Service's labels and annotations to its Route, and from there to the KIngress. It stops doing
// so while a revision is missing or broken, for as long as that lasts. So whatever keeps clients out is read from all
// three objects.

import { type KIngress, VISIBILITY_LABEL } from '../api/kingress.ts';
import type { Labels } from '../api/manifest.ts';
import { MOUNT_ANNOTATION } from '../api/names.ts';
import type { PolicyLabel } from '../api/policy-label.ts';
import { type ServingObject, servingKey } from '../api/serving.ts';
import { parseBoolean } from '../config/scalars.ts';
import type { Inputs } from '../inputs/inputs.ts';

/** Finds the KIngresses of Routes. */
export interface RouteFinder {
  byId(id: string): KIngress | undefined;
  /** The Routes that send a Kubernetes Service other requests than ACME challenges. */
  byBackend(service: string): readonly KIngress[];
}

const SERVING_PREFIX = 'serving.knative.dev/';

/** The Knative Service and the Route of this id, in that order, as far as they exist. */
export function originsOf(id: string, { servingObjects }: Inputs): ServingObject[] {
  return (['Service', 'Route'] as const).flatMap((kind) => servingObjects.get(servingKey(kind, id)) ?? []);
}

function originsOfKIngress({ id, origin }: KIngress, inputs: Inputs): ServingObject[] {
  return origin === 'route' ? originsOf(id, inputs) : [];
}

/** The three objects arrive in any order, so a label counts until it has left all of them. */
export function policyLabelOfKIngress(kingress: KIngress, inputs: Inputs): PolicyLabel | undefined {
  return originsOfKIngress(kingress, inputs).find(({ policy }) => policy)?.policy ?? kingress.policy;
}

/** Whether the placeholder of this id is labelled cluster-local. */
export function isLocalTarget(id: string, { services }: Inputs): boolean {
  const service = services.get(id);
  return Boolean(service?.placeholderOf && service.isLabelledLocal);
}

/** Whether the team has made the Route, or its target of this name, cluster-local, whatever rules its KIngress still has. */
export function isLabelledClusterLocal(kingress: KIngress, inputs: Inputs, target?: string): boolean {
  if (target !== undefined && isLocalTarget(`${kingress.namespace}/${target}`, inputs)) return true;
  return originsOfKIngress(kingress, inputs).some(({ labels }) => labels[VISIBILITY_LABEL] === 'cluster-local');
}

export function isClusterLocal(kingress: KIngress, inputs: Inputs): boolean {
  const isLocalRule = ({ visibility }: { visibility: string }) => visibility === 'ClusterLocal';
  return kingress.spec.rules.every(isLocalRule) || isLabelledClusterLocal(kingress, inputs);
}

/** The KIngress's annotations, with a `mount` that withholds its mounts if the Service or the Route has one. */
export function mountAnnotationsOf(kingress: KIngress, inputs: Inputs): Labels {
  const withholding = originsOfKIngress(kingress, inputs)
    .map(({ mountAnnotation }) => mountAnnotation)
    .find((typed) => typed?.trim() && parseBoolean(typed) !== true);
  return withholding ? { ...kingress.annotations, [MOUNT_ANNOTATION]: withholding } : kingress.annotations;
}

/**
 * The KIngress's labels as they are, and as Serving would write them now. This is called for each path, so the second set
 * has only the labels that can exempt it from authorization.
 */
export function labelSetsOf(kingress: KIngress, inputs: Inputs): Labels[] {
  const [origin] = originsOfKIngress(kingress, inputs);
  if (!origin) return [kingress.labels];
  const selected = (inputs.settings['extauthz-exempt-service-selector']?.requirements ?? []).flatMap(({ key }) => {
    const { labels } = key.startsWith(SERVING_PREFIX) && key in kingress.labels ? kingress : origin;
    return Object.hasOwn(labels, key) ? [[key, labels[key]]] : [];
  });
  return [kingress.labels, Object.fromEntries(selected)];
}
