import { spawn } from 'node:child_process';
import { once } from 'node:events';

export type Argv = readonly [string, ...string[]];

interface RunOptions {
  readonly stdin?: string | undefined;
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly timeoutMs?: number;
  /** Lets the program's own progress through to the terminal. */
  readonly showStderr?: boolean;
}

/** Runs a program to its end and returns its output. A failure throws, with what the program said. */
export async function run([program, ...args]: Argv, options: RunOptions = {}): Promise<string> {
  const { stdin, cwd, env, timeoutMs, showStderr } = options;
  const child = spawn(program, args, { cwd, env, timeout: timeoutMs, killSignal: 'SIGKILL' });
  let stdout = '';
  let stderr = '';
  child.stdout.setEncoding('utf8').on('data', (text) => {
    stdout += text;
  });
  child.stderr.setEncoding('utf8').on('data', (text) => {
    if (showStderr) process.stderr.write(text);
    else stderr += text;
  });
  // A program may exit without reading its input; the exit code tells whether that is a failure.
  child.stdin.on('error', () => {}).end(stdin);
  const [code, signal] = await once(child, 'close');
  if (code === 0) return stdout;
  throw new Error(`${[program, ...args].join(' ')} ended with ${signal ?? code}:\n${(stderr || stdout).trim()}`);
}
