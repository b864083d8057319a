import { isDeepStrictEqual } from 'node:util';
import { describeProof, type Failure, type Gateway, type Proof, proofKey } from './probe.ts';
import { ProbeSlots } from './probe-slots.ts';

const PROBES_PER_LANE = 16;
const MIN_DELAY_MS = 3;
const MAX_DELAY_MS = 2000;
/** How long a gateway that is still taking in its configuration is spared probes that cannot succeed. */
const PATIENCE_MS = 1000;
/** A burst makes each round of configuration longer, and futile probes would make it longer still. */
const PATIENCE_PER_CANDIDATE_MS = 20;

export interface Progress {
  readonly state: 'proven' | 'waiting';
  /** What is being waited for. Until a gateway has answered, there is no message. */
  readonly message?: string;
}

export interface ReadinessOptions {
  /** After the `last` of a series, the gateway has no more use for its connection to the backend. */
  probe(gateway: Gateway, proof: Proof, last: boolean): Promise<Failure | undefined>;
  /** Whether this replica is still sending a gateway its configuration. Of another replica's gateways it knows nothing. */
  isBusy(pod: string): boolean;
  onProgress(id: string): void;
}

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
  hastened: boolean;
}

const NO_GATEWAY = 'no gateway pod is ready';

/** Probes every ready gateway until it serves all that an object's status is waiting for. */
export class Readiness {
  readonly #options: ReadinessOptions;
  readonly #candidates = new Map<string, Candidate>();
  /** The candidates that wait for a gateway to be configured. */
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
    for (const id of this.#candidates.keys()) this.#hasten(id);
  }

  /** Begins, or goes on, to prove an object. Other `endpoints` than the last time are a reason to try again at once. */
  demand(id: string, proofs: readonly Proof[], endpoints = ''): Progress {
    const known = this.#candidates.get(id);
    if (known && known.proofs.map(proofKey).join() === proofs.map(proofKey).join()) {
      if (known.endpoints !== endpoints) this.#hasten(id);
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
      hastened: false,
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

  #hasten(id: string): void {
    const candidate = this.#candidates.get(id);
    if (!candidate) return;
    candidate.hastened = true;
    if (candidate.timer) void this.#attempt(candidate);
  }

  /** An ACK proves nothing, but makes a try worthwhile for those who were waiting when its round began. */
  hastenStale(roundBegan: number): void {
    for (const { id, since } of [...this.#stale]) if (since <= roundBegan) this.#hasten(id);
  }

  async #attempt(candidate: Candidate): Promise<void> {
    clearTimeout(candidate.timer);
    candidate.timer = undefined;
    const hastened = candidate.hastened;
    candidate.hastened = false;
    this.#stale.add(candidate);
    const gateways = this.#gateways;
    const patienceMs = PATIENCE_MS + PATIENCE_PER_CANDIDATE_MS * this.#candidates.size;
    const patient = !hastened && performance.now() - candidate.since < patienceMs;
    const spared = patient && gateways.some(({ pod }) => this.#options.isBusy(pod));
    const outcomes = spared ? [] : await Promise.all(gateways.map((gateway) => this.#tryGateway(candidate, gateway)));
    if (!this.#isCurrent(candidate)) return;
    if (gateways !== this.#gateways) return this.#attempt(candidate);

    const failed = outcomes.filter((outcome) => outcome !== undefined);
    const [first] = failed;
    if (!spared) {
      candidate.attempts++;
      if (!failed.some(({ kind }) => kind === 'stale')) this.#stale.delete(candidate);
      if (first) this.#report(candidate, { state: 'waiting', message: first.message });
      else if (gateways.length === 0) this.#report(candidate, { state: 'waiting', message: this.#whyNoGateway });
      else this.#report(candidate, { state: 'proven' });
      if (!this.#isCurrent(candidate) || candidate.progress.state === 'proven') return;
    }
    if (candidate.hastened) return this.#attempt(candidate);
    // The delay grows with the time already waited, and with the number of others that wait for the same gateways.
    const delayMs = Math.max(MIN_DELAY_MS + 2 * this.#stale.size, (performance.now() - candidate.since) / 5);
    candidate.timer = setTimeout(() => this.#attempt(candidate), Math.min(delayMs, MAX_DELAY_MS));
  }

  /** Probes go one after another: each that overlapped would cost the gateway another connection to the backend. */
  async #tryGateway(candidate: Candidate, gateway: Gateway) {
    const keyOf = (proof: Proof) => `${gateway.pod} ${gateway.address} ${proofKey(proof)}`;
    const due = candidate.proofs.filter((proof) => !candidate.done.has(keyOf(proof)));
    let failing = false;
    const runLane = async (proofs: readonly Proof[], answered: () => void) => {
      const last = proofs.findLast((proof) => 'rule' in proof);
      for (const proof of proofs) {
        if (failing || !this.#isCurrent(candidate)) return undefined;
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
    const lanes = Array.from({ length: Math.ceil(due.length / PROBES_PER_LANE) }, (_, index) => {
      const proofs = due.slice(index * PROBES_PER_LANE, (index + 1) * PROBES_PER_LANE);
      return this.#slots.run(candidate.namespace, -candidate.attempts, (answered) => runLane(proofs, answered));
    });
    return (await Promise.all(lanes)).find((failure) => failure !== undefined);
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
