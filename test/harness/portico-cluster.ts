// net-portico from its shipped manifests, on the local cluster.

import { KINGRESSES, pathOf } from '../../src/api/names.ts';
import { startBackend } from './backend.ts';
import { reach, send } from './client.ts';
import { startCluster } from './cluster/cluster.ts';
import { conditionOf, expectCondition } from './conditions.ts';
import { namespace } from './objects.ts';
import { waitFor } from './wait.ts';

/**
 * `serving` is true, or the settings of `installServing`. `prepare(cluster)` runs before the install, and resolves to an
 * `edit`. `install(cluster)` takes the place of the manifests. The other options are those of `startCluster`.
 */
export async function porticoCluster({ serving = false, settings, edit, prepare, install, ...options } = {}) {
  const cluster = await startCluster(options);
  await (serving ? cluster.installServing(serving === true ? {} : serving) : cluster.installNetworking());
  if (install) await install(cluster);
  else await cluster.installPortico({ settings, edit: (await prepare?.(cluster)) ?? edit });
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
    reach: (url, more, listener = external) => reach(listener, url, more),

    object(id, resource = KINGRESSES) {
      const [space, name] = id.split('/');
      return cluster.client.get(pathOf(resource, { namespace: space, name }));
    },
    condition: async (id, resource) => conditionOf(await portico.object(id, resource)),
    /** Waits for Ready to have this status, and a message that matches. */
    until: (id, status, message?, resource?) => {
      const check = async () => expectCondition(await portico.object(id, resource), status, message);
      return waitFor(`${id} to be Ready=${status}`, check, { intervalMs: 25 });
    },
    ready: (...ids) => Promise.all(ids.map((id) => portico.until(id, 'True'))),
  };
  return portico;
}
