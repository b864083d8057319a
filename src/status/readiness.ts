import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import { describeProof, type Failure, type Gateway, type Proof, proofKey } from './probe.ts';

const PROBES_PER_BATCH = 16;
const MIN_DELAY_MS = 3;
const MAX_DELAY_MS = 2000;
/** A gateway that is still taking in its configuration would fail its probes, so they are put off for up to this long. */
const GRACE_MS = 1000;
/** Each waiting object adds this much, because a burst makes a round of xDS longer and futile probes would slow it more. */
const GRACE_PER_CANDIDATE_MS = 20;

export interface Progress {
  readonly state: 'proven' | 'waiting';
  /** Says what the object is waiting for. There is no message until a gateway has answered. */
  readonly message?: string;
}

export interface ReadinessOptions {
  /** `last` marks the final probe of a batch, after which the gateway may close its connection to the backend. */
  probe(gateway: Gateway, proof: Proof, last: boolean): Promise<Failure | undefined>;
  /** Whether this replica is still sending a gateway its configuration. It is false for another replica's gateways. */
  isBusy(pod: string): boolean;
  onProgress(id: string): void;
}

/** An object whose status waits for probes. */
interface Candidate {
  readonly id: string;
  readonly namespace: string;
  readonly since: number;
  readonly proofs: readonly Proof[];
  /** The endpoints of the proofs' backends, as text. */
  endpoints: string;
  progress: Progress;
  /** The pairs of pod and proof that have succeeded, and need not be tried again. */
  readonly done: Set<string>;
  attempts: number;
  /** The timer is set between attempts. */
  timer: NodeJS.Timeout | undefined;
  /** Whether something has changed that makes another attempt worthwhile at once. */
  retryNow: boolean;
}

const NO_GATEWAY = 'no gateway pod is ready';

/** Probes every ready gateway until it serves all that an object's status is waiting for. */
export class Readiness {
  readonly #options: ReadinessOptions;
  readonly #candidates = new Map<string, Candidate>();
  /** The candidates that wait for a gateway to get its configuration, rather than for a backend. */
  readonly #stale = new Set<Candidate>();
  readonly #slots = new ProbeSlots();
  #gateways: readonly Gateway[] = [];
  #whyNoGateway = NO_GATEWAY;

  constructor(options: ReadinessOptions) {
    this.#options = options;
  }

  get pending(): number {
    return this.#candidates.size;
  }

