// Starts the watches that feed the reconciler. Each function resolves once its first lists are complete.

import { idOf, type Manifest } from '../api/manifest.ts';
import { KINGRESSES, type Resource, SECRETS } from '../api/resources.ts';
import type { ReflectorOptions } from '../kube/reflector.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';
import { WATCHED_KINDS } from '../reconciler/watched-kinds.ts';
import type { Context } from './controller.ts';

/** A cluster counts as large from this many KIngresses on. Its table is drafted in batches of the same size. */
const LARGE_CLUSTER = 500;

/** An API server takes longest over the KIngresses. Once the other kinds are there, the table is drafted meanwhile. */
export async function listAllButSecrets({ reconciler, watch }: Context, onLargeCluster: () => void): Promise<void> {
  const { systemNamespace } = reconciler.inputs.installation;
  const others = WATCHED_KINDS.filter(({ resource }) => resource !== KINGRESSES && resource !== SECRETS);
  let awaited: 'other kinds' | 'KIngresses' | 'nothing' = 'other kinds';
  let count = 0;

  const draft = () => {
    if (awaited === 'KIngresses') reconciler.draft();
  };
  const kingresses = feeding(reconciler, KINGRESSES);
  const onPut = (manifest: Manifest) => {
    kingresses.onPut(manifest);
    if (awaited === 'nothing') return;
    count++;
    if (count === LARGE_CLUSTER) onLargeCluster();
    // By the next turn of the event loop, the request for the next page has gone out.
    if (count % LARGE_CLUSTER === 0) setImmediate(draft);
  };

  const kingressList = watch({ ...kingresses, onPut });
  await Promise.all(
    others.map(({ resource, optional, systemNamespaceOnly, labelSelector }) =>
      watch({
        ...feeding(reconciler, resource),
        optional,
        labelSelector,
        namespace: systemNamespaceOnly && systemNamespace,
      }),
    ),
  );
  awaited = 'KIngresses';
  await kingressList;
  awaited = 'nothing';
}

export function listSecrets({ reconciler, watch }: Context): Promise<void> {
  return watch({ ...feeding(reconciler, SECRETS), retain: (id) => reconciler.secrets.wants(id) });
}

function feeding(
  reconciler: Reconciler,
  resource: Resource,
): Pick<ReflectorOptions, 'resource' | 'onPut' | 'onDelete'> {
  return {
    resource,
    onPut: (manifest) => reconciler.set(resource, idOf(manifest.metadata), manifest),
    onDelete: (id) => reconciler.set(resource, id, undefined),
  };
}
