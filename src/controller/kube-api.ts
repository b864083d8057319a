import type { Logger } from 'pino';
import { ApiError } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import type { EventRecorder } from '../kube/events.ts';
import { KINGRESSES, pathOf, SECRETS } from '../kube/resources.ts';
import { idOf } from '../objects/manifest.ts';
import { URL_ANNOTATION } from '../objects/names.ts';
import type { Api } from '../reconciler/api.ts';

const FIELD_MANAGER = 'net-portico';

/**
 * Patches the version that was seen, and returns what was stored. An object that has changed or gone since is left
 * alone, and gives undefined: its watch will tell.
 */
export async function patchVersion(
  client: KubeClient,
  path: string,
  resourceVersion: string | undefined,
  { metadata, ...rest }: { metadata?: object; status?: object },
): Promise<unknown> {
  const body = { metadata: { ...metadata, resourceVersion }, ...rest };
  try {
    return await client.request('PATCH', `${path}?fieldManager=${FIELD_MANAGER}`, {
      body,
      contentType: 'application/merge-patch+json',
    });
  } catch (error) {
    if (error instanceof ApiError && (error.status === 409 || error.status === 404)) return undefined;
    throw error;
  }
}

export interface KubeApiOptions {
  readonly client: KubeClient;
  readonly events: EventRecorder;
  readonly log: Logger;
  /** The watch passed over this Secret while nobody wanted it, and must now notice if it goes. */
  onSecretFound(id: string): void;
}

export function kubeApi({ client, events, log, onSecretFound }: KubeApiOptions): Api {
  return {
    async fetchSecret(id) {
      const [namespace, name] = id.split('/');
      const secret = await client.get(pathOf(SECRETS, { namespace, name }));
      if (secret) onSecretFound(id);
      return secret;
    },
    async writeStatus({ kingress: { namespace, name }, resourceVersion }, status) {
      await patchVersion(client, pathOf(KINGRESSES, { namespace, name, subresource: 'status' }), resourceVersion, {
        status: { ...status, annotations: { [URL_ANNOTATION]: null, ...status.annotations } },
      });
    },
    async writeFinalizers({ kingress: { namespace, name }, resourceVersion }, finalizers) {
      await patchVersion(client, pathOf(KINGRESSES, { namespace, name }), resourceVersion, {
        metadata: { finalizers },
      });
    },
    event(subject, type, reason, message) {
      log[type === 'Warning' ? 'warn' : 'info']({ kind: subject.kind, object: idOf(subject), reason }, message);
      events.record(subject, type, reason, message);
    },
  };
}
