// The sign-in service in this process, on objects in memory.
import type { Logger } from 'pino';
import { DEFAULT_INSTALLATION, ENDED_SESSIONS_NAME, SIGN_IN_NAME } from '../../api/names.ts';
import { listen } from '../../controller/listen.ts';
import type { MemoryApi } from './memory-api.ts';

const { systemNamespace: namespace } = DEFAULT_INSTALLATION;
const SECRET = `Secret ${namespace}/${SIGN_IN_NAME}`;
const RECORD = `ConfigMap ${namespace}/${ENDED_SESSIONS_NAME}`;

interface Options {
  readonly api: MemoryApi;
  readonly address: string;
  readonly log: Logger;
  readonly now?: () => number;
}

/** Starts what stands for one pod, with an EndpointSlice of that `name`. */
export async function startSignInPod(name: string, { api, address, ...options }: Options) {
  const { SignInService } = await import('../../features/authentication/sign-in/service/service.ts');
  const service = new SignInService({ ...options, save: (configMap) => api.save(configMap) });
  const take = (key: string) => {
    const manifest = api.get(key);
    if (key === SECRET && manifest) service.configure(manifest);
    if (key === RECORD) service.ended.follow(manifest);
  };
  api.on('change', take);
  for (const key of [SECRET, RECORD]) take(key);
  const slice = {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { namespace, name, labels: { 'kubernetes.io/service-name': SIGN_IN_NAME } },
    ports: [{ name: 'http', port: await listen(service.server, { port: 0, host: address }) }],
    endpoints: [{ addresses: [address] }],
  };
  api.apply(slice);
  const stop = () => {
    api.off('change', take);
    service.ended.stop();
    service.server.close().closeAllConnections();
  };
  return { service, slice, stop };
}

/** Starts the service once the reconciler has configured it. Returns the function that stops it. */
export function signInWhenNeeded(options: Options): () => Promise<void> {
  let pod: ReturnType<typeof startSignInPod> | undefined;
  options.api.on('change', (key) => {
    if (key === SECRET) pod ??= startSignInPod(SIGN_IN_NAME, options);
  });
  return async () => (await pod)?.stop();
}
