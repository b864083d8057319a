import { setTimeout as sleep } from 'node:timers/promises';

interface WaitOptions {
  readonly timeoutMs?: number;
  readonly intervalMs?: number;
}

/** Polls until `check` returns something truthy, and returns that. A throw counts as "not yet". */
export async function waitFor<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeoutMs = 120_000, intervalMs = 100 }: WaitOptions = {},
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = Date.now() + timeoutMs;
  let lastError = '';
  do {
    try {
      const result = await check();
      if (result) return result as NonNullable<Exclude<T, false>>;
      lastError = '';
    } catch (error) {
      lastError = `: ${error instanceof Error ? error.message : error}`;
    }
    await sleep(intervalMs);
  } while (Date.now() < deadline);
  throw new Error(`Waited ${timeoutMs / 1000} s for ${what}${lastError}`);
}

/** `waitFor`, at the pace of what runs in this process. */
export function eventually<T>(what: string, check: () => T | Promise<T>) {
  return waitFor(what, check, { timeoutMs: 30_000, intervalMs: 10 });
}

/** Sleeps, and wakes early without an error when the signal aborts. */
export function pause(durationMs: number, signal: AbortSignal): Promise<void> {
  return sleep(durationMs, undefined, { signal }).catch(() => {});
}

/** Waits until a count has stood still for a second. */
export async function untilSteady(what: string, count: () => number): Promise<void> {
  let before: number | undefined;
  const isSteady = () => {
    const isSame = count() === before;
    before = count();
    return isSame;
  };
  await waitFor(what, isSteady, { intervalMs: 1000 });
}
