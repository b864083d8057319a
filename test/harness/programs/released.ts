// The release that users upgrade from, built from this repository's history with its own lock file.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { cached } from './cache.ts';
import { requireInstalled } from './installed.ts';
import { inRepository } from './repository.ts';
import { run } from './run.ts';

/** Release 0.2.0. */
const COMMIT = '1d651a45b7497aa3af4171526c6ada531441b2ad';

/** Returns a folder that holds that release's `config/` and `dist/`. */
export function buildReleased(): Promise<string> {
  return cached(`released-${COMMIT.slice(0, 12)}`, async (folder) => {
    requireInstalled('git');
    await mkdir(folder);
    const archive = join(folder, 'source.tar');
    await run(['git', 'archive', `--output=${archive}`, COMMIT], { cwd: inRepository() }).catch((error: Error) => {
      const advice = 'Use a clone with its whole history; in a shallow one, run: git fetch --unshallow';
      throw new Error(
        `The upgrade test builds the commit ${COMMIT}, which git cannot read. ${advice}\n${error.message}`,
      );
    });
    console.error('Building release 0.2.0, once');
    await run(['tar', '--extract', `--file=${archive}`], { cwd: folder });
    const flags = ['--include=dev', '--prefer-offline', '--no-audit', '--no-fund'];
    await run(['npm', 'ci', '--prefix', folder, ...flags], { cwd: folder });
  });
}
