// The reconciler in this process, on objects in memory, with a real Envoy.
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { get } from 'node:http';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pino } from 'pino';
import { EnvoyProcess, findEnvoy } from '../../src/cli/dev/envoy.ts';
import { LOOPBACK, localIdentity, localReconciler, startSignInPod } from '../../src/cli/dev/local-stack.ts';
import { MemoryApi, objectKey } from '../../src/cli/dev/memory-api.ts';
import { startBackend } from './backend.ts';
import { reach, send } from './client.ts';
import { conditionOf, expectCondition } from './conditions.ts';
import { service, settings } from './objects.ts';
import { reservePorts } from './ports.ts';
import { eventually } from './wait.ts';

/** The values of `route-shards` on which routing is tested. */
export const LAYOUTS = { 'one table': '0', shards: '8' };

export { eventually };

let identityOfAll;
// Each Envoy listens for the end of this process, and a file may run dozens at once.
process.setMaxListeners(0);

/**
 * `base` holds settings that every `configure` keeps. `intercept(socket)` may stand between Envoy and the xDS socket:
 * it resolves to the socket that Envoy is to use.
 */
export async function startGateway(t, options = {}) {
  const { base = {}, objects = [], lingerMs, drainSeconds = 600, intercept } = options;
  const folder = await mkdtemp(join(tmpdir(), 'portico-test-'));
  const [http, https, localHttp, localHttps, privateHttp, privateHttps, probe] = await reservePorts();
  const ports = { http, https, localHttp, localHttps, privateHttp, privateHttps, probe };
  identityOfAll ??= localIdentity();
  const [identity, binary] = await Promise.all([identityOfAll, findEnvoy()]);
  const [socket, adminSocket] = [join(folder, 'xds'), join(folder, 'admin')];
  const api = new MemoryApi();
  const external = { address: LOOPBACK, http: ports.http, https: ports.https };
  const local = { address: LOOPBACK, http: ports.localHttp, https: ports.localHttps };
  const server = createServer((connection) =>
    cutOff ? connection.destroy() : gateway.reconciler.xds.accept(connection),
  ).listen(socket);
  const xdsSocket = (await intercept?.(socket)) ?? socket;
  let envoy: EnvoyProcess | undefined;
  let cutOff = false;
  let skippedMs = 0;
  const now = () => Date.now() + skippedMs;
  let crash: Error | undefined;
  let signInStarted: Promise<void> | undefined;

  const gateway = {
    api,
    ports,
    identity,
    adminSocket,
    external,
    local,
    private: { address: LOOPBACK, http: ports.privateHttp, https: ports.privateHttps },
    reconciler: undefined,
    events: [],
    logs: [],
    accessLog: '',
    /** The errors that Lua scripts have raised. Any that a test leaves here fails it when the gateway stops. */
    scriptErrors: [],

    /** Two pods of the sign-in service start once it is configured. Their clocks are ahead by `clockMs`. */
    signIn: {
      pods: [],
      clockMs: 0,
      startPod(name) {
        const log = pino({}, { write: (line) => gateway.logs.push(line) });
        return startSignInPod(`-${name}`, {
          api,
          address: LOOPBACK,
          log,
          now: () => Date.now() + gateway.signIn.clockMs,
        });
      },
      async start() {
        gateway.signIn.pods = await Promise.all(['a', 'b'].map(gateway.signIn.startPod));
      },
      /** The gateway is not told, as when the pods are killed. */
      stop() {
        for (const pod of gateway.signIn.pods) pod.stop();
      },
    },

    send: (url, options) => send(external, url, options),
    sendLocal: (url, options) => send(local, url, options),
    reach: (url, options, listener = external) => reach(listener, url, options),
    async admin(path, method = 'GET') {
      const [response] = await once(get({ socketPath: adminSocket, path, method, agent: false }), 'response');
      return text(response);
    },

    /** These three resolve once Envoy has taken the change in. */
    apply(...manifests) {
      for (const manifest of manifests.flat(2)) {
        const error = api.apply(manifest);
        if (error) throw new Error(error);
      }
      return gateway.settled();
    },
    remove(...manifests) {
      for (const manifest of manifests.flat(2)) api.delete(objectKey(manifest));
      return gateway.settled();
    },
    configure: (data) => gateway.apply(settings({ ...base, ...data })),

    async settled() {
      const quiet = () => {
        gateway.reconciler.flush();
        const [stream] = gateway.reconciler.xds.gateways;
        const states = stream?.syncStates() ?? {};
        const reading = gateway.reconciler.secrets.loading;
        return (
          states.routes && !reading && !stream.busy && Object.values(states).every(({ state }) => state !== 'pending')
        );
      };
      await eventually('Envoy to take its configuration', async () => {
        if (crash) return true;
        if (!quiet() || !(await gateway.admin('/ready')).startsWith('LIVE')) return false;
        const stats = await gateway.admin('/stats?filter=^listener_manager.(total_listeners_warming|workers_started)');
        return stats.includes('warming: 0') && stats.includes('started: 1') && quiet();
      });
      if (crash) throw crash;
    },

    object: (id) => api.get(`Ingress.networking.internal.knative.dev ${id}`),
    condition: (id, type) => conditionOf(gateway.object(id), type),
    /** Waits for a condition to have this status, and a message that matches. */
    until: (id, status, message?, type = 'Ready') =>
      eventually(`${id} to be ${type}=${status}`, () => expectCondition(gateway.object(id), status, message, type)),
    ready: (...ids) => Promise.all(ids.map((id) => gateway.until(id, 'True'))),

    event: (reason) => eventually(`the Event ${reason}`, () => gateway.events.find((each) => each.reason === reason)),
    /** One of the controller's own ConfigMaps or Secrets. */
    stored: (kind, name) => api.get(`${kind} knative-serving/${name}`),

    /** Moves the controller's clock on. */
    skip(durationMs) {
      skippedMs += durationMs;
      return gateway.settled();
    },
    /** Envoy gets no more configuration until the controller restarts. */
    cutOffXds() {
      cutOff = true;
      gateway.reconciler.xds.close();
    },
    /** A new reconciler, which remembers nothing but what the objects say. */
    restartController() {
      api.detach(gateway.reconciler);
      gateway.reconciler?.stop();
      cutOff = false;
      const log = pino({}, { write: (line) => gateway.logs.push(line) });
      gateway.reconciler = localReconciler({ api, ports, log, adjust: (each) => each }, { lingerMs, now });
      gateway.reconciler.setIdentity(identity);
      api.attach(gateway.reconciler);
      gateway.reconciler.followElection({ leading: true });
      return envoy && gateway.settled();
    },
    /** Makes the reconciler a follower, beside a new leader to which no gateway is connected. */
    leadFromElsewhere() {
      gateway.reconciler.followElection({ leading: false });
      const leader = localReconciler({ api, ports, log: pino({ level: 'silent' }), adjust: (each) => each }, { now });
      leader.setIdentity(identity);
      api.attach(leader);
      leader.followElection({ leading: true });
      t.teardown(() => leader.stop());
    },
    async restartEnvoy() {
      await envoy?.stop();
      await eventually('the old stream to end', () => gateway.reconciler.xds.gateways.length === 0);
      envoy = new EnvoyProcess({
        binary,
        xdsSocket,
        adminSocket,
        statsFlushSeconds: options.statsFlushSeconds,
        statsEvictionSeconds: options.statsEvictionSeconds,
        args: [
          '--drain-time-s',
          String(drainSeconds),
          '--drain-strategy',
          'immediate',
          '--reject-unknown-dynamic-fields',
        ],
        onOutput: (output) => {
          gateway.accessLog += output;
        },
        onLog: (line) => {
          if (line.includes('[lua]')) gateway.scriptErrors.push(line);
        },
        onCrash: (error) => {
          crash = error;
        },
      });
      await gateway.settled();
    },
    async stop() {
      await envoy?.stop();
      gateway.reconciler.stop();
      await signInStarted;
      gateway.signIn.stop();
      server.close();
      await rm(folder, { recursive: true, force: true });
      if (gateway.scriptErrors.length > 0) throw new Error(`a script failed:\n${gateway.scriptErrors.join('\n')}`);
    },
  };

  api.on('event', (event) => gateway.events.push(event));
  api.on('change', (key) => {
    if (key === 'Secret knative-serving/portico-sign-in') signInStarted ??= gateway.signIn.start();
  });
  for (const manifest of [settings(base), ...objects.flat(2)]) api.apply(manifest);
  gateway.restartController();
  t?.teardown(gateway.stop);
  await gateway.restartEnvoy();
  return gateway;
}

