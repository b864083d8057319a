import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { SUITE_PROGRAM } from '../programs/knative.ts';

export const SUITE_NAMESPACE = 'serving-tests';

// The suite's own output cannot be counted: "basics/http2" is a test, while "visibility/fqdn" is part of one.
const TESTS = `basics basics/http2 grpc grpc/split headers/pre-split headers/post-split headers/probe hosts/multiple
  dispatch/path dispatch/percentage dispatch/path_and_percentage dispatch/rule retry timeout tls update visibility
  visibility/split visibility/path ingressclass websocket websocket/split host-rewrite headers/tags httpoption`.split(
  /\s+/,
);

interface SuiteOptions {
  readonly knativeFolder: string;
  readonly kubeconfig: string;
  readonly ingressClass: string;
  /** Where the cluster finds the suite's images. */
  readonly imageRepository: string;
  readonly flags: readonly string[];
}

/** Runs Knative's Go suite, and returns whether every test passed with nothing skipped. */
export async function runUpstreamSuite(options: SuiteOptions): Promise<boolean> {
  const { knativeFolder, kubeconfig, ingressClass, imageRepository, flags } = options;
  const args = ['-test.v', '-test.parallel=4', '-test.timeout=20m', '-enable-beta', '-enable-alpha'];
  const suite = spawn(join(knativeFolder, SUITE_PROGRAM), [...args, `-ingressClass=${ingressClass}`, ...flags], {
    env: { ...process.env, KUBECONFIG: kubeconfig, KO_DOCKER_REPO: imageRepository },
  });
  const output: string[] = [];
  const verdicts = new Map<string, string>();
  createInterface(suite.stderr).on('line', (line) => output.push(line));
  createInterface(suite.stdout).on('line', (line) => {
    output.push(line);
    const [, event = '', name = ''] = /^\s*(?:===|---) (\w+):?\s+TestIngressConformance\/(\S+)/.exec(line) ?? [];
    if (event === 'CONT' && TESTS.includes(name)) console.log(`  running ${name}`);
    if (['PASS', 'FAIL', 'SKIP'].includes(event)) verdicts.set(name, event);
  });
  const [code] = await once(suite, 'close');

  const passed = TESTS.filter((name) => verdicts.get(name) === 'PASS').length;
  const skipped = [...verdicts.values()].filter((verdict) => verdict === 'SKIP').length;
  const succeeded = code === 0 && passed === TESTS.length && skipped === 0;
  if (!succeeded) console.log(output.join('\n'));
  console.log(`\n${TESTS.map((name) => `  ${verdicts.get(name) ?? 'NOT RUN'}  ${name}`).join('\n')}`);
  console.log(`\n${passed} of ${TESTS.length} passed, ${skipped} skipped`);
  return succeeded;
}
