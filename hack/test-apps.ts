import { Command } from 'commander';
import { exitWith } from '../test/harness/cluster/script.ts';
import { chooseTestFiles, runTestFiles } from '../test/harness/cluster/test-files.ts';
import { requireInstalled } from '../test/harness/programs/installed.ts';
import { fetchPrograms } from '../test/harness/programs/programs.ts';
import { fetchSamplePackages } from '../test/harness/programs/sample-packages.ts';

const FOLDER = 'test/apps';

const program = new Command('npm run test:apps --')
  .description('Runs real applications at a mount: two files at a time, each in a network of its own.')
  .argument('[files...]', `default: *.test.ts in ${FOLDER}`)
  .option('-m, --match <title>', 'only the tests whose titles match; * is a wildcard')
  .parse();

await exitWith(async () => {
  const files = chooseTestFiles(program.args, [FOLDER]);
  requireInstalled('chromium', 'javac');
  // A test has no route out, so all that it needs is fetched first.
  const [programs] = await Promise.all([fetchPrograms({ goBuild: true }), fetchSamplePackages()]);
  return runTestFiles(files, programs, program.opts<{ match?: string }>().match);
});
