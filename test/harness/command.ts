// The compiled command, run as a user runs it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { inRepository } from './programs/repository.ts';
import { eventually } from './wait.ts';

export const DIST = resolve(process.env.PORTICO_DIST || inRepository('dist'));
const MAIN = join(DIST, 'cli/main.js');

function launch(args, { env, ...options } = {}) {
  if (!existsSync(MAIN)) throw new Error(`${MAIN} is missing; run: npm run build`);
  // No command may find the cluster of whoever runs the tests.
  const nowhere = { KUBECONFIG: join(tmpdir(), 'portico-no-kubeconfig'), NO_COLOR: '1' };
  const child = spawn(process.execPath, [MAIN, ...args], { env: { ...process.env, ...nowhere, ...env }, ...options });
  const seen = { stdout: '', stderr: '' };
  for (const name of Object.keys(seen)) {
    child[name].setEncoding('utf8').on('data', (text) => {
      seen[name] += text;
    });
  }
  return { child, seen, ended: once(child, 'close').then(([code]) => code) };
}

/** Resolves to `{ code, stdout, stderr, json }`, whatever the exit status. */
export async function netPortico(args, { stdin, env } = {}) {
  const { child, seen, ended } = launch(args, { env });
  child.stdin.on('error', () => {}).end(stdin);
  const code = await ended;
  return { code, ...seen, json: seen.stdout.startsWith('{') ? JSON.parse(seen.stdout) : undefined };
}

export function yamlOf(...manifests) {
  return manifests
    .flat(2)
    .map((manifest) => stringify(manifest, { aliasDuplicateObjects: false }))
    .join('---\n');
}

/** A folder that lasts as long as the test, with these files in it. */
export async function scratchFolder(t, files = {}) {
  const folder = await mkdtemp(join(tmpdir(), 'portico-files-'));
  t.teardown(() => rm(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content);
  return folder;
}

/** `dev` on free ports, in a process group of its own as under a terminal. */
export async function startDevCommand(t, path) {
  const ports = ['--port', '0', '--https-port', '0', '--debug-port', '0'];
  const { child, seen, ended } = launch(['dev', path, ...ports], { detached: true });
  t.teardown(() => {
    child.kill();
    return ended;
  });
  const printed = (pattern) =>
    eventually(`dev to print ${pattern}`, () => {
      const match = pattern.exec(seen.stdout);
      if (match) return match;
      throw new Error(seen.stdout.slice(-2000) + seen.stderr);
    });
  const [, page, debugPort] = await printed(/Debug page: (http:\/\/localhost:(\d+)\S+)/);
  const ask = (...args) => netPortico([...args, '--dev', '--debug-port', debugPort]);
  return { pid: child.pid, seen, ended, printed, page, debugPort, ask };
}
