import { resolve } from 'node:path';
import { Command, Option } from 'commander';
import { INGRESS_CLASS, NAMESPACES, pathOf } from '../src/api/names.ts';
import { KubeClient } from '../src/kube/client.ts';
import { startCluster } from '../test/harness/cluster/cluster.ts';
import { namespace } from '../test/harness/cluster/knative.ts';
import { exitWith, runScript } from '../test/harness/cluster/script.ts';
import { runUpstreamSuite, SUITE_NAMESPACE } from '../test/harness/cluster/upstream-suite.ts';
import { buildKnative } from '../test/harness/programs/knative.ts';
import { waitFor } from '../test/harness/wait.ts';

const program = new Command('npm run conformance --')
  .description("Runs Knative's ingress conformance suite, with its beta and alpha tests, against net-portico.")
  .argument('[flags...]', 'after another --, flags for the suite, such as -ingressendpoint=HOST')
  .addOption(new Option('--shared-hosts', 'with shared-hosts: apps.example.com').conflicts('kubeconfig'))
  .addOption(new Option('--route-shards <count>', 'with this route-shards').conflicts('kubeconfig'))
  .option(
    '--kubeconfig <file>',
    "use this cluster, where net-portico is installed; KO_DOCKER_REPO holds the suite's images",
  )
  .parse();
const { sharedHosts, routeShards, kubeconfig } = program.opts<{
  sharedHosts?: boolean;
  routeShards?: string;
  kubeconfig?: string;
}>();

async function test(kubeconfig: string, imageRepository: string): Promise<number> {
  const client = await KubeClient.connect({ kubeconfig });
  const path = pathOf(NAMESPACES, { name: SUITE_NAMESPACE });
  if (!(await client.get(path))) await client.create(pathOf(NAMESPACES), namespace(SUITE_NAMESPACE));
  await waitFor("the tests' service account", () => client.get(`${path}/serviceaccounts/default`));
  const knativeFolder = await buildKnative();
  const options = { knativeFolder, kubeconfig, imageRepository, ingressClass: INGRESS_CLASS, flags: program.args };
  return (await runUpstreamSuite(options)) ? 0 : 1;
}

if (kubeconfig) {
  await exitWith(async () => {
    const { KO_DOCKER_REPO } = process.env;
    if (KO_DOCKER_REPO) return test(resolve(kubeconfig), KO_DOCKER_REPO);
    throw new Error("Set KO_DOCKER_REPO to the repository that holds the suite's images: see docs/local-cluster.md");
  });
}

await runScript({ goBuild: true }, async () => {
  console.log('Starting Kubernetes');
  const cluster = await startCluster();
  console.log('Installing the networking CRDs and net-portico');
  await cluster.installNetworking();
  await cluster.installPortico({
    settings: {
      ...(sharedHosts && { 'shared-hosts': 'apps.example.com' }),
      ...(routeShards && { 'route-shards': routeShards }),
    },
  });
  return test(cluster.kubeconfig, 'dev.local');
});
