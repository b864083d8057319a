// The node's control groups. They lie below one group of its own, which the node sees as the root of each hierarchy.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rmdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Argv, run } from '../programs/run.ts';
import { waitFor } from '../wait.ts';

const ROOT = '/sys/fs/cgroup';

/** Version 2 has one hierarchy, and version 1 has one for each controller or group of controllers. */
const isVersion2 = () => existsSync(join(ROOT, 'cgroup.controllers'));

/** The hierarchies of version 1, each with the group that this process is in. */
async function hierarchies() {
  const lines = (await readFile('/proc/self/cgroup', 'utf8')).trim().split('\n');
  return lines
    .map((line) => line.split(':'))
    .map(([, controllers = '', own = '']) => ({
      controllers,
      own,
      mount: join(ROOT, controllers.replace('name=', '')),
    }))
    .filter(({ controllers, mount }) => controllers !== '' && existsSync(mount));
}

/** Calls `use` with a command prefix that enters new groups, and removes those groups however `use` ends. */
export async function withCgroups<T>(use: (enter: Argv) => Promise<T>): Promise<T> {
  // In version 2, a group that holds processes cannot hand controllers to its children, so this process's own is no use.
  const parents = isVersion2() ? [ROOT] : (await hierarchies()).map(({ mount, own }) => join(mount, own));
  const name = `portico-node-${randomUUID()}`;
  const groups = parents.map((parent) => join(parent, name));
  try {
    for (const group of groups) await createGroup(group);
    const script = 'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@"';
    return await use(['sh', '-c', script, 'sh', ...groups, '--', 'unshare', '--cgroup']);
  } finally {
    // The kernel may still be ending the node's processes, and a group that holds one cannot be removed.
    for (const group of groups) await waitFor(`the removal of ${group}`, () => removeGroup(group));
  }
}

async function createGroup(group: string): Promise<void> {
  await mkdir(group);
  // A new cpuset of version 1 is empty, and admits no process.
  for (const file of ['cpuset.cpus', 'cpuset.mems']) {
    const inherited = join(group, '..', file);
    if (existsSync(inherited)) await writeFile(join(group, file), await readFile(inherited));
  }
}

async function removeGroup(group: string): Promise<true> {
  if (!existsSync(group)) return true;
  for (const entry of await readdir(group, { withFileTypes: true })) {
    if (entry.isDirectory()) await removeGroup(join(group, entry.name));
  }
  await rmdir(group);
  return true;
}

/** Hides the machine's hierarchies behind the node's. It must run under the prefix that `withCgroups` gives. */
export async function mountOwnCgroups(): Promise<void> {
  const version2 = isVersion2();
  const mounts = await hierarchies();
  await run(['umount', '--recursive', '--lazy', ROOT]);
  if (version2) return mountVersion2();
  await run(['mount', '-t', 'tmpfs', 'cgroups', ROOT]);
  for (const { controllers, mount } of mounts) {
    const options = controllers.startsWith('name=') ? `none,${controllers}` : controllers;
    await run(['mount', '--mkdir', '-t', 'cgroup', '-o', options, 'cgroup', mount]);
  }
}

/** The processes move to a leaf, so that the kubelet can hand controllers to the groups of its pods. */
async function mountVersion2(): Promise<void> {
  await run(['mount', '-t', 'cgroup2', 'cgroup2', ROOT]);
  await mkdir(join(ROOT, 'node'));
  const processes = (await readFile(join(ROOT, 'cgroup.procs'), 'utf8')).trim().split('\n');
  for (const pid of processes) await writeFile(join(ROOT, 'node/cgroup.procs'), pid);
}
