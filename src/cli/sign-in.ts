// The sign-in service, on an API server. It watches its own two objects, and so needs no controller to be running.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Manifest } from '../api/manifest.ts';
import { CONFIG_MAPS, ENDED_SESSIONS_NAME, type Resource, SECRETS, SIGN_IN_NAME } from '../api/names.ts';
import { findInstallation, healthServer, listen } from '../controller/pod.ts';
import { SignInService } from '../features/authentication/sign-in/service/service.ts';
import { KubeClient } from '../kube/client.ts';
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
  const watch = (resource: Resource, name: string, take: (manifest: Manifest | undefined) => void) => {
    const handlers = { onPut: take, onDelete: () => take(undefined) };
    void new Reflector({
      client,
      log,
      resource,
      namespace,
      fieldSelector: `metadata.name=${name}`,
      ...handlers,
    }).start();
  };
  watch(SECRETS, SIGN_IN_NAME, (secret) => secret && service.configure(secret));
  watch(CONFIG_MAPS, ENDED_SESSIONS_NAME, (configMap) => service.ended.follow(configMap));

  const health = healthServer(service.registry, () => service.whyNotReady);
  await listen(health, { port: options.metricsPort, flag: '--metrics-port' });
  await listen(service.server, { port: options.port, flag: '--port' });
  return async () => {
    if (!service.whyNotReady) await sleep(GRACE_MS);
    await once(service.server.close(), 'close');
  };
}
