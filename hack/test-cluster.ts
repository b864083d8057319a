import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { Command } from 'commander';
import { runIsolated } from './cluster/isolation.ts';
import { exitWith } from './cluster/script.ts';
import { fetchPrograms } from './programs/programs.ts';
import { inRepository } from './programs/repository.ts';
import { fetchStreamlit } from './programs/streamlit.ts';

const FOLDERS = ['test/cluster', 'conformance'];

const program = new Command('npm run test:cluster --')
  .description('Runs the tests that need a cluster: one file after another, each in a network of its own.')
  .argument('[files...]', `default: *.test.ts in ${FOLDERS.join(' and ')}`)
  .option('-m, --match <title>', 'only the tests whose titles match; * is a wildcard')
  .option('--no-go-build', "skip the build of Serving and Knative's test images, for files that use neither")
  .parse();
const { match, goBuild } = program.opts<{ match?: string; goBuild: boolean }>();

function testsIn(folder: string): string[] {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => name.endsWith('.test.ts')).map((name) => join(folder, name));
}

await exitWith(async () => {
  const chosen = program.args.length > 0 ? program.args : FOLDERS.flatMap((folder) => testsIn(inRepository(folder)));
  const files = chosen.map((file) => relative(inRepository(), file));
  process.chdir(inRepository());
  if (files.length === 0) throw new Error(`No tests in ${FOLDERS.join(' or ')}`);
  const missing = files.find((file) => !existsSync(file));
  if (missing) throw new Error(`No such file: ${missing}`);

  const programs = await fetchPrograms({ goBuild });
  // A test has no route out, so it can only find Streamlit in the cache. Without it, that file alone fails.
  if (files.some((file) => readFileSync(file, 'utf8').includes(fetchStreamlit.name))) {
    await fetchStreamlit().catch((error: Error) => console.error(error.message));
  }
  const ava = ['node_modules/.bin/ava', '--config=hack/cluster/ava.config.mjs', ...(match ? [`--match=${match}`] : [])];
  const failed: string[] = [];
  for (const [index, file] of files.entries()) {
    console.log(`\n[${index + 1}/${files.length}] ${file}`);
    if ((await runIsolated(['env', `PORTICO_TEST_FILE=${file}`, ...ava], programs)) !== 0) failed.push(file);
  }
  console.log(`\n${files.length - failed.length} of ${files.length} files passed`);
  for (const file of failed) console.log(`Failed: ${file}`);
  return failed.length === 0 ? 0 : 1;
});
