// net-portico from its shipped manifests, on the local cluster.

import { KINGRESSES, pathOf } from '../../src/api/resources.ts';
import { startBackend } from './backend.ts';
import { send } from './client.ts';
import { startCluster } from './cluster/cluster.ts';
import { waitFor } from './cluster/wait.ts';
import { namespace } from './objects.ts';

/**
 * `serving` is true, or the settings of `installServing`. `prepare(cluster)` runs before the install, and resolves to an
 * `edit`. The other options are those of `startCluster`.
 */
export async function porticoCluster({ serving = false, settings, edit, prepare, ...options } = {}) {
  const cluster = await startCluster(options);
  await (serving ? cluster.installServing(serving === true ? {} : serving) : cluster.installNetworking());
  await cluster.installPortico({ settings, edit: (await prepare?.(cluster)) ?? edit });
  const external = { address: await cluster.gatewayAddress(), http: 80, https: 443 };
  const local = { ...external, address: await cluster.gatewayAddress('portico-internal') };
  const namespaces = new Set(['default', 'knative-serving', 'portico-system']);

  const portico = {
    cluster,
    external,
    local,
    stop: () => cluster.stop(),

    /** Creates the objects' namespaces too. */
    async apply(...manifests) {
      const objects = manifests.flat(2);
      for (const { kind, metadata } of objects) if (kind === 'Namespace') namespaces.add(metadata.name);
      const missing = new Set(
        objects.map(({ metadata }) => metadata.namespace).filter((name) => name && !namespaces.has(name)),
      );
      for (const name of missing) namespaces.add(name);
      await cluster.apply([...[...missing].map((name) => namespace(name)), ...objects]);
    },
    remove(...manifests) {
      const list = { apiVersion: 'v1', kind: 'List', items: manifests.flat(2) };
      return cluster.kubectl(['delete', '--ignore-not-found', '--filename=-'], JSON.stringify(list));
    },
    /** A test backend that pods can reach. */
    backend: (t, name, more) => startBackend(t, name, { address: cluster.nodeAddress, ...more }),

    send: (url, more) => send(external, url, more),
    /** The name of the backend that answers, or else the status. */
    async reach(url, more, listener = external) {
      const { json, status } = await send(listener, url, more);
      return json?.backend ?? status;
    },

    object(id, resource = KINGRESSES) {
      const [space, name] = id.split('/');
      return cluster.client.get(pathOf(resource, { namespace: space, name }));
    },
    /** The Ready condition of the present generation, if there is one. */
    async condition(id, resource) {
      const { metadata, status } = await portico.object(id, resource);
      return status?.observedGeneration === metadata.generation
        ? status.conditions?.find(({ type }) => type === 'Ready')
        : undefined;
    },
    /** Waits for Ready to have this status, and a message that matches. */
    until: (id, status, message = /(?:)/, resource = KINGRESSES) =>
      waitFor(
        `${id} to be Ready=${status}`,
        async () => {
          const condition = await portico.condition(id, resource);
          if (condition?.status === status && message.test(condition.message ?? '')) return condition;
          throw new Error(JSON.stringify(condition));
        },
        { intervalMs: 25 },
      ),
    ready: (...ids) => Promise.all(ids.map((id) => portico.until(id, 'True'))),
  };
  return portico;
}
