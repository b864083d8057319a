import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { z } from 'zod';
import type { Manifest } from '../api/manifest.ts';
import { LEASES, pathOf } from '../api/names.ts';
import type { KubeClient } from './client.ts';
import { hasStatus } from './transport.ts';

interface ElectionTiming {
  /** How long the others wait for a holder that has gone quiet. */
  readonly leaseSeconds: number;
  /** How long a holder that cannot renew goes on leading. It is shorter than the Lease, so two never lead at once. */
  readonly renewDeadlineMs: number;
  readonly renewMs: number;
  readonly pollMs: number;
}

const TIMING: ElectionTiming = { leaseSeconds: 10, renewDeadlineMs: 8000, renewMs: 2000, pollMs: 750 };

interface ElectionOptions {
  readonly client: KubeClient;
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  readonly log: Logger;
  readonly timing?: ElectionTiming;
  onChange(leading: boolean): void;
}

const specSchema = z.looseObject({
  holderIdentity: z.string().nullish(),
  leaseDurationSeconds: z.number().nullish(),
  renewTime: z.string().nullish(),
  leaseTransitions: z.number().nullish(),
});
type LeaseSpec = z.infer<typeof specSchema>;

/** Several polls fit into this time, so that one lost request does not count as an outage. */
const CONTACT_MS = 6000;

/** Leader election on a Lease. Nodes' clocks may disagree, so a Lease ages from the moment it was seen to change. */
export class Election {
  /** While this is set, the replica releases the Lease if it holds it, and does not ask for it. */
  abstains = false;
  readonly #options: ElectionOptions;
  readonly #timing: ElectionTiming;
  readonly #path: string;
  readonly #stopping = new AbortController();
  #loop: Promise<void> | undefined;
  /** This replica leads until this `performance.now()`. */
  #leadsUntil = 0;
  #answeredAt = Number.NEGATIVE_INFINITY;
  #expiryTimer: NodeJS.Timeout | undefined;
  #announced = false;
  /** Whether the Lease may name this replica. A write whose answer was lost may still have landed. */
  #mayHold = false;
  /** The last renewal by another replica that was seen, and when that renewal runs out. */
  #otherHolder: { renewal: string; until: number } | undefined;
  #lastFailure: string | undefined;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#timing = options.timing ?? TIMING;
    this.#path = pathOf(LEASES, options);
  }

  /** This getter reads the clock, because a process that was frozen may get here before its timers run. */
  get leading(): boolean {
    return performance.now() < this.#leadsUntil;
  }

  /** Every replica reads the Lease all the time, so the election is the first to notice that the API server is away. */
  get reachesApiServer(): boolean {
    return performance.now() - this.#answeredAt < CONTACT_MS;
  }

  /** Reads the Lease once, so that a dead holder's term runs out while this replica is still starting. */
  async observe(): Promise<void> {
    try {
      const lease = await this.#options.client.get(this.#path, { timeoutMs: this.#timing.renewDeadlineMs / 2 });
      this.#heldByOther(lease && specOf(lease));
    } catch (error) {
      this.#report(error);
    }
  }

  start(): void {
    this.#loop ??= this.#run();
  }

  /** Stops leading at once, and releases the Lease so that the next replica need not wait for it. */
  async stop(): Promise<void> {
    if (this.#stopping.signal.aborted) return;
    this.#stopping.abort();
    this.#leadUntil(0);
    await this.#loop;
    await this.#release();
  }

  async #release(): Promise<void> {
    if (!this.#mayHold) return;
    this.#mayHold = false;
    const { client, identity, log } = this.#options;
    const deadline = { timeoutMs: this.#timing.renewDeadlineMs / 4 };
    try {
      const lease = await client.get(this.#path, deadline);
      const spec = specOf(lease);
      if (spec.holderIdentity !== identity) return;
      await client.replace(this.#path, { ...lease, spec: { ...spec, holderIdentity: '' } }, deadline);
    } catch (error) {
      log.warn(`could not release the Lease, which will run out by itself: ${error}`);
    }
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      const renewed = await this.#tryAcquire().catch((error) => this.#report(error));
      await sleep(renewed ? this.#timing.renewMs : this.#timing.pollMs, undefined, { signal }).catch(() => {});
    }
  }

  /** Acquires or renews the Lease, unless another replica holds it. Resolves to whether it did. */
  async #tryAcquire(): Promise<boolean> {
    const { client, namespace, name, identity } = this.#options;
    const { signal } = this.#stopping;
    const timeoutMs = this.#timing.renewDeadlineMs / 2;
    const lease = await client.get(this.#path, { timeoutMs, signal });
    this.#answeredAt = performance.now();
    const held = specOf(lease);
    if (this.#heldByOther(lease && held)) {
      this.#mayHold = false;
      this.#lastFailure = undefined;
      this.#leadUntil(0);
      return false;
    }
    if (this.abstains) {
      this.#leadUntil(0);
      await this.#release();
      return false;
    }

    const now = new Date().toISOString().replace('Z', '000Z');
    const spec = { ...held, holderIdentity: identity, leaseDurationSeconds: this.#timing.leaseSeconds, renewTime: now };
    if (held.holderIdentity !== identity) {
      Object.assign(spec, { acquireTime: now, leaseTransitions: lease ? (held.leaseTransitions ?? 0) + 1 : 0 });
    }
    // The write is not cancelled by stop(): it could still land after the release.
    const sentAt = performance.now();
    this.#mayHold = true;
    await client.save(LEASES, { metadata: { namespace, name }, ...lease, spec }, { timeoutMs });
    this.#lastFailure = undefined;
    if (!signal.aborted) this.#leadUntil(sentAt + this.#timing.renewDeadlineMs);
    return true;
  }

  /** A Lease that was deleted still counts for its last holder, who may not have noticed. */
  #heldByOther(spec: LeaseSpec | undefined): boolean {
    if (spec) {
      const renewal = `${spec.holderIdentity} ${spec.renewTime}`;
      if (!spec.holderIdentity || spec.holderIdentity === this.#options.identity) this.#otherHolder = undefined;
      else if (renewal !== this.#otherHolder?.renewal) {
        const seconds = spec.leaseDurationSeconds ?? this.#timing.leaseSeconds;
        this.#otherHolder = { renewal, until: performance.now() + seconds * 1000 };
      }
    }
    return this.#otherHolder !== undefined && performance.now() < this.#otherHolder.until;
  }

  #leadUntil(time: number): void {
    clearTimeout(this.#expiryTimer);
    // A term that ran out unnoticed is announced as over before the next one begins.
    if (!this.leading) this.#announce(false);
    this.#leadsUntil = time;
    if (this.leading) this.#expiryTimer = setTimeout(() => this.#leadUntil(0), time - performance.now());
    this.#announce(this.leading);
  }

  #announce(leading: boolean): void {
    if (leading === this.#announced) return;
    this.#announced = leading;
    const { log, identity, onChange } = this.#options;
    log.info({ identity }, leading ? 'leading' : 'no longer leading');
    onChange(leading);
  }

  #report(error: unknown): false {
    const lostRace = hasStatus(error, 409);
    if (!lostRace && !this.#stopping.signal.aborted && String(error) !== this.#lastFailure) {
      this.#lastFailure = String(error);
      this.#options.log.warn(`leader election: ${error}; retrying`);
    }
    return false;
  }
}

function specOf(lease: Manifest | undefined): LeaseSpec {
  return specSchema.parse(lease?.spec ?? {});
}
