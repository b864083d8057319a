// A team keeps a Dispatcher beside its Knative Services, and has none of the KIngresses that Serving makes of those. So
// `render` gives each such target a cluster-local KIngress, which has only the target's name and tags.
import { z } from 'zod';
import { dispatcherSpec } from '../../api/dispatcher.ts';
import { ROUTE_LABEL } from '../../api/kingress.ts';
import { idOf, type Manifest } from '../../api/manifest.ts';
import { INGRESS_CLASS } from '../../api/names.ts';
import { KINGRESSES } from '../../api/resources.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { fullHostOf } from '../../sources/dispatcher/address.ts';
import { taggedName } from '../../sources/mount.ts';
import { isDispatcher, isKIngress } from './overlooked.ts';

/** The Kubernetes Service that every assumed target leads to. */
const BACKEND = 'assumed-revision';

const trafficSchema = z.object({ traffic: z.array(z.object({ tag: z.string().nullish() })) });

interface AssumedTarget {
  readonly namespace: string;
  readonly name: string;
  readonly tags: Set<string>;
}

/** With `assumeAll`, a target that is not among the manifests in any form exists too, with the tags that are named. */
export function assumedTargets(manifests: readonly Manifest[], assumeAll: boolean, inputs: Inputs): Manifest[] {
  const byId = (wanted: Manifest[]) => new Map(wanted.map((manifest) => [idOf(manifest.metadata), manifest]));
  const routes = byId(manifests.filter(isKnativeServiceOrRoute));
  const kingresses = byId(manifests.filter(isKIngress));
  const dispatchers = byId(manifests.filter(isDispatcher));
  const plainServices = byId(manifests.filter(isPlainService));
  const targets = new Map<string, AssumedTarget>();

  function assume(namespace: string, name: string, namedTag?: string): void {
    const id = idOf({ namespace, name });
    const route = routes.get(id);
    const exists = route !== undefined || (assumeAll && !dispatchers.has(id) && !plainServices.has(id));
    if (!exists || kingresses.has(id)) return;
    const target = targets.get(id) ?? { namespace, name, tags: new Set() };
    for (const tag of route ? tagsOf(route) : [namedTag]) if (tag) target.tags.add(tag);
    targets.set(id, target);
  }

  for (const { metadata, spec } of dispatchers.values()) {
    const { namespace = 'default', name } = metadata;
    // A Knative Service that has the Dispatcher's own name is a conflict to report.
    assume(namespace, name);
    for (const { service, tag } of dispatcherSpec.safeParse(spec).data?.rules ?? []) {
      assume(namespace, service.trim(), tag?.trim());
    }
  }
  return [...targets.values()].map((target) => kingressOf(target, inputs));
}

function isKnativeServiceOrRoute({ apiVersion, kind }: Manifest): boolean {
  return apiVersion === 'serving.knative.dev/v1' && (kind === 'Service' || kind === 'Route');
}

function isPlainService({ apiVersion, kind, metadata }: Manifest): boolean {
  return apiVersion === 'v1' && kind === 'Service' && metadata.labels?.[ROUTE_LABEL] === undefined;
}

function tagsOf({ spec }: Manifest): string[] {
  return trafficSchema.safeParse(spec).data?.traffic.flatMap(({ tag }) => tag ?? []) ?? [];
}

function kingressOf({ namespace, name, tags }: AssumedTarget, inputs: Inputs): Manifest {
  const names = [name, ...[...tags].map((tag) => taggedName(name, tag, inputs))];
  const hosts = names.map((each) => fullHostOf({ namespace, name: each }, inputs.installation));
  const splits = [{ serviceNamespace: namespace, serviceName: BACKEND, servicePort: 80 }];
  return {
    apiVersion: KINGRESSES.apiVersion,
    kind: KINGRESSES.kind,
    metadata: {
      namespace,
      name,
      labels: { [ROUTE_LABEL]: name },
      annotations: { 'networking.knative.dev/ingress.class': INGRESS_CLASS },
    },
    spec: { rules: [{ hosts, visibility: 'ClusterLocal', http: { paths: [{ splits }] } }] },
  };
}
