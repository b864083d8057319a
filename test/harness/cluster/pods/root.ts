// An ordinary user may not put an overlay on "/". So a container's root is a folder of symbolic links into a
// read-only view of the machine, with real folders only where something has to be mounted or written.
import { lstatSync, mkdirSync, readdirSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Argv } from '../../programs/run.ts';

const MACHINE = '/.machine';

export interface Mount {
  readonly source: string;
  readonly target: string;
  readonly readOnly: boolean;
}

interface Root {
  readonly folder: string;
  readonly readOnly: boolean;
  readonly workingDir: string;
  readonly mounts: readonly Mount[];
  readonly files: Readonly<Record<string, string>>;
}

/** Lays out a fresh root, and returns the prefix that runs a command in it under the same process id. */
export function prepareRoot({ folder, readOnly, workingDir, mounts, files }: Root): Argv {
  rmSync(folder, { recursive: true, force: true });
  makeReal(folder, '/tmp');
  mkdirSync(join(folder, MACHINE));
  for (const [path, content] of Object.entries(files)) writeFileSync(vacate(folder, path), content);

  const bind = (source: string, target: string) => ['mount', '--bind', source, target];
  const seal = (target: string) => ['mount', '-o', 'remount,bind,ro', target];
  const steps = [
    bind(folder, folder),
    ['mount', '--rbind', '/', join(folder, MACHINE)],
    seal(join(folder, MACHINE)),
    // Envoys with one base id would otherwise meet in shared memory.
    ['mount', '-t', 'tmpfs', 'shm', join(folder, MACHINE, 'dev/shm')],
  ];
  for (const mount of mounts.toSorted((a, b) => a.target.length - b.target.length)) {
    const target = vacate(folder, mount.target);
    if (statSync(mount.source).isDirectory()) steps.push(['mkdir', '-p', target]);
    else steps.push(['touch', target]);
    steps.push(bind(mount.source, target));
    if (mount.readOnly) steps.push(seal(target));
  }
  if (readOnly) steps.push(seal(folder));
  steps.push(['exec', 'unshare', `--root=${folder}`, `--wd=${workingDir}`]);
  const script = `${steps.map((step) => step.map(quote).join(' ')).join(' && ')} "$@"`;
  return ['unshare', '--mount', 'sh', '-c', script, 'sh'];
}

/** Keeps a path of the machine reachable where a volume covers it, as an emptyDir on /tmp covers a clone there. */
export function uncovered(word: string, mounts: readonly Mount[]): string {
  const [, scheme = '', path = word] = /^(file:\/\/)(.*)/.exec(word) ?? [];
  return mounts.some(({ target }) => path.startsWith(join(target, '/'))) ? `${scheme}${MACHINE}${path}` : word;
}

function vacate(root: string, path: string): string {
  makeReal(root, dirname(path));
  rmSync(join(root, path), { recursive: true, force: true });
  return join(root, path);
}

function makeReal(root: string, path: string): void {
  const place = join(root, path);
  if (path !== '/') makeReal(root, dirname(path));
  if (lstatSync(place, { throwIfNoEntry: false })?.isDirectory()) return;
  rmSync(place, { force: true });
  mkdirSync(place, { recursive: true });
  for (const entry of readableEntries(path)) symlinkSync(join(MACHINE, path, entry), join(place, entry));
}

function readableEntries(path: string): string[] {
  try {
    return readdirSync(path);
  } catch {
    return [];
  }
}

function quote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}
