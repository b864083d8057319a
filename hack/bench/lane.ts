import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { runIsolated } from '../../test/harness/cluster/isolation.ts';
import type { Programs } from '../../test/harness/programs/programs.ts';
import { inRepository, typescriptCommand } from '../../test/harness/programs/repository.ts';
import type { Contender } from './contender.ts';
import type { Samples } from './figures.ts';
import type { Order, Reply } from './worker.ts';

/** One contender, in a cluster of its own. */
export interface Lane {
  readonly contender: Contender;
  ask(order: Order): Promise<Samples>;
  close(): Promise<void>;
}

export function openLane(contender: Contender, programs: Programs): Promise<Lane> {
  return new Promise((resolve, reject) => {
    const exited = runIsolated(typescriptCommand(inRepository('hack/bench/worker.ts')), programs, (child) => {
      resolve({
        contender,
        ask: (order) => ask(child, order, exited),
        async close() {
          if (child.connected) child.disconnect();
          await exited;
        },
      });
    });
    exited.catch(reject);
  });
}

async function ask(child: ChildProcess, order: Order, exited: Promise<number>): Promise<Samples> {
  child.send(order);
  const reply = await Promise.race<Reply>([
    once(child, 'message').then(([message]) => message),
    exited.then((code) => ({ error: `its process ended with ${code}` })),
  ]);
  if ('error' in reply) throw new Error(reply.error);
  return reply.samples;
}
