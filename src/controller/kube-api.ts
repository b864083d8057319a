import type { Logger } from 'pino';
import { idOf, type Manifest } from '../api/manifest.ts';
import { CONTROLLER_NAME, pathOf, type Resource, SECRETS } from '../api/names.ts';
import type { KubeClient } from '../kube/client.ts';
import { EventRecorder } from '../kube/events.ts';
import { hasStatus } from '../kube/transport.ts';
import { watchedKind } from '../reconciler/watched-kinds.ts';
import type { Api } from '../status/job.ts';

const FIELD_MANAGER = 'net-portico';
const SECRET_ID = /^([^/]+)\/([a-z0-9][a-z0-9.-]*)$/;

/**
 * Patches the version that was seen, and returns what was stored. An object that has changed or gone since is left
 * alone, and gives undefined: its watch will tell.
 */
export async function patchVersion(
  client: KubeClient,
  path: string,
  resourceVersion: string | undefined,
  { metadata, ...rest }: { metadata?: object; status?: object },
): Promise<Manifest | undefined> {
  const body = { metadata: { ...metadata, resourceVersion }, ...rest };
  try {
    return await client.patch(`${path}?fieldManager=${FIELD_MANAGER}`, body);
  } catch (error) {
    if (hasStatus(error, 404, 409)) return undefined;
    throw error;
  }
}

function resourceOf(object: { apiVersion: string; kind: string }): Resource {
  const resource = watchedKind(object)?.resource;
  if (!resource) throw new Error(`${object.kind} is not among the watched kinds`);
  return resource;
}

/** The reconciler's `Api`, on an API server. */
export function kubeApi(client: KubeClient, log: Logger, onSecretFound: (id: string) => void): Api {
  const events = new EventRecorder({ client, component: CONTROLLER_NAME, log });
  return {
    async fetchSecret(id) {
      const [, namespace, name] = SECRET_ID.exec(id) ?? [];
      // A tenant's Certificate can name anything, and an empty name would ask for all the Secrets of its namespace.
      if (!name) return undefined;
      const secret = await client.get(pathOf(SECRETS, { namespace, name }));
      if (secret) onSecretFound(id);
      return secret;
    },
    async writeStatus(object, status) {
      const path = pathOf(resourceOf(object), { ...object, subresource: 'status' });
      return (await patchVersion(client, path, object.resourceVersion, { status })) !== undefined;
    },
    async writeFinalizers(object, finalizers) {
      const path = pathOf(resourceOf(object), object);
      await patchVersion(client, path, object.resourceVersion, { metadata: { finalizers } });
    },
    async save(manifest) {
      await client.save(resourceOf(manifest), manifest);
    },
    readPath: (path) => client.request('GET', path),
    event(subject, type, reason, message) {
      log[type === 'Warning' ? 'warn' : 'info']({ kind: subject.kind, object: idOf(subject), reason }, message);
      events.record(subject, type, reason, message);
    },
  };
}
