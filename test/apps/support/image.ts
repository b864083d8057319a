// A sample's stand-in for a container image: its build in the cache, and the command line that starts it.
import { cp, readdir, readFile } from 'node:fs/promises';
import { delimiter, dirname, join, relative } from 'node:path';
import type { Step } from '../../../src/cli/check/frameworks.ts';
import { cached, digestOf } from '../../harness/programs/cache.ts';
import { installedPath } from '../../harness/programs/installed.ts';
import { type Argv, run } from '../../harness/programs/run.ts';
import { fetchSamplePackages, SAMPLES } from '../../harness/programs/sample-packages.ts';
import { edit } from './recipes.ts';
import type { Sample } from './samples.ts';

const NO_TELEMETRY = [
  'GRADIO_ANALYTICS_ENABLED=False',
  'HF_HUB_DISABLE_TELEMETRY=1',
  'NEXT_TELEMETRY_DISABLED=1',
  'NUXT_TELEMETRY_DISABLED=1',
  'STREAMLIT_BROWSER_GATHER_USAGE_STATS=false',
];

/** Builds a sample with these edits, and returns its entry point. That needs `PORT` and `HOME`. */
export async function buildImage(sample: Sample, edits: readonly Step[] = []): Promise<Argv> {
  const { python, node, nodePackages, jars } = await fetchSamplePackages();
  const programs = [
    dirname(python),
    join(nodePackages, 'node_modules/.bin'),
    dirname(node),
    dirname(installedPath('javac')),
  ];
  const path = [...programs, '/usr/bin', '/bin'].join(delimiter);
  const shellIn = (folder, script): Argv => [
    'env',
    `--chdir=${folder}`,
    `PATH=${path}`,
    `CLASSPATH=${jars}/*${delimiter}classes`,
    'NODE_ENV=production',
    ...NO_TELEMETRY,
    ...['sh', '-c', `${script} "$@"`, 'sh'],
  ];

  const sources = join(SAMPLES, sample.folder);
  const digest = digestOf([python, jars, sample.build, edits, await contentsOf(sources)]);
  // The builds lie beside `node_modules`, where Node and the bundlers look for packages.
  const built = await cached(join(nodePackages, `${sample.folder}-${digest}`), async (folder) => {
    await cp(sources, folder, { recursive: true });
    for (const step of edits) await edit(folder, step);
    if (sample.build) await run(shellIn(folder, sample.build));
  });
  return shellIn(built, sample.start);
}

async function contentsOf(folder) {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return Promise.all(paths.sort().map(async (path) => [relative(folder, path), await readFile(path, 'utf8')]));
}
