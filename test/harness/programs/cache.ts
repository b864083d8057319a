import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { cacheDirectory } from '../../../src/cli/dev/envoy.ts';

/**
 * Returns the cache's folder `name`, filled on first use. An interrupted or parallel run never exposes half of one.
 * `name` may also be a path inside a folder that this function has returned.
 */
export async function cached(name: string, fill: (folder: string) => Promise<void>): Promise<string> {
  const folder = resolve(cacheDirectory(), name);
  if (existsSync(folder)) return folder;
  await mkdir(dirname(folder), { recursive: true });
  const scratch = await mkdtemp(`${folder}.partial-`);
  const filled = resolve(scratch, basename(folder));
  try {
    await fill(filled);
    if (!existsSync(folder)) await rename(filled, folder);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return folder;
}

/** Returns a short digest for the name of a folder, so that a change of its inputs fills a new one. */
export function digestOf(inputs: unknown): string {
  return createHash('sha256').update(JSON.stringify(inputs)).digest('hex').slice(0, 12);
}
