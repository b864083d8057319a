import { existsSync } from 'node:fs';
import { Command } from 'commander';
import { CONTROLLER_PORTS, GATEWAY_PORTS } from '../api/names.ts';
import { examples, portOption, wholeNumber } from './options.ts';
import { stopOnSignal } from './terminal.ts';

interface Options {
  readonly port: number;
  readonly httpsPort?: number;
  readonly debugPort?: number;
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
    .action(run);
}

async function run(path: string, options: Options): Promise<void> {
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
    print: console.log,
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
