import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';
import type { Logger } from 'pino';
import { BY_KEY, idOf } from '../../api/manifest.ts';
import { CONTROLLER_PORTS, GATEWAY_PORTS, type GatewayPorts } from '../../api/names.ts';
import { type Condition, currentReady, isCurrent } from '../../api/status.ts';
import { listen } from '../../controller/pod.ts';
import { debugServer } from '../../diagnostics/server.ts';
import { listenerGroupOf, portsOf } from '../../envoy/config.ts';
import { ANY_HOST, isPublic } from '../../model/rule.ts';
import type { View } from '../../reconciler/view.ts';
import { parseSettings, type Settings } from '../../settings/settings.ts';
import { type ServedRule, verdictOn } from '../../table/verdict.ts';
import { Folder } from './folder.ts';
import { LOOPBACK, startLocalStack } from './local-stack.ts';
import { MemoryApi } from './memory-api.ts';

export interface DevPorts {
  /** 0 picks a free one. */
  readonly port: number;
  /** Without one, the usual port, or a free one if that is taken. */
  readonly httpsPort?: number;
  readonly debugPort?: number;
}

interface DevOptions extends DevPorts {
  readonly path: string;
  readonly log: Logger;
  onCrash(error: Error): void;
}

const LOCALHOST = parseSettings({ 'shared-hosts': 'localhost' }).settings?.['shared-hosts'] ?? [];
const PRINT_DELAY_MS = 30;
/** These lie below the ports that a system picks by itself. */
const SPARE_PORTS = [30_000, 32_768] as const;

function listenOn(server: Server, port: number | undefined, usual: number, flag: string): Promise<number> {
  if (port === 0) return listenOnSparePort(server);
  const attempt = listen(server, { port: port ?? usual, host: LOOPBACK, flag });
  return port === undefined ? attempt.catch(() => listenOnSparePort(server)) : attempt;
}

/** Envoy opens its ports later. The system would hand one of its own choosing to another program meanwhile. */
async function listenOnSparePort(server: Server, attempts = 20): Promise<number> {
  const attempt = listen(server, { port: randomInt(...SPARE_PORTS), host: LOOPBACK });
  return attempts > 1 ? attempt.catch(() => listenOnSparePort(server, attempts - 1)) : attempt;
}

/** Envoy shares a port with another Envoy without complaint, so each is tried here first. */
async function reservePorts({ port, httpsPort }: DevPorts): Promise<GatewayPorts> {
  const servers: Server[] = [];
  const reserve = (wanted: number | undefined, usual = 0, flag = '') => {
    const server = createServer();
    servers.push(server);
    return listenOn(server, wanted, usual, flag);
  };
  try {
    const http = await reserve(port, GATEWAY_PORTS.http, '--port');
    const https = await reserve(httpsPort, GATEWAY_PORTS.https, '--https-port');
    return {
      http,
      https,
      localHttp: await reserve(0),
      localHttps: await reserve(0),
      privateHttp: await reserve(0),
      privateHttps: await reserve(0),
      probe: await reserve(0),
    };
  } finally {
    for (const server of servers) server.close();
  }
}

function onThisMachine(settings: Settings, ports: GatewayPorts): Settings {
  const sharedHosts = settings['shared-hosts'].length > 0 ? settings['shared-hosts'] : LOCALHOST;
  return {
    ...settings,
    'shared-hosts': sharedHosts.map((shared) => {
      const { http, https } = portsOf(listenerGroupOf(shared.host, 'ExternalIP', settings), ports);
      return { ...shared, url: shared.tls ? `https://${shared.host}:${https}` : `http://${shared.host}:${http}` };
    }),
  };
}

function noticeOf(reason: string) {
  return (message: string) => ({ reason, message, detail: message, fix: 'correct the file, and save it' });
}