/** A Service for each id, with a backend that goes by that id. */
export function testServices(t, ids) {
  return Promise.all(ids.map(async (id) => service(id, await startBackend(t, id))));
}

/** Stands in for `t` where a server is to outlast one test. `stop` runs every teardown, the newest first. */
export function lifetime() {
  const teardowns = [];
  return {
    teardown: (each) => teardowns.unshift(each),
    async stop() {
      const failures = [];
      for (const each of teardowns.splice(0)) {
        try {
          await each();
        } catch (error) {
          failures.push(error);
        }
      }
      if (failures.length > 0) throw failures[0];
    },
  };
}

/** A `lifetime` that ends after the last test of the file. */
export function fileLifetime(test) {
  const file = lifetime();
  test.after.always(file.stop);
  return file;
}

/**
 * Returns a way to declare a test once for each layout. Its body gets `t`, and what `setUp(t, shards)` resolves to.
 * `onOneTable` declares a test for which the layout makes no difference.
 */
function onEachLayout(test, setUp) {
  const on = (layouts) => (title, body) => {
    for (const layout of layouts) {
      test.serial(`${layout}: ${title}`, async (t) => body(t, await setUp(t, LAYOUTS[layout])));
    }
  };
  return Object.assign(on(Object.keys(LAYOUTS)), { onOneTable: on(['one table']) });
}

/** Declares tests for each layout. Each test gets a fresh gateway with these backends. */
export function scenarios(test, { backends, base }) {
  return onEachLayout(test, async (t, shards) =>
    startGateway(t, { base: { ...base, 'route-shards': shards }, objects: await testServices(t, backends) }),
  );
}

/**
 * Declares tests for each layout. The tests of a layout share what `start(file, shards)` resolves to, where `file` is a
 * `fileLifetime`. `reset(shared)` runs before each test.
 */
export function sharedScenarios(test, start, reset?) {
  const file = fileLifetime(test);
  const started = {};
  return onEachLayout(test, async (_, shards) => {
    started[shards] ??= start(file, shards);
    const shared = await started[shards];
    await reset?.(shared);
    return shared;
  });
}
