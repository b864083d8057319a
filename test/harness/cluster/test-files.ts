import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import PQueue from 'p-queue';
import type { Programs } from '../programs/programs.ts';
import { inRepository } from '../programs/repository.ts';
import { runIsolated } from './isolation.ts';

/** A file spends much of its time waiting for its cluster or its servers. */
const SIDE_BY_SIDE = 2;

/** These take the longest. They start first, so that none of them is left running alone at the end. */
const LONGEST = /sign-in|unruly-clients|churn|falling-behind|controller-faults/;

function testsIn(folder: string): string[] {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  const files = names.filter((name) => name.endsWith('.test.ts')).map((name) => join(folder, name));
  return [...files.filter((file) => LONGEST.test(file)), ...files.filter((file) => !LONGEST.test(file))];
}

/** Returns the named files, or else all the tests in `folders`, as paths from the repository's root. It goes there. */
export function chooseTestFiles(named: string[], folders: string[]): string[] {
  const chosen = named.length > 0 ? named : folders.flatMap((folder) => testsIn(inRepository(folder)));
  const files = chosen.map((file) => relative(inRepository(), file));
  process.chdir(inRepository());
  if (files.length === 0) throw new Error(`No tests in ${folders.join(' or ')}`);
  const missing = files.find((file) => !existsSync(file));
  if (missing) throw new Error(`No such file: ${missing}`);
  return files;
}

/** Runs each file in a network of its own, and returns the exit code for them all. */
export async function runTestFiles(files: string[], programs: Programs, match?: string): Promise<number> {
  const ava = [
    'node_modules/.bin/ava',
    '--config=test/harness/cluster/ava.config.mjs',
    ...(match ? [`--match=${match}`] : []),
  ];
  /** The output of each file that has failed. */
  const failed = new Map<string, string>();
  const logs = mkdtempSync(join(tmpdir(), 'portico-tests-'));
  const runFile = async (file: string, index: number) => {
    const began = performance.now();
    const log = join(logs, String(index));
    // Files that run side by side print their output whole, at their end.
    const redirect = files.length > 1 ? ['sh', '-c', 'exec "$@" >"$0" 2>&1', log] : [];
    console.log(`[${index + 1}/${files.length}] ${file}`);
    const code = await runIsolated(['env', `PORTICO_TEST_FILE=${file}`, ...redirect, ...ava], programs);
    const output = existsSync(log) ? readFileSync(log, 'utf8') : '';
    if (code !== 0) failed.set(file, output);
    console.log(`\n${file} took ${Math.round((performance.now() - began) / 1000)} s`);
    console.log(output);
  };
  await new PQueue({ concurrency: SIDE_BY_SIDE }).addAll(files.map((file, index) => () => runFile(file, index)));
  rmSync(logs, { recursive: true });
  // The end of a long log is what people see first, so the failures are repeated there.
  for (const [file, output] of failed) if (output) console.log(`\n${file} failed:\n${output}`);
  console.log(`\n${files.length - failed.size} of ${files.length} files passed`);
  for (const file of failed.keys()) console.log(`Failed: ${file}`);
  return failed.size === 0 ? 0 : 1;
}
