// The sign-in service, on an API server. It watches its own objects, and so needs no controller to be running.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { idOf, type Manifest } from '../api/manifest.ts';
import {
  CONFIG_MAPS,
  ENDED_SESSIONS_NAME,
  ENDPOINT_SLICES,
  type Resource,
  SECRETS,
  SIGN_IN_NAME,
} from '../api/names.ts';
import { findInstallation, healthServer, listen } from '../controller/pod.ts';
import { SignInService } from '../features/authentication/sign-in/service/service.ts';
import { KubeClient, type Selection } from '../kube/client.ts';
import type { ClusterChoice } from '../kube/credentials.ts';
import { Reflector } from '../kube/reflector.ts';

/** The gateways go on calling a pod that is told to stop, until they have heard of it. */
const GRACE_MS = 5000;

/** Resolves to the function that stops the service. */
export async function startSignIn(options: ClusterChoice & { port: number; metricsPort: number; log: Logger }) {
  const { log } = options;
  const client = await KubeClient.connect(options);
  const { systemNamespace: namespace } = await findInstallation(process.env);
  const service = new SignInService({ log, save: (configMap) => client.save(CONFIG_MAPS, configMap) });
  const watch = (
    resource: Resource,
    selection: Selection,
    take: (manifest: Manifest | undefined, id: string) => void,
  ) => {
    const onPut = (manifest: Manifest) => take(manifest, idOf(manifest.metadata));
    const onDelete = (id: string) => take(undefined, id);
    void new Reflector({ client, log, resource, namespace, ...selection, onPut, onDelete }).start();
  };
  const named = (name: string) => ({ fieldSelector: `metadata.name=${name}` });
  const ofService = { labelSelector: `kubernetes.io/service-name=${SIGN_IN_NAME}` };
  watch(SECRETS, named(SIGN_IN_NAME), (secret) => secret && service.configure(secret));
  watch(CONFIG_MAPS, named(ENDED_SESSIONS_NAME), (configMap) => service.ended.follow(configMap));
  watch(ENDPOINT_SLICES, ofService, (slice, id) => service.peers.setSlice(id, slice));

  const health = healthServer(service.registry, () => service.whyNotReady);
  await listen(health, { port: options.metricsPort, flag: '--metrics-port' });
  await listen(service.server, { port: options.port, flag: '--port' });
  return async () => {
    if (!service.whyNotReady) await sleep(GRACE_MS);
    await service.stop();
  };
}
