// A provider may take a refresh token only once, and end the session at the second attempt. So each renewal is begun by
// one pod, and is remembered for the requests that still have the cookies from before it.
//
// The gateways send all calls of a session to one pod, but that is another one after a pod has come or gone. So the pods
// also tell each other of their renewals, through peers.ts.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { sessionSchema } from './cookies.ts';

export const REMEMBERED_MS = 5 * 60_000;
const MAX_REMEMBERED = 5000;
/** Two pods that begin the same renewal hear of each other within this time. The one with the lower id goes on. */
const TIE_BREAK_MS = 50;

const outcomeSchema = z.union([sessionSchema, z.enum(['refused', 'unanswered'])]);

/** One pod's attempt to replace a session's `generation`, as it has been since the time `at`. */
export const renewalSchema = z.object({
  generation: z.string(),
  pod: z.string(),
  at: z.number(),
  outcome: outcomeSchema.optional(),
});

export type Outcome = z.infer<typeof outcomeSchema>;
export type Renewal = z.infer<typeof renewalSchema>;

/** After an attempt that the provider has not answered, or that a pod has left to another, a request may begin anew. */
const isFinal = ({ outcome }: Renewal) => outcome !== undefined && outcome !== 'unanswered';

export class Renewals {
  readonly pod = randomUUID();
  readonly #now: () => number;
  /** The final renewals and this pod's own, by generation, in the order of their last change, which `serial` counts. */
  readonly #all = new Map<string, Renewal & { serial: number }>();
  /** This emits `change`, and under a generation's name its outcome. */
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** The attempts of every pod. Each lasts until its own pod gives it an outcome, or until any renewal is final. */
  #underWay: Renewal[] = [];
  /** Peers pass a renewal back, and one that has been forgotten must not count as news. */
  #forgottenUpTo = 0;
  #serial = 0;
  #isClosed = false;

  constructor(now: () => number) {
    this.#now = now;
  }

  /** Returns a renewal that is final or under way. */
  find(generation: string): Renewal | undefined {
    this.#forgetOld();
    const renewal = this.#all.get(generation);
    return renewal && isFinal(renewal) ? renewal : this.#underWay.find((each) => each.generation === generation);
  }

  async outcomeOf({ generation, outcome }: Renewal): Promise<Outcome> {
    return outcome ?? (await once(this.#events, `outcome ${generation}`))[0];
  }

  begin(generation: string, askProvider: () => Promise<Outcome>): Renewal {
    const renewal = { generation, pod: this.pod, at: this.#now() };
    this.take(renewal);
    void sleep(TIE_BREAK_MS).then(async () => {
      if (!this.#underWay.includes(renewal)) return;
      const losesTie = this.#underWay.some((each) => each.generation === generation && each.pod < this.pod);
      const outcome = losesTie ? 'unanswered' : await askProvider();
      this.take({ ...renewal, outcome, at: this.#now() });
    });
    return renewal;
  }

  /** Takes in a change, of this pod's or of a peer's. */
  take(renewal: Renewal): void {
    const { generation, pod, outcome, at } = renewal;
    const known = this.find(generation);
    if (known?.outcome || (!known && outcome && at <= this.#forgottenUpTo)) return;
    const isReplaced = (each: Renewal) => each.generation === generation && (each.pod === pod || isFinal(renewal));
    this.#underWay = this.#underWay.filter((each) => !isReplaced(each));
    if (!outcome) this.#underWay.push(renewal);
    if (pod === this.pod || isFinal(renewal)) {
      this.#all.delete(generation);
      this.#all.set(generation, { ...renewal, serial: ++this.#serial });
      this.#events.emit('change');
    }
    if (!this.#underWay.some((each) => each.generation === generation)) {
      this.#events.emit(`outcome ${generation}`, outcome);
    }
  }

  /** Ends the attempts of a pod that can no longer be heard. */
  abandon(pod: string): void {
    for (const each of this.#underWay) if (each.pod === pod) this.take({ ...each, outcome: 'unanswered' });
  }

  /** Yields what a peer has to know, and then each change. Nothing piles up for a peer that is slow to take them. */
  async *changes(signal: AbortSignal): AsyncGenerator<Renewal> {
    let told = 0;
    while (!this.#isClosed || told < this.#serial) {
      if (told === this.#serial) await once(this.#events, 'change', { signal });
      const news = [...this.#all.values()].filter(({ serial }) => serial > told);
      told = this.#serial;
      yield* news;
    }
  }

  /** Ends `changes`, once that has given all that is known. */
  close(): void {
    this.#isClosed = true;
    this.#events.emit('change');
  }

  #forgetOld(): void {
    for (const [generation, { at, outcome }] of this.#all) {
      if (this.#all.size <= MAX_REMEMBERED && this.#now() < at + REMEMBERED_MS) return;
      if (!outcome) continue;
      this.#all.delete(generation);
      this.#forgottenUpTo = Math.max(this.#forgottenUpTo, at);
    }
  }
}
