// A replica that has lost the API server can learn about the others only from them. They answer on their webhook port,
// where the controller's certificate proves that a replica is speaking, and not a pod that has inherited its address.
import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { json } from 'node:stream/consumers';
import type { Endpoints } from '../inputs/endpoints.ts';
import { CONTROLLER_NAME } from '../objects/names.ts';
import { type Progress, progressSchema } from './progress.ts';

export const PROGRESS_PATH = '/progress';
const SERVICE_PORT = { name: 'webhook', number: 443 };
const ANSWER_TIMEOUT_MS = 2000;

export interface PeerSearch {
  readonly endpoints: Endpoints;
  readonly systemNamespace: string;
  /** The controller's authorities, as PEM. */
  readonly trust: string;
}

/** Resolves to the answers of all replicas that give one, which may include the replica that asks. */
export async function askReplicas({ endpoints, systemNamespace, trust }: PeerSearch): Promise<Progress[]> {
  const servername = `${CONTROLLER_NAME}.${systemNamespace}.svc`;
  const known = endpoints.of(`${systemNamespace}/${CONTROLLER_NAME}`, SERVICE_PORT.name, false);
  // The known endpoints may be out of date. The Service also leads to replicas that have started since.
  const targets = [...known, { address: servername, port: SERVICE_PORT.number }];
  const answers = await Promise.allSettled(
    targets.map(async ({ address: host, port }) => {
      const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
      const options = { host, port, path: PROGRESS_PATH, servername, ca: trust, agent: false, signal };
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        get(options, resolve).on('error', reject);
      });
      return progressSchema.parse(await json(response));
    }),
  );
  return answers.filter((answer) => answer.status === 'fulfilled').map(({ value }) => value);
}
