// How a command finds the controller's replicas, or `dev`, and asks their debug routes.
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { parseJson } from '../api/manifest.ts';
import { CONTROLLER_NAME, PODS } from '../api/names.ts';
import { lastingDifferences, mergeStatuses } from '../diagnostics/fleet.ts';
import type { StatusReport } from '../diagnostics/reports.ts';
import { KubeClient } from '../kube/client.ts';
import { NoKubeconfig } from '../kube/credentials.ts';
import { forwardPort } from '../kube/port-forward.ts';
import { hasStatus } from '../kube/transport.ts';
import type { InspectOptions } from './inspect.ts';

const ANSWER_TIMEOUT_MS = 30_000;
const refusalSchema = z.object({ error: z.string() });
const runningSchema = z.object({ status: z.object({ phase: z.literal('Running') }) });

export interface Replica {
  readonly name: string;
  connect(): Promise<Duplex>;
}

export interface Answers<T> {
  readonly answers: { readonly replica: Replica; readonly report: T }[];
  /** For each replica that did not answer, the reason. */
  readonly failures: string[];
}

/** A replica has refused the request as invalid, and every other replica would do the same. */
class Refused extends Error {}

async function connectToDev(port: number): Promise<Duplex> {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect').catch(() => {
    throw new Error('nothing listens there; start "net-portico dev DIR", or name its port with --debug-port');
  });
  return socket;
}

/** It gives no client if the command is meant for `dev`. */
export async function findCluster({ dev, kubeconfig, context, debugPort }: InspectOptions) {
  if (dev) return undefined;
  try {
    return await KubeClient.connect({ kubeconfig, context });
  } catch (error) {
    const chosen = kubeconfig || context || process.env.KUBECONFIG;
    if (chosen || !(error instanceof NoKubeconfig)) throw error;
    const connection = await connectToDev(debugPort).catch(() => {
      throw new Error(`${error.message}; nor does "net-portico dev" listen on port ${debugPort}`);
    });
    connection.destroy();
    return undefined;
  }
}

export async function findReplicas(client: KubeClient | undefined, options: InspectOptions): Promise<Replica[]> {
  const { systemNamespace: namespace, debugPort: port } = options;
  if (!client) return [{ name: `localhost:${port}`, connect: () => connectToDev(port) }];
  const pods = await client.list(PODS, { namespace, labelSelector: `app=${CONTROLLER_NAME}` });
  return pods
    .filter((pod) => runningSchema.safeParse(pod).success && !pod.metadata.deletionTimestamp)
    .map(({ metadata: { name } }) => ({
      name,
      connect: () =>
        forwardPort(client.credentials, { namespace, name, port }).catch((error: Error) => {
          if (!hasStatus(error, 403)) throw error;
          throw new Error(`${error.message}; ask for the verbs get and create on pods/portforward in ${namespace}`);
        }),
    }));
}

export async function replicasOf(options: InspectOptions): Promise<Replica[]> {
  const client = await findCluster(options);
  return findReplicas(client, options).finally(() => client?.close());
}

export function pathOf(route: string, { namespace }: InspectOptions, query = new URLSearchParams()): string {
  if (namespace) query.set('namespace', namespace);
  return `/debug/${route}?${query}`;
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

/** Asks the replicas and merges their reports. If the gateways differ, it asks again to see whether that lasts. */
export async function askFleet(ask: () => Promise<Answers<StatusReport>>) {
  const first = await ask();
  const fleet = mergeStatuses(first);
  const differences = await lastingDifferences(fleet.differences, async () => mergeStatuses(await ask()).differences);
  return { fleet: { ...fleet, differences }, answers: first.answers };
}

export async function askAll<T>(replicas: readonly Replica[], path: string, schema: z.ZodType<T>): Promise<Answers<T>> {
  const outcomes = await Promise.all(
    replicas.map((replica) =>
      ask(replica, path, schema).then(
        (report) => ({ replica, report }),
        (error: Error) => {
          if (error instanceof Refused) throw error;
          return `${replica.name} did not answer: ${error.message}`;
        },
      ),
    ),
  );
  return {
    answers: outcomes.filter((outcome) => typeof outcome !== 'string'),
    failures: outcomes.filter((outcome) => typeof outcome === 'string'),
  };
}

async function ask<T>(replica: Replica, path: string, schema: z.ZodType<T>): Promise<T> {
  const connection = await replica.connect();
  const timer = setTimeout(
    () => connection.destroy(new Error(`it was silent for ${ANSWER_TIMEOUT_MS / 1000} s`)),
    ANSWER_TIMEOUT_MS,
  );
  try {
    if (connection.errored) throw connection.errored;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      get({ path, headers: { host: 'localhost' }, createConnection: () => connection }, resolve).on('error', reject);
    });
    const body = parseJson(await text(response));
    const refusal = refusalSchema.safeParse(body).data?.error;
    if (refusal) throw response.statusCode === 400 ? new Refused(refusal) : new Error(refusal);
    const { data } = schema.safeParse(body);
    if (data === undefined) throw new Error('its answer is not understood; use the same version of net-portico as it');
    return data;
  } finally {
    clearTimeout(timer);
    connection.destroy();
  }
}
