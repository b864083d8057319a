// The client's side of the debug routes.
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { parseJson } from '../api/manifest.ts';
import { CONTROLLER_NAME, PODS } from '../api/names.ts';
import type { KubeClient } from '../kube/client.ts';
import { forwardPort } from '../kube/port-forward.ts';
import { hasStatus } from '../kube/transport.ts';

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

export function replicaOnThisMachine(port: number): Replica {
  return {
    name: `localhost:${port}`,
    async connect() {
      const socket = connect(port, '127.0.0.1');
      await once(socket, 'connect').catch(() => {
        throw new Error('nothing listens there; start "net-portico dev DIR", or name its port with --debug-port');
      });
      return socket;
    },
  };
}

export async function replicasInCluster(client: KubeClient, namespace: string, port: number): Promise<Replica[]> {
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
