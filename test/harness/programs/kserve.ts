// KServe's controller and charts, from the Go module proxy, and its model server and SDK, from PyPI.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { cached } from './cache.ts';
import { requireInstalled } from './installed.ts';
import { run } from './run.ts';

export const KSERVE_VERSION = 'v0.20.0';

/** Returns a folder that holds the controller, as `manager`, and the folder `charts`. */
export function buildKServe(): Promise<string> {
  return cached(`kserve-${KSERVE_VERSION}`, async (folder) => {
    requireInstalled('go');
    console.error("Building KServe's controller, once (about five minutes)");
    await mkdir(folder);
    const module = `github.com/kserve/kserve@${KSERVE_VERSION}`;
    const answer = await run(['go', 'mod', 'download', '-json', module], { cwd: folder });
    const source = z.object({ Dir: z.string() }).parse(JSON.parse(answer)).Dir;
    // `go install` refuses a module whose go.mod has `replace` lines, so the build runs inside the module.
    await run(['go', 'build', '-ldflags=-s', '-o', join(folder, 'manager'), './cmd/manager'], { cwd: source });
    await run(['cp', '--recursive', '--no-preserve=mode', join(source, 'charts'), folder]);
  });
}
