// A replica whose watches fail serves a table that grows older, and its gateways cannot tell. This file decides when
// they are better off with another replica. Without such a replica nothing changes: an old table is better than none.

import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { CONTROLLER_NAME, DEPLOYMENTS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../api/names.ts';
import type { WatchState } from '../kube/reflector.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';

export const PROGRESS_PATH = '/progress';
const SERVICE_PORT = { name: 'webhook', number: 443 };
const ANSWER_TIMEOUT_MS = 2000;
const REVIEW_INTERVAL_MS = 1000;
/** After an outage the replicas recover a few seconds apart, and that must move no gateway. */
const GRACE_MS = 15_000;
/** A replica that answered this recently counts as running, so that one slow answer does not undo a handover. */
const PRESENT_MS = 10_000;
/** Gateways wait this long for a replica that was ahead to come back, or for its replacement. */
const REMEMBERED_MS = 120_000;
/** A failing watch of these kinds is reported, but changes nothing that a gateway is told. */
const KINDS_OUTSIDE_THE_TABLE = [DEPLOYMENTS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].map(({ kind }) => kind);

/** What this replica does with gateways. */
export type HandoverState =
  /** No other replica is known to be ahead, so this one serves every gateway. */
  | { readonly name: 'serving' }
  /** It keeps its streams, but of the gateways that connect it serves only those that hold nothing. */
  | { readonly name: 'behind' }
  /** It serves no gateway, is not ready, and leaves the Lease to the others. */
  | { readonly name: 'handed over'; readonly to: string };

interface HandoverOptions {
  readonly replica: string;
  watches(): WatchState[];
  reachesApiServer(): boolean;
  askReplicas(): Promise<Progress[]>;
  onChange(state: HandoverState): void;
  /** A steady clock, in milliseconds. */
  now(): number;
}

export class Handover {
  readonly #options: HandoverOptions;
  readonly #stopping = new AbortController();
  /** The last answer of each other replica since a watch of this one began to fail. */
  readonly #peers = new Map<string, { progress: Progress; heardAt: number }>();
  #state: HandoverState = { name: 'serving' };
  /** Since when there has been, without a break, a replica that is ahead and able to take the gateways. */
  #behindSince: number | undefined;

  constructor(options: HandoverOptions) {
    this.#options = options;
  }

  get state(): HandoverState {
    return this.#state;
  }

  get progress(): Progress {
    const watches = this.#options
      .watches()
      .filter(({ kind }) => !KINDS_OUTSIDE_THE_TABLE.includes(kind))
      .map(({ id, seenUpTo, newestChange, failure }) => ({ id, seenUpTo, newestChange, failing: Boolean(failure) }));
    return { replica: this.#options.replica, reachesApiServer: this.#options.reachesApiServer(), watches };
  }

  /** Reviews the state again and again, until `stop`. */
  async run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      await this.review();
      await sleep(REVIEW_INTERVAL_MS, undefined, { signal }).catch(() => {});
    }
  }

  stop(): void {
    this.#stopping.abort();
  }

  /** While all of its watches work, a replica asks nobody. */
  async review(): Promise<void> {
    // This is read before the others answer, so that a change that arrives meanwhile cannot make them look behind.
    const own = this.progress;
    if (own.watches.some(({ failing }) => failing)) await this.#hearPeers();
    else this.#peers.clear();

    const state = this.#choose(own);
    const changed = state.name !== this.#state.name;
    this.#state = state;
    if (changed) this.#options.onChange(state);
  }

  async #hearPeers(): Promise<void> {
    const { replica, askReplicas, reachesApiServer, now } = this.#options;
    for (const progress of await askReplicas()) {
      if (progress.replica !== replica) this.#peers.set(progress.replica, { progress, heardAt: now() });
    }
    // A replica that is cut off has no news for gateways. One that still gets some must not withhold them for ever.
    if (!reachesApiServer()) return;
    for (const [name, { heardAt }] of this.#peers) if (now() - heardAt > REMEMBERED_MS) this.#peers.delete(name);
  }

  #choose(own: Progress): HandoverState {
    const now = this.#options.now();
    const ahead = [...this.#peers.values()].filter(({ progress }) => isAhead(progress, own));
    // Without the API server, the other replica could not review the tokens of the gateways that came to it.
    const able = ahead.find(({ progress, heardAt }) => progress.reachesApiServer && now - heardAt < PRESENT_MS);
    if (!able) {
      this.#behindSince = undefined;
      return { name: ahead.length > 0 ? 'behind' : 'serving' };
    }
    this.#behindSince ??= now;
    if (now - this.#behindSince < GRACE_MS) return { name: 'behind' };
    return { name: 'handed over', to: able.progress.replica };
  }
}

const watchSchema = z.object({ id: z.string(), seenUpTo: z.number(), newestChange: z.number(), failing: z.boolean() });

/** What replicas tell each other of their watches. Their releases may differ, so a new field must be optional. */
const progressSchema = z.object({
  replica: z.string(),
  reachesApiServer: z.boolean(),
  /** The watches that the table is built from. */
  watches: z.array(watchSchema),
});

export type Progress = z.infer<typeof progressSchema>;
type Watch = z.infer<typeof watchSchema>;

/**
 * Whether a gateway loses nothing, and may gain something, by moving from the second replica to the first. This never
 * holds in both directions, so two replicas cannot send a gateway back and forth. If each knows more about another
 * kind, neither is ahead.
 */
export function isAhead(first: Progress, second: Progress): boolean {
  return knowsMoreOfSomeKind(first, second) && !knowsMoreOfSomeKind(second, first);
}

function knowsMoreOfSomeKind(first: Progress, second: Progress): boolean {
  return first.watches.some((watch) => {
    const counterpart = second.watches.find(({ id }) => id === watch.id);
    return counterpart !== undefined && knowsMore(watch, counterpart);
  });
}

function knowsMore(first: Watch, second: Watch): boolean {
  // Two working watches differ only by the events that are on their way.
  if (!first.failing && !second.failing) return false;
  // Versions count before failures, because a watch that seems to work may have stalled and not know it yet.
  if (first.newestChange > second.seenUpTo) return true;
  if (second.newestChange > first.seenUpTo) return false;
  return !first.failing;
}

/**
 * A replica that has lost the API server can learn about the others only from them. They answer on their webhook port,
 * where the controller's certificate proves that a replica is speaking, and not a pod that has inherited its address.
 * This resolves to all the answers that come, which may include that of the replica that asks.
 */
export async function askReplicas({ inputs, config }: Reconciler): Promise<Progress[]> {
  const { systemNamespace } = inputs.installation;
  const ca = config.identity?.trust ?? '';
  const servername = `${CONTROLLER_NAME}.${systemNamespace}.svc`;
  const known = inputs.endpoints.of(`${systemNamespace}/${CONTROLLER_NAME}`, SERVICE_PORT.name, false);
  // The known endpoints may be out of date. The Service also leads to replicas that have started since.
  const targets = [...known, { address: servername, port: SERVICE_PORT.number }];
  const answers = await Promise.allSettled(
    targets.map(async ({ address: host, port }) => {
      const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
      const options = { host, port, path: PROGRESS_PATH, servername, ca, agent: false, signal };
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        get(options, resolve).on('error', reject);
      });
      return progressSchema.parse(await json(response));
    }),
  );
  return answers.filter((answer) => answer.status === 'fulfilled').map(({ value }) => value);
}
