// How a command finds the controller's replicas, or `dev`, and asks them.
import type { z } from 'zod';
import { CONTROLLER_NAME } from '../api/names.ts';
import {
  type Answers,
  askAll,
  type Replica,
  replicaOnThisMachine,
  replicasInCluster,
} from '../diagnostics/replicas.ts';
import { KubeClient } from '../kube/client.ts';
import { NoKubeconfig } from '../kube/credentials.ts';
import type { InspectOptions } from './inspect.ts';

/** It gives no client if the command is meant for `dev`. */
export async function findCluster({ dev, kubeconfig, context, debugPort }: InspectOptions) {
  if (dev) return undefined;
  try {
    return await KubeClient.connect({ kubeconfig, context });
  } catch (error) {
    const chosen = kubeconfig || context || process.env.KUBECONFIG;
    if (chosen || !(error instanceof NoKubeconfig)) throw error;
    const connection = await replicaOnThisMachine(debugPort)
      .connect()
      .catch(() => {
        throw new Error(`${error.message}; nor does "net-portico dev" listen on port ${debugPort}`);
      });
    connection.destroy();
    return undefined;
  }
}

export async function findReplicas(client: KubeClient | undefined, { systemNamespace, debugPort }: InspectOptions) {
  return client ? replicasInCluster(client, systemNamespace, debugPort) : [replicaOnThisMachine(debugPort)];
}

export function pathOf(route: string, { namespace }: InspectOptions, query = new URLSearchParams()): string {
  if (namespace) query.set('namespace', namespace);
  return `/debug/${route}?${query}`;
}

export async function replicasOf(options: InspectOptions): Promise<Replica[]> {
  const client = await findCluster(options);
  return findReplicas(client, options).finally(() => client?.close());
}

export function noReplicaAnswered(failures: readonly string[], { systemNamespace }: InspectOptions): Error {
  const none = `no pod of ${CONTROLLER_NAME} runs in namespace "${systemNamespace}"; run net-portico doctor`;
  return new Error(failures.join('\n') || none);
}

/** Requests a debug route from every replica of the controller. It throws if none of them answers. */
export async function inquire<T>(options: InspectOptions, path: string, schema: z.ZodType<T>): Promise<Answers<T>> {
  const found = await askAll(await replicasOf(options), path, schema);
  if (found.answers.length === 0) throw noReplicaAnswered(found.failures, options);
  return found;
}
