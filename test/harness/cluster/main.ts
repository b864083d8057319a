import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { Command, Option } from 'commander';
import { type Cluster, startCluster } from './cluster.ts';
import { currentIsolation, enterCommand } from './isolation.ts';
import type { IpFamily } from './network.ts';
import { runScript } from './script.ts';

const SAMPLE = {
  apiVersion: 'serving.knative.dev/v1',
  kind: 'Service',
  metadata: { name: 'hello', namespace: 'default' },
  spec: { template: { spec: { containers: [{ image: 'dev.local/hello' }] } } },
};

const program = new Command('npm run cluster --')
  .description('Runs Kubernetes, Knative Serving and net-portico as local processes, until Ctrl-C.')
  .argument('[command...]', 'run this inside the cluster instead, then stop')
  .option('--cluster-domain <domain>', 'the suffix of Service names', 'cluster.local')
  .addOption(new Option('--ip-family <family>').choices(['IPv4', 'IPv6', 'dual-stack']).default('IPv4'))
  .passThroughOptions()
  .parse();

await runScript({ goBuild: true }, async () => {
  console.error('Starting Kubernetes');
  const cluster = await startCluster(program.opts<{ clusterDomain: string; ipFamily: IpFamily }>());
  console.error('Installing Knative Serving');
  await cluster.installServing();
  console.error('Installing net-portico');
  await cluster.installPortico({ settings: { 'shared-hosts': 'apps.example.com' } });
  console.error('Deploying the Knative Service "hello"');
  await cluster.apply([SAMPLE]);
  await cluster.kubectl(['wait', '--for=condition=Ready', '--timeout=2m', 'ksvc/hello']);

  const address = await cluster.gatewayAddress();
  const gateway = isIPv6(address) ? `[${address}]` : address;
  const [command, ...args] = program.args;
  if (command === undefined) {
    console.log(instructions(cluster, gateway));
    return new Promise<never>(() => {});
  }
  const env = { ...process.env, KUBECONFIG: cluster.kubeconfig, GATEWAY: gateway };
  const [code] = await once(spawn(command, args, { env, stdio: 'inherit' }), 'exit');
  return code ?? 1;
});

function instructions({ kubeconfig, logFolder }: Cluster, gateway: string): string {
  const path = `${currentIsolation().programs.kubernetesFolder}:$PATH`;
  return `
The cluster is up, in a network of its own. Join it from another terminal:

  ${enterCommand()} \\
    env -C "$PWD" KUBECONFIG=${kubeconfig} PATH="${path}" "$SHELL"

There, try:

  kubectl get ksvc
  curl -H 'Host: apps.example.com' http://${gateway}/default/hello/
  curl -H 'Host: hello.default.example.com' http://${gateway}/
  ls ${logFolder}

Ctrl-C here stops the cluster and removes everything.`;
}
