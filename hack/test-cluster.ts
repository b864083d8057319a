import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { Command } from 'commander';
import PQueue from 'p-queue';
import { runIsolated } from './cluster/isolation.ts';
import { exitWith } from './cluster/script.ts';
import { fetchPrograms } from './programs/programs.ts';
import { inRepository } from './programs/repository.ts';
import { fetchStreamlit } from './programs/streamlit.ts';

const FOLDERS = ['test/cluster', 'conformance'];
/** A file spends much of its time waiting for its cluster. */
const SIDE_BY_SIDE = 2;

const program = new Command('npm run test:cluster --')
  .description('Runs the tests that need a cluster: two files at a time, each in a network of its own.')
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
  const logs = mkdtempSync(join(tmpdir(), 'portico-tests-'));
  const runFile = async (file: string, index: number) => {
    const began = performance.now();
    const log = join(logs, String(index));
    // Files that run side by side print their output whole, at their end.
    const redirect = files.length > 1 ? ['sh', '-c', 'exec "$@" >"$0" 2>&1', log] : [];
    console.log(`[${index + 1}/${files.length}] ${file}`);
    if ((await runIsolated(['env', `PORTICO_TEST_FILE=${file}`, ...redirect, ...ava], programs)) !== 0)
      failed.push(file);
    console.log(`\n${file} took ${Math.round((performance.now() - began) / 1000)} s`);
    if (existsSync(log)) console.log(readFileSync(log, 'utf8'));
  };
  await new PQueue({ concurrency: SIDE_BY_SIDE }).addAll(files.map((file, index) => () => runFile(file, index)));
  rmSync(logs, { recursive: true });
  console.log(`\n${files.length - failed.length} of ${files.length} files passed`);
  for (const file of failed) console.log(`Failed: ${file}`);
  return failed.length === 0 ? 0 : 1;
});
