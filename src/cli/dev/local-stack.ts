import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { DEFAULT_INSTALLATION, type GatewayPorts, INTERNAL_SERVICE } from '../../api/names.ts';
import { readIdentity, renewIdentity } from '../../pki/identity.ts';
import { DEFAULT_LINGER_MS, Reconciler, type ReconcilerOptions } from '../../reconciler/reconciler.ts';
import type { Settings } from '../../settings/settings.ts';
import { findEnvoy } from './envoy-binary.ts';
import { type EnvoyOptions, EnvoyProcess, LOCAL_GATEWAY } from './envoy-process.ts';
import { signInWhenNeeded } from './local-sign-in.ts';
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
