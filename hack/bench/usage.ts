import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const QUIET_WINDOW_MS = 150;
const QUIET_SHARE_OF_A_CORE = 0.05;
const MAX_BUSY_MS = 120_000;

/** Starts counting the processes' CPU time. The function returned gives the milliseconds used so far. */
export function meterCpu(pids: readonly number[]): () => number {
  const before = threadTimes(pids);
  return () => [...threadTimes(pids)].reduce((sum, [thread, ms]) => sum + ms - (before.get(thread) ?? 0), 0);
}

/** Waits out the work that follows a change, so that it is charged to that change and does not delay the next. */
export async function untilQuiet(pids: readonly number[]): Promise<void> {
  for (let waitedMs = 0; waitedMs < MAX_BUSY_MS; waitedMs += QUIET_WINDOW_MS) {
    const usedMs = meterCpu(pids);
    await sleep(QUIET_WINDOW_MS);
    if (usedMs() < QUIET_WINDOW_MS * QUIET_SHARE_OF_A_CORE) return;
  }
  throw new Error(`The controller and the gateway are still busy after ${MAX_BUSY_MS / 1000} s without a change`);
}

export function residentMiB(pid: number): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/** The scheduler counts nanoseconds per thread. A process's own total comes in ticks of 10 ms, which is too coarse. */
function threadTimes(pids: readonly number[]): Map<string, number> {
  const times = new Map<string, number>();
  for (const pid of pids) {
    for (const thread of readdirSync(`/proc/${pid}/task`)) {
      try {
        times.set(thread, Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10) / 1e6);
      } catch {
        // The thread has just ended.
      }
    }
  }
  return times;
}