  setGateways(gateways: readonly Gateway[], whyNone = NO_GATEWAY): void {
    if (isDeepStrictEqual(gateways, this.#gateways) && whyNone === this.#whyNoGateway) return;
    this.#whyNoGateway = whyNone;
    this.#gateways = gateways;
    for (const candidate of this.#candidates.values()) this.#retryNow(candidate);
  }

  /** Starts probing for an object, or returns its progress so far. If `endpoints` has changed, it probes again at once. */
  demand(id: string, proofs: readonly Proof[], endpoints = ''): Progress {
    const known = this.#candidates.get(id);
    if (known && known.proofs.map(proofKey).join() === proofs.map(proofKey).join()) {
      if (known.endpoints !== endpoints) this.#retryNow(known);
      known.endpoints = endpoints;
      return known.progress;
    }
    this.withdraw(id);
    const candidate: Candidate = {
      id,
      namespace: id.slice(0, id.indexOf('/')),
      proofs,
      endpoints,
      since: performance.now(),
      progress: { state: 'waiting' },
      done: new Set(),
      attempts: 0,
      timer: undefined,
      retryNow: false,
    };
    this.#candidates.set(id, candidate);
    queueMicrotask(() => this.#attempt(candidate));
    return candidate.progress;
  }

  withdraw(id: string): void {
    const candidate = this.#candidates.get(id);
    if (!candidate) return;
    clearTimeout(candidate.timer);
    this.#candidates.delete(id);
    this.#stale.delete(candidate);
  }

  withdrawAll(): void {
    for (const id of this.#candidates.keys()) this.withdraw(id);
  }

  #retryNow(candidate: Candidate): void {
    candidate.retryNow = true;
    if (candidate.timer) void this.#attempt(candidate);
  }

  /** Probes again for the objects that were waiting when an xDS round began, now that a gateway has acknowledged it. */
  hastenStale(roundBegan: number): void {
    for (const candidate of [...this.#stale]) if (candidate.since <= roundBegan) this.#retryNow(candidate);
  }

  async #attempt(candidate: Candidate): Promise<void> {
    clearTimeout(candidate.timer);
    candidate.timer = undefined;
    const putOff = !candidate.retryNow && this.#waitsForBusyGateway(candidate);
    candidate.retryNow = false;
    this.#stale.add(candidate);
    const gateways = this.#gateways;
    const outcomes = putOff ? [] : await Promise.all(gateways.map((gateway) => this.#tryGateway(candidate, gateway)));
    if (!this.#isCurrent(candidate)) return;
    if (gateways !== this.#gateways) return this.#attempt(candidate);

    if (!putOff) {
      const failures = outcomes.filter((outcome) => outcome !== undefined);
      candidate.attempts++;
      if (!failures.some(({ kind }) => kind === 'stale')) this.#stale.delete(candidate);
      const message = gateways.length === 0 ? this.#whyNoGateway : failures[0]?.message;
      this.#report(candidate, message === undefined ? { state: 'proven' } : { state: 'waiting', message });
      if (!this.#isCurrent(candidate) || candidate.progress.state === 'proven') return;
    }
    if (candidate.retryNow) return this.#attempt(candidate);
    // The delay grows with the time already waited, and with the number of others that wait for the same gateways.
    const delayMs = Math.max(MIN_DELAY_MS + 2 * this.#stale.size, (performance.now() - candidate.since) / 5);
    candidate.timer = setTimeout(() => this.#attempt(candidate), Math.min(delayMs, MAX_DELAY_MS));
  }

  #waitsForBusyGateway({ since }: Candidate): boolean {
    const graceMs = GRACE_MS + GRACE_PER_CANDIDATE_MS * this.#candidates.size;
    return performance.now() - since < graceMs && this.#gateways.some(({ pod }) => this.#options.isBusy(pod));
  }

  /** The probes of a batch go one after another, as each overlap would cost the gateway a connection to the backend. */
  async #tryGateway(candidate: Candidate, gateway: Gateway) {
    const keyOf = (proof: Proof) => `${gateway.pod} ${gateway.address} ${proofKey(proof)}`;
    const due = candidate.proofs.filter((proof) => !candidate.done.has(keyOf(proof)));
    let failing = false;
    const runBatch = async (proofs: readonly Proof[], answered: () => void) => {
      const last = proofs.findLast((proof) => 'rule' in proof);
      for (const proof of proofs) {
        // A change of gateways begins another attempt, and each probe of a pod that has gone would run to its deadline.
        if (failing || !this.#isCurrent(candidate) || !this.#gateways.includes(gateway)) return undefined;
        const failure = await this.#options.probe(gateway, proof, proof === last);
        answered();
        if (failure) {
          failing = true;
          const message = `${describeProof(proof)} is not served by gateway pod ${gateway.pod}; last answer: ${failure.answer}`;
          return { ...failure, message };
        }
        candidate.done.add(keyOf(proof));
      }
      return undefined;
    };
    const batches = Array.from({ length: Math.ceil(due.length / PROBES_PER_BATCH) }, (_, index) => {
      const proofs = due.slice(index * PROBES_PER_BATCH, (index + 1) * PROBES_PER_BATCH);
      // An object that has failed often goes behind those that are new.
      return this.#slots.run(candidate.namespace, -candidate.attempts, (answered) => runBatch(proofs, answered));
    });
    return (await Promise.all(batches)).find((failure) => failure !== undefined);
  }

  #isCurrent(candidate: Candidate): boolean {
    return this.#candidates.get(candidate.id) === candidate;
  }

  #report(candidate: Candidate, progress: Progress): void {
    if (isDeepStrictEqual(progress, candidate.progress)) return;
    candidate.progress = progress;
    this.#options.onProgress(candidate.id);
  }
}

/** Each namespace has its own slots, so that its silent backends do not hold up the probes of other namespaces. */
const SLOTS_PER_NAMESPACE = 32;
/** Thousands of probes at once would keep the controller too busy to read their answers in time, or to renew its Lease. */
const SHARED_SLOTS = 64;
/** Waiting for a silent backend costs the controller nothing, so a batch frees its shared slot after this long. */
const SILENCE_MS = 500;

/** Sends probes one after another, and calls `answered` after each. */
type Batch<T> = (answered: () => void) => Promise<T>;

/** Limits how many batches of probes run at once. A batch needs one of its namespace's slots, and a shared one. */
class ProbeSlots {
  readonly #shared = new PQueue({ concurrency: SHARED_SLOTS });
  readonly #namespaces = new Map<string, PQueue>();

  run<T>(namespace: string, priority: number, batch: Batch<T>): Promise<T> {
    return this.#queueOf(namespace).add(() => this.#runShared(priority, batch), { priority });
  }

  async #runShared<T>(priority: number, batch: Batch<T>): Promise<T> {
    const release = await this.#takeSharedSlot(priority);
    const silence = setTimeout(release, SILENCE_MS);
    try {
      return await batch(() => silence.refresh());
    } finally {
      clearTimeout(silence);
      release();
    }
  }

  /** Resolves, once a shared slot is free, to the function that frees it again. */
  #takeSharedSlot(priority: number): Promise<() => void> {
    return new Promise((grant) => {
      void this.#shared.add(() => new Promise<void>((release) => grant(release)), { priority });
    });
  }

  #queueOf(namespace: string): PQueue {
    const known = this.#namespaces.get(namespace);
    if (known) return known;
    const queue = new PQueue({ concurrency: SLOTS_PER_NAMESPACE });
    queue.on('idle', () => this.#namespaces.delete(namespace));
    this.#namespaces.set(namespace, queue);
    return queue;
  }
}
