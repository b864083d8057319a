import { isDeepStrictEqual } from 'node:util';
import { Command } from 'commander';
import { runIsolated } from '../test/harness/cluster/isolation.ts';
import { exitWith } from '../test/harness/cluster/script.ts';
import { withCgroups } from '../test/harness/image/cgroups.ts';
import { buildImages } from '../test/harness/image/images.ts';
import { readKernelSettings } from '../test/harness/image/kubelet.ts';
import { requireInstalled } from '../test/harness/programs/installed.ts';
import { fetchPrograms } from '../test/harness/programs/programs.ts';
import { inRepository } from '../test/harness/programs/repository.ts';
import { fetchTool } from '../test/harness/programs/tools.ts';

const TEST_FILE = 'test/image/real-node.test.ts';

const program = new Command('npm run test:image --')
  .description('Builds the Dockerfile, and installs the chart on a real kubelet and containerd. It needs root.')
  .option('--no-build', 'use the image that the last run built')
  .option('--build-only', 'build the images, and start no node')
  .parse();
const { build, buildOnly } = program.opts<{ build: boolean; buildOnly?: boolean }>();

await exitWith(async () => {
  if (process.getuid?.() !== 0) throw new Error('A real kubelet needs root. Without it, use: npm run test:cluster');
  requireInstalled('mmdebstrap', 'buildah', 'containerd', 'ctr', 'runc', 'host-local');
  process.chdir(inRepository());
  const programs = await fetchPrograms({ goBuild: true });
  await fetchTool('helm');
  await fetchTool('syft');
  // These signals would end this process before it has removed the build's storage and the node's cgroups.
  const stopping = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort());
  const archives = await buildImages(programs, { rebuild: build });
  stopping.signal.throwIfAborted();
  if (buildOnly) return 0;

  const variables = [`PORTICO_ARCHIVES=${JSON.stringify(archives)}`, `PORTICO_TEST_FILE=${TEST_FILE}`];
  const ava = ['env', ...variables, 'node_modules/.bin/ava', '--config=test/harness/cluster/ava.config.mjs'];
  const before = await readKernelSettings();
  const code = await withCgroups((enter) => runIsolated([...enter, 'unshare', '--uts', '--ipc', ...ava], programs));
  const after = await readKernelSettings();
  if (!isDeepStrictEqual(before, after)) throw new Error(`The node changed kernel settings from ${before} to ${after}`);
  return code;
});
