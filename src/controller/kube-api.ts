import type { Logger } from 'pino';
import { idOf } from '../api/manifest.ts';
import { pathOf, type Resource, SECRETS } from '../api/resources.ts';
import type { KubeClient } from '../kube/client.ts';
import type { EventRecorder } from '../kube/events.ts';
import { ApiError } from '../kube/transport.ts';
import { watchedKind } from '../reconciler/watched-kinds.ts';
import type { Api } from '../status/job.ts';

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

function resourceOf(object: { apiVersion: string; kind: string }): Resource {
  const resource = watchedKind(object)?.resource;
  if (!resource) throw new Error(`${object.kind} is not among the watched kinds`);
  return resource;
}

export function kubeApi({ client, events, log, onSecretFound }: KubeApiOptions): Api {
  return {
    async fetchSecret(id) {
      const [namespace, name] = id.split('/');
      const secret = await client.get(pathOf(SECRETS, { namespace, name }));
      if (secret) onSecretFound(id);
      return secret;
    },
    async writeStatus(object, status) {
      const path = pathOf(resourceOf(object), { ...object, subresource: 'status' });
      await patchVersion(client, path, object.resourceVersion, { status });
    },
    async writeFinalizers(object, finalizers) {
      await patchVersion(client, pathOf(resourceOf(object), object), object.resourceVersion, {
        metadata: { finalizers },
      });
    },
    async save(manifest) {
      const { namespace, name, resourceVersion } = manifest.metadata;
      if (resourceVersion) await client.replace(pathOf(resourceOf(manifest), { namespace, name }), manifest);
      else await client.create(pathOf(resourceOf(manifest), { namespace }), manifest);
    },
    readPath: (path) => client.request('GET', path),
    event(subject, type, reason, message) {
      log[type === 'Warning' ? 'warn' : 'info']({ kind: subject.kind, object: idOf(subject), reason }, message);
      events.record(subject, type, reason, message);
    },
  };
}
