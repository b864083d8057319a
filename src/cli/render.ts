import { existsSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { examples, outputOption, print, printable, warn } from './terminal.ts';

interface Options {
  readonly output: 'text' | 'json' | 'envoy';
  readonly namespace?: string;
  readonly assumeServices?: true;
  readonly withKeys?: true;
}

export function renderCommand(): Command {
  const help = examples(
    {
      'Check a folder of manifests, in CI': 'net-portico render manifests/',
      'Try new settings on what a cluster has':
        'kubectl get kingress,services,namespaces -A -o yaml | net-portico render - config-portico.yaml',
      'Check KIngresses whose Services are elsewhere': 'net-portico render --assume-services ingress.yaml',
      'Have Envoy check the result':
        'net-portico render examples/ -o envoy > envoy.json && envoy --mode validate -c envoy.json',
    },
    '0 if all can be served; 1 if there is a problem',
  );
  return new Command('render')
    .description('turn manifests into routes, or into a static Envoy configuration, offline')
    .argument('<paths...>', 'YAML or JSON files, folders of them, or - for standard input')
    .addOption(outputOption('envoy'))
    .option('-n, --namespace <name>', 'the namespace of objects that name none (default: default)')
    .option('--assume-services', 'take a Service that is not given to exist, with the ports that are named')
    .option('--with-keys', "with -o envoy, print the Secrets' own certificates and private keys, not a stand-in")
    .addHelpText('after', help)
    .action(run);
}

async function run(paths: string[], options: Options): Promise<void> {
  const missing = paths.find((path) => path !== '-' && !existsSync(path));
  if (missing !== undefined) {
    throw new Error(`${missing} does not exist; name a file, a folder, or - for standard input`);
  }
  // By default V8 lets garbage grow to several times the live heap, which is gigabytes for a large cluster's objects.
  setFlagsFromString('--heap-growing-percent=25');
  const [{ readManifestPaths }, { renderOffline }, { routesText }] = await Promise.all([
    import('./files/manifests.ts'),
    import('./dev/offline.ts'),
    import('./listings.ts'),
  ]);
  const { inspection, problems, warnings } = renderOffline(await readManifestPaths(paths, options.namespace), options);

  if (options.output === 'envoy') {
    const { staticConfig } = await import('../diagnostics/envoy-json.ts');
    const { resources } = inspection.view.translator;
    const replacesKeys = !options.withKeys && resources.names('secrets').length > 0;
    if (replacesKeys) warnings.push('every certificate is replaced by a stand-in; --with-keys prints the real keys');
    print('json', staticConfig(resources, replacesKeys ? await standIn() : undefined), String);
  } else {
    print(options.output, { routes: inspection.routes(), problems, warnings }, routesText);
  }

  if (options.output !== 'json') {
    for (const message of warnings) warn(message);
    for (const message of problems) console.error(printable(`error: ${message}`));
  }
  process.exitCode = problems.length > 0 ? 1 : 0;
}

async function standIn() {
  const { createAuthority, issueCertificate } = await import('../pki/issue.ts');
  return issueCertificate(await createAuthority({ commonName: 'stand-in' }), { dnsNames: ['stand-in.invalid'] });
}
