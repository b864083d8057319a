import { readFileSync } from 'node:fs';
import { run } from '../../test/harness/programs/run.ts';

/** Lists of cores, as taskset takes them. */
export interface Cores {
  readonly all: string;
  readonly gateways: string;
  readonly load: string;
}

/** Left to the scheduler, a gateway's cost for a request depends on whom it happens to share a core with. */
export function divideCores(gatewayThreads: number): Cores {
  const ranges = /Cpus_allowed_list:\s+(\S+)/.exec(readFileSync('/proc/self/status', 'utf8'))?.[1] ?? '0';
  const all = ranges.split(',').flatMap((range) => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
  const load = all.length > gatewayThreads ? all.slice(gatewayThreads) : all;
  return { all: all.join(), gateways: all.slice(0, gatewayThreads).join(), load: load.join() };
}

export async function pin(pid: number, cores: string): Promise<void> {
  await run(['taskset', '--all-tasks', '--cpu-list', '--pid', cores, String(pid)]);
}
