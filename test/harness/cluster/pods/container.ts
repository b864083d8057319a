import type { V1Container, V1ContainerState, V1ContainerStatus } from '@kubernetes/client-node';
import { type Argv, run } from '../../programs/run.ts';
import { pause } from '../../wait.ts';
import { type Daemon, startDaemon } from '../daemon.ts';
import type { Environment } from './environment.ts';
import { succeeds, type Target, verdicts } from './probes.ts';

// Far shorter than a kubelet's ten seconds to five minutes, which would only slow tests down.
const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 10_000;
const MIN_GRACE_MS = 2000;

export interface Launch {
  readonly command: Argv;
  readonly environment: Environment;
}

interface ContainerOptions {
  readonly spec: V1Container;
  readonly address: string;
  readonly logFile: string;
  readonly restartPolicy: string | undefined;
  readonly graceMs: number;
  /** Throws while the container cannot start. */
  prepare(): Launch;
  onChange(): void;
}

/** Keeps one container running, and knows its status. */
export class Container {
  readonly #options: ContainerOptions;
  readonly #stopping = new AbortController();
  #state: V1ContainerState = { waiting: { reason: 'ContainerCreating' } };
  #lastState: V1ContainerState = {};
  #started = false;
  #ready = false;
  #launches = 0;
  #running: { daemon: Daemon; target: Target } | undefined;

  constructor(options: ContainerOptions) {
    this.#options = options;
  }

  get pid(): number | undefined {
    return this.#running?.daemon.pid;
  }

  get status(): V1ContainerStatus {
    const { name, image = '' } = this.#options.spec;
    const progress = { started: this.#started, ready: this.#ready, restartCount: Math.max(this.#launches - 1, 0) };
    return { name, image, imageID: image, state: this.#state, lastState: this.#lastState, ...progress };
  }

  /** Resolves when the container has ended for good. */
  async run(): Promise<void> {
    const { restartPolicy } = this.#options;
    const { signal } = this.#stopping;
    let backoffMs = FIRST_BACKOFF_MS;
    while (!signal.aborted) {
      const began = Date.now();
      try {
        const exitCode = await this.#runOnce();
        if (signal.aborted || restartPolicy === 'Never' || (restartPolicy === 'OnFailure' && exitCode === 0)) return;
        this.#lastState = this.#state;
        this.#enter({ waiting: { reason: 'CrashLoopBackOff' } });
      } catch (error) {
        this.#enter({ waiting: { reason: 'CreateContainerConfigError', message: String(error) } });
      }
      backoffMs = Date.now() - began > MAX_BACKOFF_MS ? FIRST_BACKOFF_MS : Math.min(backoffMs * 2, MAX_BACKOFF_MS);
      await pause(backoffMs, signal);
    }
  }

  async exec(command: readonly string[]): Promise<string> {
    if (!this.#running) throw new Error(`Container "${this.#options.spec.name}" is not running`);
    return this.#running.target.exec(command, 60_000);
  }

  /** Ends the container for good. Without a grace period there is no hook and no SIGTERM. */
  async stop(graceMs: number): Promise<void> {
    this.#stopping.abort();
    await this.#shutDown(graceMs);
  }

  async #runOnce(): Promise<number> {
    const { spec, address, logFile, prepare } = this.#options;
    const { command, environment: env } = prepare();
    const daemon = startDaemon(command, logFile, env);
    const ended = new AbortController();
    const enter: Argv = ['nsenter', `--target=${daemon.pid}`, '--net', '--uts', '--mount', '--root', '--wd'];
    const exec: Target['exec'] = (argv, timeoutMs) => run([...enter, ...argv], { env, timeoutMs });
    const target = { address, spec, ended: ended.signal, exec };
    const startedAt = new Date();
    this.#running = { daemon, target };
    this.#launches++;
    this.#enter({ running: { startedAt } });
    void this.#probe(target);

    const exitCode = await daemon.exited;
    ended.abort();
    this.#running = undefined;
    this.#enter({
      terminated: { exitCode, reason: exitCode ? 'Error' : 'Completed', startedAt, finishedAt: new Date() },
    });
    return exitCode;
  }

  async #probe(target: Target): Promise<void> {
    const { spec, onChange } = this.#options;
    if (spec.startupProbe && !(await verdicts(spec.startupProbe, target).next()).value) return this.#restart(target);
    this.#started = true;
    this.#ready = !spec.readinessProbe;
    onChange();
    void this.#probeLiveness(target);
    for await (const ready of spec.readinessProbe ? verdicts(spec.readinessProbe, target) : []) {
      this.#ready = ready;
      onChange();
    }
  }

  async #probeLiveness(target: Target): Promise<void> {
    const probe = target.spec.livenessProbe;
    for await (const alive of probe ? verdicts(probe, target) : []) if (!alive) return this.#restart(target);
  }

  async #restart(target: Target): Promise<void> {
    if (!target.ended.aborted && !this.#stopping.signal.aborted) await this.#shutDown(this.#options.graceMs);
  }

  async #shutDown(graceMs: number): Promise<void> {
    if (!this.#running) return;
    const { daemon, target } = this.#running;
    if (graceMs > 0) {
      const deadline = Date.now() + graceMs;
      const hook = target.spec.lifecycle?.preStop;
      if (hook) await Promise.race([succeeds(hook, target, graceMs), pause(graceMs, target.ended)]);
      daemon.terminate();
      await pause(Math.max(deadline - Date.now(), MIN_GRACE_MS), target.ended);
    }
    await daemon.kill();
  }

  #enter(state: V1ContainerState): void {
    this.#state = state;
    this.#started = false;
    this.#ready = false;
    this.#options.onChange();
  }
}
