// KServe's controller and charts, from the Go module proxy, and its model server and SDK, from PyPI.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { cached } from './cache.ts';
import { requireInstalled } from './installed.ts';
import { inRepository } from './repository.ts';
import { run } from './run.ts';
import { fetchPythonPackages } from './sample-packages.ts';

/** test/harness/kserve/requirements.in names the same version. */
const VERSION = 'v0.20.0';

export async function fetchKServe() {
  const python = await fetchPythonPackages(inRepository('test/harness/kserve/requirements.txt'));
  // The first import compiles the modules, which every pod would otherwise do as it starts.
  await run([python, '-c', 'import kserve']);
  const built = await cached(`kserve-${VERSION}`, build);
  return { python, controller: join(built, 'manager'), charts: join(built, 'charts') };
}

async function build(folder: string): Promise<void> {
  requireInstalled('go');
  console.error("Building KServe's controller, once (about four minutes)");
  await mkdir(folder);
  const answer = await run(['go', 'mod', 'download', '-json', `github.com/kserve/kserve@${VERSION}`], { cwd: folder });
  const source = z.object({ Dir: z.string() }).parse(JSON.parse(answer)).Dir;
  // `go install` refuses a module whose go.mod has `replace` lines, so the build runs inside the module.
  await run(['go', 'build', '-ldflags=-s', '-o', join(folder, 'manager'), './cmd/manager'], { cwd: source });
  await run(['cp', '--recursive', '--no-preserve=mode', join(source, 'charts'), folder]);
}
