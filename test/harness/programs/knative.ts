import { createHash } from 'node:crypto';
import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { cached } from './cache.ts';
import { requireInstalled } from './installed.ts';
import { inRepository } from './repository.ts';
import { run } from './run.ts';

export const SUITE_PROGRAM = 'conformance.test';

/** Writing the symbols for a debugger would take most of the linker's time. */
const WITHOUT_SYMBOLS = '-ldflags=-s';

const MODULE = inRepository('conformance');
const go = (...args: string[]) => run(['go', ...args], { cwd: MODULE, showStderr: true });

/** Returns the source folder of a Knative module, at the version that `conformance/go.mod` names. */
export async function fetchKnativeModule(name: 'serving' | 'networking' | 'caching'): Promise<string> {
  requireInstalled('go');
  const answer = await go('mod', 'download', '-json', `knative.dev/${name}`);
  return z.object({ Dir: z.string() }).parse(JSON.parse(answer)).Dir;
}

/** Returns the folder that holds Serving's programs, the conformance suite and its images. */
export async function buildKnative(): Promise<string> {
  const hash = createHash('sha256');
  for (const file of ['go.mod', 'go.sum', 'conformance_test.go']) hash.update(await readFile(join(MODULE, file)));
  return cached(`knative-${hash.digest('hex').slice(0, 12)}`, async (folder) => {
    requireInstalled('go');
    await mkdir(folder);
    console.error('Building Knative Serving and the conformance suite, once (about four minutes)');
    const tools = (await go('list', 'tool')).trim().split('\n');
    for (const [index, tool] of tools.entries()) {
      console.error(`  [${index + 1}/${tools.length + 1}] ${tool}`);
      await go('build', WITHOUT_SYMBOLS, '-o', `${folder}/`, tool);
    }
    console.error(`  [${tools.length + 1}/${tools.length + 1}] the suite`);
    await go('test', '-c', '-vet=off', WITHOUT_SYMBOLS, '-o', join(folder, SUITE_PROGRAM), '.');
  });
}