/** The reconciler on a watched folder, with a real Envoy. */
export async function startDev(options: DevOptions): Promise<{ stop(): Promise<void> }> {
  const { path, log, onCrash } = options;
  const ports = await reservePorts(options);
  const api = new MemoryApi();
  api.on('event', ({ subject, reason, message }) => {
    // The summary shows all else that concerns a KIngress or a Dispatcher.
    if (reason === 'IgnoredAnnotation') log.warn(message);
    else if (!['Ingress', 'Dispatcher'].includes(subject.kind)) log.warn(`${idOf(subject)}: ${message}`);
  });
  const folder = new Folder(path, api, log);
  await folder.watch();

  const adjust = (settings: Settings) => onThisMachine(settings, ports);
  const onOutput = (text: string) => console.log(text.trimEnd());
  const stack = await startLocalStack({ api, ports, log, adjust, onOutput, onCrash });
  const { reconciler, errors, stop } = stack;
  const debug = debugServer({
    reconciler,
    replica: 'dev',
    log,
    isReady: () => true,
    fileNotices: () => [
      ...folder.faults.map(noticeOf('InvalidFile')),
      ...folder.warnings.map(noticeOf('IgnoredSetting')),
    ],
    statsEndpoint: () => ({ socketPath: stack.adminSocket }),
  });
  const debugPort = await listenOn(debug, options.debugPort, CONTROLLER_PORTS.debug, '--debug-port').catch(
    async (error) => {
      await stop();
      throw error;
    },
  );
  console.log(`Debug page: http://localhost:${debugPort}/debug/`);
  // The first load came before the reconciler. Applying again what it cannot read gives each error its file and line.
  for (const key of errors.keys()) api.delete(key);
  if (errors.size > 0) await folder.reload();
  const { kingresses, dispatchers } = reconciler;
  if (kingresses.observed.all().size === 0) log.warn(`${path} holds no KIngress yet`);

  let printed = new Map<string, string>();
  const printChanges = async () => {
    const blocks = summarize(await reconciler.view());
    for (const [id, block] of blocks) if (printed.get(id) !== block) console.log(block);
    const exists = (id: string) => [kingresses, dispatchers].some(({ observed }) => observed.all().has(id));
    for (const id of printed.keys()) if (!exists(id)) console.log(`${id}: removed`);
    printed = blocks;
  };
  const timers = [PRINT_DELAY_MS, PATIENCE_MS + PRINT_DELAY_MS].map((delayMs) => setTimeout(printChanges, delayMs));
  reconciler.on('pass', () => {
    for (const timer of timers) timer.refresh();
  });

  return {
    async stop() {
      folder.stop();
      debug.close().closeAllConnections();
      await stop();
      for (const timer of timers) clearTimeout(timer);
    },
  };
}

/** Every new generation waits for its probes a moment, and that is no news. */
const PATIENCE_MS = 3000;

function shellWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** What `dev` prints of each KIngress and Dispatcher, by its id as an owner, once there is something to say. */
function summarize({ inputs, config, table, kingresses, dispatchers }: View): Map<string, string> {
  const howToReach = ({ host, rule, secret }: ServedRule): string => {
    const name = host === ANY_HOST ? 'localhost' : host;
    const ports = portsOf(listenerGroupOf(host, rule.match.visibility, inputs.settings), config.ports);
    const port = ports.http;
    const headers = rule.match.headers.map(([key, value]) => ` -H ${shellWord(`${key}: ${value}`)}`).join('');
    // Envoy's redirect would keep the port of plain HTTP.
    if (rule.redirectToHttps && (secret || config.defaultSecrets.external)) {
      return `curl -k${headers} --resolve ${name}:${ports.https}:127.0.0.1 https://${name}:${ports.https}${rule.match.path}`;
    }
    // Browsers and curl resolve every name under .localhost by themselves.
    const resolves = name === 'localhost' || name.endsWith('.localhost');
    if (resolves) return `${headers && `curl${headers} `}http://${name}:${port}${rule.match.path}`;
    return `curl -H 'Host: ${name}'${headers} http://localhost:${port}${rule.match.path}`;
  };

  const blocks = new Map<string, string>();
  const describe = (id: string, ready: Condition | undefined, seenAt: number) => {
    if (!ready || (ready.status === 'Unknown' && performance.now() - seenAt < PATIENCE_MS)) return;
    const { served } = verdictOn(id, table, inputs);
    const external = served.filter(({ rule }) => isPublic(rule));
    const isOnSharedHost = ({ rule }: ServedRule) => rule.mount !== undefined && !rule.dispatched;
    const mountsFirst = external.toSorted((a, b) => Number(isOnSharedHost(b)) - Number(isOnSharedHost(a)));
    const urls = new Set((external.length > 0 ? mountsFirst : served.slice(0, 1)).map(howToReach));
    const lines = ready.status === 'True' ? [...urls] : (ready.message ?? '').split('\n');
    const state =
      ready.status === 'True' ? 'Ready' : ready.status === 'False' ? `not Ready (${ready.reason})` : 'waiting';
    blocks.set(id, [`${id}: ${state}`, ...lines].join('\n  '));
  };

  for (const [id, observed] of [...kingresses.observed.all()].sort(BY_KEY)) {
    const { ingressClass, seenAt } = observed;
    const ready = isCurrent(observed, inputs.installation) ? currentReady(observed) : undefined;
    if (table.entry(id)) describe(id, ready, seenAt);
    else blocks.set(id, `${id}: ignored, as its ingress class is ${ingressClass ?? 'not set'}`);
  }
  for (const [id, observed] of [...dispatchers.observed.all()].sort(BY_KEY)) {
    describe(id, currentReady(observed), observed.seenAt);
  }
  return blocks;
}
