// The commands that serve until they are stopped: `controller`, `sign-in` and `dev`.

import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { CONTROLLER_PORTS, GATEWAY_PORTS, SIGN_IN_PORTS } from '../api/names.ts';
import type { ClusterChoice } from '../kube/credentials.ts';
import type { DevPorts } from './dev/dev.ts';
import { examples, portOption, stopOnSignal, wholeNumber } from './terminal.ts';

interface ControllerOptions extends ClusterChoice {
  readonly xdsPort: number;
  readonly webhookPort: number;
  readonly metricsPort: number;
  readonly debugPort: number;
  readonly clusterLinger?: number;
}

/** A command that runs in a pod, or against a kubeconfig. */
function clusterCommand(name: string): Command {
  return new Command(name)
    .option('--kubeconfig <file>', "the cluster's kubeconfig (default: as kubectl finds it, or the pod's account)")
    .option('--context <name>', "the kubeconfig's context");
}

export function controllerCommand(): Command {
  return clusterCommand('controller')
    .description("reconcile a cluster's KIngresses into its gateways")
    .addOption(portOption('--xds-port', 'xDS, for the gateways', CONTROLLER_PORTS.xds))
    .addOption(portOption('--webhook-port', 'the admission webhooks', CONTROLLER_PORTS.webhook))
    .addOption(portOption('--metrics-port', '/metrics, /healthz and /readyz', CONTROLLER_PORTS.metrics))
    .addOption(portOption('--debug-port', '/debug/, on loopback', CONTROLLER_PORTS.debug))
    .option('--cluster-linger <seconds>', 'how long gateways keep an unused backend (default: 30)', wholeNumber(3600))
    .addHelpText(
      'after',
      examples({
        'As the Deployment in config/ runs it': 'net-portico controller',
        'From outside a cluster, beside other programs':
          'net-portico controller --context kind-kind --metrics-port 9091',
      }),
    )
    .action(runController);
}

async function runController(options: ControllerOptions): Promise<void> {
  // This comes before the imports, whose loading would otherwise wake the optimizing compiler and keep its memory.
  tuneV8For('memory');
  const [log, { KubeClient }, { Controller }, { findInstallation }, { DEFAULT_LINGER_MS }] = await Promise.all([
    jsonLog(),
    import('../kube/client.ts'),
    import('../controller/controller.ts'),
    import('../controller/pod.ts'),
    import('../reconciler/reconciler.ts'),
  ]);
  const controller = new Controller({
    client: await KubeClient.connect(options),
    installation: await findInstallation(process.env),
    replica: process.env.POD_NAME || `${hostname()}-${process.pid}`,
    ports: {
      xds: options.xdsPort,
      webhook: options.webhookPort,
      metrics: options.metricsPort,
      debug: options.debugPort,
    },
    lingerMs: options.clusterLinger === undefined ? DEFAULT_LINGER_MS : options.clusterLinger * 1000,
    log,
  });
  stopOnSignal(() => controller.stop());
  // The start builds the whole table, and in a large cluster takes twice as long if it has to save memory.
  await controller.start({ onLargeCluster: () => tuneV8For('speed') });
  tuneV8For('memory');
}

interface SignInOptions extends ClusterChoice {
  readonly port: number;
  readonly metricsPort: number;
}

export function signInCommand(): Command {
  return clusterCommand('sign-in')
    .description("sign browsers in for a cluster's gateways")
    .addOption(portOption('--port', 'HTTP, for the gateways', SIGN_IN_PORTS.http))
    .addOption(portOption('--metrics-port', '/metrics, /healthz and /readyz', SIGN_IN_PORTS.metrics))
    .addHelpText('after', examples({ 'As the Deployment in config/ runs it': 'net-portico sign-in' }))
    .action(runSignIn);
}

async function runSignIn(options: SignInOptions): Promise<void> {
  tuneV8For('memory');
  const [log, { startSignIn }] = await Promise.all([jsonLog(), import('./sign-in.ts')]);
  stopOnSignal(await startSignIn({ ...options, log }));
}

async function jsonLog() {
  const { pino } = await import('pino');
  return pino({ base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } });
}

function tuneV8For(aim: 'memory' | 'speed'): void {
  // By default V8 lets garbage grow to several times the live heap, and keeps that memory after a burst.
  setFlagsFromString(aim === 'memory' ? '--optimize-for-size' : '--no-optimize-for-size');
  // Everyday work is spread over many small functions, so V8's optimizing compiler costs more than it saves.
  setFlagsFromString(aim === 'memory' ? '--no-opt' : '--opt');
}

export function devCommand(): Command {
  return new Command('dev')
    .description('serve a watched folder of manifests through a real Envoy, on loopback')
    .argument('<dir>', 'KIngresses, Services, EndpointSlices, Secrets and config-portico')
    .addOption(portOption('--port', 'HTTP; 0 picks a free port', GATEWAY_PORTS.http))
    .option('--https-port <port>', `HTTPS (default: ${GATEWAY_PORTS.https}, if it is free)`, wholeNumber(65535))
    .option(
      '--debug-port <port>',
      `the debug page (default: ${CONTROLLER_PORTS.debug}, if it is free)`,
      wholeNumber(65535),
    )
    .addHelpText(
      'after',
      examples({
        'Serve the examples, and edit them while they run': 'net-portico dev examples/',
        'When port 8080 is taken': 'net-portico dev manifests/ --port 8081',
      }),
    )
    .action(runDev);
}

async function runDev(path: string, options: DevPorts): Promise<void> {
  if (!existsSync(path)) throw new Error(`${path} does not exist; name a folder of manifests, such as examples/`);
  const [{ pino }, { default: pretty }, { startDev }] = await Promise.all([
    import('pino'),
    import('pino-pretty'),
    import('./dev/dev.ts'),
  ]);
  const log = pino({ base: null }, pretty({ sync: true, singleLine: true, translateTime: 'SYS:HH:MM:ss' }));
  let interrupted = false;
  const starting = startDev({
    ...options,
    path,
    log,
    // Ctrl-C reaches Envoy too, and may end it first.
    onCrash: (error) =>
      setTimeout(() => {
        if (interrupted) return;
        log.error(error.message);
        process.exit(2);
      }, 100),
  });
  stopOnSignal(async () => {
    interrupted = true;
    await (await starting).stop();
  });
  await starting;
  console.log(`Watching ${path}. Ctrl-C stops.`);
}
