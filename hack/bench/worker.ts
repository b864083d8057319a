// One contender's side of the benchmark. It runs in that contender's namespace, and does what the parent asks.
import type { Contender, Terms } from './contender.ts';
import type { Samples } from './figures.ts';
import { startTestbed } from './testbed.ts';
import { Trials } from './trials.ts';

export type Order =
  | { [Name in keyof Trials]: { trial: Name; input?: Parameters<Trials[Name]>[0] } }[keyof Trials]
  | { trial: 'start'; input: { contender: Contender; terms: Terms } };
export type Reply = { samples: Samples } | { error: string };

let trials: Trials | undefined;

async function obey(order: Order): Promise<Samples> {
  if (order.trial !== 'start')
    return trials ? trials[order.trial](order.input as never) : Promise.reject('not started');
  trials = new Trials(await startTestbed(order.input.contender, order.input.terms));
  return trials.warmUp();
}

process.on('disconnect', () => process.exit(0));
process.on('message', async (order: Order) => {
  const reply: Reply = await obey(order).then(
    (samples) => ({ samples }),
    (error) => ({ error: error instanceof Error ? error.message : String(error) }),
  );
  process.send?.(reply);
});
