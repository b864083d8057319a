// The files of a release. The release workflow only signs and uploads them.
import { hash } from 'node:crypto';
import { cp, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { inRepository } from '../test/harness/programs/repository.ts';
import { run } from '../test/harness/programs/run.ts';
import { fetchTool } from '../test/harness/programs/tools.ts';

const PLACEHOLDER = /^(?: *#.*\n)*( *image: )net-portico:latest$/gm;

export const VERSION = z
  .object({ version: z.string() })
  .parse(JSON.parse(await readFile(inRepository('package.json'), 'utf8'))).version;

/** Returns config/ as one YAML stream that runs the given image. The text is kept as it is, comments included. */
export async function singleYaml(image: string): Promise<string> {
  const names = (await readdir(inRepository('config'))).filter((name) => name.endsWith('.yaml')).sort();
  const texts = await Promise.all(names.map((name) => readFile(inRepository('config', name), 'utf8')));
  const release = texts.map((text) => `${text.trimEnd()}\n`).join('---\n');
  if (!release.match(PLACEHOLDER)) throw new Error('config/ no longer names the image net-portico:latest');
  return release.replace(PLACEHOLDER, `$1${JSON.stringify(image)}`);
}

/** `sbomSource` tells Syft where the image is, such as `registry:IMAGE` or `docker-archive:FILE`. */
export async function writeReleaseFiles(folder: string, image: string, sbomSource: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  const [yaml, chart, sbom] = ['net-portico.yaml', `net-portico-${VERSION}.tgz`, 'net-portico.spdx.json'];
  await writeFile(join(folder, yaml), await singleYaml(image));
  await packageChart(folder, image);
  await run([await fetchTool('syft'), 'scan', sbomSource, `--output=spdx-json=${join(folder, sbom)}`], {
    env: { ...process.env, SYFT_CHECK_FOR_APP_UPDATE: 'false' },
  });

  let checksums = '';
  for (const name of [yaml, chart, sbom])
    checksums += `${hash('sha256', await readFile(join(folder, name)))}  ${name}\n`;
  await writeFile(join(folder, 'SHA256SUMS'), checksums);
}

/** The packaged chart holds copies in place of links, and names its image. */
async function packageChart(folder: string, image: string): Promise<void> {
  const copy = await mkdtemp(join(tmpdir(), 'portico-chart-'));
  try {
    await cp(inRepository('charts/net-portico'), copy, { recursive: true, dereference: true });
    const values = await readFile(join(copy, 'values.yaml'), 'utf8');
    await writeFile(join(copy, 'values.yaml'), values.replace(/^image: ""$/m, `image: ${JSON.stringify(image)}`));
    await run([await fetchTool('helm'), 'package', copy, `--destination=${folder}`]);
  } finally {
    await rm(copy, { recursive: true });
  }
}
