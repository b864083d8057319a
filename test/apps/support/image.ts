// A sample's stand-in for a container image: its build in the cache, and the command line that starts it.
import { cp, readdir, readFile, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join, relative } from 'node:path';
import { cached, digestOf } from '../../harness/programs/cache.ts';
import { type Argv, run } from '../../harness/programs/run.ts';
import { fetchNodePackages, fetchPythonPackages, SAMPLES } from '../../harness/programs/sample-packages.ts';
import { NO_RECIPE, type Recipe } from './recipes.ts';
import type { Sample } from './samples.ts';

const NO_TELEMETRY = [
  'GRADIO_ANALYTICS_ENABLED=False',
  'HF_HUB_DISABLE_TELEMETRY=1',
  'NEXT_TELEMETRY_DISABLED=1',
  'STREAMLIT_BROWSER_GATHER_USAGE_STATS=false',
];

/** Builds a sample with the recipe's files, and returns its entry point. That needs `PORT` and `HOME`. */
export async function buildImage(sample: Sample, { files }: Recipe = NO_RECIPE): Promise<Argv> {
  const python = await fetchPythonPackages();
  const nodePackages = await fetchNodePackages();
  const programs = [dirname(python), join(nodePackages, 'node_modules/.bin'), dirname(process.execPath)];
  const path = [...programs, '/usr/bin', '/bin'].join(delimiter);
  const shellIn = (folder, script): Argv => [
    'env',
    `--chdir=${folder}`,
    `PATH=${path}`,
    ...NO_TELEMETRY,
    ...['sh', '-c', `${script} "$@"`, 'sh'],
  ];

  const sources = join(SAMPLES, sample.folder);
  const digest = digestOf([python, sample.build, files, await contentsOf(sources)]);
  // The builds lie beside `node_modules`, where Node and the bundlers look for packages.
  const built = await cached(join(nodePackages, `${sample.folder}-${digest}`), async (folder) => {
    await cp(sources, folder, { recursive: true });
    for (const { name, text, append } of files) await writeFile(join(folder, name), text, { flag: append ? 'a' : 'w' });
    if (sample.build) await run(shellIn(folder, sample.build));
  });
  return shellIn(built, sample.start);
}

async function contentsOf(folder) {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return Promise.all(paths.sort().map(async (path) => [relative(folder, path), await readFile(path, 'utf8')]));
}
