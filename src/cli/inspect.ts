// The commands that ask a running net-portico.
import { Command, Option } from 'commander';
import { CONTROLLER_PORTS, DEFAULT_INSTALLATION } from '../api/names.ts';
import type { ClusterChoice } from '../kube/credentials.ts';
import { examples, outputOption, portOption } from './terminal.ts';

export interface InspectOptions extends ClusterChoice {
  readonly namespace?: string;
  readonly systemNamespace: string;
  readonly dev?: true;
  readonly debugPort: number;
  readonly output: 'text' | 'json';
}

const work = () => import('./inspections.ts');

function inspecting(name: string, description: string, help: string): Command {
  const dev = new Option('--dev', 'ask `dev` on this machine (default: when there is no kubeconfig)');
  return new Command(name)
    .description(description)
    .addHelpText('after', help)
    .option('-n, --namespace <name>', 'only the KIngresses of this namespace (default: all)')
    .addOption(new Option('-A, --all-namespaces').hideHelp())
    .addOption(outputOption())
    .option('--kubeconfig <file>', "the cluster's kubeconfig (default: as kubectl finds it)")
    .option('--context <name>', "the kubeconfig's context")
    .option('--system-namespace <name>', "the controller's namespace", DEFAULT_INSTALLATION.systemNamespace)
    .addOption(dev.conflicts(['kubeconfig', 'context']))
    .addOption(portOption('--debug-port', 'the debug port of the controller, or of `dev`', CONTROLLER_PORTS.debug));
}

export function explainCommand(): Command {
  const help = examples(
    {
      'Why does this URL give 404?': 'net-portico explain https://apps.example.com/shop/cart/',
      'Which revision does a tag header reach?':
        "net-portico explain https://apps.example.com/shop/search/ -H 'Knative-Serving-Tag: canary'",
      'Does its policy admit this client?': 'net-portico explain https://apps.example.com/shop/cart/ --from 192.0.2.7',
      'A call from one pod to another': 'net-portico explain http://cart.shop.svc.cluster.local',
      'Against `npm start`': 'net-portico explain --dev http://localhost:8080/shop/cart/',
    },
    '0 if the request reaches an application, after any redirects; 1 if not',
  );
  const listener = new Option('--listener <side>', 'where it arrives (default: by its host)');
  return inspecting('explain', 'follow a request through the gateway, or say why it goes nowhere', help)
    .argument('<url>', 'as a client would ask for it, or a path of the shared host; no request is sent to it')
    .option(
      '-H, --header <line>',
      'a request header, as "Name: value"; may be repeated',
      (line, lines: string[] = []) => [...lines, line],
    )
    .addOption(listener.choices(['external', 'private', 'local']))
    .option('--from <address>', "the client's IP address, to check against a policy's sourceRanges")
    .action(async (url, options) => (await work()).explain(url, options));
}

export function routesCommand(): Command {
  const help = examples(
    {
      'Everything that is served': 'net-portico routes',
      'The public URLs of one namespace': 'net-portico routes -n shop --external',
      'What outsiders reach without any check': 'net-portico routes --unprotected',
      'The URLs that are not Ready': `net-portico routes -o json | jq -r '.routes[] | select(.state != "ready").url'`,
    },
    '0 if a controller answered',
  );
  return inspecting('routes', 'list each URL with its KIngress, backends and readiness', help)
    .option('--external', 'leave out cluster-local routes')
    .option('--unprotected', 'only the public routes that no policy or authorization server guards')
    .action(async (options) => (await work()).routes(options));
}

export function statusCommand(): Command {
  const help = examples(
    {
      'Are the gateways in sync, and what is not Ready?': 'net-portico status',
      'Wait for one namespace, in a script': 'until net-portico status -n shop >/dev/null; do sleep 2; done',
    },
    '0 if all is Ready, every watch works, and the gateways are connected, agree and have refused nothing; 1 if not',
  );
  return inspecting('status', 'show the gateways, their sync state, and what is not Ready', help).action(
    async (options) => (await work()).status(options),
  );
}

export function topCommand(): Command {
  const help = examples(
    {
      'Watch all Services, until Ctrl-C': 'net-portico top',
      'One namespace, once': 'net-portico top -n shop --once',
      'The Services with server errors': `net-portico top -o json | jq '.services[] | select(.serverErrorsPerSecond > 0)'`,
    },
    '0 if every ready gateway is included; 1 if not',
  );
  return inspecting('top', 'show the requests, errors and latency of each Service; needs service-metrics', help)
    .option('--once', 'print one table and end (default: with -o json, or when the output is no terminal)')
    .action(async (options) => (await work()).top(options));
}

export function doctorCommand(): Command {
  const help = examples(
    {
      'After installing, or when nothing works': 'net-portico doctor',
      'The faults of another cluster': `net-portico doctor --context prod -o json | jq '.findings[] | select(.level != "ok")'`,
    },
    '0 if there are warnings at most; 1 if there is an error',
  );
  return inspecting('doctor', 'check an installation, and print the fix beside each finding', help)
    .option('--gateway-namespace <name>', "the gateways' namespace (default: as the controller's Deployment has it)")
    .action(async (options) => (await import('./doctor.ts')).doctor(options));
}
