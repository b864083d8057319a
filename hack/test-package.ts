// Installs the package as a user would, from a tarball and from a git URL, and runs test/package on both.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { exitWith } from '../test/harness/cluster/script.ts';
import { inRepository } from '../test/harness/programs/repository.ts';

function run(cwd: string, command: string, ...args: string[]): void {
  execFileSync(command, args, { cwd, stdio: ['ignore', 'inherit', 'inherit'] });
}

await exitWith(async () => {
  const folder = mkdtempSync(join(tmpdir(), 'portico-package-'));
  try {
    run(inRepository(), 'npm', 'pack', '--silent', `--pack-destination=${folder}`);
    const [tarball = ''] = readdirSync(folder);
    const sources = { tarball: join(folder, tarball), git: `git+${pathToFileURL(inRepository())}` };
    for (const [name, source] of Object.entries(sources)) {
      const project = join(folder, name);
      mkdirSync(project);
      writeFileSync(join(project, 'package.json'), '{}');
      run(project, 'npm', 'install', '--no-audit', '--no-fund', source);
    }
    process.env.PORTICO_INSTALLS = folder;
    run(
      inRepository(),
      'node_modules/.bin/tsx',
      'hack/test-cluster.ts',
      '--no-go-build',
      'test/package/installed.test.ts',
    );
    return 0;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
});
