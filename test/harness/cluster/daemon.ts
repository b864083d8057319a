import { spawn } from 'node:child_process';
import { appendFileSync, closeSync, openSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import type { Argv } from '../programs/run.ts';

/** A long-running program, in a process group of its own, with its output in a file. */
export interface Daemon {
  readonly pid: number | undefined;
  readonly logFile: string;
  /** The exit code, or 128 plus the signal. */
  readonly exited: Promise<number>;
  terminate(): void;
  kill(): Promise<void>;
}

export function startDaemon([program, ...args]: Argv, logFile: string, env = process.env): Daemon {
  const log = openSync(logFile, 'a');
  const child = spawn(program, args, { env, stdio: ['ignore', log, log], detached: true });
  closeSync(log);
  const exited = new Promise<number>((resolve) => {
    child.on('error', (error) => {
      appendFileSync(logFile, `${error.message}\n`);
      resolve(127);
    });
    child.on('exit', (code, signal) => {
      if (child.pid) killGroup(child.pid);
      resolve(signal ? 128 + constants.signals[signal] : (code ?? 0));
    });
  });
  return {
    pid: child.pid,
    logFile,
    exited,
    terminate: () => child.kill('SIGTERM'),
    async kill() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}

function killGroup(leader: number): void {
  try {
    process.kill(-leader, 'SIGKILL');
  } catch {
    // The leader left no children.
  }
}

export function tailOf(logFile: string): string {
  return readFileSync(logFile, 'utf8').trimEnd().split('\n').slice(-15).join('\n');
}
