// What is read of Knative Serving's own objects.
import { z } from 'zod';
import { annotationsOf, ingressClassOf } from './kingress.ts';
import { identityOf, type Labels, type Manifest, manifestSchema } from './manifest.ts';
import { MOUNT_ANNOTATION } from './names.ts';
import { type PolicyLabel, policyLabelOf } from './policy-label.ts';

export type ServingKind = 'Service' | 'Route' | 'Configuration' | 'Revision' | 'DomainMapping';

/** What an object of Knative Serving says about who may reach it. Its status is left out, so that it replans nothing. */
export interface ServingObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly policy: PolicyLabel | undefined;
  /** The label in `spec.template.metadata`, where it is meant for revisions. */
  readonly templatePolicy: PolicyLabel | undefined;
  readonly mountAnnotation: string | undefined;
  readonly isDeleting: boolean;
  /** The object whose controller writes this one, such as `InferenceService "iris"`. */
  readonly managedBy: string | undefined;
}

const templateMetadata = manifestSchema.shape.metadata.pick({ labels: true, annotations: true });
const templateSchema = z.object({ template: z.object({ metadata: templateMetadata }) });
const ownersSchema = z
  .array(z.object({ kind: z.string(), name: z.string(), controller: z.boolean().optional() }))
  .catch([]);

export function servingKey(kind: ServingKind, id: string): string {
  return `${kind} ${id}`;
}

export function parseServingObject({ apiVersion, kind, metadata, spec }: Manifest): ServingObject {
  const { namespace = 'default', name, uid = '', labels, annotations } = metadata;
  const manager = ownersSchema.parse(metadata.ownerReferences).find(({ controller }) => controller);
  return {
    apiVersion,
    kind,
    namespace,
    name,
    uid,
    labels: labels ?? {},
    policy: policyLabelOf(metadata),
    templatePolicy: policyLabelOf(templateSchema.safeParse(spec).data?.template.metadata ?? {}),
    mountAnnotation: annotations?.[MOUNT_ANNOTATION],
    isDeleting: Boolean(metadata.deletionTimestamp),
    managedBy: manager && `${manager.kind} "${manager.name}"`,
  };
}

/** Where a label has to go, so that it stays. */
export function placeForLabel({ kind, namespace, name, managedBy }: ServingObject): string {
  const own = `${kind} "${namespace}/${name}"`;
  return managedBy ? `${managedBy}, which replaces the labels of ${own}` : own;
}

const status = z.object({
  url: z.string().optional(),
  traffic: z.array(z.looseObject({ tag: z.string().optional(), url: z.string().optional() })).optional(),
  annotations: z.record(z.string(), z.string()).optional(),
});

export type RouteStatus = z.infer<typeof status>;

/** What publishing a URL needs of a Knative Route. */
export interface Route {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly resourceVersion: string | undefined;
  readonly ingressClass: string | undefined;
  readonly labels: Labels;
  readonly annotations: Labels;
  readonly status: RouteStatus;
}

export function parseRoute(manifest: Manifest): Route {
  const { id, namespace, name } = identityOf(manifest);
  const { resourceVersion, labels } = manifest.metadata;
  return {
    id,
    namespace,
    name,
    resourceVersion,
    ingressClass: ingressClassOf(manifest),
    labels: labels ?? {},
    annotations: annotationsOf(manifest),
    status: status.parse(manifest.status ?? {}),
  };
}
