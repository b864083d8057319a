import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Logger } from 'pino';
import {
  DEFAULT_INSTALLATION,
  ENDED_SESSIONS_NAME,
  type GatewayPorts,
  INTERNAL_SERVICE,
  SIGN_IN_NAME,
} from '../../api/names.ts';
import { listen } from '../../controller/pod.ts';
import { readIdentity, renewIdentity } from '../../pki/identity.ts';
import { DEFAULT_LINGER_MS, Reconciler, type ReconcilerOptions } from '../../reconciler/reconciler.ts';
import type { Settings } from '../../settings/settings.ts';
import { type EnvoyOptions, EnvoyProcess, findEnvoy, LOCAL_GATEWAY } from './envoy.ts';
import type { MemoryApi } from './memory-api.ts';

export const LOOPBACK = '127.0.0.1';

interface LocalOptions {
  readonly api: MemoryApi;
  readonly ports: GatewayPorts;
  readonly log: Logger;
  adjust(settings: Settings): Settings;
}

/** A reconciler for one machine. Only this user can open its socket, so a gateway needs no token. */
export function localReconciler(
  { api, ports, log, adjust }: LocalOptions,
  { lingerMs = DEFAULT_LINGER_MS, now }: Partial<Pick<ReconcilerOptions, 'lingerMs' | 'now'>> = {},
) {
  api.apply({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: {
      namespace: DEFAULT_INSTALLATION.gatewayNamespace,
      name: LOCAL_GATEWAY,
      labels: { 'kubernetes.io/service-name': INTERNAL_SERVICE },
    },
    endpoints: [{ addresses: [LOOPBACK], targetRef: { name: LOCAL_GATEWAY } }],
  });
  return new Reconciler({
    api,
    ports,
    log,
    lingerMs,
    now,
    installation: DEFAULT_INSTALLATION,
    authenticate: async () => ({ pod: LOCAL_GATEWAY }),
    local: { adjust: (settings) => ({ ...adjust(settings), 'listen-ip-addresses': [LOOPBACK] }) },
  });
}

export async function localIdentity() {
  const identity = readIdentity(await renewIdentity(await import('../../pki/issue.ts'), undefined, ['localhost']));
  if (!identity) throw new Error('the certificates that were just issued cannot be read');
  return identity;
}

/** The reconciler and a real Envoy, on loopback. `errors` says, by key, why objects could not be read. */
export async function startLocalStack(options: LocalOptions & Pick<EnvoyOptions, 'onOutput' | 'onCrash'>) {
  const binary = await findEnvoy();
  const folder = await mkdtemp(join(tmpdir(), 'portico-'));
  const sockets = { xdsSocket: join(folder, 'xds'), adminSocket: join(folder, 'admin') };
  const reconciler = localReconciler(options);
  const stopSignIn = signInWhenNeeded({ api: options.api, address: LOOPBACK, log: options.log });
  const attached = localIdentity().then((identity) => {
    reconciler.setIdentity(identity);
    return options.api.attach(reconciler);
  });
  // Envoy starts meanwhile. Its connection is held, because a refused one would make it back off.
  const server = createServer((socket) => {
    attached.then(() => reconciler.xds.accept(socket)).catch(() => socket.destroy());
  }).listen(sockets.xdsSocket);
  const envoy = new EnvoyProcess({ ...options, ...sockets, binary, args: ['--drain-time-s', '5'] });
  const errors = await attached;
  reconciler.followElection({ leading: true });

  return {
    reconciler,
    adminSocket: sockets.adminSocket,
    errors,
    async stop() {
      await envoy.stop();
      reconciler.stop();
      await stopSignIn();
      server.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

// The sign-in service runs in this process too.

const { systemNamespace: namespace } = DEFAULT_INSTALLATION;
const SECRET = `Secret ${namespace}/${SIGN_IN_NAME}`;
const RECORD = `ConfigMap ${namespace}/${ENDED_SESSIONS_NAME}`;
const SLICES = `EndpointSlice.discovery.k8s.io ${namespace}/${SIGN_IN_NAME}`;

interface Options {
  readonly api: MemoryApi;
  readonly address: string;
  readonly log: Logger;
  readonly now?: () => number;
}

/** Starts what stands for one pod, with an EndpointSlice whose name ends in `suffix`. */
export async function startSignInPod(suffix: string, { api, address, ...options }: Options) {
  const { SignInService } = await import('../../features/authentication/sign-in/service/service.ts');
  const service = new SignInService({ ...options, save: (configMap) => api.save(configMap) });
  const take = (key: string) => {
    const manifest = api.get(key);
    if (key === SECRET && manifest) service.configure(manifest);
    if (key === RECORD) service.ended.follow(manifest);
    if (key.startsWith(SLICES)) service.peers.setSlice(key, manifest);
  };
  api.on('change', take);
  for (const key of api.keys()) take(key);
  const slice = {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { namespace, name: SIGN_IN_NAME + suffix, labels: { 'kubernetes.io/service-name': SIGN_IN_NAME } },
    ports: [{ name: 'http', port: await listen(service.server, { port: 0, host: address }) }],
    endpoints: [{ addresses: [address] }],
  };
  api.apply(slice);
  const stop = () => {
    api.off('change', take);
    void service.stop();
    service.server.closeAllConnections();
  };
  return { service, slice, stop };
}

/** Starts the service once the reconciler has configured it. Returns the function that stops it. */
function signInWhenNeeded(options: Options): () => Promise<void> {
  let pod: ReturnType<typeof startSignInPod> | undefined;
  options.api.on('change', (key) => {
    if (key === SECRET) pod ??= startSignInPod('', options);
  });
  return async () => (await pod)?.stop();
}
