import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { exitWith } from '../test/harness/cluster/script.ts';
import { chooseTestFiles, runTestFiles } from '../test/harness/cluster/test-files.ts';
import { fetchKeycloak } from '../test/harness/programs/keycloak.ts';
import { fetchKServe } from '../test/harness/programs/kserve.ts';
import { fetchPrograms } from '../test/harness/programs/programs.ts';
import { buildReleased } from '../test/harness/programs/released.ts';
import { fetchPythonPackages } from '../test/harness/programs/sample-packages.ts';
import { fetchTool } from '../test/harness/programs/tools.ts';

const FOLDERS = ['test/cluster', 'conformance'];

const program = new Command('npm run test:cluster --')
  .description('Runs the tests that need a cluster: two files at a time, each in a network of its own.')
  .argument('[files...]', `default: *.test.ts in ${FOLDERS.join(' and ')}`)
  .option('-m, --match <title>', 'only the tests whose titles match; * is a wildcard')
  .option('--no-go-build', "skip the build of Serving and Knative's test images, for files that use neither")
  .parse();
const { match, goBuild } = program.opts<{ match?: string; goBuild: boolean }>();

await exitWith(async () => {
  const files = chooseTestFiles(program.args, FOLDERS);
  const programs = await fetchPrograms({ goBuild });
  // A test has no route out, so it can only find these in the cache. Without one, only the files that name it fail.
  const extras = {
    fetchPythonPackages,
    buildReleased,
    fetchKServe,
    'harness/keycloak': fetchKeycloak,
    'harness/helm.ts': () => fetchTool('helm'),
    'harness/prometheus.ts': () => fetchTool('prometheus'),
    "fetchTool('oauth2-proxy')": () => fetchTool('oauth2-proxy'),
  };
  for (const [name, fetchExtra] of Object.entries(extras)) {
    if (!files.some((file) => readFileSync(file, 'utf8').includes(name))) continue;
    await fetchExtra().catch((error: Error) => console.error(error.message));
  }
  return runTestFiles(files, programs, match);
});
