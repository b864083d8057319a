import { z } from 'zod';
import { annotationsOf, ingressClassOf } from './kingress.ts';
import { idOf, type Labels, type Manifest } from './manifest.ts';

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
  const { name, namespace = 'default', resourceVersion, labels } = manifest.metadata;
  return {
    id: idOf({ namespace, name }),
    namespace,
    name,
    resourceVersion,
    ingressClass: ingressClassOf(manifest),
    labels: labels ?? {},
    annotations: annotationsOf(manifest),
    status: status.parse(manifest.status ?? {}),
  };
}
