import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { z } from 'zod';
import { requireInstalled, SEARCH_PATH } from '../programs/installed.ts';
import { type Programs, programsSchema } from '../programs/programs.ts';
import { type Argv, run } from '../programs/run.ts';

const isolationSchema = z.object({ programs: programsSchema, folder: z.string(), userNamespace: z.boolean() });
type Isolation = z.infer<typeof isolationSchema>;

// The shell stays as process 1, to reap orphans. When it exits, the kernel ends all else in the namespace.
const INIT = 'mount -t tmpfs cluster "$0" && ip link set lo up && "$@"; exit $?';
const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Runs a command in new network, mount and PID namespaces, where it may start a cluster. Returns its exit code. */
export async function runIsolated(
  command: Argv,
  programs: Programs,
  /** Given this, a Node.js command gets a message channel. */
  connect?: (child: ChildProcess) => void,
): Promise<number> {
  requireInstalled('unshare', 'nsenter', 'setpriv', 'ip', 'nft', 'conntrack');
  const userNamespace = process.getuid?.() !== 0;
  const flags = [...(userNamespace ? ['--map-root-user'] : []), '--net', '--pid', '--kill-child', '--mount-proc'];
  await run(['unshare', ...flags, 'true']).catch((error: Error) => {
    throw new Error(`${error.message}\nThe local cluster needs root, or a Linux that allows user namespaces.`);
  });

  const folder = await mkdtemp(join(tmpdir(), 'portico-cluster-'));
  const env = {
    ...process.env,
    PATH: [programs.kubernetesFolder, SEARCH_PATH].join(delimiter),
    PORTICO_ISOLATION: JSON.stringify({ programs, folder, userNamespace } satisfies Isolation),
  };
  const launch = 'PORTICO_ISOLATION_PID=$$ exec setpriv --pdeathsig KILL unshare "$@"';
  const child = spawn('sh', ['-c', launch, 'sh', ...flags, 'sh', '-c', INIT, folder, ...command], {
    env,
    stdio: connect ? ['ignore', 'inherit', 'inherit', 'ipc'] : 'inherit',
  });
  connect?.(child);
  let stoppedBy: NodeJS.Signals | undefined;
  const stop = (signal: NodeJS.Signals) => {
    stoppedBy = signal;
    child.kill('SIGKILL');
  };
  for (const signal of STOP_SIGNALS) process.on(signal, stop);
  const [code] = await once(child, 'exit');
  await rm(folder, { recursive: true, force: true });
  for (const signal of STOP_SIGNALS) process.off(signal, stop);
  if (stoppedBy) process.kill(process.pid, stoppedBy);
  return code ?? 1;
}

export function isIsolated(): boolean {
  return process.env.PORTICO_ISOLATION !== undefined;
}

/** Throws outside `runIsolated`, so that no cluster ever rewires the machine's own network. */
export function currentIsolation(): Isolation {
  const { PORTICO_ISOLATION } = process.env;
  if (!PORTICO_ISOLATION) throw new Error('A cluster needs a namespace of its own. Use: npm run test:cluster -- FILE');
  return isolationSchema.parse(JSON.parse(PORTICO_ISOLATION));
}

/** Runs the present script again, with the same arguments, in isolation. */
export function rerunIsolated(programs: Programs): Promise<number> {
  return runIsolated([process.execPath, ...process.execArgv, ...process.argv.slice(1)], programs);
}

/** The command prefix by which another terminal joins these namespaces. */
export function enterCommand(): string {
  const pid = process.env.PORTICO_ISOLATION_PID;
  const user = currentIsolation().userNamespace ? ' --user --preserve-credentials' : '';
  return `nsenter --target ${pid}${user} --net --mount --pid=/proc/${pid}/ns/pid_for_children`;
}
