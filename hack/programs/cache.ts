import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { cacheDirectory } from '../../src/dev/envoy-binary.ts';

/** Returns the cache's folder `name`, filled on first use. An interrupted or parallel run never exposes half of one. */
export async function cached(name: string, fill: (folder: string) => Promise<void>): Promise<string> {
  const folder = join(cacheDirectory(), name);
  if (existsSync(folder)) return folder;
  await mkdir(cacheDirectory(), { recursive: true });
  const scratch = await mkdtemp(`${folder}.partial-`);
  try {
    await fill(join(scratch, name));
    if (!existsSync(folder)) await rename(join(scratch, name), folder);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return folder;
}
