import type { V1Deployment, V2HorizontalPodAutoscaler } from '@kubernetes/client-node';
import type { Manifest } from '../../../src/api/manifest.ts';
import type { KubeClient } from '../../../src/kube/client.ts';
import { waitFor } from '../wait.ts';
import type { LocalNode } from './node.ts';
import type { Pod } from './pods/pod.ts';

/** Waits until the Deployments among `objects` have rolled out. A failure shows why each waiting pod waits. */
export async function awaitDeployments(
  client: KubeClient,
  objects: readonly Manifest[],
  node: LocalNode,
): Promise<void> {
  const autoscalers = objects.filter(({ kind }) => kind === 'HorizontalPodAutoscaler') as V2HorizontalPodAutoscaler[];
  for (const { metadata } of objects.filter(({ kind }) => kind === 'Deployment')) {
    // The controller decides whether the sign-in service runs, so a test that needs it waits for it.
    if (metadata.name === 'portico-sign-in') continue;
    const minimum = autoscalers.find(({ spec }) => spec?.scaleTargetRef.name === metadata.name)?.spec?.minReplicas ?? 0;
    const path = `/apis/apps/v1/namespaces/${metadata.namespace ?? 'default'}/deployments/${metadata.name}`;
    const rolledOut = async () => isRolledOut((await client.request('GET', path)) as V1Deployment, minimum);
    await waitFor(`Deployment "${metadata.name}"`, rolledOut, { intervalMs: 250 }).catch((error: Error) => {
      throw new Error([error.message, ...node.pods.filter((pod) => !pod.ready).map(describe)].join('\n\n'));
    });
  }
}

/** Serving's webhook registers its rules after it is ready, and a Service made before then would lack its defaults. */
export async function awaitAdmission(client: KubeClient): Promise<void> {
  const body = {
    apiVersion: 'serving.knative.dev/v1',
    kind: 'Service',
    metadata: { name: 'admission-check' },
    spec: { template: { spec: { containers: [{ image: 'dev.local/hello' }] } } },
  };
  await waitFor("Serving's webhook", async () => {
    const { metadata } = await client.create(
      '/apis/serving.knative.dev/v1/namespaces/default/services?dryRun=All',
      body,
    );
    return metadata.annotations?.['serving.knative.dev/creator'];
  });
}

function isRolledOut({ metadata, spec, status = {} }: V1Deployment, minimum: number): boolean {
  if ((spec?.replicas ?? 0) < minimum) return false;
  const counts = [status.replicas, status.updatedReplicas, status.readyReplicas];
  return status.observedGeneration === metadata?.generation && counts.every((count = 0) => count === spec?.replicas);
}

function describe(pod: Pod): string {
  const { message, containerStatuses = [] } = pod.object.status ?? {};
  const containers = containerStatuses.flatMap(({ name, state, restartCount }) => [
    `${name}, restarted ${restartCount} times: ${JSON.stringify(state)}`,
    ...pod.logs(name).trimEnd().split('\n').slice(-15),
  ]);
  return [`Pod "${pod.name}" is not ready. ${message}`, ...containers].join('\n  ');
}
