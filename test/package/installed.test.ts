import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { KINGRESSES, pathOf } from '../../src/api/names.ts';
import { startCluster } from '../harness/cluster/cluster.ts';
import { kingress, path, rule } from '../harness/objects.ts';
import { waitFor } from '../harness/wait.ts';

const installs = process.env.PORTICO_INSTALLS;
if (!installs) throw new Error('Nothing is installed: run `npm run test:package`');

const cluster = await startCluster({ light: true });
await cluster.installNetworking();
await cluster.installPortico();
test.after.always(() => cluster.stop());

for (const source of ['tarball', 'git']) {
  const project = join(installs, source);
  const installed = join(project, 'node_modules/net-portico');

  function start(t, ...args) {
    const child = spawn(join(project, 'node_modules/.bin/net-portico'), args, {
      cwd: project,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const exited = once(child, 'exit');
    t.teardown(() => child.kill('SIGTERM') && exited);
    let output = '';
    child.stdout.on('data', (text) => {
      output += text;
    });
    return () => output;
  }

  test.serial(`${source}: the package holds the program, its manifests and its examples, and nothing else`, (t) => {
    const top = readdirSync(installed).filter((name) => name !== 'node_modules');
    t.deepEqual(top.sort(), ['LICENSE', 'README.md', 'config', 'dist', 'examples', 'package.json']);
    const filesIn = (folder, pattern) =>
      readdirSync(folder, { recursive: true })
        .filter((name) => pattern.test(name))
        .sort();
    t.deepEqual(filesIn(join(installed, 'dist'), /\.(?!js$)\w+$/), filesIn('src', /\.lua$/));
  });

  test.serial(`${source}: dev serves the examples`, async (t) => {
    const output = start(t, 'dev', join(installed, 'examples'));
    const [url] = await waitFor('a URL', () => /http:\S+\/shop\/cart\//.exec(output()));
    t.regex(await (await fetch(url)).text(), /^Hello from the cart/);
  });

  test.serial(`${source}: the controller reconciles`, async (t) => {
    start(t, 'controller', '--kubeconfig', cluster.kubeconfig);
    await cluster.apply([kingress(`default/${source}`, rule(`${source}.test`, path('missing')))]);
    const at = pathOf(KINGRESSES, { namespace: 'default', name: source });
    const { conditions } = await waitFor('a status', async () => (await cluster.client.get(at)).status);
    t.like(conditions.at(-1), { type: 'Ready', status: 'False', reason: 'BackendNotFound' });
  });
}

test('the lock file names no registry', (t) => {
  t.notRegex(readFileSync('package-lock.json', 'utf8'), /"resolved"/);
});
