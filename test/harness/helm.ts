import { parseAllDocuments } from 'yaml';
import { inRepository } from './programs/repository.ts';
import { run } from './programs/run.ts';
import { fetchTool } from './programs/tools.ts';

const program = await fetchTool('helm');

/** The arguments that follow `install`, `upgrade` and `template` in docs/install.md. */
export const RELEASE = ['portico', inRepository('charts/net-portico'), '-n', 'knative-serving'];

/** Runs Helm against a test cluster, or against none. */
export function helm(cluster, args, stdin) {
  const kubeconfig = cluster?.kubeconfig ?? '/dev/null';
  const env = { ...process.env, KUBECONFIG: kubeconfig, KUBECACHEDIR: `${kubeconfig}-cache` };
  return run([program, ...args], { env, stdin });
}

export const objectsIn = (yaml) => parseAllDocuments(yaml).flatMap((document) => document.toJS() ?? []);
